"""Large inputs in official layouts: words painted on windows of real photos, at realistic frequencies."""

import json
from collections import Counter
from functools import cache
from itertools import accumulate
from pathlib import Path
from random import Random

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from stcurate.adapters.base import read_part
from stcurate.engine import start_engine
from stcurate.store.folder import Folder

MJSYNTH = "mjsynth/mnt/ramdisk/max/90kDICT32px"
# name: photos or crops, and for photos their size, their words, and the height of a word's row
KINDS = {"dense": (1500, (1024, 768), 48, 48), "large": (100, (4096, 4096), 5, 128), "precut": (100_000,)}


@cache
def _photos(data):
    files = sorted([*data.glob("svt/img/*.jpg"), *data.glob("ic15-scenes/*/*.jpg")])
    return [cv2.imread(str(file)) for file in files[::2]]


@cache
def _vocabulary(data):
    """The real samples' words, commonest first, then MJSynth's lexicon; and Zipf weights for them."""
    parts = [read_part(Folder(data / source), source, "train") for source in ("iiit5k", "ic15")]
    counts = Counter(
        r.label.lower() for part in parts for r in part.records if r.label.isalnum() and r.label.isascii()
    )
    lexicon = (data / MJSYNTH / "lexicon.txt").read_text().split()
    Random(0).shuffle(lexicon)
    words = [word for word in dict.fromkeys([*dict(counts.most_common()), *lexicon]) if len(word) < 13]
    return words, list(accumulate(1 / (rank + 2) for rank in range(len(words))))


@cache
def _glyph(character, weight, gap):
    font = ImageFont.load_default(30)
    mask = Image.new("L", (round(font.getlength(character)) + 2 * weight, 40))
    ImageDraw.Draw(mask).text((weight, 1), character, font=font, fill=255, stroke_width=weight)
    return np.pad(np.asarray(mask), ((0, 0), (0, gap)))


