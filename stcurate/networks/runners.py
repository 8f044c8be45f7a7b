"""Two ways to run an ONNX model behind one call: torch on any device, and onnxruntime on a CPU."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnx
import torch
from torch import Tensor

from stcurate.networks.graph import Graph
from stcurate.networks.operators import OPERATORS

Runner = Callable[[Tensor], Tensor]


def make_runner(model: onnx.ModelProto, path: Path, device: torch.device, dtype: torch.dtype) -> Runner:
    """On a CPU, torch is the faster in bfloat16, and onnxruntime in float32."""
    graph = Graph(model, path)  # also refuses, on every machine, what could not run on a GPU
    if device.type == "cpu" and dtype == torch.float32:
        return OnnxRunner(model)
    return TorchRunner(graph, device, dtype)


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


class OnnxRunner:
    def __init__(self, model: onnx.ModelProto) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, as the library loads
        import onnxruntime

        onnxruntime.disable_telemetry_events()  # Windows has a second channel
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.enable_mem_pattern = False  # it would keep a plan for every size of photo
        options.log_severity_level = 3
        self.session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )

    def __call__(self, images: Tensor) -> Tensor:
        feed = {self.session.get_inputs()[0].name: images.contiguous().numpy()}
        return torch.from_numpy(self.session.run(None, feed)[0])
