"""Reviewing in the viewer: its queues, and the decisions that it writes to the edits file."""

import json
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By

import stcurate
from review.browsing import address, click, fetch, picture, press, wait
from review.data import samples, texts, word, write_lmdb
from stcurate.formats.predictions import Prediction, write_predictions
from stcurate.review.view.decisions import Decisions, describe, edit_for, state_of
from stcurate.store import manifest
from stcurate.store.edits import read_edits
from stcurate.store.sample_table import Sample

COUNT = 130  # suspects: more than a page


def meter_id(number):
    return f"meters/meters/{number}.png"


@pytest.fixture(scope="module")
def meters(tmp_path_factory):
    """Meter readings that a model reads otherwise, less surely from one to the next, and one leak."""
    folder = tmp_path_factory.mktemp("meters")
    (folder / "meters").mkdir()
    for number in range(COUNT + 1):
        word(f"{number * 7919:07d}").save(folder / f"meters/{number}.png")
    (folder / "meters.txt").write_text("".join(f"meters/{n}.png\tM{n}\n" for n in range(COUNT + 1)))
    shutil.copy(folder / f"meters/{COUNT}.png", folder / "copy.png")
    (folder / "held.txt").write_text(f"copy.png\tM{COUNT}\n")
    rows = [Prediction(id=meter_id(n), prediction=f"R{n}", confidence=1 - n / 1000) for n in range(COUNT)]
    write_predictions(folder / "read.jsonl", reversed(rows))
    build(folder, folder / "build")
    return folder


def build(meters, out, edits=None):
    settings = {"inputs": meters / "meters.txt", "against": meters / "held.txt", "edits": edits}
    return stcurate.build(**settings, out=out, overrides=["split.val=0"])


@pytest.fixture
def edits(tmp_path):
    return tmp_path / "edits.tsv"


@pytest.fixture
def url(meters, edits):
    with stcurate.view(meters / "build", predictions=meters / "read.jsonl", edits=edits) as seen:
        yield seen.url


def decided(edits):
    return {name: (edit.action, edit.label) for name, edit in read_edits(edits).items()}


def decide(url, sample_id, choice, text=""):
    """Open a sample's page, and send what its script would."""
    page = address(url, id=sample_id)
    state = re.search(rb'data-state="(\w+)"', fetch(page)[1])[1].decode()
    return fetch(
        page, json.dumps({"type": "decide", "choice": choice, "samples": {sample_id: state}, "text": text})
    )


def test_a_hundred_suspects_take_a_key_each_however_fast_they_are_typed(chromium, url, edits):
    chromium.get(url)
    keys, expected = [], {}
    for number in range(100):
        typed, line = [
            ("a", ("relabel", f"R{number}")),
            ("d", ("drop", "")),
            ("k", ("relabel", f"M{number}")),
            (f"c=Dark {number}{Keys.ENTER}", ("relabel", f"=Dark {number}")),  # its letters are keys too
        ][number % 4]
        keys.append(typed)
        expected[meter_id(number)] = line
    press(chromium, "r", *keys)
    assert decided(edits) == expected
    assert texts(chromium, "h1") == ["M100"]
    chromium.get(url)
    press(chromium, "r")
    assert texts(chromium, "h1") == ["M100"]
    assert "100 decided" in texts(chromium, ".progress")[0]


def test_a_whole_page_spares_what_is_decided_and_is_undone_at_once(chromium, url, edits):
    chromium.get(url)
    press(chromium, Keys.RIGHT, Keys.RIGHT, "d")
    press(chromium, "a", shift=True)
    expected = {meter_id(n): ("relabel", f"R{n}") for n in range(120)} | {meter_id(1): ("drop", "")}
    assert decided(edits) == expected
    assert texts(chromium, ".card bdi")[0] == "M120"
    click(chromium, "[data-choice=keep]")
    assert "All decided" in texts(chromium, ".done")[0]
    chromium.refresh()
    press(chromium, "u", "u")
    assert decided(edits) == {meter_id(1): ("drop", "")}
    assert texts(chromium, ".badge") == ["dropped"]


def test_undo_brings_back_the_earlier_decision_and_its_note(chromium, url, edits):
    edits.write_text(f"id\taction\tlabel\tnote\n{meter_id(0)}\trelabel\tmine\tsmudged\n")
    before = read_edits(edits)
    chromium.get(address(url, id=meter_id(0)))
    press(chromium, "d")
    assert read_edits(edits)[meter_id(0)].note == "smudged"
    press(chromium, "u")
    assert read_edits(edits) == before
    assert texts(chromium, "article .badge") == ["→ mine"]
    press(chromium, "x")
    assert not read_edits(edits)


