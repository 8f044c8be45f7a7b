"""Drawn LMDBs and ways to spoil them, for the trainer's tests and benchmarks."""

import shutil
import string
from random import Random

import cv2
import numpy as np
import pytest

from stcurate import images
from stcurate.drawn.lettering import draw_word, random_text
from stcurate.store import lmdbs


def texts(count, seed=0):
    rng = Random(f"texts {seed}")
    return [random_text(rng) for _ in range(count)]


def random_strings(count, seed=0, alphabets=(string.ascii_lowercase, string.ascii_uppercase), lengths=(3, 8)):
    rng = Random(f"strings {seed}")
    return ["".join(rng.choices(rng.choice(alphabets), k=rng.randint(*lengths))) for _ in range(count)]


def drawn(labels, seed=0):
    rng = Random(f"drawn {seed}")
    return [images.encode_jpeg(np.asarray(draw_word(label, rng)), 90) for label in labels]


def drawn_in_any_script(labels, seed=0):
    """With OpenCV's fonts, which the probe's warm-up never sees."""
    pytest.importorskip("cv2", minversion="5")
    rng, crops = Random(seed), []
    for label in labels:
        canvas = np.full((64, 60 + 40 * len(label), 3), rng.randrange(150, 256), np.uint8)
        ink, size = [rng.randrange(100) for _ in range(3)], rng.randrange(24, 32)
        (end, _), _ = cv2.putText(
            canvas, label, (8, 42), ink, cv2.FontFace("sans"), size, rng.choice([400, 700])
        )
        crop = canvas[
            rng.randrange(8, 14) : rng.randrange(50, 56), rng.randrange(6) : end + rng.randrange(2, 8)
        ]
        crops.append(images.encode_jpeg(crop, 90))
    return crops


def drawn_in_strokes(labels, seed=0):
    """Each character as five fixed random strokes: a stand-in for Chinese, which no font here has."""
    rng, crops = Random(seed), []
    for label in labels:
        canvas = np.full((36, 30 * len(label) + 6, 3), rng.randrange(150, 256), np.uint8)
        for place, character in enumerate(label):
            strokes = np.random.default_rng(ord(character)).integers(3, 27, (5, 2, 2))
            moved = strokes + np.array([30 * place + rng.randrange(6), rng.randrange(6)])
            cv2.polylines(canvas, list(moved.astype(np.int32)), False, (40, 40, 40), 2, cv2.LINE_AA)
        crops.append(images.encode_jpeg(canvas, 90))
    return crops


def write(path, labels, crops=None, *, labelled=True):
    lmdbs.write(path, crops or drawn(labels, seed=path.parts[-2:]), labels if labelled else None)
    return path


def read(path):
    with lmdbs.Reader(path) as reader:
        indices = range(1, len(reader) + 1)
        return [reader.label(index) for index in indices], [reader.image(index) for index in indices]


def _repainted(change):
    return lambda labels, crops, _: (
        labels,
        [images.encode_jpeg(change(images.decode(c).pixels), 95) for c in crops],
    )


def _partly_shuffled(labels, crops, rng):
    places = rng.sample(range(len(labels)), len(labels) * 3 // 10)
    moved = dict(zip(places, places[1:] + places[:1], strict=True))
    return [labels[moved.get(place, place)] for place in range(len(labels))], crops


FAULTS = {
    "shuffled": lambda labels, crops, rng: (rng.sample(labels, len(labels)), crops),
    "shifted": lambda labels, crops, _: (labels[1:] + labels[:1], crops),
    "30% shuffled": _partly_shuffled,
    "blank": _repainted(lambda pixels: np.full_like(pixels, 255)),
    "upside down": _repainted(lambda pixels: pixels[::-1, ::-1]),
    "mirrored": _repainted(lambda pixels: pixels[:, ::-1]),
}


def spoil(path, fault, seed=0):
    labels, crops = FAULTS[fault](*read(path), Random(f"spoil {seed}"))
    shutil.rmtree(path)
    write(path, labels, crops)


def tiny(*settings):
    """Options of `train` for a run of a second or less."""
    pairs = ["scale=0.0625", "batch=4", "steps=2", *settings]
    return [word for pair in pairs for word in ("--set", pair)]
