"""An ONNX file as a short list of steps: constants folded, and runs of small operators fused."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnx
import torch
from google.protobuf.message import DecodeError
from torch import Tensor

from stcurate.errors import StcurateError
from stcurate.networks.operators import OPERATORS


@dataclass
class Step:
    operator: str
    inputs: list[str]
    output: str
    options: dict[str, Any] = field(default_factory=dict)


def read_model(path: Path) -> onnx.ModelProto:
    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except DecodeError:
        model = onnx.ModelProto()
    if not (model.graph.input and model.graph.output):
        raise StcurateError(f"{path}: not an ONNX model, or cut short. Download it again.")
    return model


class Graph:
    """A network with one input and one output. `steps` are in the order in which they run."""

    def __init__(self, model: onnx.ModelProto, path: Path) -> None:
        if strange := {node.op_type for node in model.graph.node} - {*OPERATORS, "Identity", "Constant"}:
            raise StcurateError(
                f"{path}: stcurate cannot run the ONNX operator {', '.join(sorted(strange))}. "
                "Use the PP-OCRv6 small models."
            )
        self.constants = {tensor.name: _tensor(tensor, path) for tensor in model.graph.initializer}
        self.input = next(value.name for value in model.graph.input if value.name not in self.constants)
        self.steps: list[Step] = []
        same: dict[str, str] = {}
        for node in model.graph.node:
            options = {option.name: onnx.helper.get_attribute_value(option) for option in node.attribute}
            step = Step(node.op_type, [same.get(name, name) for name in node.input], node.output[0], options)
            if step.operator == "Identity":
                same[step.output] = step.inputs[0]
            elif step.operator == "Constant":
                self.constants[step.output] = _tensor(options["value"], path)
            elif all(name in self.constants for name in step.inputs if name):
                inputs = map(self.constants.get, step.inputs)
                self.constants[step.output] = OPERATORS[step.operator](*inputs, **options)
            else:
                self.steps.append(step)
        self.output = same.get(model.graph.output[0].name, model.graph.output[0].name)
        for fuse in (self._gelu, self._layer_norm, self._gate, self._scale_and_shift, self._after_conv):
            self._uses = Counter([self.output, *(name for step in self.steps for name in step.inputs)])
            self._makers = {step.output: step for step in self.steps}
            for step in self.steps:
                fuse(step)
            self.steps = list(self._needed())[::-1]

    def _needed(self) -> Iterator[Step]:
        wanted = {self.output}
        for step in reversed(self.steps):
            if step.output in wanted:
                wanted.update(step.inputs)
                yield step

    def _chain(self, last: Step, *operators: str) -> list[Step]:
        """The steps that end in `last`, if they have these operators and each feeds the next."""
        if last.operator != operators[-1]:
            return []
        if len(operators) == 1:
            return [last]
        makers = (self._makers[name] for name in last.inputs if name in self._makers)
        found = next(filter(None, (self._chain(maker, *operators[:-1]) for maker in makers)), [])
        return found and [*found, last]

    def _number(self, step: Step) -> float | None:
        """The single constant that a step takes, rounded."""
        constant = self.constants.get(step.inputs[-1])
        return None if constant is None or constant.numel() > 1 else round(constant.item(), 3)

    def _gelu(self, step: Step) -> None:
        if chain := self._chain(step, "Div", "Erf", "Add", "Mul", "Mul"):
            x = chain[0].inputs[0]
            if x in chain[3].inputs and [self._number(chain[at]) for at in (0, 2, 4)] == [1.414, 1, 0.5]:
                step.operator, step.inputs = "Gelu", [x]

    def _layer_norm(self, step: Step) -> None:
        """Spelt out, its squares would overflow in half precision."""
        if chain := self._chain(step, "ReduceMean", "Sub", "Pow", "ReduceMean", "Add", "Sqrt", "Div"):
            mean, centred, square, variance, epsilon, *_ = chain
            if (
                mean.options.get("axes") == variance.options.get("axes") == [-1]
                and (centred.inputs[0], step.inputs[0]) == (mean.inputs[0], centred.output)
                and (self._number(square), self._number(epsilon)) == (2, 0)
            ):
                step.operator, step.inputs = "LayerNormalization", [mean.inputs[0]]
                step.options = {"epsilon": self.constants[epsilon.inputs[1]].item()}

    def _gate(self, step: Step) -> None:
        """x + x·g is x·(g + 1), which passes over the large x once."""
        if chain := self._chain(step, "HardSigmoid", "Mul", "Add"):
            gate, product, _ = chain
            others = {*step.inputs, *product.inputs} - {gate.output, product.output}
            if len(others) == 1 and self._uses[product.output] == 1:
                self.constants["one"] = torch.ones(())
                product.operator, product.inputs = "Add", [gate.output, "one"]
                step.operator, step.inputs = "Mul", [*others, product.output]

    def _feeding_conv(self, name: str, operators: tuple[str, ...] = ("Conv",)) -> Step | None:
        """The convolution that makes `name`, if nothing else uses it and nothing is fused into it yet."""
        conv = self._makers.get(name)
        if conv is None or conv.operator not in operators or self._uses[name] > 1:
            return None
        plain = "activation" not in conv.options and all(name in self.constants for name in conv.inputs[1:])
        return conv if plain else None

    def _scale_and_shift(self, step: Step) -> None:
        """Move a bias or a batch normalisation into the weights of the convolution before it."""
        values = [self.constants[name] for name in step.inputs[1:] if name in self.constants]
        if step.operator == "Add" and values and values[0].shape[2:] == (1, 1):
            conv = self._feeding_conv(step.inputs[0], ("Conv", "ConvTranspose"))
            scale, shift = torch.ones(1), values[0].flatten()
        elif step.operator == "BatchNormalization":
            conv = self._feeding_conv(step.inputs[0])
            scale = values[0] * (values[3] + step.options.get("epsilon", 1e-5)).rsqrt()
            shift = values[1] - values[2] * scale
        else:
            return
        if conv:
            weight, bias = f"{step.output} weight", f"{step.output} bias"
            self.constants[weight] = self.constants[conv.inputs[1]] * scale.view(-1, 1, 1, 1)
            self.constants[bias] = shift + sum(self.constants[name] * scale for name in conv.inputs[2:])
            step.operator, step.options = conv.operator, conv.options
            step.inputs = [conv.inputs[0], weight, bias]

    def _after_conv(self, step: Step) -> None:
        """Let a convolution apply the activation that follows it."""
        plain = step.operator in ("Relu", "Gelu") and not step.options
        if plain and (conv := self._feeding_conv(step.inputs[0])):
            step.options = conv.options | {"activation": step.operator}
            step.operator, step.inputs = "Conv", conv.inputs


def _tensor(stored: onnx.TensorProto, path: Path) -> Tensor:
    if onnx.external_data_helper.uses_external_data(stored):
        raise StcurateError(f"{path}: its weights lie in other files. Use the PP-OCRv6 small models.")
    return torch.from_numpy(onnx.numpy_helper.to_array(stored).copy())
