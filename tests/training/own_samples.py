"""Small labelled sets with known families, to test and measure fine-tuning and the label audit."""

import string
from pathlib import Path
from random import Random
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from stcurate import images
from stcurate.adapters import iiit5k
from stcurate.store import lmdbs
from stcurate.store.folder import Folder


class OwnSample(NamedTuple):
    name: str
    image: bytes
    label: str
    family: str


def read_samples(data, kind):
    """`meters`, `manuscript` or `iiit5k` from the real samples in `data`, or 1,000 drawn `plates`."""
    if kind == "plates":
        return plates(1000)
    if kind == "iiit5k":
        records = iiit5k.read(Folder(data / kind), "test").records
        return [
            OwnSample(Path(r.image).name, (data / kind / r.image).read_bytes(), r.label, r.image)
            for r in records
        ]
    folder = data / "own" / kind
    rows = [line.split("\t") for line in (folder / "labels.tsv").read_text(encoding="utf-8").splitlines()]
    if kind == "meters":  # the name before .rf. is the photo
        rows = [[name, label, name.partition(".rf.")[0]] for name, label in rows]
    else:
        del rows[0]  # the header
    return [OwnSample(name, (folder / name).read_bytes(), label, family) for name, label, family in rows]


def plates(count, seed=0):
    """Number plates with a country's band and a separator, neither of which is in the label."""
    rng = Random(f"plates {seed}")
    return [OwnSample(f"{number}.jpg", *_plate(rng), str(number)) for number in range(count)]


def _plate(rng):
    pattern = rng.choice(["AA00 AAA", "AAA 0000", "AA 000 AA"])
    kinds = {"A": string.ascii_uppercase, "0": string.digits, " ": rng.choice(" -.")}
    text = "".join(rng.choice(kinds[kind]) for kind in pattern)
    font = ImageFont.load_default(44)
    width, height = int(font.getlength(text)) + 60, 68
    plate = Image.new("RGB", (width, height), rng.choice([(235, 235, 230), (240, 200, 40)]))
    pen = ImageDraw.Draw(plate)
    pen.rectangle((0, 0, 34, height), fill=(20, 50, 160))
    pen.text((4, 40), rng.choice(["GB", "F", "D", "NL"]), "white", ImageFont.load_default(20))
    pen.text((44, 33), text, (20, 20, 20), font, anchor="lm", stroke_width=rng.choice([1, 1.5]))
    pen.rectangle((0, 0, width - 1, height - 1), outline="black", width=2)
    for _ in range(rng.randint(0, 5)):  # dirt and screws
        x, y = rng.uniform(0, width), rng.uniform(0, height)
        pen.ellipse((x, y, x + rng.uniform(2, 7), y + rng.uniform(2, 7)), fill=(90, 80, 70))

    noise = np.random.default_rng(rng.getrandbits(32))
    corners = np.float32([[0, 0], [width, 0], [width, height], [0, height]])
    warp = cv2.getPerspectiveTransform(corners, corners + np.float32(noise.uniform(1, 15, (4, 2))))
    border = [rng.randrange(200)] * 3
    pixels = cv2.warpPerspective(np.asarray(plate), warp, (width + 16, height + 16), borderValue=border)
    rows = rng.randint(24, 48)
    pixels = cv2.resize(pixels, (int(rows * rng.uniform(3.2, 4.4)), rows), interpolation=cv2.INTER_AREA)
    pixels = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.3, 1))
    pixels = pixels * rng.uniform(0.4, 1) + noise.normal(0, rng.uniform(2, 9), pixels.shape)
    jpeg = images.encode_jpeg(pixels.clip(0, 255).astype(np.uint8), rng.randint(35, 85))
    return jpeg, "".join(filter(str.isalnum, text))


def with_typos(samples, share, seed=0):
    """Change one letter or digit in a share of the labels. Return the samples, and the changed positions."""
    rng = Random(f"typos {seed}")
    alphabet = sorted({c for sample in samples for c in sample.label if c.isascii() and c.isalnum()})
    able = [at for at, sample in enumerate(samples) if set(sample.label) & set(alphabet)]
    changed, samples = set(rng.sample(able, round(share * len(samples)))), list(samples)
    for at in sorted(changed):
        label = samples[at].label
        place = rng.choice([place for place, character in enumerate(label) if character in alphabet])
        wrong = rng.choice([c for c in alphabet if c.lower() != label[place].lower()])
        samples[at] = samples[at]._replace(label=label[:place] + wrong + label[place + 1 :])
    return samples, changed


def split_families(samples, share, seed=0):
    """Return the samples of most families, and those of a random share of the families."""
    families = sorted({sample.family for sample in samples})
    unseen = set(Random(f"families {seed}").sample(families, round(share * len(families))))
    return [s for s in samples if s.family not in unseen], [s for s in samples if s.family in unseen]


def write_lmdb(path, samples):
    lmdbs.write(path, [sample.image for sample in samples], [sample.label for sample in samples])
    return path


def write_folder(folder, samples, *, groups=False):
    """Write the images and a `labels.tsv`, as a user would have them. `groups` states the families."""
    folder.mkdir(parents=True)
    rows = [["image", "label", "group"], *([s.name, s.label, s.family] for s in samples)]
    lines = ("\t".join(row if groups else row[:2]) + "\n" for row in rows)
    (folder / "labels.tsv").write_text("".join(lines), encoding="utf-8")
    for sample in samples:
        (folder / sample.name).write_bytes(sample.image)
    return folder