def test_keys_work_under_any_layout_and_an_input_method_types_the_label(chromium, url, edits):
    def key(**event):
        chromium.execute_cdp_cmd("Input.dispatchKeyEvent", {"type": "rawKeyDown", **event})
        wait(chromium)

    chromium.get(url)
    press(chromium, "r")
    key(key="в", code="KeyD")  # a Russian layout
    key(key="d", code="KeyD", autoRepeat=True)  # held down
    key(key="d", code="KeyD", modifiers=2)  # with Ctrl
    key(key="Process", code="KeyC")  # an input method is on
    composing = {"text": "dak", "selectionStart": 3, "selectionEnd": 3}
    chromium.execute_cdp_cmd("Input.imeSetComposition", composing)
    key(key="Escape", code="Escape")  # it belongs to the input method
    chromium.execute_cdp_cmd("Input.insertText", {"text": "出口"})
    press(chromium, Keys.ENTER)
    assert decided(edits) == {meter_id(0): ("drop", ""), meter_id(1): ("relabel", "出口")}


def test_two_tabs_lose_nothing(chromium, url, edits):
    chromium.get(url)
    press(chromium, "r")
    assert decide(url, meter_id(0), "correct", "elsewhere")[0] == 200
    press(chromium, "d", "d")
    assert "Nothing was saved" in texts(chromium, "#status")[0]
    assert texts(chromium, "article .badge") == ["→ elsewhere"]
    press(chromium, "n", "d")
    decide(url, meter_id(1), "keep")
    press(chromium, "u")
    assert "Not undone" in texts(chromium, "#status")[0]
    assert decided(edits) == {meter_id(0): ("relabel", "elsewhere"), meter_id(1): ("relabel", "M1")}


def test_two_viewers_share_a_file_and_a_kill_loses_nothing(meters, url, edits):
    command = [sys.executable, "-m", "stcurate", "view", meters / "build", "--edits", edits]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process,
        ThreadPoolExecutor(4) as pool,
    ):
        try:
            urls = [url, process.stdout.readline().strip()]
            replies = list(pool.map(lambda n: decide(urls[n % 2], meter_id(n), "drop")[0], range(20)))
        finally:
            process.kill()
    assert replies == [200] * 20
    assert decided(edits) == {meter_id(number): ("drop", "") for number in range(20)}


def test_the_page_says_when_it_could_not_save(chromium, url, edits):
    chromium.get(url)
    press(chromium, "r", "c", Keys.BACKSPACE, Keys.ENTER)
    assert "cannot be empty" in texts(chromium, "#status")[0]
    edits.write_text("id\taction\n<<<<<<< HEAD\n")
    press(chromium, "typed", Keys.ENTER)
    assert "Not saved" in texts(chromium, "#status")[0]
    assert chromium.find_element(By.CSS_SELECTOR, ".editor input").get_attribute("value") == "typed"
    assert edits.read_text() == "id\taction\n<<<<<<< HEAD\n"


def test_nothing_is_read_or_written_without_the_token(meters, url, edits):
    page = fetch(address(url, id=meter_id(0)))[1].decode()
    state, crop = re.search(r'data-state="(\w+)"', page)[1], re.search(r"/crop/\w+/\d+", page)[0]
    body = json.dumps({"type": "decide", "choice": "drop", "samples": {meter_id(0): state}})
    root = url.partition("/?")[0]
    for query in ("", "token=", f"token={'0' * 32}", "token=%C3%A9"):
        assert fetch(f"{root}/?{query}")[0] == fetch(f"{root}{crop}?{query}")[0] == 403
        assert fetch(f"{root}/?{query}", body)[0] == 403
    assert picture(url, "crop", meter_id(0))[0] == 200
    with stcurate.view(meters / "build") as read_only:
        assert b"data-choice" not in fetch(read_only.url)[1]
        assert b"read-only" in fetch(read_only.url, body)[1]
    assert fetch(url, b"{")[0] == 400
    assert fetch(url, b"", **{"Content-Length": str(1 << 30)})[0] == 413
    assert not edits.exists()


def test_the_whole_round_changes_only_what_was_decided(chromium, cli, meters, tmp_path, edits):
    out = shutil.copytree(meters / "build", tmp_path / "build")
    with stcurate.view(out, predictions=meters / "read.jsonl", edits=edits) as seen:
        chromium.get(seen.url)
        press(chromium, "r", "a", "d", "k")
        chromium.get(address(seen.url, queue="leaks"))
        assert texts(chromium, ".paired small") == ["train/meters", "leak", "test/held"]
        press(chromium, "r", "k")
        build(meters, out, edits)
        chromium.get(seen.url)
        assert texts(chromium, ".card bdi:not(.reading)")[:2] == ["M1", "M2"]
        decide(seen.url, meter_id(COUNT), "correct", "mended")  # this must not end the keep
        assert decided(edits)[meter_id(COUNT)] == ("keep", "mended")
    result = stcurate.diff(meters / "build", out)
    assert not result.settings
    assert [(change.kind, change.id, change.edit) for change in result.changes] == [
        ("added", meter_id(COUNT), "keep"),
        ("removed", meter_id(1), "drop"),
        ("relabelled", meter_id(0), "relabel"),
    ]
    assert "1 added, 1 removed, 1 relabelled." in cli("diff", meters / "build", out).out


