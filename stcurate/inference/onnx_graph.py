"""A checkpoint's model as an ONNX graph that takes normalised images and gives probabilities."""

import copy
import io
import warnings

import msgspec
import onnx
import torch
from torch import Tensor, nn

from stcurate.inference import configs
from stcurate.inference.standalone import Config
from stcurate.training.models import Recogniser
from stcurate.training.models.ppocr import PpOcr

_OPSET = 17  # the first with layer normalisation
_TRACED_WIDTH = 96  # of the example that a model of any width is traced with
_NEVER = -1e4  # the logit of a class that is never read


class _Exportable(nn.Module):
    def __init__(self, model: Recogniser, config: Config) -> None:
        super().__init__()
        self.model, self.config = model, config

    def forward(self, x: Tensor) -> Tensor:
        if isinstance(self.model, PpOcr):
            return self.model.logits(x).softmax(2)
        pixels = (x * self.config["deviation"] + self.config["mean"]) * 255  # the model normalises them again
        logits: Tensor = self.model(pixels.permute(0, 2, 3, 1))
        return logits.softmax(2)


def to_onnx(model: Recogniser, name: str) -> tuple[bytes, Config]:
    """Return the ONNX file of a model whose `model` setting is `name`, and the configuration in it."""
    config = configs.checkpoint_config(model, name)
    metadata = {}
    if isinstance(model, PpOcr):
        model, config["tokens"] = _with_space_last(model, config["tokens"])
        # RapidOCR splits this into lines, and adds the blank and the space.
        listed = (" " if token.isspace() else token for token in config["tokens"][1:-1])
        metadata["character"] = "".join(f"{token}\n" for token in listed)
    metadata[configs.METADATA_KEY] = msgspec.json.encode(config).decode()
    graph = onnx.load_model_from_string(_traced(model, config))
    onnx.helper.set_model_props(graph, metadata)
    return graph.SerializeToString(), config


def _with_space_last(model: PpOcr, tokens: list[str]) -> tuple[PpOcr, list[str]]:
    """Order the classes as PaddleOCR does. A model that knows no space gets one that it never reads."""
    order = [number for number, token in enumerate(tokens) if token != " "]
    ordered_tokens = [*(tokens[number] for number in order), " "]
    order.append(tokens.index(" ") if " " in tokens else 0)
    weight, bias = model.classes.weight.detach()[order], model.classes.bias.detach()[order]
    if " " not in tokens:
        weight[-1], bias[-1] = 0, _NEVER
    model = copy.deepcopy(model)
    model.classes.weight, model.classes.bias = nn.Parameter(weight), nn.Parameter(bias)
    return model, ordered_tokens


def _traced(model: Recogniser, config: Config) -> bytes:
    axes = {"x": {0: "batch"}, "probabilities": {0: "batch"}}
    width = config["width"]
    if not isinstance(width, int):
        width, axes["x"][3], axes["probabilities"][1] = _TRACED_WIDTH, "width", "frames"
    example = torch.zeros(2, 1 if config["channels"] == "grey" else 3, config["height"], width)
    file = io.BytesIO()
    # The tracer warns of all that might go wrong. The export is checked against torch instead.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            _Exportable(model, config).eval(),
            (example,),
            file,  # type: ignore[arg-type]
            input_names=["x"],
            output_names=["probabilities"],
            dynamic_axes=axes,
            opset_version=_OPSET,
            dynamo=False,  # the newer exporter needs another package, and takes many times as long
        )
    return file.getvalue()
