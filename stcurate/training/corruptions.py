"""ViTSTR's random augmentation: eight groups of operations, each at one of three levels.

An operation takes pixels in [0, 1] as rows × columns × channels, a level from 1 to 3, and a generator.
"""

from collections.abc import Callable
from functools import partial
from random import Random
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from stcurate.images import Pixels

Array = NDArray[Any]
Operation = Callable[[Array, int, Generator], Array]


def _bytes(x: Array) -> Pixels:
    return np.asarray(x.clip(0, 1) * 255 + 0.5, np.uint8)


def _blurred(x: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(x, (0, 0), sigma).reshape(x.shape)


def _resized_like(x: Array, like: Array, method: int = cv2.INTER_LINEAR) -> Array:
    return cv2.resize(x, like.shape[1::-1], interpolation=method).reshape(*like.shape[:2], -1)


def _smooth_noise(x: Array, cells: int, rng: Generator) -> Array:
    """Return smooth noise in about [0, 1]."""
    return _resized_like(rng.random((cells, cells), np.float32), x, cv2.INTER_CUBIC)


def _coordinates(x: Array) -> tuple[Array, Array]:
    """Return each pixel's position across and down, from −1 to 1."""
    across, down = np.meshgrid(*(np.linspace(-1, 1, n, dtype=np.float32) for n in x.shape[1::-1]))
    return across[..., None], down[..., None]


def _remapped(x: Array, where: Callable[[Array, Array], tuple[Array, Array]]) -> Array:
    maps = [
        ((level + 1) * (n - 1) / 2).astype(np.float32)
        for level, n in zip(where(*_coordinates(x)), x.shape[1::-1], strict=True)
    ]
    return cv2.remap(x, maps[0], maps[1], cv2.INTER_LINEAR).reshape(x.shape)


def _motion_blurred(x: Array, length: int, degrees: float) -> Array:
    kernel = np.zeros((2 * length + 1,) * 2, np.float32)
    dx, dy = (round(length * f(np.radians(degrees))) for f in (np.cos, np.sin))
    cv2.line(kernel, (length - dx, length - dy), (length + dx, length + dy), (1,))
    return cv2.filter2D(x, -1, kernel / kernel.sum()).reshape(x.shape)


def _equalise(x: Array, level: int, rng: Generator) -> Array:
    return np.asarray(cv2.equalizeHist(_bytes(x).reshape(len(x), -1)).reshape(x.shape) / 255)


def _jpeg(x: Array, level: int, rng: Generator) -> Array:
    data = cv2.imencode(".jpg", _bytes(x), [cv2.IMWRITE_JPEG_QUALITY, 30 - 5 * level])[1]
    return np.asarray(np.asarray(cv2.imdecode(data, cv2.IMREAD_UNCHANGED)).reshape(x.shape) / 255)


def _pixelate(x: Array, level: int, rng: Generator) -> Array:
    small = cv2.resize(x, None, fx=0.7 - level / 10, fy=0.7 - level / 10, interpolation=cv2.INTER_AREA)
    return _resized_like(small, x, cv2.INTER_NEAREST)


def _defocus(x: Array, level: int, rng: Generator) -> Array:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * level + 3,) * 2)
    return cv2.filter2D(x, -1, disc / disc.sum()).reshape(x.shape)


def _glass(x: Array, level: int, rng: Generator) -> Array:
    dx, dy = rng.uniform(-0.008 * level, 0.008 * level, (2, *x.shape[:2], 1))
    return _blurred(_remapped(x, lambda u, v: (u + dx, v + dy)), 0.7)


def _scaled(x: Array, factor: float) -> Array:
    return _remapped(x, lambda u, v: (u / factor, v / factor))


def _precipitation(x: Array, level: int, rng: Generator, length: int) -> Array:
    drops = _blurred((rng.random((*x.shape[:2], 1)) < 0.003 * level).astype(np.float32), 4 / length + 0.3)
    streaks = _motion_blurred(drops, length, rng.uniform(60, 120))
    return np.asarray(x + (1 - x) * streaks / max(streaks.max(), 1e-6) * 1.5)


def _shadow(x: Array, level: int, rng: Generator) -> Array:
    u, v = _coordinates(x)
    return x * np.where(u + rng.uniform(-1, 1) * v < rng.uniform(-0.5, 0.5), 1 - 0.2 * level, 1)


def _grid(x: Array, level: int, rng: Generator, lines: Callable[[Array, Array], list[Array]]) -> Array:
    spacing = 1 / (2 + 3 * level + rng.random())
    return np.asarray(x * np.all([line % spacing > 0.012 for line in lines(*_coordinates(x))], 0))


def _curve(x: Array, level: int, rng: Generator) -> Array:
    bend = 0.25 * level * rng.choice((-1, 1))
    return _remapped(x, lambda u, v: (u, v * (1 + abs(bend) / 2) + bend * (u * u - 0.5)))


