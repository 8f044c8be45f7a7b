"""Whether two crops that look the same differ in one spot: a digit, an accent, a comma's tail.

Encoding and rescaling leave gaps along every stroke. Another character leaves a large one in one place.
"""

import cv2
import numpy as np

from stcurate.images import Pixels
from stcurate.matching.arrays import Floats
from stcurate.matching.thresholds import THRESHOLDS

_MOST_PIXELS = 300_000  # at which two crops are compared
_BLUR = 0.9  # pixels of the coarser crop
_CELL = 6  # pixels on a side
_BORDER = 3  # pixels that blur and resampling spoil
_DERIVATIVES = (1, 0), (0, 1), (2, 0), (0, 2)  # across and down
_INKED = 0.25  # of the range of grey, that a cell with a stroke spans


def differ_in_one_spot(first: Pixels, second: Pixels, frame: Floats) -> bool:
    """`frame` says where the first crop's edges lie on the second, as in `align`."""
    left, right, top, bottom = frame.tolist()
    # The size at which both hold every pixel. The first is laid out whole, and the second to the same scale.
    width = min(first.shape[1], second.shape[1] * (right - left))
    height = min(first.shape[0], second.shape[0] * (bottom - top))
    shrink = min(1, (_MOST_PIXELS / (width * height)) ** 0.5)
    one = _softened(first, width * shrink, height * shrink)
    other = _softened(second, width * shrink / (right - left), height * shrink / (bottom - top))
    scale_x, scale_y = (right - left) * other.shape[1] / one.shape[1], (bottom - top) * len(other) / len(one)
    shift_x, shift_y = left * other.shape[1] + (scale_x - 1) / 2, top * len(other) + (scale_y - 1) / 2
    warp = np.array([[scale_x, 0, shift_x], [0, scale_y, shift_y]])
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    laid = np.asarray(
        cv2.warpAffine(other, warp, one.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)
    )

    rows = _shared(len(one), len(other), scale_y, shift_y)
    columns = _shared(one.shape[1], other.shape[1], scale_x, shift_x)
    one, laid = one[rows, columns], laid[rows, columns]
    if min(one.shape) < _BORDER:
        return False
    gaps, span = abs(_unexplained(one, laid.astype(np.float32))), float(np.ptp(one))
    square = np.ones((_CELL, _CELL), np.uint8)
    inked = cv2.morphologyEx(one, cv2.MORPH_GRADIENT, square) >= _INKED * span
    usual = np.median(cv2.dilate(gaps, square)[inked]) if inked.any() else 0
    floor = THRESHOLDS.spot_floor if first.shape == second.shape else THRESHOLDS.resampled_spot_floor
    limit = min(THRESHOLDS.spot_over_rest * usual + floor * span, THRESHOLDS.spot_share * span)
    return bool(gaps.max() > limit)


def _softened(crop: Pixels, width: float, height: float) -> Floats:
    """Blur a crop to the detail of a smaller size, and then bring it to that size."""
    across, down = _BLUR * crop.shape[1] / width, _BLUR * len(crop) / height
    soft = cv2.GaussianBlur(crop.astype(np.float32), (0, 0), across, None, down, cv2.BORDER_REPLICATE)
    size = max(round(width), 1), max(round(height), 1)
    return np.asarray(cv2.resize(soft, size, interpolation=cv2.INTER_CUBIC))


def _shared(size: int, other_size: int, scale: float, shift: float) -> slice:
    """Return the rows or columns of the first picture that the second holds too, less a border."""
    start, stop = max(-shift / scale, 0), min((other_size - shift) / scale, size)
    return slice(round(start) + _BORDER, max(round(stop) - _BORDER, 0))


def _unexplained(one: Floats, other: Floats) -> Floats:
    """Return the difference left once brightness, contrast, sharpness and a slight move are fitted."""
    slope_x, slope_y, *curves = (cv2.Sobel(other, -1, *order, ksize=1) for order in _DERIVATIVES)
    stretches = (
        slope_x * np.linspace(-1, 1, other.shape[1]),
        slope_y * np.linspace(-1, 1, len(other))[:, None],
    )
    pictures = [np.ones_like(other), other - other.mean(), slope_x, slope_y, *stretches, *curves]
    terms = np.stack(pictures).reshape(len(pictures), -1)
    weights = np.linalg.solve(terms @ terms.T + np.eye(len(terms)) / 1000, terms @ one.ravel())
    return np.asarray(one - (weights @ terms).reshape(one.shape), np.float32)
