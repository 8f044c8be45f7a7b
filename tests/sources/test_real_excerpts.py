"""The real excerpts parse to the counts that their makers recorded."""

import json

import pytest
from PIL import Image
from scipy.io import loadmat
from support import difference, opened, read_manifest, read_sets

import stcurate


def dry_run(raw, name, recipe="real-l"):
    return stcurate.build(recipe, raw=raw, only=[name], dry_run=True, workers=1, overrides=["benchmarks=[]"])


def test_cocotext(real_data, build_alone):
    rows = dry_run(real_data, "cocotext").manifest()
    assert (len(rows), rows["image"].nunique()) == (1333, 317 - 169)
    flagged = {
        key
        for key, word in json.loads((real_data / "cocotext/cocotext.v2.json").read_text())["anns"].items()
        if (word["legibility"], word["language"]) != ("legible", "english")
    }
    readable = rows[~rows["id"].str.rpartition("#")[2].isin(flagged) & (rows["label"] != "")]
    assert len(readable) == 516
    assert set(rows.loc[rows["reason"].isna(), "id"]) <= set(readable["id"])
    assert not readable["label"].str.contains(r"&#?\w+;").any()
    assert readable["label"].str.contains("&").any()
    assert "none of their images" in build_alone("cocotext", "--available", raw=real_data, code=2).err


@pytest.mark.parametrize(("name", "photos", "lines", "ignored"), [("lsvt", 1, 6, 3), ("rects", 5, 33, 2)])
def test_scenes(name, photos, lines, ignored, real_data, build_alone, tmp_path):
    build_alone(name, "--set", "rules.scripts=[]", raw=real_data)
    rows = read_manifest(tmp_path / "out")
    assert (rows["image"].nunique(), len(rows)) == (photos, lines)
    assert (rows["label"] == "###").sum() == (rows["reason"] == "dont_care").sum() == ignored


def test_mjsynth_without_its_training_list(real_data, build_alone, tmp_path):
    assert "no annotation_train.txt" in build_alone("mjsynth", "--available", raw=real_data).out
    rows = read_manifest(tmp_path / "out")
    assert rows["split"].value_counts().to_dict() == {"val": 301, "test": 302}
    lexicon = next(real_data.glob("mjsynth/*/*/*/*/lexicon.txt")).read_text().split()
    assert list(rows["label"].str.lower()) == [
        lexicon[int(name[:-4].split("_")[-1])] for name in rows["image"]
    ]


def test_ic15_scenes_give_the_published_word_crops(real_data, build_alone, tmp_path):
    (tmp_path / "raw").mkdir()
    (tmp_path / "raw/ic15").symlink_to(real_data / "ic15-scenes")
    build_alone("ic15", "--available")
    rows, samples = read_manifest(tmp_path / "out"), read_sets(tmp_path / "out")["test/ic15-2077"]
    assert (rows["image"].nunique(), len(rows), len(samples)) == (125, 1258, 518)

    published = {}
    for line in (real_data / "ic15/Challenge4_Test_Task3_GT.txt").read_text("utf-8-sig").splitlines():
        name, _, label = line.partition(", ")
        published.setdefault(label[1:-1], []).append(real_data / "ic15/ch4_test_word_images_gt" / name)
    for data, label in samples:
        crop = opened(data)
        # The published crops take in the far edge of the box as well.
        assert min(difference(crop, Image.open(f).crop((0, 0, *crop.size))) for f in published[label]) < 4


def test_total_text_from_its_matlab_and_its_text_labels(real_data, build_alone, tmp_path):
    assert "in a Train folder" in build_alone("totaltext", "--available", raw=real_data).out
    rows, samples = read_manifest(tmp_path / "out"), read_sets(tmp_path / "out")["test/totaltext"]
    assert (rows["image"].nunique(), len(rows), (rows["reason"] == "dont_care").sum()) == (5, 27, 3)
    photo = Image.open(real_data / "totaltext/Images/Test/img1.jpg")
    assert samples[0][1] == "PETROSAINS"
    assert difference(opened(samples[0][0]), photo.crop((140, 629, 646, 1009))) < 3

    # The text release is what NumPy prints for the same cells.
    root = tmp_path / "raw/totaltext"
    (root / "Test").mkdir(parents=True)
    (root / "Images").symlink_to(real_data / "totaltext/Images")
    for file in real_data.glob("totaltext/Groundtruth/Polygon/Test/*.mat"):
        lines = [
            f"x: {xs}, y: {ys}, ornt: [u{str(kind[0])!a}], transcriptions: [u{str(text[0])!a}]\n"
            for _, xs, _, ys, text, kind in loadmat(file)["polygt"]
        ]
        (root / "Test" / f"{file.stem}.txt").write_text("".join(lines))
    build_alone("totaltext", "--available")
    assert read_sets(tmp_path / "out")["test/totaltext"] == samples
