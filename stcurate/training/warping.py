"""Blurring and resampling a batch of images, each by its own amount.

Images are floats: batch × channels × rows × columns. Places run from −1 to 1 across and down an image.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from stcurate.training.draws import Floats, as_tensor

# The blur that keeps a shrunk image from aliasing, in output pixels. An average over one pixel has 0.29.
ANTIALIAS_SIGMA = 0.3
_MIN_SIGMA = 1e-2
_MIN_EXPONENT = -20  # smaller weights would end as denormal numbers, which are slow on a CPU


def blurred(images: Tensor, across: Tensor, down: Tensor) -> Tensor:
    """Blur with a Gaussian. The sigmas are in pixels, shaped batch × 1 × 1 × 1."""
    count, channels, rows, columns = images.shape
    lines = images.reshape(count, channels * rows, columns) @ _blur_matrices(across, columns)[:, 0].mT
    return _blur_matrices(down, rows) @ lines.view(images.shape)


def _blur_matrices(sigmas: Tensor, length: int) -> Tensor:
    places = torch.arange(length, dtype=torch.float32, device=sigmas.device)
    exponents = (places[:, None] - places).square() * (-0.5 / sigmas.clamp(min=_MIN_SIGMA).square())
    weights = exponents.clamp_(min=_MIN_EXPONENT).exp_()
    return weights.div_(weights.sum(3, keepdim=True))


def pixel_centres(rows: int, columns: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the pixels' places across (1 × columns) and down (rows × 1)."""
    across, down = ((2 * torch.arange(n, device=device) + 1) / n - 1 for n in (columns, rows))
    return across[None, :], down[:, None]


def sampled(images: Tensor, across: Tensor, down: Tensor) -> Tensor:
    """Read images at places, shaped batch × 1 × rows × columns. Edge pixels extend outward."""
    rows, columns = images.shape[2:]
    across, down = across.clamp(1 / columns - 1, 1 - 1 / columns), down.clamp(1 / rows - 1, 1 - 1 / rows)
    shape = len(images), 1, down.shape[-2], across.shape[-1]
    grid = torch.stack([across.expand(shape), down.expand(shape)], -1)[:, 0]
    if images.is_mps:  # it has neither bicubic sampling nor border padding in every torch
        return functional.grid_sample(images, grid, align_corners=False)
    return functional.grid_sample(images, grid, "bicubic", "border", align_corners=False)


def mapped(matrices: Floats, rows: int, columns: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the places to which affine matrices, batch × 2 × 3, take each pixel of an image."""
    across, down = pixel_centres(rows, columns, device)
    entries = as_tensor(matrices, device)[..., None, None]
    places = entries[:, :, 0] * across + (entries[:, :, 1] * down + entries[:, :, 2])
    return places[:, :1], places[:, 1:]


def footprints(matrices: Floats, rows: int, columns: int) -> Floats:
    """Return how far one output pixel reaches across and down the input, as shares of its sides."""
    return np.asarray(np.linalg.norm(matrices[:, :, :2] / (columns, rows), axis=2))


def warped(images: Tensor, matrices: Floats, rows: int, columns: int, blur: Floats | float = 0) -> Tensor:
    """Resample images to a new size. `matrices` take its places to theirs.

    `blur` is a Gaussian's variance across and down, in the input's pixels. It is applied first.
    """
    shrinking = footprints(matrices, rows, columns) * (images.shape[3], images.shape[2])
    variances = blur + ANTIALIAS_SIGMA**2 * (shrinking**2 - 1).clip(min=0)
    sigmas = as_tensor(np.sqrt(variances), images.device)[..., None, None]
    smooth = blurred(images, sigmas[:, :1], sigmas[:, 1:])
    return sampled(smooth, *mapped(matrices, rows, columns, images.device)).clamp_(0, 1)


def coverage(matrices: Floats, rows: int, columns: int, device: torch.device) -> Tensor:
    """Return the share of each output pixel that the matrices take to places inside the input."""
    across, down = mapped(matrices, rows, columns, device)
    widths = as_tensor(2 * footprints(matrices, rows, columns), device)[..., None, None]
    inside = ((1 - torch.cat([across, down], 1).abs()) / widths + 0.5).clamp(0, 1)
    return inside[:, :1] * inside[:, 1:]
