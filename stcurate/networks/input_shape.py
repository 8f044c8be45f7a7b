"""The fixed size of a recogniser's input, and decoding the crops of LMDBs to it.

This module does not import torch, so the loader's worker processes start quickly and stay small.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from stcurate import images
from stcurate.images import Pixels
from stcurate.store.lmdbs import Reader


class Shape(NamedTuple):
    height: int
    width: int
    grey: bool
    bicubic: bool  # Pillow's bicubic; otherwise OpenCV's bilinear

    @property
    def channels(self) -> int:
        return 1 if self.grey else 3

    def resized(self, pixels: Pixels) -> Pixels:
        size = self.width, self.height
        if self.bicubic:
            return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC))
        return np.asarray(cv2.resize(pixels, size))

    def resized_quickly(self, pixels: Pixels) -> Pixels:
        """Resize in a sixth of the time, to within about 1% of `resized`. It suits crops to be augmented."""
        if not self.bicubic:
            return self.resized(pixels)
        # OpenCV's bicubic does not average what it shrinks, so a side is first halved as often as it can be.
        rows, columns = pixels.shape[:2]
        while rows >= 2 * self.height or columns >= 2 * self.width:
            rows = rows // 2 if rows >= 2 * self.height else rows
            columns = columns // 2 if columns >= 2 * self.width else columns
            pixels = np.asarray(cv2.resize(pixels, (columns, rows)))
        return np.asarray(cv2.resize(pixels, (self.width, self.height), interpolation=cv2.INTER_CUBIC))


class DecodedCrops(NamedTuple):
    """Crops at one shape. One that cannot be decoded is black, and its size is 0 × 0."""

    pixels: Pixels  # crops × rows × columns × channels
    sizes: NDArray[np.int32]  # each crop's width and height as it is stored
    labels: NDArray[np.object_]  # "" in an unlabeled set

    @classmethod
    def blank(cls, count: int, shape: Shape) -> "DecodedCrops":
        """Make room for crops. The system supplies the memory of their pixels only once it is written."""
        pixels = np.zeros((count, shape.height, shape.width, shape.channels), np.uint8)
        return cls(pixels, np.zeros((count, 2), np.int32), np.full(count, "", object))

    def take(self, rows: NDArray[np.integer]) -> "DecodedCrops":
        return DecodedCrops(self.pixels[rows], self.sizes[rows], self.labels[rows])

    def put(self, rows: NDArray[np.integer], crops: "DecodedCrops") -> None:
        self.pixels[rows], self.sizes[rows], self.labels[rows] = crops


def decode_records(shape: Shape, exact: bool, records: Sequence[tuple[Path, Sequence[int]]]) -> DecodedCrops:
    """Decode the records with the given indices in each LMDB, and resize them exactly or quickly."""
    resized = shape.resized if exact else shape.resized_quickly
    crops = DecodedCrops.blank(sum(len(indices) for _, indices in records), shape)
    row = 0
    for path, indices in records:
        with Reader(path, readahead=False) as reader:
            for index in indices:
                crops.labels[row] = reader.label(index) or ""
                try:
                    pixels = images.decode(reader.image(index), grey=shape.grey).pixels
                except images.UnreadableImageError:
                    pass  # its size stays 0 × 0
                else:
                    crops.sizes[row] = pixels.shape[1], pixels.shape[0]
                    crops.pixels[row] = np.atleast_3d(resized(pixels))
                row += 1
    return crops
