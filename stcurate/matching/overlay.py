"""Lay one picture over another that may be padded, turned, sheared, relit or blurred, and correlate them.

Both are brought to one small size and band-passed, which takes out brightness and noise. A search over
coarse poses starts OpenCV's affine alignment (ECC). A *pose* is a 3×3 matrix from one picture to the other,
in which each picture is the square from -0.5 to 0.5.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from stcurate.matching.arrays import Floats
from stcurate.matching.padding import Content
from stcurate.matching.thresholds import THRESHOLDS

Pose = NDArray[np.floating]

_FINE, _COARSE_WINDOW = 1.0, 17  # the band, in pixels: a Gaussian's sigma, and the side of a box filter
_MORE_BLUR = (1.5, 2.1, 2.8, 3.6)  # tried on the sharper picture, in case the other was blurred
_SQUARE = np.ones((3, 3), np.uint8)
_WIDEST = 640  # pixels
_SKETCH = (12, 40)  # the size at which poses are searched


class Overlay(NamedTuple):
    correlation: float
    warp: Pose  # from the first source image's pixels to the second's


NO_OVERLAY = Overlay(0, np.eye(3))


def make_pose(left: float = 0, right: float = 0, top: float = 0, bottom: float = 0, tilt: float = 0) -> Pose:
    """Move each edge by a share of the picture's size. `tilt` lowers the right end against the left."""
    return np.array(
        [[1 + right - left, 0, (left + right) / 2], [tilt, 1 + bottom - top, (top + bottom) / 2], [0, 0, 1]]
    )


def to_pixels(shape: tuple[int, ...]) -> Pose:
    height, width = shape
    return np.array([[width, 0, (width - 1) / 2], [0, height, (height - 1) / 2], [0, 0, 1]])


def sampling_maps(poses: Pose, shape: tuple[int, int], grid: tuple[int, int]) -> tuple[Floats, Floats]:
    """Return maps for `cv2.remap`, with a row for each pose, that sample a grid on a picture's interior."""
    down, across = np.meshgrid(
        np.linspace(-0.36, 0.36, grid[0]), np.linspace(-0.42, 0.42, grid[1]), indexing="ij"
    )
    points = to_pixels(shape) @ poses @ np.stack([across.ravel(), down.ravel(), np.ones(down.size)])
    return points[:, 0].astype(np.float32), points[:, 1].astype(np.float32)


_SIDEWAYS = (0, -0.05, 0.05, -0.11, 0.11)
_POSES = np.array(
    [
        make_pose(left, right, top, bottom, tilt)
        for tilt in (0, 0.25, -0.25, 0.5, -0.5, 0.8, -0.8)
        for top, bottom in ((0, 0), (0.13, -0.13), (0.13, 0.13), (-0.13, -0.13))
        for left, right in product(_SIDEWAYS if abs(tilt) < 0.5 else _SIDEWAYS[:3], repeat=2)
    ]
)
_POSE_MAPS = cv2.convertMaps(*sampling_maps(_POSES, _SKETCH, (5, 28)), cv2.CV_16SC2)
_POSE_COSTS = 0.05 * abs(_POSES - np.eye(3)).sum(axis=(1, 2))  # the smaller of two equal moves wins


class _Picture:
    """A picture at the working size, at half of it, and as a sketch."""

    def __init__(self, content: Content, size: tuple[int, int]) -> None:
        shrinking = content.grey.shape[0] > size[1]
        resized = cv2.resize(
            content.grey, size, interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR
        )
        self.grey = resized.astype(np.float32)
        self.mask = np.ones_like(self.grey)
        if content.mask.all():
            self.band = _blurred(self.grey, _FINE) - _local_mean(self.grey)
        else:
            self.mask *= cv2.erode(cv2.resize(content.mask, size, interpolation=cv2.INTER_NEAREST), _SQUARE)
            self.band = _band_pass(self.grey, self.mask, _FINE)
        self.half = np.asarray(cv2.pyrDown(self.band), np.float32)
        sketch = cv2.resize(self.half, _SKETCH[::-1], interpolation=cv2.INTER_AREA)
        self.sketch = cv2.GaussianBlur(sketch, (5, 3), 0.9)
        self.to_source = content.to_source @ to_pixels(content.grey.shape)


def overlay(first: Content, second: Content, height: int = 32) -> Overlay:
    """Align two pictures at about `height` pixels. The correlation is 0 where they cannot be aligned."""
    aspect = float(np.sqrt(first.grey.shape[1] / len(first.grey) * second.grey.shape[1] / len(second.grey)))
    rows = height * max(1, np.sqrt(1.5 / aspect))  # a narrow picture needs more of them
    size = 2 * int(np.clip(rows * aspect, 16, _WIDEST) / 2), 2 * int(min(rows, _WIDEST) / 2)
    pictures = _Picture(first, size), _Picture(second, size)
    best = NO_OVERLAY
    for side, start in _starts(pictures):
        one, other = pictures[side], pictures[1 - side]
        likeness, pose = _refine(one.half, other.half, _POSES[start], steps=12)
        if likeness < THRESHOLDS.hopeless_alignment:
            continue
        _, pose = _refine(one.band, other.band, pose, steps=6)
        correlation = _correlate(one, other, pose)
        if correlation > best.correlation:
            warp = other.to_source @ pose @ np.linalg.inv(one.to_source)
            best = Overlay(correlation, np.linalg.inv(warp) if side else warp)
        if correlation > THRESHOLDS.settled_alignment:
            break
    return best


