"""From a decoded crop to a model's input: the papers' augmentations, then the resize."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageEnhance

from stcurate.errors import StcurateError
from stcurate.images import Pixels
from stcurate.training import corruptions


class Shape(NamedTuple):
    height: int
    width: int
    grey: bool
    bicubic: bool  # Pillow's bicubic; otherwise OpenCV's bilinear

    def resized(self, pixels: Pixels) -> Pixels:
        size = self.width, self.height
        if self.bicubic:
            return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC))
        return np.asarray(cv2.resize(pixels, size))


def blur(pixels: Pixels, limit: int, rng: Random) -> Pixels:
    if rng.random() < 0.5:
        return pixels
    return np.asarray(
        cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.1, limit), borderType=cv2.BORDER_REPLICATE)
    )


def _window(pixels: Pixels, height: float, width: float, rng: Random) -> Pixels:
    rows, columns = max(1, int(height)), max(1, int(width))
    top, left = rng.randint(0, pixels.shape[0] - rows), rng.randint(0, pixels.shape[1] - columns)
    return pixels[top : top + rows, left : left + columns]


def crop(pixels: Pixels, percent: int, rng: Random) -> Pixels:
    ratio = rng.uniform(percent / 100, 1)
    return _window(pixels, pixels.shape[0] * ratio, pixels.shape[1] * ratio, rng)


def rotate(pixels: Pixels, degrees: int, rng: Random) -> Pixels:
    """Rotate on a canvas that grows to hold it, with black corners."""
    size = np.array(pixels.shape[1::-1])
    turn = cv2.getRotationMatrix2D(((size - 1) / 2).tolist(), rng.uniform(-degrees, degrees), 1)
    grown = np.ceil(abs(turn[:, :2]) @ size - 1e-6)
    turn[:, 2] += (grown - size) / 2
    return np.asarray(cv2.warpAffine(pixels, turn, grown.astype(int).tolist(), flags=cv2.INTER_CUBIC))


# Each operation, with the range of its number.
_OPERATIONS: dict[str, tuple[Callable[[Pixels, int, Random], Pixels], range]] = {
    "blur": (blur, range(1, 51)),
    "crop": (crop, range(1, 101)),
    "rot": (rotate, range(181)),
    "rand": (corruptions.corrupted, range(1, len(corruptions.GROUPS) + 1)),
}


def _parsed(augment: str) -> list[tuple[str, int]]:
    steps = []
    for part in re.findall(r"[^-+,\s]+", augment.lower()):
        match = re.fullmatch(r"([a-z]+)([0-9]{1,3})", part)
        if match and match[1] in _OPERATIONS and int(match[2]) in _OPERATIONS[match[1]][1]:
            steps.append((match[1], int(match[2])))
        elif part != "none":
            choices = ", ".join(
                f"{n.title()}{r[0]} to {n.title()}{r[-1]}" for n, (_, r) in _OPERATIONS.items()
            )
            raise StcurateError(f"augment: '{part}' is not one of {choices}. Join them as in Crop90-Rot15.")
    return steps


class Augmented:
    """Makes `copies` independent augmentations of a crop."""

    def __init__(self, shape: Shape, augment: str = "none", copies: int = 1) -> None:
        self.shape, self.steps, self.copies = shape, _parsed(augment), copies

    def __call__(self, pixels: Pixels, rng: Random) -> list[Pixels]:
        return [self._view(pixels, rng) for _ in range(self.copies)]

    def _view(self, pixels: Pixels, rng: Random) -> Pixels:
        for name, amount in self.steps:  # ViTSTR's `Rand` follows the resize; Baek's steps precede it
            pixels = _OPERATIONS[name][0](
                self.shape.resized(pixels) if name == "rand" else pixels, amount, rng
            )
        return self.shape.resized(pixels)


@dataclass
class Turns:
    """RotNet's four anticlockwise quarter turns, each made before the resize."""

    shape: Shape

    def __call__(self, pixels: Pixels, rng: Random) -> list[Pixels]:
        return [self.shape.resized(np.ascontiguousarray(np.rot90(pixels, turns))) for turns in range(4)]


@dataclass
class Contrasting:
    """MoCo's two views: a resized window, perhaps grey, colour jitter, perhaps mirrored."""

    shape: Shape

    def __call__(self, pixels: Pixels, rng: Random) -> list[Pixels]:
        return [self._view(pixels, rng), self._view(pixels, rng)]

    def _view(self, pixels: Pixels, rng: Random) -> Pixels:
        image = Image.fromarray(self.shape.resized(self._random_window(pixels, rng)))
        mode = image.mode
        image = (image.convert("L") if rng.random() < 0.2 else image).convert("RGB")
        for kind in rng.sample([ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color, None], 4):
            if kind:
                image = kind(image).enhance(rng.uniform(0.6, 1.4))
            else:
                hsv = cv2.cvtColor(np.asarray(image), cv2.COLOR_RGB2HSV_FULL)
                hsv[..., 0] += np.uint8(round(rng.uniform(-0.4, 0.4) * 256) % 256)
                image = Image.fromarray(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB_FULL))
        return np.asarray(image.convert(mode))[:, :: rng.choice((1, -1))]

    @staticmethod
    def _random_window(pixels: Pixels, rng: Random) -> Pixels:
        """Cut as torchvision's RandomResizedCrop does: ten tries at a near-square, then the centre."""
        height, width = pixels.shape[:2]
        for _ in range(10):
            area, aspect = height * width * rng.uniform(0.2, 1), (4 / 3) ** rng.uniform(-1, 1)
            rows, columns = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
            if rows <= height and columns <= width:
                return _window(pixels, rows, columns, rng)
        rows, columns = min(height, round(width * 4 / 3)), min(width, round(height * 4 / 3))
        return pixels[(height - rows) // 2 :, (width - columns) // 2 :][:rows, :columns]
