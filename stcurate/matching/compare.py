"""Whether two crops hold the same pixels: a glance at their thumbnails, then a close look at both images.

Both are shards that an engine runs. A copy keeps its brightness, contrast and colour, or is turned grey;
another photo of the same sign almost never does.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from stcurate import images
from stcurate.images import Pixels
from stcurate.matching import align
from stcurate.matching.align import Floats
from stcurate.matching.fingerprints import grey

_GLANCE_GRID = (8, 28)
_CANVAS, _GRID = (32, 112), (24, 96)
_GREY = 0.6  # levels of mean colour below which an image counts as grey


class Encoded(Protocol):
    """Some crops' bytes, in a form that can be sent to a worker."""

    def read(self) -> Iterator[bytes]: ...


class Glance(NamedTuple):
    first: NDArray[np.uint8]  # thumbnails
    second: NDArray[np.uint8]
    aspects: Floats  # of the first
    frames: Floats  # a first guess
    persist: NDArray[np.bool_]  # pairs that are worth further guesses


class CloseLook(NamedTuple):
    crops: Encoded  # each pair's first, then its second
    frames: Floats
    agreeing: NDArray[np.bool_]  # their labels are within one edit, which is evidence too


def glance(pairs: Glance) -> tuple[Floats, Floats]:
    """The correlation of each pair once aligned, or 0 where brightness or contrast differ; and its frame."""
    first, second = (_softened(thumbs) for thumbs in pairs[:2])
    inner = align.interior(pairs.aspects)
    scores, frames = _glance(first, second, inner, pairs.frames)
    for top, bottom in ((-0.11, -0.11), (0.11, 0.11), (-0.12, 0.12), (0.1, -0.1)):
        if len(again := np.flatnonzero(pairs.persist & (scores < 0.96))):
            guess = pairs.frames[again] + np.array([0, 0, top, bottom], np.float32)
            score, frame = _glance(first[again], second[again], inner[again], guess)
            better = score > scores[again]
            scores[again[better]], frames[again[better]] = score[better], frame[better]
    return scores, frames


def _softened(thumbs: NDArray[np.uint8]) -> Floats:
    down, across = (
        np.asarray(
            cv2.GaussianBlur(np.eye(size, dtype=np.float32), (5, 1), 0.75, borderType=cv2.BORDER_REPLICATE)
        )
        for size in thumbs.shape[1:]
    )
    softened: Floats = down.T @ (thumbs.reshape(-1, len(across)).astype(np.float32) @ across).reshape(
        thumbs.shape
    )
    return softened


def _glance(first: Floats, second: Floats, inner: Floats, frames: Floats) -> tuple[Floats, Floats]:
    frames = align.align(first, second, inner, frames, _GLANCE_GRID, steps=4)
    one, other = (
        align.sample(first, inner, _GLANCE_GRID),
        align.sample(second, align.within(frames, inner), _GLANCE_GRID),
    )
    score, brightness, contrast, _ = _likeness(one, other)
    plausible = (brightness < 13) & (contrast < 0.33) & (abs(frames - align.WHOLE).max(axis=1) < 0.75)
    return score * plausible, frames


