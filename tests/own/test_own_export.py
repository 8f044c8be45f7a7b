import json
import os
import re
import shutil
import zipfile
from collections import Counter

import pyarrow.parquet as pq
import pytest
from support import read_lmdb, read_sets

import stcurate
from stcurate.exporting.layouts import LAYOUTS
from stcurate.store import lmdbs

AWKWARD = [
    "=1+1",
    "<script>",
    "007",
    "1.50",
    "NA",
    '"OPEN',
    '"a""b"',
    "a,b;c",
    "#N/A",
    "# 1",
    "@x",
    "中 文",
    "a.png",
    "[]",
]


def by_split(out):
    samples = Counter()
    for name, pairs in read_sets(out).items():
        samples.update((name.partition("/")[0], *pair) for pair in pairs)
    return samples


def tree(shop, sets):
    """LMDBs with these labels, built into `shop.out`."""
    for folder, labels in sets.items():
        images = [shop.picture((folder, n)) for n in range(len(labels))]
        lmdbs.write(shop / folder, images, None if "unlabeled" in folder else labels)
    shop.build()


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if name != "label-studio"])
def test_export_then_from_returns_the_same_samples_in_the_same_splits(shop, cli, tmp_path, layout):
    sets = {
        "train/my-data": AWKWARD,
        "train/svt": ["A"],
        "val/svt": ['"B"', '"C"'],
        "test/svt-647": ['"d""e"'],
    }
    tree(shop, sets | {"test/my-data": ["E"], "unlabeled/book32": [None] * 2})
    before = by_split(shop.out)
    assert before.total() == len(AWKWARD) + 7
    cli("export", shop.out, "--layout", layout, "--out", tmp_path / "export")
    shop.out = tmp_path / "again"
    shop.build(tmp_path / "export")
    assert by_split(shop.out) == before
    assert len(read_sets(shop.out)) == 6
    assert "not read" not in shop.said.out


def test_the_real_samples_lie_where_each_trainer_looks(real_build, tmp_path):
    wanted = {
        "str-fewer-labels": [
            "training/label/real/1.SVT",
            "validation/1.SVT",
            "evaluation/benchmark/IIIT5k_3000",
        ],
        "dtrb": ["training/svt", "validation/svt", "evaluation/IIIT5k_3000"],
        "parseq": ["train/real/svt/train", "val/svt", "test/IIIT5k"],
        "mmocr": ["svt/textrecog_train.lmdb", "svt/textrecog_val.lmdb", "iiit5k-3000/textrecog_test.lmdb"],
        "openocr": ["train/svt", "val/svt", "evaluation/IIIT5k"],
    }
    copy = shutil.copytree(real_build.path, tmp_path / "build", ignore=shutil.ignore_patterns(".stcurate"))
    expected = [read_lmdb(copy / "lmdb" / name) for name in ("train/svt", "val/svt", "test/iiit5k-3000")]
    for layout, folders in wanted.items():
        stcurate.export(copy, layout=layout, out=tmp_path / layout)
        assert [read_lmdb(tmp_path / layout / folder) for folder in folders] == expected


@pytest.mark.parametrize(
    ("layout", "unfit"), [("folder", [2, 3]), ("paddleocr", [2, 3]), ("spreadsheet", [4]), ("parquet", [])]
)
def test_a_label_that_a_layout_cannot_hold_is_reported(shop, cli, tmp_path, layout, unfit):
    labels = ["fine", "a\tb", "a\nb", "a\x07b"]
    tree(shop, {"train": labels})
    said = cli("export", shop.out, "--layout", layout, "--out", tmp_path / "export").out
    assert all(repr(labels[index - 1]) in said for index in unfit)
    skipped = json.loads((tmp_path / "export/stcurate-export.json").read_text())["skipped"]
    assert [sample["index"] for sample in skipped] == unfit
    kept = [label for index, label in enumerate(labels, 1) if index not in unfit]
    assert [label for _, label in shop.labels(tmp_path / "export")] == kept


def test_labels_stay_text_in_a_spreadsheet(shop, tmp_path):
    tree(shop, {"train": AWKWARD[:9]})
    stcurate.export(shop.out, layout="spreadsheet", out=tmp_path / "export")
    sheet = zipfile.ZipFile(tmp_path / "export/labels.xlsx").read("xl/worksheets/sheet1.xml").decode()
    assert "<f>" not in sheet
    kinds = re.findall(r'<c r="B\d+"[^>]* t="(\w+)"', sheet)
    assert len(kinds) == 10
    assert set(kinds) <= {"s", "inlineStr"}


def test_large_sets_are_parted_into_several_files(shop, tmp_path, monkeypatch):
    tree(shop, {"train": list("ABCDEFG")})
    limits = {
        "image_files._PER_FOLDER": 3,
        "layouts.label_tables._SHEET_ROWS": 3,
        "layouts.parquet._GROUP_ROWS": 3,
        "layouts.parquet._FILE_BYTES": 1,
    }
    for name, value in limits.items():
        monkeypatch.setattr(f"stcurate.exporting.{name}", value)
    for layout, pattern in (("spreadsheet", "*.xlsx"), ("parquet", "data/train/shop/*")):
        stcurate.export(shop.out, layout=layout, out=tmp_path / layout)
        assert len(list((tmp_path / layout).glob(pattern))) == 3
        assert sorted(label for _, label in shop.labels(tmp_path / layout)) == list("ABCDEFG")
        assert {name for name, _, _ in shop.sets(tmp_path / layout)} == {"shop"}


