"""Running convolutions in 8-bit integers, with the ranges that their inputs were seen to have."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from stcurate.networks.cpu_runner import Node, OpenVinoModel, ops
from stcurate.networks.detector_graph import constant_input

_INPUT_LEVELS, _WEIGHT_LEVELS = 256, 255


def convolutions(model: OpenVinoModel) -> dict[str, Node]:
    """Return the convolutions that are not depthwise, each under a digest of its weights."""
    nodes = (node for node in model.get_ordered_ops() if node.get_type_name() == "Convolution")
    return {xxh3_64_hexdigest(constant_input(node).tobytes()): node for node in nodes}


def quantised(model: OpenVinoModel, ranges: Mapping[str, tuple[float, float]]) -> OpenVinoModel:
    """Quantise each convolution whose weights are in `ranges`. Any other model stays as it is."""
    for digest, node in convolutions(model).items():
        if digest not in ranges:
            continue
        low, high = ranges[digest]
        step = (high - low) / (_INPUT_LEVELS - 1)
        low = round(low / step) * step  # 0 must be a level, as padding has that value
        bounds = np.float32(low), np.float32(low + step * (_INPUT_LEVELS - 1))
        maps = ops.fake_quantize(node.input_value(0), *bounds, *bounds, _INPUT_LEVELS)
        weight = constant_input(node)
        limit = _weight_limits(weight)
        rounded = ops.fake_quantize(ops.constant(weight), -limit, limit, -limit, limit, _WEIGHT_LEVELS)
        node.input(0).replace_source_output(maps.output(0))
        node.input(1).replace_source_output(rounded.output(0))
    return model


def _weight_limits(weight: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return for each output channel the weight that becomes the highest level.

    A CPU without VNNI adds the products of two neighbouring input channels in 16 bits. That cannot overflow
    if the sum of their weights is within the levels too.
    """
    sums = weight[:, :-1:2] + weight[:, 1::2]
    largest = np.abs(np.concatenate([weight, sums], axis=1)).max(axis=(1, 2, 3), keepdims=True)
    return np.asarray(largest.clip(1e-9), np.float32)
