"""Readable words on varied backgrounds, drawn with the font that comes with Pillow."""

from collections.abc import Sequence
from functools import cache
from random import Random
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]

_NUMBER_SHARE = 0.12  # of random texts
_BOLD_SHARE = 0.4
_LIGHT_SHARE = 0.6  # dark letters on a light background

WORDS = """
    airport avenue bakery bank bar beach bicycle books bridge burger bus cafe camera castle centre church
    cinema city clinic club coffee college corner dance deli dental diner east entrance exit express farm
    fashion ferry fish flowers food fresh fruit gallery garage garden gate gifts grand green grill guitar
    hall harbour health high home hotel house island jazz juice king kitchen lane laundry library market
    metro mill motel museum music news north office open organic palace park parking pharmacy pizza plaza
    police post queen quick rail repair river road royal sale salon school service shoes shop south sport
    square station stop store street studio sushi taxi tea theatre ticket tower town toys travel union
    valley video village water welcome west wine yard yoga zebra zone zoo
""".split()  # noqa: SIM905


class DrawnWord(NamedTuple):
    """A word on a drawn photo, with its box."""

    text: str
    x: int
    y: int
    width: int
    height: int

    @property
    def quad(self) -> list[int]:
        """Return the corners, clockwise from the top left."""
        right, bottom = self.x + self.width, self.y + self.height
        return [self.x, self.y, right, self.y, right, bottom, self.x, bottom]


def random_text(rng: Random) -> str:
    if rng.random() < _NUMBER_SHARE:
        return str(rng.randrange(100, 20_000))
    return rng.choice([str.upper, str.upper, str.title, str.lower])(rng.choice(WORDS))


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def _colour(rng: Random, light: bool) -> Colour:
    low, high = (150, 256) if light else (0, 100)
    return rng.randrange(low, high), rng.randrange(low, high), rng.randrange(low, high)


def _background(rng: Random, size: tuple[int, int], light: bool) -> Image.Image:
    patches = np.array([[_colour(rng, light) for _ in range(4)] for _ in range(3)], dtype=np.uint8)
    return Image.fromarray(patches).resize(size, Image.Resampling.BILINEAR)


def draw_word(text: str, rng: Random) -> Image.Image:
    """Draw a crop of `text`. Spacing, baseline, slant and weight vary, so no two drawings are copies."""
    size = rng.randrange(22, 34)
    font = _font(size)
    mask = Image.new("L", (size * (2 * len(text) + 4), size * 3))
    draw = ImageDraw.Draw(mask)
    x = float(size)
    bold = rng.random() < _BOLD_SHARE
    gap = rng.uniform(0, 0.12)
    for character in text:
        y = size + rng.uniform(-0.07, 0.07) * size
        if character == "É":  # the font has only its two parts
            character = "E"
            draw.text((x + size / 8, y - size / 5), "´", font=font, fill=255, stroke_width=int(bold))
        draw.text((x, y), character, font=font, fill=255, stroke_width=int(bold))
        x += font.getlength(character) + bold + size * (gap + rng.uniform(0, 0.16))
    slant, tilt = rng.uniform(-0.2, 0.2), rng.uniform(-0.15, 0.15) * size / x
    shear = (1, slant, -slant * 1.5 * size, tilt, 1, 0)
    mask = mask.transform(
        (int(x) + size, mask.height), Image.Transform.AFFINE, shear, Image.Resampling.BILINEAR
    )
    left, top, right, bottom = mask.getbbox() or (0, 0, size, size)
    pad = [rng.randrange(2, 6) for _ in range(4)]
    mask = mask.crop((left - pad[0], top - pad[1], right + pad[2], bottom + pad[3]))
    light = rng.random() < _LIGHT_SHARE
    crop = _background(rng, mask.size, light)
    crop.paste(_colour(rng, not light), mask=mask)
    return crop


def draw_scene(
    texts: Sequence[str], rng: Random, *, vertical: Sequence[str] = ()
) -> tuple[Image.Image, list[DrawnWord]]:
    """Draw a photo with the texts one under another, and below them the `vertical` ones on their side."""
    crops = [draw_word(text, rng) for text in texts]
    crops += [draw_word(text, rng).transpose(Image.Transpose.ROTATE_90) for text in vertical]
    width = max((crop.width for crop in crops), default=0) + 240
    height = sum(crop.height + 24 for crop in crops) + 48
    photo = _background(rng, (width, height), rng.random() < 0.5)
    words, y = [], 24
    for text, crop in zip([*texts, *vertical], crops, strict=True):
        x = rng.randrange(8, width - crop.width - 8)
        photo.paste(crop, (x, y))
        words.append(DrawnWord(text, x, y, crop.width, crop.height))
        y += crop.height + rng.randrange(12, 25)
    return photo, words
