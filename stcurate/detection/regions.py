"""A photo's text map without a full-size pass over all of it.

A pass at half the size shows where text may be. Only those regions are run at a larger size, packed
into one mosaic. Each photo has a mosaic of its own, so its words do not depend on other photos.
"""

from collections.abc import Sequence
from statistics import median
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stcurate.detection.text_lines import COARSEST_STRIDE, TEXT_LEVEL
from stcurate.images import Pixels

if TYPE_CHECKING:
    from stcurate.networks.pretrained import DetectorOutput, LineDetector

_FIRST_SCALE, _SECOND_SCALE = 0.5, 0.8  # of the two passes. At 1, the second finds no more in street scenes
_MIN_PIXELS, _MIN_SIDE = 400_000, 256  # a smaller input is run whole
_FAINT = 1  # of 255. Text that is too small to be found at half the size still leaves this trace
_CELL = 16  # pixels. Regions are whole cells of a grid
_MARGIN = 16  # pixels above and below a trace, beyond its own thickness
_END_MARGIN = 1.5  # times that at its ends, where the first pass may have missed characters
# A mosaic has one of few shapes, since code is compiled for each.
_MOSAIC_WIDTHS = (256, 512, 1024, 2048)
_MOSAIC_HEIGHTS = (128, 192, 256, 384, 512, 768, 1024)
_MAX_SHARE = 0.8  # of the photo; with a larger mosaic, the photo is run whole
_THIN = 4  # pixels of a line's core in the first pass; a thinner line is small print
_PAGE_LINES = 20  # a photo that is full of text is taken for a page from this many lines


class Region(NamedTuple):
    """A rectangle of cells."""

    left: int
    top: int
    width: int
    height: int

    @property
    def pixels(self) -> tuple[slice, slice]:
        rows = slice(self.top * _CELL, (self.top + self.height) * _CELL)
        return rows, slice(self.left * _CELL, (self.left + self.width) * _CELL)


class Mosaic(NamedTuple):
    width: int  # in pixels
    height: int
    places: dict[Region, Region]  # where each region of the photo lies in the mosaic

    @property
    def area(self) -> int:
        return self.width * self.height


def text_maps(detector: "LineDetector", images: Sequence[Pixels]) -> list[Pixels]:
    """Return a map of each of the detector's inputs, which may be smaller than the input."""
    # First passes mostly have one shape, and run faster one after the other.
    first = [
        detector.run_on_cpu(_scaled(image, _FIRST_SCALE)) if _is_large(image) else None for image in images
    ]
    return [
        _second_pass(detector, image, overview) if overview else detector.run_on_cpu(image).text_map
        for image, overview in zip(images, first, strict=True)
    ]


def _is_large(image: Pixels) -> bool:
    height, width, _ = image.shape
    return bool(width * height >= _MIN_PIXELS and min(width, height) >= _MIN_SIDE)


