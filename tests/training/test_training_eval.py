import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file
from scipy.stats import binomtest
from training.lmdbs import drawn, read, write

import stcurate
from stcurate import scoring
from stcurate.scoring import UNKNOWN
from stcurate.training import checkpoints


@pytest.fixture(scope="module")
def run(few_words, tmp_path_factory):
    """A CRNN that knows its twelve words."""
    changes = {"scale": 0.125, "steps": 250, "rate": 6e-3, "batch": 12, "image_size": [32, 48]}
    out = tmp_path_factory.mktemp("run")
    return stcurate.train(few_words, preset="crnn-real", overrides=changes, out=out, precision="float32").out


@pytest.mark.parametrize(
    ("label", "prediction", "baek", "loginov", "exact"),
    [
        ("Cafe", "Cafe", True, True, True),
        ("Cafe", "CAFE", True, True, False),
        ("it's", "its", True, False, False),
        ("it's", f"it{UNKNOWN}s", False, True, False),
        ("New York", "newyork", True, True, False),
        ("!", "", True, False, False),
        ("cafe", "cake", False, False, False),
    ],
)
def test_protocols(label, prediction, baek, loginov, exact):
    verdicts = [scoring.is_right(label, prediction, name) for name in ("baek", "loginov", "exact")]
    assert verdicts == [baek, loginov, exact]


@given(st.integers(0, 500), st.integers(1, 500))
def test_the_interval_is_wilsons(right, wrong):
    reference = binomtest(right, right + wrong).proportion_ci(method="wilson")
    assert scoring.wilson(right / (right + wrong), right + wrong) == pytest.approx(tuple(reference), abs=1e-4)


def test_nothing_is_skipped(cli, run, few_words, tmp_path):
    labels, crops = read(few_words / "train" / "words")
    labels[:4] = ["BAR", "BUS!", "Café", "x" * 40]
    data = write(tmp_path / "mine", [*labels, ""], [*crops, b"broken"])
    right = {}
    for protocol in ("baek", "loginov", "exact"):
        result = json.loads(cli("eval", run, data, "--protocol", protocol, "--json").out)
        assert (result["total"]["samples"], result["total"]["unreadable"]) == (13, 1)
        right[protocol] = result["total"]["correct"]
    assert right == {"baek": 10, "loginov": 9, "exact": 8}
    with open(result["predictions"], encoding="utf-8") as file:
        rows = [json.loads(line) for line in file]
    assert [(r["id"], r["label"], r["prediction"]) for r in (rows[2], rows[12])] == [
        ("mine#3", "Café", "Cafe"),
        ("mine#13", "", None),
    ]


def test_the_table_stands_beside_the_published_row(cli, run, few_words, tmp_path):
    labels, crops = read(few_words / "train" / "words")
    write(tmp_path / "evaluation" / "CUTE80", labels * 24, crops * 24)
    write(tmp_path / "evaluation" / "SVT", ["other"] * 4, drawn(["else"] * 4))  # not the 647
    table = cli("eval", run, tmp_path).out
    rows = {line.split()[0]: line.split()[1:] for line in table.splitlines()}
    assert rows["Protocol:"][0] == "baek"
    assert rows["CUTE80"] == ["288", "288", "100.0", "98.7-100.0", "0.0", "64.7"]
    assert float(rows["SVT"].pop()) > 50
    assert rows["SVT"] == ["4", "0", "0.0", "0.0-49.0"]
    assert rows["total"] == rows["CUTE80"][:-1]
    assert "differs from it in: scale, batch, steps, rate" in table.replace("image_size, ", "")
    assert "published" not in cli("eval", run, tmp_path, "--protocol", "exact", "--sets", "cute80").out


def test_a_score_on_data_that_the_run_has_seen_says_so(cli, run, few_words, tmp_path):
    result = cli("eval", run)
    assert f"Data: {few_words.resolve()}, split val." in result.out
    assert "has seen its val data" in result.err
    other = write(tmp_path / "other", ["else"])
    assert "has seen" not in cli("eval", run, other).err
    assert stcurate.eval(run, other).total.samples == 1


def test_bad_checkpoints_and_destinations_are_refused(cli, run, tmp_path):
    tensors, metadata = checkpoints.read_tensors(run / "best.safetensors")
    save_file(tensors, tmp_path / "newer.safetensors", metadata | {"stcurate_format": "3"})
    save_file(tensors, tmp_path / "foreign.safetensors")
    shutil.copy(run / "run.json", tmp_path / "model.pth")
    cases = {"newer.safetensors": "format 3 is newer", "foreign.safetensors": "not written by"}
    for name, message in (cases | {"model.pth": "not a whole safetensors", "": "holds no best"}).items():
        assert message in cli("eval", tmp_path / name, code=2).err
    assert (
        "not a file of predictions" in cli("eval", run, "--predictions", tmp_path / "model.pth", code=2).err
    )
    assert "Did you mean 'baek'" in cli("eval", run, "--protocol", "beak", code=2).err
