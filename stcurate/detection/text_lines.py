"""From a photo to the detector's input, and from the detector's map to lines of text."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from stcurate.images import Pixels

Points = NDArray[np.float64]

COARSEST_STRIDE = 32  # of the detector; the sides of its input are multiples of it
_MAX_SIDE = 16_384  # OpenCV cannot warp an image of twice this
TEXT_LEVEL = 0.3 * 255  # above it, the map counts as text
_UNCLIP_RATIO = 1.6  # the detector marks a shrunk core; this is DB's ratio for growing it back
_MIN_SCORE = 0.3  # fainter lines are not even read
_MAX_LINES = 3000  # in one photo
_VERTICAL_ASPECT = 1.5  # a line this much taller than wide runs up or down
_AREA_SHRINK = 1.5  # shrinking by more than this averages pixels, to avoid aliasing


class Line(NamedTuple):
    """A rectangle. A place in it is `origin + s * along + t * down`, for s and t from 0 to 1."""

    origin: Points
    along: Points
    down: Points
    score: float

    @property
    def size(self) -> tuple[float, float]:
        return math.hypot(*self.along), math.hypot(*self.down)

    @property
    def is_vertical(self) -> bool:
        length, height = self.size
        return height > _VERTICAL_ASPECT * length

    def outline(self, start: float, end: float, inset: float) -> list[float]:
        """Return the corners of the part from `start` to `end` along it, clockwise from the top left."""
        corners = np.array([[start, inset], [end, inset], [end, 1 - inset], [start, 1 - inset]])
        flat: list[float] = (self.origin + corners @ [self.along, self.down]).round(1).ravel().tolist()
        return flat


def input_size(width: int, height: int, short_side: int, max_pixels: int) -> tuple[int, int]:
    """Return the detector's input size: at least `short_side` each way, unless that passes `max_pixels`."""
    scale = min(
        max(short_side / min(width, height), 1),
        math.sqrt(max_pixels / (width * height)),
        _MAX_SIDE / max(width, height),
    )
    across, down = (
        max(round(side * scale / COARSEST_STRIDE), 1) * COARSEST_STRIDE for side in (width, height)
    )
    return across, down


def resized(pixels: Pixels, size: tuple[int, int]) -> Pixels:
    shrinking = size[0] * _AREA_SHRINK < pixels.shape[1]
    return np.asarray(
        cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)
    )


def find_lines(text_map: Pixels, size: tuple[int, int]) -> list[Line]:
    """Return the lines of a map from the top down, in the coordinates of a photo of `size`."""
    scale = np.divide(size, text_map.shape[::-1])
    best_first = sorted(_lines(text_map, scale), key=lambda line: -line.score)
    return sorted(best_first[:_MAX_LINES], key=lambda line: (line.origin[1], line.origin[0]))


def _lines(text_map: Pixels, scale: Points) -> Iterator[Line]:
    _, cores = cv2.threshold(text_map, TEXT_LEVEL, 1, cv2.THRESH_BINARY)
    for contour in cv2.findContours(cores, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        (x, y), (length, height), degrees = cv2.minAreaRect(contour)
        if min(length, height) < 2:
            continue
        left, top, across, down = cv2.boundingRect(contour)
        inside = cv2.fillPoly(np.zeros((down, across), np.uint8), [contour], [1], offset=(-left, -top))
        score = cv2.mean(text_map[top : top + down, left : left + across], inside)[0] / 255
        if score < _MIN_SCORE:
            continue
        turns = round(degrees / 90)  # make the more level side the one along which the text runs
        angle = math.radians(degrees - 90 * turns)
        length, height = (height + 1, length + 1) if turns % 2 else (length + 1, height + 1)
        growth = _UNCLIP_RATIO * length * height / (length + height)
        along = np.array([math.cos(angle), math.sin(angle)]) * (length + growth)
        below = np.array([-math.sin(angle), math.cos(angle)]) * (height + growth)
        origin = np.array([x, y]) + 0.5 - (along + below) / 2
        yield Line(origin * scale, along * scale, below * scale, score)


def straightened(pixels: Pixels, line: Line, photo_size: tuple[int, int]) -> Pixels:
    """Cut a line out as a level image. `pixels` may be a smaller copy of the photo."""
    scale = np.divide(pixels.shape[1::-1], photo_size)
    line = Line(line.origin * scale, line.along * scale, line.down * scale, line.score)
    size = [min(max(round(side), 1), _MAX_SIDE) for side in line.size]
    steps = np.stack([line.along, line.down], axis=1) / size
    # Outlines run along the edges of pixels, and OpenCV counts from their centres.
    warp = np.column_stack([steps, line.origin + steps.sum(axis=1) / 2 - 0.5])
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(pixels, warp, size, flags=flags, borderMode=cv2.BORDER_REPLICATE))
