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
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

TAPS = 3
TILES = (4, 5)  # outputs that are computed together. Longer tiles save more, and are less exact
_ONEDNN_MIN_BATCH = 16  # on one thread, torch gives it no smaller batch of a 1 × 1 convolution
_ONEDNN_MIN_LINE = 5  # pixels; with shorter lines it is slower than MKL
_POINTS = (0, 1, -1, 2, -1 / 2, 1 / 2)  # at which tiles and filters are evaluated as polynomials


class _TileMatrix(NamedTuple):
    """The part of a transform that belongs to one tile."""

    matrix: Tensor  # points × the tile's places
    places: slice  # along the axis


def convolve(maps: Tensor, weight: Tensor, *, across: bool) -> Tensor:
    """Return `conv2d(maps, weight, padding=1)`, transformed down the rows and perhaps also across."""
    # The axes to be transformed go first, which makes each point's values one piece of memory.
    filters = weight.permute(2, 3, 0, 1)
    if across:
        result = _along_axis(maps.permute(2, 3, 0, 1)[None], filters, _lines_transformed)
        result = result.squeeze(0).permute(2, 3, 0, 1)
    else:
        result = _along_axis(maps.permute(2, 0, 3, 1)[None], filters, _lines_direct)
        result = result.squeeze(0).permute(1, 3, 0, 2)
    return result.contiguous(memory_format=torch.channels_last)


def _along_axis(values: Tensor, filters: Tensor, per_point: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """Convolve count × length × … × channels along its length, with filters of 3 × … × outputs × channels.

    `per_point` gets one point's tiles, (count × tiles) × … × channels, and its filter, which lacks the first
    axis. It convolves over whatever axes are left.
    """
    count, length, *rest = values.shape
    input_blocks, filter_matrix, output_blocks = _transforms(length)
    points = len(filter_matrix)
    tiles = _Transform.run(values.reshape(count, length, -1), input_blocks, to_points=True)
    point_tiles = tiles.view(points, -1, *rest).unbind()
    point_filters = (filter_matrix @ filters.reshape(TAPS, -1)).view(points, *filters.shape[1:]).unbind()
    products = torch.stack(list(map(per_point, point_tiles, point_filters)))
    result = _Transform.run(products.view(*tiles.shape[:3], -1), output_blocks, to_points=False)
    return result.view(count, length, *rest[:-1], -1)


class _Transform(torch.autograd.Function):
    """Goes to points or back from them. Each way is the other's transpose, and so gives its gradient."""

    @classmethod
    def run(cls, values: Tensor, blocks: list[_TileMatrix], *, to_points: bool) -> Tensor:
        result: Tensor = cls.apply(values, blocks, to_points)  # type: ignore[no-untyped-call]
        return result

    @staticmethod
    def forward(context: Any, values: Tensor, blocks: list[_TileMatrix], to_points: bool) -> Tensor:
        context.blocks, context.to_points = blocks, to_points
        return (_to_points if to_points else _from_points)(values, blocks)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        transposed = _from_points if context.to_points else _to_points
        return transposed(gradient.contiguous(), context.blocks), None, None


def _to_points(values: Tensor, blocks: list[_TileMatrix]) -> Tensor:
    """Turn count × length × rest into points × count × tiles × rest."""
    count, _, rest = values.shape
    result = values.new_empty(len(blocks[0].matrix), count, len(blocks), rest)
    for number in range(count):
        for tile, (matrix, places) in enumerate(blocks):
            torch.mm(matrix, values[number, places], out=result[:, number, tile])
    return result


def _from_points(points: Tensor, blocks: list[_TileMatrix]) -> Tensor:
    """Turn points × count × tiles × rest into count × length × rest. Tiles add up where they overlap."""
    _, count, _, rest = points.shape
    result = points.new_empty(count, blocks[-1].places.stop, rest)
    for number in range(count):
        written = 0
        for tile, (matrix, places) in enumerate(blocks):
            if places.start < written:
                result[number, written : places.stop].zero_()
                result[number, places].addmm_(matrix.T, points[:, number, tile])
            else:
                torch.mm(matrix.T, points[:, number, tile], out=result[number, places])
            written = places.stop
    return result


def _lines_direct(lines: Tensor, filters: Tensor) -> Tensor:
    """Convolve … × columns × channels with filters of taps × outputs × channels."""
    maps, weight = lines.flatten(0, -3)[:, None].permute(0, 3, 1, 2), filters[None].permute(2, 3, 0, 1)
    return functional.conv2d(maps, weight, padding=(0, len(filters) // 2)).permute(0, 2, 3, 1).squeeze(1)


def _lines_transformed(lines: Tensor, filters: Tensor) -> Tensor:
    """Convolve tiles × columns × batch × channels with filters of taps × outputs × channels."""
    return _along_axis(lines, filters, lambda pixels, matrix: multiply(pixels.flatten(0, 1), matrix))


def multiply(pixels: Tensor, matrix: Tensor) -> Tensor:
    """Multiply pixels × channels by a matrix of outputs × channels."""
    # As a convolution this runs in oneDNN; a matrix product runs in MKL, at half the speed on AMD's CPUs.
    count, channels = pixels.shape
    lines = next((n for n in range(_ONEDNN_MIN_BATCH, count // _ONEDNN_MIN_LINE + 1) if count % n == 0), None)
    if lines is None:
        return pixels @ matrix.T
    return _lines_direct(pixels.view(lines, -1, channels), matrix[None]).reshape(count, -1)


@lru_cache(maxsize=32)
def _transforms(length: int) -> tuple[list[_TileMatrix], Tensor, list[_TileMatrix]]:
    """Return the transforms of the input, the filter and the output, for an axis of that length."""
    tile = min(TILES, key=lambda size: ceil(length / size) * (size + TAPS - 1))
    points = tile + TAPS - 1

    def tiled(matrix: Tensor, padding: int) -> list[_TileMatrix]:
        blocks = []
        for start in range(-padding, length - padding, tile):
            first, stop = max(start, 0), min(start + matrix.shape[1], length)  # padding adds nothing
            columns = matrix[:, first - start : stop - start]
            blocks.append(_TileMatrix(columns.float().contiguous(), slice(first, stop)))
        return blocks

    inputs, outputs = _evaluation(points, points).inverse().T, _evaluation(points, tile)
    return tiled(inputs, padding=1), _evaluation(points, TAPS).float(), tiled(outputs, padding=0)


def _evaluation(points: int, coefficients: int) -> Tensor:
    """Return the matrix that evaluates a polynomial at so many points. The last point is infinity."""
    finite = torch.tensor(_POINTS[: points - 1], dtype=torch.float64)
    at_infinity = torch.eye(coefficients, dtype=torch.float64)[-1:]
    return torch.cat([torch.vander(finite, coefficients, increasing=True), at_infinity])
