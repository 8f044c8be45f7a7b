"""The bundled recipes, the keys that choose data, and the commands that list them."""

import json
import re
import shutil
from pathlib import Path

import msgspec
import pytest

import stcurate
from stcurate.catalogue import catalogue
from stcurate.recipe import Recipe, load_recipe

DOCS = Path(__file__).parents[2] / "docs"
REAL_L = {"svt", "iiit5k", "ic13", "ic15", "cocotext", "rctw", "uber", "art", "lsvt", "mlt19", "rects"}
SIX = {"iiit5k-3000", "svt-647", "ic13-1015", "ic15-2077", "svtp-645", "cute80-288"}
HELD_OUT = {"rctw", "uber", "art", "lsvt", "mlt19", "rects"}
LARGE = {"openimages", "textocr"}
CLASSIC = {"svt", "iiit5k", "ic13", "ic15"}
SYNTHETIC = {"mjsynth", "synthtext"}
UNION14M = {benchmark.name for benchmark in catalogue()["union14m"].benchmarks}
COMMERCIAL = {"ic15", "uber", "mlt19", "textocr"}


@pytest.fixture(scope="module")
def kept(corpus):
    """The ids that a dry run keeps, by split and set."""

    def run(*overrides, recipe="real-l", **options):
        made = stcurate.build(recipe, raw=corpus.raw, dry_run=True, workers=1, overrides=overrides, **options)
        rows = made.manifest()[made.manifest()["reason"].isna()]
        return {key: dict(zip(r["id"], r["label"], strict=True)) for key, r in rows.groupby(["split", "set"])}

    return run


@pytest.fixture(scope="module")
def real_l(kept):
    return kept()


def of(sets, split):
    return {name: samples for (its, name), samples in sets.items() if its == split}


@pytest.mark.parametrize(
    ("recipe", "train", "val", "test"),
    [
        ("real-xl", REAL_L | LARGE, REAL_L | LARGE, SIX | HELD_OUT | {"ic13-857"}),
        ("synth", {"mjsynth", "synthtext"}, REAL_L, SIX | {"ic13-857"}),
        ("loginov", LARGE | {"mjsynth"}, LARGE, SIX - {"cute80-288"} | {"ic03-867"}),
        ("real-commercial", COMMERCIAL, COMMERCIAL, {"ic15-2077", "uber", "mlt19"}),
        ("parseq-real", (REAL_L - CLASSIC) | LARGE, CLASSIC, SIX | {"ic13-857", "uber"}),
        ("union14m-l", {"union14m"}, {"union14m"}, SIX | UNION14M | {"ic13-857"}),
    ],
)
def test_recipes_build_on_the_drawn_corpus(recipe, train, val, test, corpus, cli, tmp_path):
    cli("build", "--recipe", recipe, "--raw", corpus.raw, "--out", tmp_path, "--workers", 1)
    made = stcurate.open_build(tmp_path)
    assert [set(made.lmdbs(split)) for split in ("train", "val", "test")] == [train, val, test]
    assert set(made.info.credits) == {name.partition("-")[0] for name in train | val | test}
    assert all(credit.licence and credit.bibtex for credit in made.info.credits.values())


def test_real_l_has_eleven_sources(real_l):
    assert set(of(real_l, "train")) == set(of(real_l, "val")) == REAL_L


def test_real_commercial_is_what_the_catalogue_allows():
    allowed = {name for name, s in catalogue().items() if s.commercial and "train" in s.parts}
    assert allowed == COMMERCIAL | {"hiertext"}


def test_real_open_is_every_real_labeled_source_with_direct_links():
    recipe, direct = load_recipe("real-open"), [s for s in catalogue().values() if s.access == "direct"]
    assert set(recipe.sources) == {s.name for s in direct if "train" in s.parts} - SYNTHETIC
    assert set(recipe.benchmarks) == {benchmark.name for s in direct for benchmark in s.benchmarks}


def test_union14ms_benchmarks_have_the_published_counts():
    assert sum(benchmark.count for benchmark in catalogue()["union14m"].benchmarks) == 407_888


def test_parseq_real_moves_whole_parts(kept, real_l):
    parseq = kept("rules.drop_vertical=true", recipe="parseq-real")
    assert parseq["val", "svt"] == real_l["train", "svt"] | real_l["val", "svt"]
    assert parseq["train", "uber"] == real_l["train", "uber"] | real_l["val", "uber"]
    assert parseq["test", "uber"] == real_l["test", "uber"]


def test_use_as_names_parts_that_exist(cli):
    error = cli("build", "--recipe", "real-l", "--set", "split.use_as.svt.val=train", code=2).err
    assert "svt has no labeled part 'val'. It has: train." in error


def test_the_mixed_recipes_add_to_those_that_they_extend(kept, real_l):
    synth, mixed = kept(recipe="synth"), kept(recipe="real-l-synth")
    assert mixed == real_l | {key: ids for key, ids in synth.items() if key[0] == "train"}
    assert set(of(kept(recipe="synth-oi"), "train")) == SYNTHETIC | {"openimages"}
    unlabeled = load_recipe("real-lu-synth")
    assert set(unlabeled.sources) == set(load_recipe("real-lu").sources) | SYNTHETIC
    assert unlabeled.split == load_recipe("real-l-synth").split


