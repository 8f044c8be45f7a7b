"""`eval` and `compare` on files of predictions, which need no model."""

import csv
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

import stcurate
from stcurate import scoring
from stcurate.evaluation.comparison import mcnemar, paired_interval
from stcurate.evaluation.scores import SUITES
from stcurate.store import lmdbs

LABELS = ["007", "Café", '"OPEN', "a,b", "NA", "two words"]
READ = ["007", "Cafe", '"OPEN', "a,b", "NA"]  # one character is wrong, and the last sample is missing


def labelled(folder, labels):
    lmdbs.write(folder, [b"never decoded"] * len(labels), labels)
    return folder


def table(file, header, rows, delimiter="\t", top=""):
    with file.open("w", newline="", encoding="utf-8-sig") as stream:
        stream.write(top)
        csv.writer(stream, delimiter=delimiter).writerows([header, *rows])
    return file


def lines(file, rows):
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return file


@pytest.fixture
def data(tmp_path):
    labelled(tmp_path / "data/train/shop", ["other"] * 6)
    labelled(tmp_path / "data/test/shop", LABELS)
    return tmp_path / "data"


@pytest.mark.parametrize("form", ["ids", "indices", "tsv", "csv", "semicolons"])
def test_every_form_of_file_gives_one_score_and_a_missing_row_is_wrong(cli, data, tmp_path, form):
    rows = list(enumerate(READ, 1))[::-1]
    file = {
        "ids": lambda: lines(
            tmp_path / "p.jsonl", ({"id": f"test/shop#{n}", "prediction": t} for n, t in rows)
        ),
        "indices": lambda: lines(
            tmp_path / "p.json", ({"set": "Shop", "index": n, "pred": t} for n, t in rows)
        ),
        "tsv": lambda: table(tmp_path / "p.tsv", ["id", "text"], ((f"test/shop#{n}", t) for n, t in rows)),
        "csv": lambda: table(tmp_path / "p.csv", ["Index", "Prediction"], rows, ",", "My model\n\n"),
        "semicolons": lambda: table(
            tmp_path / "p.csv", ["index", "text", "score"], ((f"{n}.0", t, "n/a") for n, t in rows), ";"
        ),
    }[form]()
    total = json.loads(cli("eval", file, data, "--json").out)["total"]
    assert (total["samples"], total["correct"], total["missing"], total["unreadable"]) == (6, 4, 1, 0)
    assert total["character_error_rate"] == pytest.approx(100 * (1 + 9) / len("".join(LABELS)))
    assert "1 samples have no prediction" in cli("eval", file, data).out
    assert stcurate.eval(file, data, where="len(label) == 3").total.accuracy == 100


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"index": 0, "prediction": "007"}], "p.jsonl:1: index 0"),
        (
            [{"index": 1, "prediction": "007"}, {"index": 1, "prediction": "001"}],
            "p.jsonl:2: line 1 has another",
        ),
        ([{"id": "1.png", "prediction": "007"}], "names none of the test samples"),
        ([{"split": "train", "set": "shop", "index": 1, "prediction": "other"}], "names none"),
        ([{"index": 1, "label": "other", "prediction": "other"}], "for other data"),
        ([{"id": "test/shop#1", "label": "other", "prediction": "other"}], "for other data"),
        ([{"index": 1, "label": "007"}], "needs a `prediction`"),
        ([{"index": "first", "prediction": "007"}], "no whole number"),
        ([{"index": 1, "prediction": ["007"]}], "is not text"),
    ],
)
def test_a_file_that_could_be_misread_is_refused(cli, data, tmp_path, rows, message):
    assert message in cli("eval", lines(tmp_path / "p.jsonl", rows), data, code=2).err


def test_labels_in_any_script_show_that_a_file_is_for_other_data(cli, tmp_path):
    data = labelled(tmp_path / "test", ["出口"])
    for label, code in (("入口", 2), ("出口", 0), ("", 0)):
        file = lines(tmp_path / "p.jsonl", [{"index": 1, "label": label, "prediction": "入口"}])
        cli("eval", file, data, code=code)


@pytest.mark.parametrize("heading", ["output", "Predicted Text", "preds"])
def test_text_beside_a_prediction_is_the_truth(data, tmp_path, heading):
    header, rows = ["index", "text", heading], [(n, label, "wrong") for n, label in enumerate(LABELS, 1)]
    as_lines = lines(tmp_path / "p.jsonl", (dict(zip(header, row, strict=True)) for row in rows))
    for file in (as_lines, table(tmp_path / "p.csv", header, rows, ",")):
        assert stcurate.eval(file, data).total.correct == 0


def test_an_edited_or_filtered_benchmark_keeps_its_protocol_and_its_place_in_the_total(tmp_path):
    counts = {"cute80-288": 288, "svt-647-edited": 646, "ic13-857": 857}
    for name, count in counts.items():
        labelled(tmp_path / "test" / name, ["a"] * count)
    file = table(tmp_path / "p.tsv", ["set", "index", "text"], [(name, 1, "A") for name in counts])
    for where in (None, "index == 1"):
        scored = stcurate.eval(file, tmp_path / "test", where=where)
        assert (scored.protocol, scored.pooled) == ("baek", ["svt-647-edited", "cute80-288"])
        assert all("svt-647" in suite.lacking for suite in scored.suites)


