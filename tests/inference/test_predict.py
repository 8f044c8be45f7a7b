"""`predict` and `stcurate.load`."""

import io
import json
import shutil
import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from inference.conftest import SMALL, TEXTS
from PIL import Image, ImageSequence

import stcurate
from stcurate.inference import configs, standalone
from stcurate.networks import strips
from stcurate.store import lmdbs
from stcurate.training import checkpoints


def rows(shown):
    return [line.split("\t") for line in shown.splitlines()]


def test_the_pretrained_model_reads_files_and_folders_in_order(cli, models, crops):
    shown = rows(cli("predict", "pretrained", crops / "5.png", crops).out)
    assert [text for _, text, _ in shown] == [TEXTS[1], *TEXTS]
    assert shown[1][0] == str(crops / "0.jpg")
    assert all(0.5 < float(confidence) <= 1 for *_, confidence in shown)


def test_a_reading_depends_on_neither_threads_nor_other_images(models, crops):
    files = sorted(crops.iterdir())
    together = stcurate.load("pretrained", workers=2).read(files * 9)
    alone = stcurate.load("pretrained", workers=1)
    for reading, file in zip(together[::7], (files * 9)[::7], strict=True):
        assert reading == pytest.approx(alone.read(file), abs=2e-4)


def test_an_image_is_read_the_same_in_every_form(tuned_run, crops, tmp_path):
    model, file = stcurate.load(tuned_run()), crops / "5.png"
    image = Image.open(file)
    exif = Image.Exif()
    exif[0x0112] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=exif)
    forms = [
        file,
        str(file),
        file.read_bytes(),
        image,
        np.asarray(image),
        Image.open(tmp_path / "turned.png"),
    ]
    assert {model.read(form) for form in forms} == set(model.read(iter(forms))) == {model.read(file)}
    assert model.read(np.asarray(image.convert("L"))).text == model.read(file).text == TEXTS[1]
    assert model.read([b"junk", np.zeros((0, 5, 3), np.uint8)]) == [(None, 0)] * 2
    assert model.read([]) == []
    for wrong, message in [(np.zeros((9, 9)), "uint8"), ([7], "not an image"), ("absent.jpg", "absent.jpg")]:
        with pytest.raises(stcurate.StcurateError, match=message):
            model.read(wrong)


def test_open_files_and_arrays_of_paths_are_read(models, crops):
    model, file = stcurate.load("pretrained", workers=1), crops / "5.png"
    for form in (io.BytesIO(file.read_bytes()), bytearray(file.read_bytes())):
        assert model.read(form).text == TEXTS[1]
    assert [reading.text for reading in model.read(np.array([str(file)] * 2))] == [TEXTS[1]] * 2
    for wrong in (None, io.StringIO("text")):
        with pytest.raises(stcurate.StcurateError, match="not an image"):
            model.read(wrong)


def test_each_frame_is_read_though_its_source_refills_or_closes_it(models, crops, tmp_path):
    frames = [Image.open(crops / name).resize((160, 48)) for name in ("0.jpg", "5.png", "10.jpg")]
    frames[0].save(tmp_path / "film.tif", save_all=True, append_images=frames[1:])

    def one_array():
        pixels = np.zeros((48, 160, 3), np.uint8)
        for frame in frames:
            pixels[:] = frame
            yield pixels

    def one_file(opened):
        for frame in frames:
            frame.save(tmp_path / "frame.png")
            with opened(tmp_path / "frame.png") as image:
                yield image

    model = stcurate.load("pretrained", workers=2)
    film = ImageSequence.Iterator(Image.open(tmp_path / "film.tif"))
    for source in (film, one_array(), one_file(Image.open), one_file(nullcontext)):
        assert [reading.text for reading in model.stream(source)] == TEXTS[:3]


def test_two_sets_of_one_name_are_not_mixed(cli, crops, tmp_path):
    for name in ("old", "new"):
        lmdbs.write(tmp_path / name / "test" / "signs", [(crops / "0.jpg").read_bytes()], ["MARKET"])
    refusal = cli("predict", "pretrained", tmp_path / "old", tmp_path / "new", code=2).err
    assert "both the set test/signs" in refusal


@pytest.mark.parametrize(
    ("missing", "call"),
    [
        ("huggingface_hub", "stcurate.load('pretrained')"),
        ("torch", "stcurate.load(sys.argv[1])"),
        ("onnx", "stcurate.train"),
    ],
)
def test_without_the_extra_the_message_installs_it(paper_run, monkeypatch, missing, call):
    monkeypatch.delenv("STCURATE_WEIGHTS", raising=False)
    script = f"import sys, stcurate; sys.modules[{missing!r}] = None; {call}"
    ended = subprocess.run([sys.executable, "-c", script, paper_run("crnn")], capture_output=True, text=True)
    assert 'pip install ".[torch]"' in ended.stderr.splitlines()[-1]


