"""Whole builds with the real networks."""

import json
import shutil
from random import Random

import numpy as np
import pytest
from detection.scoring import bounds, h_mean, halves, kept_boxes, overlaps
from PIL import Image, ImageDraw, ImageFont
from support import difference, opened, read_manifest, read_sets
from training.lmdbs import tiny

from stcurate.drawn.lettering import draw_scene

pytestmark = pytest.mark.usefixtures("models")

SMALL = "--set", "detect.short_side=192"  # drawn words are large
SIGNS = ["HARBOUR", "library", "Station", "PIZZA", "garden", "Museum"]


@pytest.fixture
def photos(tmp_path):
    """Each has a sign of its own, and one watermark on its own background."""
    (folder := tmp_path / "photos").mkdir()
    for number, text in enumerate(SIGNS):
        draw_scene([text, "Stockphoto"], Random(number))[0].save(folder / f"{text}.jpg", quality=92)
    return folder


@pytest.fixture
def build(cli, photos, tmp_path):
    def run(*options, out=tmp_path / "out"):
        shown = cli("build", "--from", photos, "--out", out, *SMALL, *options).out
        return read_manifest(out).fillna({"reason": "kept"}), shown

    return run


def saved_photos(out):
    return {file: file.read_bytes() for file in out.glob(".stcurate/boxes/*/*.msgpack")}


def test_words_of_real_scenes_beat_rapidocrs_boxes_and_leaks_are_dropped(cli, real_data, tmp_path):
    scenes, out = real_data / "ic15-scenes", tmp_path / "out"
    (folder := tmp_path / "scenes").mkdir()
    for name in (names := halves(scenes)[1][:20]):
        shutil.copy(scenes / "ch4_test_images" / name, folder)
    cli("build", "--from", folder, "--out", out)
    rows = read_manifest(out)
    assert h_mean(kept_boxes(rows), scenes, names)[0] > 0.72
    assert set(rows["image"]) == set(names)
    crops = [opened(image) for image, _ in read_sets(out)["unlabeled/scenes"]]
    assert len(crops) == rows["reason"].isna().sum()
    assert all(crop.width >= crop.height >= 8 for crop in crops)

    # The benchmark was cut from these scenes, with other boxes.
    (recipe := tmp_path / "guarded.toml").write_text('extends = "custom"\nbenchmarks = ["ic15-2077"]')
    cli("build", "--recipe", recipe, "--raw", real_data, "--from", folder, "--out", out, "--replace")
    rows = read_manifest(out).query("split == 'unlabeled'")
    assert (rows["reason"] == "leak").sum() > len(crops) / 3  # others are `###`, which it lacks
    assert h_mean(kept_boxes(rows), scenes, names)[2] < 0.05  # the share of its words that got through


def test_a_line_is_split_into_tight_words_also_under_an_exif_turn(build, photos, tmp_path):
    photo, font, truth, x = Image.new("RGB", (640, 200), "wheat"), ImageFont.load_default(40), {}, 30
    for text in ["FRESH", "ORANGE", "JUICE", "HERE"]:
        ImageDraw.Draw(photo).text((x, 70), text, "navy", font)
        truth[text] = np.add(font.getbbox(text), [x - 3, 66, x + 3, 74])
        x += font.getlength(text + "  ")
    exif = Image.Exif()
    exif[0x0112] = 6
    photo.transpose(Image.Transpose.ROTATE_90).save(photos / "line.jpg", quality=95, exif=exif)
    words = build()[0].query("image == 'line.jpg'")
    assert list(words["pseudo_label"]) == list(truth)
    boxes = bounds(list(words["polygon"]))
    assert overlaps(boxes, np.array(list(truth.values())))[0].diagonal().min() > 0.7
    stored = read_sets(tmp_path / "out")["unlabeled/photos"][int(words["index"].iat[1]) - 1]
    assert stored[1] is None
    assert difference(opened(stored[0]), photo.crop([*np.floor(boxes[1, :2]), *np.ceil(boxes[1, 2:])])) < 3


def test_every_photo_and_word_has_a_row_with_its_reason(build, photos):
    Image.new("RGB", (300, 200), "grey").save(photos / "blank.png")
    Image.new("RGB", (1, 1)).save(photos / "pixel.gif")
    (photos / "cut.jpg").write_bytes((photos / "PIZZA.jpg").read_bytes()[:2000])
    draw_scene([], Random(0), vertical=["BOOKSHOP"])[0].save(photos / "spine.jpg")
    draw_scene(["Keyboard"], Random(8))[0].rotate(180).save(photos / "turned.jpg")
    shutil.copy(photos / "garden.jpg", photos / "second.jpg")
    rows, _ = build()
    assert rows.groupby("image")["reason"].agg(set).to_dict() == {f"{s}.jpg": {"kept"} for s in SIGNS} | {
        "blank.png": {"no_text"},
        "pixel.gif": {"no_text"},
        "cut.jpg": {"image_unreadable"},
        "spine.jpg": {"vertical"},
        "turned.jpg": {"upside_down"},
        "second.jpg": {"duplicate"},
    }


