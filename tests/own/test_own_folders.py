import base64
import shutil

import lmdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import read_sets

from stcurate.errors import StcurateError
from stcurate.inputs import names
from stcurate.store import lmdbs

QUAD = [[10, 5], [90, 5], [90, 25], [10, 25]]


def listed(shop, file, *images, prefix=""):
    """A list, and its images beside it or below `prefix`."""
    folder = prefix or file.rpartition("/")[0] + "/"
    shop.images(*(f"{folder}{image}".lstrip("/") for image in images))
    shop.put(file, "".join(f"{image}\t{file[:5]}{n}\n" for n, image in enumerate(images)))


def stored(shop, folder, count, labeled=True):
    images = [shop.picture((folder, n)) for n in range(count)]
    lmdbs.write(shop / folder, images, [f"{folder[-6:]}{n}" for n in range(count)] if labeled else None)


def test_the_real_ic15_scenes_and_word_crops(shop, cli, real_data):
    shop.build(real_data / "ic15-scenes", "--split", "train")
    assert "ICDAR outlines" in shop.said.out
    assert sum(map(len, read_sets(shop.out).values())) == 518
    assert shop.sets(real_data / "ic15") == [("ic15", "train", 4468), ("ic15", "test", 2077)]
    assert shop.labels(real_data / "cute80")[0] == ("cute80_test/IMG/1.jpg", "RONALDO")


def test_ppocrlabel_in_a_folder_that_was_renamed(shop):
    shop.images("a.jpg", "crop_img/a_crop_0.jpg")
    words = '[{"transcription": "%s", "points": %s, "difficult": %s}]'
    lines = [
        words % (text, QUAD, hard) for text, hard in (("OPEN", "false"), ("HARD", "true"), ("###", "false"))
    ]
    shop.put("Label.txt", "old name/a.jpg\t" + "".join(lines).replace("][{", ", {") + "\n")
    shop.put("fileState.txt", "D:\\old name\\a.jpg\t1\n")
    shop.put("rec_gt.txt", "crop_img/a_crop_0.jpg\tOPEN\n")
    rows = shop.build()
    assert rows["id"].tolist() == ["shop/a.jpg#1", "shop/a.jpg#2", "shop/a.jpg#3"]
    assert rows["reason"].fillna("").tolist() == ["", "dont_care", "dont_care"]
    assert "fileState.txt, rec_gt.txt" in " ".join(shop.said.out.split())


def test_paddleocr_keeps_every_split_below_train_data(shop):
    shop.images("train_data/rec/train/1.jpg", "train_data/rec/test/1.jpg")
    for split in ("train", "test"):
        shop.put(f"train_data/rec/rec_gt_{split}.txt", f"train_data/rec/{split}/1.jpg\t{split}\n")
    expected = [("shop", "train", 1), ("shop", "test", 1)]
    assert shop.sets() == shop.sets("train_data") == shop.sets("train_data/rec") == expected


@pytest.mark.parametrize(
    ("line", "label", "corners", "illegible"),
    [
        ('10, 5, 90, 25, "say \\"hi\\""', 'say "hi"', 4, False),
        ('10 5 90 25 "Tiredness"', "Tiredness", 4, False),
        ("10,5,90,5,90,25,10,25,Latin,a,b", "a,b", 4, False),
        ('10,5,90,5,90,25,10,25,0,"a,b"', "a,b", 4, False),
        ("10,5,50,2,90,5,90,25,50,22,10,25,####CURVE", "CURVE", 6, False),
        ("10,5,90,5,90,25,10,25,1,000,000,000,000", "1,000,000,000,000", 4, False),
        ('10,5,90,5,90,25,10,25,"250,000"', "250,000", 4, False),
        ('10,5,90,5,90,25,10,25,"OPEN"', "OPEN", 4, False),
        ("10.5, 5, 90, 5, 90, 25, -1, 25,1,5", "1,5", 4, False),
    ],
)
def test_the_dialects_of_icdar_files(shop, line, label, corners, illegible):
    shop.images("images/img_1.JPG")
    shop.put("gt/GT_img_1.TXT", f"{line}\n\n{line}\r\n{line}")
    *earlier, record = shop.parts(accept_labels=True)[0].annotations.records
    assert [(other.key, other.label) for other in earlier] == [("1", label), ("2", label)]
    assert (record.image, record.label, record.illegible) == ("images/img_1.JPG", label, illegible)
    assert len(record.polygon) == 2 * corners


