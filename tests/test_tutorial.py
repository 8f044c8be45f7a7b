"""docs/tutorial.md, step by step, on a few drawn plates."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from detection.conftest import models  # noqa: F401
from support import one_thread  # noqa: F401
from test_docs import ROOT, commands, python_blocks

import stcurate

pytest.importorskip("torch")

from training.own_samples import plates, write_folder

TUTORIAL = ROOT / "docs" / "tutorial.md"
WRONG = "ZZ99ZZZ"


@pytest.mark.usefixtures("models")
def test_the_tutorial_leads_from_labels_to_a_deployed_model(cli, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    samples = plates(38)  # too few for the audit to adapt, which has tests of its own
    truth = samples[5].label
    samples[5] = samples[5]._replace(label=WRONG)
    write_folder(Path("plates"), samples)
    write_folder(Path("new"), [plates(1, seed=1)[0]._replace(name="0001.jpg")])

    shown = {}
    for words in commands(TUTORIAL):
        if words[0] == "view":  # the audit's last line; in place of a person, correct the worst suspect
            assert shown["check"].splitlines()[-1].split() == ["stcurate", *words]
            cli(*words[:-2], "--sheet", "suspects.png")
            worst = json.loads(Path(words[3]).read_text().splitlines()[0])
            assert worst["label"] == WRONG
            Path("edits.tsv").write_text(f"id\taction\tlabel\n{worst['id']}\trelabel\t{truth}\n")
        else:
            shown[words[0]] = cli(*words, *(["--set=steps=12"] if words[0] == "train" else [])).out

    labels = set(stcurate.open_build("data/builds/plates").manifest(["label"])["label"])
    assert (truth in labels, WRONG in labels) == (True, False)
    assert "split test" in shown["eval"]
    (code,) = python_blocks(TUTORIAL)
    exec(code, {})
    text = capfd.readouterr().out.split()[0]
    script = [sys.executable, "plate-reader/read.py", "new/0001.jpg"]
    assert " ".join(["python", *script[1:]]) in TUTORIAL.read_text()
    assert text in shown["predict"].split()
    assert text in subprocess.run(script, check=True, capture_output=True, text=True).stdout.split()
