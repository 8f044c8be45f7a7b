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
from torch import Tensor, nn
from torch.nn import functional

TAPS = 3
TILES = (4, 5)  # outputs that are computed together. Longer tiles save more, and are less exact
# From how many channels, in and out, the saving outweighs the transforms: down the rows, and also across.
MIN_CHANNELS_DOWN, MIN_CHANNELS_ACROSS = 128, 256
MAX_SIDE = 64  # a transform is one dense matrix, whose cost grows with the square of the side
MIN_PIXELS = 1024  # in the batch. With fewer, transforming the weights takes longer than the work saved
_ONEDNN_MIN_BATCH = 16  # on one thread, torch gives it no smaller batch of a 1 × 1 convolution
_POINTS = (0, 1, -1, 2, -1 / 2, 1 / 2)  # at which tiles and filters are evaluated as polynomials


def use_in(module: nn.Module) -> None:
    """Switch a module's convolutions to this method, where they gain from it. Their weights stay."""
    for layer in module.modules():
        if type(layer) is nn.Conv2d and min(layer.in_channels, layer.out_channels) >= MIN_CHANNELS_DOWN:
            form = layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.groups
            if form == ((3, 3), (1, 1), (1, 1), (1, 1), 1) and layer.padding_mode == "zeros":
                layer.__class__ = _WinogradConv


class _WinogradConv(nn.Conv2d):
    def forward(self, maps: Tensor) -> Tensor:
        count, channels, rows, columns = maps.shape
        if not min(TILES) <= rows <= MAX_SIDE or count * rows * columns < MIN_PIXELS:
            return super().forward(maps)
        across = min(channels, self.out_channels) >= MIN_CHANNELS_ACROSS and columns <= MAX_SIDE
        result = convolve(maps, self.weight, across=across)
        return result if self.bias is None else result + self.bias[:, None, None]


def convolve(maps: Tensor, weight: Tensor, *, across: bool) -> Tensor:
    """Return `conv2d(maps, weight, padding=1)`, transformed down the rows and perhaps also across."""
    result = _along_first_axis(
        maps.permute(0, 2, 3, 1), weight.permute(2, 3, 0, 1), _lines_transformed if across else _lines_direct
    )
    return result.permute(0, 3, 1, 2)


def _along_first_axis(
    values: Tensor, filters: Tensor, multiply: Callable[[Tensor, Tensor], Tensor]
) -> Tensor:
    """Convolve batch × length × … × channels with filters of 3 × … × outputs × channels.

    `multiply` gets one point's values and filter, both without that axis, and convolves over the others.
    """
    count, length, *rest = values.shape
    to_points, filter_to_points, from_points = _transforms(length)
    points = _times(to_points, values.reshape(count, length, -1)).view(
        count, len(filter_to_points), -1, *rest
    )
    point_filters = (filter_to_points @ filters.reshape(TAPS, -1)).view(-1, *filters.shape[1:])
    products = [
        multiply(tiles.flatten(0, 1).contiguous(), point_filter).reshape(count, tiles.shape[1], -1)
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
    return _along_first_axis(lines, filters, _pixels_direct)


def _pixels_direct(pixels: Tensor, matrix: Tensor) -> Tensor:
    """Multiply pixels × channels by a matrix of outputs × channels."""
    # As a convolution this runs in oneDNN; a matrix product runs in MKL, at half the speed on AMD's CPUs.
    # oneDNN is quickest with few long lines.
    count, channels = pixels.shape
    lines = next((n for n in range(_ONEDNN_MIN_BATCH, count) if count % n == 0), count)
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