def test_a_broken_icdar_file_among_sound_ones_is_named(shop):
    shop.images("1.jpg", "2.jpg")
    shop.put("1.txt", "10,5,90,5,90,25,10,25,ONE")
    shop.put("2.txt", "\n10,5,90,TWO")
    with pytest.raises(StcurateError, match=r"2\.txt:2: expected 8 numbers"):
        shop.parts()


def test_icdar_lines_that_a_spreadsheet_has_padded_are_refused(shop):
    shop.images("1.jpg")
    shop.put("1.txt", "10,5,90,5,90,25,10,25,ONE,\n10,5,90,5,90,25,10,25,250,000")
    with pytest.raises(StcurateError, match="end in a comma"):
        shop.parts()
    assert [label for _, label in shop.labels(format="plain")] == ["ONE,", "250,000"]


def test_a_class_name_is_not_taken_for_the_words(shop):
    shop.images("a.png")
    pairs = [("Text", "SALE"), ("Text", ""), ("word", "OPEN"), ("SHUT", "blurred")]
    shapes = [{"label": label, "description": words, "points": QUAD} for label, words in pairs]
    shop.put("a.json", {"imagePath": "a.png", "shapes": shapes})
    assert [label for _, label in shop.labels()] == ["SALE", "", "OPEN", "blurred"]


def test_a_list_prefers_the_images_below_it_to_namesakes_above(shop):
    shop.images("1.png")
    listed(shop, "more/labels.txt", "1.png", prefix="more/images/")
    assert [image for image, _ in shop.labels()] == ["more/images/1.png"]


def test_test_labels_never_go_with_training_images_of_the_same_name(shop):
    shop.images("ch4_training_images/img_1.jpg")
    for folder in ("ch4_training_localization_transcription_gt", "Challenge4_Test_Task4_GT"):
        shop.put(f"{folder}/gt_img_1.txt", f"10,5,90,5,90,25,10,25,{folder[:3]}")
    with pytest.raises(StcurateError, match="no image 'img_1'"):
        shop.parts()
    shop.images("ch4_test_images/img_1.jpg")
    assert shop.labels() == [("ch4_training_images/img_1.jpg", "ch4"), ("ch4_test_images/img_1.jpg", "Cha")]


def test_labelme_shapes_and_embedded_images(shop):
    shop.images("day 1/a.png")
    dragged = {"label": "UP", "points": [[90, 25], [10, 5]], "shape_type": "rectangle"}
    described = {"label": "text", "description": "SALE", "points": QUAD}
    shop.put("day 1/a.json", {"imagePath": "..\\gone\\a.png", "imageData": None, "shapes": [dragged]})
    embedded = base64.b64encode(shop.picture("b")).decode()
    shop.put("day 2/b.json", {"imagePath": "b.png", "imageData": embedded, "shapes": [described]})
    rows = shop.build()
    assert rows[["label", "width", "height"]].to_numpy().tolist() == [["UP", 80, 20], ["SALE", 80, 20]]
    assert [len(samples) for samples in read_sets(shop.out).values()] == [2]


