"""The little that is kept of each crop and photo to look for its copies."""

import cv2
import numpy as np

from stcurate.images import Pixels

THUMBNAIL = (12, 32)
PHOTO_PRINT = (8, 8)
_TWICE = 2 * THUMBNAIL[1], 2 * THUMBNAIL[0]


def grey(pixels: Pixels) -> Pixels:
    return pixels if pixels.ndim == 2 else np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))


def thumbnail(crop: Pixels) -> Pixels:
    """Blurred as it shrinks: otherwise a long word's strokes alias, differently under each box."""
    small = crop.shape[0] <= 2.5 * _TWICE[1] and crop.shape[1] <= 2.5 * _TWICE[0]
    twice = cv2.resize(grey(crop), _TWICE, interpolation=cv2.INTER_LINEAR if small else cv2.INTER_AREA)
    return np.asarray(cv2.pyrDown(twice))


def photo_print(photo: Pixels) -> Pixels:
    """Block means of a 96×96 grid of samples, which costs the same for a photo of any size."""
    samples = grey(np.asarray(cv2.resize(photo, (96, 96))))
    return np.asarray(cv2.resize(samples, PHOTO_PRINT, interpolation=cv2.INTER_AREA))
