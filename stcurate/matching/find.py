"""Which samples repeat which. Cheap searches propose pairs, and ever closer looks thin them out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from stcurate import hashing, progress
from stcurate.engine import Engine
from stcurate.matching import compare, descriptors, search
from stcurate.matching.align import Floats
from stcurate.matching.descriptors import PATTERN, SHIFTS
from stcurate.matching.labels import Labels, fold_labels, within_one_edit
from stcurate.matching.search import Hits, Indices

BENCHMARK = 0
RANKS = {"test": 1, "val": 2, "train": 3, "unlabeled": 4}  # of two copies, the lower rank survives

_TINY = 6  # pixels on a side, below which crops cannot be told apart
_BATCH = 1 << 18  # samples described or searched for at a time


class Thumbnails(Protocol):
    def __getitem__(self, which: Indices, /) -> NDArray[np.uint8]: ...


@dataclass
class Samples:
    thumbs: Thumbnails  # from `fingerprints.thumbnail`
    sizes: NDArray[np.integer]  # width and height
    digests: NDArray[np.uint64]  # of the encoded images
    labels: Labels
    ranks: NDArray[np.integer]
    read: Callable[[Indices], compare.Encoded]


class Matches(NamedTuple):
    original: Indices  # the sample that each one repeats, or -1. That one repeats none itself
    glances: int  # how many pairs each stage saw
    close_looks: int


class _Pairs(NamedTuple):
    first: Indices
    second: Indices
    shift: Indices  # see `descriptors.shifted_frames`
    needed: Floats  # the score at a glance that earns a close look
    agreeing: NDArray[np.bool_]  # their labels are within one edit

    def where(self, which: Indices | NDArray[np.bool_]) -> "_Pairs":
        return _Pairs._make(column[which] for column in self)


def find_matches(samples: Samples, engine: Engine, known: tuple[Indices, Indices] | None = None) -> Matches:
    """Find every copy, besides the `known` pairs. A benchmark's samples are never called copies."""
    count = len(samples.digests)
    if not (samples.ranks > BENCHMARK).any():
        return Matches(np.full(count, -1), 0, 0)
    finder = _Finder(samples)
    identical = finder.identical()
    among = np.flatnonzero((identical == np.arange(count)) & finder.telling)
    twins = finder.twins(among)
    sure = finder.indistinguishable(twins)
    proposed = [twins.where(~sure)]
    for rank in range(RANKS["train"]):
        proposed += finder.recropped(among, rank)
    glanced = _Pairs(*map(np.concatenate, zip(*proposed, strict=True)))
    pairs, frames = _glance(finder, glanced, engine)
    same = _look_closely(samples, pairs, frames, engine)
    links = [(np.arange(count), identical), twins.where(sure)[:2], pairs.where(same)[:2]]
    original = _originals(
        samples.ranks, *map(np.concatenate, zip(*links, *([known] if known else []), strict=True))
    )
    return Matches(original, len(glanced.first), len(pairs.first))


class _Finder:
    def __init__(self, samples: Samples) -> None:
        self.samples, self.ranks = samples, samples.ranks
        self.aspects = (samples.sizes[:, 0] / samples.sizes[:, 1]).astype(np.float32)
        self.vectors = np.empty((len(self.ranks), descriptors.SIZE), np.float32)
        for chunk in _chunks(np.arange(len(self.ranks)), 1 << 12):
            self.vectors[chunk] = descriptors.describe(samples.thumbs[chunk], self.aspects[chunk])
        self.telling = ~descriptors.is_flat(self.vectors) & (samples.sizes.min(axis=1) >= _TINY)
        self.words, self.spellings = fold_labels(samples.labels)

    def identical(self) -> Indices:
        """The first sample with the same bytes. Flat and tiny crops must share their label too."""
        order = np.argsort(self.ranks, kind="stable")
        keys = hashing.mix(self.samples.digests, self.words * ~self.telling)[order]
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        identical = np.empty(len(order), np.intp)
        identical[order] = order[first[group]]
        return identical

    def twins(self, among: Indices) -> _Pairs:
        """Likely copies with the same box: re-encoded or rescaled."""
        found = search.twins(self.vectors, among, self.words, PATTERN, 0.06)
        found = found.where(np.maximum(self.ranks[found.query], self.ranks[found.reference]) > BENCHMARK)
        ours, theirs = self.words[found.query], self.words[found.reference]
        return _pairs(found.query, found.reference, 0, 0.97, (ours == theirs) & (ours >= 0))

    def indistinguishable(self, pairs: _Pairs) -> NDArray[np.bool_]:
        """Twins with one label and all but equal thumbnails, which need no closer look."""
        sure = pairs.agreeing.copy()
        for chunk in _chunks(np.flatnonzero(sure), 1 << 12):
            one, other = (self.samples.thumbs[side[chunk]].astype(np.int16) for side in pairs[:2])
            gaps, contrasts = abs(one - other).reshape(len(chunk), -1), np.ptp(one, axis=(1, 2))
            sure[chunk] = (gaps.max(axis=1) <= contrasts / 25) & (gaps.mean(axis=1) < 0.8)
        return sure

    def recropped(self, among: Indices, rank: int) -> Iterator[_Pairs]:
        """Likely copies, with any box, of the samples of one rank: by label, and of benchmarks by pixels."""
        guarded, asking = among[self.ranks[among] == rank], among[self.ranks[among] > rank]
        if not (len(guarded) and len(asking)):
            return
        guarded = guarded[np.argsort(self.words[guarded], kind="stable")]
        theirs = self.words[guarded]
        shifted = np.empty((len(guarded), SHIFTS, descriptors.SIZE), np.float32)
        for chunk in _chunks(np.arange(len(guarded)), 1 << 15):
            at = guarded[chunk]
            shifted[chunk] = descriptors.describe_shifted(self.samples.thumbs[at], self.aspects[at])

        def pairs(hits: Hits, needed: float, agreeing: NDArray[np.bool_] | bool) -> _Pairs:
            reference, shift = np.divmod(hits.reference, SHIFTS)
            return _pairs(hits.query, guarded[reference], shift, needed, agreeing)

        if rank != BENCHMARK:
            asking = asking[self.words[asking] >= 0]
            hits = search.nearest_alike(self.vectors, asking, self.words[asking], shifted, theirs, 0.9)
            yield pairs(hits.best(1), 0.92, True)
            return
        for batch in _chunks(asking, max(_BATCH, 4 * len(guarded))):
            at, words = within_one_edit(self.words[batch], theirs, self.spellings)
            hits = search.nearest_alike(self.vectors, batch[at], words, shifted, theirs, 1.4)
            yield pairs(hits.best(3, runners_up=1.0), 0.84, True)
            hits = search.nearest(self.vectors, batch, shifted, 0.65, probes=6)
            yield pairs(hits.best(2, runners_up=0.4), 0.945, False)


