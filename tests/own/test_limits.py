"""Input past a limit is refused, or counted as dropped. Large files here are holes, which take no space."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stcurate import limits


def grown(file, size):
    with file.open("ab") as stream:
        stream.truncate(size)
    return file


def test_images_paths_and_outlines_past_their_limits_are_counted_drops(shop):
    shop.images("a.png", "b.png")
    grown(shop / "b.png", limits.MAX_IMAGE_BYTES + 1)  # which would still decode
    corners = [[1, 1], [90, 1], [90, 30], [1, 30]]
    many = corners * (limits.MAX_POINTS // 4 + 1)
    rows = [("a.png", corners), ("a.png", many), ("b.png", corners), ("./" * 1024 + "a.png", corners)]
    lines = (f"{image}\t{json.dumps([{'transcription': 'A', 'points': points}])}" for image, points in rows)
    shop.put("labels.txt", "\n".join(lines))
    assert shop.build()["reason"].fillna("").tolist() == ["", "bad_box", "image_unreadable", "image_missing"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#" * (limits.MAX_SETTINGS_BYTES + 1), "over 1,048,576 bytes"),
        ("a = " + "[" * 5000, "nested too deeply"),
        ("a." * 1000 + "a = 1", "nested too deeply"),
        ('extends = "0.toml"', "over 16 recipes"),
    ],
    ids=["bytes", "arrays", "keys", "extends"],
)
def test_a_recipe_past_a_limit(shop, cli, text, message):
    for number in range(limits.MAX_EXTENDS + 1):
        shop.put(f"{number}.toml", f'extends = "{number + 1}.toml"')
    assert message in cli("build", "--recipe", shop.put("r.toml", text), "--workers", 1, code=2).err


def test_xml_past_the_limit_is_not_parsed(shop, cli):
    grown(shop.put("svt/train.xml", "<tagset>"), limits.MAX_XML_BYTES + 1)
    recipe = shop.put("r.toml", 'sources = ["svt"]')
    said = cli("build", "--recipe", recipe, "--raw", shop.path, "--dry-run", "--workers", 1, code=2)
    assert "train.xml: over 268,435,456 bytes" in said.err


def test_a_parquet_row_group_past_the_limit_is_not_unpacked(shop, monkeypatch):
    pq.write_table(pa.table({"image": [bytes(2000)], "label": ["A"]}), shop / "a.parquet")
    monkeypatch.setattr("stcurate.formats.parquet_rows.MAX_UNPACKED_BYTES", 1000)
    assert "a row group has over 1,000 bytes" in shop.build(code=2)


def test_a_lock_past_a_limit(shop, cli):
    shop.images("a.png")
    shop.put("labels.txt", "a.png\tONE")
    shop.build()
    lock = shop.put("lock.json", '{"a":' * 5000)
    assert "not a lock" in cli("check", shop.out, "--lock", lock, code=2).err
    grown(lock, limits.MAX_LOCK_BYTES + 1)
    assert "so it is no lock" in cli("check", shop.out, "--lock", lock, code=2).err
