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


class _Crop(NamedTuple):
    grey: Pixels
    tint: tuple[float, float]  # its mean red and blue, less green
    lossy: bool


def close_look(pairs: CloseLook) -> NDArray[np.bool_]:
    """Whether each pair has the same colour and, once aligned, the same pattern."""
    crops = [_opened(data) for data in pairs.crops.read()]
    tints = np.array([crop.tint for crop in crops], np.float32).reshape(-1, 2, 2)
    heights = np.array([len(crop.grey) for crop in crops], np.float32).reshape(-1, 2)
    coarse = (14 / heights.min(axis=1).clip(6)) ** 2  # encoding and rescaling mark small crops more
    colour, is_grey = abs(tints).max(axis=(1, 2)), abs(tints).max(axis=2) < _GREY
    gap = abs(tints[:, 0] - tints[:, 1]).max(axis=1)
    same: NDArray[np.bool_] = is_grey.any(axis=1) | (gap < (6 + colour / 5) * (1 + coarse / 2))
    if len(at := np.flatnonzero(same)):
        left = [(crops[2 * pair], crops[2 * pair + 1]) for pair in at]
        greyed = colour * (is_grey[:, 0] != is_grey[:, 1])
        lossy = np.array([first.lossy or second.lossy for first, second in left])
        same[at] = _alike(
            *_overlaid(left, pairs.frames[at]), coarse[at], greyed[at], pairs.agreeing[at], lossy
        )
    return same


def _opened(data: bytes) -> _Crop:
    pixels = images.decode(data).pixels
    height, width = pixels.shape[:2]
    red, green, blue, _ = cv2.mean(
        pixels[height // 6 : height - height // 6, width // 8 : width - width // 8]
    )
    return _Crop(grey(pixels), (red - green, blue - green), not data.startswith(b"\x89PNG"))


def _overlaid(pairs: list[tuple[_Crop, _Crop]], frames: Floats) -> tuple[Floats, Floats]:
    """The area that both crops of each pair hold, at the finest detail that both hold."""
    canvases = np.empty((2, len(pairs), *_CANVAS), np.float32)
    for at, (width, height) in enumerate(align.spans(frames)[:, 1:3].clip(0.5, 2).tolist()):
        first, second = (crop.grey for crop in pairs[at])
        rows = min(first.shape[0], _CANVAS[0], min(second.shape[0], _CANVAS[0]) * height)
        columns = min(first.shape[1], _CANVAS[1], min(second.shape[1], _CANVAS[1]) * width)
        canvases[0, at] = _on_canvas(first, rows, columns)
        canvases[1, at] = _on_canvas(second, rows / height, columns / width)
    aspects = np.array([first.grey.shape[1] / first.grey.shape[0] for first, _ in pairs], np.float32)
    for margin, steps in ((0.1, 4), (0.08, 3)):  # blur spoils the edges
        shared = align.within(align.inverse(frames).clip(0, 1), align.interior(aspects, margin))
        frames = align.align(canvases[0], canvases[1], shared, frames, _GRID, steps)
    return align.sample(canvases[0], shared, _GRID), align.sample(
        canvases[1], align.within(frames, shared), _GRID
    )


def _alike(
    one: Floats,
    other: Floats,
    coarse: Floats,
    greyed: Floats,
    agreeing: NDArray[np.bool_],
    lossy: NDArray[np.bool_],
) -> NDArray[np.bool_]:
    """`greyed` is the colour that one of the two has lost, as programs differ in how they make grey."""
    score, brightness, contrast, spread = _likeness(one, other)
    noise = (np.where(agreeing & lossy, 2.0, 1.1) / spread) ** 2  # it counts for more where text is faint
    slack = np.minimum(0.003 + (0.006 + noise) * (0.25 + coarse), np.where(agreeing, 0.07, 0.03))
    residue = ((align.unit(one) - align.unit(other)) ** 2).reshape(len(one), _GRID[0], 12, -1)
    worst_twelfth = 12 * residue.sum(axis=(1, 3)).max(axis=1)  # where one letter differs, it stands out
    same: NDArray[np.bool_] = (
        (1 - score < slack)
        & (1 - align.correlation(_edges(one), _edges(other)) < 3.5 * slack)
        & (worst_twelfth < 10 * slack)
        & (brightness < (1.2 + spread / 14) * (1 + coarse / 2) + greyed / 10)
        & (contrast < 0.1 * (1 + coarse / 2) + greyed / 500)
    )
    return same


def _on_canvas(crop: Pixels, rows: float, columns: float) -> Floats:
    """The crop at a fixed size, blurred to the detail of so many rows and columns."""
    held = min(crop.shape[0], _CANVAS[0]), min(crop.shape[1], _CANVAS[1])
    small = cv2.resize(crop, held[::-1], interpolation=cv2.INTER_AREA)
    canvas = cv2.resize(small.astype(np.float32), _CANVAS[::-1])
    down, across = (  # enlarging has blurred it by about half a pixel of its own
        size * max((1 / wanted) ** 2 - (0.5 / own) ** 2, 1e-6) ** 0.5
        for size, wanted, own in zip(_CANVAS, (rows, columns), held, strict=True)
    )
    return np.asarray(
        cv2.GaussianBlur(canvas, (0, 0), sigmaX=across, sigmaY=down, borderType=cv2.BORDER_REPLICATE)
    )


def _edges(pictures: Floats) -> Floats:
    across, down = (np.diff(pictures, axis=axis).reshape(len(pictures), -1) for axis in (2, 1))
    return np.hstack([2 * across, down])
