"""The ONNX operators that PP-OCR's exports use, in torch. Arguments have ONNX's order and names.

Shapes and indices are integer tensors that stay on the CPU, so reading them never waits for a GPU.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from stcurate.errors import StcurateError

Ints = list[int] | tuple[int, ...]
Axes = Tensor | Ints | None  # an input in later operator sets, an attribute in earlier ones


def _ints(values: Axes) -> list[int]:
    return values.tolist() if isinstance(values, Tensor) else list(values or ())


def _unsupported(what: str) -> StcurateError:
    return StcurateError(f"stcurate cannot run the ONNX operator {what}. Use the PP-OCRv6 small models.")


def _padded(x: Tensor, kernel: Ints, options: dict[str, Any], fill: float = 0) -> tuple[Tensor, list[int]]:
    """Return the input and the padding that is left to the operator. Torch's pad both sides alike."""
    pads, mode = options.get("pads", [0] * 4), options.get("auto_pad", b"NOTSET")
    if mode in (b"SAME_UPPER", b"SAME_LOWER"):
        strides, dilations = options.get("strides", (1, 1)), options.get("dilations", (1, 1))
        sides = zip(x.shape[2:], kernel, strides, dilations, strict=True)
        totals = [max((span - 1) * gap - (size - 1) % stride, 0) for size, span, stride, gap in sides]
        less, more = [total // 2 for total in totals], [total - total // 2 for total in totals]
        pads = less + more if mode == b"SAME_UPPER" else more + less
    if pads[:2] == pads[2:]:
        return x, pads[:2]
    return functional.pad(x, (pads[1], pads[3], pads[0], pads[2]), value=fill), [0, 0]


def _conv(x: Tensor, weight: Tensor, bias: Tensor | None = None, **options: Any) -> Tensor:
    """Convolve, and apply the `activation` that the graph fused in, which is not an option of ONNX's."""
    x, pads = _padded(x, weight.shape[2:], options)
    strides, dilations = options.get("strides", [1, 1]), options.get("dilations", [1, 1])
    groups, activation = options.get("group", 1), options.get("activation")
    if x.shape[2:] == weight.shape[2:] == (1, 1) and (groups, *pads) == (1, 0, 0):
        y = functional.linear(x.flatten(1), weight.flatten(1), bias)[..., None, None]
    else:
        y = functional.conv2d(x, weight, bias, strides, pads, dilations, groups)
    return OPERATORS[activation](y) if activation else y


def _conv_transpose(x: Tensor, weight: Tensor, bias: Tensor | None = None, **options: Any) -> Tensor:
    if any(options.get("pads", ())) or {"output_shape", "output_padding"} & set(options):
        raise _unsupported("ConvTranspose with padding")
    strides, groups, dilations = (options.get(name, 1) for name in ("strides", "group", "dilations"))
    return functional.conv_transpose2d(x, weight, bias, strides, groups=groups, dilation=dilations)


def _max_pool(x: Tensor, *, kernel_shape: Ints, ceil_mode: int = 0, **options: Any) -> Tensor:
    x, pads = _padded(x, kernel_shape, options, -torch.inf)
    strides, dilations = options.get("strides", [1, 1]), options.get("dilations", [1, 1])
    if (kernel_shape, strides, dilations, pads) == ([2, 2], [1, 1], [1, 1], [0, 0]):
        rows = torch.maximum(x[:, :, 1:], x[:, :, :-1])  # on a CPU, torch's own costs half of the network
        return torch.maximum(rows[..., 1:], rows[..., :-1])
    return torch.max_pool2d(x, kernel_shape, strides, pads, dilations, bool(ceil_mode))


def _average_pool(x: Tensor, *, kernel_shape: Ints, ceil_mode: int = 0, **options: Any) -> Tensor:
    padded, pads = _padded(x, kernel_shape, options)
    if padded is not x:
        raise _unsupported("AveragePool with uneven padding")
    strides, counted = options.get("strides", [1, 1]), bool(options.get("count_include_pad"))
    return functional.avg_pool2d(x, kernel_shape, strides, pads, bool(ceil_mode), counted)


def _resize(x: Tensor, _: Any, scales: Tensor | None, sizes: Tensor | None = None, **options: Any) -> Tensor:
    how = [options.get(name) for name in ("mode", "coordinate_transformation_mode", "nearest_mode")]
    if how != [b"nearest", b"asymmetric", b"floor"]:
        raise _unsupported("Resize, other than to the nearest pixel")
    if scales is not None and scales.numel():
        return functional.interpolate(x, scale_factor=scales.tolist()[2:])
    return functional.interpolate(x, _ints(sizes)[2:])


def _mean(x: Tensor, axes: Axes = None, *, keepdims: int = 1, **_: Any) -> Tensor:
    return x.mean(_ints(axes) or None, bool(keepdims))


def _slice(x: Tensor, starts: Tensor, ends: Tensor, axes: Axes = None, steps: Axes = None) -> Tensor:
    index = [slice(None)] * x.ndim
    count = len(starts)
    bounds = _ints(axes) or range(count), _ints(starts), _ints(ends), _ints(steps) or [1] * count
    for axis, start, end, step in zip(*bounds, strict=True):
        index[axis] = slice(start, end, step)
    return x[tuple(index)]


def _reshape(x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    return x.reshape([size if size or allowzero else x.shape[at] for at, size in enumerate(_ints(shape))])


def _unsqueeze(x: Tensor, axes: Axes) -> Tensor:
    rank = x.ndim + len(_ints(axes))
    for axis in sorted(axis % rank for axis in _ints(axes)):
        x = x.unsqueeze(axis)
    return x


def _softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    if axis not in (-1, x.ndim - 1):  # operator sets disagree on what any other means
        raise _unsupported("Softmax over an inner axis")
    return x.softmax(-1)


def _batch_norm(x: Tensor, gain: Tensor, bias: Tensor, mean: Tensor, var: Tensor, **options: Any) -> Tensor:
    return functional.batch_norm(x, mean, var, gain, bias, eps=options.get("epsilon", 1e-5))


def _layer_norm(x: Tensor, *affine: Tensor, axis: int = -1, epsilon: float = 1e-5, **_: Any) -> Tensor:
    return functional.layer_norm(x, x.shape[axis:], *affine[:2], eps=epsilon)  # type: ignore[misc, arg-type]


def _divide(x: Tensor, y: Tensor) -> Tensor:
    return torch.div(x, y, rounding_mode=None if x.is_floating_point() else "trunc")


OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Add": torch.add,
    "AveragePool": _average_pool,
    "BatchNormalization": _batch_norm,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "Div": _divide,
    "Erf": torch.erf,
    "Gelu": lambda x, approximate=b"none": functional.gelu(x, approximate=approximate.decode()),
    "GlobalAveragePool": lambda x: _mean(x, (2, 3)),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: (x * alpha).add_(beta).clamp_(0, 1),
    "LayerNormalization": _layer_norm,
    "MatMul": torch.matmul,
    "MaxPool": _max_pool,
    "Mul": torch.mul,
    "Pow": torch.pow,
    "ReduceMean": _mean,
    "Relu": torch.relu,
    "Reshape": _reshape,
    "Resize": _resize,
    "Shape": lambda x, start=0, end=None: torch.tensor(x.shape[start:end]),
    "Sigmoid": torch.sigmoid,
    "Slice": _slice,
    "Softmax": _softmax,
    "Sqrt": torch.sqrt,
    "Squeeze": lambda x, axes=None: x.squeeze() if axes is None else x.squeeze(_ints(axes)),
    "Sub": torch.sub,
    "Transpose": lambda x, perm: x.permute(perm),
    "Unsqueeze": _unsqueeze,
}
