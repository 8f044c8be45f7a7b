"""From outlines to the pixels that are cut."""

import numpy as np
from numpy.typing import NDArray

from stcurate.limits import MAX_POINTS

Floats = NDArray[np.float64]
Boxes = NDArray[np.int32]  # left, top, right, bottom; the last two lie just outside
_FAR = 1 << 24  # beyond any photo
_FLAT = 1e-12  # an outline this close to a straight line has no area
_ROUNDING = 1e-6  # a coordinate this close to a whole number is that number


def bounding_boxes(values: Floats, lengths: NDArray[np.integer]) -> Boxes:
    """Return the box of each outline, clamped at zero. It is empty where the outline encloses nothing.

    `values` holds the outlines end to end, and `lengths` how many numbers each has.
    """
    boxes = np.zeros((len(lengths), 4), np.int32)
    valid = (lengths >= 6) & (lengths % 2 == 0) & (lengths <= 2 * MAX_POINTS)
    if not valid.any():
        return boxes
    points = values[np.repeat(valid, lengths)].reshape(-1, 2)
    counts = lengths[valid] // 2
    starts = np.cumsum(counts) - counts
    with np.errstate(all="ignore"):  # an outline with NaN or infinity fails the test below
        x, y = (points - np.repeat(points[starts], counts, axis=0)).T
        xx, yy, xy = (np.add.reduceat(product, starts) for product in (x * x, y * y, x * y))
        has_area = xx * yy - xy * xy > _FLAT * xx * yy  # equality holds just when all points are in line
        low = np.floor(np.minimum.reduceat(points, starts) + _ROUNDING)
        high = np.ceil(np.maximum.reduceat(points, starts) - _ROUNDING)
    boxes[np.flatnonzero(valid)[has_area]] = np.hstack([low, high])[has_area].clip(0, _FAR)
    return boxes


def quadrilaterals(values: Floats, lengths: NDArray[np.integer], boxes: Boxes) -> NDArray[np.float32]:
    """Return four corners for each outline, clockwise from its first. Other polygons get their box's."""
    quads = boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].astype(np.float32).reshape(-1, 4, 2)
    four = (lengths == 8) & (boxes[:, 2] > boxes[:, 0])
    corners = values[np.repeat(four, lengths)].reshape(-1, 4, 2).clip(-_FAR, _FAR)
    rays = corners - corners.mean(axis=1, keepdims=True)
    angles = np.arctan2(rays[..., 1], rays[..., 0])
    order = np.argsort((angles - angles[:, :1]) % (2 * np.pi), axis=1, kind="stable")
    corners = np.take_along_axis(corners, order[..., None], axis=1)
    sides = np.roll(corners, -1, axis=1) - corners
    following = np.roll(sides, -1, axis=1)
    convex = (sides[..., 0] * following[..., 1] > sides[..., 1] * following[..., 0]).all(axis=1)
    quads[np.flatnonzero(four)[convex]] = corners[convex]  # no perspective maps the others to a rectangle
    return quads


def rectified_sizes(quads: NDArray[np.float32]) -> NDArray[np.int32]:
    """Return width and height as the mean lengths of opposite sides."""
    sides = np.linalg.norm(np.roll(quads, -1, axis=-2) - quads, axis=-1)
    sizes: NDArray[np.int32] = ((sides[..., :2] + sides[..., 2:]) / 2).round().clip(1).astype(np.int32)
    return sizes
