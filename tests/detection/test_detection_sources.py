"""The three unlabeled sources and the weights, as far as no network is needed."""

import shutil
import sys

import pytest

import stcurate
from stcurate.adapters.book32 import linked_files
from stcurate.drawn.corpus import draw_corpus
from stcurate.networks import weights
from stcurate.store.folder import Folder

ROW = '"1","1.jpg","http://covers.invalid/1.jpg","Title","","8","Travel"\n'


def photos(raw, source):
    return stcurate.build(
        "real-u", raw=raw, only=[source], dry_run=True, overrides=["match.leaks=false"]
    ).manifest()


def test_a_dry_run_counts_photos_without_weights_and_writes_nothing(cli, corpus, tmp_path, monkeypatch):
    monkeypatch.setenv(weights.VARIABLE, str(tmp_path / "none"))
    shown = cli(
        "build", "--recipe", "real-u", "--raw", corpus.raw, "--out", tmp_path / "out", "--dry-run"
    ).out
    assert "6 unlabeled photos are counted" in shown
    assert not any(tmp_path.iterdir())


def test_the_real_listings(real_data):
    links = list(linked_files(Folder(real_data / "book32")))
    assert len(links) == len(photos(real_data, "book32")) == 336  # on 337 lines: one author's name spans two
    assert dict(links)["http://ecx.images-amazon.com/images/I/51p5aUY%2BOKL.jpg"] == (
        "Biographies & Memoirs/0060750715.jpg"
    )
    folders = photos(real_data, "textvqa")["image"].str.partition("/")[0]
    assert folders.value_counts().to_dict() == {"train_images": 197, "test_images": 172}


def test_covers_are_found_wherever_they_were_saved(tmp_path):
    (tmp_path / "book32-listing.csv").write_text(
        "\ufeff" + ROW + "\n,,\n" + ROW + ROW.replace("1", "2"), "utf-8"
    )
    (tmp_path / "images" / "Other").mkdir(parents=True)
    (tmp_path / "images" / "Other" / "2.jpg").touch()
    assert [path for _, path in linked_files(Folder(tmp_path))] == ["Travel/1.jpg", "images/Other/2.jpg"]


@pytest.mark.parametrize(
    "row", [ROW.replace(",", ";"), ROW.replace("Travel", ".."), ROW.replace('"1.', '"/1.')]
)
def test_a_bad_row_is_named_by_its_line(tmp_path, row):
    (tmp_path / "book32-listing.csv").write_text(ROW + row)
    with pytest.raises(stcurate.StcurateError, match=r"book32-listing\.csv:2: "):
        list(linked_files(Folder(tmp_path)))


def test_st_vqa_leaves_out_its_icdar_and_coco_photos_however_it_is_nested(tmp_path):
    draw_corpus(tmp_path, ["stvqa"], words=40)
    shutil.copytree(shutil.move(tmp_path / "stvqa", tmp_path / "drawn"), tmp_path / "stvqa" / "vizwiz")
    rows = photos(tmp_path, "stvqa")
    assert dict(zip(rows["image"].str.split("/").str[1], rows["reason"], strict=True)) == {
        "VisualGenome": "not_detected",
        "imageNet": "not_detected",
        "icdar": "borrowed_photo",
        "coco-text": "borrowed_photo",
    }


def test_an_unlabeled_source_cannot_be_made_a_training_set(cli, corpus):
    command = "build", "--recipe", "real-u", "--raw", corpus.raw, "--dry-run"
    assert "book32 has no labels" in cli(*command, "--set", "split.train_only=book32", code=2).err


@pytest.fixture
def build_covers(cli, corpus, tmp_path, monkeypatch):
    monkeypatch.delenv(weights.VARIABLE, raising=False)
    command = (
        "build",
        "--recipe",
        "real-u",
        "--raw",
        corpus.raw,
        "--only",
        "book32",
        "--out",
        tmp_path / "out",
    )
    return lambda *options: cli(*command, *options, code=2).err


def test_without_the_extra_the_message_installs_it(build_covers, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    assert 'pip install ".[torch]"' in build_covers()


def test_without_weights_the_message_downloads_them(build_covers, tmp_path, monkeypatch):
    def unreachable(*_, **__):
        raise OSError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", unreachable)
    for message in (build_covers(), build_covers("--set", f"detect.weights={tmp_path}")):
        assert "hf download PaddlePaddle/PP-OCRv6_small_rec_onnx --revision b8f84f0b" in message


def test_a_download_with_another_checksum_is_refused(build_covers, tmp_path, monkeypatch):
    (tmp_path / "inference.onnx").write_bytes(b"other")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: tmp_path / "inference.onnx")
    assert "SHA-256" in build_covers()


def test_the_folder_that_the_message_fills_is_accepted_and_a_cut_file_is_named(build_covers, tmp_path):
    for kind in ("det", "rec"):
        (tmp_path / "weights" / kind).mkdir(parents=True)
        (tmp_path / "weights" / kind / "inference.onnx").write_bytes(b"\x08\x0a\x3a\xff\xff")
    assert "inference.onnx: not an ONNX model" in build_covers(
        "--set", f"detect.weights={tmp_path / 'weights'}"
    )
