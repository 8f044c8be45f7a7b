"""The little that is kept of each crop and photo to look for its copies."""

import cv2
import numpy as np
from numpy.typing import NDArray

from stcurate.images import Pixels

Fingerprints = NDArray[np.uint8]

THUMBNAIL = (12, 32)
FINGERPRINT_BYTES = THUMBNAIL[0] * THUMBNAIL[1] + 2
PHOTO_THUMBNAIL = (8, 8)
_TWICE = 2 * THUMBNAIL[1], 2 * THUMBNAIL[0]


def fingerprint_crop(crop: Pixels, into: Fingerprints) -> None:
    """Write a crop's fingerprint: a grey thumbnail, then the mean colour of its middle."""
    small = crop.shape[0] <= 2.5 * _TWICE[1] and crop.shape[1] <= 2.5 * _TWICE[0]
    twice = cv2.resize(crop, _TWICE, interpolation=cv2.INTER_LINEAR if small else cv2.INTER_AREA)
    # Blurred as it shrinks: otherwise a long word's strokes alias, differently under each box.
    into[:-2] = cv2.pyrDown(cv2.cvtColor(twice, cv2.COLOR_RGB2GRAY)).ravel()
    red, green, blue, _ = cv2.mean(twice[4:-4, 8:-8])
    into[-2] = 128.5 + (red - green) * 0.49
    into[-1] = 128.5 + (blue - green) * 0.49


def thumbnails(fingerprints: Fingerprints) -> Pixels:
    return fingerprints[:, :-2].reshape(-1, *THUMBNAIL)


def tints(fingerprints: Fingerprints) -> NDArray[np.float32]:
    """Return mean red and blue, less green. Both are 0 for a grey crop."""
    return (fingerprints[:, -2:].astype(np.float32) - 128) / np.float32(0.49)


def fingerprint_photo(photo: Pixels) -> Pixels:
    """Return block means of a 96×96 grid of samples, which costs the same for a photo of any size."""
    samples = cv2.cvtColor(cv2.resize(photo, (96, 96)), cv2.COLOR_RGB2GRAY)
    return np.asarray(cv2.resize(samples, PHOTO_THUMBNAIL, interpolation=cv2.INTER_AREA))