def test_rules_change_without_detecting_again(build, tmp_path):
    rows, shown = build()
    assert "'stockphoto' (6)" in shown.lower()
    saved = saved_photos(tmp_path / "out")
    for setting, reason, hit in [
        (f"min_score={rows['score'].mean()}", "low_score", rows["score"] < rows["score"].mean()),
        (f"min_confidence={(c := rows['confidence']).mean()}", "low_confidence", c < c.mean()),
        ("min_length=7", "too_short", rows["pseudo_label"].str.len() < 7),
        (f"min_side={int(rows['height'].max())}", "too_small", rows["height"] < rows["height"].max()),
    ]:
        assert hit.any()
        assert list(build("--set", f"detect.{setting}")[0]["reason"] == reason) == list(hit)
    capped = build("--set", "detect.max_per_text=2")[0].query("reason != 'kept'")
    assert list(capped["pseudo_label"].str.lower()) == ["stockphoto"] * 4
    assert set(capped["reason"]) == {"repeated_text"}
    assert saved_photos(tmp_path / "out") == saved != {}


def test_detected_words_are_found_by_what_was_read(build, cli, tmp_path):
    build()
    shown = cli("view", tmp_path / "out", "--label", "^PIZ", "--sheet", tmp_path / "sheet.png").out
    assert "  PIZZA\n" in shown
    assert "1 sample." in shown


def test_only_lost_and_changed_photos_are_detected_again(build, photos, tmp_path):
    first, _ = build()
    saved = saved_photos(tmp_path / "out")
    next(file for file in saved if b"garden.jpg" in saved[file]).write_bytes(b"\xdc")
    draw_scene(["Cinema"], Random(9))[0].save(photos / "PIZZA.jpg")
    rows, _ = build()
    redone = b"".join(data for file, data in saved_photos(tmp_path / "out").items() if file not in saved)
    assert {"PIZZA", "garden"} <= {text for text in SIGNS if f"{text}.jpg".encode() in redone} < set(SIGNS)
    assert list(rows.query("image == 'PIZZA.jpg'")["pseudo_label"]) == ["Cinema"]
    same = [
        table.query("image != 'PIZZA.jpg'")[["id", "digest"]].to_numpy().tolist() for table in (first, rows)
    ]
    assert same[0] == same[1]


def test_confident_words_form_a_training_set_that_is_marked_and_never_validates(build, tmp_path):
    rows, _ = build()
    least = float(rows["confidence"].nsmallest(2).mean())
    _, shown = build("--set", f"detect.pseudo_labels={least}")
    sets = read_sets(tmp_path / "out")
    assert set(sets) == {"train/photos-pseudo", "unlabeled/photos"}
    confident = rows.loc[rows["confidence"] >= least, "pseudo_label"]
    assert [label for _, label in sets["train/photos-pseudo"]] == list(confident)
    assert len(sets["unlabeled/photos"]) == 1
    parts = json.loads((tmp_path / "out" / "build.json").read_text())["parts"]
    assert "model-labelled" in shown
    assert "model-labelled" in parts[-1]["release"]


def test_many_unreadable_photos_stop_a_build_but_dead_links_do_not(cli, corpus, tmp_path):
    listing = shutil.copytree(corpus.raw / "book32", tmp_path / "book32") / "Task2" / "book32-listing.csv"
    with listing.open("a") as file:
        file.writelines(f'"{n}","{n}.jpg","http://covers.invalid/{n}","","","1","Law"\n' for n in range(20))
    command = (
        "build",
        "--recipe",
        "real-u",
        "--raw",
        tmp_path,
        "--available",
        "--out",
        tmp_path / "out",
        *SMALL,
    )
    assert "21 listed photos are not on disk" in cli(*command).out
    assert (read_manifest(tmp_path / "out")["reason"] == "dead_link").sum() == 21
    for number in range(20):
        (listing.parent / f"{number}.jpg").write_text("<html>")
    assert "20 of 23 images are missing or unreadable" in cli(*command, code=2).err


def test_the_pr_preset_trains_on_real_lu(cli, corpus, tmp_path):
    out = tmp_path / "out"
    cli("build", "--recipe", "real-lu", "--raw", corpus.raw, "--out", out, *SMALL)
    assert {name for name in read_sets(out) if name.startswith("unlabeled")} == {
        f"unlabeled/{source}" for source in ("book32", "textvqa", "stvqa")
    }
    options = tiny("steps=2", "pretrain_steps=2")
    result = json.loads(
        cli("train", out, "--preset", "crnn-pr", "--out", tmp_path / "run", "--json", *options).out
    )
    assert [stage["name"] for stage in result["stages"]] == ["rotnet", "teacher", "final"]