def _likeness(first: Floats, second: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Correlation, the gap in brightness, the log of the ratio of contrasts, and the first's contrast."""
    pair = np.stack([first, second]).reshape(2, len(first), -1)
    means = pair @ np.full(pair.shape[2], 1 / pair.shape[2], np.float32)
    pair -= means[..., None]
    spreads = np.sqrt(np.vecdot(pair, pair) / pair.shape[2]) + 1e-3
    score = np.vecdot(pair[0], pair[1]) / pair.shape[2] / (spreads[0] * spreads[1])
    return score, abs(means[0] - means[1]), abs(np.log((spreads[0] + 1) / (spreads[1] + 1))), spreads[0]


def close_look(pairs: CloseLook) -> NDArray[np.bool_]:
    """Whether each pair is the same once aligned, at the finest detail that both hold."""
    files = list(pairs.crops.read())
    crops = (images.decode(data).pixels for data in files)
    lossy = np.array([not data.startswith(b"\x89PNG") for data in files]).reshape(-1, 2).any(axis=1)
    count = len(pairs.frames)
    canvases, tints = np.empty((2, count, *_CANVAS), np.float32), np.empty((2, count, 2), np.float32)
    aspects, detail = np.empty((2, count), np.float32)
    for at, (width, height) in enumerate(align.spans(pairs.frames)[:, 1:3].clip(0.5, 2).tolist()):
        first, second = next(crops), next(crops)
        rows = min(first.shape[0], _CANVAS[0], min(second.shape[0], _CANVAS[0]) * height)
        columns = min(first.shape[1], _CANVAS[1], min(second.shape[1], _CANVAS[1]) * width)
        canvases[0, at], tints[0, at] = _on_canvas(first, rows, columns)
        canvases[1, at], tints[1, at] = _on_canvas(second, rows / height, columns / width)
        aspects[at], detail[at] = first.shape[1] / first.shape[0], min(first.shape[0], second.shape[0])

    frames = pairs.frames
    for margin, steps in ((0.1, 4), (0.08, 3)):  # on the area that both hold, less the edges that blur spoils
        shared = align.within(align.inverse(frames).clip(0, 1), align.interior(aspects, margin))
        frames = align.align(canvases[0], canvases[1], shared, frames, _GRID, steps)
    one, other = (
        align.sample(canvases[0], shared, _GRID),
        align.sample(canvases[1], align.within(frames, shared), _GRID),
    )
    score, brightness, contrast, spread = _likeness(one, other)
    residue = ((align.unit(one) - align.unit(other)) ** 2).reshape(count, _GRID[0], 12, -1).sum(axis=(1, 3))
    is_grey = abs(tints).max(axis=2) < _GREY

    # Encoding and rescaling leave more of a mark on crops that are small, and on those with faint text.
    coarse = (14 / np.maximum(detail, 6)) ** 2
    noise = (np.where(pairs.agreeing & lossy, 2.0, 1.1) / spread) ** 2
    slack = np.minimum(0.003 + (0.006 + noise) * (0.25 + coarse), np.where(pairs.agreeing, 0.07, 0.03))
    colour, leeway = abs(tints).max(axis=(0, 2)), 1 + coarse / 2
    greyed = colour * (is_grey[0] != is_grey[1])  # programs weigh the colours differently to make grey
    same: NDArray[np.bool_] = (
        (1 - score < slack)
        & (1 - align.correlation(_edges(one), _edges(other)) < 3.5 * slack)
        & (
            12 * residue.max(axis=1) < 10 * slack
        )  # no twelfth of the width stands out, as another letter would
        & (brightness < (1.2 + spread / 14) * leeway + greyed / 10)
        & (contrast < 0.1 * leeway + greyed / 500)
        & (is_grey.any(axis=0) | (abs(tints[0] - tints[1]).max(axis=1) < (6 + colour / 5) * leeway))
    )
    return same


def _on_canvas(crop: Pixels, rows: float, columns: float) -> tuple[Floats, tuple[float, float]]:
    """The crop in grey, blurred to the given detail; and its mean colour, as red and blue less green."""
    height, width = crop.shape[:2]
    held = min(height, _CANVAS[0]), min(width, _CANVAS[1])
    small = cv2.resize(grey(crop), held[::-1], interpolation=cv2.INTER_AREA)
    canvas = cv2.resize(small.astype(np.float32), _CANVAS[::-1])
    down, across = (  # enlarging has blurred it by about half a pixel of its own
        size * max((1.0 / wanted) ** 2 - (0.5 / own) ** 2, 1e-4) ** 0.5
        for size, wanted, own in zip(_CANVAS, (rows, columns), held, strict=True)
    )
    red, green, blue, _ = cv2.mean(crop[height // 6 : height - height // 6, width // 8 : width - width // 8])
    blurred = cv2.GaussianBlur(canvas, (0, 0), sigmaX=across, sigmaY=down, borderType=cv2.BORDER_REPLICATE)
    return np.asarray(blurred, np.float32), (red - green, blue - green)


def _edges(pictures: Floats) -> Floats:
    across, down = (np.diff(pictures, axis=axis).reshape(len(pictures), -1) for axis in (2, 1))
    return np.hstack([2 * across, down])
