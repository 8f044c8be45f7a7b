import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from PIL import Image
from support import opened
from xxhash import xxh3_64_intdigest

import stcurate
from review.data import HOSTILE, edit_lmdb, encoded, own_data
from stcurate.drawn.lettering import WORDS
from stcurate.store import lmdbs, manifest


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    """Own data, its build and its lock. One crop is transparent, so the build stores it converted."""
    folder = tmp_path_factory.mktemp("base")
    inputs = own_data(folder / "data")
    clear = Image.open(folder / "data/signs/5.png").convert("RGBA")
    clear.putalpha(200)
    clear.save(folder / "data/signs/5.png")
    stcurate.lock(stcurate.build(inputs=inputs, out=folder / "build"), folder / "lock.json")
    return folder


@pytest.fixture
def rebuilt(base, tmp_path):
    """Build a copy of the data, after a change to it or to the recipe."""

    def build(change=lambda data: None, *overrides):
        change(data := shutil.copytree(base / "data", tmp_path / "data"))
        inputs = [*data.glob("*.txt"), data / "scenes"]
        return stcurate.build(inputs=inputs, out=tmp_path / "build", overrides=overrides).path

    return build


def replacing(name, old, new):
    def change(data):
        text = (data / name).read_text()
        assert old in text
        (data / name).write_text(text.replace(old, new, 1))

    return change


def one_box(data):
    left, rest = (data / "scenes/gt_img_1.txt").read_text().split(",", 1)
    (data / "scenes/gt_img_1.txt").write_text(f"{int(left) + 1},{rest}")  # its bounding box stays the same


def one_pixel(name):
    def change(data):
        pixels = np.array(Image.open(data / name))
        pixels[3, 3, 0] ^= 4
        Image.fromarray(pixels).save(data / name)

    return change


def swapped(data):
    lines = (data / "signs.txt").read_text().splitlines(keepends=True)
    (data / "signs.txt").write_text("".join(reversed(lines)))


def changes(cli, before, after):
    return json.loads(cli("diff", before, after, "--json").out)


def test_the_same_data_elsewhere_holds_the_lock(cli, base, rebuilt):
    build = rebuilt()
    cli("check", build, "--lock", base / "lock.json")
    assert cli("lock", build).out == (base / "lock.json").read_text()
    assert "the same samples" in cli("diff", base / "build", build).out
    assert stcurate.diff(base / "build", build).same


@pytest.mark.parametrize(
    ("change", "how", "kind", "sample"),
    [
        (replacing("signs.txt", "bakery", "Bakery"), "labels differ", "relabelled", "signs/2.png"),
        (one_box, "outlines or crop sizes differ", "recropped", "img_1.jpg"),
        (one_pixel("signs/4.png"), "images of pre-cut crops differ", "image_changed", "signs/4.png"),
        (one_pixel("signs/5.png"), "images of pre-cut crops differ", "image_changed", "signs/5.png"),
        (replacing("scenes/gt_img_0.txt", "OPEN", "###"), "2 dropped as dont_care", "removed", "img_0.jpg"),
        (replacing("scenes/gt_img_0.txt", "###", "SHUT"), "5 samples, and 4", "added", "img_0.jpg"),
    ],
)
def test_one_change_fails_the_lock_and_diff_names_it(cli, base, rebuilt, change, how, kind, sample):
    build = rebuilt(change)
    (listed,) = changes(cli, base / "build", build)["changes"]
    assert (listed["kind"], sample in listed["id"]) == (kind, True)
    faults = cli("check", build, "--lock", base / "lock.json", code=1).out.partition("Faults")[2]
    assert faults.count("differs from the lock") == 1
    assert f"{listed['set']}: differs from the lock" in faults
    assert how in faults
    for form in ((), ("--markdown",)):
        assert listed["id"] in cli("diff", base / "build", build, *form).out


@pytest.mark.parametrize(("limit", "removed"), [(6, {"airport", "bicycle", "Harbour"}), (30, set())])
def test_one_rule_fails_the_lock_and_diff_names_it(cli, base, rebuilt, limit, removed):
    build = rebuilt(lambda data: None, f"rules.max_length={limit}")
    assert (
        f"rules.max_length is {limit}, and 0" in cli("check", build, "--lock", base / "lock.json", code=1).out
    )
    result = changes(cli, base / "build", build)
    assert result["settings"] == [{"key": "rules.max_length", "before": "0", "after": str(limit)}]
    gone = {(c["label"], c["after"]) for c in result["changes"] if c["kind"] == "removed"}
    assert gone == {(label, "too_long") for label in removed}


