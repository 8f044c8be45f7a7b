"""What a second build reuses, notices and refuses."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from PIL import Image, ImageOps
from support import opened, read_manifest, read_sets

import stcurate
from stcurate.engine import LocalEngine
from stcurate.pipeline.cache import unchanged
from stcurate.pipeline.cut_worker import cut_shard
from stcurate.store import publish

UNCHANGED = "Nothing has changed"


@pytest.fixture
def cut(monkeypatch):
    """The names of the images that go to the workers to be decoded."""
    names, plain = set(), LocalEngine.map

    def watched(self, function, tasks, **options):
        tasks = list(tasks)
        names.update(name.decode() for task in tasks if function is cut_shard for name in task.names)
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


def test_a_change_of_behaviour_cuts_again_and_no_other_edit_of_the_code_does(raw, out, tmp_path):
    package, code = Path(stcurate.__file__).parent, tmp_path / "code"
    shutil.copytree(package, code / "stcurate")
    for folder in ("recipes", "manifests"):
        shutil.copytree(package.parent / folder, code / folder)

    def build_after_edit(name, old, new):
        """Build with the edited copy of stcurate, and return whether it cut anything, and a set."""
        file = code / "stcurate" / name
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new, 1))
        script = "\n".join(
            [
                "import sys, stcurate, stcurate.progress as progress",
                "progress.LOG_SECONDS = 0",  # so that any cutting is logged
                "with progress.shown():",
                "    stcurate.build('real-l', raw=sys.argv[1], out=sys.argv[2], available=True, workers=1)",
            ]
        )
        environment = os.environ | {"PYTHONPATH": str(code), "PYTHONDONTWRITEBYTECODE": "1"}
        command = [sys.executable, "-c", script, raw, out]
        done = subprocess.run(command, cwd=code, env=environment, capture_output=True, text=True, check=True)
        return "Cutting" in done.stderr, read_sets(out)["train/svt"]

    was_cut, first = build_after_edit("images.py", "", "")
    assert was_cut
    assert build_after_edit("images.py", '"""Bytes', '# A comment.\n\n"""Other bytes') == (False, first)
    assert build_after_edit("pipeline/notes.py", "does not look", "never looks") == (False, first)
    was_cut, changed = build_after_edit("images.py", '"444"', '"420"')
    assert was_cut
    assert len(changed) == len(first)
    assert all(new != old for (new, _), (old, _) in zip(changed, first, strict=True))


def own_crops(folder, count, first_level=0):
    """Images of one size in bytes, each of one grey level, and a list that labels them."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        Image.new("L", (60, 20), first_level + number).save(folder / f"{number}.bmp")
    (folder / "gt.txt").write_text("".join(f"{number}.bmp\tword{number}\n" for number in range(count)))


def grey_levels(out):
    return {opened(image).getpixel((0, 0)) for samples in read_sets(out).values() for image, _ in samples}


def test_links_that_are_pointed_at_files_of_the_same_size_and_times_are_noticed(cli, out, cut, tmp_path):
    data = tmp_path / "data"
    own_crops(tmp_path / "old", 40)
    own_crops(tmp_path / "new", 40, first_level=100)
    data.mkdir()
    shutil.copy(tmp_path / "old/gt.txt", data)
    for number in range(40):  # within one tick of the clock, so that most pairs get the same change time
        for target in ("old", "new"):
            os.utime(tmp_path / target / f"{number}.bmp", (0, 0))
    for target, first_level in (("old", 0), ("new", 100)):
        for number in range(40):
            (data / f"{number}.bmp").unlink(missing_ok=True)
            (data / f"{number}.bmp").symlink_to(tmp_path / target / f"{number}.bmp")
        cli("build", "--from", data / "gt.txt", "--out", out)
        assert grey_levels(out) == set(range(first_level, first_level + 40))


@pytest.mark.parametrize("out_folder", ["images", "images/built", "."])
def test_an_image_that_is_edited_inside_the_output_folder_is_noticed(cli, cut, tmp_path, out_folder):
    data = tmp_path / "data"
    own_crops(data / "images", 10)
    (data / "images/gt.txt").unlink()
    (data / "gt.txt").write_text("".join(f"images/{number}.bmp\tword{number}\n" for number in range(10)))
    command = ["build", "--from", data / "gt.txt", "--out", data / out_folder]
    time.sleep(0.02)  # the file system's clock ticks
    cli(*command)
    assert UNCHANGED in cli(*command).err
    Image.new("L", (60, 20), 200).save(data / "images/0.bmp")
    assert UNCHANGED not in cli(*command).err
    assert grey_levels(data / out_folder) == {200, *range(1, 10)}


def test_a_column_that_an_older_manifest_lacks_is_read_as_nulls(build, out):
    build()
    read_manifest(out).drop(columns="score").to_parquet(out / "manifest.parquet")
    older = stcurate.open_build(out)
    assert older.manifest()["score"].isna().all()
    assert older.manifest(["score", "id"]).notna().sum().to_dict() == {
        "score": 0,
        "id": len(older.manifest()),
    }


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
    build(*options, "--set", "match.near=false")  # only the planted copies are dropped, and so kept apart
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
