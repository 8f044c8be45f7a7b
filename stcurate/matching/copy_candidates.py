"""Pairs of samples that may be copies, proposed from their descriptors and labels."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from stcurate import progress
from stcurate.matching import descriptors, indexes
from stcurate.matching.arrays import Floats, Indices, Mask, chunks, lowest_of_each, pair_keys, place_in_run
from stcurate.matching.descriptors import INSIDE, PATTERN, SHIFTS
from stcurate.matching.features import Features
from stcurate.matching.indexes import Hits
from stcurate.matching.labels import within_one_edit
from stcurate.matching.samples import BENCHMARK, RANKS
from stcurate.matching.thresholds import THRESHOLDS

_BATCH = 1 << 17  # samples searched for at a time
_THREADS = 8  # the searches spend their time in NumPy
_PROBES = 7  # cells of the index that a search by pixels alone looks into
_PARTNERS = 2  # pairs with the same box that are kept for each sample


class Candidates(NamedTuple):
    """Pairs of samples. Each array has one entry for each pair."""

    first: Indices
    second: Indices
    shift: Indices  # a first guess at how their boxes differ; see `descriptors.shifted_frames`
    distance: Floats  # between their descriptors
    needed: Floats  # the correlation of thumbnails that earns a comparison of pixels
    by_label: Mask  # their labels are within one edit, which speaks for the pair

    def where(self, which: Indices | Mask) -> "Candidates":
        return Candidates._make(column[which] for column in self)


def make_candidates(hits: Hits, shift: Indices | int, needed: float, by_label: Mask | bool) -> Candidates:
    columns = hits.query, hits.reference, shift, hits.distance, np.float32(needed), by_label
    return Candidates(*np.broadcast_arrays(*columns))


def join_candidates(candidates: Iterable[Candidates]) -> Candidates:
    return Candidates._make(map(np.concatenate, zip(*candidates, strict=True)))


def propose_copies(features: Features, workers: int) -> Candidates:
    """Propose copies with the same box among all samples, and with any box for the protected ones."""
    pool = ThreadPoolExecutor(min(workers, _THREADS))
    try:
        running = [pool.submit(_with_same_box, features), *map(pool.submit, _protected_searches(features))]
        found = []
        with progress.bar("Searching", len(running), "batches") as advance:
            for search in running:
                found.append(search.result())
                advance(1)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    same_box, *other_boxes = found
    crowd = crowd_distances(features, same_box, same_box.distance)
    same_box = same_box.where(np.maximum(*features.ranks[[same_box.first, same_box.second]]) > BENCHMARK)
    same_box, *other_boxes = (
        pairs.where(stand_out(features, pairs, pairs.distance, crowd)) for pairs in (same_box, *other_boxes)
    )
    pairs = join_candidates([_nearest_partners(features, same_box), *other_boxes])
    return pairs.where(lowest_of_each(pair_keys(pairs.first, pairs.second), pairs.needed))  # the most lenient


def crowd_distances(features: Features, pairs: Candidates, distances: Floats) -> Floats:
    """Return, for each sample, the distance within which its look-alikes carry several other labels."""
    differing = ~features.same_word(pairs.first, pairs.second)
    first, second, distances = pairs.first[differing], pairs.second[differing], distances[differing]
    sample, other, distances = np.r_[first, second], np.r_[second, first], np.r_[distances, distances]
    words = features.labels.folded
    other_label = np.where(words[other] >= 0, words[other], len(words) + other)  # unlabeled ones all differ
    nearest_of_label = np.flatnonzero(lowest_of_each(pair_keys(sample, other_label), distances))
    order = nearest_of_label[np.lexsort((distances[nearest_of_label], sample[nearest_of_label]))]
    last = order[place_in_run(sample[order]) == THRESHOLDS.crowd_labels - 1]
    crowd = np.full(len(words), np.inf, np.float32)
    crowd[sample[last]] = distances[last]
    return crowd


def stand_out(features: Features, pairs: Candidates, distances: Floats, crowd: Floats) -> Mask:
    """Mark the pairs that share a label, or are far closer than either one's crowd of look-alikes."""
    closer = distances * THRESHOLDS.stands_out < np.minimum(crowd[pairs.first], crowd[pairs.second])
    return np.asarray(features.same_word(pairs.first, pairs.second) | closer)


def _with_same_box(features: Features) -> Candidates:
    words, among = features.labels.folded, np.flatnonzero(features.comparable)
    hits = indexes.nearly_equal(features.vectors, among, words, PATTERN, THRESHOLDS.same_box_distance)
    hits = hits.where(features.same_colour(hits.query, hits.reference))
    by_label = features.same_word(hits.query, hits.reference)
    return make_candidates(hits, 0, THRESHOLDS.same_box_thumbnails, by_label)


