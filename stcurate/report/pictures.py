"""Pictures of samples, for people to look at."""

from collections.abc import Sequence

import cv2
import numpy as np

from stcurate import images
from stcurate.errors import StcurateError
from stcurate.images import Pixels
from stcurate.store.builds import PartInfo
from stcurate.store.containers import open_images

NO_PICTURE = ("bad_annotation", "bad_box", "image_missing", "image_unreadable")  # reasons that leave no crop


def raw_image(part: PartInfo, name: str) -> bytes:
    """Read an image from the raw data. The result is empty if that has since been moved."""
    try:
        return open_images(part.root, part.container).read(name.encode())[0]
    except (StcurateError, OSError):
        return b""


def decoded(data: bytes, *, upright: bool = True) -> Pixels | None:
    try:
        return images.decode(data, upright=upright).pixels
    except images.UnreadableImageError:
        return None


def points(polygon: Sequence[float]) -> np.typing.NDArray[np.float64]:
    """Turn an outline into rows of x and y, whatever is wrong with it."""
    paired = np.nan_to_num(polygon[: len(polygon) // 2 * 2]).clip(-1e6, 1e6)
    return np.asarray(paired, np.float64).reshape(-1, 2)


def boxed(photo: Pixels | None, polygon: Sequence[float] | None) -> Pixels | None:
    """Cut an outline's bounding box from its photo, for a row that the build never cut."""
    if photo is None or polygon is None:
        return photo
    corners = points(polygon).clip(0)
    if not len(corners):
        return None
    (left, top), (right, bottom) = corners.min(axis=0).astype(int), np.ceil(corners.max(axis=0)).astype(int)
    crop = photo[top:bottom, left:right]
    return crop if crop.size else None


def fitted(pixels: Pixels, width: int, height: int, *, enlarge: bool = False) -> Pixels:
    """Shrink a picture to fit a box, keeping its shape. With `enlarge`, a small one grows to fit."""
    scale = min(width / pixels.shape[1], height / pixels.shape[0])
    if scale >= 1 and not enlarge:
        return pixels
    size = max(round(pixels.shape[1] * scale), 1), max(round(pixels.shape[0] * scale), 1)
    return np.asarray(
        cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    )
