"""ViTSTR's random augmentation: eight groups of operations, each at one of three magnitudes.

An operation takes pixels in [0, 1] as rows × columns × channels, a magnitude from 1 to 3, and a generator.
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


def _soft(x: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(x, (0, 0), sigma).reshape(x.shape)


def _sized(x: Array, like: Array, method: int = cv2.INTER_LINEAR) -> Array:
    return cv2.resize(x, like.shape[1::-1], interpolation=method).reshape(*like.shape[:2], -1)


def _field(x: Array, cells: int, rng: Generator) -> Array:
    """Smooth noise in about [0, 1]."""
    return _sized(rng.random((cells, cells), np.float32), x, cv2.INTER_CUBIC)


def _places(x: Array) -> tuple[Array, Array]:
    """Each pixel's position across and down, from −1 to 1."""
    across, down = np.meshgrid(*(np.linspace(-1, 1, n, dtype=np.float32) for n in x.shape[1::-1]))
    return across[..., None], down[..., None]


def _moved(x: Array, where: Callable[[Array, Array], tuple[Array, Array]]) -> Array:
    maps = [
        ((m + 1) * (n - 1) / 2).astype(np.float32)
        for m, n in zip(where(*_places(x)), x.shape[1::-1], strict=True)
    ]
    return cv2.remap(x, maps[0], maps[1], cv2.INTER_LINEAR).reshape(x.shape)


def _streaked(x: Array, length: int, degrees: float) -> Array:
    kernel = np.zeros((2 * length + 1,) * 2, np.float32)
    dx, dy = (round(length * f(np.radians(degrees))) for f in (np.cos, np.sin))
    cv2.line(kernel, (length - dx, length - dy), (length + dx, length + dy), (1,))
    return cv2.filter2D(x, -1, kernel / kernel.sum()).reshape(x.shape)


def _equalise(x: Array, m: int, rng: Generator) -> Array:
    return np.asarray(cv2.equalizeHist(_bytes(x).reshape(len(x), -1)).reshape(x.shape) / 255)


def _jpeg(x: Array, m: int, rng: Generator) -> Array:
    data = cv2.imencode(".jpg", _bytes(x), [cv2.IMWRITE_JPEG_QUALITY, 30 - 5 * m])[1]
    return np.asarray(np.asarray(cv2.imdecode(data, cv2.IMREAD_UNCHANGED)).reshape(x.shape) / 255)


def _pixelate(x: Array, m: int, rng: Generator) -> Array:
    small = cv2.resize(x, None, fx=0.7 - m / 10, fy=0.7 - m / 10, interpolation=cv2.INTER_AREA)
    return _sized(small, x, cv2.INTER_NEAREST)


def _defocus(x: Array, m: int, rng: Generator) -> Array:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * m + 3,) * 2)
    return cv2.filter2D(x, -1, disc / disc.sum()).reshape(x.shape)


def _glass(x: Array, m: int, rng: Generator) -> Array:
    dx, dy = rng.uniform(-0.008 * m, 0.008 * m, (2, *x.shape[:2], 1))
    return _soft(_moved(x, lambda u, v: (u + dx, v + dy)), 0.7)


def _scaled(x: Array, factor: float) -> Array:
    return _moved(x, lambda u, v: (u / factor, v / factor))


def _falling(x: Array, m: int, rng: Generator, length: int) -> Array:
    drops = _soft((rng.random((*x.shape[:2], 1)) < 0.003 * m).astype(np.float32), 4 / length + 0.3)
    streaks = _streaked(drops, length, rng.uniform(60, 120))
    return np.asarray(x + (1 - x) * streaks / max(streaks.max(), 1e-6) * 1.5)


def _shadow(x: Array, m: int, rng: Generator) -> Array:
    u, v = _places(x)
    return x * np.where(u + rng.uniform(-1, 1) * v < rng.uniform(-0.5, 0.5), 1 - 0.2 * m, 1)


def _grid(x: Array, m: int, rng: Generator, lines: Callable[[Array, Array], list[Array]]) -> Array:
    spacing = 1 / (2 + 3 * m + rng.random())
    return np.asarray(x * np.all([line % spacing > 0.012 for line in lines(*_places(x))], 0))


