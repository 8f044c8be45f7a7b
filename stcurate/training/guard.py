"""Checkpoints are never chosen on a benchmark, whatever its folder is called."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np
from xxhash import xxh3_64_intdigest

from stcurate import images, progress
from stcurate.engine import Result, Task
from stcurate.errors import StcurateError
from stcurate.matching import fingerprints
from stcurate.matching.find import find_matches
from stcurate.matching.labels import fold_labels
from stcurate.matching.samples import BENCHMARK, RANKS, Samples
from stcurate.matching.search import Indices
from stcurate.review.check.scan import Records
from stcurate.store.lmdbs import Reader
from stcurate.store.sets import StoredSet
from stcurate.training.dataset import counted

SAMPLED = 200  # of each set
MAX_SHARE = 0.25  # a few leaks are `check`'s business; this much is a copy


class _InProcess:
    """An engine for work that is done sooner than a worker starts."""

    workers = 1

    def map(
        self, function: Callable[[Task], Result], tasks: Iterable[Task], *, gpu: bool = False
    ) -> Iterator[Result]:
        return map(function, tasks)


def refuse_benchmarks(validation: Sequence[StoredSet], tests: Sequence[StoredSet]) -> None:
    """Raise if much of a validation set is in a test set, or the reverse."""
    if not validation or not tests:
        return
    sets = [*tests, *validation]
    readers = [Reader(stored.path) for stored in sets]
    counts = [counted(reader) for reader in readers]
    labels = [r.label(i + 1) for r, count in zip(readers, counts, strict=True) for i in range(count)]
    owner = np.repeat(np.arange(len(sets)), counts)
    is_test, words = owner < len(tests), fold_labels(labels)[0]
    place = np.concatenate([np.arange(1, count + 1) for count in counts])
    rng = np.random.default_rng(0)
    sampled = np.concatenate([rng.permutation(count) < SAMPLED for count in counts])

    # Only the sampled records and those with their labels are decoded, where both sides have the label.
    shared = np.intersect1d(np.intersect1d(words[is_test], words[~is_test]), words[sampled])
    searched = np.flatnonzero(np.isin(words, shared))
    records = Records([stored.path for stored in sets], owner[searched], place[searched])
    ranks = np.where(is_test[searched], BENCHMARK, RANKS["val"])
    copies, originals = searched[_repeats(records, [labels[i] for i in searched], ranks)]
    for val, test in np.unique(owner[[copies, originals]][:, is_test[originals]], axis=1).T:
        pairs = (owner[copies] == val) & (owner[originals] == test)
        for found, number in ((copies, val), (originals, test)):
            if sampled[np.unique(found[pairs])].sum() > MAX_SHARE * min(SAMPLED, counts[number]):
                raise StcurateError(
                    f"{sets[val].path}: this validation set holds the samples of the test set "
                    f"'{sets[test].name}'. A checkpoint chosen on it would inflate that score. Remove it, or "
                    "name another with --val."
                )


def _repeats(records: Records, labels: Sequence[str | None], ranks: Indices) -> Indices:
    """Two rows: the positions of the records that repeat another, as a build finds them, and of those."""
    prints = np.zeros((len(labels), fingerprints.SIZE), np.uint8)
    sizes, digests = np.zeros((len(labels), 2), np.int32), np.zeros(len(labels), np.uint64)
    for at, data in enumerate(records.read()):
        with suppress(images.UnreadableImageError):
            pixels = images.decode(data).pixels
            fingerprints.take(pixels, prints[at])
            sizes[at], digests[at] = pixels.shape[1::-1], xxh3_64_intdigest(data)
    sound = np.flatnonzero(digests)

    def read(which: Indices) -> Records:
        return Records(records.paths, records.lmdb[sound[which]], records.index[sound[which]])

    samples = Samples(
        prints[sound], sizes[sound], digests[sound], [labels[i] for i in sound.tolist()], ranks[sound], read
    )
    with progress.shown(False):
        original = find_matches(samples, _InProcess())
    return np.stack([sound[original >= 0], sound[original[original >= 0]]])
