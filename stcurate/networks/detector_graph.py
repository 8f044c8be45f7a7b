"""Two changes to the detector's graph, which let a CPU run it on parts of a photo, and faster."""

import numpy as np
from numpy.typing import NDArray

from stcurate.networks.cpu_runner import Node, OpenVinoModel, ops

_HEAD = ["ConvolutionBackpropData", "Add", "Relu", "ConvolutionBackpropData", "Add", "Sigmoid"]


def with_context(model: OpenVinoModel) -> OpenVinoModel:
    """Give a model a second output, its context, and two more inputs: a context, and whether to use it.

    The context is every average that the model takes over its whole input, for its squeeze-and-excitation
    gates. On a part of a photo the model finds far less, unless it is given the context of the whole.
    """
    averages = [node for node in model.get_ordered_ops() if node.get_type_name() == "ReduceMean"]
    channels = [node.get_output_partial_shape(0)[1].get_length() for node in averages]
    given = ops.parameter([1, sum(channels), 1, 1], np.float32)
    use_given = ops.parameter([1], np.bool_)
    parts = ops.variadic_split(given, np.array(1), np.array(channels)).outputs()
    for average, part in zip(averages, parts, strict=True):
        users = average.output(0).get_target_inputs()
        chosen = ops.select(use_given, part, average)
        for user in users:
            user.replace_source_output(chosen.output(0))
    model.add_parameters([given, use_given])
    model.add_results([ops.result(ops.concat(averages, 1))])
    model.validate_nodes_and_infer_types()
    return model


def with_faster_head(model: OpenVinoModel) -> OpenVinoModel:
    """Compute the last layers at a quarter of the size, with the same result. This saves a sixth of a pass.

    Each of the two 2×2 transposed convolutions turns a pixel into four. As 1×1 convolutions they give those
    pixels as channels, which are put in their places only at the end. Any other head is left as it is.
    """
    result = model.get_results()[0]
    head = [_producer(result)]
    while len(head) < len(_HEAD) and head[0].get_input_size():
        head.insert(0, _producer(head[0]))
    if [node.get_type_name() for node in head] != _HEAD:
        return model
    first, first_bias, _, second, second_bias, _ = head
    weights = [constant_input(node) for node in (first, first_bias, second, second_bias)]
    if not all(weight.size for weight in weights) or not (_doubles(first) and _doubles(second)):
        return model

    inputs, hidden = weights[0].shape[:2]
    # Channels are in the order (row, column, channel), and then (row, row, column, column).
    spread = weights[0].transpose(2, 3, 1, 0).reshape(4 * hidden, inputs)
    gather = np.einsum("ia,jb,ckl->ikjlabc", np.eye(2), np.eye(2), weights[2][:, 0]).reshape(16, 4 * hidden)
    maps = ops.relu(_pointwise(first.input_value(0), spread, np.tile(weights[1].ravel(), 4)))
    maps = ops.sigmoid(_pointwise(maps, gather, np.tile(weights[3].ravel(), 16)))
    result.input(0).replace_source_output(ops.depth_to_space(maps, "blocks_first", 4).output(0))
    model.validate_nodes_and_infer_types()
    return model


def _producer(node: Node, port: int = 0) -> Node:
    source = node.input_value(port).get_node()
    return _producer(source) if source.get_type_name() == "Identity" else source


def constant_input(node: Node) -> NDArray[np.float32]:
    """Return the values of a node's second input, or no values if it is not a constant."""
    source = _producer(node, 1)
    while source.get_type_name() == "Reshape":
        source = _producer(source)
    return np.array(source.get_data() if source.get_type_name() == "Constant" else [], np.float32)


def _doubles(transposed: Node) -> bool:
    options = transposed.get_attributes()
    padding = [*options["pads_begin"], *options["pads_end"], *options["output_padding"]]
    is_plain = options["dilations"] == [1, 1] and not any(padding)
    return is_plain and options["strides"] == [2, 2] and constant_input(transposed).shape[2:] == (2, 2)


def _pointwise(maps: Node, weight: NDArray[np.floating], bias: NDArray[np.float32]) -> Node:
    kernel = np.ascontiguousarray(weight[..., None, None], np.float32)
    product = ops.convolution(
        maps, kernel, strides=[1, 1], pads_begin=[0, 0], pads_end=[0, 0], dilations=[1, 1]
    )
    return ops.add(product, bias.reshape(1, -1, 1, 1))
