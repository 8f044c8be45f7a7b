"""Lay one picture over another, in scale and shift along each axis, for thousands of pairs at once.

A *frame* says where the first picture's edges lie on the second: left, right, top and bottom, as shares
of the second's width and height. Only the first picture's interior is compared, as it is the part that any
other box around the same word also holds.
"""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from stcurate.matching.arrays import Floats

_REMAP_ROWS = 32_000  # OpenCV's limit on either side of a remapped image is 32,767
_WIDEST_MARGIN, _LONGEST_STEP = 0.22, 0.1  # as shares of a picture's size
_DAMPING = np.diag(np.array([0.1, 0.1, 0.1, 0.1, 1e-4, 1e-4], np.float32))  # keeps plain pictures solvable

WHOLE = np.array([0, 1, 0, 1], np.float32)


def interior(aspects: NDArray[np.floating], margin: NDArray[np.floating] | float) -> Floats:
    """Return the frame of each picture's interior, from its width over its height and a margin in heights."""
    across = np.minimum(margin / aspects, _WIDEST_MARGIN)
    down = np.full_like(across, margin)
    return np.stack([across, 1 - across, down, 1 - down], axis=1).astype(np.float32)


def within(frames: Floats, inner: Floats) -> Floats:
    """Return where `inner`, a frame on the first picture, lies on the second."""
    return frames[:, [0, 0, 2, 2]] + inner * spans(frames)


def spans(frames: Floats) -> Floats:
    """Return each frame's width twice, then its height twice."""
    return frames[:, [1, 1, 3, 3]] - frames[:, [0, 0, 2, 2]]


def inverse(frames: Floats) -> Floats:
    """Return where the second picture's edges lie on the first."""
    return (WHOLE - frames[:, [0, 0, 2, 2]]) / spans(frames)


def sample(pictures: Floats, frames: Floats, shape: tuple[int, int]) -> Floats:
    """Sample each picture's framed area on a grid of `shape`. Beyond its edges a picture repeats them."""
    count, height, width = pictures.shape
    samples = np.empty((count, *shape), np.float32)
    down, across = ((np.arange(size, dtype=np.float32) + 0.5) / size for size in shape)
    step = _REMAP_ROWS // max(height, shape[0])
    for start in range(0, count, step):
        left, right, top, bottom = frames[start : start + step].T[..., None]
        x = ((left + (right - left) * across) * width - 0.5).clip(0, width - 1)
        y = ((top + (bottom - top) * down) * height - 0.5).clip(0, height - 1)
        y += np.arange(len(y), dtype=np.float32)[:, None] * height  # the pictures are stacked into one
        maps = np.repeat(x, shape[0], axis=0), np.repeat(y.reshape(-1, 1), shape[1], axis=1)
        stack, out = pictures[start : start + step], samples[start : start + step]
        cv2.remap(stack.reshape(-1, width), *maps, cv2.INTER_LINEAR, out.reshape(-1, shape[1]))
    return samples


def unit(pictures: Floats) -> Floats:
    """Turn each picture into a vector of mean 0 and length 1."""
    flat = pictures.reshape(len(pictures), -1)
    flat = flat - (flat @ np.full(flat.shape[1], 1 / flat.shape[1], np.float32))[:, None]
    flat /= np.sqrt(np.vecdot(flat, flat) + 1e-6)[:, None]
    return flat


def correlation(first: Floats, second: Floats) -> Floats:
    scores: Floats = np.vecdot(unit(first), unit(second))
    return scores


def align(template: Floats, second: Floats, inner: Floats, frames: Floats, steps: int) -> Floats:
    """Improve `frames` by inverse-compositional Gauss-Newton steps, blind to brightness and contrast.

    `template` is the `sample` of the first pictures' `inner` areas.
    """
    target, shape = unit(template), (template.shape[1], template.shape[2])
    solver = _solver(target.reshape(template.shape))
    area = within(frames, inner)
    for _ in range(steps):
        seen = unit(sample(second, area, shape))
        likeness = np.maximum(np.vecdot(seen, target), 0.5)
        move = (solver @ seen[..., None])[..., 0] / likeness[:, None]
        area -= move.clip(-_LONGEST_STEP, _LONGEST_STEP) * spans(area)
    return within(area, inverse(inner))


def _solver(targets: Floats) -> Floats:
    """Return each target's matrix from a slightly displaced copy to the displacement of its edges."""
    count, height, width = targets.shape
    down, across = ((np.arange(size, dtype=np.float32) + 0.5) / size for size in (height, width))
    slope_x = (targets.reshape(-1, width) @ _derivative(width).T).reshape(targets.shape)
    slope_y = _derivative(height) @ targets
    moves = np.empty((count, 6, height, width), np.float32)
    np.multiply(slope_x, across, out=moves[:, 1])
    np.subtract(slope_x, moves[:, 1], out=moves[:, 0])
    np.multiply(slope_y, down[:, None], out=moves[:, 3])
    np.subtract(slope_y, moves[:, 3], out=moves[:, 2])
    moves[:, 4] = targets  # contrast and brightness are solved for too, and then ignored
    moves[:, 5] = (height * width) ** -0.5
    flat = moves.reshape(count, 6, -1)
    normal = flat @ flat.swapaxes(1, 2) + _DAMPING
    return np.asarray(np.linalg.inv(normal)[:, :4] @ flat, np.float32)


@cache
def _derivative(size: int) -> Floats:
    return np.asarray(np.gradient(np.eye(size, dtype=np.float32), 1 / size, axis=0))
