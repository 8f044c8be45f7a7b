"""Every command takes a set's split from the same place, also when only a part of a build is named."""

import pytest

from stcurate.store import lmdbs
from stcurate.store.sets import find_sets


def test_the_test_folder_of_a_build_is_exported_as_test_sets(cli, drawn_build, tmp_path):
    cli("export", drawn_build.folder / "lmdb/test", "--layout", "parseq", "--out", tmp_path / "export")
    written = [file.relative_to(tmp_path / "export") for file in tmp_path.rglob("data.mdb")]
    assert len(written) == len(drawn_build.lmdbs("test"))
    assert {file.parts[0] for file in written} == {"test"}


def test_a_test_set_of_a_build_cannot_choose_a_checkpoint(cli, drawn_build, tmp_path):
    pytest.importorskip("torch")
    rctw = drawn_build.lmdbs("test")["rctw"]
    refusal = cli("train", drawn_build.folder, "--val", rctw, "--out", tmp_path / "run", code=2)
    assert "this is a test set" in refusal.err


def test_each_set_of_a_build_keeps_its_split_when_it_is_named_alone(drawn_build):
    for stored in find_sets(drawn_build):
        assert find_sets(stored.path) == [stored]


@pytest.mark.parametrize(
    ("named", "splits"),
    [
        ("data/test", ["test"]),
        ("data/test/ArT", ["test"]),
        ("data/train", ["train"]),
        ("data", ["test", "train"]),
        ("test/shop", [None]),
        ("SVT", ["test"]),
        ("other/SVT", [None]),
    ],
)
def test_the_split_of_a_part_of_anyones_tree(tmp_path, named, splits):
    for folder in ("data/test/ArT", "data/train/MJ", "test/shop", "other/SVT"):
        lmdbs.write(tmp_path / folder, [b"image"], ["label"])
    lmdbs.write(tmp_path / "SVT", [b"image"] * 647, ["label"] * 647)
    assert [stored.split for stored in find_sets(tmp_path / named)] == splits
