"""Inputs of the kinds that break other tools, each through the command line."""

import io
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import difference, opened, read_sets


def labels(shop, split="train"):
    return [label for _, label in read_sets(shop.out)[f"{split}/shop"]]


def crops(shop):
    return [opened(image) for image, _ in read_sets(shop.out)["train/shop"]]


def reasons(rows):
    return rows["reason"].fillna("").tolist()


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a.png   Garden Centre\r\nb.png   64GB\r\n", ["Garden Centre", "64GB"]),
        ("a.png\tONE\n\nb.png\tTWO\n\n", ["ONE", "TWO"]),
        ("train\\a.png\tAB12\n", ["AB12"]),
        ("filename,words\na.png,007\nb.png,1.50\n", ["007", "1.50"]),
        ("\ufeffa.png\tNA\nb.png\tnull\n", ["NA", "null"]),
    ],
)
def test_a_list_as_people_save_it(shop, content, expected):
    shop.images("a.png", "b.png", "train/a.png")
    shop.put("labels.txt", content)
    assert len(shop.build("labels.txt")) == len(expected)
    assert labels(shop) == expected
    assert "-separated list" in shop.said.out


def test_line_numbers_count_blank_lines(shop):
    shop.images("a.png", "b.png")
    shop.put("labels.txt", "a.png\tONE\n\nb.png\tTWO\n\nwhat is this\n")
    assert "labels.txt:5: " in shop.build("labels.txt", code=2)


@pytest.mark.parametrize("prefix", ["C:/data/", "C:\\data\\", "/home/someone else/data/", "old/place/"])
def test_a_path_from_another_machine_is_refused_with_the_remap_that_works(shop, prefix):
    shop.images("train/a.png")
    shop.put("labels.txt", f"\n{prefix}train/a.png AB12\n")
    remap = prefix.replace("\\", "/") + "="
    message = shop.build("labels.txt", code=2)
    assert "labels.txt:2: " in message
    assert f"--remap '{remap}'" in message
    assert not shop.out.exists()
    assert shop.build("labels.txt", "--remap", remap)["id"].tolist() == ["shop/train/a.png"]


