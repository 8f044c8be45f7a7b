"""Every format, whole and then damaged: a build stops, or stores each label with its own pixels."""

import os
import shutil
from itertools import product
from random import Random

import numpy as np
import pytest
from label_writers import FORMATS, dataset
from PIL import Image
from support import opened, read_sets

from stcurate.errors import StcurateError
from stcurate.formats import known

TEXTS = [
    "MAPLE",
    "two words",
    "007",
    "café",
    "a,b",
    "R&D <1>",
    "1,250",
    "No. 5",
    "中文",
    "x",
    "12 Elm St",
    "it's",
]
COLOURS = list(product((20, 120, 220), repeat=3))
STRAY_LINES = ["checked by Ann", "1,2,3", "}", "10,5,90,5,90,25,10,25", "x.png", "<b>"]
SEEDS = range(int(os.environ.get("STCURATE_FUZZ_EXAMPLES", 12)))


def put(shop, files, folder=""):
    for name, content in files.items():
        shop.put(folder + name, content)


def test_the_writers_cover_every_format():
    named = {name.partition(":")[0] for name in FORMATS}
    assert {one.name for one in known.FORMATS} - named == {"mjsynth", "names"}  # see test_own_misreads.py


@pytest.mark.parametrize("name", FORMATS)
def test_a_build_stores_each_label_with_its_pixels(shop, name):
    files, colours = dataset(name, Random(name), TEXTS[:8], COLOURS)
    put(shop, files)
    shop.build("", "--set", "match.duplicates=false", "--set", "split.val=0")
    [samples] = read_sets(shop.out).values()
    assert sorted(label for _, label in samples) == sorted(colours)
    for image, label in samples:
        assert np.abs(np.asarray(opened(image).convert("RGB"), int) - colours[label]).max() < 8
    assert "not read" not in shop.said.out
    assert len(shop.labels(format=name.partition(":")[0])) == len(colours)


def lose_an_image(rng, folder):
    rng.choice(sorted(folder.glob("images/*.png"))).unlink()


def lose_all_images(rng, folder):
    for image in folder.glob("images/*.png"):
        image.unlink()


def label_files(folder):
    files = (file for file in sorted(folder.rglob("*.*")) if "batch2" not in file.relative_to(folder).parts)
    return [file for file in files if file.suffix != ".png"]


def lose_a_label_file(rng, folder):
    rng.choice(label_files(folder)).unlink()


def add_a_stray_line(rng, folder):
    file = rng.choice(label_files(folder))
    lines = file.read_bytes().split(b"\n")
    lines.insert(rng.randint(0, len(lines)), rng.choice(STRAY_LINES).encode())
    file.write_bytes(b"\n".join(lines))


def lose_a_line(rng, folder):
    file = rng.choice(label_files(folder))
    lines = file.read_bytes().split(b"\n")
    del lines[rng.randrange(len(lines))]
    file.write_bytes(b"\n".join(lines))


def stored(parts):
    """Each label whose image exists, with the pixels that a build would cut for it."""
    for part in parts:
        for record in part.annotations.records:
            if record.label and (file := part.root / record.image).is_file():
                image = Image.open(file)
                if record.polygon:
                    xs, ys = record.polygon[::2], record.polygon[1::2]
                    image = image.crop([round(side) for side in (min(xs), min(ys), max(xs), max(ys))])
                yield record.label, {colour for _, colour in image.getcolors()}


@pytest.mark.parametrize("name", FORMATS)
def test_a_damaged_dataset_never_gives_a_label_other_pixels(shop, name):
    """`batch2` lies inside another dataset, often of another format, whose images have the same names."""
    read = 0
    for seed in SEEDS:
        rng = Random(f"{name} {seed}")
        shutil.rmtree(shop.path)
        texts, colours = rng.sample(TEXTS, 12), rng.sample(COLOURS, 12)
        outer, right = dataset(rng.choice([name, rng.choice(list(FORMATS))]), rng, texts[:6], colours[:6])
        inner, inner_right = dataset(name, rng, texts[6:], colours[6:])
        put(shop, outer)
        put(shop, inner, "batch2/")
        damages = [lose_an_image, lose_all_images, lose_a_label_file, add_a_stray_line, lose_a_line]
        damage = damages[seed % len(damages)]
        damage(rng, shop.path if damage is not lose_a_label_file and rng.random() < 0.3 else shop / "batch2")
        for path in ("", "batch2"):
            try:
                parts = shop.parts(path)
            except StcurateError:
                continue
            for label, pixels in stored(parts):
                assert pixels == {(right | inner_right).get(label)}, (seed, damage.__name__, path, label)
                read += 1
    assert read > len(SEEDS)
