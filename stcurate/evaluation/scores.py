"""From readings to scores: for each sample, for each set, and for the suites that papers report."""

from collections.abc import Sequence
from statistics import mean
from typing import NamedTuple

import msgspec
import numpy as np
import pandas as pd
from rapidfuzz.distance import Levenshtein

from stcurate import scoring
from stcurate.errors import StcurateError
from stcurate.evaluation.predictors import Readings
from stcurate.evaluation.scored_data import ScoredData
from stcurate.store.splits import PAPER_SETS


class Score(msgspec.Struct, kw_only=True):
    name: str
    samples: int
    correct: int
    accuracy: float  # in percent, as are the interval, the published figure and the character error rate
    interval: tuple[float, float]  # Wilson, 95%
    similarity: float  # one minus the normalised edit distance
    unreadable: int  # images that could not be decoded; they count as wrong
    published: float | None
    character_error_rate: float  # edits for each character of the labels
    missing: int  # samples that the file of predictions lacks; they count as wrong
    left_out: int  # samples that the protocol does not score; they are not among `samples`


class SuiteScore(msgspec.Struct, kw_only=True):
    name: str
    sets: list[str]
    accuracy: float | None  # None unless every set is there
    lacking: list[str]


class Suite(NamedTuple):
    benchmarks: tuple[str, ...]
    pooled: bool  # every word counts the same; otherwise every set does


SUITES = {
    "Baek's six, pooled": Suite(PAPER_SETS, pooled=True),
    "Mean of six": Suite(
        ("iiit5k-3000", "svt-647", "ic13-857", "ic15-1811", "svtp-645", "cute80-288"), pooled=False
    ),
    "Union14M, mean of seven": Suite(
        (
            "union14m-curve-2426",
            "union14m-multi-oriented-1369",
            "union14m-artistic-900",
            "union14m-contextless-779",
            "union14m-salient-1585",
            "union14m-multi-words-829",
            "union14m-general-400000",
        ),
        pooled=False,
    ),
}


def mark_samples(data: ScoredData, readings: Readings, protocol: str) -> pd.DataFrame:
    """Return a row for each sample. A sample with no reading is wrong, and has every character wrong."""
    normalised, labels = scoring.PROTOCOLS[protocol], data.rows["label"].to_pylist()
    truths = list(map(normalised, labels))
    texts = [normalised(text or "") for text in readings.texts]
    marks = pd.DataFrame(
        {
            "set": np.repeat(range(len(data.sets)), [len(scored.rows) for scored in data.sets]),
            "scored": [scoring.is_scored(label, protocol) for label in labels],
            "answered": [text is not None for text in readings.texts],
            "missing": readings.missing,
            "text": texts,
            "edits": list(map(Levenshtein.distance, truths, texts)),
            "characters": list(map(len, truths)),
        }
    )
    marks["correct"] = marks["answered"] & (marks["edits"] == 0)
    longer = np.maximum(marks["characters"], marks["text"].str.len())
    marks["similarity"] = (1 - marks["edits"] / longer).fillna(0)
    if not marks["scored"].any():
        raise StcurateError(f"The protocol '{protocol}' scores none of these labels. Use --protocol exact.")
    return marks


def summarise(name: str, marks: pd.DataFrame, published: float | None = None) -> Score:
    scored = marks[marks["scored"]]
    correct, count = int(scored["correct"].sum()), max(len(scored), 1)
    low, high = scoring.wilson(correct / count, len(scored))
    missing = int(scored["missing"].sum())
    return Score(
        name=name,
        samples=len(scored),
        correct=correct,
        accuracy=100 * correct / count,
        interval=(100 * low, 100 * high),
        similarity=float(scored["similarity"].sum()) / count,
        unreadable=int((~scored["answered"]).sum()) - missing,
        published=published,
        character_error_rate=100 * int(scored["edits"].sum()) / max(int(scored["characters"].sum()), 1),
        missing=missing,
        left_out=len(marks) - len(scored),
    )


def total_sets(data: ScoredData) -> list[int]:
    """Return which sets the total pools: Baek's benchmarks where there are any, since others overlap them."""
    every = range(len(data.sets))
    return [number for number in every if data.sets[number].origin in PAPER_SETS] or list(every)


def score_suites(data: ScoredData, scores: Sequence[Score]) -> list[SuiteScore]:
    """Score each suite of which the data has a set. A part of one compares with nothing: it has no figure."""
    by_benchmark = {scored.benchmark: score for scored, score in zip(data.sets, scores, strict=True)}
    results = []
    for name, suite in SUITES.items():
        present = [by_benchmark[benchmark] for benchmark in suite.benchmarks if benchmark in by_benchmark]
        lacking = [benchmark for benchmark in suite.benchmarks if benchmark not in by_benchmark]
        if lacking:
            accuracy = None
        elif suite.pooled:
            accuracy = 100 * sum(score.correct for score in present) / max(sum(s.samples for s in present), 1)
        else:
            accuracy = mean(score.accuracy for score in present)
        if present:
            results.append(
                SuiteScore(name=name, sets=[s.name for s in present], accuracy=accuracy, lacking=lacking)
            )
    return results
