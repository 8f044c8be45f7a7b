"""Running the steps of an ONNX graph in torch, on any device."""

from functools import partial

import torch
from torch import Tensor

from stcurate.networks.graph import Graph
from stcurate.networks.operators import OPERATORS


class TorchRunner:
    def __init__(self, graph: Graph, device: torch.device, dtype: torch.dtype) -> None:
        self.input, self.output, self.steps = graph.input, graph.output, graph.steps
        self.constants: dict[str, Tensor | None] = {"": None}  # an optional input that is left out
        for step in self.steps:
            for name in filter(graph.constants.__contains__, step.inputs):
                constant = graph.constants[name]
                if constant.is_floating_point() and step.operator != "Resize":
                    layout = torch.channels_last if constant.ndim == 4 else torch.preserve_format
                    constant = constant.to(device, dtype, memory_format=layout)
                self.constants[name] = constant
        self.calls = [partial(OPERATORS[step.operator], **step.options) for step in self.steps]
        last_user = {name: step for step in self.steps for name in step.inputs}
        self.freed = [{name for name in step.inputs if last_user[name] is step} for step in self.steps]

    def __call__(self, images: Tensor) -> Tensor:
        values = self.constants | {self.input: images}
        for step, call, freed in zip(self.steps, self.calls, self.freed, strict=True):
            inputs = [values[name] for name in step.inputs]
            if step.output == self.output and step.operator in ("Sigmoid", "Softmax"):
                inputs = [x.float() for x in inputs if x is not None]  # probabilities keep their digits
            values[step.output] = result = call(*inputs)
            for name in freed:
                del values[name]
        return result
