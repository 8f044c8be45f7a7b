"""Whether two crops hold the same pixels: a glance at their thumbnails, then a close look at both images.

Both are shards that an engine runs. A copy keeps its brightness, contrast and colour, or is turned grey;
another photo of the same sign almost never does.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple, Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from stcurate import images
from stcurate.images import Pixels
from stcurate.matching import align
from stcurate.matching.align import Floats

_GLANCE_GRID = (8, 28)
_CANVAS, _GRID = (32, 112), (24, 96)  # for a word; a line gets a multiple of these widths
_WINDOW = 8  # columns of the grid that are about as wide as a narrow letter
# Where the first guess fails: moves of its left, right, top and bottom edges, in heights.
_RETRIES = np.array(
    [[0, 0, -0.11, -0.11], [0, 0, 0.11, 0.11], [0, 0, -0.12, 0.12], [0.05, -0.05, 0.1, -0.1]], np.float32
)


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
    greyed: Floats  # the colour that one of the two has lost; programs differ in how they make grey


def glance(pairs: Glance) -> tuple[Floats, Floats]:
    """The correlation of each pair once aligned, or 0 where brightness or contrast differ; and its frame."""
    first, second = (_softened(thumbs) for thumbs in pairs[:2])
    # In a looser box the surroundings blur inwards, so less of it is compared.
    loose = pairs.frames[:, 2] > 0
    inner = align.interior(
        np.minimum(pairs.aspects, np.where(loose, 3.5, np.inf)), np.where(loose, 0.19, 0.14)
    )
    target = align.sample(first, inner, _GLANCE_GRID)
    scores, frames = np.zeros(len(first), np.float32), pairs.frames.copy()

    def likeness(which: NDArray[np.intp], frames: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        return _likeness(
            target[which], align.sample(second[which], align.within(frames, inner[which]), _GLANCE_GRID)
        )

    score, brightness, contrast, spread = likeness(np.arange(len(first)), frames)
    hopeful = np.flatnonzero(
        (score > np.where(pairs.persist, 0.15, 0.3)) & (brightness < 8 + spread / 2) & (contrast < 0.6)
    )
    for move in (np.zeros(4, np.float32), *_RETRIES):
        if not len(hopeful):
            break
        guess = pairs.frames[hopeful] + move
        guess[:, :2] += move[:2] * (1 / pairs.aspects[hopeful, None].clip(0.6) - 1)
        found = align.align(target[hopeful], second[hopeful], inner[hopeful], guess, steps=4)
        score, brightness, contrast, spread = likeness(hopeful, found)
        plausible = (brightness < 13) & (contrast < 0.33) & (abs(found - align.WHOLE).max(axis=1) < 0.75)
        better = score * plausible > scores[hopeful]
        scores[hopeful[better]], frames[hopeful[better]] = score[better], found[better]
        near = (score > 0.5) & (brightness < 6 + spread / 3)
        hopeful = hopeful[pairs.persist[hopeful] & (scores[hopeful] < 0.96) & near]
    return scores, frames


@cache
def _blur(size: int) -> Floats:
    return np.asarray(
        cv2.GaussianBlur(np.eye(size, dtype=np.float32), (5, 1), 0.75, borderType=cv2.BORDER_REPLICATE)
    )


def _softened(thumbs: NDArray[np.uint8]) -> Floats:
    _, height, width = thumbs.shape
    return _blur(height).T @ (thumbs.astype(np.float32).reshape(-1, width) @ _blur(width)).reshape(
        thumbs.shape
    )


def _likeness(first: Floats, second: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Correlation, the gap in brightness, the log of the ratio of contrasts, and the first's contrast."""
    pair = np.stack([first, second]).reshape(2, len(first), -1)
    means = pair @ np.full(pair.shape[2], 1 / pair.shape[2], np.float32)
    pair -= means[..., None]
    spreads = np.sqrt(np.vecdot(pair, pair) / pair.shape[2]) + 1e-3
    score = np.vecdot(pair[0], pair[1]) / pair.shape[2] / (spreads[0] * spreads[1])
    return score, abs(means[0] - means[1]), abs(np.log((spreads[0] + 1) / (spreads[1] + 1))), spreads[0]


def close_look(pairs: CloseLook) -> NDArray[np.bool_]:
    """Whether each pair has the same pattern, brightness and contrast, once aligned."""
    files = list(pairs.crops.read())
    crops = [images.decode(data, grey=True).pixels for data in files]
    png = np.array([data.startswith(b"\x89PNG") for data in files])
    lossy = ~(png[::2] & png[1::2])
    coarse = coarseness(np.array([len(crop) for crop in crops]).reshape(-1, 2).min(axis=1))
    aspects = np.array([crop.shape[1] / crop.shape[0] for crop in crops[::2]], np.float32)
    doublings = np.ceil(np.log2(aspects / 4.5)).clip(0, 4).astype(int)
    same = np.zeros(len(aspects), bool)
    for doubling in np.unique(doublings).tolist():
        at = np.flatnonzero(doublings == doubling)
        overlaid = _overlaid(
            [(crops[2 * n], crops[2 * n + 1]) for n in at], aspects[at], pairs.frames[at], doubling
        )
        same[at] = _alike(*overlaid, coarse[at], pairs.greyed[at], pairs.agreeing[at], lossy[at])
    return same


