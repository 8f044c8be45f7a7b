"""The pretrained recogniser's weights, from its ONNX file into `PpOcr`."""

import unicodedata
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from stcurate.errors import StcurateError
from stcurate.networks import strips
from stcurate.networks.graph import Graph, read_model
from stcurate.training.alphabet import Alphabet
from stcurate.training.config import TrainSettings
from stcurate.training.models.ppocr import PpOcr

_OPERATORS_WITH_WEIGHTS = ("Conv", "MatMul", "Mul", "Add")


class StartingWeights(NamedTuple):
    """The weights of the pretrained model, or of one that was tuned from it."""

    path: Path
    tensors: list[Tensor]  # in the order of `PpOcr.parameters()`; the last two are the output layer's
    characters: str  # of the classes from 1


@lru_cache(maxsize=1)
def read(path: Path) -> StartingWeights:
    model = read_model(path)
    graph = Graph(model, path)
    tensors = []
    for step in graph.steps:
        if step.operator in _OPERATORS_WITH_WEIGHTS:
            constants = [graph.constants[name] for name in step.inputs if name in graph.constants]
            weights = [constant for constant in constants if constant.numel() > 1]
            tensors += [weight.T for weight in weights] if step.operator == "MatMul" else weights
    listed = next((entry.value for entry in model.metadata_props if entry.key == "character"), None)
    classes = strips.read_characters(path, listed)
    if not tensors or len(tensors[-1]) != len(classes) or any(len(text) != 1 for text in classes[1:]):
        raise _another_model(path)
    return StartingWeights(path, tensors, "".join(classes))


@torch.no_grad()
def make_model(weights: StartingWeights, settings: TrainSettings, characters: str) -> PpOcr:
    """Make a model with these weights. Its output layer is cut or extended to `characters`."""
    model = PpOcr(settings, Alphabet(settings, characters))
    *body, class_weights, class_biases = weights.tensors
    parameters = list(model.parameters())[:-2]
    if [tensor.squeeze().shape for tensor in body] != [parameter.squeeze().shape for parameter in parameters]:
        raise _another_model(weights.path)
    for parameter, tensor in zip(parameters, body, strict=True):
        parameter.copy_(tensor.reshape(parameter.shape))

    classes = {character: number for number, character in enumerate(weights.characters, 1)}
    rows = torch.tensor([0, *(_closest_class(character, classes) for character in model.alphabet.characters)])
    new = rows < 0
    # A character unlike any that is known starts as the average of all, which is somewhat likely for any ink.
    model.classes.weight.copy_(torch.where(new[:, None], class_weights[1:].mean(0), class_weights[rows]))
    model.classes.bias.copy_(torch.where(new, class_biases[1:].mean(), class_biases[rows]))
    return model


def _closest_class(character: str, classes: dict[str, int]) -> int:
    """Return the class of a character, or else that of its base letter, or else -1."""
    base = unicodedata.normalize("NFKD", character)[0]
    return classes.get(character) or classes.get(base, -1)


def _another_model(path: Path) -> StcurateError:
    return StcurateError(f"{path}: not the PP-OCRv6 small recogniser, which is the one that can be trained.")
