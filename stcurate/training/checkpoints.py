"""Checkpoints: safetensors files that carry their settings, and appear only when whole."""

from collections.abc import Mapping
from pathlib import Path

import msgspec
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from stcurate.errors import StcurateError
from stcurate.store import files
from stcurate.training import models
from stcurate.training.alphabet import Alphabet
from stcurate.training.config import TrainSettings

FORMAT = 2
BEST, LAST = "best.safetensors", "last.safetensors"


class About(msgspec.Struct, kw_only=True):
    """What a checkpoint says about itself."""

    stcurate: str
    preset: str | None
    plan: TrainSettings
    characters: str
    data: str  # the path that was trained on
    digest: str  # of the build, or of the labels in other LMDBs
    stage: str = "final"
    step: int = 0
    progress: float = 0  # the share of the stage that is done, by its steps or by its time
    accuracy: float | None = None  # the best so far on validation data, from 0 to 1
    character_errors: float | None = None  # of the same weights: edits for each character of the labels


def write(path: Path, tensors: Mapping[str, Tensor], about: About) -> None:
    metadata = {"stcurate_format": str(FORMAT), "about": msgspec.json.encode(about).decode()}
    on_host = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    try:
        with files.replacing(path) as draft:
            save_file(on_host, draft, metadata)
    except SafetensorError as error:
        raise StcurateError(f"{path}: cannot be written: {error}. Is the disk full?") from None


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    if not path.is_file():
        raise StcurateError(f"{path}: no such file of weights.")
    try:
        with safe_open(path, "pt") as file:
            return {name: file.get_tensor(name).clone() for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
    except SafetensorError as error:
        raise StcurateError(
            f"{path}: not a whole safetensors file ({error}). Pickles are never read."
        ) from None


def read(path: Path) -> tuple[dict[str, Tensor], About]:
    """Read a checkpoint, or the best one in a run's folder."""
    path = path / BEST if path.is_dir() else path
    tensors, metadata = read_tensors(path)
    try:
        files.check_format(path, int(metadata["stcurate_format"]), FORMAT)
        return tensors, msgspec.json.decode(metadata["about"], type=About)
    except (KeyError, ValueError, msgspec.DecodeError) as error:
        raise StcurateError(f"{path}: not written by `stcurate train` ({error}).") from None


def model_weights(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix("model."): t for name, t in tensors.items() if name.startswith("model.")}


def load_model(path: Path) -> tuple[models.Recogniser, About]:
    tensors, about = read(path)
    model = models.make(about.plan, Alphabet(about.plan, about.characters))
    try:
        model.load_state_dict(model_weights(tensors))
    except RuntimeError:
        raise StcurateError(
            f"{path}: holds no whole {about.plan.model}, only the weights of the stage '{about.stage}'. "
            "Name the run's own folder."
        ) from None
    return model.eval(), about


def start_from(model: models.Recogniser, path: Path) -> None:
    """Copy the parameters of the same name and shape. As in Baek's code, batch-norm statistics start anew."""
    tensors, about = read(path)
    weights = model_weights(tensors)
    if about.characters != model.alphabet.characters:  # equal shapes would hide rows of another meaning
        weights = {
            name: t for name, t in weights.items() if not {"classes", "embedding"} & {*name.split(".")}
        }
    fitting = {
        name: weights[name]
        for name, parameter in model.named_parameters()
        if name in weights and weights[name].shape == parameter.shape
    }
    fitting_features = sum(name.startswith("features.") for name in fitting)
    if fitting_features < len(list(model.features.parameters())) / 2:
        raise StcurateError(
            f"{path}: its {about.plan.model} at scale {about.plan.scale} does not fit this model. "
            "Set the same model and scale."
        )
    model.load_state_dict(fitting, strict=False)