def test_mmocr_recognition_spotting_and_detection_files(shop):
    shop.images("imgs/a.png")
    words = [
        {"text": "A", "bbox": [10, 5, 90, 25]},
        {"text": "B", "polygon": [1, 1, 9, 1, 9, 9], "ignore": 1},
    ]
    for name, instances in (
        ("recog", [{"text": "007"}]),
        ("spotting", words),
        ("det", [{"bbox": [1, 1, 9, 9]}]),
    ):
        shop.put(f"text{name}_val.json", {"data_list": [{"img_path": "imgs/a.png", "instances": instances}]})
    assert shop.labels("textrecog_val.json") == [("imgs/a.png", "007")]
    first, second = shop.parts("textspotting_val.json")[0].annotations.records
    assert (first.polygon, second.illegible) == ([10, 5, 90, 5, 90, 25, 10, 25], True)
    with pytest.raises(StcurateError, match="entry 1: MMOCR for detection only"):
        shop.parts("textdet_val.json")


def test_json_maps_arrays_and_broken_json(shop):
    shop.images("images/a.png")
    for content in ({"a.png": "007"}, [{"image": "a.png", "text": "007"}]):
        shop.put("labels.json", content)
        assert shop.labels() == [("images/a.png", "007")]
    shop.put("labels.json", '{\n"a.png": "007"\n"b.png": "B"}')
    with pytest.raises(StcurateError, match=r"labels\.json:3: "):
        shop.parts()


def test_union14m_is_read_once_with_its_splits(shop):
    def both(jsonl, json, image, root):
        shop.images(root + image)
        shop.put(jsonl, {"filename": image, "text": "A b"})
        shop.put(json, {"data_list": [{"img_path": image, "instances": [{"text": "A b"}]}]})

    for name in ("train_easy", "train_hard", "val_annos"):
        both(
            f"train_annos/mmocr-0.x/{name}.jsonl",
            f"train_annos/mmocr1.0/{name}.json",
            f"full_images/{name}.jpg",
            "",
        )
    for name, image in (("multi_words", "imgs/1.jpg"), ("general", "full_images/general.jpg")):
        at = f"Union14M-Benchmarks/{name}/"
        both(f"{at}annotation.jsonl", f"{at}annotation.json", image, "" if name == "general" else at)
    assert shop.sets() == [
        ("easy", "train", 1),
        ("hard", "train", 1),
        ("shop", "val", 1),
        ("general", "test", 1),
        ("multi_words", "test", 1),
    ]
    assert shop.notes[0].count(".json") == 5
    assert shop.labels("train_annos/mmocr-0.x/train_easy.jsonl") == [
        ("../../full_images/train_easy.jpg", "A b")
    ]


@pytest.mark.parametrize(
    "files",
    [
        ("train.txt", "val.txt", "test.txt"),
        ("rec_gt_train.txt", "rec_gt_valid.txt", "rec_gt_test.txt"),
        ("train/labels.txt", "validation/labels.txt", "test/labels.txt"),
        ("train/images/gt.txt", "dev/images/gt.txt", "test_data/images/gt.txt"),
        ("shop_train/gt.txt", "shop_val/gt.txt", "shop_test/gt.txt"),
        ("trainlist.txt", "vallabels.txt", "testgt.txt"),
        ("traindata/gt.txt", "valset/gt.txt", "holdout/gt.txt"),
        ("train_shop/gt.txt", "val_shop/gt.txt", "test_shop/gt.txt"),
    ],
)
def test_the_lists_of_one_dataset_give_one_source(shop, cli, files):
    for number, file in enumerate(files):
        listed(shop, file, "a.png" if "/" in file else f"{number}.png")
    expected = [("shop", split, 1) for split in ("train", "val", "test")]
    assert shop.sets() == shop.sets(*files) == expected
    rows = shop.build(files[0], "--from", shop / files[1], "--against", shop / files[2])
    assert rows["reason"].isna().all()
    assert not rows["id"].str.contains("~").any()


def test_different_inputs_never_merge_unless_named_alike(shop):
    for file in ("one/x/labels.txt", "two/x/labels.txt", "two/x/labels_2.txt", "three/x/test.txt"):
        listed(shop, file, "a.png")
    files = ("one/x/labels.txt", "two/x/labels.txt", "two/x/labels_2.txt", "three/x/test.txt")
    assert [name for name, _, _ in shop.sets(*files)] == ["x", "x-2", "x-3", "x-4"]
    first, second = shop.parts(*files[:2], name="both")
    assert first.set == second.set == "both"
    assert first.annotations.records[0].key != second.annotations.records[0].key