def coarseness(heights: NDArray[np.integer]) -> Floats:
    """How much more encoding and rescaling mark a crop, for being small."""
    return np.asarray((14 / heights.clip(6)) ** 2, np.float32)


def _overlaid(
    pairs: list[tuple[Pixels, Pixels]], aspects: Floats, frames: Floats, doublings: int
) -> tuple[Floats, Floats]:
    """The area that both crops of each pair hold, at the finest detail that both hold."""
    size = _CANVAS[0], _CANVAS[1] << doublings
    canvases = np.empty((2, len(pairs), *size), np.float32)
    for at, (width, height) in enumerate(align.spans(frames)[:, 1:3].clip(0.5, 2).tolist()):
        first, second = pairs[at]
        rows = min(first.shape[0], size[0], min(second.shape[0], size[0]) * height)
        columns = min(first.shape[1], size[1], min(second.shape[1], size[1]) * width)
        canvases[0, at] = _on_canvas(first, size, rows, columns)
        canvases[1, at] = _on_canvas(second, size, rows / height, columns / width)
    # A thumbnail places a long line only to within a letter or so, so that is refined from coarse to fine.
    levels = [canvases]
    for _ in range(doublings):
        soft = cv2.GaussianBlur(
            levels[-1].reshape(-1, levels[-1].shape[3]), (9, 1), 1.7, borderType=cv2.BORDER_REPLICATE
        )
        levels.append(((soft[:, ::2] + soft[:, 1::2]) / 2).reshape(*canvases.shape[:3], -1))
    for level in (*levels[::-1], canvases):
        grid = _GRID[0], _GRID[1] * level.shape[3] // _CANVAS[1]
        shared = align.within(
            align.inverse(frames).clip(0, 1), align.interior(aspects, 0.085)
        )  # blur spoils edges
        one = align.sample(level[0], shared, grid)
        frames = align.align(one, level[1], shared, frames, steps=4)
    return one, align.sample(canvases[1], align.within(frames, shared), grid)


def _alike(
    one: Floats,
    other: Floats,
    coarse: Floats,
    greyed: Floats,
    agreeing: NDArray[np.bool_],
    lossy: NDArray[np.bool_],
) -> NDArray[np.bool_]:
    score, brightness, contrast, spread = _likeness(one, other)
    noise = (np.where(agreeing & lossy, 2.0, 1.1) / spread) ** 2  # it counts for more where text is faint
    slack = np.minimum(0.003 + (0.006 + noise) * (0.25 + coarse), np.where(agreeing, 0.07, 0.03))
    residue = (
        ((align.unit(one) - align.unit(other)) ** 2).reshape(len(one), _GRID[0], -1, _WINDOW).sum(axis=(1, 3))
    )
    worst_window = residue.max(axis=1) * residue.shape[1]  # where one letter differs, it stands out
    same: NDArray[np.bool_] = (
        (1 - score < slack)
        & (1 - align.correlation(_edges(one), _edges(other)) < 3.5 * slack)
        & (worst_window < 10 * slack)
        & (brightness < (1.2 + spread / 14) * (1 + coarse / 2) + greyed / 10)
        & (contrast < 0.1 * (1 + coarse / 2) + greyed / 500)
    )
    return same


def _on_canvas(crop: Pixels, size: tuple[int, int], rows: float, columns: float) -> Floats:
    """The crop at a fixed size, blurred to the detail of so many rows and columns."""
    held = min(crop.shape[0], size[0]), min(crop.shape[1], size[1])
    small = cv2.resize(crop, held[::-1], interpolation=cv2.INTER_AREA)
    canvas = cv2.resize(small.astype(np.float32), size[::-1])
    down, across = (  # enlarging has blurred it by about half a pixel of its own
        side * max((1 / wanted) ** 2 - (0.5 / own) ** 2, 1e-6) ** 0.5
        for side, wanted, own in zip(size, (rows, columns), held, strict=True)
    )
    return np.asarray(
        cv2.GaussianBlur(canvas, (0, 0), sigmaX=across, sigmaY=down, borderType=cv2.BORDER_REPLICATE)
    )


def _edges(pictures: Floats) -> Floats:
    across, down = (np.diff(pictures, axis=axis).reshape(len(pictures), -1) for axis in (2, 1))
    return np.hstack([2 * across, down])
