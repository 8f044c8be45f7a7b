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
from stcurate.review.check.integrity import Inspection
from stcurate.review.check.scan import Records


def find_repeats(inspections: Sequence[Inspection], guards: int, prints: Pixels, engine: Engine) -> None:
    """Add to each inspection the samples that repeat another. `prints` holds all of theirs, end to end.

    The first `guards` inspections are those of `--against`.
    """
    counts = [inspection.count for inspection in inspections]
    digests = np.concatenate([inspection.digests for inspection in inspections])
    sound = np.flatnonzero(digests)
    if not len(sound):
        return
    owner = np.repeat(np.arange(len(inspections)), counts)[sound]
    place = sound - np.cumsum([0, *counts])[owner]
    ranks = np.array([inspection.rank for inspection in inspections], np.int8)[owner]
    sizes = np.concatenate([inspection.sizes for inspection in inspections])[sound]
    labels = pd.concat([inspection.labels.to_pandas() for inspection in inspections], ignore_index=True).iloc[
        sound
    ]
    labels = labels.where(ranks != RANKS["unlabeled"]).reset_index(drop=True)
    paths = [inspection.stored.path.resolve() for inspection in inspections]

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
        (own, at), (other, there) = (
            (inspections[owner[i]], int(place[i])) for i in (sample, original[sample])
        )
        return Example(own.name(at), own.label(at), at + 1, other.name(there))

    repeats = np.flatnonzero(original >= 0)
    leak = ranks[original[repeats]] < np.minimum(ranks[repeats], RANKS["train"])
    overlap = (ranks[repeats] <= RANKS["test"]) & (owner[original[repeats]] != owner[repeats])
    for kind, hit in {"leak": leak, "overlap": overlap & ~leak, "duplicate": ~overlap & ~leak}.items():
        for number in np.unique(owner[repeats[hit]]).tolist():
            own = repeats[hit & (owner[repeats] == number)]
            inspections[number].add(kind, len(own), map(example, own))
