"""The little that is kept of each crop and photo to look for its copies."""

import cv2
import numpy as np

from stcurate.images import Pixels

THUMBNAIL = (12, 32)
PHOTO_PRINT = (8, 8)


def _shrunk(pixels: Pixels, shape: tuple[int, int]) -> Pixels:
    grey = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    return np.asarray(cv2.resize(grey, shape[::-1], interpolation=cv2.INTER_AREA))


def thumbnail(crop: Pixels) -> Pixels:
    return _shrunk(crop, THUMBNAIL)


def photo_print(photo: Pixels) -> Pixels:
    """Block means of a 128×128 grid of samples, which costs the same for a photo of any size."""
    return _shrunk(np.asarray(cv2.resize(photo, (128, 128))), PHOTO_PRINT)
