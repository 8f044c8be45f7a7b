"""Samples as one PNG file, for a machine with no browser."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from stcurate.errors import StcurateError
from stcurate.images import Pixels
from stcurate.report import pictures
from stcurate.review.view.browse import Browser
from stcurate.store import files
from stcurate.store.sample_table import Sample

_MARK = "Software", "stcurate view"
_COLUMNS, _CELL = 8, (180, 108)
_INK, _SOFT, _WASH, _MARKED = "#1b2230", "#5d6778", "#f4f6f9", "#ffe600"


def check_destination(file: Path) -> None:
    """Refuse a file that is no PNG, or that exists and is not an earlier sheet."""
    if file.suffix.lower() != ".png":
        raise StcurateError(f"{file}: a sheet is a PNG file. End its name with .png.")
    files.refuse_foreign(file, "a sheet", lambda head: "\0".join(_MARK).encode() in head)


def write_grid(file: Path, browser: Browser, samples: Sequence[Sample]) -> None:
    """Draw numbered crops with their labels."""
    width, height = _CELL
    columns = min(len(samples), _COLUMNS)
    sheet = Image.new("RGB", (columns * width + 10, math.ceil(len(samples) / columns) * height + 10), "white")
    for number, sample in enumerate(samples):
        tile = _tile(browser.crop(sample), sample, f"{number + 1} · ", width - 10, 60)
        sheet.paste(tile, (10 + number % columns * width, 10 + number // columns * height))
    _save(sheet, file)


def write_sample(file: Path, browser: Browser, sample: Sample) -> None:
    """Draw the crop, and under it its photo with the outline."""
    tile = _tile(browser.crop(sample), sample, "", 1000, 140)
    photo = browser.photo(sample) if sample.polygon else None
    shown = Image.new("RGB", (0, 0))
    if photo is not None:
        shown = Image.fromarray(pictures.fitted(photo, 1000, 1000))
        corners = pictures.points(sample.polygon or ()) * shown.width / photo.shape[1]
        outline = [*corners.ravel().tolist(), *corners[:1].ravel().tolist()]
        for colour, width in (("black", 7), (_MARKED, 3)):  # one of the two shows on any ground
            ImageDraw.Draw(shown).line(outline, colour, width)
    sheet = Image.new("RGB", (tile.width + 20, tile.height + shown.height + 30), "white")
    sheet.paste(tile, (10, 10))
    sheet.paste(shown, ((sheet.width - shown.width) // 2, tile.height + 20))
    _save(sheet, file)


def _tile(crop: Pixels | None, sample: Sample, prefix: str, width: int, height: int) -> Image.Image:
    tile = Image.new("RGB", (width, height + 40), "white")
    tile.paste(_WASH, (0, 0, width, height))
    if crop is not None:
        picture = Image.fromarray(pictures.fitted(crop, width - 6, height - 6, enlarge=True))
        tile.paste(picture, ((width - picture.width) // 2, (height - picture.height) // 2))
    label = " ".join(sample.text[:120].splitlines())
    draw = ImageDraw.Draw(tile)
    draw.text((2, height + 2), label, _INK, _font(14))
    draw.text((2, height + 22), prefix + (sample.reason or sample.place), _SOFT, _font(11))
    return tile


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Load a common system font if there is one, since Pillow's own has only ASCII."""
    for name in ("DejaVuSans.ttf", "Arial.ttf"):
        with suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)


def _save(sheet: Image.Image, file: Path) -> None:
    mark = PngImagePlugin.PngInfo()
    mark.add_text(*_MARK)
    file.parent.mkdir(parents=True, exist_ok=True)
    with files.replacing(file) as draft:
        sheet.save(draft, "PNG", pnginfo=mark)