def test_an_index_alone_cannot_choose_between_sets(cli, data, tmp_path):
    labelled(data / "test/street", ["STOP"])
    file = lines(tmp_path / "p.jsonl", [{"index": 1, "prediction": "STOP"}])
    assert "Add `set`" in cli("eval", file, data, code=2).err
    assert stcurate.eval(file, data, sets="street").total.correct == 1


def test_ids_outlast_a_change_of_order(drawn_build, tmp_path):
    rows = drawn_build.manifest().query("set == 'svt-647' and reason.isna()")
    stale = [{"id": r.id, "set": r.set, "index": 1, "prediction": r.label} for r in rows[1:].itertuples()]
    total = stcurate.eval(lines(tmp_path / "p.jsonl", stale), drawn_build, sets="svt-647").total
    assert (total.correct, total.missing) == (len(rows) - 1, 1)


@pytest.mark.parametrize(
    ("label", "prediction", "right_under"),
    [
        ("Café", "Cafe", [36, 62, 94]),
        ("New York", "NewYork", [36, 62, 94]),
        ("it's", "its", [36, 62]),
        ("Bar", "BAR", [36]),
        ("Bar", "Car", []),
    ],
)
def test_parseqs_protocols(label, prediction, right_under):
    assert [n for n in (36, 62, 94) if scoring.is_right(label, prediction, f"parseq-{n}")] == right_under


def test_an_accent_is_the_same_however_it_is_encoded():
    assert scoring.is_right("Caf\u00e9", "Cafe\u0301", "exact")
    assert not scoring.is_right("Caf\u00e9", "Cafe", "exact")


def test_parseqs_protocols_leave_out_what_its_loader_does_and_count_it(tmp_path):
    labels = ["&", "x" * 26, "Shop"]
    file = table(tmp_path / "p.tsv", ["index", "text"], enumerate(labels, 1))
    data = labelled(tmp_path / "test", labels)
    totals = [stcurate.eval(file, data, protocol=f"parseq-{n}").total for n in (62, 94)]
    assert [(total.samples, total.left_out) for total in totals] == [(1, 2), (2, 1)]


def test_each_suite_is_summed_as_its_papers_do(cli, tmp_path):
    counts = {name: int(name.rpartition("-")[2]) for suite in SUITES.values() for name in suite.benchmarks}
    rows = []
    for name, count in counts.items():
        folder = name.rpartition("-")[0].removeprefix("union14m-") if "union" in name else name
        labelled(tmp_path / "test" / folder.replace("-", "_"), ["a"] * count)
        rows += [(folder.replace("-", "_"), index, "A") for index in range(1, 201)]
    file = table(tmp_path / "p.tsv", ["set", "index", "text"], rows)
    pooled, six, seven = (suite.accuracy for suite in stcurate.eval(file, tmp_path / "test").suites)
    assert pooled == pytest.approx(100 * 1200 / 7672)
    assert six == pytest.approx(np.mean([20_000 / n for n in (3000, 647, 857, 1811, 645, 288)]))
    assert seven == pytest.approx(np.mean([20_000 / n for n in (2426, 1369, 900, 779, 1585, 829, 400_000)]))
    part = cli("eval", file, tmp_path / "test", "--sets", "svt_647,cute80_288", "--where", "index <= 288").out
    assert "Mean of six: needs iiit5k-3000, svt-647, ic13-857, ic15-1811, svtp-645\n" in part


def test_compare_pairs_the_samples_and_lists_those_that_changed(cli, tmp_path):
    labels = [f"{n:03}" for n in range(100)]
    data = labelled(tmp_path / "test/plates", labels)
    first = table(tmp_path / "a.tsv", ["index", "text"], enumerate(["x"] * 12 + labels[12:], 1))
    second = table(tmp_path / "b.tsv", ["index", "text"], enumerate(["x", "y", *labels[2:99], "O99"], 1))
    result = stcurate.compare(first, second, data)
    assert (result.total.fixed, result.total.broken, result.total.difference) == (10, 1, 9)
    assert result.total.p_value == pytest.approx(24 / 2048)
    assert [(s.change, s.label) for s in (result.changed[0], result.changed[-1])] == [
        ("broken", "099"),
        ("still wrong", "001"),
    ]
    assert len(result.changed) == 12
    assert "B reads more words right, by 9.0 points" in cli("compare", first, second, data).out
    assert "do not show" in cli("compare", first, first, data).out


@given(st.integers(0, 200), st.integers(1, 200))
def test_the_test_is_the_exact_binomial_one(fixed, broken):
    assert mcnemar(fixed, broken) == pytest.approx(binomtest(fixed, fixed + broken).pvalue)


@pytest.mark.parametrize(("samples", "gain", "loss"), [(50, 0.2, 0.05), (1000, 0.02, 0.01)])
def test_the_paired_interval_holds_the_true_difference_95_times_in_100(samples, gain, loss):
    draws = np.random.default_rng(0).multinomial(samples, [gain, loss, 1 - gain - loss], 4000)
    intervals = [paired_interval(fixed, broken, samples) for fixed, broken, _ in draws.tolist()]
    assert 0.93 < np.mean([low <= gain - loss <= high for low, high in intervals]) < 0.98
