"""Duplicates and leaks among LMDBs, found as a build finds them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stcurate import hashing
from stcurate.engine import Engine
from stcurate.images import Pixels
from stcurate.matching.find import find_matches
from stcurate.matching.samples import BENCHMARK, RANKS, Samples
from stcurate.review.check.findings import Example
from stcurate.review.check.integrity import Audit
from stcurate.review.check.scan import Records


def find_repeats(audits: Sequence[Audit], guards: int, prints: Pixels, engine: Engine) -> None:
    """Add to each audit the samples that repeat another. `prints` holds all of theirs, end to end.

    The first `guards` audits are those of `--against`.
    """
    counts = [audit.count for audit in audits]
    digests = np.concatenate([audit.digests for audit in audits])
    sound = np.flatnonzero(digests)
    if not len(sound):
        return
    owner = np.repeat(np.arange(len(audits)), counts)[sound]
    place = sound - np.cumsum([0, *counts])[owner]
    ranks = np.array([audit.rank for audit in audits], np.int8)[owner]
    sizes = np.concatenate([audit.sizes for audit in audits])[sound]
    labels = pd.concat([audit.labels.to_pandas() for audit in audits], ignore_index=True).iloc[sound]
    labels = labels.where(ranks != RANKS["unlabeled"]).reset_index(drop=True)
    paths = [audit.stored.path.resolve() for audit in audits]

    def read(which: NDArray[np.integer]) -> Records:
        return Records(paths, owner[which], place[which] + 1)

    prints = prints if len(sound) == len(prints) else prints[sound]
    digests = digests[sound]
    # The search never calls a benchmark's sample a copy, so test sets checked against others step down.
    searched = (
        ranks if ranks.any() or not guards else (owner >= guards).astype(np.int8) * np.int8(RANKS["test"])
    )
    original = find_matches(Samples(prints, sizes, digests, labels, searched, read), engine)
    tests = np.flatnonzero(searched == BENCHMARK)
    first = tests[hashing.first_equal(digests[tests])]
    original[tests] = np.where(first == tests, -1, first)

    def example(sample: int) -> Example:
        (own, at), (other, there) = ((audits[owner[i]], int(place[i])) for i in (sample, original[sample]))
        return Example(own.name(at), own.label(at), at + 1, other.name(there))

    repeats = np.flatnonzero(original >= 0)
    leak = ranks[original[repeats]] < np.minimum(ranks[repeats], RANKS["train"])
    overlap = (ranks[repeats] <= RANKS["test"]) & (owner[original[repeats]] != owner[repeats])
    for kind, hit in {"leak": leak, "overlap": overlap & ~leak, "duplicate": ~overlap & ~leak}.items():
        for number in np.unique(owner[repeats[hit]]).tolist():
            own = repeats[hit & (owner[repeats] == number)]
            audits[number].add(kind, len(own), map(example, own))
