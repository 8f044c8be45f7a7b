"""`train --preset finetune`, with the real pretrained weights."""

import json
import string
import time
from random import Random

import numpy as np
import pytest
import torch
from detection.conftest import models  # noqa: F401
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from training.lmdbs import drawn, random_strings, tiny, write
from training.own_samples import plates, write_lmdb

import stcurate
from stcurate.networks import hardware
from stcurate.store.sets import find_sets
from stcurate.training import checkpoints, config
from stcurate.training.finetuning import FineTuning, make_learner
from stcurate.training.methods import Scores
from stcurate.training.models import ppocr_weights
from stcurate.training.selection import Subset, TrainingData
from stcurate.training.strip_batches import StripBatches, jitter

pytestmark = pytest.mark.usefixtures("models")


def finetune(cli, data, out, *settings, code=0):
    options = [f"--set={setting}" for setting in settings]
    outcome = cli(
        "train",
        data,
        "--preset",
        "finetune",
        "--precision",
        "float32",
        "--out",
        out,
        "--json",
        *options,
        code=code,
    )
    return outcome.err if code else {stage["name"]: stage for stage in json.loads(outcome.out)["stages"]}


@pytest.fixture(scope="module")
def plate_tree(tmp_path_factory):
    root, samples = tmp_path_factory.mktemp("plates"), plates(110)
    write_lmdb(root / "train" / "plates", samples[:80])
    write_lmdb(root / "val" / "plates", samples[80:])
    write(root / "unlabeled" / "plates", [], [sample.image for sample in plates(20, seed=1)], labelled=False)
    return root


@pytest.fixture(scope="module")
def mixed_widths(tmp_path_factory):
    """Single characters, words and lines in one set."""
    labels = [*random_strings(30, lengths=(1, 1)), *random_strings(30), *random_strings(6, lengths=(40, 60))]
    return [Subset.all_of(find_sets(write(tmp_path_factory.mktemp("mixed") / "set", labels))[0])]


def test_plates_are_learnt_and_both_scores_are_those_of_eval(cli, plate_tree, tmp_path):
    stages = finetune(cli, plate_tree, tmp_path / "run", "steps=24")
    assert stages["final"]["accuracy"] >= stages["untuned"]["accuracy"] + 0.3
    for name, model in {"untuned": "pretrained", "final": tmp_path / "run"}.items():
        total = stcurate.eval(model, plate_tree, protocol="exact", predictions=tmp_path / "read.jsonl").total
        assert total.accuracy == pytest.approx(100 * stages[name]["accuracy"], abs=0.1)
        assert total.character_error_rate == pytest.approx(100 * stages[name]["character_errors"], abs=0.1)
    table = cli("train", plate_tree, "--preset", "finetune", "--set=steps=24", "--out", tmp_path / "run").out
    assert [line.split()[0] for line in table.splitlines()[1:3]] == ["untuned", "final"]


def test_a_run_that_gets_worse_returns_the_untuned_model(cli, tmp_path):
    words = ["MARKET", "station", "Garden", "HOTEL"]
    write(tmp_path / "data" / "train" / "words", ["zzz"] * 4, drawn(words))
    write(tmp_path / "data" / "val" / "words", words)
    stages = finetune(cli, tmp_path / "data", tmp_path / "run", "steps=3")
    assert stages["final"]["accuracy"] == stages["untuned"]["accuracy"] > 0.5
    readings = stcurate.load(tmp_path / "run").read(drawn(["MARKET"]))
    assert [reading.text for reading in readings] == ["MARKET"]


def test_a_character_that_the_model_lacks_is_learnt(cli, tmp_path):
    texts = random_strings(60, alphabets=("0123X",), lengths=(4, 4))
    labels, crops = [text.replace("X", "Ж") for text in texts], drawn(texts)
    write(tmp_path / "data" / "train" / "codes", labels[:48], crops[:48])
    write(tmp_path / "data" / "val" / "codes", labels[48:], crops[48:])
    stages = finetune(cli, tmp_path / "data", tmp_path / "run", "steps=40", "batch_columns=400")
    assert stages["untuned"]["accuracy"] <= 0.5 < 0.9 <= stages["final"]["accuracy"]


@pytest.mark.parametrize(
    ("labels", "kept"),
    [
        (["MARKET", "HOTEL", "EXIT 7"], " " + string.digits + string.ascii_uppercase),
        (["AB12", "BA21", "AB21", "A1B2X"], "12ABX"),
    ],
    ids=["words", "codes"],
)
def test_letters_that_a_few_words_lack_by_chance_are_kept(tmp_path, labels, kept):
    for split in ("train", "val"):
        write(tmp_path / split / "own", labels)
    assert TrainingData(tmp_path, config.load("finetune")).alphabet().characters == kept
    assert TrainingData(tmp_path, config.load(None)).alphabet().known == set("".join(labels))


def test_pseudo_label_continues_from_its_teacher(cli, plate_tree, tmp_path):
    stages = finetune(cli, plate_tree, tmp_path, "steps=2", "method=pseudo-label")
    assert list(stages) == ["untuned", "teacher", "final"]
    assert stages["final"]["character_errors"] <= stages["teacher"]["character_errors"]
    assert stages["teacher"]["character_errors"] < stages["untuned"]["character_errors"]
    named = ["steps=1", "method=pseudo-label", f"teacher={tmp_path / 'teacher'}"]
    again = finetune(cli, plate_tree, tmp_path / "again", *named)
    assert again["untuned"]["character_errors"] == stages["teacher"]["character_errors"]