def test_parquet_has_ids_and_a_card_with_each_sources_terms(drawn_build, tmp_path):
    result = stcurate.export(drawn_build, layout="parquet", out=tmp_path)
    rows = drawn_build.manifest().query("split == 'train' and set == 'svt' and reason.isna()")
    assert pq.read_table(tmp_path / "data/train/svt")["id"].to_pylist() == rows["id"].tolist()
    card = (tmp_path / "README.md").read_text(encoding="utf-8")
    assert all(credit.licence in card for credit in drawn_build.info.credits.values())
    assert all(f'"{stored.path}/*.parquet"' in card for stored in result.sets)


@pytest.mark.skipif(os.name == "nt", reason="LMDBs are copied on Windows")
def test_a_linked_lmdb_is_read_only_and_survives_a_rebuild(shop, tmp_path):
    shop.images("a.png")
    shop.put("labels.txt", "a.png\tOLD\n")
    shop.build()
    stcurate.export(shop.out, layout="parseq", out=tmp_path / "export")
    exported = tmp_path / "export/train/real/shop/train"
    assert (exported / "data.mdb").samefile(shop.out / "lmdb/train/shop/data.mdb")
    assert not (exported / "data.mdb").stat().st_mode & 0o222
    shop.put("labels.txt", "a.png\tNEW\n")
    shop.build()
    assert [read_lmdb(folder)[0][1] for folder in (exported, shop.out / "lmdb/train/shop")] == ["OLD", "NEW"]


def test_lmdbs_are_copied_if_asked_or_not_ours_or_on_another_disk(shop, tmp_path, monkeypatch):
    tree(shop, {"train/my-test": ["A"]})
    mode = (shop / "train/my-test/data.mdb").stat().st_mode
    results = [stcurate.export(shop.path, layout="mmocr", out=tmp_path / "0")]
    results.append(stcurate.export(shop.out, layout="mmocr", out=tmp_path / "1", copy=True))

    def across_disks(*_):
        raise OSError(18, "Invalid cross-device link")

    monkeypatch.setattr(os, "link", across_disks)
    results.append(stcurate.export(shop.out, layout="mmocr", out=tmp_path / "2"))
    for number, result in enumerate(results):
        assert (tmp_path / str(number) / result.sets[0].path / "data.mdb").stat().st_nlink == 1
        assert [split for _, split, _ in shop.sets(tmp_path / str(number))] == ["train"]
    assert (shop / "train/my-test/data.mdb").stat().st_mode == mode


@pytest.mark.parametrize(
    ("layout", "theirs"),
    [
        ("parseq", "train/real/shop/train/data.mdb"),
        ("parseq", "train"),
        ("parquet", "README.md"),
        ("folder", "labels.tsv"),
    ],
)
def test_an_export_replaces_nothing_and_leaves_nothing_when_refused(shop, cli, tmp_path, layout, theirs):
    tree(shop, {"train": ["A"]})
    file = shop.put(tmp_path / "export" / theirs, "mine")
    before = sorted((tmp_path / "export").rglob("*"))
    assert (
        "replaces nothing"
        in cli("export", shop.out, "--layout", layout, "--out", tmp_path / "export", code=2).err
    )
    assert sorted((tmp_path / "export").rglob("*")) == before
    assert file.read_text() == "mine"


def test_an_export_goes_beside_other_files(shop, cli, tmp_path):
    tree(shop, {"train": ["A"]})
    file = shop.put(tmp_path / "export/train/real/theirs/data.mdb", "mine")
    cli("export", shop.out, "--layout", "PARSeq", "--out", tmp_path / "export")
    assert file.read_text() == "mine"
    assert (
        "Did you mean 'parseq'" in cli("export", shop.out, "--layout", "parsq", "--out", tmp_path, code=2).err
    )
    assert (
        "among the LMDBs"
        in cli("export", shop.out, "--layout", "folder", "--out", shop.out / "lmdb/x", code=2).err
    )


def test_a_name_inside_another_is_not_offered_for_select_data(shop, tmp_path):
    tree(shop, {"train/ST": ["A"], "train/ST_spe": ["B"]})
    assert "--select_data / " in stcurate.export(shop.out, layout="dtrb", out=tmp_path / "export").usage[0]


def test_an_lmdb_without_labels_is_not_laid_out_for_training(shop, tmp_path):
    for folder in ("books", "test/held"):
        lmdbs.write(shop / folder, [shop.picture(folder)], None)
    result = stcurate.export(shop.path, layout="parseq", out=tmp_path / "export")
    assert [stored.path for stored in result.sets] == ["unlabeled/books", "test/held"]


def test_a_training_set_named_like_a_split_comes_back_for_training(shop, tmp_path):
    lmdbs.write(shop / "train/testlist", [shop.picture(0)], ["A"])
    stcurate.export(shop.path, layout="parquet", out=tmp_path / "export")
    assert [split for _, split, _ in shop.sets(tmp_path / "export")] == ["train"]
