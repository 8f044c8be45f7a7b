"""The main job on the real samples, against Table 1 of Baek et al."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import pandas as pd
import pytest
from PIL import Image
from support import difference, opened, read_manifest, read_sets

import stcurate

PAPER = ["build", "--recipe", "real-l-paper"]


@pytest.fixture(scope="module")
def paper(real_data, tmp_path_factory):
    out = tmp_path_factory.mktemp("paper")
    return stcurate.build("real-l-paper", raw=real_data, out=out, available=True, workers=2).path


def test_counts_are_those_of_table_1_and_gaps_are_named(cli, real_data, paper):
    shown = cli(*PAPER, "--raw", real_data, "--available", "--out", paper).out
    counts = {name: len(samples) for name, samples in read_sets(paper).items()}
    expected = {"train/svt": 231, "train/iiit5k": 1794, "train/ic15": 3710}
    expected |= {"val/svt": 25, "val/iiit5k": 199, "val/ic15": 412}
    expected |= {
        f"test/{n}": int(n.split("-")[1]) for n in ("iiit5k-3000", "ic15-2077", "svtp-645", "cute80-288")
    }
    assert counts.items() >= expected.items()
    assert "Long and Yao" in shown
    info = json.loads((paper / "build.json").read_text())
    assert info["unguarded"] == ["svt-647", "ic13-1015", "ic13-857"]
    for text in (shown, cli("stats", paper).out):
        assert all(name in text.partition("Left out")[2] for name in ("svt-647", "ic13 train", "uber train"))


def test_stats_add_up_beside_the_published_counts(cli, paper):
    stats = json.loads(cli("stats", paper, "--json").out)
    for part in stats["sources"] + stats["benchmarks"]:
        assert part["raw"] == sum(part["dropped"].values()) + part["train"] + part["val"] + part["test"]
    ic15 = next(part for part in stats["sources"] if part["source"] == "ic15")
    assert (ic15["raw"], ic15["dropped"], ic15["published"]["train"]) == (4468, {"vertical": 346}, 3710)
    labels = read_manifest(paper).query("reason.isna()")["label"]
    assert stats["characters"]["É"] == labels.str.count("É").sum() > 0
    assert stats["label_lengths"]["3"] == (labels.str.len() == 3).sum()


def test_every_record_is_its_manifest_row(paper):
    rows = read_manifest(paper)
    assert rows["id"].is_unique
    assert (rows["reason"].isna() == rows["index"].notna()).all()
    sets = read_sets(paper)
    for (split, name), kept in rows[rows["reason"].isna()].groupby(["split", "set"]):
        samples = sets.pop(f"{split}/{name}")
        assert kept["index"].tolist() == list(range(1, len(samples) + 1))
        found = [(label, *opened(image).size) for image, label in samples]
        assert found == list(zip(kept["label"], kept["width"], kept["height"], strict=True))
    assert not sets


def test_svt_crops_show_their_boxes_and_no_photo_is_on_both_sides(real_data, paper):
    rows = read_manifest(paper).query("source == 'svt' and reason.isna()").set_index("id")
    assert rows.groupby("image")["split"].nunique().max() == 1
    sets, seen = read_sets(paper), 0
    for image in ElementTree.parse(real_data / "svt/train.xml").iter("image"):
        photo = Image.open(real_data / "svt" / image.findtext("imageName"))
        for number, box in enumerate(image.iter("taggedRectangle"), 1):
            if (key := f"svt/{image.findtext('imageName')}#{number}") in rows.index:
                x, y, width, height = (int(box.get(side)) for side in ("x", "y", "width", "height"))
                crop, label = sets[f"{rows.at[key, 'split']}/svt"][int(rows.at[key, "index"]) - 1]
                assert label == box.findtext("tag")
                assert difference(opened(crop), photo.crop((x, y, x + width, y + height))) < 2
                seen += 1
    assert seen == 256


def test_benchmarks_keep_their_bytes(real_data, paper):
    image, label = read_sets(paper)["test/cute80-288"][9]
    assert image == (real_data / "cute80/cute80_test/IMG/10.jpg").read_bytes()
    assert label == (real_data / "cute80/cute80_test/label/10.txt").read_text()


def test_one_worker_gives_what_two_do(real_data, real_build, tmp_path):
    stcurate.build("real-l", raw=real_data, out=tmp_path, available=True, workers=1)
    pd.testing.assert_frame_equal(read_manifest(tmp_path), read_manifest(real_build.path))
    assert read_sets(tmp_path) == read_sets(real_build.path)


def test_a_dry_run_counts_variants_without_photos_and_writes_nothing(real_data, paper, tmp_path):
    dry = stcurate.build("real-l-paper", raw=real_data, out=tmp_path / "out", available=True, dry_run=True)
    counts = {stored.name: stored.samples for stored in dry.info.sets if stored.split == "test"}
    assert (counts["ic13-1015"], counts["ic13-857"], counts["svt-647"]) == (1015, 857, 647)
    assert not (tmp_path / "out").exists()
    real = read_manifest(paper).set_index("id")["split"]
    assert dry.manifest().set_index("id")["split"][real.index].tolist() == real.tolist()


def test_official_labels_serve_where_long_and_yaos_are_absent(cli, real_data, tmp_path):
    (tmp_path / "iiit5k/IIIT5K").mkdir(parents=True)
    for name in ("train", "trainCharBound.mat"):
        (tmp_path / "iiit5k/IIIT5K" / name).symlink_to(real_data / "iiit5k" / name)
    shown = cli(*PAPER, "--raw", tmp_path, "--available", "--dry-run").out
    assert "official labels" in shown
    assert "1,795" in shown


def test_everything_missing_is_listed_at_once(cli, real_data, tmp_path):
    message = cli(*PAPER, "--raw", real_data, "--out", tmp_path / "out", code=2).err
    for source in ("svt", "ic13", "cocotext", "rctw", "uber", "art", "mlt19"):
        assert f"stcurate fetch {source}" in message
    assert "--available" in message
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("args", "unwanted"), [(["--help"], "pandas"), ([*PAPER, "--only", "svt"], "torch")])
def test_heavy_imports_are_left_out(real_data, tmp_path, args, unwanted):
    options = ["--raw", real_data, "--out", tmp_path] if len(args) > 1 else []
    command = [sys.executable, "-X", "importtime", "-m", "stcurate", *args, *options]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert " typer\n" in imports
    assert f" {unwanted}\n" not in imports
