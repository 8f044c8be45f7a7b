"""From the recogniser's frames to text, and to the places where a line parts into words."""

from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple

import cv2
import msgspec
import numpy as np
from numpy.typing import NDArray

from stcurate.detection.lines import Line
from stcurate.images import Pixels

HEIGHT = 48  # of the recogniser's input
STRIDE = 8  # its pixels to a frame
_MAX_WIDTH = 4096

_SPACE = 0.3  # the recogniser seldom prefers a space to nothing, so this much probability parts words
# Lines are read with a margin that crops do not need. These are shares of a line's height.
_INSET = 0.1  # above and below
_END = 0.08  # at its two ends
_GAP = 0.04  # on either side of the middle of a space
_LAG = 0.08  # how far right of a character's middle the recogniser reports it


class Word(msgspec.Struct, array_like=True, gc=False):
    polygon: list[float]
    score: float  # the detector's, for the whole line
    text: str | None  # None where it was not read
    confidence: float | None
    upside_down: bool = False


class Frames(NamedTuple):
    """What the recogniser sees in each slice of a strip, from left to right."""

    best: list[str]  # empty for CTC's blank
    sureness: NDArray[np.float32]
    space: NDArray[np.float32]  # the probability of a space, be it the best or not


class Character(NamedTuple):
    text: str
    first: int  # frames
    last: int
    sureness: float


def to_strip(crop: Pixels) -> tuple[Pixels, int]:
    """The recogniser's input and the crop's width in it. Padding leaves few widths, so batches fill."""
    height, width, _ = crop.shape
    width = min(max(round(width * HEIGHT / height), STRIDE), _MAX_WIDTH)
    step = max(1 << (width.bit_length() - 3), 16)
    strip = np.full((HEIGHT, -(-width // step) * step, 3), 128, np.uint8)
    strip[:, :width] = cv2.resize(
        crop, (width, HEIGHT), interpolation=cv2.INTER_AREA if height > 2 * HEIGHT else cv2.INTER_LINEAR
    )
    return strip, width


def turned(strip: Pixels, width: int) -> Pixels:
    """Half a turn, with the padding still on the right."""
    return np.hstack([strip[::-1, width - 1 :: -1], strip[:, width:]])


def read_words(frames: Frames) -> list[list[Character]]:
    """CTC's greedy reading, parted wherever a space is plausible."""
    words: list[list[Character]] = []
    for at, (text, sureness) in enumerate(zip(frames.best, frames.sureness.tolist(), strict=True)):
        if not text.strip():
            continue
        before = words[-1][-1] if words else None
        if before and (before.text, before.last) == (text, at - 1):
            words[-1][-1] = before._replace(last=at, sureness=max(before.sureness, sureness))
        elif before and frames.space[before.last + 1 : at].max(initial=0) < _SPACE:
            words[-1].append(Character(text, at, at, sureness))
        else:
            words.append([Character(text, at, at, sureness)])
    return words


def legibility(frames: Frames) -> float:
    """The mean confidence in a line's characters; 0 for one or two, which may look alike either way up."""
    sureness = [character.sureness for word in read_words(frames) for character in word]
    return fmean(sureness) if len(sureness) > 2 else 0


def spelt(word: list[Character]) -> str:
    return "".join(character.text for character in word)


def unread(line: Line) -> Word:
    return Word(line.outline(0, 1, 0), line.score, None, None)


def split_line(line: Line, width: int, frames: Frames) -> list[Word]:
    """The words of a line, given the `width` that it has in its strip."""
    if not (groups := read_words(frames)):
        return [Word(line.outline(0, 1, 0), line.score, "", 0.0)]

    middles = [[(c.first + c.last + 1) * STRIDE / 2 - _LAG * HEIGHT for c in group] for group in groups]
    # Across a wide space, a word ends about one character beyond the middle of its last.
    pitch = median([b - a for word in middles for a, b in pairwise(word)] or [HEIGHT / 2])
    edges = [_END * HEIGHT]
    for before, after in pairwise(middles):
        reach = min((after[0] - before[-1]) / 2 - _GAP * HEIGHT, pitch)
        edges += [before[-1] + reach, after[0] - reach]
    edges.append(width - _END * HEIGHT)
    shares = np.maximum.accumulate(np.clip(edges, 0, width) / width).reshape(-1, 2).tolist()
    return [
        Word(
            line.outline(start, end, _INSET),
            line.score,
            spelt(group),
            fmean(character.sureness for character in group),
        )
        for (start, end), group in zip(shares, groups, strict=True)
    ]
