"""`check --labels`: list the samples whose label a recogniser finds far less likely than its own reading.

Sources that the pretrained recogniser reads poorly are divided into folds of whole families. Each fold is
judged by a model that was tuned on the others, so no sample is judged by a model that saw it or its family.
"""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

from stcurate import progress
from stcurate.engine import Engine, start_engine
from stcurate.formats.predictions import Prediction
from stcurate.matching.stored import families_of
from stcurate.networks.workers import NetworkWorkers, network_workers
from stcurate.review.check.findings import Example, Finding, finding
from stcurate.review.check.integrity import Inspection
from stcurate.training import label_scores
from stcurate.training.label_scores import Judge, LabelScore, folded
from stcurate.training.selection import Subset
from stcurate.training.suspects import results_file, save_suspects

PROBED = 400  # samples of each source that are read first, to see whether it needs adapting
MIN_AGREEMENT = 0.9  # a source with fewer readings that equal their labels is adapted to
MIN_TO_ADAPT = 40  # samples, in a source and in what each model trains on
MAX_TO_ADAPT = 4000  # samples of a source that are drawn on for training
FOLDS = 2
MIN_CLOSE_SHARE = 0.25  # an adapted model with fewer close readings has learnt nothing, and is not used

MIN_SUSPICION = 7.5  # nats
TYPICAL_LOSSES = 10  # where most readings are unsure, a suspect must score so many times their usual loss
MAX_CLOSE_DISTANCE = 0.5  # edits for each character, up to which a reading counts as close to its label
MIN_FAR_CONFIDENCE = 0.6  # for each character of a reading that is not close
LOST_END_WEIGHT = 0.4  # of a reading that only lacks the label's first or last characters

_BROKEN = ("lmdb_unreadable", "count_missing", "count_invalid", "count_wrong")

Positions = NDArray[np.int64]


class LabelAudit(NamedTuple):
    findings: list[Finding]
    scope: list[str]  # sentences on how the labels were judged
    review: str | None  # the `view` command that opens the suspects, if there are any


class _SourceAudit:
    """The sets that share a name. Their samples are numbered from 0, through all the sets end to end."""

    def __init__(self, inspections: Sequence[Inspection]) -> None:
        self.inspections = inspections
        self.name = inspections[0].stored.name
        self.starts = np.cumsum([0, *(inspection.count for inspection in inspections)])
        usable = np.concatenate([_usable(each) for each in inspections])
        wanted = np.concatenate([_wanted(each) for each in inspections])
        self.usable = np.random.default_rng(0).permutation(np.flatnonzero(usable))
        self.wanted = self.usable[wanted[self.usable]]  # like `usable`, in random order
        self.folds = np.zeros(self.starts[-1], np.int8)
        self.judges: list[Judge] = []  # one for each fold
        self.agreed = 0  # readings that equal their label; only the others are kept
        self.disagreed: list[tuple[Inspection, LabelScore]] = []

    def subsets(self, samples: Positions) -> Iterator[tuple[Inspection, Subset]]:
        for inspection, start in zip(self.inspections, self.starts, strict=False):
            own = samples[(samples >= start) & (samples < start + inspection.count)]
            if len(own):
                stored = inspection.stored._replace(path=inspection.stored.path.absolute())  # for workers
                yield inspection, Subset(stored, (np.sort(own) - start + 1).astype(np.int32))

    def to_learn_from(self, fold: int) -> list[Subset]:
        """Return samples of the other folds: those that --where chose or, if they are few, any."""
        pool = (self.wanted if len(self.wanted) >= PROBED else self.usable)[:MAX_TO_ADAPT]
        return [subset for _, subset in self.subsets(pool[self.folds[pool] != fold])]

    def reads_poorly(self) -> bool:
        probed = min(len(self.wanted), PROBED)
        return len(self.usable) >= MIN_TO_ADAPT and self.agreed < MIN_AGREEMENT * probed


