"""Splitting a line of text into words, by where the recogniser read its characters."""

from itertools import pairwise
from statistics import fmean, median

import msgspec
import numpy as np

from stcurate.detection.text_lines import Line
from stcurate.networks.strips import HEIGHT, STRIDE, Frames, ReadCharacter, read_words, text_of

# Lines are read with a margin that crops do not need. These are shares of a line's height.
_INSET = 0.12  # above and below
_END = 0.08  # at its two ends
_GAP = 0.04  # on either side of the middle of a space
_LAG = 0.08  # how far right of a character's middle the recogniser reports it

_MIN_ORIENTED_LENGTH = 3  # fewer characters may look alike either way up


class Word(msgspec.Struct, array_like=True, gc=False):
    polygon: list[float]
    score: float  # the detector's, for the whole line
    text: str | None  # None where it was not read
    confidence: float | None
    upside_down: bool = False


def line_confidence(frames: Frames) -> float:
    """Return the mean confidence in a line's characters, or 0 if they are too few to show which way is up."""
    confidences = [character.confidence for word in read_words(frames) for character in word]
    return fmean(confidences) if len(confidences) >= _MIN_ORIENTED_LENGTH else 0


def unread_word(line: Line) -> Word:
    """Return a whole line as one word without text."""
    return Word(line.outline(0, 1, 0), line.score, None, None)


def split_line(line: Line, width: int, frames: Frames) -> list[Word]:
    """Return the words of a line, given the `width` that it has in its strip."""
    words = read_words(frames)
    if not words:
        return [Word(line.outline(0, 1, 0), line.score, "", 0.0)]

    middles = [[_middle(character) for character in word] for word in words]
    # Across a wide space, a word ends about one character beyond the middle of its last.
    pitch = median([right - left for word in middles for left, right in pairwise(word)] or [HEIGHT / 2])
    edges = [_END * HEIGHT]
    for before, after in pairwise(middles):
        reach = min((after[0] - before[-1]) / 2 - _GAP * HEIGHT, pitch)
        edges += [before[-1] + reach, after[0] - reach]
    edges.append(width - _END * HEIGHT)
    spans = np.maximum.accumulate(np.clip(edges, 0, width) / width).reshape(-1, 2).tolist()
    return [
        Word(
            line.outline(start, end, _INSET),
            line.score,
            text_of(word),
            fmean(character.confidence for character in word),
        )
        for (start, end), word in zip(spans, words, strict=True)
    ]


def _middle(character: ReadCharacter) -> float:
    """Return the column of the strip at which a character's middle lies."""
    return (character.first_frame + character.last_frame + 1) * STRIDE / 2 - _LAG * HEIGHT