def test_disagreements_come_worst_first_in_the_case_of_their_labels(tmp_path):
    read = {"Sinagpore": ("singapore", 0.8), "EXIT": ("exit", 1), "WIHT": ("with", 0.9), "a.m.": ("am", 1)}
    folder = write_lmdb(tmp_path / "words", samples([*read, "unread"]))
    rows = (
        Prediction(id=f"words#{index}", prediction=text, confidence=confidence)
        for index, (text, confidence) in enumerate(read.values(), 1)
    )
    write_predictions(tmp_path / "read.jsonl", rows)
    with stcurate.view(folder, predictions=tmp_path / "read.jsonl") as seen:
        assert [sample.prediction for sample in seen.samples] == ["WITH", "Singapore", "am"]


def test_queues_of_pairs_and_detections_come_worst_first(meters, tmp_path, edits):
    out = shutil.copytree(meters / "build", tmp_path / "build")
    rows = stcurate.open_build(out).manifest().copy()
    rows.loc[1:4, "reason"] = ["leak", "duplicate", "duplicate", "low_confidence"]
    rows.loc[1:3, "match"] = meter_id(0)
    rows.loc[3, "label"] = "m0"
    rows.loc[4:6, "label"] = None
    rows.loc[4:6, "pseudo_label"] = ["four", "five", "six"]
    rows.loc[4:6, "confidence"] = [0.25, 0.75, 0.5]
    manifest.write(rows, out / manifest.FILE)
    for queue, numbers in {"leaks": [1, COUNT], "conflicts": [1, 2], "detections": [6, 5, 4]}.items():
        with stcurate.view(out, queue=queue, edits=edits) as seen:
            assert [sample.id for sample in seen.samples] == list(map(meter_id, numbers))
            decide(seen.url, meter_id(numbers[0]), "accept")
    assert decided(edits) == {meter_id(1): ("drop", ""), meter_id(6): ("relabel", "six")}


def test_wrong_files_are_refused_before_the_viewer_starts(cli, meters, tmp_path, edits):
    folder = write_lmdb(tmp_path / "words", samples(["ONE"]))
    assert "build --from" in cli("view", folder, "--edits", edits, code=2).err
    assert "names no sample" in cli("view", folder, "--predictions", meters / "read.jsonl", code=2).err
    assert "not an edits file" in cli("view", meters / "build", "--edits", meters / "meters.txt", code=2).err


TEXTS = st.text("a '=\"\t#出", min_size=1, max_size=4)
SAMPLES = st.fixed_dictionaries(
    {"label": st.none() | TEXTS, "prediction": st.none() | TEXTS, "reason": st.sampled_from([None, "leak"])}
)
CHOICES = st.sampled_from(["accept", "correct", "drop", "keep", "clear"])


@settings(max_examples=30)
@given(SAMPLES, st.lists(st.tuples(CHOICES, TEXTS.filter(str.strip)), max_size=4))
def test_any_decisions_are_read_back_as_made_and_can_be_undone(fields, choices):
    sample = Sample(row=0, id="signs/1.png", split="train", set="signs", index=1, **fields)
    with TemporaryDirectory() as scratch:
        decisions, earlier = Decisions(file := Path(scratch, "edits.tsv")), []
        for choice, text in choices:
            earlier.append(dict(decisions.current()))
            decisions.decide(choice, [(sample, state_of(sample, earlier[-1].get(sample.id)))], text)
            assert read_edits(file) == decisions.current()
        for number in reversed(range(len(choices))):
            decisions.undo(number)
            assert read_edits(file) == earlier[number]


def test_a_keep_says_which_verdict_was_shown_and_a_correction_does_not_forget_it():
    sample = Sample(row=0, id="signs/1.png", split="train", set="signs", index=None, label="TALL")
    tall, leak = (msgspec.structs.replace(sample, reason=reason) for reason in ("vertical", "leak"))
    first = edit_for("keep", tall, None)
    assert (first.overrules, describe(first, leak)) == ("rules", "kept, but since dropped as leak")
    second = edit_for("keep", leak, first)
    assert (second.overrules, describe(second, leak)) == ("leak", "kept")
    assert edit_for("correct", sample, second, "Tall").overrules == "leak"
    assert edit_for("keep", msgspec.structs.replace(sample, label=None), None).overrules == "rules"