def test_a_folder_whose_name_merely_starts_with_test_is_for_training(shop):
    listed(shop, "test_run_3/labels.txt", "a.png")
    listed(shop, "test/train.txt", "a.png")
    listed(shop, "me/dev/data/labels.txt", "a.png")
    assert [split for _, split, _ in shop.sets("test_run_3", "test", "me/dev/data")] == ["train"] * 3


def test_splits_from_a_column_from_image_folders_and_from_lists_of_names(shop):
    shop.images("train/a.png", "val/b.png")
    shop.put("labels.csv", "image,label\ntrain/a.png,A\nval/b.png,B\n")
    assert shop.sets() == [("shop", "train", 1), ("shop", "val", 1)]
    shop.put("test.txt", "train/a.png\n")
    assert shop.sets() == [("shop", "val", 1), ("shop", "test", 1)]
    shop.put("labels.csv", "image,label,Split\ntrain/a.png,A,Training\nval/b.png,B,train\n")
    assert shop.sets() == [("shop", "train", 2)]


def test_a_tenth_is_held_out_only_without_a_validation_part(shop):
    listed(shop, "train.txt", *(f"{n}.png" for n in range(20)))
    assert shop.build()["split"].value_counts().to_dict() == {"train": 18, "val": 2}
    listed(shop, "val.txt", "v.png")
    assert shop.build()["split"].value_counts().to_dict() == {"train": 20, "val": 1}


def test_splits_from_folders_with_a_year_and_from_names_without_a_suffix(shop):
    listed(shop, "my_labels.txt", "train2017/a.png", "b.png", "val2017/c.png")
    assert shop.sets() == [("shop", "train", 2), ("shop", "val", 1)]
    shop.put("test.txt", "b\n")
    assert shop.sets() == [("shop", split, 1) for split in ("train", "val", "test")]


def test_a_validation_part_serves_other_inputs_only_if_it_stands_alone(shop):
    for file in ("a/train.txt", "a/val.txt", "b/labels.txt", "c/val.txt"):
        listed(shop, file, f"{file[2:5]}.png")

    def giving(*inputs):
        return [part.source for part in shop.parts(*inputs) if part.hold_out]

    assert giving("a", "b") == giving("a/train.txt", "a/val.txt", "b") == ["b"]
    assert giving("b", "c") == giving("") == []


def test_a_file_that_two_inputs_name_is_read_once(shop):
    listed(shop, "train.txt", "a.png")
    listed(shop, "test.txt", "b.png")
    rows = shop.build("", "--from", shop / "train.txt", "--against", shop / "test.txt")
    assert rows["id"].tolist() == ["shop/a.png", "shop/b.png"]
    assert "read once" in " ".join(shop.said.out.split())
    assert len(shop.parts("a.png", "b.png", format="crops")) == 2


@pytest.mark.parametrize(
    ("path", "name"),
    [("labels.txt", "shop"), ("train", "shop"), ("signs.csv", "signs"), ("signs.v1.2", "signs.v1.2")],
)
def test_the_default_output_is_named_after_the_dataset(shop, cli, tmp_path, monkeypatch, path, name):
    listed(shop, path if path.endswith((".txt", ".csv")) else f"{path}/gt.txt", "a.png")
    monkeypatch.chdir(tmp_path)
    cli("build", "--from", shop / path, "--workers", 1)
    assert [folder.name for folder in (tmp_path / "data/builds").iterdir()] == [name]


def test_ids_and_splits_do_not_depend_on_where_the_data_lies(shop, tmp_path):
    listed(shop, "train/labels.txt", *(f"{n}.png" for n in range(20)))
    before = shop.build("train/labels.txt")[["id", "split", "image"]]
    moved = shutil.move(shop.path, tmp_path / "test" / "elsewhere" / "shop")
    assert shop.build(moved / "train/labels.txt")[["id", "split", "image"]].equals(before)