def test_a_larger_validation_share_moves_samples(cli, base, rebuilt):
    build = rebuilt(lambda data: None, "split.val=0.5")
    assert "6 samples, and 1 in the lock" in cli("check", build, "--lock", base / "lock.json", code=1).out
    result = changes(cli, base / "build", build)
    assert result["counts"].keys() == {"moved"}
    assert [(c["before"], c["after"]) for c in result["changes"]].count(("train/signs", "val/signs")) == 5


def test_one_sample_for_another_fails_the_lock(cli, base, rebuilt):
    def change(data):
        (data / "scenes/gt_img_0.txt").write_text(
            (data / "scenes/gt_img_0.txt").read_text().replace("###", "SHUT").replace("OPEN", "###")
        )

    assert "not the same ones" in cli("check", rebuilt(change), "--lock", base / "lock.json", code=1).out


def removed_and_relabelled(data):
    replacing("signs.txt", "bakery", "Bakery")(data)
    replacing("signs.txt", f"signs/0.png\t{WORDS[0]}\n", "")(data)


def test_a_removal_does_not_hide_a_relabelling(cli, base, rebuilt):
    faults = stcurate.check(rebuilt(removed_and_relabelled), lock=base / "lock.json").faults
    (train,) = [[example.what for example in found.examples] for found in faults]
    assert train[:2] == ["10 samples, and 11 in the lock", "labels differ"]


def test_a_removal_alone_is_no_relabelling(cli, base, rebuilt):
    build = rebuilt(replacing("signs.txt", f"signs/0.png\t{WORDS[0]}\n", ""))
    assert " differ\n" not in cli("check", build, "--lock", base / "lock.json", code=1).out


def test_a_lock_without_buckets_says_what_it_cannot_tell(cli, base, rebuilt, tmp_path):
    locked = json.loads((base / "lock.json").read_text())
    for fields in locked["sets"].values():
        del fields["buckets"]
    (old := tmp_path / "old.json").write_text(json.dumps(locked))
    cli("check", base / "build", "--lock", old)
    out = cli("check", rebuilt(removed_and_relabelled), "--lock", old, code=1).out
    assert "labels, outlines and images may have changed too" in out


def test_another_order_is_a_change(cli, base, rebuilt):
    build = rebuilt(swapped)
    assert "another order" in cli("check", build, "--lock", base / "lock.json", code=1).out
    assert "1 set reordered" in cli("diff", base / "build", build).out


def test_diff_follows_a_renamed_label_file(cli, base, rebuilt):
    def change(data):
        replacing("signs.txt", "bakery", "Bakery")(data)
        (data / "signs.txt").rename(data / "mended.txt")

    result = changes(cli, base / "build", rebuilt(change))
    assert result["settings"] == [{"key": "source", "before": "signs", "after": "mended"}]
    assert result["counts"].keys() <= {"relabelled", "moved"}
    assert result["counts"]["relabelled"] == 1


def test_one_public_source_for_another_is_no_rename(cli, corpus, tmp_path):
    for name in ("svt", "ic15"):
        cli("build", "--recipe", "real-l", "--raw", corpus.raw, "--only", name, "--out", tmp_path / name)
    result = stcurate.diff(tmp_path / "svt", tmp_path / "ic15")
    assert "source" not in [setting.key for setting in result.settings]
    sources = {(c.kind, c.id.partition("/")[0]) for c in result.changes if c.kind != "reason_changed"}
    assert sources == {("removed", "svt"), ("added", "ic15")}


def test_other_own_data_under_the_same_file_names_is_no_rename(base, tmp_path):
    signs, scenes = own_data(tmp_path / "data", WORDS[12:24])
    other = stcurate.build(
        inputs=[signs.rename(signs.with_name("plates.txt")), scenes], out=tmp_path / "build"
    )
    result = stcurate.diff(base / "build", other)
    assert (result.settings, result.counts) == ([], {"added": 12, "removed": 12})


def test_a_lock_holds_under_other_encoders(base, tmp_path):
    """What another JPEG or zlib library would do: each crop that the build encoded gets other bytes."""
    build = stcurate.open_build(shutil.copytree(base / "build", tmp_path / "build"))
    rows = build.manifest()
    own = rows[rows["index"].notna() & (rows["polygon"].notna() | (rows["image"] == "signs/5.png"))]
    for at, row in own.iterrows():
        folder = build.lmdbs(row["split"])[row["set"]]
        old = lmdbs.Reader(folder).image(row["index"])
        image = opened(old)
        new = encoded(image, image.format, quality=94, compress_level=0)
        assert new != old
        edit_lmdb(folder, **{f"image-{row['index']:09d}": new})
        rows.loc[at, "digest"] = xxh3_64_intdigest(new)
    manifest.write(rows, build.path / manifest.FILE)
    result = stcurate.check(build, lock=base / "lock.json")
    assert result, str(result)


