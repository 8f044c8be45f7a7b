"""ViTSTR's random augmentation: eight groups of operations, each at one of three levels.

An operation takes images `x` in [0, 1] as batch × channels × rows × columns, each one's level from 1 to 3 as
batch × 1 × 1 × 1, and their random draws. The numbers in an operation set its strength.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from stcurate.networks.hardware import to_device
from stcurate.training import warping
from stcurate.training.draws import Draws

Operation = Callable[[Tensor, Tensor, Draws], Tensor]

INTACT_SHARE = 0.5
LEVELS = 3
_IMAGE = (1, 2, 3)  # the dimensions of one image
_JPEG_BLOCK = 8


def _blurred(x: Tensor, sigma: Tensor) -> Tensor:
    return warping.blurred(x, sigma, sigma)


def _places(x: Tensor) -> tuple[Tensor, Tensor]:
    return warping.pixel_centres(x.shape[2], x.shape[3], x.device)


def _remapped(x: Tensor, across: Tensor, down: Tensor) -> Tensor:
    """Read `x` at other places. It is black beyond its edges."""
    inside = (across.abs() <= 1) & (down.abs() <= 1)
    return warping.sampled(x, across, down) * inside


def _smooth_noise(x: Tensor, cells: int, draws: Draws) -> Tensor:
    """Return noise in about [0, 1] that varies over `cells` patches each way."""
    return warping.sampled(draws.noise(1, cells, cells), *_places(x))


def _filtered(x: Tensor, radius: int, weights: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """Convolve each image with its own kernel, a function of the offsets across and down."""
    offsets = torch.arange(-radius, radius + 1, dtype=torch.float32, device=x.device)
    kernels = weights(offsets[None, :], offsets[:, None]).float()
    kernels = (kernels / kernels.sum(_IMAGE, keepdim=True)).expand(-1, x.shape[1], -1, -1).flatten(0, 1)
    planes = functional.pad(x, [radius] * 4, "replicate").flatten(0, 1)
    return functional.conv2d(planes[None], kernels[:, None], groups=len(planes)).reshape(x.shape)


def _streaked(x: Tensor, radius: int, length: Tensor | int, angle: Tensor) -> Tensor:
    def line(across: Tensor, down: Tensor) -> Tensor:
        along = across * angle.cos() + down * angle.sin()
        aside = across * angle.sin() - down * angle.cos()
        return (1 - aside.abs()).clamp(min=0) * (along.abs() <= length)

    return _filtered(x, radius, line)


def _angles(draws: Draws, low: float, high: float) -> Tensor:
    return draws.column(np.radians(draws.uniform(low, high)))


def _posterise(x: Tensor, level: Tensor, draws: Draws) -> Tensor:
    shades = 64 / 2**level
    return (x * shades).floor() / shades


def _equalise(x: Tensor, level: Tensor, draws: Draws) -> Tensor:
    shades = (x * 255).round().long().flatten(1)
    counts = x.new_zeros(len(x), 256).scatter_add_(1, shades, torch.ones_like(shades, dtype=x.dtype))
    return (counts.cumsum(1) / shades.shape[1]).gather(1, shades).view(x.shape)


def _auto_contrast(x: Tensor, level: Tensor, draws: Draws) -> Tensor:
    darkest, lightest = x.amin(_IMAGE, keepdim=True), x.amax(_IMAGE, keepdim=True)
    return (x - darkest) / (lightest - darkest).clamp(min=1e-3)


def _contrast(x: Tensor, level: Tensor, draws: Draws) -> Tensor:
    mean = x.mean(_IMAGE, keepdim=True)
    return mean + (x - mean) * (0.5 - level / 10)


def _jpeg(x: Tensor, level: Tensor, draws: Draws) -> Tensor:
    """Round the cosine transform of each block, more coarsely at higher frequencies, as JPEG does."""
    rows, columns = x.shape[2:]
    index = torch.arange(_JPEG_BLOCK, device=x.device)
    waves = (math.pi * index[:, None] * (index + 0.5) / _JPEG_BLOCK).cos()
    transform = functional.normalize(waves)
    padded = functional.pad(x, (0, -columns % _JPEG_BLOCK, 0, -rows % _JPEG_BLOCK), "replicate")
    blocks = padded.unfold(2, _JPEG_BLOCK, _JPEG_BLOCK).unfold(3, _JPEG_BLOCK, _JPEG_BLOCK)
    quality = 30 - 5 * level[..., None, None]
    steps = (12 + 6 * (index[:, None] + index)) / 255 * 50 / quality
    rounded = (transform @ blocks @ transform.T / steps).round() * steps
    restored = (transform.T @ rounded @ transform).transpose(3, 4).reshape(padded.shape)
    return restored[..., :rows, :columns]


def _pixelate(x: Tensor, level: Tensor, draws: Draws) -> Tensor:
    share = 0.7 - level / 10  # of the pixels along each side

    def snapped(places: Tensor, pixels: int) -> Tensor:
        cell = 2 / (pixels * share)
        return ((places / cell).floor() + 0.5) * cell

    across, down = _places(x)
    smooth = _blurred(x, warping.ANTIALIAS_SIGMA / share)
    return warping.sampled(smooth, snapped(across, x.shape[3]), snapped(down, x.shape[2]))


def _gaussian_noise(x: Tensor, level: Tensor, draws: Draws) -> Tensor:
    return x + (0.04 + 0.03 * level) * draws.normal_noise(*x.shape[1:])


def _shot_noise(x: Tensor, level: Tensor, draws: Draws) -> Tensor:
    return x + (x * level / 60).sqrt() * draws.normal_noise(*x.shape[1:])


def _impulse_noise(x: Tensor, level: Tensor, draws: Draws) -> Tensor:
    noise, share = draws.noise(*x.shape[1:]), 0.015 * level
    return x.masked_fill(noise < share, 0).masked_fill(noise > 1 - share, 1)


def _speckle_noise(x: Tensor, level: Tensor, draws: Draws) -> Tensor:
    return x * (1 + (0.1 + 0.05 * level) * draws.normal_noise(*x.shape[1:]))


def _defocus(x: Tensor, level: Tensor, draws: Draws) -> Tensor:
    return _filtered(x, LEVELS + 1, lambda across, down: across**2 + down**2 < (level + 1.25) ** 2)


def _glass(x: Tensor, level: Tensor, draws: Draws) -> Tensor:
    across, down = _places(x)
    shifts = 0.016 * level * (draws.noise(2, *x.shape[2:]) - 0.5)
    scattered = warping.sampled(x, across + shifts[:, :1], down + shifts[:, 1:])
    return _blurred(scattered, torch.full_like(level, 0.7))


def _zoomed(x: Tensor, factor: Tensor) -> Tensor:
    across, down = _places(x)
    return _remapped(x, across / factor, down / factor)


def _zoom_blur(x: Tensor, level: Tensor, draws: Draws) -> Tensor:
    return torch.stack([x, *(_zoomed(x, 1 + 0.01 * level * step) for step in (1, 2, 3))]).mean(0)


def _fog(x: Tensor, level: Tensor, draws: Draws) -> Tensor:
    return x + (1 - x) * 0.25 * level * _smooth_noise(x, 4, draws)


def _frost(x: Tensor, level: Tensor, draws: Draws) -> Tensor:
    return x * (1 - level / 10) + 0.2 * level * _smooth_noise(x, 8, draws) * _smooth_noise(x, 60, draws)


def _precipitation(x: Tensor, level: Tensor, draws: Draws, length: int) -> Tensor:
    points = (draws.noise(1, *x.shape[2:]) < 0.003 * level).float()
    drops = _blurred(points, torch.full_like(level, 4 / length + 0.3))
    streaks = _streaked(drops, length, length, _angles(draws, 60, 120))
    return x + (1 - x) * 1.5 * streaks / streaks.amax(_IMAGE, keepdim=True).clamp(min=1e-6)


def _shadow(x: Tensor, level: Tensor, draws: Draws) -> Tensor:
    across, down = _places(x)
    slope, edge = draws.column(draws.uniform(-1, 1)), draws.column(draws.uniform(-0.5, 0.5))
    return torch.where(across + slope * down < edge, x * (1 - 0.2 * level), x)


def _grid(x: Tensor, level: Tensor, draws: Draws, distances: Callable[..., list[Tensor]]) -> Tensor:
    """Draw black lines at even steps of each distance, which is a function of the places across and down."""
    spacing = 1 / (2 + 3 * level + draws.column(draws.uniform()))
    for distance in distances(*_places(x)):
        x = x * (distance % spacing > 0.012)
    return x


def _curve(x: Tensor, level: Tensor, draws: Draws) -> Tensor:
    across, down = _places(x)
    bend = 0.25 * level * draws.column(draws.signs())
    return _remapped(x, across, down * (1 + bend.abs() / 2) + bend * (across**2 - 0.5))


def _distort(x: Tensor, level: Tensor, draws: Draws, vertical: float) -> Tensor:
    across, down = _places(x)
    sideways, upward = (level * (_smooth_noise(x, 4, draws) - 0.5) for _ in range(2))
    return _remapped(x, across + 0.12 * sideways, down + vertical * upward)


def _rotate(x: Tensor, level: Tensor, draws: Draws) -> Tensor:
    across, down = _places(x)
    angle = (math.radians(15) * level - _angles(draws, 0, 15)) * draws.column(draws.signs())
    growth = angle.cos().abs() + angle.sin().abs()
    cos, sin = angle.cos() * growth, angle.sin() * growth
    return _remapped(x, cos * across - sin * down, sin * across + cos * down)


def _perspective(x: Tensor, level: Tensor, draws: Draws) -> Tensor:
    across, down = _places(x)
    lean = 0.08 * level * draws.column(draws.signs())
    depth = 1 + lean * across
    return _remapped(x, (across + lean) / depth, down * (1 + lean.abs()) / depth)


GROUPS: dict[str, dict[str, Operation]] = {
    "process": {
        "posterise": _posterise,
        "solarise": lambda x, level, _: torch.where(x > 1 - level / 4, 1 - x, x),
        "invert": lambda x, level, _: 1 - x,
        "equalise": _equalise,
        "auto-contrast": _auto_contrast,
        "sharpness": lambda x, level, _: x + level * (x - _blurred(x, torch.ones_like(level))),
        "colour": lambda x, level, _: x + level / LEVELS * (x.mean(1, keepdim=True) - x),
    },
    "camera": {
        "contrast": _contrast,
        "brightness": lambda x, level, _: x + level / 10,
        "jpeg": _jpeg,
        "pixelate": _pixelate,
    },
    "noise": {
        "gaussian": _gaussian_noise,
        "shot": _shot_noise,
        "impulse": _impulse_noise,
        "speckle": _speckle_noise,
    },
    "blur": {
        "gaussian": lambda x, level, _: _blurred(x, 0.5 + level / 2),
        "defocus": _defocus,
        "motion": lambda x, level, draws: _streaked(x, 2 * LEVELS, 2 * level, _angles(draws, -45, 45)),
        "glass": _glass,
        "zoom": _zoom_blur,
    },
    "weather": {
        "fog": _fog,
        "snow": partial(_precipitation, length=3),
        "frost": _frost,
        "rain": partial(_precipitation, length=9),
        "shadow": _shadow,
    },
    "pattern": {
        "vertical": partial(_grid, distances=lambda across, down: [across]),
        "horizontal": partial(_grid, distances=lambda across, down: [down]),
        "both": partial(_grid, distances=lambda across, down: [across, down]),
        "rectangles": partial(_grid, distances=lambda across, down: [across.abs().maximum(down.abs())]),
        "ellipses": partial(_grid, distances=lambda across, down: [(across**2 + down**2).sqrt()]),
    },
    "warp": {
        "curve": _curve,
        "distort": partial(_distort, vertical=0.24),
        "stretch": partial(_distort, vertical=0),
    },
    "geometry": {
        "rotate": _rotate,
        "perspective": _perspective,
        "shrink": lambda x, level, _: _zoomed(x, 1 - level / 10),
    },
}


def corrupted(images: Tensor, groups: int, draws: Draws) -> Tensor:
    """Give each image one operation from each of `groups` distinct groups. Half of them stay intact."""
    images, all_groups = images.clone(), list(GROUPS.values())
    changed = draws.uniform() >= INTACT_SHARE
    ranks = np.stack([draws.uniform() for _ in all_groups]).argsort(0).argsort(0)  # groups × images
    for number in draws.order(len(all_groups)):  # one order for the batch, so each operation runs once
        operations = all_groups[number].values()
        in_group, choices = changed & (ranks[number] < groups), draws.integers(len(operations))
        for choice, operation in enumerate(operations):
            positions = np.flatnonzero(in_group & (choices == choice))
            own_draws = draws.only(positions)
            if len(positions):
                rows = to_device(torch.from_numpy(positions), images.device)
                levels = own_draws.column(1 + own_draws.integers(LEVELS))
                images[rows] = operation(images[rows], levels, own_draws).clamp(0, 1)
    return images