def audit_labels(
    dataset: Path, inspections: Sequence[Inspection], recogniser: Path, workers: int | None
) -> LabelAudit:
    """Judge the labels of a dataset's sets. `recogniser` is the pretrained ONNX file."""
    scope = []
    by_name: dict[str, list[Inspection]] = {}
    for inspection in inspections:
        if inspection.has(*_BROKEN) or not inspection.labelled:
            scope.append(f"{inspection.title}: not read by the recogniser, as it is unlabeled or broken.")
        else:
            by_name.setdefault(inspection.stored.name, []).append(inspection)
    sources = [source for source in map(_SourceAudit, by_name.values()) if len(source.wanted)]
    with (
        start_engine(workers) as engine,
        network_workers(engine, "auto") as pool,
        TemporaryDirectory(prefix="stcurate-") as scratch,
    ):
        for source in sources:
            source.judges = [label_scores.pretrained_judge(recogniser, _characters(source.inspections))]
        _read(sources, slice(PROBED), pool, "Reading a sample")
        poor = [source for source in sources if source.reads_poorly()]
        if poor:
            _assign_folds(poor, engine)
            scope += _adapt(poor, recogniser, pool, Path(scratch))
        _read(sources, slice(PROBED, None), pool, "Reading")

    findings: list[Finding] = []
    suspects: list[Prediction] = []
    for source in sources:
        found = _suspects(source)
        suspects += found
        findings += _findings(source, found)
        passed_over = len(source.wanted) - source.agreed - len(source.disagreed)
        if passed_over:
            scope.append(
                f"{source.name}: {passed_over:,} labels were not judged, as they have no letter or digit, "
                "or one that the recogniser does not know."
            )
    suspects.sort(key=lambda suspect: -(suspect.confidence or 0))
    review = save_suspects(dataset, results_file(dataset, "suspects.jsonl"), suspects)
    return LabelAudit(findings, scope, review)


def _usable(inspection: Inspection) -> NDArray[np.bool_]:
    """Mark the samples that have a sound image and a label. The scan marks bad UTF-8 with U+FFFD."""
    has_label = pc.fill_null(pc.match_substring_regex(inspection.labels, "^[^\ufffd]+$"), False)
    usable: NDArray[np.bool_] = (inspection.digests != 0) & np.asarray(has_label)
    return usable


def _wanted(inspection: Inspection) -> NDArray[np.bool_]:
    """Mark the samples that --where chose, and on which no person has yet decided."""
    wanted = np.ones(inspection.count, bool)
    if inspection.selected is not None:
        wanted = np.isin(np.arange(inspection.count), np.flatnonzero(inspection.selected))
    if inspection.rows is not None and "edit" in inspection.rows:
        wanted &= ~np.isin(np.arange(inspection.count), np.flatnonzero(inspection.rows["edit"].notna()))
    return wanted


def _characters(inspections: Sequence[Inspection]) -> set[str]:
    labels = (label for each in inspections for label in pc.unique(each.labels).drop_null().to_pylist())
    return {character for label in labels for character in label}


def _read(sources: Sequence[_SourceAudit], part: slice, pool: NetworkWorkers, title: str) -> None:
    """Score a part of each source's wanted samples, each with the model of its fold."""
    owners, tasks = [], []
    for source in sources:
        samples = source.wanted[part]
        for fold, judge in enumerate(source.judges):
            own = samples[source.folds[samples] == fold] if len(source.judges) > 1 else samples
            for inspection, subset in source.subsets(own):
                for span in pool.shards(len(subset), scale=32):
                    owners.append((source, inspection))
                    tasks.append((judge, Subset(subset.stored, subset.indices[span.start : span.stop])))
    with progress.bar(title, sum(len(subset) for _, subset in tasks), "crops") as advance:
        results = pool.map(label_scores.score_labels, iter(tasks))
        for (source, inspection), (_, subset), scores in zip(owners, tasks, results, strict=True):
            differing = [score for score in scores if folded(score.label) != folded(score.reading)]
            source.agreed += len(scores) - len(differing)
            source.disagreed += ((inspection, score) for score in differing)
            advance(len(subset))


