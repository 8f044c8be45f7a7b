"""`compare`: whether one model reads the same samples better than another, and which samples changed."""

from collections.abc import Iterable
from math import sqrt
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
from scipy.special import bdtr

from stcurate.evaluation import scores
from stcurate.evaluation.predictors import choose_protocol, default_data, open_predictor
from stcurate.evaluation.scored_data import choose_samples
from stcurate.evaluation.scores import Score
from stcurate.store.sample_table import Dataset

_Z = 1.96  # of a 95% interval


class PairedScore(msgspec.Struct, kw_only=True):
    name: str
    first: Score
    second: Score
    fixed: int  # wrong in the first, and right in the second
    broken: int
    difference: float  # the second's accuracy minus the first's, in percentage points
    interval: tuple[float, float]  # of the difference: Agresti and Min's for paired samples, 95%
    p_value: float  # McNemar's exact test, two-sided


class ChangedSample(msgspec.Struct, kw_only=True):
    id: str
    change: str  # `broken`, `fixed`, or `still wrong` in another way
    label: str
    first: str | None
    second: str | None


class Comparison(msgspec.Struct, kw_only=True):
    first: Path
    second: Path
    data: Path
    split: str
    protocol: str
    sets: list[PairedScore]
    total: PairedScore
    pooled: list[str]  # the sets in the total
    changed: list[ChangedSample]


def compare(
    first: Path | str,
    second: Path | str,
    data: Dataset = None,
    *,
    split: str | None = None,
    sets: Iterable[str] | str = (),
    where: str | None = None,
    protocol: str | None = None,
    device: str = "auto",
    precision: str = "float32",
    workers: int | None = None,
    weights: Path | str | None = None,
) -> Comparison:
    """Score two models, or files of predictions, on the same samples, and test their difference."""
    predictors = [
        open_predictor(name, device=device, precision=precision, workers=workers, weights=weights)
        for name in (first, second)
    ]
    chosen = choose_samples(default_data(data, *predictors), split, sets, where)
    protocol = choose_protocol(protocol, chosen, *predictors)
    readings = [predictor.read(chosen) for predictor in predictors]
    before, after = (scores.mark_samples(chosen, reading, protocol) for reading in readings)

    def paired(name: str, numbers: list[int]) -> PairedScore:
        among = before["set"].isin(numbers)
        return _paired_score(name, before[among], after[among])

    changed = []
    differs = before["scored"] & ((before["text"] != after["text"]) | (before["correct"] != after["correct"]))
    kinds = {
        "broken": before["correct"],
        "fixed": after["correct"],
        "still wrong": ~(before["correct"] | after["correct"]),
    }
    for change, is_of_kind in kinds.items():
        positions = np.flatnonzero(differs & is_of_kind)
        for at, row in zip(positions, chosen.rows.take(positions).to_pylist(), strict=True):
            texts = {"first": readings[0].texts[at], "second": readings[1].texts[at]}
            changed.append(ChangedSample(id=row["id"], change=change, label=row["label"], **texts))
    pooled = scores.total_sets(chosen)
    return Comparison(
        first=predictors[0].path,
        second=predictors[1].path,
        data=chosen.folder,
        split=chosen.split,
        protocol=protocol,
        sets=[paired(scored.name, [number]) for number, scored in enumerate(chosen.sets)],
        total=paired("total", pooled),
        pooled=[chosen.sets[number].name for number in pooled],
        changed=changed,
    )


def _paired_score(name: str, before: pd.DataFrame, after: pd.DataFrame) -> PairedScore:
    first, second = scores.summarise(name, before), scores.summarise(name, after)
    fixed = int((before["scored"] & ~before["correct"] & after["correct"]).sum())
    broken = int((before["scored"] & before["correct"] & ~after["correct"]).sum())
    low, high = paired_interval(fixed, broken, first.samples)
    return PairedScore(
        name=name,
        first=first,
        second=second,
        fixed=fixed,
        broken=broken,
        difference=second.accuracy - first.accuracy,
        interval=(100 * low, 100 * high),
        p_value=mcnemar(fixed, broken),
    )


def paired_interval(fixed: int, broken: int, samples: int) -> tuple[float, float]:
    """Return Wald's interval for a difference of shares, with half a sample added to all four cases."""
    count, gain = samples + 2, fixed - broken
    spread = _Z * sqrt(fixed + broken + 1 - gain**2 / count) / count
    return max(gain / count - spread, -1), min(gain / count + spread, 1)


def mcnemar(fixed: int, broken: int) -> float:
    """Return how often two equally good models would disagree at least this unevenly."""
    return min(2 * float(bdtr(min(fixed, broken), fixed + broken, 0.5)), 1)
