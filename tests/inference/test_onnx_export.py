"""`export RUN --layout onnx`, and what a colleague can do with it."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from inference.conftest import SMALL, TEXTS, save_run
from PIL import Image

import stcurate
from stcurate.exporting import onnx_model
from stcurate.inference.standalone import ExportedModel
from stcurate.store.folder import natural
from stcurate.training import checkpoints


def files_in(folder):
    return sorted(folder.iterdir(), key=lambda file: natural(file.name))


@pytest.mark.parametrize("name", SMALL)
def test_a_papers_model_reads_the_same_in_torch_openvino_and_onnxruntime(
    cli, paper_run, crops, tmp_path, name
):
    cli("export", paper_run(name), "--layout", "onnx", "--out", tmp_path)
    by_torch = stcurate.load(paper_run(name)).read(files_in(crops))
    assert len({text for text, _ in by_torch}) > 1
    exported = ExportedModel(tmp_path)
    by_onnxruntime = [exported.read(Image.open(file)) for file in files_in(crops)]
    for readings in (by_onnxruntime, stcurate.load(tmp_path).read(files_in(crops))):
        assert [text for text, _ in readings] == [text for text, _ in by_torch]
        assert [sure for _, sure in readings] == pytest.approx([sure for _, sure in by_torch], abs=0.002)


def test_a_fine_tuned_export_runs_without_stcurate_or_torch(cli, tuned_run, crops, tmp_path):
    out = tmp_path / "my model"
    assert "Rec.model_path" in cli("export", tuned_run(), "--layout", "ONNX", "--out", out).out
    without = "import sys, runpy; sys.modules.update(torch=None, stcurate=None, onnx=None, openvino=None); "
    script = without + "sys.argv.pop(0); runpy.run_path(sys.argv[0], run_name='__main__')"
    shown = subprocess.check_output(
        [sys.executable, "-c", script, out / "read.py", *files_in(crops)], text=True
    )
    assert [line.split("\t")[1] for line in shown.splitlines()] == TEXTS
    assert cli("predict", out, crops).out.split()[1::3][:4] == TEXTS[:4]
    (out / "model.onnx").rename(tmp_path / "alone.onnx")
    assert stcurate.load(tmp_path / "alone.onnx").read(crops / "0.jpg").text == TEXTS[0]


@pytest.mark.parametrize("characters", ["0248\u2028", "02 48"])
def test_classes_are_in_the_order_that_rapidocr_assumes(tuned_run, crops, tmp_path, characters):
    stcurate.export(tuned_run(characters), layout="onnx", out=tmp_path / "out")
    graph = onnx.load(tmp_path / "out" / "model.onnx")
    listed = {entry.key: entry.value for entry in graph.metadata_props}["character"]
    as_rapidocr_has_them = ["", *listed.splitlines(), " "]
    tokens = json.loads((tmp_path / "out" / "config.json").read_bytes())["tokens"]
    assert as_rapidocr_has_them == [token.replace("\u2028", " ") for token in tokens]
    assert ExportedModel(tmp_path / "out").read(Image.open(crops / "10.jpg"))[0] == "2048"


def test_an_export_that_differs_from_torch_is_not_written(cli, paper_run, tmp_path, monkeypatch):
    def of_other_weights(model, name):
        other, _ = checkpoints.load_model(paper_run("crnn"))
        torch.nn.init.normal_(other.classes.bias)
        return to_onnx(other, name)

    to_onnx = onnx_model.to_onnx
    monkeypatch.setattr(onnx_model, "to_onnx", of_other_weights)
    refusal = cli("export", paper_run("crnn"), "--layout", "onnx", "--out", tmp_path / "out", code=2).err
    assert "read differently" in refusal
    assert not (tmp_path / "out").exists()


def test_a_run_that_diverged_is_not_exported(cli, paper_run, tmp_path):
    model, about = checkpoints.load_model(paper_run("crnn"))
    torch.nn.init.constant_(model.classes.bias, torch.nan)
    run = save_run(tmp_path, model, about.plan)
    assert "diverged" in cli("export", run, "--layout", "onnx", "--out", tmp_path / "out", code=2).err


def test_an_export_replaces_nothing_and_needs_a_run(cli, paper_run, crops, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    export = "export", "--layout", "onnx", "--out", tmp_path
    assert "README.md exists" in cli(*export, paper_run("crnn"), code=2).err
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
    for other in ([], [crops], ["pretrained"]):
        assert "Name a run" in cli(*export, *other, code=2).err


def test_an_export_in_a_newer_format_is_refused(paper_run, tmp_path):
    stcurate.export(paper_run("crnn"), layout="onnx", out=tmp_path)
    file = tmp_path / "model.onnx"
    file.write_bytes(file.read_bytes().replace(b'{"format":1', b'{"format":9'))
    with pytest.raises(stcurate.StcurateError, match="format 9 is newer"):
        stcurate.load(file)


def test_the_script_names_what_it_cannot_read_and_reads_the_rest(paper_run, crops, tmp_path):
    stcurate.export(paper_run("crnn"), layout="onnx", out=tmp_path / "model")
    grey = Image.open(crops / "5.png").convert("L")
    Image.merge("LA", [Image.new("L", grey.size), grey]).save(tmp_path / "clear.png")
    Image.fromarray(np.asarray(grey, np.uint16) * 256).save(tmp_path / "deep.png")
    grey.convert("RGBA").save(tmp_path / "opaque.png")
    command = [sys.executable, "model/read.py", "clear.png", "deep.png", "absent.png", "opaque.png"]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert [line.split(": ")[1] for line in ended.stderr.splitlines()[-3:]] == command[2:5]
    assert [line.split("\t")[0] for line in ended.stdout.splitlines()] == ["opaque.png"]
    assert ended.returncode == 1
