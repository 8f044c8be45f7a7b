"""What is scored: a model that reads the samples now, or a file of predictions that anyone made."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from stcurate import progress, scoring
from stcurate.errors import StcurateError, unknown
from stcurate.evaluation.scored_data import ScoredData
from stcurate.formats.predictions import readings_for
from stcurate.store.sample_table import Dataset

if TYPE_CHECKING:
    from stcurate.inference.model import Model
    from stcurate.training.checkpoints import About

_MODEL_SUFFIXES = (".safetensors", ".onnx", ".pt", ".pth", ".ckpt", ".bin")


@dataclass
class Readings:
    """What a predictor says of each sample, in the order of `ScoredData.rows`."""

    texts: list[str | None]  # None where it says nothing
    confidences: list[float | None]
    missing: list[bool]  # the file has no row for the sample


@dataclass
class Predictor:
    path: Path
    model: "Model | None" = None  # None for a file of predictions
    about: "About | None" = None  # of a checkpoint

    def read(self, data: ScoredData) -> Readings:
        if self.model is None:
            return self._look_up(data)
        readings = Readings([], [], [False] * len(data.rows))
        for scored in data.sets:
            with progress.bar(scored.name, len(scored.rows), "samples") as advance:
                for text, confidence in self.model.read_lmdb(scored.lmdb, scored.rows["index"].to_pylist()):
                    readings.texts.append(text)
                    readings.confidences.append(confidence)
                    advance(1)
        if self.about and data.split in ("train", "val") and data.folder.resolve() == Path(self.about.data):
            progress.say(
                f"warning: the run has seen its {data.split} data, so this score flatters it. "
                "Name a test set."
            )
        return readings

    def _look_up(self, data: ScoredData) -> Readings:
        rows = data.rows
        found = readings_for(rows, self.path)
        if found["line"].null_count == len(found):
            first = rows.slice(0, 1).to_pylist()[0]
            raise StcurateError(
                f"{self.path}: names none of the {data.split} samples of {data.folder}. The first has the id "
                f"'{first['id']}', or the set '{first['set']}' and the index {first['index']}. "
                "Name the data that was read, and its --split."
            )
        return Readings(
            *(
                column.to_pylist()
                for column in (found["prediction"], found["confidence"], found["line"].is_null())
            )
        )


def open_predictor(
    name: Path | str, *, device: str, precision: str, workers: int | None, weights: Path | str | None
) -> Predictor:
    path = Path(name).expanduser()
    if path.is_file() and path.suffix.lower() not in _MODEL_SUFFIXES:
        return Predictor(path)
    if path.suffix.lower() not in ("", *_MODEL_SUFFIXES) and not path.exists():
        raise StcurateError(f"{path}: no such file or folder. Name a model, or a file of predictions.")
    from stcurate.inference.loading import load

    model = load(name, device=device, precision=precision, workers=workers, weights=weights)
    if model.path.suffix.lower() == ".onnx":
        return Predictor(model.path, model)
    from stcurate.training import checkpoints

    return Predictor(model.path, model, checkpoints.read(model.path)[1])


def default_data(data: Dataset, *predictors: Predictor) -> Dataset:
    """With no data named, a checkpoint is scored on what it was trained on."""
    trained_on = (predictor.about.data for predictor in predictors if predictor.about)
    return next((path for path in trained_on if Path(path).exists()), None) if data is None else data


def choose_protocol(asked: str | None, data: ScoredData, *predictors: Predictor) -> str:
    """Choose the checkpoints' own protocol, or else `baek` for public benchmarks and `exact` otherwise."""
    own = {predictor.about.plan.protocol or "exact" for predictor in predictors if predictor.about}
    usual = "baek" if any(scored.origin for scored in data.sets) else "exact"
    protocol = (asked or (own.pop() if len(own) == 1 else usual)).lower()
    if protocol not in scoring.PROTOCOLS:
        raise unknown("protocol", protocol, scoring.PROTOCOLS)
    if protocol != "exact" and scoring.is_blind(data.rows["label"].to_pylist()):
        progress.say(f"warning: '{protocol}' ignores many of these labels' letters. Use --protocol exact.")
    return protocol