def test_synth_trains_on_every_part_and_validates_as_real_l_does(kept, real_l):
    synth = kept(recipe="synth")
    assert of(synth, "val") == of(real_l, "val")
    assert len(synth["train", "mjsynth"]) == 40 + 10 + 10 - 1  # one file is empty


def test_until_year_limits_training_and_not_validation(kept, real_l):
    early = kept("select.until_year=2015")
    assert of(early, "train") == {name: real_l["train", name] for name in ("svt", "iiit5k", "ic13", "ic15")}
    assert of(early, "val") == of(real_l, "val")


def test_a_fraction_is_taken_from_each_training_set(kept, real_l):
    fifth, half = kept("select.fraction=0.2"), kept("select.fraction=0.5")
    for name, whole in of(real_l, "train").items():
        assert (len(fifth["train", name]), len(half["train", name])) == (len(whole) // 5, len(whole) // 2)
        assert fifth["train", name].keys() < half["train", name].keys() < whole.keys()
    assert [of(fifth, split) for split in ("val", "test")] == [of(real_l, split) for split in ("val", "test")]


def test_a_test_set_is_held_out_only_where_asked(kept, real_l):
    without = kept("split.hold_out_test=[]", only=["mlt19"])
    survivors = sum(len(real_l[split, "mlt19"]) for split in ("train", "val", "test"))
    assert len(real_l["test", "mlt19"]) == survivors // 10 > 0
    assert without["val", "mlt19"] == real_l["val", "mlt19"]
    assert without["train", "mlt19"] == real_l["train", "mlt19"] | real_l["test", "mlt19"]


def test_scripts_and_charset_choose_the_labels(kept):
    def labels(*overrides):
        return {text for s in kept(*overrides, only=["mlt19"]).values() for text in s.values()}

    latin = labels()
    assert "CAFÉ" in latin
    assert labels("rules.scripts=Latin,Han") == labels("rules.scripts=[]") == latin | {"出口"}
    assert {text for text in labels("rules.scripts=Han") if re.search("[a-zA-Z出]", text)} == {"出口"}
    assert labels("rules.charset=0123456789,-#") == {t for t in latin if re.fullmatch("[0-9,#-]+", t)}


def test_a_recipe_file_extends_another(kept, real_l, tmp_path):
    (tmp_path / "base.toml").write_text('extends = "real-l"\nsources = ["art"]\n[select]\nfraction = 0.5\n')
    (tmp_path / "mine.toml").write_text('extends = "base.toml"\nbenchmarks = []\n')
    mine = kept(recipe=tmp_path / "mine.toml")
    assert {split: len(ids) for (split, _), ids in mine.items()} == {
        split: len(real_l[split, "art"]) // (2 if split == "train" else 1)
        for split in ("train", "val", "test")
    }


def test_recipes_lists_each_one(cli):
    names = [recipe["name"] for recipe in json.loads(cli("recipes", "--json").out)]
    assert {"real-l", "real-xl", "synth", "loginov", "real-commercial"} <= set(names)
    listing, page = cli("recipes").out, (DOCS / "recipes.md").read_text("utf-8")
    assert all(f"\n{name} " in listing and f"| `{name}` |" in page for name in names)


def test_the_docs_have_every_key_and_every_source():
    page = (DOCS / "recipes.md").read_text("utf-8")
    for field in msgspec.structs.fields(Recipe):
        table = isinstance(field.default, msgspec.Struct) and field.name != "detect"
        for key in [f"{field.name}.{n}" for n in field.default.__struct_fields__] if table else [field.name]:
            assert re.search(rf"\| `\[?{key}\]?` \|", page), key
    page = (DOCS / "sources.md").read_text("utf-8")
    assert [name for name in catalogue() if f"| `{name}` |" not in page] == []


def test_sources_tells_present_from_partial_and_missing(corpus, cli, tmp_path):
    def states(raw):
        return {
            s["source"]["name"]: s["state"] for s in json.loads(cli("sources", "--raw", raw, "--json").out)
        }

    assert states(corpus.raw) == dict.fromkeys(catalogue(), "present")
    for name in ("art", "uber", "synthtext", "lsvt"):
        shutil.copytree(corpus.raw / name, tmp_path / name, ignore=shutil.ignore_patterns("*.jpg"))
    shutil.copytree(corpus.raw / "svt", tmp_path / "svt", ignore=shutil.ignore_patterns("test.xml"))
    (tmp_path / "lsvt/train_full_labels.json").write_text("{")
    (tmp_path / "rctw").mkdir()
    (tmp_path / "rects").mkdir()
    (tmp_path / "rects/ReCTS.zip").touch()
    partial = dict.fromkeys(["art", "uber", "synthtext", "lsvt", "svt", "rects"], "partial")
    assert states(tmp_path) == dict.fromkeys(catalogue(), "missing") | partial
    listing = cli("sources", "--raw", tmp_path).out
    assert re.search(r"uber +partial +285K +197 GB +direct +CC BY-SA 4.0", listing)
    assert all(gap in listing for gap in ("test: no test.xml", "train: not unpacked", "labels.json:1:"))


def test_sources_shows_one_in_full(cli, tmp_path):
    shown = cli("sources", "IC15", "--raw", tmp_path).out
    assert all(
        text in shown for text in ("needs an account", "ch4_test_word_images_gt.zip", "@inproceedings")
    )
    assert "Did you mean 'textocr'?" in cli("sources", "text-ocr", code=2).err
