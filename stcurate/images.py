"""Bytes to pixels and back. Formats are told by content, and an image decodes whole or not at all."""

import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image

from stcurate.limits import MAX_PIXELS

Pixels = NDArray[np.uint8]  # rows × columns × RGB; or rows × columns, where a function says grey

FORMATS = ("JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP", "PPM")
SUFFIXES = (".jpg", ".jpeg", ".png", ".gif", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".jfif")
_ORIENTATION = 0x0112  # the EXIF tag; 1 is upright, and 5 to 8 swap width and height
_START_OF_SCAN = 0xDA  # the JPEG marker that ends the header
_SMALL_FILE = 4096  # bytes, which are searched sooner than their header is walked
_SIGNS_OF_DAMAGE = ("premature end", "bad huffman", "instead of rst")  # in libjpeg's warnings
_WHITE_LEVELS = (1, 255, 1023, 4095, 65535)  # of float, 8-, 10-, 12- and 16-bit images
_LIGHT_INK = 160  # the mean grey level from which text on nothing gets a black background


class UnreadableImageError(Exception):
    """Bytes that are not a whole image."""


class Decoded(NamedTuple):
    pixels: Pixels
    portable: bool  # every trainer, with Pillow or OpenCV, gets these pixels from the same bytes


class Header(NamedTuple):
    stored_size: tuple[int, int]
    upright_size: tuple[int, int]
    turned: bool  # its EXIF orientation turns or mirrors it


class PixelBuffer:
    """Memory that serves one photo after another. Fresh pages would add a tenth to decoding a large one."""

    def __init__(self) -> None:
        self.memory: Pixels = np.empty(0, np.uint8)

    def at_least(self, size: int) -> Pixels:
        if size > len(self.memory):
            self.memory = np.empty(size, np.uint8)
        return self.memory


def decode(
    data: bytes, *, upright: bool = True, grey: bool = False, buffer: PixelBuffer | None = None
) -> Decoded:
    """Decode an image, on a background where it is transparent. `upright` applies its EXIF turn.

    With a `buffer`, the pixels last only until it is used again.
    """
    pixels = _plain_jpeg(data, grey, buffer) if data[:2] == b"\xff\xd8" else None
    if pixels is not None and not _has_exif(data):
        return Decoded(pixels, True)
    with _opened(data) as image:
        portable = True
        if pixels is None:
            pixels, portable = _flattened(image, grey)
        turn = _orientation(image)
    return Decoded(_turned(pixels, turn) if upright else pixels, portable and turn == 1)


def from_pillow(image: Image.Image, *, grey: bool = False) -> Pixels:
    """Return the pixels of a Pillow image as `decode` would: upright, and on a background."""
    if not (image.width and image.height):
        raise UnreadableImageError("it has no pixels")
    try:
        return _turned(_flattened(image, grey)[0], _orientation(image))
    except OSError as error:  # Pillow decodes a file only now
        raise UnreadableImageError(str(error)) from None


def size(data: bytes, *, upright: bool = True) -> tuple[int, int]:
    """Read width and height from the header alone."""
    header = read_header(data)
    return header.upright_size if upright else header.stored_size


def read_header(data: bytes | io.BufferedReader) -> Header:
    """Read an image's sizes. Of an open file, no more than its header is read."""
    with _opened(data) as image:
        turn = _orientation(image)
        return Header(image.size, (image.height, image.width) if turn > 4 else image.size, turn != 1)


def encode_jpeg(pixels: Pixels, quality: int) -> bytes:
    """Encode RGB pixels as a JPEG without chroma subsampling."""
    data: bytes = simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), quality, "RGB", "444")
    return data


def encode_png(pixels: Pixels) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def _plain_jpeg(data: bytes, grey: bool, buffer: PixelBuffer | None) -> Pixels | None:
    """Decode quickly with libjpeg-turbo. Returns None for CMYK, and for files that it only warns about."""
    try:
        height, width, space, _ = simplejpeg.decode_jpeg_header(data)
        _check_size(width, height)
        if space in ("CMYK", "YCCK"):
            return None
        memory = buffer.at_least(3 * width * height) if buffer else None
        pixels: Pixels = simplejpeg.decode_jpeg(data, "GRAY" if grey else "RGB", buffer=memory)
    except (ValueError, KeyError) as error:  # KeyError: a subsampling that simplejpeg has no name for
        # Pillow would fill the rest of a damaged scan with grey, and say nothing.
        if any(sign in str(error).lower() for sign in _SIGNS_OF_DAMAGE):
            raise UnreadableImageError(str(error)) from None
        return None
    return pixels[..., 0] if grey else pixels


def _has_exif(jpeg: bytes) -> bool:
    if len(jpeg) < _SMALL_FILE and b"Exif" not in jpeg:
        return False
    at = 2
    while jpeg[at] == 0xFF and 0xC0 <= jpeg[at + 1] < 0xFF:  # from one header segment to the next
        if jpeg[at + 1] == _START_OF_SCAN:
            return False
        if jpeg.startswith(b"Exif", at + 4):
            return True
        at += 2 + (jpeg[at + 2] << 8 | jpeg[at + 3])
        if at + 4 > len(jpeg):
            break
    return True  # an odd layout, which Pillow will sort out


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableImageError(f"{width}×{height} is over the limit of {MAX_PIXELS:,} pixels")


@contextmanager
def _opened(data: bytes | io.BufferedReader) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(action="ignore"):  # of large images and odd metadata
            image = Image.open(
                data if isinstance(data, io.BufferedReader) else io.BytesIO(data), formats=FORMATS
            )
            _check_size(*image.size)
            yield image
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise UnreadableImageError(str(error)) from None


def _orientation(image: Image.Image) -> int:
    # Pillow turns a TIFF by itself, and would decode a whole PNG in search of a tag.
    if "exif" not in image.info:
        return 1
    try:
        turn = image.getexif().get(_ORIENTATION, 1)
    except (SyntaxError, ValueError, TypeError, struct.error):  # broken metadata on sound pixels
        return 1
    return int(turn) if turn in range(1, 9) else 1


def _turned(pixels: Pixels, turn: int) -> Pixels:
    if turn > 4:
        pixels = pixels.swapaxes(0, 1)
    if turn in (3, 4, 7, 8):
        pixels = pixels[::-1]
    if turn in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return np.ascontiguousarray(pixels)


def _flattened(image: Image.Image, grey: bool) -> tuple[Pixels, bool]:
    """Return 8-bit pixels without transparency, and whether the file is portable as it is."""
    portable = image.format in ("JPEG", "PNG", "BMP") and image.mode in ("1", "L", "LA", "P", "RGB", "RGBA")
    if image.format == "PNG" and any(";16" in str(arguments) for *_, arguments in getattr(image, "tile", ())):
        portable = False
    if image.mode[0] in "IF":  # converting would clip these, and they may not use all their bits
        deep = np.asarray(image, dtype=np.float32)
        white = next((top for top in _WHITE_LEVELS if deep.max() <= top), deep.max())
        image = Image.fromarray((np.nan_to_num(deep / white).clip(0, 1) * 255).round().astype(np.uint8))
    elif image.has_transparency_data:
        image = image.convert("RGBA")
        alpha = np.asarray(image.getchannel("A"))
        if alpha.min() < 255:
            ink = np.average(np.asarray(image.convert("L")), weights=alpha) if alpha.any() else 0
            background = Image.new("RGBA", image.size, "white" if ink < _LIGHT_INK else "black")
            image, portable = Image.alpha_composite(background, image), False
    mode = "L" if grey else "RGB"
    return np.asarray(image if image.mode == mode else image.convert(mode)), portable