def test_a_list_beside_its_own_splits_is_not_read_twice(shop):
    shop.images("a.png", "b.png")
    for file, content in (("all.txt", "a.png A\nb.png B"), ("train.txt", "a.png A"), ("val.txt", "b.png B")):
        shop.put(file, content)
    assert shop.sets() == [("shop", "train", 1), ("shop", "val", 1)]
    assert "all.txt" in shop.notes[0]
    shop.put("all.txt", "a.png A\nb.png OLD")
    with pytest.raises(StcurateError, match=r"all\.txt labels b\.png 'OLD', but .*val\.txt says 'B'"):
        shop.parts()


def test_images_in_two_possible_folders_need_a_choice(shop):
    shop.images("colour/a.png", "grey/a.png")
    shop.put("labels.txt", "a.png\tONE\n")
    with pytest.raises(StcurateError, match="--remap '=colour/'"):
        shop.parts()
    assert shop.labels(remap="=grey") == [("grey/a.png", "ONE")]


def test_photos_with_no_labels_among_litter(shop):
    shop.images(
        "img_10.jpg",
        "img_2.jpg",
        "test/deep/er/3.PNG",
        "._img_2.jpg",
        "__MACOSX/img_2.jpg",
        ".cache/a.png",
        size=(200, 150),
    )
    for litter in ("README.txt", "LICENSE", "Thumbs.db", "._labels.txt", "holiday.heic"):
        shop.put(litter, b"\xff\0")
    (shop / "test/again").symlink_to(shop.path)
    [part] = shop.parts()
    assert (part.split, part.container) == ("unlabeled", "files")
    assert shop.labels() == [("img_2.jpg", None), ("img_10.jpg", None), ("test/deep/er/3.PNG", None)]
    assert "holiday.heic" in shop.notes[0]
    assert shop.parts(format="crops")[0].container == "crops"
    with pytest.raises(StcurateError, match="cannot serve as 'train'"):
        shop.parts(split="train")


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("a.xml", "<annotation/>"),
        ("coco.json", {"images": []}),
        ("labels", "x"),
        ("labels.txt", "ONE a.png"),
    ],
)
def test_labels_in_an_unknown_format_are_never_taken_for_none(shop, file, content):
    shop.images("a.png", "b.png")
    shop.put(file, content)
    assert f"no known format: {file}" in shop.build(code=2)
    assert shop.sets(format="photos") == [("shop", "unlabeled", 2)]
    shop.put("list.txt", "b.png\tB\n")
    shop.parts()
    assert shop.notes[::-1] == [
        f"{shop.path}: label files in no known format, which were not read: {file}.",
        f"{shop.path}: images that no label names, which were not read: a.png.",
    ]


@pytest.mark.parametrize(
    ("name", "message"), [("", "Unpack its archives"), ("a.zip", "an archive"), ("b", "no such")]
)
def test_an_input_with_no_images_is_no_success(shop, name, message):
    shop.put("a.zip", b"PK")
    assert message in shop.build(name, code=2)


def test_a_build_inside_its_input_is_not_read_by_the_next(shop):
    listed(shop, "labels.txt", "a.png", "b.png")
    shop.out = shop / "built"
    assert shop.build().equals(shop.build())


@pytest.mark.parametrize("kind", ["crops", "lmdb", "unlabeled lmdb", "tree"])
def test_against_guards_everything_in_its_input(shop, kind):
    listed(shop, "mine/labels.txt", "a.png", "b.png")
    leak = (shop / "mine/a.png").read_bytes()
    if kind == "crops":
        shop.put("other/x.png", leak)
    else:
        labels = None if kind == "unlabeled lmdb" else ["mine/0"]
        lmdbs.write(shop / ("other/training/x" if kind == "tree" else "other"), [leak], labels)
    rows = shop.build("mine", "--against", shop / "other")
    assert rows["reason"].fillna("").tolist()[:2] == ["leak", ""]
    assert rows["match"][0] == rows["id"][2]
    assert rows["split"][2] == "test"


