"""From the recogniser's frames to text, and to the places where a line parts into words."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from stcurate.images import Pixels

HEIGHT = 48  # of the recogniser's input
STRIDE = 8  # its pixels to a frame
_MAX_WIDTH = 4096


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


def characters(frames: Frames) -> list[Character]:
    """CTC's greedy reading, without its spaces."""
    found: list[Character] = []
    for at, (text, sureness) in enumerate(zip(frames.best, frames.sureness.tolist(), strict=True)):
        if found and (found[-1].text, found[-1].last) == (text, at - 1):
            found[-1] = found[-1]._replace(last=at, sureness=max(found[-1].sureness, sureness))
        elif text.strip():
            found.append(Character(text, at, at, sureness))
    return found
