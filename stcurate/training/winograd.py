"""Convolutions of 3 × 3 with half to a quarter of the multiplications, for a CPU in float32.

Winograd's method gets 4 outputs of a 3-tap filter from 6 products, not 12: it transforms 6 inputs and the
filter, multiplies them point by point, and transforms back. Over many channels the transforms cost little,
and each point's product is itself a smaller convolution. See Lavin and Gray, "Fast Algorithms for
Convolutional Neural Networks" (2016). cuDNN can do this by itself on a GPU.

Results differ from the direct convolution's by a few millionths of their size. In half precision the
transforms would lose too much.
"""

from collections.abc import Callable
from functools import lru_cache
from math import ceil

import torch
from torch import Tensor
from torch.nn import functional

TAPS = 3
TILES = (4, 5)  # outputs that are computed together. Longer tiles save more, and are less exact
_ONEDNN_MIN_BATCH = 16  # on one thread, torch gives it no smaller batch of a 1 × 1 convolution
_ONEDNN_MIN_LINE = 5  # pixels; with shorter lines it is slower than MKL
_POINTS = (0, 1, -1, 2, -1 / 2, 1 / 2)  # at which tiles and filters are evaluated as polynomials


def convolve(maps: Tensor, weight: Tensor, *, across: bool) -> Tensor:
    """Return `conv2d(maps, weight, padding=1)`, transformed down the rows and perhaps also across."""
    result = _along_first_axis(
        maps.permute(0, 2, 3, 1), weight.permute(2, 3, 0, 1), _lines_transformed if across else _lines_direct
    )
    return result.permute(0, 3, 1, 2)


def _along_first_axis(
    values: Tensor, filters: Tensor, per_point: Callable[[Tensor, Tensor], Tensor]
) -> Tensor:
    """Convolve batch × length × … × channels with filters of 3 × … × outputs × channels.

    `per_point` gets one point's values and filter, both without that axis, and convolves over the others.
    """
    count, length, *rest = values.shape
    to_points, filter_to_points, from_points = _transforms(length)
    points = _times(to_points, values.reshape(count, length, -1)).view(
        count, len(filter_to_points), -1, *rest
    )
    point_filters = (filter_to_points @ filters.reshape(TAPS, -1)).view(-1, *filters.shape[1:])
    products = [
        per_point(tiles.flatten(0, 1).contiguous(), point_filter).reshape(count, tiles.shape[1], -1)
        for tiles, point_filter in zip(points.unbind(1), point_filters.unbind(), strict=True)
    ]
    return _times(from_points, torch.cat(products, 1)).view(count, length, *rest[:-1], -1)


def _times(matrix: Tensor, batch: Tensor) -> Tensor:
    return torch.bmm(matrix.expand(len(batch), -1, -1), batch)  # `@` would transpose and copy the batch


def _lines_direct(lines: Tensor, filters: Tensor) -> Tensor:
    """Convolve batch × columns × channels with filters of taps × outputs × channels."""
    maps, weight = lines[:, None].permute(0, 3, 1, 2), filters[None].permute(2, 3, 0, 1)
    return functional.conv2d(maps, weight, padding=(0, len(filters) // 2)).permute(0, 2, 3, 1).squeeze(1)


def _lines_transformed(lines: Tensor, filters: Tensor) -> Tensor:
    return _along_first_axis(lines, filters, multiply)


def multiply(pixels: Tensor, matrix: Tensor) -> Tensor:
    """Multiply pixels × channels by a matrix of outputs × channels."""
    # As a convolution this runs in oneDNN; a matrix product runs in MKL, at half the speed on AMD's CPUs.
    count, channels = pixels.shape
    lines = next((n for n in range(_ONEDNN_MIN_BATCH, count // _ONEDNN_MIN_LINE + 1) if count % n == 0), None)
    if lines is None:
        return pixels @ matrix.T
    return _lines_direct(pixels.view(lines, -1, channels), matrix[None]).reshape(count, -1)


@lru_cache(maxsize=32)
def _transforms(length: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return the matrices for a whole axis, padding included. Its tiles are grouped by point."""
    tile = min(TILES, key=lambda size: ceil(length / size) * (size + TAPS - 1))
    tiles, points = ceil(length / tile), tile + TAPS - 1
    to_points = torch.zeros(points, tiles, tiles * tile + TAPS - 1)
    from_points = torch.zeros(tiles * tile, points, tiles)
    for number, start in enumerate(range(0, length, tile)):
        to_points[:, number, start : start + points] = _evaluation(points, points).inverse().T
        from_points[start : start + tile, :, number] = _evaluation(points, tile).T
    unpadded = to_points.flatten(0, 1)[:, 1 : length + 1].contiguous()
    return unpadded, _evaluation(points, TAPS).float(), from_points.flatten(1)[:length]


def _evaluation(points: int, coefficients: int) -> Tensor:
    """Return the matrix that evaluates a polynomial at so many points. The last point is infinity."""
    finite = torch.tensor(_POINTS[: points - 1], dtype=torch.float64)
    at_infinity = torch.eye(coefficients, dtype=torch.float64)[-1:]
    return torch.cat([torch.vander(finite, coefficients, increasing=True), at_infinity])
