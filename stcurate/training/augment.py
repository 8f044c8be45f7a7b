"""The papers' augmentations, applied to whole batches on the training device.

A crop arrives already resized, together with its stored size. Angles, windows and blur are worked out in its
stored pixels, so they mean what they would before the resize.
"""

import re
from collections.abc import Callable
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from stcurate.errors import StcurateError
from stcurate.networks.input_shape import Shape
from stcurate.training import corruptions, warping
from stcurate.training.draws import Draws, Floats

BLUR_CHANCE, MIN_BLUR = 0.5, 0.1

# MoCo's views, with the values of its reference code.
MIN_WINDOW_AREA, MAX_WINDOW_ASPECT, WINDOW_TRIES = 0.2, 4 / 3, 10
GREY_CHANCE, JITTER = 0.2, 0.4


class Views(Protocol):
    """What a method makes of each crop."""

    source_shape: Shape  # to which crops are decoded
    exact: bool  # whether they reach the model as decoded, and so need the very resize that reading uses

    def __call__(self, pixels: Tensor, sizes: Floats, draws: Draws) -> Tensor:
        """Turn bytes, batch × rows × columns × channels, into views × the same at the model's shape.

        `sizes` holds each crop's stored width and height.
        """


class _Pending:
    """A batch with the blur and the window that it is yet to get, so that it is resampled only once."""

    def __init__(self, images: Tensor, sizes: Floats, shape: Shape) -> None:
        self.shape = shape
        self._start(images, sizes)

    def _start(self, images: Tensor, sizes: Floats) -> None:
        self.images, self.sizes = images, sizes
        self.scales, self.centres = np.ones_like(sizes), np.zeros_like(sizes)  # of the windows
        self.variances = np.zeros(len(sizes))  # of the blur, in stored pixels
        self.changed = False

    def window(self, scales: Floats, places: Floats) -> None:
        """Narrow the windows by `scales`. `places` go from −1 at the left or top to 1 at the other side."""
        self.centres = self.centres + self.scales * (1 - abs(scales)) * places
        self.scales = self.scales * scales
        self.changed = True

    def blur(self, limit: int, draws: Draws) -> None:
        chosen = draws.uniform() < BLUR_CHANCE
        self.variances = self.variances + np.where(chosen, draws.uniform(MIN_BLUR, limit) ** 2, 0)
        self.changed = True

    def crop(self, percent: int, draws: Draws) -> None:
        ratios = draws.uniform(percent / 100, 1)
        self.window(ratios[:, None], _random_places(draws))

    def rotate(self, degrees: int, draws: Draws) -> None:
        self.turn(np.radians(draws.uniform(-degrees, degrees)))

    def turn(self, angles: Floats) -> None:
        """Rotate anticlockwise on a canvas that grows to hold the crop, with black corners."""
        cos, sin = np.cos(angles), np.sin(angles)
        rotations = np.stack([cos, -sin, sin, cos], 1).reshape(-1, 2, 2)
        sizes = self.sizes * abs(self.scales)
        grown = (abs(rotations) @ sizes[..., None])[..., 0]
        linear = rotations * grown[:, None, :] / sizes[:, :, None]
        inside = warping.coverage(_affine(linear, 0 * sizes), *self.shape[:2], self.images.device)
        self._start(self._resampled(linear) * inside, grown)

    def corrupt(self, groups: int, draws: Draws) -> None:
        self._start(corruptions.corrupted(self.result(), groups, draws), self.sizes * abs(self.scales))

    def result(self) -> Tensor:
        return self._resampled(np.eye(2)) if self.changed else self.images

    def _resampled(self, linear: Floats) -> Tensor:
        matrices = _affine(self.scales[..., None] * linear, self.centres)
        resizing = np.array([self.images.shape[3], self.images.shape[2]]) / self.sizes
        blur = self.variances[:, None] * resizing**2
        return warping.warped(self.images, matrices, self.shape.height, self.shape.width, blur)


def _affine(linear: Floats, shifts: Floats) -> Floats:
    return np.concatenate([linear, shifts[..., None]], 2)


def _random_places(draws: Draws) -> Floats:
    return np.stack([draws.uniform(-1, 1), draws.uniform(-1, 1)], 1)


def _as_floats(pixels: Tensor) -> Tensor:
    return pixels.permute(0, 3, 1, 2).contiguous() / 255


def _as_bytes(views: list[Tensor]) -> Tensor:
    return (torch.stack(views) * 255).round_().to(torch.uint8).permute(0, 1, 3, 4, 2).contiguous()


# Each step of the setting `augment`, with the range of its number.
_STEPS: dict[str, tuple[Callable[[_Pending, int, Draws], None], range]] = {
    "blur": (_Pending.blur, range(1, 51)),
    "crop": (_Pending.crop, range(1, 101)),
    "rot": (_Pending.rotate, range(181)),
    "rand": (_Pending.corrupt, range(1, len(corruptions.GROUPS) + 1)),
}


