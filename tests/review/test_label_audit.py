"""`check --labels`, with the real pretrained weights."""

import json
import shlex
from pathlib import Path
from random import Random

import numpy as np
import pytest
from detection.conftest import models  # noqa: F401
from support import one_thread  # noqa: F401

import stcurate
from review.data import edit_lmdb
from stcurate import images
from stcurate.drawn.lettering import draw_word
from stcurate.store import lmdbs

pytest.importorskip("torch")

from training.lmdbs import drawn, random_strings, texts, write
from training.own_samples import OwnSample, read_samples, with_typos, write_folder, write_lmdb

from stcurate.networks.workers import NetworkWorkers
from stcurate.review.check import label_audit
from stcurate.training import label_scores

pytestmark = pytest.mark.usefixtures("models")


@pytest.fixture(autouse=True)
def _in_this_process(tmp_path, monkeypatch):
    """Tests can then shorten and watch the tuning, and no worker has to load torch."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(NetworkWorkers, "map", lambda _, function, tasks: map(function, tasks))


def suspects_of(result):
    if not result.review:
        return []
    words = shlex.split(result.review)
    lines = Path(words[words.index("--predictions") + 1]).read_text(encoding="utf-8").splitlines()
    return list(map(json.loads, lines))


def test_typos_in_iiit5k_are_found_without_adapting(real_data, tmp_path):
    samples, changed = with_typos(read_samples(real_data, "iiit5k")[::8], 0.05)
    result = stcurate.check(write_lmdb(tmp_path / "words", samples), labels=True, workers=1)
    listed = {suspect["index"] - 1 for suspect in suspects_of(result)}
    assert len(listed & changed) >= 0.9 * len(changed)
    assert len(listed & changed) >= 0.8 * len(listed)
    assert not any("adapted" in line for line in result.scope)


def test_a_typo_is_listed_but_not_what_cannot_be_judged(tmp_path):
    crop = images.encode_png(np.asarray(draw_word("MARKET", Random(3)).resize((150, 36))))
    labels = ["market.", "Márket", "سوق", "###", "MARKED", "station", "broken", "bad bytes"]
    lmdbs.write(tmp_path / "words", [crop] * 6 + [b"", crop], labels)
    edit_lmdb(tmp_path / "words", label_000000008=b"MARK\xff")
    result = stcurate.check(tmp_path / "words", labels=True, workers=1)
    found = [(each["index"], each["label"], each["prediction"]) for each in suspects_of(result)]
    assert found == [(6, "station", "MARKET"), (5, "MARKED", "MARKET")]
    assert any("2 labels were not judged" in line for line in result.scope)


def test_a_convention_is_learnt_and_no_model_judges_a_family_that_it_saw(tmp_path, monkeypatch):
    """Every label leaves out the first character of its image, which the pretrained model cannot know."""
    codes = random_strings(96, alphabets=("0123456789",), lengths=(4, 4))
    crops = drawn([f"N{code}" for code in codes])
    clean = [OwnSample(f"{n}.jpg", crops[n], code, f"page {n % 12}") for n, code in enumerate(codes)]
    samples, changed = with_typos(clean, 0.04)
    build = stcurate.build(
        inputs=write_folder(tmp_path / "codes", samples, groups=True), out="build", workers=1
    )
    rows = build.manifest(["split", "index", "family", "id", "image"]).dropna()
    family = {(row.split, row.index): row.family for row in rows.itertuples()}
    assert len(set(family.values())) == 12

    def families(subsets):
        return {family[subset.stored.split, index] for subset in subsets for index in subset.indices}

    trained, judged = {}, []
    tune, score_labels = label_scores.tune, label_scores.score_labels

    def watched_tune(task):
        trained[task[2]] = families(task[1])
        return tune(task)

    def watched_score_labels(task):
        judged.append((task[0].path, families([task[1]])))
        return score_labels(task)

    monkeypatch.setattr(label_scores, "tune", watched_tune)
    monkeypatch.setattr(label_scores, "score_labels", watched_score_labels)
    result = stcurate.check(build, labels=True, workers=1)
    by_tuned = [(trained[path], seen) for path, seen in judged if path in trained]
    assert set().union(*(seen for _, seen in by_tuned)) == set(family.values())
    assert all(learnt.isdisjoint(seen) for learnt, seen in by_tuned)
    image = dict(zip(rows["id"], rows["image"], strict=True))
    assert {image[each["id"]] for each in suspects_of(result)} == {samples[at].name for at in changed}


def test_shuffled_labels_are_all_listed_though_adapting_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(label_scores, "MAX_EPOCHS", 1)
    words = random_strings(48, lengths=(5, 5))
    write(tmp_path / "words", words[1:] + words[:1], drawn(words))
    result = stcurate.check(tmp_path / "words", labels=True, workers=1)
    assert len(suspects_of(result)) >= 45
    assert any("adapting to it failed" in line for line in result.scope)


def test_one_family_is_not_adapted_to(tmp_path, monkeypatch):
    monkeypatch.setattr(label_audit, "families_of", lambda sets, _: [np.zeros(48, np.uint64)])
    write(tmp_path / "words", random_strings(48), drawn(texts(48)))
    scope = stcurate.check(tmp_path / "words", labels=True, workers=1).scope
    assert any("too few families" in line for line in scope)


def test_where_and_earlier_edits_narrow_the_list_and_the_viewer_opens_it(cli, tmp_path):
    words = ["Museum", "HOTEL", "Garden", "station", "bakery"]
    labels = ["Museum", "HOTEK", "Gardex", "stotion", "bakery"]
    samples = [OwnSample(f"{n}.jpg", crop, labels[n], "") for n, crop in enumerate(drawn(words))]
    folder = write_folder(tmp_path / "signs", samples)

    def listed(**options):
        return {
            each["label"]: each["id"] for each in suspects_of(stcurate.check("build", labels=True, **options))
        }

    stcurate.build(inputs=folder, out="build")
    everything = listed()
    assert set(everything) == {"HOTEK", "Gardex", "stotion"}
    assert set(listed(where="label != 'HOTEK'")) == {"Gardex", "stotion"}

    Path("mine.tsv").write_text(f"id\taction\tlabel\n{everything['Gardex']}\tkeep\t\n")
    stcurate.build(inputs=folder, out="build", edits="mine.tsv")
    command = shlex.split(cli("check", "build", "--labels").out.splitlines()[-1])
    assert command[:4] == ["stcurate", "view", "build", "--predictions"]
    assert Path(command[-1]).name == "mine.tsv"
    assert set(listed()) == {"HOTEK", "stotion"}


def test_the_suspects_are_never_written_into_the_data(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path / "words", ["Pizza"], drawn(["HOTEL"])))
    before = sorted(Path().rglob("*"))
    assert len(suspects_of(stcurate.check(".", labels=True, workers=1))) == 1
    assert sorted(Path().rglob("*")) == before


def test_an_audit_that_finds_nothing_leaves_no_earlier_suspects(tmp_path):
    words = write(tmp_path / "words", ["Pizza"], drawn(["HOTEL"]))
    assert stcurate.check(words, labels=True, workers=1).review
    edit_lmdb(words, label_000000001=b"HOTEL")
    assert not stcurate.check(words, labels=True, workers=1).review
    assert not list(Path("data").rglob("*suspects*"))


def test_a_missing_image_is_reported_also_where_the_audit_adapts(tmp_path, monkeypatch):
    monkeypatch.setattr(label_scores, "TUNING_COLUMNS", 1)
    words = write(tmp_path / "words", random_strings(48), drawn(texts(48)))
    edit_lmdb(words, image_000000002=None)
    result = stcurate.check(words, labels=True, workers=1)
    assert any("adapt" in line for line in result.scope)
    assert not result.passed
