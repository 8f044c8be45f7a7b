"""The same photo under two names: copied, re-encoded or rescaled."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from stcurate import images
from stcurate.matching import search
from stcurate.matching.search import Indices
from stcurate.store.containers import Container, open_images

_DETAIL = 128  # cells along a side, at which two photos are compared


class PhotoFile(NamedTuple):
    root: str
    container: Container
    upright: bool
    name: bytes


def likely_copies(fingerprints: NDArray[np.uint8]) -> tuple[Indices, Indices]:
    """Pairs of photos whose fingerprints, from `fingerprint_photo`, differ by no more than sampling does."""
    flat = fingerprints.reshape(len(fingerprints), -1).astype(np.float32)
    means = flat.mean(axis=1, keepdims=True)
    count, size = flat.shape
    found = search.twins(
        np.hstack([flat - means, means * size**0.5]),
        np.arange(count),
        np.zeros(count, int),
        size,
        size * 2.5**2,
    )
    return found.query, found.reference


def are_copies(pairs: Sequence[tuple[PhotoFile, PhotoFile]]) -> list[bool]:
    """A shard. One word's difference is enough to tell two photos apart, as on two copies of a form."""
    verdicts = []
    for pair in pairs:
        files = [open_images(photo.root, photo.container).read(photo.name)[0] for photo in pair]
        if files[0] == files[1]:
            verdicts.append(True)
            continue
        try:
            pixels = [
                images.decode(file, upright=photo.upright, grey=True).pixels
                for file, photo in zip(files, pair, strict=True)
            ]
        except images.UnreadableImageError:  # changed since it was cut
            verdicts.append(False)
            continue
        rows, columns = (
            max(min(one // 2, other // 2, _DETAIL), 1)
            for one, other in zip(*(p.shape for p in pixels), strict=True)
        )
        first, second = (
            cv2.resize(p, (columns, rows), interpolation=cv2.INTER_AREA).astype(np.float32) for p in pixels
        )
        gap = abs(cv2.blur(first - second, (2, 2)))
        edge = cv2.morphologyEx(
            first, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)
        )  # resampling moves edges a little
        verdicts.append(bool(gap.mean() < 2.5 and (gap < 8 + edge / 8).all()))
    return verdicts
