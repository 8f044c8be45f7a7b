"""The work on pixels: decode each image of a shard once, then crop, encode and fingerprint its words.

A shard is a pure function from paths to files, so any engine can run it anywhere that sees the same paths.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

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
_JPEG_MAX_SIDE = 65_500
_WARP_MAX_SIDE = (1 << 15) - 1  # OpenCV's limit


@dataclass
class CutShard:
    root: str
    container: Container
    upright: bool
    crop: Crop
    names: list[bytes]  # of the image of each crop; the crops of one image stand together
    keys: NDArray[np.uint64]
    boxes: geometry.Boxes
    quads: NDArray[np.float32] | None  # when rectifying
    pack: Path | None  # where the crops go; None to measure them from image headers alone


class _Window(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int


def cut_shard(shard: CutShard) -> Entries:
    """Write the shard's pack, and return its entries."""
    entries = np.zeros(len(shard.keys), ENTRY)
    entries["key"] = shard.keys
    if shard.pack is None:
        _measure(shard, entries)
    else:
        write_pack(shard.pack, entries, _encoded_crops(shard, entries))
    return entries


def _read_images(shard: CutShard, entries: Entries) -> Iterator[tuple[bytes, range]]:
    """Yield the bytes of each image that exists, with the positions of its crops. Record every stamp."""
    container = open_images(shard.root, shard.container)
    stamps: list[int] = []
    digests: list[int] = []
    for name, same in groupby(shard.names):
        span = range(len(stamps), len(stamps) + len(list(same)))
        data, stamp = container.read(name)
        stamps += [stamp] * len(span)
        digests += [xxh3_64_intdigest(data)] * len(span)
        if stamp != MISSING:
            yield data, span
    entries["stamp"] = stamps
    entries["file_digest"] = digests
    entries["fault"][entries["stamp"] == MISSING] = _MISSING


def _measure(shard: CutShard, entries: Entries) -> None:
    for data, span in _read_images(shard, entries):
        try:
            width, height = images.size(data, upright=shard.upright)
        except images.UnreadableImageError:
            entries["fault"][span] = _UNREADABLE
            continue
        entries["photo_size"][span] = width, height
        for at in span:
            box = shard.boxes[at].tolist()
            window = _window(box, width, height, shard.crop.margin)
            if box == _WHOLE:
                entries["size"][at] = width, height
            elif window is None:
                entries["fault"][at] = _BAD_BOX
            elif shard.quads is None:
                entries["size"][at] = window.right - window.left, window.bottom - window.top
            else:
                entries["size"][at] = geometry.rectified_sizes(shard.quads[at])


def _encoded_crops(shard: CutShard, entries: Entries) -> Iterator[bytes]:
    """Yield each encoded crop, and fill in its entry."""
    boxes, fingerprints = shard.boxes.tolist(), entries["fingerprint"]
    buffer = images.PixelBuffer()
    made: list[tuple[int, ...]] = []  # stored at the end, since setting one entry at a time is slow
    for data, span in _read_images(shard, entries):
        try:
            photo, portable = images.decode(data, upright=shard.upright, buffer=buffer)
        except images.UnreadableImageError:
            entries["fault"][span] = _UNREADABLE
            continue
        height, width = photo.shape[:2]
        if len(span) > 1 or boxes[span[0]] != _WHOLE:
            entries["photo_fingerprint"][span] = fingerprint_photo(photo)
        for at in span:
            precut = boxes[at] == _WHOLE
            crop = photo if precut else _crop(photo, boxes[at], shard, at)
            if crop is None:
                entries["fault"][at] = _BAD_BOX
                continue
            if not precut:
                encoded = _encode(crop, shard.crop)
            elif portable:
                encoded = data
            else:
                encoded = images.encode_png(crop)
            fingerprint_crop(crop, fingerprints[at])
            digest = xxh3_64_intdigest(encoded)
            made.append((at, digest, len(encoded), crop.shape[1], crop.shape[0], width, height))
            yield encoded
    table = np.array(made, np.uint64).reshape(-1, 7)
    positions = table[:, 0]
    entries["digest"][positions] = table[:, 1]
    entries["length"][positions] = table[:, 2]
    entries["size"][positions] = table[:, 3:5]
    entries["photo_size"][positions] = table[:, 5:7]


def _encode(crop: Pixels, settings: Crop) -> bytes:
    if settings.format == "png" or max(crop.shape) > _JPEG_MAX_SIDE:
        return images.encode_png(crop)
    return images.encode_jpeg(crop, settings.quality)


def _window(box: list[int], width: int, height: int, margin: float) -> _Window | None:
    """Return the part of the photo that the box and its margin cover, or None if the box lies outside."""
    left, top, right, bottom = box
    if left >= width or top >= height:
        return None
    pad = round(margin * (min(bottom, height) - top))
    return _Window(max(left - pad, 0), max(top - pad, 0), min(right + pad, width), min(bottom + pad, height))


def _crop(photo: Pixels, box: list[int], shard: CutShard, at: int) -> Pixels | None:
    window = _window(box, photo.shape[1], photo.shape[0], shard.crop.margin)
    if window is None:
        return None
    if shard.quads is not None:
        return _rectify(photo, shard.quads[at], shard.crop.margin)
    return np.ascontiguousarray(photo[window.top : window.bottom, window.left : window.right])


def _rectify(photo: Pixels, quad: NDArray[np.float32], margin: float) -> Pixels | None:
    width, height = geometry.rectified_sizes(quad).tolist()
    pad = round(margin * height)
    size = width + 2 * pad, height + 2 * pad
    if size[0] * size[1] > MAX_PIXELS or max(*size, *photo.shape) > _WARP_MAX_SIDE:
        return None
    corners = np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32) + pad
    # Outlines run along the edges of pixels, and OpenCV counts from their centres.
    warp = cv2.getPerspectiveTransform(quad - 0.5, corners - 0.5)
    flat = cv2.warpPerspective(photo, warp, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(flat, np.uint8)