def test_a_lock_as_windows_saves_it_is_read(cli, base, tmp_path):
    (tmp_path / "lock.json").write_text((base / "lock.json").read_text(), "utf-8-sig", newline="\r\n")
    cli("check", base / "build", "--lock", tmp_path / "lock.json")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text.encode("utf-16"), "not UTF-8"),
        (lambda text: text[:200].encode(), "damaged"),
        (lambda text: text.replace('"labels"', '"lables"').encode(), "lables"),
        (lambda text: text.replace('"stcurate_lock": 2', '"stcurate_lock": 3').encode(), "format 3 is newer"),
    ],
)
def test_a_bad_lock_is_refused(cli, base, tmp_path, spoil, cause):
    (tmp_path / "lock.json").write_bytes(spoil((base / "lock.json").read_text()))
    assert cause in cli("check", base / "build", "--lock", tmp_path / "lock.json", code=2).err


def test_lock_replaces_only_a_lock(cli, base, tmp_path):
    for _ in range(2):
        assert "16 samples" in cli("lock", base / "build", "--out", tmp_path / "new/lock.json").out
    (tmp_path / "mine.json").write_text("{}")
    assert "not a lock" in cli("lock", base / "build", "--out", tmp_path / "mine.json", code=2).err
    assert (tmp_path / "mine.json").read_text() == "{}"


def test_labels_stay_text_in_markdown(cli, base, hostile_build):

    markdown = cli("diff", base / "build", hostile_build.path, "--markdown").out
    tokens = MarkdownIt("commonmark").enable("table").parse(markdown)
    code = "".join(token.content for token in tokens if token.type == "fence")
    rest = "".join(token.content for token in tokens if token.type != "fence")
    assert any(token.type == "table_open" for token in tokens)
    for label in (*HOSTILE[:3], *HOSTILE[4:6]):
        assert repr(label) in code
        assert label not in rest


def test_a_limit_shortens_the_lists_but_not_the_counts(cli, base, hostile_build):
    whole, short = (stcurate.diff(base / "build", hostile_build, limit=limit) for limit in (None, 1))
    assert whole.counts == short.counts
    assert len(whole.changes) == sum(whole.counts.values()) > len(short.changes) == len(short.counts)
    assert " more" in cli("diff", base / "build", hostile_build.path, "--limit", 1).out


STATES = st.tuples(
    st.sampled_from([None, None, "leak", "charset"]), st.sampled_from(["train", "val"]), st.sampled_from("ab")
)


@settings(max_examples=30)
@given(st.lists(st.dictionaries(st.sampled_from("uvwxyz"), STATES, min_size=1), min_size=2, max_size=2))
def test_diff_agrees_with_a_plain_comparison(base, pair):

    with TemporaryDirectory() as scratch:
        for name, states in zip("ab", pair, strict=True):
            (folder := Path(scratch, name)).mkdir()
            shutil.copy(base / "build/build.json", folder)
            rows = pd.DataFrame(
                [(key, *x) for key, x in states.items()], columns=["id", "reason", "split", "label"]
            )
            manifest.write(rows.assign(set="words"), folder / manifest.FILE)
        listed = [
            (change.kind, change.id)
            for change in stcurate.diff(Path(scratch, "a"), Path(scratch, "b")).changes
        ]
    expected = []
    for key in pair[0] | pair[1]:
        old, new = (states.get(key, ("absent",)) for states in pair)
        if old[0] != new[0]:
            expected.append(
                ("removed" if old[0] is None else "added" if new[0] is None else "reason_changed", key)
            )
        elif old[0] is None:
            expected += [(kind, key) for at, kind in ((1, "moved"), (2, "relabelled")) if old[at] != new[at]]
    assert sorted(listed) == sorted(expected)


def test_a_lock_whose_keys_were_sorted_is_still_ours_to_replace(cli, hostile_build, tmp_path):
    (file := tmp_path / "lock.json").write_text(
        json.dumps(json.loads(str(stcurate.lock(hostile_build))), sort_keys=True)
    )
    cli("check", hostile_build.path, "--lock", file)
    cli("lock", hostile_build.path, "--out", file)
