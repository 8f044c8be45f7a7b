"""What earlier releases stored must open whole. Add a folder for each new format, and never change one."""

import json
from pathlib import Path

import pytest

import stcurate

LABELS = {"bar", "BUS", "Cafe", "exit", "2048", "zoo", "Park", "taxi", "Shop", "INN"}

pytestmark = pytest.mark.parametrize(
    "stored", sorted(Path(__file__).parent.glob("format-*")), ids=lambda p: p.name
)


def test_the_build_opens_and_holds_its_lock(cli, stored):
    assert json.loads(cli("stats", stored / "build", "--json").out)["counts"] == {
        "raw": 11,
        "kept": 10,
        "image_missing": 1,
    }
    assert set(stcurate.open_build(stored / "build").manifest().dropna(subset="index")["label"]) == LABELS
    assert "agrees with the lock" in cli("check", stored / "build", "--lock", stored / "lock.json").out


def test_the_checkpoint_reads_as_it_did(cli, stored, tmp_path):
    pytest.importorskip("torch")
    options = [
        "--split",
        "train",
        "--device",
        "cpu",
        "--precision",
        "float32",
        "--predictions",
        tmp_path / "read",
    ]
    cli("eval", stored / "best.safetensors", stored / "build", *options)
    then, now = (
        [*map(json.loads, file.read_text().splitlines())]
        for file in (stored / "read.jsonl", tmp_path / "read")
    )
    assert [(row["id"], row["prediction"]) for row in now] == [(row["id"], row["prediction"]) for row in then]
