"""What an edits file does to a build."""

from random import Random

import pytest
from PIL import Image, ImageOps
from support import read_manifest, read_sets

import stcurate
from stcurate.drawn.lettering import draw_word
from stcurate.pipeline import cut

OUTCOME = ["split", "set", "label", "reason"]
TALL_DROPPED = ["--set", "split.val=0", "--set", "rules.drop_vertical=true"]


@pytest.fixture
def edits(tmp_path):
    """Write an edits file from rows of cells, and return the option that names it."""

    def write(*rows):
        lines = ["id\taction\tlabel\twas\toverrules", *("\t".join(row) for row in rows)]
        (tmp_path / "edits.tsv").write_text("\n".join(lines) + "\n", encoding="utf-8")
        return "--edits", tmp_path / "edits.tsv"

    return write


def table(out):
    return read_manifest(out).set_index("id")


def unwrapped(outcome):
    return " ".join(outcome.out.split())


def first(rows, query):
    return rows.query(query).index[0]


def changed(before, after):
    differs = before[OUTCOME].fillna("") != after[OUTCOME].fillna("")
    return set(before.index[differs.any(axis=1)])


def test_a_relabel_a_drop_and_a_keep_change_just_those_and_cut_nothing(
    cli, build, raw, out, edits, tmp_path, monkeypatch
):
    build()
    build("--out", tmp_path / "before")
    before = table(out)
    relabelled = first(before, "split == 'val' and reason.isna()")
    dropped = first(before, "split == 'train' and source == 'svt' and reason.isna()")
    kept = first(before, "reason == 'duplicate' or reason == 'leak'")
    monkeypatch.setattr(cut, "CutShard", None)
    was = before.label[relabelled]
    build(*edits((relabelled, "relabel", "Mended", was), (dropped, "drop"), (kept, "keep")))

    after = table(out)
    assert changed(before, after) == {relabelled, dropped, kept}
    assert after.loc[relabelled, ["split", "label", "original_label"]].tolist() == ["val", "Mended", was]
    assert after.original_label.count() == 1
    assert after.reason[dropped] == "rejected"
    assert after.loc[kept, ["reason", "match"]].isna().all()
    assert after.edit.dropna().to_dict() == {relabelled: "relabel", dropped: "drop", kept: "keep"}
    row = after.loc[relabelled]
    assert read_sets(out)[f"val/{row['set']}"][int(row["index"]) - 1][1] == "Mended"
    difference = stcurate.diff(tmp_path / "before", out)
    assert {change.id for change in difference.changes} == {relabelled, dropped, kept}


def test_a_new_label_meets_the_rules_and_moves_no_other_sample(build, out, edits):
    build("--set", "rules.max_length=6")
    before = table(out)
    in_val = set(before.query("split == 'val' and source == 'svt'").image)
    long = before.query("reason == 'too_long' and source == 'svt'")
    mended, kept = long[long.image.isin(in_val)].index[0], long[~long.image.isin(in_val)].index[0]
    spoilt = first(before, "split == 'val' and reason.isna()")
    options = edits((mended, "relabel", "short"), (kept, "keep"), (spoilt, "relabel", "far too long"))
    assert f"such as {spoilt} (too_long)" in unwrapped(build("--set", "rules.max_length=6", *options))

    after = table(out)
    assert changed(before, after) == {mended, kept, spoilt}
    assert after.loc[[mended, kept], "reason"].isna().all()
    assert after.loc[[mended, kept], "split"].tolist() == ["val", "train"]  # each goes with its photo
    assert after.loc[spoilt, ["split", "reason"]].tolist() == ["val", "too_long"]


def test_dropping_a_sample_does_not_bring_back_its_copy(build, out, edits):
    build()
    before = table(out)
    original = before.match[first(before, "reason == 'duplicate'")]
    build(*edits((original, "drop")))
    assert changed(before, table(out)) == {original}


def test_a_changed_edits_file_is_noticed_and_an_empty_one_changes_nothing(build, out, edits):
    build()
    before, sets = table(out), read_sets(out)
    sample = first(before, "split == 'train' and reason.isna()")
    build(*edits((sample, "relabel", "one")))
    build(*edits((sample, "relabel", "two")))
    assert table(out).label[sample] == "two"
    build(*edits())
    assert read_sets(out) == sets


def test_an_edited_benchmark_gets_another_name_and_a_confirmed_one_does_not(build, out, edits):
    build()
    before = table(out)
    sample = first(before, "set == 'cute80-288'")
    build(*edits((sample, "relabel", before.label[sample])))
    assert changed(before, table(out)) == set()
    for edit in [(sample, "relabel", "Other"), (sample, "drop")]:
        assert "written as cute80-288-edited" in unwrapped(build(*edits(edit)))
        assert {name for name in read_sets(out) if "cute80" in name} == {"test/cute80-288-edited"}
        assert list(table(out).index) == list(before.index)
    build()
    assert {name for name in read_sets(out) if "cute80" in name} == {"test/cute80-288"}