def test_only_a_confident_reading_becomes_a_pseudo_label(models, tmp_path):  # noqa: F811
    settings, weights = config.load("finetune"), ppocr_weights.read(models["rec"])
    student, teacher = (ppocr_weights.make_model(weights, settings, "0123456789ABC") for _ in range(2))
    unlabeled = [Subset.all_of(find_sets(write(tmp_path / "digits", ["2048", "1967"]))[0])]
    batch = next(StripBatches(unlabeled, settings, plain_view=True).batches(range(1)))
    method = FineTuning(student, settings, teacher=teacher)
    supervised = method([batch, batch._replace(images=torch.full_like(batch.images, 128))], 0)
    assert method([batch, batch], 0) > supervised
    with torch.no_grad():
        for parameter in teacher.classes.parameters():
            parameter /= 100  # the same readings, with no confidence
    assert method([batch, batch], 0) == supervised


@pytest.mark.parametrize(
    "options", [["--preset", "finetune"], tiny("steps=100000")], ids=["finetune", "crnn"]
)
def test_minutes_end_a_run_at_the_end_of_its_schedule(cli, plate_tree, tmp_path, monkeypatch, options):
    clock = iter(np.arange(1, 100_000, 0.5))  # each look at the clock takes half a second
    monkeypatch.setattr(time, "monotonic", lambda: float(next(clock)))
    cli("train", plate_tree, *options, "--minutes", "0.6", "--out", tmp_path)
    last = checkpoints.read(tmp_path / "last.safetensors")[1]
    assert last.progress == 1
    assert 1 < last.step < 50


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("scale=0.5", "does not take the setting 'scale'"),
        ("augment=Rot15", "augment=jitter or none"),
        ("method=mean-teacher", "method=pseudo-label only"),
        ("minutes=0", "minutes"),
        ("lowercase=true", "protocol=baek"),
    ],
)
def test_settings_that_cannot_apply_are_refused(cli, plate_tree, tmp_path, setting, message):
    assert message in finetune(cli, plate_tree, tmp_path / "run", setting, code=2)
    assert not (tmp_path / "run").exists()


def test_a_detector_is_not_taken_for_the_recogniser(models):  # noqa: F811
    with pytest.raises(stcurate.StcurateError):
        ppocr_weights.read(models["det"])


def test_which_checkpoint_is_kept(models):  # noqa: F811
    settings = config.load("finetune")
    fields = {"stcurate": "", "preset": None, "plan": settings, "characters": "a", "data": "", "digest": ""}
    start = checkpoints.About(**fields, accuracy=0.8, character_errors=0.1)
    method = FineTuning(
        ppocr_weights.make_model(ppocr_weights.read(models["rec"]), settings, "a"), settings, start
    )
    verdicts = [method.is_better(Scores(a, 0, e), start) for a, e in [(0.8, 0.05), (0.7, 0.05), (0.9, 0.2)]]
    assert verdicts == [True, False, False]
    tie = Scores(0.8, 0, 0.1)
    assert not method.is_better(tie, start)
    assert not method.is_better_blend(tie, start, best_loss=1, characters=200)

    best = replace(start, accuracy=0.9, character_errors=0.03)
    blend = Scores(0.85, 0.5, 0.04)
    assert method.is_better_blend(blend, best, best_loss=0.6, characters=200)  # 8 errors against 6
    assert not method.is_better_blend(blend, best, best_loss=0.4, characters=200)
    assert not method.is_better_blend(blend, best, best_loss=0.6, characters=20_000)
    assert not method.is_better_blend(blend._replace(accuracy=0.7), best, best_loss=0.6, characters=200)


def test_a_step_that_changes_nothing_leaves_the_centred_biases_in_place(models, mixed_widths):  # noqa: F811
    settings = config.load("finetune")
    model = ppocr_weights.make_model(ppocr_weights.read(models["rec"]), settings, "abc")
    before, source = [p.clone() for p in model.parameters()], StripBatches(mixed_widths, settings)
    learner = make_learner(FineTuning(model, settings), source, settings, hardware.choose("cpu", "float32"))
    learner.step([next(source.batches(range(1)))], 0, rate=0)
    assert all(torch.allclose(a, b, atol=1e-4) for a, b in zip(before, model.parameters(), strict=True))


def test_batches_keep_each_aspect_and_resume_where_they_stopped(mixed_widths):
    source = StripBatches(mixed_widths, config.load("finetune"))
    whole = list(source.batches(range(40)))
    for unbroken, resumed in zip(whole[27:], source.batches(range(27, 40)), strict=True):
        assert unbroken.labels == resumed.labels
        assert torch.equal(unbroken.images, resumed.images)
    assert {label for batch in whole for label in batch.labels} == set(mixed_widths[0].labels())
    widths = {max(map(len, batch.labels)): batch.images.shape[3] for batch in whole}
    assert widths[max(widths)] > 8 * widths[1]


@given(st.integers(8, 600), st.integers(0, 1000))
def test_jitter_keeps_the_height_and_roughly_the_width(width, seed):
    moved = jitter(np.full((48, width, 3), 200, np.uint8), Random(seed))
    assert (moved.shape[0], moved.dtype) == (48, np.uint8)
    assert 0.8 * width <= moved.shape[1] <= 1.2 * width
    assert np.ptp(moved) == 0  # no border is brought in