def _nearest_partners(features: Features, pairs: Candidates) -> Candidates:
    """Keep each sample's pairs with its nearest earlier ones, which is enough to join many copies."""
    pairs = pairs.where(np.lexsort((pairs.distance, ~features.same_label(*pairs[:2]), pairs.first)))
    return pairs.where(place_in_run(pairs.first) < _PARTNERS)


def _protected_searches(features: Features) -> Iterator[Callable[[], Candidates]]:
    """Yield independent searches for copies, with any box, of each protected rank's samples."""
    words = features.labels.folded
    among = np.flatnonzero(features.comparable)
    among = among[np.argsort(words[among], kind="stable")]
    for rank in range(RANKS["train"]):
        members, asking = among[features.ranks[among] == rank], among[features.ranks[among] > rank]
        if not (len(members) and len(asking)):
            continue
        protected = _ProtectedSet(features, members, rank)
        if rank == BENCHMARK:
            for batch in chunks(asking, max(_BATCH, 2 * len(members))):  # each one indexes the members anew
                yield partial(protected.search_by_pixels, batch)
            for batch in chunks(asking, _BATCH):  # a short word is one edit from dozens, and asks for each
                yield partial(protected.search_by_typo, batch)
        for batch in chunks(asking[words[asking] >= 0], _BATCH):
            yield partial(protected.search_by_label, batch)


class _ProtectedSet:
    """The samples of one rank, in the order of their words, each described under every shift."""

    def __init__(self, features: Features, members: Indices, rank: int) -> None:
        self.features, self.members, self.rank = features, members, rank
        self.words = features.labels.folded[members]
        self.shifted = np.empty((len(members), SHIFTS, descriptors.SIZE), np.float32)
        for chunk in chunks(np.arange(len(members)), _BATCH // 4):
            at = members[chunk]
            self.shifted[chunk] = descriptors.describe_shifted(features.thumbnails(at), features.aspects[at])

    def search_by_pixels(self, asking: Indices) -> Candidates:
        limit = THRESHOLDS.any_label_distance
        hits = indexes.nearest(self.features.vectors, asking, self.shifted, limit, _PROBES)
        hits, shift = self._best(hits, 2, THRESHOLDS.any_label_runner_up)
        return make_candidates(hits, shift, THRESHOLDS.any_label_thumbnails, by_label=False)

    def search_by_typo(self, asking: Indices) -> Candidates:
        labels = self.features.labels
        at, words = within_one_edit(labels.folded[asking], self.words, labels.words)
        other = words != labels.folded[asking[at]]
        hits = self._nearest_with_word(asking[at[other]], words[other], THRESHOLDS.typo_distance)
        hits, shift = self._best(hits, 2, THRESHOLDS.typo_runner_up)
        return make_candidates(hits, shift, THRESHOLDS.typo_thumbnails, by_label=True)

    def search_by_label(self, asking: Indices) -> Candidates:
        if self.rank == BENCHMARK:
            limit, count, needed = THRESHOLDS.benchmark_distance, 3, THRESHOLDS.benchmark_thumbnails
        else:
            limit, count, needed = THRESHOLDS.held_out_distance, 1, THRESHOLDS.held_out_thumbnails
        words, aspects = self.features.labels.folded[asking], self.features.aspects
        hits = self._nearest_with_word(asking, words, THRESHOLDS.loose_box_distance)
        close, shift = self._best(hits.where(hits.distance < limit), count, THRESHOLDS.held_out_distance)

        # A much looser box is squarer, and takes in surroundings that lead the search astray.
        ours, theirs = abs(np.log([aspects[hits.query], aspects[self.members[hits.reference // SHIFTS]]]))
        loose, _ = self._best(hits.where(ours < theirs + 0.05), count, THRESHOLDS.loose_box_distance)
        inside = Hits(loose.reference, loose.query, loose.distance)
        return join_candidates(
            [make_candidates(close, shift, needed, True), make_candidates(inside, INSIDE, needed, True)]
        )

    def _nearest_with_word(self, asking: Indices, words: Indices, limit: float) -> Hits:
        return indexes.nearest_with_key(self.features.vectors, asking, words, self.shifted, self.words, limit)

    def _best(self, hits: Hits, count: int, runners_up: float) -> tuple[Hits, Indices]:
        """Return each query's best hits of its own colour, as hits on samples, and the shift of each."""
        hits = hits.where(self.features.same_colour(hits.query, self.members[hits.reference // SHIFTS]))
        hits = hits.best(count, runners_up)
        member, shift = np.divmod(hits.reference, SHIFTS)
        return hits._replace(reference=self.members[member]), shift
