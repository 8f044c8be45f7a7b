"""Own data is split by whole families, and by content."""

from random import Random

import changes
import near_copies
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from review.data import write_lmdb
from support import read_manifest

from stcurate.drawn.lettering import WORDS, draw_scene, draw_word
from stcurate.engine import start_engine
from stcurate.matching.stored import families_of
from stcurate.pipeline.split import choose_families
from stcurate.store.sets import find_sets


def plates(count, seed=0):
    rng = Random(seed)
    texts = [f"{rng.choice(WORDS)[:2].upper()}{rng.randrange(10_000, 99_999)}" for _ in range(count)]
    return [(changes.jpeg(draw_word(text, rng)), text) for text in texts]


def versions(texts):
    """Three of each word: plain, darker and turned."""
    rng, ways = Random(0), [lambda crop, _: crop, changes.CHANGES["20% darker"], changes.CHANGES["turned 4°"]]
    return [(changes.jpeg(way(draw_word(text, Random(0)), rng)), text) for text in texts for way in ways]


def held_out(rows, split="val"):
    return set(rows.loc[(rows["split"] == split) & (rows["reason"] == ""), "label"])


def test_versions_of_a_word_stay_on_one_side_and_none_is_dropped(built, tmp_path):
    samples = versions(WORDS[:20])
    rows = built(samples)
    assert (rows["reason"] == "").all()
    assert (rows.groupby("label")[["family", "split"]].nunique() == 1).all(axis=None)
    assert (rows["split"] == "val").sum() == 6

    write_lmdb(tmp_path / "bare/a", samples[::2])
    write_lmdb(tmp_path / "bare/b", samples[1::2])
    with start_engine() as engine:
        listed = families_of(find_sets(built.folder / "out"), engine)
        even, odd = families_of(find_sets(tmp_path / "bare"), engine)
    assert listed[1].tolist() == rows.loc[rows["split"] == "val", "family"].tolist()
    searched = np.stack([even, odd], axis=1).reshape(-1, 3)
    assert (searched == searched[:, :1]).all()
    assert len(np.unique(searched)) == 20


def test_renaming_reordering_and_adding_move_nothing(built):
    samples = plates(300)
    before = held_out(built(samples))
    assert 26 <= len(before) <= 34
    assert held_out(built(Random(0).sample(samples, 300))) == before
    assert len(before - held_out(built(plates(3, seed=1) + samples))) <= 0.03 * len(before)


def test_a_stated_test_share_is_held_out_and_leaves_validation_alone(built):
    plain, tested = built(plates(100)), built(plates(100), "--set", "split.test=0.2")
    assert not held_out(plain, "test")
    assert 17 <= len(held_out(tested, "test")) <= 23
    assert held_out(tested) == held_out(plain)


def test_copies_do_not_count_towards_the_share(built):
    samples = plates(60)
    rows = built(samples + samples[:5] * 40).query("reason == ''")
    assert rows["split"].value_counts().to_dict() == {"train": 54, "val": 6}


def test_one_family_stays_in_training_with_a_note(built):
    rows = built([(image, "KL48213") for image, _ in plates(20)])
    assert (rows["split"] == "train").all()
    assert "'val' has 0 samples, not about 2" in (built.folder / "out/build.json").read_text()


@pytest.mark.parametrize("how", ["roboflow", "column", "label"])
def test_stated_relatives_stay_together(cli, tmp_path, how):
    lines = ["image\tlabel\tvideo"]
    for number, (image, _) in enumerate(plates(60)):
        name = f"p{number // 3}_jpg.rf.{number:032x}.jpg" if how == "roboflow" else f"{number}.jpg"
        (tmp_path / name).write_bytes(image)
        lines.append(f"{name}\t{WORDS[number // 3]}\tv{number // 3}")
    (tmp_path / "labels.tsv").write_text("\n".join(lines))
    options = {
        "roboflow": [],
        "column": ["--set", "split.group=video"],
        "label": ["--set", "split.group=label"],
    }
    cli("build", "--from", tmp_path / "labels.tsv", "--out", tmp_path / "out", *options[how])
    rows = read_manifest(tmp_path / "out")
    assert rows.groupby("family").size().tolist() == [3] * 20
    assert rows.groupby("family")["split"].first().value_counts().to_dict() == {"train": 18, "val": 2}


def test_a_logo_on_every_photo_does_not_make_them_one_family():
    logo, photos = draw_word("Logo", Random(0)), []
    for number in range(20):
        photo, words = draw_scene(["Logo", *Random(number).sample(WORDS, 2)], Random(number))
        photo.paste(logo, (words[0].x, words[0].y))
        boxes = [[words[0].x, words[0].y, words[0].x + logo.width, words[0].y + logo.height]]
        boxes += [[w.x, w.y, w.x + w.width, w.y + w.height] for w in words[1:]]
        photos.append((photo, boxes, [word.text for word in words]))
    rows = near_copies.build(photos, write=near_copies.write_scenes, val=0.1)
    assert rows["family"].nunique() >= 15
    assert 2 <= (rows.loc[rows["reason"].isna(), "split"] == "val").sum() <= 8


@given(st.lists(st.integers(0, 12), max_size=60), st.integers(0, 60), st.integers(0, 40))
def test_the_families_taken_come_near_the_target(sizes, drawn, target):
    sizes = np.array(sizes, int)
    taken = choose_families(sizes, np.arange(len(sizes)) < drawn, target)
    total = sizes[taken].sum()
    assert total <= 1.15 * target or (total <= 4 * target and total == sizes[sizes > 0].min())
    assert total >= 0.85 * target or (total + sizes[~taken] > 1.15 * target).all()
