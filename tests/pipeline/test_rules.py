"""The rules, the recipe's keys and broken downloads, on the drawn corpus."""

import shutil

import pytest
from support import opened, read_manifest, read_sets

TRAIN, TEST = "ic15/ch4_training_word_images_gt", "ic15/ch4_test_word_images_gt"


def reasons(out, split="!= 'test'"):
    rows = read_manifest(out).query(f"source == 'ic15' and split {split}")
    return dict(zip(rows["label"], rows["reason"].fillna("kept"), strict=True))


def test_each_planted_fault_gets_its_reason(build, out):
    build("--set", "match.near=false")  # the test set draws the same awkward labels in the same font
    found = reasons(out)
    assert [found[label] for label in ("###", "SA*E", "出口")] == ["dont_care", "dont_care", "charset"]
    assert found["Pneumonoultramicroscopicsilico"] == "too_long"
    assert {found[label] for label in ("100,000", '"SCAN"', "#14-01", "CAFÉ", "It´s", "193 KM")} == {"kept"}
    rows = read_manifest(out).set_index("image")
    assert rows.loc["ch4_training_word_images_gt/word_1.png", "reason"] == "vertical"
    assert rows.loc["ch4_training_word_images_gt/word_2.png", "reason"] == "image_unreadable"
    assert rows["match"].notna().sum() == 1


def test_the_papers_recipe_keeps_duplicates(build, out):
    build(recipe="real-l-paper")
    assert read_manifest(out)["match"].isna().all()


def test_overrides_change_training_data_but_no_benchmark(build, out):
    build("--set", "rules.max_length=4", "--set", "rules.scripts=Latin,Han", "--set", "crop.format=png")
    assert (reasons(out)["出口"], reasons(out)["193 KM"]) == ("kept", "too_long")
    assert set(reasons(out, "== 'test'").values()) == {"kept"}
    assert opened(read_sets(out)["train/svt"][0][0]).format == "PNG"


def test_a_margin_widens_crops_but_not_a_benchmarks(build, out):
    build()
    tight = read_manifest(out).query("source == 'svt' and reason.isna()").set_index("id")
    build("--set", "crop.margin=0.1")
    grown = read_manifest(out).set_index("id").loc[tight.index, "height"] - tight["height"]
    assert (grown == (tight["height"] * 0.1).round() * 2 * (tight["split"] != "test")).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[rules]\nmax_lenght = 3", "unknown key 'rules.max_lenght'. Did you mean 'rules.max_length'?"),
        ("max_length = 3", "Did you mean 'rules.max_length'?"),
        ("[rules]\nmax_length = 'long'", "rules.max_length: Expected `int`"),
        ("[crop]\nformat = 'gif'", "Choose from: jpeg, png"),
        ("sources = ['svtt']", "Did you mean 'svt'?"),
        ("sources = ['cute80']", "under `benchmarks`"),
        ("benchmarks = ['svt']", "Did you mean 'svt-647'?"),
        ("[rules]\nscripts = ['Klingon']", "'Klingon' is no Unicode script"),
        ("extends = 'mine.toml'", "runs in a circle"),
        ("\n\nsources = [svt]", "line 3"),
        ("a = " + "[" * 5000, "nested too deeply"),
        ("#" * 2_000_000, "no file of settings"),
        ("description = 'nothing'", "names no data"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_recipe_is_explained(build, tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    assert message in build(recipe=tmp_path / "mine.toml", code=2).err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "split.sed=1"], "Did you mean 'split.seed'?"),
        (["--set", "split.val"], "expected key=value"),
        (["--only", "ic51"], "unknown source 'ic51'"),
        (["--only", "uber"], "stcurate fetch uber"),
        (["--workers", "0"], "at least one"),
        (["--set", "extends=custom"], "only a file can extend"),
        (["--engine", "rey"], "Did you mean 'ray'?"),
    ],
)
def test_a_bad_option_is_explained(build, options, message):
    assert message in build(*options, code=2).err


def test_nesting_and_litter_change_no_sample(build, raw, out):
    build()
    plain = read_sets(out)
    (raw / "svt/svt1").rename(raw / "svt/SVT dataset")
    shutil.copytree(raw / "svt/SVT dataset", raw / "svt/__MACOSX")
    (raw / "svt/__MACOSX/train.xml").write_text("litter")
    (raw / TEST).rename(raw / "ic15/Test")
    build()
    assert read_sets(out) == plain


def test_a_few_lost_images_are_counted_and_many_stop_the_build(build, raw, out):
    for number in (5, 6):
        (raw / TRAIN / f"word_{number}.png").unlink()
    build()
    assert (read_manifest(out)["reason"] == "image_missing").sum() == 2
    before = read_sets(out)
    for number in (7, 8, 9):
        (raw / TRAIN / f"word_{number}.png").unlink()
    assert "6 of 49 images are missing or unreadable" in build(code=2).err
    assert read_sets(out) == before


def test_a_benchmark_that_lacks_one_image_stops_the_build(build, raw):
    (raw / TEST / "word_4.png").unlink()
    message = build(code=2).err
    assert "ic15-2077" in message
    assert "word_4.png" in message


def test_a_benchmark_whose_labels_are_cut_short_stops_the_build(build, raw):
    assert "ic15-2077 has 18" in build().out
    for number in range(19, 2078):
        (raw / TEST / f"word_{number}.png").touch()
    assert "18 labels for 2,077 images" in build(code=2).err


def test_labels_cannot_name_a_file_outside_their_source(build, raw):
    file = raw / "svt/svt1/train.xml"
    file.write_text(file.read_text().replace("img/00_01.jpg", "../../cute80/cute80_test/IMG/1.jpg"))
    assert "outside the source's folder" in build(code=2).err


def test_the_demo_says_that_it_is_drawn_and_spares_other_files(cli, tmp_path):
    (tmp_path / "raw").mkdir()
    (tmp_path / "raw/mine.txt").touch()
    assert "did not draw" in cli("demo", "--out", tmp_path, code=2).err
    shown = cli("demo", "--out", tmp_path / "demo").out
    assert "All of this data is drawn" in shown
    assert "Left out" not in shown
    assert len(list(tmp_path.glob("demo/build/lmdb/train/*"))) == 11


def test_test_crops_unpacked_over_training_crops_are_refused(build, raw):
    (raw / "ic15/Challenge4_Test_Task3_GT.txt").unlink()
    (raw / TRAIN / "coords.txt").write_text("word_1.png,0,0,86,0,88,13,1,13\n")
    assert "unpacked over the training crops" in build(code=2).err


def test_openimages_builds_from_the_archives_that_are_unpacked(cli, corpus, tmp_path):
    shutil.copytree(corpus.raw / "openimages", tmp_path / "openimages")
    shutil.rmtree(next(tmp_path.glob("openimages/**/train_2")))
    options = ["--recipe", "real-xl", "--only", "openimages", "--raw", tmp_path, "--out", tmp_path / "out"]
    assert "only train_1, train_5, train_f" in cli("build", *options).out
    assert "image_missing" not in set(read_manifest(tmp_path / "out")["reason"])
