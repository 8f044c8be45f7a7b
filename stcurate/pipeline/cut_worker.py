"""The work on pixels: decode each image of a shard once, then crop, encode and fingerprint its words.

A shard is a pure function from paths to files, so any engine can run it anywhere that sees the same paths.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from stcurate import images
from stcurate.images import Pixels
from stcurate.limits import MAX_PIXELS
from stcurate.matching.fingerprints import fingerprint_crop, fingerprint_photo
from stcurate.pipeline import geometry
from stcurate.pipeline.cache.packs import ENTRY, FAULTS, Entries, write_pack
from stcurate.recipe import Crop
from stcurate.store.containers import MISSING, Container, open_images

_SOUND, _BAD_BOX, _MISSING, _UNREADABLE = range(len(FAULTS))
_WHOLE = [0, 0, 0, 0]  # the box of a pre-cut crop


@dataclass
class Shard:
    root: str
    container: Container
    upright: bool
    crop: Crop
    names: list[bytes]  # for each crop; those of one image stand together
    keys: NDArray[np.uint64]
    boxes: geometry.Boxes
    quads: NDArray[np.float32] | None  # when rectifying
    pack: Path | None  # where the crops go; None to measure them from image headers alone


def run_shard(shard: Shard) -> Entries:
    entries = np.zeros(len(shard.keys), ENTRY)
    entries["key"] = shard.keys
    if shard.pack is None:
        _measure(shard, entries)
    else:
        write_pack(shard.pack, entries, _crops(shard, entries))
    return entries


def _images(shard: Shard, entries: Entries) -> Iterator[tuple[bytes, range]]:
    """The bytes of each image that exists, and which crops are its."""
    container, start = open_images(shard.root, shard.container), 0
    stamps: list[int] = []
    for name, same in groupby(shard.names):
        span = range(start, start := start + len(list(same)))
        data, stamp = container.read(name)
        stamps += [stamp] * len(span)
        if stamp != MISSING:
            yield data, span
    entries["stamp"] = stamps
    entries["fault"][entries["stamp"] == MISSING] = _MISSING


def _measure(shard: Shard, entries: Entries) -> None:
    for data, span in _images(shard, entries):
        try:
            width, height = entries["photo_size"][span] = images.size(data, upright=shard.upright)
        except images.UnreadableImageError:
            entries["fault"][span] = _UNREADABLE
            continue
        for at in span:
            box = shard.boxes[at].tolist()
            if box == _WHOLE:
                entries["size"][at] = width, height
            elif not (window := _window(box, width, height, shard.crop.margin)):
                entries["fault"][at] = _BAD_BOX
            elif shard.quads is None:
                entries["size"][at] = window[2] - window[0], window[3] - window[1]
            else:
                entries["size"][at] = geometry.rectified_sizes(shard.quads[at])


def _crops(shard: Shard, entries: Entries) -> Iterator[bytes]:
    """Yield each encoded crop, and fill in its entry."""
    boxes, settings, fingerprints = shard.boxes.tolist(), shard.crop, entries["fingerprint"]
    made: list[tuple[int, ...]] = []
    for data, span in _images(shard, entries):
        try:
            pixels, portable = images.decode(data, upright=shard.upright)
        except images.UnreadableImageError:
            entries["fault"][span] = _UNREADABLE
            continue
        height, width = pixels.shape[:2]
        if len(span) > 1 or boxes[span[0]] != _WHOLE:
            entries["photo_fingerprint"][span] = fingerprint_photo(pixels)
        for at in span:
            if boxes[at] == _WHOLE:
                crop, encoded = pixels, data if portable else images.encode_png(pixels)
            elif (cut := _cut(pixels, boxes[at], shard, at)) is not None:
                lossless = settings.format == "png" or max(cut.shape) > 65_500  # JPEG's longest side
                crop, encoded = (
                    cut,
                    images.encode_png(cut) if lossless else images.encode_jpeg(cut, settings.quality),
                )
            else:
                entries["fault"][at] = _BAD_BOX
                continue
            fingerprint_crop(crop, fingerprints[at])
            made.append((at, xxh3_64_intdigest(encoded), len(encoded), *crop.shape[1::-1], width, height))
            yield encoded
    table = np.array(made, np.uint64).reshape(-1, 7)
    for field, columns in (("digest", 1), ("length", 2), ("size", slice(3, 5)), ("photo_size", slice(5, 7))):
        entries[field][table[:, 0]] = table[:, columns]


def _window(box: list[int], width: int, height: int, margin: float) -> tuple[int, int, int, int] | None:
    """The box, with its margin, inside the photo; None if it lies outside."""
    left, top, right, bottom = box
    if left >= width or top >= height:
        return None
    pad = round(margin * (min(bottom, height) - top))
    return max(left - pad, 0), max(top - pad, 0), min(right + pad, width), min(bottom + pad, height)


def _cut(photo: Pixels, box: list[int], shard: Shard, at: int) -> Pixels | None:
    if not (window := _window(box, photo.shape[1], photo.shape[0], shard.crop.margin)):
        return None
    if shard.quads is None:
        return np.ascontiguousarray(photo[window[1] : window[3], window[0] : window[2]])
    width, height = geometry.rectified_sizes(shard.quads[at]).tolist()
    pad = round(shard.crop.margin * height)
    size = width + 2 * pad, height + 2 * pad
    if size[0] * size[1] > MAX_PIXELS or max(*size, *photo.shape) >= 1 << 15:  # OpenCV's limit for a warp
        return None
    corners = np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32) + pad
    # Outlines run along the edges of pixels, and OpenCV counts from their centres.
    warp = cv2.getPerspectiveTransform(shard.quads[at] - 0.5, corners - 0.5)
    flat = cv2.warpPerspective(photo, warp, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(flat, np.uint8)
