"""Pairs of samples that may be copies, proposed from their fingerprints and labels."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stcurate import hashing
from stcurate.matching import descriptors, fingerprints, search
from stcurate.matching.align import Floats
from stcurate.matching.compare import coarseness
from stcurate.matching.descriptors import INSIDE, PATTERN, SHIFTS
from stcurate.matching.labels import fold_labels, within_one_edit
from stcurate.matching.samples import BENCHMARK, RANKS, Samples, chunks
from stcurate.matching.search import Hits, Indices

Mask = NDArray[np.bool_]

_TINY = 6  # pixels on a side, below which crops cannot be told apart
_BATCH = 1 << 17  # samples searched for at a time


class Pairs(NamedTuple):
    first: Indices
    second: Indices
    shift: Indices  # see `descriptors.shifted_frames`
    needed: Floats  # the score at a glance that earns a close look
    agreeing: Mask  # their labels are within one edit

    def where(self, which: Indices | Mask) -> "Pairs":
        return Pairs._make(column[which] for column in self)


def joined(pairs: Iterable[Pairs]) -> Pairs:
    return Pairs._make(map(np.concatenate, zip(*pairs, strict=True)))


class _Guarded(NamedTuple):
    rank: int
    samples: Indices  # in the order of their words
    shifted: Floats


class Candidates:
    def __init__(self, samples: Samples) -> None:
        self.samples, self.ranks = samples, samples.ranks
        everyone = np.arange(len(self.ranks))
        self.aspects = (samples.sizes[:, 0].clip(1) / samples.sizes[:, 1].clip(1)).astype(np.float32)
        self.vectors = np.empty((len(everyone), descriptors.SIZE), np.float32)
        self.tints = np.empty((len(everyone), 2), np.float32)
        for chunk in chunks(everyone, 2048):
            prints = samples.fingerprints[chunk]
            self.vectors[chunk] = descriptors.describe(fingerprints.thumbnails(prints), self.aspects[chunk])
            self.tints[chunk] = fingerprints.tints(prints)
        self.colours = np.maximum(abs(self.tints[:, 0]), abs(self.tints[:, 1]))
        self.words, self.spellings = fold_labels(samples.labels)
        telling = ~descriptors.is_flat(self.vectors) & (np.minimum(*samples.sizes.T) >= _TINY)

        # The first sample with the same bytes. Flat and tiny crops must share their label too.
        order = np.argsort(self.ranks, kind="stable")
        keys = hashing.mix(samples.digests, self.words * ~telling)[order]
        self.identical = np.empty(len(order), np.intp)
        self.identical[order] = order[hashing.first_equal(keys)]
        self.among = np.flatnonzero((self.identical == everyone) & telling)

    def thumbnails(self, which: Indices) -> NDArray[np.uint8]:
        return fingerprints.thumbnails(self.samples.fingerprints[which])

    def twins(self) -> Pairs:
        """Likely copies with the same box: re-encoded or rescaled."""
        found = search.twins(self.vectors, self.among, self.words, PATTERN, 0.06)
        first, second, _ = found.where(self._of_one_colour(found.query, found.reference))
        agreeing = (self.words[first] == self.words[second]) & (self.words[first] >= 0)
        pairs = _pairs(first, second, 0, 0.97, agreeing)
        return pairs.where(np.maximum(self.ranks[first], self.ranks[second]) > BENCHMARK)

    def indistinguishable(self, twins: Pairs) -> Mask:
        """Twins with one label and all but equal thumbnails, which need no closer look."""
        sure = twins.agreeing.copy()
        for chunk in chunks(np.flatnonzero(sure), 2048):
            one, other = (self.thumbnails(side[chunk]).astype(np.int16) for side in twins[:2])
            gaps, contrasts = abs(one - other).reshape(len(chunk), -1), np.ptp(one, axis=(1, 2))
            sure[chunk] = (gaps.max(axis=1) <= contrasts / 25) & (gaps.mean(axis=1) < 0.8)
        return sure

    def searches(self) -> Iterator[Callable[[], Pairs]]:
        """Independent searches for copies, with any box, of each protected rank's samples."""
        ranks = self.ranks[self.among]
        in_order = np.argsort(self.words[self.among], kind="stable")
        for rank in range(RANKS["train"]):
            members, asking = (
                self.among[in_order[which[in_order]]] for which in (ranks == rank, ranks > rank)
            )
            if not (len(members) and len(asking)):
                continue
            guarded = _Guarded(rank, members, np.empty((len(members), SHIFTS, descriptors.SIZE), np.float32))
            for chunk in chunks(np.arange(len(members)), 1 << 15):
                at = members[chunk]
                guarded.shifted[chunk] = descriptors.describe_shifted(self.thumbnails(at), self.aspects[at])
            if rank == BENCHMARK:
                for batch in chunks(asking, max(_BATCH, 4 * len(members))):
                    yield from (partial(by, batch, guarded) for by in (self._by_pixels, self._by_near_label))
            for batch in chunks(asking[self.words[asking] >= 0], _BATCH):
                yield partial(self._by_label, batch, guarded)

    def _by_pixels(self, asking: Indices, guarded: _Guarded) -> Pairs:
        hits = search.nearest(self.vectors, asking, guarded.shifted, 0.8, probes=7)
        return self._best(hits, guarded, 2, runners_up=0.5, needed=0.925, agreeing=False)

    def _by_near_label(self, asking: Indices, guarded: _Guarded) -> Pairs:
        theirs = self.words[guarded.samples]
        at, words = within_one_edit(self.words[asking], theirs, self.spellings)
        other = words != self.words[asking[at]]
        hits = search.nearest_alike(
            self.vectors, asking[at[other]], words[other], guarded.shifted, theirs, 1.4
        )
        return self._best(hits, guarded, 2, runners_up=0.8, needed=0.88, agreeing=True)

    def _by_label(self, asking: Indices, guarded: _Guarded) -> Pairs:
        ours, theirs = self.words[asking], self.words[guarded.samples]
        hits = search.nearest_alike(self.vectors, asking, ours, guarded.shifted, theirs, 3.5)
        limit, count, needed = (1.5, 3, 0.85) if guarded.rank == BENCHMARK else (1.0, 1, 0.93)
        close = self._best(
            hits.where(hits.distance < limit), guarded, count, runners_up=1.0, needed=needed, agreeing=True
        )
        # A much looser box takes in surroundings that lead the search astray. Look for the other inside it.
        squareness = -abs(
            np.log([self.aspects[hits.query], self.aspects[guarded.samples[hits.reference // SHIFTS]]])
        )
        loose = self._best(
            hits.where(squareness[0] > squareness[1] - 0.05),
            guarded,
            count,
            runners_up=3.5,
            needed=needed,
            agreeing=True,
        )
        return joined([close, _pairs(loose.second, loose.first, INSIDE, needed, True)])

    def _best(
        self, hits: Hits, guarded: _Guarded, count: int, *, runners_up: float, needed: float, agreeing: bool
    ) -> Pairs:
        hits = hits.where(self._of_one_colour(hits.query, guarded.samples[hits.reference // SHIFTS]))
        hits = hits.best(count, runners_up)
        reference, shift = np.divmod(hits.reference, SHIFTS)
        return _pairs(hits.query, guarded.samples[reference], shift, needed, agreeing)

    def _of_one_colour(self, first: Indices, second: Indices) -> Mask:
        """Or one of the two is grey."""
        ours, theirs, heights = self.colours[first], self.colours[second], self.samples.sizes[:, 1]
        gaps = abs(self.tints[first] - self.tints[second])
        allowed = (7 + np.maximum(ours, theirs) / 5) * (
            1 + coarseness(np.minimum(heights[first], heights[second])) / 2
        )
        return np.asarray((ours * theirs == 0) | (np.maximum(gaps[:, 0], gaps[:, 1]) < allowed))

    def greyed(self, pairs: Pairs) -> Floats:
        """The colour of one of each pair, where the other is grey."""
        ours, theirs = self.colours[pairs.first], self.colours[pairs.second]
        return np.where(ours * theirs == 0, ours + theirs, np.float32(0))


def _pairs(
    first: Indices, second: Indices, shift: Indices | int, needed: float, agreeing: Mask | bool
) -> Pairs:
    return Pairs(*np.broadcast_arrays(first, second, shift, np.float32(needed), agreeing))