def test_a_builds_samples_keep_their_ids_and_where_chooses_among_them(cli, paper_run, drawn_build, tmp_path):
    condition, out = "split == 'test' and width > 90", tmp_path / "new" / "read.jsonl"
    shown = cli("predict", paper_run("crnn"), drawn_build.folder, "--where", condition, "--out", out).out
    assert shown == f"Predictions: {out}\n"
    written = [json.loads(line) for line in out.read_bytes().splitlines()]
    chosen = drawn_build.manifest().query("split == 'test' and width > 90 and reason.isna()")
    columns = ["id", "set", "index", "label"]
    assert sorted([row[name] for name in columns] for row in written) == sorted(
        chosen[columns].values.tolist()
    )
    with lmdbs.Reader(drawn_build.lmdbs("test")[written[-1]["set"]]) as reader:
        image = reader.image(written[-1]["index"])
    assert written[-1]["prediction"] == stcurate.load(paper_run("crnn")).read(image).text


def test_lmdbs_and_files_are_read_together_and_broken_images_are_counted(cli, models, crops, tmp_path):
    lmdbs.write(tmp_path / "test" / "signs", [(crops / "0.jpg").read_bytes(), b"junk"], ["MARKET", "x"])
    shutil.copy(crops / "10.jpg", tmp_path / "a\tb.JPG")
    (tmp_path / "dead.png").symlink_to("nowhere")
    shown = cli("predict", "pretrained", tmp_path)
    assert [(name.removeprefix(f"{tmp_path}/"), text) for name, text, _ in rows(shown.out)] == [
        ("a\\tb.JPG", "2048"),
        ("dead.png", ""),
        ("test/signs#1", "MARKET"),
        ("test/signs#2", ""),
    ]
    assert "2 of 4 images cannot be decoded" in shown.err


def test_where_chooses_among_files_by_size_and_name(models, crops):
    narrow = stcurate.predict("pretrained", crops, where="width < 1.5 * height or image.endswith('5.png')")
    assert [row.prediction for row in narrow] == [TEXTS[1], "7", TEXTS[5]]


def test_bad_arguments_are_named_and_destroy_nothing(cli, models, crops, tmp_path):
    (labels := tmp_path / "labels.tsv").write_text("0.jpg\tMARKET\n")
    (tmp_path / "cut.onnx").write_bytes(models["rec"].read_bytes()[:999])
    (tmp_path / "cut.png").write_bytes(b"\x89PNG")
    (tmp_path / "empty").mkdir()
    for arguments, message in [
        (["pretrained", crops, tmp_path / "absent"], "absent: no such file"),
        (["pretrained", labels], "labels.tsv: not an image"),
        (["pretrained", tmp_path / "empty"], "holds no LMDB"),
        (["pretrained", tmp_path / "cut.png"], "cut.png: cannot be decoded"),
        (["pretrained", crops, "--where", "width > 9999"], "No image meets"),
        (["pretrained", crops, "--out", labels], "is not a file of predictions"),
        (["pretrained", crops, "--precision", "int4"], "unknown precision"),
        (["pretrained", crops, "--device", "tpu"], "unknown device"),
        ([crops, crops], "Name a run, a checkpoint"),
        ([labels, crops], "not a whole safetensors file"),
        ([tmp_path / "cut.onnx", crops], "not an ONNX model"),
        ([models["det"], crops], "not a recogniser"),
    ]:
        outcome = cli("predict", *arguments, code=2)
        assert message in outcome.err
    assert labels.read_text() == "0.jpg\tMARKET\n"


@given(st.integers(1, 200), st.integers(1, 900))
def test_an_export_makes_the_strips_that_training_does(height, width):
    crop = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    assert np.array_equal(standalone.resize(crop, configs.strip_config([])), strips.to_strip(crop)[0])


@pytest.mark.parametrize("name", SMALL)
def test_an_export_resizes_and_decodes_as_training_does(paper_run, name):
    model, _ = checkpoints.load_model(paper_run(name))
    config, rng = configs.checkpoint_config(model, name), np.random.default_rng(0)
    crop = rng.integers(0, 256, (41, 77) if model.shape.grey else (41, 77, 3), np.uint8)
    assert np.array_equal(standalone.resize(crop, config), np.atleast_3d(model.shape.resized(crop)))
    for tokens in rng.integers(0, 9, (300, 7)).tolist():
        text, confidence = standalone.decode(tokens, [0.5] * 7, config)
        assert (text, confidence) == (model.alphabet.decode(tokens), 0.5 ** model.alphabet.steps_used(tokens))