def _assign_folds(sources: Sequence[_SourceAudit], engine: Engine) -> None:
    """Deal whole families into folds of about equal size. A family may span sources."""
    sets = [inspection.stored for source in sources for inspection in source.inspections]
    families = np.concatenate(families_of(sets, engine))
    _, family_of_sample, sizes = np.unique(families, return_inverse=True, return_counts=True)
    order = np.random.default_rng(0).permutation(len(sizes))
    middles = np.cumsum(sizes[order]) - sizes[order] / 2
    fold_of_family = np.empty(len(sizes), np.int8)
    fold_of_family[order] = middles * FOLDS // len(families)
    ends = np.cumsum([len(source.folds) for source in sources])
    for source, folds in zip(sources, np.split(fold_of_family[family_of_sample], ends[:-1]), strict=True):
        source.folds = folds


def _adapt(
    sources: Sequence[_SourceAudit], recogniser: Path, pool: NetworkWorkers, scratch: Path
) -> list[str]:
    """Tune a model for each fold, and give them to the sources that they serve. Return what was done."""
    training = [
        [subset for source in sources for subset in source.to_learn_from(fold)] for fold in range(FOLDS)
    ]
    if any(sum(map(len, subsets)) < MIN_TO_ADAPT / FOLDS for subsets in training):
        return [f"{source.name}: read poorly, but has too few families to adapt to." for source in sources]
    names = ", ".join(source.name for source in sources)
    progress.say(f"The pretrained recogniser reads {names} poorly. Adapting takes about a minute.")
    tasks = ((recogniser, subsets, scratch / f"{fold}.safetensors") for fold, subsets in enumerate(training))
    judges = list(pool.map(label_scores.tune, tasks))

    untuned = [(source.judges, source.agreed, source.disagreed) for source in sources]
    for source in sources:
        source.judges, source.agreed, source.disagreed = judges, 0, []
    _read(sources, slice(PROBED), pool, "Reading the sample again")
    scope = []
    for source, before in zip(sources, untuned, strict=True):
        close = source.agreed + sum(_is_close(score) for _, score in source.disagreed)
        if close >= MIN_CLOSE_SHARE * min(len(source.wanted), PROBED):
            scope.append(f"{source.name}: judged by {FOLDS} models, each adapted to its other families.")
        else:  # as when most labels belong to other images
            source.judges, source.agreed, source.disagreed = before
            scope.append(f"{source.name}: judged by the pretrained recogniser, as adapting to it failed.")
    return scope


def _is_close(score: LabelScore) -> bool:
    return Levenshtein.normalized_distance(folded(score.label), folded(score.reading)) <= MAX_CLOSE_DISTANCE


def _suspicion(score: LabelScore) -> float:
    """Return the label's margin, less what the model's own weaknesses may account for."""
    label, reading = folded(score.label), folded(score.reading)
    if not reading:
        return 0
    if not _is_close(score) and math.exp(-score.reading_loss / len(reading)) < MIN_FAR_CONFIDENCE:
        return 0
    weight = LOST_END_WEIGHT if reading in label else 1  # a crop often cuts through its outer characters
    return weight * score.margin - score.reading_loss


def _suspects(source: _SourceAudit) -> list[Prediction]:
    """Return the samples that stand out in their source. `confidence` ranks them, from 0.5 to 1."""
    losses = [0.0] * source.agreed + [score.reading_loss for _, score in source.disagreed]
    typical_loss = median(losses or [0])
    threshold = max(MIN_SUSPICION, TYPICAL_LOSSES * typical_loss)
    ranked = [(_suspicion(score), inspection, score) for inspection, score in source.disagreed]
    ranked.sort(key=lambda entry: -entry[0])
    return [
        Prediction(
            id=inspection.name(score.position),
            split=inspection.stored.split,
            set=inspection.stored.name,
            index=score.position + 1,
            label=score.label,
            prediction=score.reading,
            confidence=round(suspicion / (suspicion + threshold), 3),
            correct=False,
        )
        for suspicion, inspection, score in ranked
        if suspicion >= threshold
    ]


def _findings(source: _SourceAudit, suspects: Sequence[Prediction]) -> Iterator[Finding]:
    for inspection in source.inspections:
        examples = [
            Example(
                each.id, f"{each.label!r} reads as {each.prediction!r} ({each.confidence:.2f})", each.index
            )
            for each in suspects
            if each.split == inspection.stored.split
        ]
        if examples:
            yield finding("label_disputed", inspection.title, examples, len(examples))