def _scaled(image: Pixels, scale: float) -> Pixels:
    size = [int(side * scale) // COARSEST_STRIDE * COARSEST_STRIDE for side in image.shape[1::-1]]
    return np.asarray(cv2.resize(image, size))


def _second_pass(detector: "LineDetector", image: Pixels, overview: "DetectorOutput") -> Pixels:
    smaller = _scaled(image, _SECOND_SCALE)
    height, width, _ = smaller.shape
    regions = find_regions(overview.text_map, (width, height))
    text_map = np.zeros((height, width), np.uint8)
    if not regions:
        return text_map
    mosaic = pack(regions)
    if mosaic.area > _MAX_SHARE * width * height:
        return detector.run_on_cpu(image if _has_small_print(overview.text_map) else smaller).text_map
    packed_map = detector.run_on_cpu(paint(mosaic, smaller), overview.context).text_map
    for region, place in mosaic.places.items():
        text_map[region.pixels] = packed_map[place.pixels]
    _add_missed_lines(text_map, overview.text_map)
    return text_map


def _has_small_print(small_map: Pixels) -> bool:
    """Tell a page from a close-up of a sign: both are full of text."""
    lines = _outlines((small_map > TEXT_LEVEL).view(np.uint8))
    return not lines or len(lines) >= _PAGE_LINES or median([_thickness(line) for line in lines]) < _THIN


def _thickness(outline: cv2.typing.MatLike) -> float:
    return min(cv2.minAreaRect(outline)[1])


def _add_missed_lines(text_map: Pixels, small_map: Pixels) -> None:
    """Copy in the lines that only the first pass found. Large letters are often clearer at half the size."""
    across, down = text_map.shape[1] / small_map.shape[1], text_map.shape[0] / small_map.shape[0]
    for outline in _outlines((small_map > TEXT_LEVEL).view(np.uint8)):
        left, top, width, height = cv2.boundingRect(outline)
        rows = slice(round(top * down), round((top + height) * down))
        patch = text_map[rows, round(left * across) : round((left + width) * across)]
        if min(width, height) >= _THIN and patch.max() <= TEXT_LEVEL:
            patch[:] = cv2.resize(small_map[top : top + height, left : left + width], patch.shape[::-1])


def find_regions(small_map: Pixels, size: tuple[int, int]) -> list[Region]:
    """Return rectangles that do not overlap, and cover each trace of text in an input of `size`."""
    across, down = size[0] / small_map.shape[1], size[1] / small_map.shape[0]
    cells = np.zeros((size[1] // _CELL, size[0] // _CELL), np.uint8)
    for trace in _outlines((small_map > _FAINT).view(np.uint8)):
        left, top, width, height = cv2.boundingRect(trace)
        margin = _MARGIN + _thickness(trace) * down
        rows = _span(top * down - margin, (top + height) * down + margin)
        columns = _span(left * across - _END_MARGIN * margin, (left + width) * across + _END_MARGIN * margin)
        cells[rows, columns] = 1
    while True:  # a group's rectangle may reach another group
        regions = [Region(*cv2.boundingRect(outline)) for outline in _outlines(cells)]
        covered = cv2.countNonZero(cells)
        for left, top, width, height in regions:
            cells[top : top + height, left : left + width] = 1
        if cv2.countNonZero(cells) == covered:
            return regions


def _outlines(mask: Pixels) -> list[cv2.typing.MatLike]:
    return list(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0])


def _span(start: float, stop: float) -> slice:
    return slice(max(round(start / _CELL), 0), round(stop / _CELL))


def pack(regions: list[Region]) -> Mosaic:
    """Return the smallest mosaic of the regions, among those of a few widths."""
    widest = max(region.width for region in regions) * _CELL
    widths = [width for width in _MOSAIC_WIDTHS if width >= widest] or [_usual_side(widest, ())]
    return min((_pack_at_width(regions, width) for width in widths), key=lambda mosaic: mosaic.area)


def _pack_at_width(regions: list[Region], width: int) -> Mosaic:
    """Put each region, the tallest first, as high up as it fits."""
    filled = np.zeros(width // _CELL, int)  # for each column of cells, how far down
    places = {}
    for region in sorted(regions, key=lambda region: -region.height):
        tops = sliding_window_view(filled, region.width).max(axis=1)
        left = int(tops.argmin())
        places[region] = region._replace(left=left, top=int(tops[left]))
        filled[left : left + region.width] = tops[left] + region.height
    return Mosaic(width, _usual_side(int(filled.max()) * _CELL, _MOSAIC_HEIGHTS), places)


def _usual_side(needed: int, usual: Sequence[int]) -> int:
    return next((side for side in usual if side >= needed), needed + -needed % COARSEST_STRIDE)


def paint(mosaic: Mosaic, image: Pixels) -> Pixels:
    """Return a mosaic's pixels. Gaps show more of the surroundings of the nearest region.

    On a plain background, the detector would take a whole region for one large character.
    """
    rows, columns = np.indices((mosaic.height // _CELL, mosaic.width // _CELL))
    nearest = np.full(rows.shape, np.inf)
    source_rows, source_columns = rows.copy(), columns.copy()
    for region, place in mosaic.places.items():
        beside = np.maximum(place.left - columns, columns - (place.left + place.width - 1))
        above_or_below = np.maximum(place.top - rows, rows - (place.top + place.height - 1))
        distance = np.maximum(beside, above_or_below)  # 0 or less inside the place
        is_nearer = distance < nearest
        nearest[is_nearer] = distance[is_nearer]
        source_rows[is_nearer] = rows[is_nearer] + region.top - place.top
        source_columns[is_nearer] = columns[is_nearer] + region.left - place.left
    down, across = image.shape[0] // _CELL, image.shape[1] // _CELL
    cells = image.reshape(down, _CELL, across, _CELL, 3)
    chosen = cells[source_rows.clip(0, down - 1), :, source_columns.clip(0, across - 1)]
    return np.asarray(chosen.swapaxes(1, 2).reshape(mosaic.height, mosaic.width, 3))
