"""What a second build reuses, notices and refuses."""

import json
import os
import shutil

import pytest
from PIL import Image, ImageOps
from support import read_manifest, read_sets

from stcurate.engine import LocalEngine
from stcurate.pipeline.cache import unchanged
from stcurate.pipeline.cut_worker import run_shard
from stcurate.store import publish, saved_work

UNCHANGED = "Nothing has changed"


@pytest.fixture
def cut(monkeypatch):
    """The names of the images that go to the workers to be decoded."""
    names, plain = set(), LocalEngine.map

    def watched(self, function, tasks, **options):
        tasks = list(tasks)
        names.update(name.decode() for task in tasks if function is run_shard for name in task.names)
        return plain(self, function, tasks, **options)

    monkeypatch.setattr(LocalEngine, "map", watched)
    monkeypatch.setattr(unchanged, "_TICK_NS", 0)  # the fixture's files are only just written
    return names


def fresh(cli, raw, tmp_path, *options):
    cli("build", "--recipe", "real-l", "--raw", raw, "--out", tmp_path / "fresh", "--available", *options)
    return read_sets(tmp_path / "fresh")


def test_nothing_changed_means_nothing_done(build, cut):
    assert UNCHANGED not in build().err
    cut.clear()
    assert UNCHANGED in build().err
    assert not cut


def test_a_tighter_rule_decodes_nothing_and_a_looser_one_only_what_it_adds(
    cli, build, raw, out, cut, tmp_path
):
    build()
    cut.clear()
    build("--set", "rules.max_length=6")
    assert not cut
    assert read_sets(out) == fresh(cli, raw, tmp_path, "--set", "rules.max_length=6")
    cut.clear()
    build("--set", "rules.max_length=7")
    assert cut == set(read_manifest(out).query("split != 'test' and label.str.len() == 7")["image"])


def test_a_changed_image_is_noticed_even_with_its_size_and_time_restored(cli, build, raw, out, cut, tmp_path):
    file = raw / "svt/svt1/img/00_01.jpg"
    file.write_bytes(file.read_bytes().ljust(200_000, b"\0"))
    build()
    before, status = read_sets(out), file.stat()
    ImageOps.invert(Image.open(file)).save(file)
    file.write_bytes(file.read_bytes().ljust(200_000, b"\0"))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    cut.clear()
    build()
    assert cut == {"svt1/img/00_01.jpg"}
    assert before != read_sets(out) == fresh(cli, raw, tmp_path)


def test_a_changed_label_and_a_new_source_are_noticed(build, corpus, raw, out, cut):
    build()
    (raw / "cute80/cute80_test/label/1.txt").write_text("OTHER")
    build()
    assert read_sets(out)["test/cute80-288"][0][1] == "OTHER"
    shutil.copytree(corpus.raw / "svtp", raw / "svtp")
    build("--replace")
    assert "test/svtp-645" in read_sets(out)


def test_other_code_cuts_everything_again(build, cut, monkeypatch):
    build()
    everything = set(cut)
    cut.clear()
    monkeypatch.setattr(saved_work, "code_digest", lambda *_: "other")
    monkeypatch.setattr(saved_work, "package_digest", lambda: "other")
    build()
    assert cut == everything


@pytest.mark.parametrize("pattern", ["lmdb/train/svt/data.mdb", "manifest.parquet", ".stcurate/crops/*"])
def test_damaged_output_is_made_again(build, out, cut, pattern):
    build()
    sets, rows = read_sets(out), read_manifest(out)
    for file in out.glob(pattern):
        file.write_bytes(file.read_bytes()[:100])
    build(*(["--set", "description=again"] if "crops" in pattern else []))
    assert read_sets(out) == sets
    assert read_manifest(out).equals(rows)


@pytest.mark.parametrize("options", [[], ["--only", "ic15"]])
def test_no_second_copy_of_the_crops_stays(build, out, options):
    build(*options)
    kept_apart = sum(file.stat().st_size for file in out.glob(".stcurate/crops/*.bin"))
    assert (
        0 < kept_apart < sum(len(image) for samples in read_sets(out).values() for image, _ in samples) / 20
    )


def test_another_build_is_replaced_only_when_asked(build, raw, out):
    build()
    (out / "lmdb/train/svt/notes.txt").write_text("mine")
    assert "recipe 'real-l'" in build(recipe="benchmarks", code=2).err
    assert "other sources" in build("--only", "ic15", code=2).err
    assert "lmdb/val/svt" in build("--set", "split.val=0", code=2).err
    build("--replace", recipe="benchmarks")
    assert {name.partition("/")[0] for name in read_sets(out)} == {"test"}
    assert not (out / "lmdb/val").exists()
    assert (out / "lmdb/train/svt/notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["manifest.parquet", "build.json", "report.html", "lmdb/train/svt/data.mdb"])
def test_files_of_others_are_never_overwritten(build, out, name):
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text("mine")
    assert name in build("--replace", code=2).err
    assert (out / name).read_text() == "mine"


def test_raw_data_is_no_place_for_a_build(cli, raw):
    options = ["--recipe", "real-l", "--available", "--raw", raw, "--out", raw / "svt/out"]
    assert "lies in the raw data" in cli("build", *options, code=2).err


def test_two_builds_cannot_share_an_output(build, out):
    with publish.locked(out):
        assert "another build is writing here" in build(code=2).err


def test_a_newer_format_is_refused_by_name(cli, build, out):
    build()
    (out / "build.json").write_text(json.dumps({"format": 99}))
    assert "format 99 is newer" in cli("stats", out, code=2).err
    assert "format 99 is newer" in build("--replace", code=2).err


def test_the_only_build_is_meant_when_none_is_named(cli, raw, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "No build in" in cli("stats", code=2).err
    cli("build", "--recipe", "benchmarks", "--raw", raw, "--available")
    assert "cute80-288" in cli("stats").out
    cli("build", "--recipe", "real-l", "--raw", raw, "--only", "svt")
    assert "several builds" in cli("stats", code=2).err