def _distort(x: Array, level: int, rng: Generator, vertical: int) -> Array:
    dx, dy = (0.12 * level * (_smooth_noise(x, 4, rng) - 0.5) for _ in range(2))
    return _remapped(x, lambda u, v: (u + dx, v + vertical * 2 * dy))


def _rotate(x: Array, level: int, rng: Generator) -> Array:
    angle = np.radians(rng.uniform(level - 1, level) * 15 * rng.choice((-1, 1)))
    cos, sin = np.array([np.cos(angle), np.sin(angle)]) * (abs(np.cos(angle)) + abs(np.sin(angle)))
    return _remapped(x, lambda u, v: (cos * u - sin * v, sin * u + cos * v))


def _perspective(x: Array, level: int, rng: Generator) -> Array:
    lean = 0.08 * level * rng.choice((-1, 1))
    return _remapped(x, lambda u, v: ((u + lean) / (1 + lean * u), v * (1 + abs(lean)) / (1 + lean * u)))


GROUPS: dict[str, dict[str, Operation]] = {
    "process": {
        "posterise": lambda x, level, _: np.floor(x * (64 >> level)) / (64 >> level),
        "solarise": lambda x, level, _: np.where(x > 1 - level / 4, 1 - x, x),
        "invert": lambda x, level, _: 1 - x,
        "equalise": _equalise,
        "auto-contrast": lambda x, level, _: (x - x.min()) / max(np.ptp(x), 1e-3),
        "sharpness": lambda x, level, _: x + level * (x - _blurred(x, 1)),
        "colour": lambda x, level, _: x + level / 3 * (x.mean(2, keepdims=True) - x),
    },
    "camera": {
        "contrast": lambda x, level, _: x.mean() + (x - x.mean()) * (0.5 - level / 10),
        "brightness": lambda x, level, _: x + level / 10,
        "jpeg": _jpeg,
        "pixelate": _pixelate,
    },
    "noise": {
        "gaussian": lambda x, level, rng: x + rng.normal(0, 0.04 + 0.03 * level, x.shape),
        "shot": lambda x, level, rng: rng.poisson(x * 60 / level) * level / 60,
        "impulse": lambda x, level, rng: np.where(
            rng.random(x.shape) < 0.03 * level, rng.integers(2, size=x.shape), x
        ),
        "speckle": lambda x, level, rng: x * rng.normal(1, 0.1 + 0.05 * level, x.shape),
    },
    "blur": {
        "gaussian": lambda x, level, _: _blurred(x, 0.5 + level / 2),
        "defocus": _defocus,
        "motion": lambda x, level, rng: _motion_blurred(x, 2 * level, rng.uniform(-45, 45)),
        "glass": _glass,
        "zoom": lambda x, level, _: np.mean([_scaled(x, 1 + 0.01 * level * step) for step in range(4)], 0),
    },
    "weather": {
        "fog": lambda x, level, rng: x + (1 - x) * 0.25 * level * _smooth_noise(x, 4, rng),
        "snow": partial(_precipitation, length=3),
        "frost": lambda x, level, rng: (
            x * (1 - level / 10) + 0.2 * level * _smooth_noise(x, 8, rng) * _smooth_noise(x, 60, rng)
        ),
        "rain": partial(_precipitation, length=9),
        "shadow": _shadow,
    },
    "pattern": {
        "vertical": partial(_grid, lines=lambda u, v: [u]),
        "horizontal": partial(_grid, lines=lambda u, v: [v]),
        "both": partial(_grid, lines=lambda u, v: [u, v]),
        "rectangles": partial(_grid, lines=lambda u, v: [np.maximum(abs(u), abs(v))]),
        "ellipses": partial(_grid, lines=lambda u, v: [np.hypot(u, v)]),
    },
    "warp": {
        "curve": _curve,
        "distort": partial(_distort, vertical=1),
        "stretch": partial(_distort, vertical=0),
    },
    "geometry": {
        "rotate": _rotate,
        "perspective": _perspective,
        "shrink": lambda x, level, _: _scaled(x, 1 - level / 10),
    },
}


def corrupted(pixels: Pixels, groups: int, rng: Random) -> Pixels:
    """Apply one operation from each of `groups` distinct groups. Half of all images stay intact."""
    if rng.random() < 0.5:
        return pixels
    generator = np.random.default_rng(rng.getrandbits(64))
    x: Array = np.atleast_3d(pixels) / 255
    for group in rng.sample(list(GROUPS.values()), groups):
        x = rng.choice(list(group.values()))(x.astype(np.float32), rng.randint(1, 3), generator).clip(0, 1)
    return _bytes(x).reshape(pixels.shape)
