"""Audit labels: find the samples of an LMDB that the recogniser confidently reads as something else."""

import unicodedata
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import msgspec
from rapidfuzz.distance import Levenshtein

from stcurate import images, progress
from stcurate.engine import start_engine
from stcurate.errors import StcurateError
from stcurate.networks.strips import read_words, text_of, to_strip
from stcurate.networks.weights import find_model
from stcurate.networks.workers import NetworkSpec, network_workers, require_torch
from stcurate.store.lmdbs import Reader

MIN_MEAN_CONFIDENCE = 0.6  # enough confidence when label and reading have little in common
MIN_CHARACTER_CONFIDENCE = 0.98  # and in every character, when they differ in a few


class Disagreement(msgspec.Struct):
    index: int  # from 1
    label: str
    reading: str
    confidence: float


class _AuditTask(NamedTuple):
    lmdb: Path
    indices: range
    model: NetworkSpec


def find_recogniser(weights: Path | str | None = None) -> NetworkSpec:
    require_torch("check --labels")
    return NetworkSpec.at(find_model("rec", weights))


def audit_labels(
    lmdb: Path, *, weights: Path | str | None = None, workers: int | None = None
) -> list[Disagreement]:
    """Letter case, accents, spaces and punctuation are not compared.

    It skips samples that lack a label or cannot be read, and labels in a script that the model lacks.
    """
    model = find_recogniser(weights)
    with Reader(lmdb) as reader:
        count = len(reader)
    found: list[Disagreement] = []
    with (
        start_engine(workers) as engine,
        network_workers(engine, "auto") as pool,
        progress.bar("Reading", count, "crops") as advance,
    ):
        spans = list(pool.shards(count, scale=16))
        shards = (_AuditTask(lmdb.absolute(), range(s.start + 1, s.stop + 1), model) for s in spans)
        for span, disagreements in zip(spans, pool.map(_audit, shards), strict=True):
            found += disagreements
            advance(len(span))
    return found


def _folded(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


def _audit(shard: _AuditTask) -> list[Disagreement]:
    from stcurate.networks.pretrained import load_recogniser

    network = load_recogniser(shard.model)
    known = set(_folded("".join(network.characters)))
    samples, strips, found = [], [], []
    with Reader(shard.lmdb) as reader:
        for index in shard.indices:
            try:
                if (label := reader.label(index)) and _folded(label) and known.issuperset(_folded(label)):
                    strips.append(to_strip(images.decode(reader.image(index)).pixels)[0])
                    samples.append((index, label))
            except (StcurateError, images.UnreadableImageError):  # `check` reports these as faults
                continue
    for (index, label), frames in zip(samples, network.frames(strips), strict=True):
        words = read_words(frames)
        reading = " ".join(map(text_of, words))
        confidences = [
            character.confidence for word in words for character in word if character.text.isalnum()
        ]
        if confidences and _disagrees(_folded(label), _folded(reading), confidences):
            found.append(Disagreement(index, label, reading, fmean(confidences)))
    return found


def _disagrees(label: str, reading: str, confidences: list[float]) -> bool:
    edits = Levenshtein.distance(label, reading)
    if edits > max(len(label), len(reading), 2) / 2:
        return fmean(confidences) >= MIN_MEAN_CONFIDENCE
    return edits > 0 and min(confidences) >= MIN_CHARACTER_CONFIDENCE