def _pairs(
    first: Indices, second: Indices, shift: Indices | int, needed: float, agreeing: NDArray[np.bool_] | bool
) -> _Pairs:
    return _Pairs(*np.broadcast_arrays(first, second, shift, np.float32(needed), agreeing))


def _chunks(indices: Indices, size: int) -> list[Indices]:
    return [indices[start : start + size] for start in range(0, len(indices), size)]


def _glance(finder: _Finder, pairs: _Pairs, engine: Engine) -> tuple[_Pairs, Floats]:
    thumbs, aspects = finder.samples.thumbs, finder.aspects
    pairs = pairs.where(
        np.argsort(pairs.needed, kind="stable")
    )  # of a pair's proposals, the most lenient counts
    pairs = pairs.where(np.unique(pairs.first << 32 | pairs.second, return_index=True)[1])
    first, second = pairs[:2]
    frames = descriptors.shifted_frames(aspects[second], pairs.shift)
    scores = np.zeros(len(first), np.float32)
    chunks = _chunks(np.arange(len(first)), 1024)
    shards = (
        compare.Glance(
            thumbs[first[c]], thumbs[second[c]], aspects[first[c]], frames[c], pairs.needed[c] < 0.86
        )
        for c in chunks
    )
    with progress.bar("Matching", len(first), "pairs") as advance:
        for result, chunk in zip(engine.map(compare.glance, shards), chunks, strict=True):
            scores[chunk], frames[chunk] = result
            advance(len(chunk))
    passed = scores >= pairs.needed
    return pairs.where(passed), frames[passed]


def _look_closely(samples: Samples, pairs: _Pairs, frames: Floats, engine: Engine) -> NDArray[np.bool_]:
    first, second = pairs[:2]
    same = np.zeros(len(first), bool)
    chunks = _chunks(np.arange(len(first)), 64)
    shards = (
        compare.CloseLook(samples.read(np.c_[first[c], second[c]].ravel()), frames[c], pairs.agreeing[c])
        for c in chunks
    )
    with progress.bar("Confirming", len(first), "pairs") as advance:
        for result, chunk in zip(engine.map(compare.close_look, shards), chunks, strict=True):
            same[chunk] = result
            advance(len(chunk))
    return same


def lowest_linked(count: int, first: Indices, second: Indices) -> Indices:
    """For each of `count` things, the lowest one that a chain of links joins it to."""
    root = np.arange(count)
    while (open_ := root[first] != root[second]).any():
        first, second = first[open_], second[open_]
        np.minimum.at(root, np.maximum(root[first], root[second]), np.minimum(root[first], root[second]))
        while ((jumped := root[root]) != root).any():
            root = jumped
    return root


def _originals(ranks: NDArray[np.integer], first: Indices, second: Indices) -> Indices:
    """Copies of copies all name one survivor: a benchmark sample that they match, or else the first."""
    order = np.argsort(ranks, kind="stable")
    place = np.argsort(order)
    original = order[lowest_linked(len(ranks), place[first], place[second])[place]]
    for copy, other in ((second, first), (first, second)):
        direct = np.flatnonzero(ranks[other] == BENCHMARK)[::-1]  # the earliest link is written last
        original[copy[direct]] = other[direct]
    original[(original == np.arange(len(ranks))) | (ranks == BENCHMARK)] = -1
    return original
