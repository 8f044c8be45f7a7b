"""Take off the flat fill that padding, letterboxing and turning leave around a picture."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from stcurate.images import Pixels
from stcurate.matching.thresholds import THRESHOLDS

_MARGIN = 0.12  # of its height, left around lettering


class Content(NamedTuple):
    grey: Pixels
    mask: Pixels  # 1 where `grey` is the picture itself, and 0 where it is fill
    to_source: NDArray[np.float64]  # 3×3, from its pixels to those of the padded picture


def whole(grey: Pixels) -> Content:
    return Content(grey, np.ones_like(grey), np.eye(3))


def without_padding(grey: Pixels) -> Content:
    """Cut a picture down to its content, and set that level if it was turned."""
    content = whole(grey)
    for _ in range(2):  # the padded picture may have a flat margin of its own
        fill = _fill_level(content)
        if fill is None:
            break
        inside = cv2.bitwise_and(_differs(content.grey, fill), content.mask)
        outlines, _ = cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        if not outlines:
            break
        hull = np.asarray(cv2.convexHull(np.concatenate(outlines)), np.int32)
        if min(cv2.minAreaRect(hull)[1]) < THRESHOLDS.tiny_side:
            break
        solid = cv2.countNonZero(inside) > THRESHOLDS.solid_picture * cv2.contourArea(hull)
        content = _cut_to(content, hull, solid=solid)
        if not solid:
            break
    return content


def may_be_padded(thumbnails: Pixels) -> NDArray[np.bool_]:
    """Tell from thumbnails which pictures are worth decoding for `without_padding`."""
    sides = thumbnails[:, :2], thumbnails[:, -2:], thumbnails[:, :, :2], thumbnails[:, :, -2:]
    flat_side = np.any([np.ptp(side, axis=(1, 2)) <= 1 for side in sides], axis=0)
    corners = thumbnails[:, [0, 0, -1, -1], [0, -1, 0, -1]]
    pure_corners = np.maximum(
        (corners <= THRESHOLDS.pure_fill).sum(axis=1), (corners >= 255 - THRESHOLDS.pure_fill).sum(axis=1)
    )
    return np.asarray(flat_side | (pure_corners >= 2))


def _fill_level(content: Content) -> int | None:
    """Return the grey level of the fill: that of a flat side, or of two black or two white corners."""
    grey, mask = content.grey, content.mask
    for side in (np.s_[:, -1:], np.s_[-1:], np.s_[:, :1], np.s_[:1]):
        darkest, lightest, _, _ = cv2.minMaxLoc(grey[side], mask[side])
        if lightest - darkest <= THRESHOLDS.flat_side and 2 * cv2.countNonZero(mask[side]) > mask[side].size:
            return round((darkest + lightest) / 2)
    corners = sorted(int(grey[at]) for at in ((0, 0), (0, -1), (-1, 0), (-1, -1)) if mask[at])
    if len(corners) >= 2 and corners[1] <= THRESHOLDS.pure_fill:
        return 0
    if len(corners) >= 2 and corners[-2] >= 255 - THRESHOLDS.pure_fill:
        return 255
    return None


def _differs(grey: Pixels, fill: int) -> Pixels:
    """Mark with 1 the pixels that are not the fill. Lone ones are JPEG's noise."""
    differs = (cv2.absdiff(grey, np.full_like(grey, fill)) > THRESHOLDS.fill_ringing).view(np.uint8)
    return np.asarray(cv2.medianBlur(differs, 3))


def _cut_to(content: Content, hull: NDArray[np.integer], *, solid: bool) -> Content:
    """Cut out a solid picture exactly, or lettering on a plain ground with some of that ground around it."""
    mask = content.mask
    if solid:
        mask = mask & np.asarray(cv2.fillConvexPoly(np.zeros_like(mask), hull, (1,)), np.uint8)
    left, top, width, height = cv2.boundingRect(hull)
    centre, (along, across), angle = cv2.minAreaRect(hull)
    quarter_turns = round(angle / 90)
    if quarter_turns % 2:
        along, across = across, along
    margin = 0 if solid else round(_MARGIN * min(along, across)) + 1
    if (along + 1) * (across + 1) > THRESHOLDS.turned_picture * width * height:
        start_x, start_y = max(left - margin, 0), max(top - margin, 0)
        window = np.s_[start_y : top + height + margin, start_x : left + width + margin]
        shift = np.array([[1, 0, start_x], [0, 1, start_y], [0, 0, 1]])
        return Content(content.grey[window], mask[window], content.to_source @ shift)
    turn = cv2.getRotationMatrix2D(centre, angle - 90 * quarter_turns, 1)
    turn[:, 2] += np.array([along, across]) / 2 + margin - centre
    size = round(along) + 1 + 2 * margin, round(across) + 1 + 2 * margin
    return Content(
        np.asarray(cv2.warpAffine(content.grey, turn, size, borderMode=cv2.BORDER_REPLICATE)),
        np.asarray(cv2.warpAffine(mask, turn, size, flags=cv2.INTER_NEAREST)),
        content.to_source @ np.linalg.inv(np.vstack([turn, (0, 0, 1)])),
    )