def _starts(pictures: tuple[_Picture, _Picture]) -> Iterator[tuple[int, int]]:
    """Yield which picture to seek in the other, as either may have the looser box, and from which pose."""
    forward = _pose_scores(*pictures)
    if forward.max() < THRESHOLDS.hopeless_first_pose:
        return
    tried = []
    if forward.max() > THRESHOLDS.sure_pose:
        tried.append((0, int(forward.argmax())))
        yield tried[0]
    scores = np.stack([forward, _pose_scores(*pictures[::-1])])
    if scores.max() >= THRESHOLDS.hopeless_pose:
        likelier = int(scores.max(axis=1).argmax())
        starts = [(side, int(scores[side].argmax())) for side in (likelier, 1 - likelier)] + [(likelier, 0)]
        yield from (start for start in dict.fromkeys(starts) if start not in tried)


def _pose_scores(one: _Picture, other: _Picture) -> Floats:
    target = cv2.remap(one.sketch, _POSE_MAPS[0][:1], _POSE_MAPS[1][:1], cv2.INTER_LINEAR)[0]
    views = cv2.remap(other.sketch, *_POSE_MAPS, cv2.INTER_LINEAR)
    return np.asarray(
        views @ target / np.sqrt(np.vecdot(views, views) * (target @ target) + 1e-6) - _POSE_COSTS
    )


def _refine(one: Floats, other: Floats, pose: Pose, steps: int) -> tuple[float, Pose]:
    """Improve a pose so that the interior of `one` lies on `other`, and return their correlation with it."""
    down, across = (max(1, round(0.08 * side)) for side in (len(one), min(one.shape)))
    from_interior = np.linalg.inv(to_pixels(one.shape)) @ np.array([[1, 0, across], [0, 1, down], [0, 0, 1]])
    warp = (to_pixels(other.shape) @ pose @ from_interior)[:2].astype(np.float32)
    until = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, steps, 2e-3
    everywhere = np.ones(other.shape, np.uint8)
    try:
        likeness, found = cv2.findTransformECC(
            one[down:-down, across:-across], other, warp, cv2.MOTION_AFFINE, until, everywhere, 1
        )
    except cv2.error:  # it did not converge
        return 0, pose
    return likeness, np.linalg.inv(to_pixels(other.shape)) @ np.vstack([found, (0, 0, 1)]) @ np.linalg.inv(
        from_interior
    )


def _correlate(one: _Picture, other: _Picture, pose: Pose) -> float:
    """Correlate what both pictures hold, at the sharpness of the softer one."""
    warp = (to_pixels(other.grey.shape) @ pose @ np.linalg.inv(to_pixels(one.grey.shape)))[:2]
    size, flags = one.grey.shape[::-1], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    laid = cv2.warpAffine(other.grey, warp, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    shared = one.mask * (cv2.warpAffine(other.mask, warp, size, flags=flags) > 0.99)
    shared = np.asarray(cv2.erode(shared, _SQUARE, borderType=cv2.BORDER_CONSTANT, borderValue=(0,)))
    scale = np.linalg.det(pose)
    if not 1 / 3 < scale < 3 or shared.sum() * max(1, scale) < THRESHOLDS.least_overlap * one.mask.sum():
        return 0
    greys = one.grey, np.asarray(laid, np.float32)
    bands = [_band_pass(grey, shared, _FINE) for grey in greys]
    best = _cosine(bands[0], bands[1])
    roughness = [cv2.norm(cv2.Laplacian(band, -1) * shared) / (cv2.norm(band) + 1e-6) for band in bands]
    sharper = int(np.argmax(roughness))
    for sigma in _MORE_BLUR if THRESHOLDS.hopeless_alignment < best < 0.99 else ():
        # Near the border, blur has mixed in what lay outside, so that part is left out.
        inner = np.asarray(cv2.erode(shared, _SQUARE, iterations=round(sigma)), np.float32)
        blurred = _cosine(_band_pass(greys[sharper], shared, sigma) * inner, bands[1 - sharper] * inner)
        if blurred < best:
            break
        best = blurred
    return best


def _band_pass(grey: Floats, mask: Floats, sigma: float) -> Floats:
    """Band-pass the masked part of a picture, so that what lies outside it leaves no trace."""
    masked = grey * mask
    fine = _blurred(masked, sigma) / (_blurred(mask, sigma) + 1e-4)
    return np.asarray((fine - _local_mean(masked) / (_local_mean(mask) + 1e-4)) * mask)


def _blurred(grey: Floats, sigma: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(grey, (0, 0), sigma, borderType=cv2.BORDER_REPLICATE))


def _local_mean(grey: Floats) -> Floats:
    return np.asarray(cv2.blur(grey, (_COARSE_WINDOW, _COARSE_WINDOW), borderType=cv2.BORDER_REFLECT))


def _cosine(one: Floats, other: Floats) -> float:
    return float(np.vdot(one, other) / (cv2.norm(one) * cv2.norm(other) + 1e-3))