def test_an_edit_that_no_longer_fits_stops_the_build(build, out, edits):
    build()
    before, sets = table(out), read_sets(out)
    sample = first(before, "split == 'train' and source == 'svt'")
    message = build(*edits((sample, "relabel", "new", "another")), code=2).err
    assert "edits.tsv:2" in message
    assert repr(before.label[sample]) in message
    for wrong in (sample + "0", sample.replace("svt/", "SVT/"), sample.replace("/", "\\")):
        assert f"Did you mean '{sample}'" in build(*edits((wrong, "drop")), code=2).err
    assert "no sample has the id" in build(*edits(("cute80/no.jpg@cute80-288", "drop")), code=2).err
    assert read_sets(out) == sets


def test_edits_of_data_that_is_not_built_are_counted(build, edits):
    options = edits(("iiit5k/train/1.png", "drop"), ("ic13/word_1.png@ic13-857", "drop"))
    assert "not read here: 2 (ic13, iiit5k)" in unwrapped(build(*options))


def test_a_recipe_names_its_edits_beside_itself(build, out, edits, tmp_path):
    build()
    sample = first(table(out), "split == 'train' and reason.isna()")
    edits((sample, "drop"))
    (tmp_path / "mine.toml").write_text('extends = "real-l"\nedits = "edits.tsv"\n')
    assert "rejected" in build("--dry-run", recipe=tmp_path / "mine.toml").out
    build("--replace", recipe=tmp_path / "mine.toml")
    assert table(out).reason[sample] == "rejected"


def test_an_unlabeled_crop_that_is_given_a_label_is_trained_on(cli, out, edits, tmp_path):
    (tmp_path / "meters").mkdir()
    for number in range(3):
        Image.effect_noise((60, 20), 50).save(tmp_path / f"meters/{number}.png")
    options = edits(("meters/1.png", "relabel", "00417"))
    cli("build", "--from", tmp_path / "meters", "--format", "crops", "--out", out, *options)
    labels = {name: [label for _, label in samples] for name, samples in read_sets(out).items()}
    assert labels == {"train/meters": ["00417"], "unlabeled/meters": [None, None]}
    assert stcurate.stats(out).edits == {"meters": {"relabelled": 1}}
    with stcurate.view(out, id="meters/1.png") as seen:
        assert seen.samples[0].source_label == ""  # the `was` of a second correction
    cli("check", out)


@pytest.mark.parametrize(
    ("labels", "edit", "written"),
    [
        (["wiht", "wiht"], ("mine/0.jpg", "relabel", "with"), "with"),
        (["wiht", "wiht", "wiht"], ("mine/1.jpg", "relabel", "with"), "with"),
        (["wiht", "with"], ("mine/0.jpg", "drop"), "with"),
        (["wiht", "with"], ("mine/1.jpg", "relabel", "with"), "with"),
        (["with", "with", "wiht"], ("mine/2.jpg", "drop"), "with"),
    ],
)
def test_an_edit_decides_between_the_labels_of_copies(cli, out, edits, tmp_path, labels, edit, written):
    (folder := tmp_path / "mine").mkdir()
    for number in range(len(labels)):
        draw_word("with", Random(0)).save(folder / f"{number}.jpg", quality=95 - number)
    (folder / "gt.txt").write_text("".join(f"{n}.jpg\t{label}\n" for n, label in enumerate(labels)))
    cli("build", "--from", folder, "--out", out, "--set", "split.val=0", *edits(edit))
    assert [label for _, label in read_sets(out)["train/mine"]] == [written]


def test_a_sample_that_is_brought_back_joins_its_group(cli, out, edits, tmp_path):
    (folder := tmp_path / "mine").mkdir()
    lines = ["image,label,group"]
    for number in range(40):
        Image.effect_noise((60, 20), 50).save(folder / f"{number}.png")
        lines.append(f"{number}.png,{f'word{number}' if number < 20 else ''},writer{number % 20}")
    (folder / "gt.csv").write_text("\n".join(lines))
    labelled = [(f"mine/{number}.png", "relabel", f"word{number}") for number in range(20, 40)]
    cli("build", "--from", folder, "--out", out, *edits(*labelled))
    rows = table(out).loc[[f"mine/{number}.png" for number in range(40)]]
    assert rows.reason.isna().all()
    assert set(rows.split) == {"train", "val"}
    assert (
        rows[["split", "family"]][:20].to_numpy().tolist()
        == rows[["split", "family"]][20:].to_numpy().tolist()
    )


