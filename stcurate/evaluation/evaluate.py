"""`eval`: word accuracy and character errors on each set, beside the published figures."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import msgspec
import pandas as pd
from msgspec.structs import asdict

from stcurate.errors import StcurateError
from stcurate.evaluation import scores
from stcurate.evaluation.predictors import Predictor, Readings, choose_protocol, default_data, open_predictor
from stcurate.evaluation.scored_data import ScoredData, choose_samples
from stcurate.evaluation.scores import Score, SuiteScore
from stcurate.formats.predictions import Prediction, refuse_other_file, write_predictions
from stcurate.store.builds import RUNS
from stcurate.store.sample_table import Dataset
from stcurate.store.splits import PAPER_SETS


class Evaluation(msgspec.Struct, kw_only=True):
    checkpoint: Path  # or the ONNX file, or the file of predictions
    data: Path
    preset: str | None
    changed: list[str]  # the settings in which the run differs from its preset
    protocol: str
    split: str
    sets: list[Score]
    total: Score
    pooled: list[str]  # the sets in the total
    predictions: Path
    suites: list[SuiteScore]


def eval(
    checkpoint: Path | str,
    data: Dataset = None,
    *,
    split: str | None = None,
    sets: Iterable[str] | str = (),
    where: str | None = None,
    protocol: str | None = None,
    predictions: Path | str | None = None,
    device: str = "auto",
    precision: str = "float32",
    workers: int | None = None,
    weights: Path | str | None = None,
) -> Evaluation:
    """Score a model, or a file of anyone's predictions, on the test sets of `data`.

    A run or checkpoint is scored by default on what it was trained on.
    """
    predictor = open_predictor(
        checkpoint, device=device, precision=precision, workers=workers, weights=weights
    )
    chosen = choose_samples(default_data(data, predictor), split, sets, where)
    protocol = choose_protocol(protocol, chosen, predictor)
    out = _destination(predictor, str(checkpoint), chosen.split, predictions)
    readings = predictor.read(chosen)
    marks = scores.mark_samples(chosen, readings, protocol)
    if out:
        write_predictions(out, _predictions(chosen, readings, marks))

    published, changed = _published(predictor, protocol)
    by_set = [
        scores.summarise(scored.name, marks[marks["set"] == number], published.get(scored.benchmark or ""))
        for number, scored in enumerate(chosen.sets)
    ]
    pooled = scores.total_sets(chosen)
    is_the_papers_total = tuple(chosen.sets[number].benchmark for number in pooled) == PAPER_SETS
    published_total = published.get("total") if is_the_papers_total else None
    return Evaluation(
        checkpoint=predictor.path,
        data=chosen.folder,
        preset=predictor.about.preset if predictor.about else None,
        changed=changed,
        protocol=protocol,
        split=chosen.split,
        sets=by_set,
        total=scores.summarise("total", marks[marks["set"].isin(pooled)], published_total),
        pooled=[chosen.sets[number].name for number in pooled],
        predictions=out or predictor.path,
        suites=scores.score_suites(chosen, by_set),
    )


def _destination(predictor: Predictor, name: str, split: str, asked: Path | str | None) -> Path | None:
    """Return where the predictions go. Those that came from a file are written again only on request."""
    if asked:
        out = Path(asked)
    elif predictor.model is None:
        return None
    elif not Path(name).expanduser().exists():  # `pretrained`, whose folder is not ours to write in
        out = RUNS / f"{name}-{split}-predictions.jsonl"
    else:
        out = predictor.path.with_name(f"{predictor.path.stem}-{split}-predictions.jsonl")
    if out.resolve() == predictor.path.resolve():
        raise StcurateError(f"{out}: this is the file that is being scored. Give --predictions another name.")
    refuse_other_file(out)
    return out


def _predictions(data: ScoredData, readings: Readings, marks: pd.DataFrame) -> Iterator[Prediction]:
    rows = chain.from_iterable(batch.to_pylist() for batch in data.rows.to_batches(1 << 14))
    verdicts = zip(marks["correct"].tolist(), marks["scored"].tolist(), strict=True)
    for row, text, confidence, (correct, scored) in zip(
        rows, readings.texts, readings.confidences, verdicts, strict=True
    ):
        yield Prediction(**row, prediction=text, confidence=confidence, correct=correct if scored else None)


def _published(predictor: Predictor, protocol: str) -> tuple[dict[str, float], list[str]]:
    """Return the figures of the paper that a run follows, and the settings in which it departs from it."""
    if predictor.about is None:
        return {}, []
    from stcurate.training import config

    about = predictor.about
    if (preset := config.presets().get(about.preset or "")) is None:
        return {}, []
    paper, used = config.load(about.preset), asdict(about.plan)
    changed = [
        key for key, value in asdict(paper).items() if value not in (used[key], None) and key != "seed"
    ]
    # A published figure is comparable only under its own protocol.
    return preset.get("published", {}) if protocol == paper.protocol else {}, changed
