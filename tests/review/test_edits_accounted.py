"""`stats`, the report, `lock`, `diff` and `check` account for edits."""

import json
import shutil

import pytest

import stcurate
from review.data import own_data, texts


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    """A build with one leak, and the same with one edit of each kind."""
    folder = tmp_path_factory.mktemp("edited")
    inputs = own_data(folder, ["wiht", "OPEN", "bakery", "leaked", "smudge", "Harbour"])
    shutil.copy(folder / "signs/3.png", folder / "copy.png")
    (folder / "held.txt").write_text("copy.png\tleaked\n")
    (folder / "edits.tsv").write_text(
        "id\taction\tlabel\nsigns/signs/0.png\trelabel\twith\nsigns/signs/2.png\trelabel\tbakery\n"
        "signs/signs/3.png\tkeep\nsigns/signs/4.png\tdrop\n"
    )
    settings = {"inputs": inputs, "against": folder / "held.txt", "overrides": ["split.val=0"]}
    before = stcurate.build(**settings, out=folder / "before")
    return before, stcurate.build(**settings, out=folder / "after", edits=folder / "edits.tsv")


def test_stats_and_the_report_count_them(cli, chromium, builds):
    before, after = builds
    assert stcurate.stats(before).edits == {}
    counts = {"relabelled": 1, "confirmed": 1, "dropped": 1, "kept": 1}
    assert json.loads(cli("stats", after.path, "--json").out)["edits"] == {"signs": counts}
    assert "relabelled  confirmed  dropped  kept" in cli("stats", after.path).out
    chromium.get((after.path / "report.html").as_uri())
    assert [text.strip() for text in texts(chromium, ".edits td")] == ["signs", *"1111"]
    assert texts(chromium, ".edits + .strip del") == ["wiht"]
    assert "1dropped by edits" in texts(chromium, ".figures div")
    total, *shares = map(int, texts(chromium, ".figures b"))
    assert total == sum(shares)


def test_a_lock_names_them(cli, builds, tmp_path):
    before, after = builds
    stcurate.lock(before, tmp_path / "lock.json")
    out = cli("check", after.path, "--lock", tmp_path / "lock.json", code=1).out
    for outcome in ("relabelled", "dropped", "kept"):
        assert f"1 {outcome} by edits, and 0 in the lock" in out
    assert "confirmed" not in out
    stcurate.lock(after, tmp_path / "lock.json")
    cli("check", after.path, "--lock", tmp_path / "lock.json")


def test_check_respects_keep(builds):
    _, after = builds
    result = stcurate.check(after, against=after.path.parent / "held.txt")
    assert result.passed, str(result)
    (overruled,) = [note for note in result.notes if note.kind == "overruled"]
    assert [example.what for example in overruled.examples] == ["signs/signs/3.png"]
    # The LMDBs alone say nothing of edits.
    assert [fault.kind for fault in stcurate.check(after.path / "lmdb").faults] == ["leak"]


def test_an_edited_benchmark_is_one_rename_and_one_change(corpus, tmp_path):
    before = stcurate.build("benchmarks", raw=corpus.raw, only=["svtp"], out=tmp_path / "before")
    sample_id = before.manifest().query("reason.isna()")["id"].iloc[0]
    (edits := tmp_path / "edits.tsv").write_text(f"id\taction\tlabel\n{sample_id}\trelabel\tmended\n")
    after = stcurate.build("benchmarks", raw=corpus.raw, only=["svtp"], out=tmp_path / "after", edits=edits)
    result = stcurate.diff(before, after)
    assert [(s.key, s.before, s.after) for s in result.settings] == [
        ("benchmark", "svtp-645", "svtp-645-edited")
    ]
    assert result.counts == {"relabelled": 1}
    stcurate.lock(before, tmp_path / "lock.json")
    (fault,) = stcurate.check(after, lock=tmp_path / "lock.json").faults
    assert [example.what for example in fault.examples] == [
        "edited, and now test/svtp-645-edited",
        "1 relabelled by edits, and 0 in the lock",
        "labels differ",
    ]