def _curve(x: Array, m: int, rng: Generator) -> Array:
    bend = 0.25 * m * rng.choice((-1, 1))
    return _moved(x, lambda u, v: (u, v * (1 + abs(bend) / 2) + bend * (u * u - 0.5)))


def _distort(x: Array, m: int, rng: Generator, vertical: int) -> Array:
    dx, dy = (0.12 * m * (_field(x, 4, rng) - 0.5) for _ in range(2))
    return _moved(x, lambda u, v: (u + dx, v + vertical * 2 * dy))


def _rotate(x: Array, m: int, rng: Generator) -> Array:
    angle = np.radians(rng.uniform(m - 1, m) * 15 * rng.choice((-1, 1)))
    cos, sin = np.array([np.cos(angle), np.sin(angle)]) * (abs(np.cos(angle)) + abs(np.sin(angle)))
    return _moved(x, lambda u, v: (cos * u - sin * v, sin * u + cos * v))


def _perspective(x: Array, m: int, rng: Generator) -> Array:
    lean = 0.08 * m * rng.choice((-1, 1))
    return _moved(x, lambda u, v: ((u + lean) / (1 + lean * u), v * (1 + abs(lean)) / (1 + lean * u)))


GROUPS: dict[str, dict[str, Operation]] = {
    "process": {
        "posterise": lambda x, m, _: np.floor(x * (64 >> m)) / (64 >> m),
        "solarise": lambda x, m, _: np.where(x > 1 - m / 4, 1 - x, x),
        "invert": lambda x, m, _: 1 - x,
        "equalise": _equalise,
        "auto-contrast": lambda x, m, _: (x - x.min()) / max(np.ptp(x), 1e-3),
        "sharpness": lambda x, m, _: x + m * (x - _soft(x, 1)),
        "colour": lambda x, m, _: x + m / 3 * (x.mean(2, keepdims=True) - x),
    },
    "camera": {
        "contrast": lambda x, m, _: x.mean() + (x - x.mean()) * (0.5 - m / 10),
        "brightness": lambda x, m, _: x + m / 10,
        "jpeg": _jpeg,
        "pixelate": _pixelate,
    },
    "noise": {
        "gaussian": lambda x, m, rng: x + rng.normal(0, 0.04 + 0.03 * m, x.shape),
        "shot": lambda x, m, rng: rng.poisson(x * 60 / m) * m / 60,
        "impulse": lambda x, m, rng: np.where(
            rng.random(x.shape) < 0.03 * m, rng.integers(2, size=x.shape), x
        ),
        "speckle": lambda x, m, rng: x * rng.normal(1, 0.1 + 0.05 * m, x.shape),
    },
    "blur": {
        "gaussian": lambda x, m, _: _soft(x, 0.5 + m / 2),
        "defocus": _defocus,
        "motion": lambda x, m, rng: _streaked(x, 2 * m, rng.uniform(-45, 45)),
        "glass": _glass,
        "zoom": lambda x, m, _: np.mean([_scaled(x, 1 + 0.01 * m * step) for step in range(4)], 0),
    },
    "weather": {
        "fog": lambda x, m, rng: x + (1 - x) * 0.25 * m * _field(x, 4, rng),
        "snow": partial(_falling, length=3),
        "frost": lambda x, m, rng: x * (1 - m / 10) + 0.2 * m * _field(x, 8, rng) * _field(x, 60, rng),
        "rain": partial(_falling, length=9),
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
        "shrink": lambda x, m, _: _scaled(x, 1 - m / 10),
    },
}


def corrupted(pixels: Pixels, groups: int, rng: Random) -> Pixels:
    """Half of all images stay intact. The rest get one operation from each of `groups` distinct groups."""
    if rng.random() < 0.5:
        return pixels
    generator = np.random.default_rng(rng.getrandbits(64))
    x: Array = np.atleast_3d(pixels) / 255
    for group in rng.sample(list(GROUPS.values()), groups):
        x = rng.choice(list(group.values()))(x.astype(np.float32), rng.randint(1, 3), generator).clip(0, 1)
    return _bytes(x).reshape(pixels.shape)
