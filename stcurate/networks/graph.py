"""An ONNX file as a short list of steps: constants folded, and runs of small operators fused."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from stcurate.errors import StcurateError, needs_extra
from stcurate.networks.operators import OPERATORS

with needs_extra("torch", "Running a network in torch"):
    import onnx
    from google.protobuf.message import DecodeError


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
        unknown = {node.op_type for node in model.graph.node} - {*OPERATORS, "Identity", "Constant"}
        if unknown:
            raise StcurateError(
                f"{path}: stcurate cannot run the ONNX operator {', '.join(sorted(unknown))}. "
                "Use the PP-OCRv6 small models."
            )
        self.constants = {tensor.name: _tensor(tensor, path) for tensor in model.graph.initializer}
        self.input = next(value.name for value in model.graph.input if value.name not in self.constants)
        self.steps: list[Step] = []
        aliases: dict[str, str] = {}
        for node in model.graph.node:
            options = {option.name: onnx.helper.get_attribute_value(option) for option in node.attribute}
            step = Step(
                node.op_type, [aliases.get(name, name) for name in node.input], node.output[0], options
            )
            if step.operator == "Identity":
                aliases[step.output] = step.inputs[0]
            elif step.operator == "Constant":
                self.constants[step.output] = _tensor(options["value"], path)
            elif all(name in self.constants for name in step.inputs if name):
                inputs = map(self.constants.get, step.inputs)
                self.constants[step.output] = OPERATORS[step.operator](*inputs, **options)
            else:
                self.steps.append(step)
        self.output = aliases.get(model.graph.output[0].name, model.graph.output[0].name)
        self._fuse()

    def _fuse(self) -> None:
        """Replace runs of steps by single ones. Each rule rewrites the last step of a run in place."""
        rules = (
            self._fuse_gelu,
            self._fuse_layer_norm,
            self._fuse_gate,
            self._fuse_bias,
            self._fuse_activation,
        )
        for rule in rules:
            self._uses = Counter([self.output, *(name for step in self.steps for name in step.inputs)])
            self._producers = {step.output: step for step in self.steps}
            for step in self.steps:
                rule(step)
            self.steps = self._needed_steps()

    def _needed_steps(self) -> list[Step]:
        """Return the steps on which the output depends."""
        needed, wanted = [], {self.output}
        for step in reversed(self.steps):
            if step.output in wanted:
                wanted.update(step.inputs)
                needed.append(step)
        return needed[::-1]

    def _chain(self, last: Step, *operators: str) -> list[Step]:
        """Return a run of steps with these operators that ends in `last`, or nothing if there is none."""
        if last.operator != operators[-1]:
            return []
        if len(operators) == 1:
            return [last]
        for name in last.inputs:
            if name in self._producers and (before := self._chain(self._producers[name], *operators[:-1])):
                return [*before, last]
        return []

    def _scalar(self, step: Step) -> float | None:
        """Return a step's last input, rounded, if it is one constant number."""
        constant = self.constants.get(step.inputs[-1])
        return None if constant is None or constant.numel() > 1 else round(constant.item(), 3)

    def _fuse_gelu(self, step: Step) -> None:
        """Replace x · (erf(x / √2) + 1) / 2 by GELU."""
        if chain := self._chain(step, "Div", "Erf", "Add", "Mul", "Mul"):
            divide, _, add, multiply, halve = chain
            x = divide.inputs[0]
            scalars = self._scalar(divide), self._scalar(add), self._scalar(halve)
            if x in multiply.inputs and scalars == (1.414, 1, 0.5):
                step.operator, step.inputs = "Gelu", [x]

    def _fuse_layer_norm(self, step: Step) -> None:
        """Replace a layer norm that is written out, whose squares would overflow in half precision."""
        if chain := self._chain(step, "ReduceMean", "Sub", "Pow", "ReduceMean", "Add", "Sqrt", "Div"):
            mean, centred, square, variance, epsilon, *_ = chain
            if (
                mean.options.get("axes") == variance.options.get("axes") == [-1]
                and (centred.inputs[0], step.inputs[0]) == (mean.inputs[0], centred.output)
                and (self._scalar(square), self._scalar(epsilon)) == (2, 0)
            ):
                step.operator, step.inputs = "LayerNormalization", [mean.inputs[0]]
                step.options = {"epsilon": self.constants[epsilon.inputs[1]].item()}

    def _fuse_gate(self, step: Step) -> None:
        """Replace x + x·g by x·(g + 1), which passes over the large x only once."""
        if chain := self._chain(step, "HardSigmoid", "Mul", "Add"):
            gate, product, _ = chain
            others = {*step.inputs, *product.inputs} - {gate.output, product.output}
            if len(others) == 1 and self._uses[product.output] == 1:
                self.constants["one"] = torch.ones(())
                product.operator, product.inputs = "Add", [gate.output, "one"]
                step.operator, step.inputs = "Mul", [*others, product.output]

    def _feeding_conv(self, name: str, operators: tuple[str, ...] = ("Conv",)) -> Step | None:
        """Return the convolution that makes `name`, if it has one user and no fused activation."""
        conv = self._producers.get(name)
        if conv is None or conv.operator not in operators or self._uses[name] > 1:
            return None
        plain = "activation" not in conv.options and all(name in self.constants for name in conv.inputs[1:])
        return conv if plain else None

    def _fuse_bias(self, step: Step) -> None:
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

    def _fuse_activation(self, step: Step) -> None:
        """Let a convolution apply the activation that follows it."""
        plain = step.operator in ("Relu", "Gelu") and not step.options
        if plain and (conv := self._feeding_conv(step.inputs[0])):
            step.options = conv.options | {"activation": step.operator}
            step.operator, step.inputs = "Conv", conv.inputs


def _tensor(stored: onnx.TensorProto, path: Path) -> Tensor:
    if onnx.external_data_helper.uses_external_data(stored):
        raise StcurateError(f"{path}: its weights lie in other files. Use the PP-OCRv6 small models.")
    return torch.from_numpy(onnx.numpy_helper.to_array(stored).copy())
