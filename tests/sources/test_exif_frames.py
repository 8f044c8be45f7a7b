"""RCTW, LSVT and ReCTS do not say which way up the outlines of a photo with an EXIF turn were drawn."""

import json
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import difference, opened, read_manifest, read_sets

import stcurate
from stcurate.drawn.lettering import WORDS, draw_word
from stcurate.pipeline import exif_frames

# What a camera does to the upright photo when it stores it with this orientation tag.
STORING = {3: Image.Transpose.ROTATE_180, 6: Image.Transpose.ROTATE_90, 8: Image.Transpose.ROTATE_270}
FAR, NEAR = 400, 10  # a word's left edge: beyond the photo's shorter side, or within it


@pytest.fixture
def build(build_alone, tmp_path):
    """Build photos given as (frame, orientation, left edge), and return the reason for each one's word."""

    def build(photos, source="rctw", *options):
        root, drawn, lsvt = tmp_path / "raw" / source, {}, {}
        for number, (frame, orientation, left) in enumerate(photos):
            text = WORDS[number]
            word = drawn[text] = draw_word(text, Random(number))
            photo = Image.new("RGB", (640, 240), (40 + 20 * number, 90, 140))
            photo.paste(word, (left, 30))
            if frame == "upright" and orientation != 1:
                photo = photo.transpose(STORING[orientation])
            exif = Image.Exif()
            exif[0x0112] = orientation
            right, bottom = left + word.width, 30 + word.height
            quad = [left, 30, right, 30, right, bottom, left, bottom]
            stem = f"image_{number}"
            images = root / {"rctw": "train_images", "lsvt": "train_full_images_0", "rects": "img"}[source]
            images.mkdir(parents=True, exist_ok=True)
            photo.save(images / f"{stem}.jpg", exif=exif, quality=95)
            (root / f"{stem}.txt").write_text(f'{",".join(map(str, quad))},0,"{text}"')
            (root / "gt").mkdir(exist_ok=True)
            lines = [{"transcription": text, "points": quad}]
            (root / "gt" / f"{stem}.json").write_text(json.dumps({"lines": lines}))
            lsvt[stem] = [{"transcription": text, "points": [quad[at : at + 2] for at in range(0, 8, 2)]}]
        (root / "train_full_labels.json").write_text(json.dumps(lsvt))
        build_alone(source, "--set", "split.val=0", *options)
        for data, label in read_sets(tmp_path / "out")[f"train/{source}"]:
            assert difference(opened(data), drawn[label]) < 9, label
        reasons = read_manifest(tmp_path / "out").set_index("label")["reason"].fillna("kept")
        return [reasons[text] for text in drawn]

    return build


@pytest.mark.parametrize("source", ["rctw", "lsvt", "rects"])
@pytest.mark.parametrize("frame", ["stored", "upright"])
def test_photos_that_agree_speak_for_the_rest(source, frame, build, tmp_path):
    photos = [(frame, 6, FAR), (frame, 8, FAR), (frame, 6, FAR), (frame, 6, NEAR), (frame, 3, FAR)]
    assert build([*photos, (frame, 1, FAR)], source) == ["kept"] * 6
    assert any(
        "5 photos have an EXIF turn" in note for note in stcurate.open_build(tmp_path / "out").info.notes
    )


def test_where_they_disagree_each_photo_speaks_for_itself(build):
    certain = [("upright", 6, FAR)] * 4 + [("stored", 8, FAR)]
    unsure = [("upright", 6, NEAR), ("stored", 3, FAR)]
    assert build([*certain, *unsure, ("stored", 1, NEAR)]) == ["kept"] * 5 + ["exif_frame"] * 2 + ["kept"]


def test_too_few_photos_speak_only_for_themselves(build):
    photos = [("upright", 6, FAR), ("upright", 6, FAR), ("stored", 6, NEAR)]
    assert build(photos) == ["kept", "kept", "exif_frame"]


def test_both_frames_give_one_set_that_a_dry_run_counts_alike(build, build_alone, cli, tmp_path):
    build([("upright", 6, FAR), ("stored", 6, FAR), ("stored", 3, FAR), ("stored", 1, FAR)])
    made = stcurate.open_build(tmp_path / "out")
    dry = stcurate.build(tmp_path / "alone.toml", raw=tmp_path / "raw", dry_run=True, workers=1)
    assert made.info.counts == dry.info.counts == {"raw": 4, "kept": 3, "exif_frame": 1}
    assert [(stored.name, stored.samples) for stored in made.info.sets] == [("rctw", 3)]
    assert "exif_frame" in cli("stats", made.path).out


@given(st.lists(st.sampled_from([[], ["stored"], ["upright"], ["stored", "upright"]])))
def test_a_frame_always_fits_and_is_never_chosen_against_evidence(fits):
    fitting = {str(number): fit for number, fit in enumerate(fits)}
    decided = exif_frames.decide(fitting)
    for image, fit in fitting.items():
        if len(fit) < 2:
            assert decided.get(image) == (fit[0] if fit else None)
        elif image in decided:
            assert {other[0] for other in fits if len(other) == 1} == {decided[image]}
