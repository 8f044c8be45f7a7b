import json
from collections import Counter

from support import opened

import stcurate
from review.data import samples, write_lmdb


def test_stats_of_a_tree(cli, tmp_path):
    train, test = samples(["aab", "é漢😀", "b"]), samples(["abba"])
    write_lmdb(tmp_path / "training/MJ", train)
    write_lmdb(tmp_path / "evaluation/SVT", test)
    write_lmdb(tmp_path / "unlabeled/books", [(train[0][0], "unlabeleddata")])
    result = json.loads(cli("stats", tmp_path, "--json").out)
    sets = [(s["split"], s["name"], s["samples"]) for s in result["sets"]]
    assert sets == [("test", "SVT", 1), ("train", "MJ", 3), ("unlabeled", "books", 1)]
    assert result["label_lengths"] == {"1": 1, "3": 2, "4": 1}
    assert result["characters"] == Counter("aabé漢😀babba")
    assert result["widths"]["max"] == max(opened(image).width for image, _ in train + test)
    assert "5 samples" in cli("stats", tmp_path).out


def test_a_builds_lmdbs_give_its_statistics(drawn_build):
    own, foreign = stcurate.stats(drawn_build), stcurate.stats(drawn_build.path / "lmdb")
    for field in ("label_lengths", "characters", "widths", "heights"):
        assert getattr(own, field) == getattr(foreign, field)


def test_a_broken_lmdb_points_to_check(cli, tmp_path):
    for name, count in (("none", None), ("wild", b"9" * 12)):
        folder = write_lmdb(tmp_path / name, samples(["a"]), num_samples=count)
        assert "stcurate check" in cli("stats", folder, code=2).err