def _word(data, rng, height, widest):
    """A text, and its mask with uneven spacing, slant and tilt."""
    words, weights = _vocabulary(data)
    text = rng.choice([str.lower, str.upper, str.title])(rng.choices(words, cum_weights=weights)[0])
    weight = rng.randrange(3)
    mask = np.hstack([_glyph(c, weight, rng.randrange(6)) for c in text])
    width = min(max(round(mask.shape[1] * height / 40 * rng.uniform(0.8, 1.3)), 8) + height // 4, widest)
    corners = np.float32([[0, 0], [width, 0], [width, height], [0, height]])
    moved = corners + np.float32([[rng.uniform(-0.14, 0.14) * height for _ in "xy"] for _ in range(4)])
    warp = cv2.getPerspectiveTransform(
        np.float32([[-3, 0], [mask.shape[1] + 3, 0], [mask.shape[1] + 3, 40], [-3, 40]]), moved
    )
    return text, cv2.warpPerspective(mask, warp, (width, height))


def _paint(area, mask, rng):
    low = 0 if area[::4, ::4].mean() > 128 else 150
    ink = np.full_like(area, [rng.randrange(low, low + 105) for _ in range(3)])
    share = mask.astype(np.float32) / 255
    area[:] = cv2.blendLinear(ink, np.ascontiguousarray(area), share, 1 - share)


def _window(data, rng, width, height):
    photo = rng.choice(_photos(data))
    scale = min(photo.shape[1] / width, photo.shape[0] / height, 1.5) * rng.uniform(0.7, 1)
    across, down = int(width * scale), int(height * scale)
    x, y = rng.randrange(photo.shape[1] - across + 1), rng.randrange(photo.shape[0] - down + 1)
    return cv2.resize(photo[y : y + down, x : x + across], (width, height))


def painted_word(data, rng, height):
    """A text, and a crop of it in OpenCV's order of colours."""
    text, mask = _word(data, rng, height, 330)
    crop = _window(data, rng, *mask.shape[::-1])
    _paint(crop, mask, rng)
    return text, crop


def _scenes(task):
    data, raw, kind, numbers = task
    _, (width, height), count, row = KINDS[kind]
    made = []
    for number in numbers:
        rng = Random(number)
        if kind == "large":  # sixteen photos, so that it has the detail of one this large
            photo = np.vstack(
                [np.hstack([_window(data, rng, 1024, 1024) for _ in range(4)]) for _ in range(4)]
            )
        else:
            photo = _window(data, rng, width, height)
        words = []
        for cell in rng.sample(range(height // row * 4), count):
            text, mask = _word(data, rng, rng.randrange(row // 2, row), width // 4)
            x, y = cell % 4 * width // 4 + rng.randrange(width // 4 - mask.shape[1] + 1), cell // 4 * row
            _paint(photo[y : y + mask.shape[0], x : x + mask.shape[1]], mask, rng)
            words.append(("." if rng.random() < 0.27 else text, x, y, *mask.shape[::-1]))
        cv2.imwrite(
            str(raw / f"textocr/train_images/{number:016x}.jpg"), photo, [cv2.IMWRITE_JPEG_QUALITY, 90]
        )
        made.append((f"{number:016x}", words))
    return made


def _crops(task):
    data, raw, _, numbers = task
    (raw / MJSYNTH / str(numbers[0]) / "1").mkdir(parents=True)
    made = []
    for number in numbers:
        text, crop = painted_word(data, Random(number), 31)
        made.append(name := f"./{numbers[0]}/1/{number}_{text}_0.jpg")
        cv2.imwrite(str(raw / MJSYNTH / name), crop, [cv2.IMWRITE_JPEG_QUALITY, 75])
    return made


def _textocr(photos, size):
    content = {"imgs": {}, "anns": {}, "imgToAnns": {}}
    for name, words in photos:
        content["imgs"][name] = {
            "id": name,
            "width": size[0],
            "height": size[1],
            "file_name": f"train/{name}.jpg",
        }
        content["imgToAnns"][name] = [f"{name}_{number}" for number in range(1, len(words) + 1)]
        for key, (text, x, y, w, h) in zip(content["imgToAnns"][name], words, strict=True):
            points = [x, y, x + w, y, x + w, y + h, x, y + h]
            word = {"id": key, "image_id": name, "utf8_string": text, "bbox": [x, y, w, h], "points": points}
            content["anns"][key] = word
    return json.dumps(content)


def make(data: Path, folder: Path, kind: str, times: int = 1) -> Path:
    """The raw folder of a workload, made once. Nine tenths are for training and the rest for validation."""
    raw, count = folder / f"{kind}-{times}x", KINDS[kind][0] * times
    if (raw / "recipe.toml").exists():
        return raw
    precut = kind == "precut"
    (raw / (MJSYNTH if precut else "textocr/train_images")).mkdir(parents=True)
    step = 500 if precut else 20
    tasks = [(data, raw, kind, range(start, start + step)) for start in range(0, count, step)]
    with start_engine() as engine:
        made = [item for items in engine.map(_crops if precut else _scenes, tasks) for item in items]
    for part, items in (("train", made[count // 10 :]), ("val", made[: count // 10])):
        if precut:
            (raw / MJSYNTH / f"annotation_{part}.txt").write_text("".join(f"{name} 0\n" for name in items))
        else:
            (raw / f"textocr/TextOCR_0.1_{part}.json").write_text(_textocr(items, KINDS[kind][1]))
    (raw / "recipe.toml").write_text(f'sources = ["{"mjsynth" if precut else "textocr"}"]\n')
    return raw


def _listed_crops(task):
    data, folder, words, numbers = task
    lines = []
    for number in numbers:
        rng = Random(number)
        texts, masks = zip(*(_word(data, rng, 32, 330) for _ in range(rng.randint(*words))), strict=True)
        mask = np.hstack([np.pad(mask, ((0, 0), (0, 8))) for mask in masks])
        _paint(crop := _window(data, rng, *mask.shape[::-1]), mask, rng)
        cv2.imwrite(str(folder / f"images/{number}.jpg"), crop)
        lines.append(f"images/{number}.jpg\t{' '.join(texts)}\n")
    return lines


def make_list(data: Path, folder: Path, kind: str, count: int) -> Path:
    """A user's own folder of "words" or of long "lines", made once. A tenth of it is a test set."""
    own = folder / f"{kind}-{count}" / "mine"
    if (own / "test.txt").exists():
        return own
    (own / "images").mkdir(parents=True, exist_ok=True)
    words = (1, 1) if kind == "words" else (6, 10)
    tasks = [(data, own, words, range(start, min(start + 100, count))) for start in range(0, count, 100)]
    with start_engine() as engine:
        lines = [line for made in engine.map(_listed_crops, tasks) for line in made]
    (own / "train.txt").write_text("".join(lines[count // 10 :]))
    (own / "test.txt").write_text("".join(lines[: count // 10]))
    return own
