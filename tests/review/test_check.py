import json
import mmap
import os
import shutil
import subprocess
import sys

import pytest
from detection.conftest import models  # noqa: F401
from PIL import Image

import stcurate
from review.data import edit_lmdb, encoded, own_data, samples, snapshot, word, write_lmdb
from stcurate.drawn.lettering import WORDS
from stcurate.errors import StcurateError
from stcurate.store import lmdbs

THREE = samples(["ONE", "TWO", "THREE"])
JPEG = encoded(word("Harbour"), "JPEG", quality=95)


def checked(cli, *args, code):
    result = json.loads(cli("check", *args, "--json", code=code).out)
    assert result["passed"] == (code == 0)
    return result


def found(findings):
    return {f["kind"]: [example["what"] for example in f["examples"]] for f in findings}


def test_a_sound_lmdb_passes_without_a_note(cli, tmp_path):
    folder = write_lmdb(tmp_path / "words", THREE, imagepath_000000001=b"a.png", wh_000000001=b"9_9")
    assert "Passed: 3 samples, 0 faults, 0 notes." in cli("check", folder).out
    assert stcurate.check(folder / "data.mdb")


@pytest.mark.parametrize(
    ("changes", "kinds", "named"),
    [
        ({"num_samples": None}, {"count_missing"}, "'num-samples'"),
        ({"num_samples": b"4"}, {"image_missing", "label_missing"}, "image-000000004"),
        ({"num_samples": b"2"}, {"stray_record"}, "image-000000003"),
        ({"num_samples": b"0"}, {"stray_record", "empty_set"}, "image-000000001"),
        ({"num_samples": b"\x03\0\0\0"}, {"count_invalid"}, r"\x03"),
        ({"num_samples": b"9" * 5000}, {"count_invalid"}, "999"),
        ({"num_samples": b"9" * 12}, {"count_wrong", "image_missing", "label_missing"}, "999,999,999,999"),
        ({"image_000000000": JPEG}, {"stray_record"}, "image-000000000"),
        ({"image_000000002": None}, {"image_missing"}, "image-000000002"),
        ({"label_000000002": None}, {"label_missing"}, "label-000000002"),
        ({"label_000000003": "é".encode("latin-1")}, {"label_undecodable"}, "label-000000003"),
        ({"image_000000001": b""}, {"image_unreadable"}, "image-000000001"),
        ({"image_000000001": b"<html>404</html>"}, {"image_unreadable"}, "image-000000001"),
        ({"image_000000002": JPEG[: len(JPEG) * 6 // 10]}, {"image_unreadable"}, "image-000000002"),
    ],
)
def test_each_fault_is_named(cli, tmp_path, changes, kinds, named):
    folder = write_lmdb(tmp_path / "words", THREE, **changes)
    assert named in cli("check", folder, code=1).out
    result = stcurate.check(folder)
    assert not result
    assert {fault.kind for fault in result.faults} == kinds
    assert named in str(result)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: b"",
        lambda data: data[: 2 * mmap.PAGESIZE].ljust(len(data), b"\0"),
    ],
)
def test_a_damaged_file_is_a_fault_and_the_other_sets_are_still_checked(cli, tmp_path, damage):
    file = write_lmdb(tmp_path / "train/a", THREE) / "data.mdb"
    file.write_bytes(damage(file.read_bytes()))
    write_lmdb(tmp_path / "train/b", THREE, label_000000001=None)
    assert str(file.parent) in cli("stats", tmp_path, code=2).err
    faults = checked(cli, tmp_path, code=1)["faults"]
    assert [(f["set"], f["kind"]) for f in faults] == [
        ("train/a", "lmdb_unreadable"),
        ("train/b", "label_missing"),
    ]


def test_oddities_are_notes(cli, tmp_path):
    labels = ["", "###", "pad ", "a\rb", "x" * 26, "x" * 25, "two words", "漢字", "#"]
    pairs = [(image, label) for (image, _), label in zip(samples(WORDS[:9]), labels, strict=True)]
    two_colours = Image.new("RGB", (100, 32), (255, 0, 0))
    two_colours.paste((0, 130, 0), (0, 0, 50, 32))  # as light as the red
    clear = word("ghost").convert("RGBA")
    clear.putalpha(128)
    pictures = Image.new("RGB", (100, 32), "grey"), two_colours, clear
    pairs += [(encoded(picture), "ok") for picture in pictures] + [pairs[-2]]
    notes = checked(cli, write_lmdb(tmp_path / "words", pairs, label_000000001=b""), code=0)["notes"]
    assert {note["kind"]: [example["index"] for example in note["examples"]] for note in notes} == {
        "label_empty": [1],
        "label_dont_care": [2],
        "label_padded": [3],
        "label_garbled": [4],
        "label_long": [5],
        "image_flat": [10],
        "image_unportable": [12],
        "duplicate": [13],
    }


def test_labels_may_be_absent_only_from_unlabeled_data(cli, tmp_path):
    bare = [(image, None) for image, _ in THREE]
    assert not checked(cli, write_lmdb(tmp_path / "unlabeled", bare), code=0)["notes"]
    assert found(checked(cli, write_lmdb(tmp_path / "crops", bare), code=0)["notes"]) == {"unlabeled": []}
    assert found(checked(cli, write_lmdb(tmp_path / "train", bare), code=1)["faults"]).keys() == {
        "label_missing"
    }


def test_copies_of_a_test_crop_are_leaks_and_another_photo_of_the_word_is_not(cli, tmp_path):
    wider = word("Harbour")
    crop = wider.crop((1, 0, wider.width - 1, wider.height))
    copies = encoded(crop), encoded(crop, "JPEG", quality=80), encoded(wider), encoded(word("Harbour", 5))
    # The unreadable record shifts the positions of those that are searched.
    write_lmdb(tmp_path / "training/mine", [(b"", "x"), *((image, "Harbour") for image in copies)])
    for name in ("all", "few"):
        write_lmdb(tmp_path / "evaluation" / name, [THREE[0], (encoded(crop), "Harbour")])
    result = checked(cli, tmp_path, code=1)
    (leak,) = (fault for fault in result["faults"] if fault["kind"] == "leak")
    assert [(x["what"], x["match"]) for x in leak["examples"]] == [
        (f"train/mine#{n}", "test/all#2") for n in (2, 3, 4)
    ]
    assert found(result["notes"]) == {"overlap": ["test/few#1", "test/few#2"]}


def test_against_reads_lists_scenes_and_lmdbs(cli, tmp_path):
    words, scenes = own_data(tmp_path)
    box = [int(n) for n in (scenes / "gt_img_1.txt").read_text().split(",")[:6]]
    cut = Image.open(scenes / "img_1.jpg").crop((*box[:2], *box[4:]))
    pairs = [(encoded(cut, "JPEG", quality=90), "EXIT"), *samples([WORDS[1], "Zebra"]), THREE[0]]
    mine, theirs = write_lmdb(tmp_path / "mine", pairs), write_lmdb(tmp_path / "theirs", THREE)
    assert "no leak was looked for" in cli("check", mine).out
    (leak,) = checked(cli, mine, "--against", words, "--against", scenes, "--against", theirs, code=1)[
        "faults"
    ]
    assert [example["index"] for example in leak["examples"]] == [1, 2, 4]
    assert "img_1.jpg" in leak["examples"][0]["match"]
    assert "signs/1.png" in leak["examples"][1]["match"]
    test = write_lmdb(tmp_path / "test", pairs)
    assert found(checked(cli, test, "--against", scenes, code=0)["notes"]) == {"overlap": ["test/test#1"]}


def test_default_builds_pass(cli, drawn_build, hostile_build):
    for build in (drawn_build, hostile_build):
        # As bare LMDBs they are searched for copies again, which `check` skips for the build itself.
        for path in (build.path, build.path / "lmdb"):
            assert f"Passed: {build.info.counts['kept']:,} samples" in cli("check", path).out


@pytest.mark.parametrize("others", [[], ["held"]])
def test_a_test_set_without_labels_is_guarded(cli, tmp_path, others):
    mine = write_lmdb(tmp_path / "mine", THREE)
    write_lmdb(tmp_path / "held", samples(["FOUR"]))
    (tmp_path / "bare").mkdir()
    word("TWO").save(tmp_path / "bare/copy.jpg", quality=95)
    against = [f"--against={tmp_path / name}" for name in (*others, "bare")]
    (leak,) = checked(cli, mine, *against, code=1)["faults"]
    assert [(x["what"], x["match"]) for x in leak["examples"]] == [("mine#2", "bare/copy.jpg")]


def test_the_real_build_passes_and_the_papers_leaks(cli, real_build, real_data, tmp_path):
    cli("check", real_build.path)
    cli("build", "--recipe", "real-l-paper", "--raw", real_data, "--only", "iiit5k", "--out", tmp_path)
    leaks = [fault for fault in checked(cli, tmp_path, code=1)["faults"] if fault["set"] == "train/iiit5k"]
    assert sum(example["match"].endswith("@iiit5k-3000") for example in leaks[0]["examples"]) > 20


def test_a_build_is_searched_when_it_is_checked_against_more(cli, hostile_build, tmp_path):
    test = write_lmdb(tmp_path / "more", [(encoded(word("=1+1")), "=1+1")])
    (leak,) = checked(cli, hostile_build.path, "--against", test, code=1)["faults"]
    assert leak["examples"][0]["what"] == "signs/signs/1.png"


def test_a_build_is_held_to_its_manifest(cli, hostile_build, tmp_path):
    build = shutil.copytree(hostile_build.path, tmp_path / "build")
    leaked = lmdbs.Reader(build / "lmdb/test/held").image(1)
    edit_lmdb(build / "lmdb/train/signs", label_000000001=b"other", image_000000002=leaked)
    shutil.rmtree(build / "lmdb/train/scenes")
    write_lmdb(build / "lmdb/train/extra", THREE)
    (build / "lmdb/train/linked").symlink_to(write_lmdb(tmp_path / "elsewhere/words", THREE).parent)
    faults = checked(cli, build, code=1)["faults"]
    assert {(fault["set"], fault["kind"], fault["count"]) for fault in faults} == {
        ("train/signs", "manifest", 2),
        ("train/signs", "leak", 1),
        ("train/scenes", "lmdb_unreadable", 1),
        ("train/extra", "unlisted", 1),
        ("train/linked/words", "unlisted", 1),
    }


def test_labels_lists_what_the_recogniser_disputes(cli, tmp_path, monkeypatch, models):  # noqa: F811
    pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    folder = write_lmdb(tmp_path / "words", samples(["Museum", "HOTEL", "Garden"]), label_000000002=b"Pizza")
    assert found(checked(cli, folder, "--labels", code=0)["notes"]) == {"label_disputed": ["words#2"]}
    edit_lmdb(folder, image_000000001=b"junk")  # one bad image hides no other sample
    assert found(checked(cli, folder, "--labels", code=1)["notes"]) == {"label_disputed": ["words#2"]}


def test_missing_weights_are_named_before_any_image_is_read(cli, tmp_path):
    pytest.importorskip("torch")
    folder = write_lmdb(tmp_path / "words", THREE, num_samples=None)
    assert "hf download" in cli("check", folder, "--labels", "--weights", tmp_path / "none", code=2).err


def test_a_bad_page_is_a_clear_error_and_spares_the_other_records(cli, tmp_path):
    pairs = [(encoded(Image.new("L", (9, 9), n)), f"w{n}") for n in range(250)]
    lmdbs.write(tmp_path, *zip(*pairs, strict=True))
    data = bytearray((tmp_path / "data.mdb").read_bytes())
    start = data.index(pairs[120][0]) // mmap.PAGESIZE * mmap.PAGESIZE
    data[start : start + mmap.PAGESIZE] = bytes(mmap.PAGESIZE)
    (tmp_path / "data.mdb").write_bytes(data)
    with lmdbs.Reader(tmp_path) as reader:
        for read in (lambda: reader.image(121), lambda: list(reader.values([lmdbs.image_key(121)]))):
            with pytest.raises(StcurateError, match="a damaged LMDB"):
                read()
            assert (reader.image(1), reader.label(250)) == (pairs[0][0], "w249")
    assert [fault["kind"] for fault in checked(cli, tmp_path, code=1)["faults"]] == ["lmdb_unreadable"]
    cli("view", tmp_path, "--page", "2", "--sheet", tmp_path / "sheet.png")


@pytest.mark.parametrize("layout", ["str-fewer-labels", "dtrb", "parseq", "mmocr", "openocr"])
def test_an_export_of_a_default_build_passes(cli, drawn_build, tmp_path, layout):
    cli("export", drawn_build.path, "--layout", layout, "--out", tmp_path)
    assert len({found["split"] for found in checked(cli, tmp_path, code=0)["sets"]}) >= 3


@pytest.mark.parametrize("lock_file", [True, False])
def test_a_read_only_folder_is_read_and_nothing_is_created(cli, tmp_path, lock_file):
    folder = write_lmdb(tmp_path / "data/words", THREE)
    if not lock_file:
        (folder / "lock.mdb").unlink()
    for path in [*folder.iterdir(), folder]:
        path.chmod(0o555)
    before = snapshot(tmp_path)
    for command in (["check"], ["stats"], ["view", "--id", "words#2"]):
        cli(*command, folder)
    assert snapshot(tmp_path) == before


def test_an_lmdb_can_be_read_twice_at_once_and_through_a_link(cli, tmp_path):
    folder = write_lmdb(tmp_path / "words", THREE)
    (link := tmp_path / "link").symlink_to(folder)
    with stcurate.view(folder) as first, stcurate.view(link) as second:
        assert (
            [s.label for s in first.samples] == [s.label for s in second.samples] == ["ONE", "TWO", "THREE"]
        )
        cli("check", link)


def test_a_wild_count_is_a_clear_error(tmp_path):
    with pytest.raises(StcurateError, match="not a number"):
        len(lmdbs.Reader(write_lmdb(tmp_path / "words", THREE, num_samples=b"9" * 30)))


def test_an_lmdb_is_about_the_size_of_its_data(tmp_path):
    lmdbs.write(tmp_path, *zip(*THREE, strict=True))
    pages = 16 * mmap.PAGESIZE
    assert (tmp_path / "data.mdb").stat().st_size < sum(len(image) for image, _ in THREE) + pages
    with lmdbs.Reader(tmp_path) as reader:
        assert reader.image(3) == THREE[2][0]


def test_a_label_cannot_drive_the_terminal(cli, tmp_path):
    folder = write_lmdb(tmp_path / "words", THREE, label_000000001=b"\x1b[2Jgone")
    for command in (["check"], ["stats"], ["view", "--id", "words#1"]):
        assert "\x1b" not in cli(*command, folder).out


def test_bad_usage_exits_2(cli, tmp_path):
    assert "no such folder" in cli("check", tmp_path / "absent", code=2).err
    assert "no data.mdb" in cli("check", tmp_path, code=2).err
    folder = write_lmdb(tmp_path / "words", THREE)
    assert "only a build has a lock" in cli("check", folder, "--lock", "x.json", code=2).err
    assert "absent" in cli("check", folder, "--against", tmp_path / "absent", code=2).err


def test_a_split_that_is_a_link_to_another_leaks_and_a_circle_does_not(cli, tmp_path):
    write_lmdb(tmp_path / "test/a", THREE)
    write_lmdb(tmp_path / "train/b", samples(["FOUR"]))
    (tmp_path / "train/up").symlink_to(tmp_path)
    assert len(checked(cli, tmp_path, code=0)["sets"]) == 2
    (tmp_path / "val").symlink_to(tmp_path / "test")
    assert [(f["set"], f["kind"]) for f in checked(cli, tmp_path, code=1)["faults"]] == [("val/a", "leak")]


@pytest.mark.parametrize("command", ["check", "stats"])
def test_a_set_has_its_name_under_any_locale(tmp_path, command):
    write_lmdb(tmp_path / "train/café", THREE)
    bare = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    shown = subprocess.check_output([sys.executable, "-m", "stcurate", command, tmp_path, "--json"], env=bare)
    assert json.loads(shown)["sets"][0]["name"] == "café"
