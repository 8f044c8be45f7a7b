import stcurate
from review.data import samples, write_lmdb


def found(result):
    return {(each.kind, example.index) for each in result.faults + result.notes for example in each.examples}


def test_only_the_chosen_samples_of_an_lmdb_are_reported_on(cli, tmp_path):
    train = samples(["ONE", "a long line of text, past the limit", "leaked", "broken"])
    write_lmdb(tmp_path / "train", train, image_000000004=b"")
    write_lmdb(tmp_path / "test", train[2:3])
    assert found(stcurate.check(tmp_path)) == {("label_long", 2), ("leak", 3), ("image_unreadable", 4)}
    assert found(stcurate.check(tmp_path, where="len(label) > 10")) == {("label_long", 2)}
    # The test set is not chosen, and is searched all the same.
    assert found(stcurate.check(tmp_path, where="split == 'train' and index == 3")) == {("leak", 3)}
    assert (
        "Passed: 2 samples"
        in cli("check", tmp_path, "--where", "width > 0 and index < 3 and split == 'train'").out
    )
    assert "nothing to check" in cli("check", tmp_path, "--where", "width > 9000", code=2).err
    assert "confidence" in cli("check", tmp_path, "--where", "confidence > 0.5", code=2).err


def test_a_build_is_chosen_from_by_its_manifest(hostile_build):
    rows = hostile_build.manifest()
    result = stcurate.check(hostile_build, where="source == 'scenes'")
    assert sum(s.samples for s in result.sets) == (rows["reason"].isna() & (rows["source"] == "scenes")).sum()
    assert found(stcurate.check(hostile_build)) > found(result)
