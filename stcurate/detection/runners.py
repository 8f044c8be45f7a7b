"""Two ways to run an ONNX model behind one call: torch on any device, and onnxruntime on a CPU."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnx
import torch
from torch import Tensor

from stcurate.detection.graph import Graph, Step
from stcurate.detection.operators import OPERATORS

Runner = Callable[[Tensor], Tensor]


def runner(model: onnx.ModelProto, path: Path, device: torch.device, dtype: torch.dtype) -> Runner:
    """On a CPU, torch is the faster in bfloat16, and onnxruntime in float32."""
    graph = Graph(model, path)  # also refuses, on every machine, what could not run on a GPU
    if device.type == "cpu" and dtype == torch.float32:
        return OnnxRunner(model)
    return TorchRunner(graph, device, dtype)


class TorchRunner:
    def __init__(self, graph: Graph, device: torch.device, dtype: torch.dtype) -> None:
        self.input, self.output, self.steps = graph.input, graph.output, graph.steps
        self.constants: dict[str, Tensor | None] = {"": None}  # an optional input that is left out
        pooled: set[str] = set()  # one pixel wide: oneDNN would lay their weights out anew on each call
        for step in self.steps:
            if step.operator in ("GlobalAveragePool", "ReduceMean") or pooled >= _varying(step, graph):
                pooled.add(step.output)
            for name in set(step.inputs) & set(graph.constants):
                constant = graph.constants[name]
                if constant.is_floating_point() and step.operator != "Resize":
                    constant = constant.to(device, dtype)
                if step.operator == "Conv" and name == step.inputs[1] and step.inputs[0] not in pooled:
                    constant = _laid_out(constant, step)
                self.constants[name] = constant
        self.calls = [partial(OPERATORS[step.operator], **step.options) for step in self.steps]
        last_use = {name: at for at, step in enumerate(self.steps) for name in step.inputs}
        self.spent = [{n for n in step.inputs if last_use[n] == at} for at, step in enumerate(self.steps)]

    def __call__(self, images: Tensor) -> Tensor:
        values = self.constants | {self.input: images}
        for step, call, spent in zip(self.steps, self.calls, self.spent, strict=True):
            inputs = [values[name] for name in step.inputs]
            if step.output == self.output and step.operator in ("Sigmoid", "Softmax"):
                inputs = [x.float() for x in inputs if x is not None]  # probabilities keep their digits
            values[step.output] = result = call(*inputs)
            for name in spent:
                del values[name]
        return result


def _varying(step: Step, graph: Graph) -> set[str]:
    return {name for name in step.inputs if name not in graph.constants}


def _laid_out(weight: Tensor, conv: Step) -> Tensor:
    """A convolution's weights as its device wants them. oneDNN's layout also lets it fuse activations."""
    weight = weight.contiguous(memory_format=torch.channels_last)
    if not (weight.is_cpu and weight.dtype == torch.bfloat16 and torch.backends.mkldnn.is_available()):
        return weight
    if not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        return weight
    groups = conv.options.get("group", 1)
    strides, dilations = conv.options.get("strides", [1, 1]), conv.options.get("dilations", [1, 1])
    size = [1, weight.shape[1] * groups, 64, 64]
    packed: Tensor = torch.ops.mkldnn._reorder_convolution_weight(
        weight, conv.options.get("pads", [0, 0])[:2], strides, dilations, groups, size
    )
    return packed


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
