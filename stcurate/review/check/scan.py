"""The work of `check` on pixels: each worker reads, decodes and fingerprints a run of records.

Workers import this module, so it loads no table library.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from stcurate import images
from stcurate.errors import StcurateError
from stcurate.matching.fingerprints import FINGERPRINT_BYTES, fingerprint_crop, thumbnails
from stcurate.store.lmdbs import Reader, image_key

_FLAT = 2  # grey levels between the darkest and the lightest pixel


class Span(NamedTuple):
    path: Path
    start: int
    stop: int
    fingerprints: bool  # whether to make them


class Flaw(NamedTuple):
    kind: str
    index: int  # type: ignore[assignment]
    detail: str = ""


@dataclass
class Scanned:
    """What a span holds. A record's digest and size are 0 where its image is missing or undecodable."""

    digests: NDArray[np.uint64]
    sizes: NDArray[np.int32]
    fingerprints: images.Pixels
    labels: list[str | None]
    flaws: list[Flaw]


def scan(span: Span) -> Scanned:
    count = span.stop - span.start
    fingerprints = np.zeros((count if span.fingerprints else 0, FINGERPRINT_BYTES), np.uint8)
    digests, shapes, flaws, faint = [0] * count, [(0, 0)] * count, [], []
    labels: list[str | None] = [None] * count
    reader, at = Reader(span.path), -1
    try:
        for at, data in enumerate(reader.values(map(image_key, range(span.start, span.stop)))):
            if data is None:
                flaws.append(Flaw("image_missing", span.start + at))
                continue
            try:
                pixels, portable = images.decode(data, grey=not span.fingerprints)
            except images.UnreadableImageError as error:
                detail = (
                    str(error) if data and "cannot identify" not in str(error) else f"{len(data):,} bytes"
                )
                flaws.append(Flaw("image_unreadable", span.start + at, detail))
                continue
            digests[at], shapes[at] = xxh3_64_intdigest(data), pixels.shape[:2]
            if not portable:
                flaws.append(Flaw("image_unportable", span.start + at))
            if span.fingerprints:
                fingerprint_crop(pixels, fingerprints[at])
            else:
                darkest, lightest, _, _ = cv2.minMaxLoc(pixels)
                if lightest - darkest <= _FLAT:
                    faint.append(at)
        if span.fingerprints:  # all thumbnails at once cost less than each image
            faint = np.flatnonzero(np.ptp(thumbnails(fingerprints), axis=(1, 2)) <= _FLAT + 1).tolist()
        flaws += (
            Flaw("image_flat", span.start + place)
            for place in faint
            if digests[place] and _is_flat(reader.image(span.start + place))
        )
        for place, label in enumerate(reader.raw_labels(span.start, span.stop)):
            try:
                labels[place] = None if label is None else label.decode()
            except UnicodeDecodeError as error:
                flaws.append(Flaw("label_undecodable", span.start + place, repr(error.object[:40])))
                labels[place] = error.object.decode(errors="replace")
    except StcurateError as error:
        flaws.append(Flaw("lmdb_unreadable", min(span.start + at + 1, span.stop - 1), str(error)))
    return Scanned(
        np.array(digests, np.uint64), np.array(shapes, np.int32)[:, ::-1], fingerprints, labels, flaws
    )


def _is_flat(data: bytes) -> bool:
    return bool(np.ptp(images.decode(data).pixels, axis=(0, 1)).max() <= _FLAT)