def test_the_locale_changes_nothing(shop, tmp_path):
    shop.images("été/é 1.png", "b.png")
    shop.put("labels.txt", "été/é 1.png\tit\u00b4s\nb.png\t中文\n")
    shop.put("notes é.xml", "<a/>")
    folder = shop.path.rename(tmp_path / "café 数据")
    results = []
    for locale in ("C", "C.UTF-8"):
        env = os.environ | {"LC_ALL": locale, "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
        command = [sys.executable, "-m", "stcurate", "build", "--from", folder, "--out", tmp_path / locale]
        done = subprocess.run([*command, "--workers", "1"], env=env, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        results.append((read_sets(tmp_path / locale), done.stdout.partition(b"Built")[0]))
    assert results[0] == results[1]
    assert [label for samples in results[0][0].values() for _, label in samples] == ["it\u00b4s", "中文"]


@pytest.mark.parametrize(
    ("encoding", "label", "line"), [("cp1252", "café", 2), ("gbk", "中文", 2), ("utf-16", "é", 1)]
)
def test_another_encoding_is_refused_until_it_is_named(shop, encoding, label, line):
    shop.images("a.png", "b.png")
    shop.put("labels.txt", f"a.png\tONE\nb.png\t{label}\n".encode(encoding))
    message = shop.build("labels.txt", code=2)
    assert f"labels.txt:{line}: " in message
    assert "--encoding" in message
    shop.build("labels.txt", "--encoding", encoding)
    assert labels(shop) == ["ONE", label]


def test_icdar_lines_with_a_bom_and_commas(shop):
    shop.images("img_1.jpg", size=(200, 100))
    shop.put("gt_img_1.txt", "\ufeff10,10,110,10,110,40,10,40,250,000\r\n10,50,90,50,90,90,10,90,###\r\n")
    assert reasons(shop.build()) == ["", "dont_care"]
    assert labels(shop) == ["250,000"]
    assert crops(shop)[0].size == (100, 30)


def test_an_ic13_list_whole_and_by_its_two_rules(shop, cli, tmp_path):
    shop.images(*(f"ic13/Challenge2_Test_Task3_Images/word_{n}.png" for n in (1, 2, 3)))
    shop.put(
        "ic13/Challenge2_Test_Task3_GT.txt", 'word_1.png, "HELLO"\nword_2.png, "AB"\nword_3.png, "R&D"\n'
    )
    recipe = shop.put(
        "r.toml", 'benchmarks = ["ic13-1015", "ic13-857"]\n[[inputs]]\npath = "ic13"\nname = "all"'
    )
    cli("build", "--recipe", recipe, "--raw", shop.path, "--out", shop.out, "--workers", 1)
    assert {name: [label for _, label in samples] for name, samples in read_sets(shop.out).items()} == {
        "test/all": ["HELLO", "AB", "R&D"],
        "test/ic13-1015": ["HELLO", "AB"],
        "test/ic13-857": ["HELLO"],
    }


def test_missing_empty_and_cut_images_are_counted_and_leave_no_gap(shop):
    shop.images("good.jpg", "last.jpg")
    whole = shop.picture("cut", (400, 128), "JPEG")
    shop.put("cut.jpg", whole[: len(whole) * 6 // 10])
    shop.put("empty.jpg", b"")
    shop.put("labels.txt", "".join(f"{n}.jpg\t{n}\n" for n in ("good", "empty", "absent", "cut", "last")))
    assert reasons(shop.build()) == ["", "image_unreadable", "image_missing", "image_unreadable", ""]
    assert labels(shop) == ["good", "last"]


@pytest.mark.parametrize("ink", [0, 255])
def test_glyphs_that_are_only_in_alpha_show(shop, ink):
    alpha = Image.new("L", (100, 32))
    ImageDraw.Draw(alpha).text((5, 2), "OPEN", fill=255, font_size=24)
    Image.merge("RGBA", [Image.new("L", alpha.size, ink)] * 3 + [alpha]).save(shop / "a.png")
    shop.put("labels.txt", "a.png\tOPEN\n")
    shop.build()
    stored = np.asarray(crops(shop)[0].convert("RGB").convert("L"), float)
    assert abs(np.corrcoef(stored.ravel(), np.asarray(alpha).ravel())[0, 1]) > 0.99


@pytest.mark.parametrize(
    ("frame", "line"), [("stored", "20,10,80,10,80,40,20,40"), ("upright", "60,20,90,20,90,80,60,80")]
)
def test_the_exif_policy_decides_where_a_box_is(shop, frame, line):
    photo, exif, buffer = Image.new("RGB", (200, 100), "blue"), Image.Exif(), io.BytesIO()
    photo.paste("red", (20, 10, 80, 40))
    exif[0x0112] = 6
    photo.save(buffer, "JPEG", exif=exif, quality=95, subsampling=0)
    shop.put("a.jpg", buffer.getvalue())
    shop.put("gt_a.txt", f"{line},RED\n")
    shop.build("", "--exif", frame)
    [crop] = crops(shop)
    assert crop.size == ((60, 30) if frame == "stored" else (30, 60))
    assert np.asarray(crop).mean(axis=(0, 1)).tolist() == pytest.approx([255, 0, 0], abs=8)
    assert 0x0112 not in crop.getexif()


def outlined(shop, *outlines):
    shop.images("a.png", size=(100, 50))
    shapes = [{"label": label, "points": points, "shape_type": "polygon"} for label, points in outlines]
    shop.put("a.json", {"imagePath": "a.png", "shapes": shapes})


def box(x, y, width, height):
    return [[x, y], [x + width, y], [x + width, y + height], [x, y + height]]


def test_boxes_are_clamped_or_bad(shop):
    boxes = [(-5, 10, 40, 20), (90, 10, 40, 20), (120, 10, 20, 20), (10, 10, 0, 20)]
    outlined(shop, *((f"W{n}", box(*sides)) for n, sides in enumerate(boxes)))
    assert reasons(shop.build()) == ["", "", "bad_box", "bad_box"]
    assert [crop.size for crop in crops(shop)] == [(35, 20), (10, 20)]


@pytest.mark.parametrize(
    "options", [(), ("--set", "rules.drop_vertical=true"), ("--set", "crop.rectify=true")]
)
def test_an_upright_digit_is_kept_and_not_turned(shop, options):
    outlined(shop, ("1", box(30, 5, 12, 40)))
    shop.build("", *options)
    [crop] = crops(shop)
    assert crop.size == (12, 40)
    assert difference(crop, Image.open(shop / "a.png").crop((30, 5, 42, 45))) < 3


@pytest.mark.parametrize("rectify", ["false", "true"])
def test_the_direction_of_an_outline_does_not_mirror_its_crop(shop, rectify):
    corners = [[4, 3], [96, 4], [95, 47], [3, 46]]
    outlined(shop, ("WORD", corners), ("WORD", [corners[0], *corners[:0:-1]]))
    shop.build("", "--set", f"crop.rectify={rectify}", "--set", "match.duplicates=false")
    first, second = crops(shop)
    assert first.tobytes() == second.tobytes()
    wanted = Image.open(shop / "a.png").crop((3, 3, 96, 47))
    assert (
        difference(first, wanted) < difference(first, wanted.transpose(Image.Transpose.FLIP_LEFT_RIGHT)) / 2
    )


@pytest.mark.parametrize("rectify", ["false", "true"])
def test_a_bow_tie_is_cropped_by_its_hull_and_flat_outlines_are_bad(shop, rectify):
    bow_tie, line = [[10, 10], [70, 40], [70, 10], [10, 40]], [[0, 0], [10, 5], [20, 10], [40, 20]]
    outlined(shop, ("BOW", bow_tie), ("TWO", [[10, 10], [70, 40]]), ("LINE", line), ("NONE", []))
    assert reasons(shop.build("", "--set", f"crop.rectify={rectify}")) == [
        "",
        "bad_box",
        "bad_box",
        "bad_box",
    ]
    [crop] = crops(shop)
    assert crop.size == (60, 30)
    assert difference(crop, Image.open(shop / "a.png").crop((10, 10, 70, 40))) < 3
