"""Augmented, padded and neighbouring-frame versions of protected samples."""

import json
from random import Random

import changes
import distinct
import leaks
import near_copies
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ImageDraw, ImageEnhance
from review.data import write_lmdb

from stcurate.drawn.lettering import WORDS, draw_word
from stcurate.matching.near_comparison import overlay_images
from stcurate.matching.padding import without_padding

TESTS = [(changes.jpeg(draw_word(text, Random(0)), 95), text) for text in WORDS[:30]]


def padded(samples):
    return [
        (changes.jpeg(changes.padded(near_copies.opened(data), Random(0))), text) for data, text in samples
    ]


def test_every_change_is_seen_through_on_real_crops(built, real_data):
    rng, benchmark = Random(0), leaks.crops(real_data, "svtp", "test")[:300]
    made = [(name, *sample) for name in changes.CHANGES for sample in rng.sample(benchmark, 15)]
    changed = [
        (changes.jpeg(changes.CHANGES[name](near_copies.opened(x), rng)), text) for name, x, text in made
    ]
    others = leaks.crops(real_data, "cute80", "test")[:100]
    rows = built(changed + others, against=benchmark)
    found = rows["reason"].isin(["leak", "near_copy"]).to_numpy()
    assert found[: len(made)].mean() >= 0.95
    assert found[: len(made)].reshape(len(changes.CHANGES), -1).mean(axis=1).min() >= 0.8
    assert not found[len(made) :].any()


def test_roboflows_versions_are_found_and_kept_together_under_neutral_names(real_data):
    families = near_copies.meters(real_data)
    versions = [sample for family in families for sample in family[1:]]
    assert near_copies.found(versions, [family[0] for family in families]) >= 0.95
    related, share = near_copies.related_share(families)
    assert related <= 0.05
    assert 0.08 <= share <= 0.12


def test_a_near_copy_names_its_original_and_has_a_switch(built):
    samples = [*padded(TESTS[:1]), TESTS[5]]
    rows = built(samples, against=TESTS[:3])
    assert rows[["reason", "match"]].iloc[0].tolist() == ["near_copy", "theirs/0.jpg"]
    assert (built(samples, "--set", "match.near=false", against=TESTS[:3])["reason"] == "").all()


def test_a_reading_with_a_digit_more_is_no_version_of_the_shorter(built):
    def display(text):
        image, _ = next(distinct.forms(1, Random(0)))
        image.paste(245, (170, 8, 310, 40))
        ImageDraw.Draw(image).text((170, 14), text, font=distinct.font(17), fill=30)
        return changes.jpeg(image, 95), text

    assert built([display("481211")], against=[display("48121")])["reason"].tolist() == [""]


def test_the_words_of_another_frame_leave_training_even_where_the_test_set_does_not_label_them(real_data):
    scenes = [scene for scene in near_copies.scenes(real_data) if len(set(scene[2])) > 1][:6]
    rng, tests = Random(0), [(photo, boxes[:1], labels[:1]) for photo, boxes, labels in scenes[:5]]
    frames = [near_copies.video(scene, 2, rng)[1] for scene in scenes[:4]]
    photo, boxes, labels = scenes[4]
    darker = ImageEnhance.Brightness(photo).enhance(0.7), boxes[1:], labels[1:]  # it shares no labelled word
    rows = near_copies.build([*frames, darker, scenes[5]], tests, near_copies.write_scenes)
    unrelated = rows["image"] == "img_5.jpg"
    assert rows.loc[~unrelated, "reason"].isin(near_copies.DROPPED).all()
    assert rows.loc[unrelated, "reason"].isna().all()


def test_forms_with_other_entries_are_no_near_copies_of_one_photo():
    forms = [
        (image.convert("RGB"), [[150, 10, 230, 38]], [text]) for image, text in distinct.forms(12, Random(0))
    ]
    assert near_copies.build(forms[::2], forms[1::2], near_copies.write_scenes)["reason"].isna().all()


@pytest.mark.parametrize(("count", "kind"), [(1, "notes"), (2, "faults")])
def test_check_fails_where_near_copies_touch_over_a_twentieth_of_a_test_set(cli, tmp_path, count, kind):
    write_lmdb(tmp_path / "test/words", TESTS)
    write_lmdb(tmp_path / "train/words", padded(TESTS[:count]))
    (found,) = json.loads(cli("check", tmp_path, "--json", code=int(kind == "faults")).out)[kind]
    assert (found["kind"], found["count"], found["examples"][0]["match"]) == (
        "near_copy",
        count,
        "test/words#1",
    )


SIDES = st.sampled_from([6, 7, 16, 33, 200, 900])


@given(SIDES, SIDES, st.lists(st.integers(0, 40), min_size=4, max_size=4), st.sampled_from([0, 255]))
def test_padding_comes_off_a_picture_of_any_shape(height, width, pads, fill):
    picture = np.random.default_rng(0).integers(60, 200, (height, width), np.uint8)
    framed = np.pad(picture, np.reshape(pads, (2, 2)), constant_values=fill)
    if min(height, width) > 7:
        assert np.array_equal(without_padding(framed).grey, picture)
    found, _ = overlay_images(*(np.dstack([grey] * 3) for grey in (picture, framed)))
    assert 0 <= found.correlation <= 1.001