def test_a_tree_of_lmdbs_keeps_its_splits_and_names(shop):
    for folder in ("training/MJ/MJ_train", "training/MJ/MJ_test", "validation", "evaluation/SVT"):
        stored(shop, folder, 2)
    stored(shop, "book32_lmdb", 1, labeled=False)
    stored(shop, "training/empty", 0)
    assert shop.sets() == [
        ("MJ", "train", 2),
        ("MJ", "train", 2),
        ("shop", "val", 2),
        ("SVT", "test", 2),
        ("book32", "unlabeled", 1),
    ]
    assert "no samples" in shop.notes[0]
    assert shop.sets("evaluation/SVT/data.mdb") == [("SVT", "test", 2)]


@pytest.mark.parametrize(
    ("count", "first", "expected"),
    [
        (3, 1, ["", "", ""]),
        (3, 0, ["", "", ""]),
        (2, 1, ["", "", ""]),
        (4, 1, ["", "", "", "bad_annotation"]),
    ],
)
def test_no_record_of_a_miscounted_lmdb_vanishes(shop, count, first, expected):
    with lmdb.open(str(shop.path)) as env, env.begin(write=True) as txn:
        txn.put(b"num-samples", b"%d" % count)
        for index in range(first, first + 3):
            txn.put(b"image-%09d" % index, shop.picture(index))
            txn.put(b"label-%09d" % index, b"W%d" % index)
    assert shop.build()["reason"].fillna("").tolist() == expected


def test_anyones_parquet(shop):
    images = [shop.picture(n) for n in range(3)]
    pq.write_table(
        pa.table({"n": [1, 2, 3], "jpg": images, "text": ["007", None, "C"]}), shop / "a.parquet", 2
    )
    assert shop.build("a.parquet")["reason"].fillna("").tolist() == ["", "empty_label", ""]
    assert read_sets(shop.out) == {"train/a": [(images[0], "007"), (images[2], "C")]}
    pq.write_table(pa.table({"image": images, "label": [0, 1, 0]}), shop / "a.parquet")
    assert "class numbers" in shop.build("a.parquet", code=2)


def test_a_recipe_names_inputs_beside_public_sources(shop, cli, corpus):
    listed(shop, "svt/labels.txt", "a.png")
    shop.images("held/b.png")
    shop.put("held/list.csv", "b.png;café\n".encode("cp1252"))
    inputs = '[[inputs]]\npath = "svt"\n[[inputs]]\npath = "held"\nsplit = "val"\nencoding = "cp1252"\n'
    recipe = shop.put("mix.toml", f'sources = ["svt"]\n{inputs}')
    cli("build", "--recipe", recipe, "--raw", corpus.raw, "--out", shop.out, "--workers", 1)
    sets = read_sets(shop.out)
    assert {"train/svt", "train/svt-2", "val/held"} <= set(sets)
    assert sets["val/held"][0][1] == "café"


@pytest.mark.parametrize(
    "option",
    [
        ("--encoding", "klingon"),
        ("--encoding", "hex"),
        ("--remap", "x"),
        ("--columns", "1"),
        ("--format", "x"),
    ],
)
def test_a_bad_option_is_named(shop, option):
    listed(shop, "labels.txt", "a.png")
    assert option[0][2:] in shop.build("", *option, code=2)


def test_set_names_are_safe_and_stay_apart():
    wishes = ["a/b", "..", "CON", "nul.txt", "café", "数据", "标签", "x" * 300, "x" * 301, "<b>", " a. "]
    made = [names.safe(wish) for wish in wishes]
    assert made[0::4] == ["a-b", "cafe", names.safe("x" * 301)]
    assert len(set(made)) == len(wishes)
    assert all(name == names.safe(name) and name.isascii() and len(name) <= 64 for name in made)
    assert not {"..", "CON", "nul.txt"} & set(made)
