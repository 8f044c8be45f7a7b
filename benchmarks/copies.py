"""Copies of real crops, changed as they are when one dataset borrows from another."""

import io
import string
from pathlib import Path
from random import Random

from PIL import Image

MARGIN = 0.15  # of the height, in or out, on each side


def from_crop(crop: Image.Image, rng: Random) -> tuple[Image.Image, Image.Image]:
    """Two boxes around a pre-cut word. With no surroundings to add, each side is trimmed on one of them."""
    moves = [rng.uniform(-MARGIN, MARGIN) for _ in range(4)]
    height = crop.height / (1 + max(moves[1], 0) + max(moves[3], 0))
    trims = [min(round(abs(move) * height), crop.width // 4) for move in moves]

    def trimmed(sign: int) -> Image.Image:
        left, top, right, bottom = (trim * (move * sign > 0) for trim, move in zip(trims, moves, strict=True))
        return crop.crop((left, top, crop.width - right, crop.height - bottom))

    return trimmed(1), trimmed(-1)


def from_scene(photo: Image.Image, box: list[float], rng: Random) -> tuple[Image.Image, Image.Image]:
    """A word's own box, and another annotator's."""
    reach = min(MARGIN * (box[3] - box[1]), (box[2] - box[0]) / 4)
    moved = [side + rng.uniform(-reach, reach) for side in box]
    first, second = (
        photo.crop([min(max(round(side), 0), end) for side, end in zip(sides, photo.size * 2, strict=True)])
        for sides in (box, moved)
    )
    return first, second


def degraded(crop: Image.Image, rng: Random) -> bytes:
    """Half are rescaled by 0.5 to 2, 30% turned grey, and 70% saved as JPEG of quality 50 to 95."""
    if rng.random() < 0.5:
        scale = 2 ** rng.uniform(-1, 1)
        size = max(round(crop.width * scale), 4), max(round(crop.height * scale), 4)
        crop = crop.resize(size, rng.choice([Image.BILINEAR, Image.BICUBIC, Image.LANCZOS]))
    if rng.random() < 0.3:
        crop = crop.convert("L")
    return encoded(crop, "JPEG", quality=rng.randint(50, 95)) if rng.random() < 0.7 else encoded(crop)


def encoded(crop: Image.Image, kind: str = "PNG", **options: int) -> bytes:
    file = io.BytesIO()
    crop.save(file, kind, compress_level=1, **options)
    return file.getvalue()


def relabelled(label: str, rng: Random) -> str:
    """The same label, or one that differs in case, in punctuation or in one character."""
    at = rng.randrange(len(label))
    typo = label[:at] + rng.choice(string.ascii_lowercase) + label[at + 1 :]
    return rng.choice([label, label.swapcase(), label + ".", typo])


def write_list(folder: Path, samples: list[tuple[bytes, str]]) -> Path:
    """Numbered images and their tab-separated list, named after the folder."""
    folder.mkdir(parents=True)
    lines = []
    for number, (image, label) in enumerate(samples):
        name = f"{number}.{'png' if image.startswith(bytes([0x89])) else 'jpg'}"
        (folder / name).write_bytes(image)
        lines.append(f"{name}\t{label}\n")
    (listing := folder / f"{folder.name}.tsv").write_text("".join(lines), encoding="utf-8")
    return listing