def _parse_steps(augment: str) -> list[tuple[str, int]]:
    steps = []
    for word in re.findall(r"[^-+,\s]+", augment.lower()):
        match = re.fullmatch(r"([a-z]+)([0-9]{1,3})", word)
        if match and match[1] in _STEPS and int(match[2]) in _STEPS[match[1]][1]:
            steps.append((match[1], int(match[2])))
        elif word != "none":
            choices = ", ".join(
                f"{name.title()}{numbers[0]} to {name.title()}{numbers[-1]}"
                for name, (_, numbers) in _STEPS.items()
            )
            raise StcurateError(f"augment: '{word}' is not one of {choices}. Join them as in Crop90-Rot15.")
    return steps


class Augmented:
    """Makes `copies` independent augmentations of each crop, as the setting `augment` describes."""

    def __init__(self, shape: Shape, augment: str = "none", copies: int = 1) -> None:
        self.source_shape, self.steps, self.copies = shape, _parse_steps(augment), copies
        self.exact = not self.steps

    def __call__(self, pixels: Tensor, sizes: Floats, draws: Draws) -> Tensor:
        if not self.steps:
            return pixels.expand(self.copies, *pixels.shape)
        views = []
        for _ in range(self.copies):
            pending = _Pending(_as_floats(pixels), sizes, self.source_shape)
            for name, amount in self.steps:
                apply, _ = _STEPS[name]
                apply(pending, amount, draws)
            views.append(pending.result())
        return _as_bytes(views)


class Turns:
    """Makes RotNet's four anticlockwise quarter turns of each crop."""

    exact = False

    def __init__(self, shape: Shape) -> None:
        side = max(shape.height, shape.width)  # enough pixels whichever way it is turned
        self.shape, self.source_shape = shape, shape._replace(height=side, width=side)

    def __call__(self, pixels: Tensor, sizes: Floats, draws: Draws) -> Tensor:
        images = _as_floats(pixels)
        identities = np.tile(np.eye(2, 3), (len(pixels), 1, 1))
        upright, turned = (
            warping.warped(images.rot90(turns, (2, 3)), identities, *self.shape[:2]) for turns in (0, 1)
        )
        return _as_bytes([upright, turned, upright.flip(2, 3), turned.flip(2, 3)])


class Contrasting:
    """Makes MoCo's two views of each crop: a window, perhaps mirrored, perhaps grey, with colour jitter."""

    exact = False

    def __init__(self, shape: Shape) -> None:
        # A window is about a third of a word's width, and is stretched over the whole input.
        self.shape, self.source_shape = shape, shape._replace(width=3 * shape.width)

    def __call__(self, pixels: Tensor, sizes: Floats, draws: Draws) -> Tensor:
        images = _as_floats(pixels)
        return _as_bytes([self._view(images, sizes, draws), self._view(images, sizes, draws)])

    def _view(self, images: Tensor, sizes: Floats, draws: Draws) -> Tensor:
        pending = _Pending(images, sizes, self.shape)
        scales, places = _near_square_windows(sizes, draws)
        scales[:, 0] *= draws.signs()  # a negative width mirrors
        pending.window(scales, places)
        view = pending.result()
        view = torch.where(draws.column(draws.uniform()) < GREY_CHANCE, _grey(view), view)
        for number in draws.order(len(_JITTERS)):
            view = _JITTERS[number](view, draws.column(draws.uniform(-JITTER, JITTER))).clamp(0, 1)
        return view


def _near_square_windows(sizes: Floats, draws: Draws) -> tuple[Floats, Floats]:
    """Choose as torchvision's RandomResizedCrop does: a random window that fits, or else the centre."""
    scales = np.minimum(sizes[:, ::-1] * MAX_WINDOW_ASPECT / sizes, 1)
    places = np.zeros_like(sizes)
    for _ in range(WINDOW_TRIES):
        areas = sizes.prod(1) * draws.uniform(MIN_WINDOW_AREA, 1)
        aspects = MAX_WINDOW_ASPECT ** draws.uniform(-1, 1)
        tried = np.sqrt(np.stack([areas * aspects, areas / aspects], 1)) / sizes
        fits = (tried <= 1).all(1, keepdims=True)
        scales, places = np.where(fits, tried, scales), np.where(fits, _random_places(draws), places)
    return scales, places


def _grey(images: Tensor) -> Tensor:
    if images.shape[1] == 1:
        return images
    red, green, blue = images.chunk(3, 1)
    return 0.299 * red + 0.587 * green + 0.114 * blue


def _shift_hue(images: Tensor, turns: Tensor) -> Tensor:
    if images.shape[1] == 1:
        return images
    red, green, blue = images.chunk(3, 1)
    value = images.amax(1, keepdim=True)
    chroma = (value - images.amin(1, keepdim=True)).clamp(min=1e-6)
    # The hue in sixths of a turn, and the way back from it, as HSV defines them.
    hue = torch.where(value == green, (blue - red) / chroma + 2, (red - green) / chroma + 4)
    hue = torch.where(value == red, (green - blue) / chroma, hue) + 6 * turns
    sectors = torch.cat([hue + 5, hue + 3, hue + 1], 1) % 6
    return value - chroma * torch.minimum(sectors, 4 - sectors).clamp(0, 1)


_JITTERS: list[Callable[[Tensor, Tensor], Tensor]] = [
    lambda images, change: images * (1 + change),  # brightness
    lambda images, change: images + change * (images - _grey(images).mean((2, 3), keepdim=True)),  # contrast
    lambda images, change: images + change * (images - _grey(images)),  # saturation
    _shift_hue,
]