def test_a_sample_that_is_brought_back_joins_the_others_with_its_code(cli, out, edits, tmp_path):
    (folder := tmp_path / "mine").mkdir()
    plates = [f"KX{number * 7919:06d}" for number in range(20)]
    for number in range(40):
        Image.effect_noise((60, 20), 50).save(folder / f"{number}.png")
    lines = (f"{number}.png,{label}" for number, label in enumerate(plates + [""] * 20))
    (folder / "gt.csv").write_text("\n".join(["image,label", *lines]))
    labelled = [(f"mine/{20 + number}.png", "relabel", plate) for number, plate in enumerate(plates)]
    cli("build", "--from", folder, "--out", out, *edits(*labelled))
    rows = table(out)
    assert set(rows.split) == {"train", "val"}
    assert rows.groupby("label").split.nunique().max() == 1


@pytest.fixture
def guarded(cli, out, tmp_path):
    """Build own data that holds one picture with a label, against a test set that holds another."""

    def run(ours, theirs, *options):
        for name, (image, label) in {"mine": ours, "held": theirs}.items():
            (tmp_path / name).mkdir(exist_ok=True)
            if not (tmp_path / name / "0.png").exists():
                image.save(tmp_path / name / "0.png")
                draw_word(name, Random(0)).save(tmp_path / name / "1.png")
                (tmp_path / name / "gt.txt").write_text(f"0.png\t{label}\n1.png\t{name}\n")
        inputs = ["--from", tmp_path / "mine", "--against", tmp_path / "held"]
        outcome = cli("build", *inputs, "--out", out, *TALL_DROPPED, *options)
        return table(out).reason.fillna("kept")["mine/0.png"], unwrapped(outcome)

    return run


def test_a_keep_overrules_a_rule_but_not_the_leak_behind_it(cli, guarded, out, edits, tmp_path):
    tall = (draw_word("Harbour", Random(0)).rotate(90, expand=True), "Harbour")
    assert guarded(tall, tall)[0] == "vertical"
    for verdict in ("", "rules", "duplicate"):
        reason, said = guarded(tall, tall, *edits(("mine/0.png", "keep", "", "", verdict)))
        assert reason == "leak"
        assert "such as mine/0.png (leak)" in said
    assert table(out).match["mine/0.png"] == "held/0.png"

    assert guarded(tall, tall, *edits(("mine/0.png", "keep", "", "", "leak")))[0] == "kept"
    assert stcurate.check(out, against=tmp_path / "held").passed
    # A test set that the build did not know shows a leak that nobody has overruled.
    unguarded = tmp_path / "unguarded"
    options = [*TALL_DROPPED, *edits(("mine/0.png", "keep"))]
    cli("build", "--from", tmp_path / "mine", "--out", unguarded, *options)
    assert [fault.kind for fault in stcurate.check(unguarded, against=tmp_path / "held").faults] == ["leak"]


@pytest.mark.parametrize(
    ("labels", "relabelled"),
    [
        (("Harbuor", "Harbuor"), "held/0.png"),
        (("Harbuor", "Harbuor"), "mine/0.png"),
        (("Haven", "Harbour"), "mine/0.png"),
    ],
)
def test_a_near_copy_is_found_under_its_old_label_and_its_new_one(guarded, edits, labels, relabelled):
    image = draw_word("Harbour", Random(0))
    version = ImageOps.expand(image.rotate(3, Image.BICUBIC, fillcolor=image.getpixel((0, 0))), 6, "grey")
    pair = (version, labels[0]), (image, labels[1])
    assert guarded(*pair)[0] == ("near_copy" if labels[0] == labels[1] else "kept")
    assert guarded(*pair, *edits((relabelled, "relabel", "Harbour")))[0] == "near_copy"


def test_an_edit_does_not_draw_a_fraction_anew(cli, out, edits, tmp_path):
    (folder := tmp_path / "mine").mkdir()
    for number in range(41):
        Image.effect_noise((60, 20), 50).save(folder / f"{number}.png")
    (folder / "gt.txt").write_text("".join(f"{n}.png\t{'word' if n else 'x' * 200}\n" for n in range(41)))
    command = ["build", "--from", folder, "--out", out, "--set=split.val=0", "--set=select.fraction=0.5"]
    cli(*command, "--set=rules.max_length=25")
    before = table(out)
    cli(*command, "--set=rules.max_length=25", *edits(("mine/0.png", "keep")))
    assert 1 <= len(changed(before, table(out))) <= 2  # one may make room, as the count is exact
