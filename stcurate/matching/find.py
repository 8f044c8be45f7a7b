"""Which samples repeat which. Cheap searches propose pairs, and ever closer looks thin them out."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stcurate import progress
from stcurate.engine import Engine
from stcurate.matching import compare, descriptors
from stcurate.matching.align import Floats
from stcurate.matching.candidates import Candidates, Mask, Pairs, joined
from stcurate.matching.samples import BENCHMARK, RANKS, Samples, chunks
from stcurate.matching.search import Indices

_THREADS = 8  # for the searches, which spend their time in NumPy


class Copies(NamedTuple):
    """The samples that repeat another. Each array has one entry for each such sample."""

    sample: Indices
    original: Indices  # it is no copy itself
    leak: Mask  # the original is in a more protected split, so this is more than a duplicate


def find_copies(samples: Samples, engine: Engine, known: tuple[Indices, Indices] | None = None) -> Copies:
    """Find the samples that repeat another. Builds, `check` and the trainer all ask here.

    A benchmark's sample is never called a copy. `known` holds pairs that are copies already.
    """
    originals = _find_originals(samples, engine, known)
    originals[samples.digests == 0] = -1
    sample = np.flatnonzero(originals >= 0)
    original = originals[sample]
    leak = samples.ranks[original] < np.minimum(samples.ranks[sample], RANKS["train"])
    return Copies(sample, original, leak)


def _find_originals(samples: Samples, engine: Engine, known: tuple[Indices, Indices] | None) -> Indices:
    count = len(samples.digests)
    if not (samples.ranks > BENCHMARK).any():
        return np.full(count, -1)
    candidates = Candidates(samples)
    sure, proposed = _propose(candidates, engine)
    likely, frames = _glance(candidates, proposed, engine)
    same = joined([sure, likely.where(_look_closely(candidates, likely, frames, engine))])
    greyed = candidates.greyed(same) > 0
    links = [(np.arange(count), candidates.identical), same.where(~greyed)[:2], *([known] if known else [])]
    return _originals(samples.ranks, np.hstack(links), np.stack(same.where(greyed)[:2]))


def _propose(candidates: Candidates, engine: Engine) -> tuple[Pairs, Pairs]:
    """Sure copies, and pairs that may be. Of a pair's proposals, the most lenient counts."""
    pool = ThreadPoolExecutor(min(engine.workers, _THREADS))
    try:
        running = [pool.submit(candidates.twins), *map(pool.submit, candidates.searches())]
        found = []
        with progress.bar("Searching", len(running), "batches") as advance:
            for search in running:
                found.append(search.result())
                advance(1)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    twins, *others = found
    sure = candidates.indistinguishable(twins)
    pairs = joined([twins.where(~sure), *others])
    pairs = pairs.where(np.argsort(pairs.needed, kind="stable"))
    return twins.where(sure), pairs.where(np.unique(pairs.first << 32 | pairs.second, return_index=True)[1])


def _glance(candidates: Candidates, pairs: Pairs, engine: Engine) -> tuple[Pairs, Floats]:
    first, second = pairs[:2]
    frames = descriptors.shifted_frames(candidates.aspects[second], pairs.shift)
    scores = np.zeros(len(first), np.float32)
    pieces = chunks(np.arange(len(first)), 2048)

    def shard(at: Indices) -> compare.Glance:
        thumbs = candidates.thumbnails(first[at]), candidates.thumbnails(second[at])
        return compare.Glance(*thumbs, candidates.aspects[first[at]], frames[at], pairs.needed[at] < 0.9)

    with progress.bar("Matching", len(first), "pairs") as advance:
        for result, at in zip(engine.map(compare.glance, map(shard, pieces)), pieces, strict=True):
            scores[at], frames[at] = result
            advance(len(at))
    long = np.log2(candidates.aspects[first] / 6).clip(0, 2)  # a line is finer than its thumbnail can hold
    passed = scores >= pairs.needed - 0.06 * long * pairs.agreeing
    return pairs.where(passed), frames[passed]


def _look_closely(candidates: Candidates, pairs: Pairs, frames: Floats, engine: Engine) -> Mask:
    both, greyed = np.stack(pairs[:2], axis=1), candidates.greyed(pairs)
    same = np.zeros(len(both), bool)
    pieces = chunks(np.arange(len(both)), 64)

    def shard(at: Indices) -> compare.CloseLook:
        return compare.CloseLook(
            candidates.samples.read(both[at].ravel()), frames[at], pairs.agreeing[at], greyed[at]
        )

    with progress.bar("Confirming", len(both), "pairs") as advance:
        for result, at in zip(engine.map(compare.close_look, map(shard, pieces)), pieces, strict=True):
            same[at] = result
            advance(len(at))
    return same


def lowest_linked(count: int, first: Indices, second: Indices) -> Indices:
    """For each of `count` things, the lowest one that a chain of links joins it to."""
    root = np.arange(count)
    while (open_ := root[first] != root[second]).any():
        first, second = first[open_], second[open_]
        root = _hooked(root, first, second)
    return root


def _hooked(root: Indices, first: Indices, second: Indices) -> Indices:
    """Hang each group under the lowest one that it has a direct link to."""
    np.minimum.at(root, np.maximum(root[first], root[second]), np.minimum(root[first], root[second]))
    while ((jumped := root[root]) != root).any():
        root = jumped
    return root


def _originals(ranks: NDArray[np.integer], links: Indices, grey_links: Indices) -> Indices:
    """Copies of copies all name one survivor: a benchmark sample that they match, or else the first.

    A grey crop may match a red one and a green one, so such links do not make a chain.
    """
    order = np.argsort(ranks, kind="stable")
    place = np.argsort(order)
    original = order[_hooked(lowest_linked(len(ranks), *place[links]), *place[grey_links])[place]]
    first, second = np.hstack([links, grey_links])
    for copy, other in ((second, first), (first, second)):
        direct = np.flatnonzero(ranks[other] == BENCHMARK)[::-1]  # the earliest link is written last
        original[copy[direct]] = other[direct]
    original[(original == np.arange(len(ranks))) | (ranks == BENCHMARK)] = -1
    return original
