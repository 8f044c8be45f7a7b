"""Duplicates, leaks and near copies among LMDBs, found as a build finds them."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from stcurate import hashing
from stcurate.engine import Engine
from stcurate.matching.find import find_copies
from stcurate.matching.fingerprints import Fingerprints
from stcurate.matching.samples import BENCHMARK, NO_PHOTO, RANKS, Samples
from stcurate.matching.stored import StoredImages
from stcurate.review.check.findings import Example
from stcurate.review.check.integrity import Inspection

NEAR_COPY_SHARE = 0.05  # of a protected set: where more of it has near copies, they are a fault


def check_copies(
    inspections: Sequence[Inspection], guards: int, fingerprints: Fingerprints, engine: Engine
) -> None:
    """Add to each set's findings the samples that repeat another.

    The first `guards` sets are those of `--against`. `fingerprints` holds those of all sets, end to end.
    """
    counts = [inspection.count for inspection in inspections]
    digests = np.concatenate([inspection.digests for inspection in inspections])
    if not digests.any():
        return
    owner = np.repeat(np.arange(len(inspections)), counts)
    place = np.concatenate([np.arange(count) for count in counts])
    ranks = np.array([inspection.rank for inspection in inspections], np.int8)[owner]
    sizes = np.concatenate([inspection.sizes for inspection in inspections])
    labels = pd.concat([inspection.labels.to_pandas() for inspection in inspections], ignore_index=True)
    labels = labels.where(ranks != RANKS["unlabeled"])
    stored = StoredImages([inspection.stored.path.resolve() for inspection in inspections], owner, place + 1)

    # The search never calls a benchmark's sample a copy, so test sets checked against others step down.
    searched_as = ranks.copy()
    if (ranks == BENCHMARK).all() and guards:
        searched_as[owner >= guards] = RANKS["test"]
    photos = np.concatenate([_families(inspection) for inspection in inspections])
    sources = np.unique([inspection.stored.name for inspection in inspections], return_inverse=True)[1][owner]
    found = find_copies(
        Samples(fingerprints, sizes, digests, labels, searched_as, stored.take, photos, sources=sources),
        engine,
    )
    original, leak = found.original, found.leak & (ranks > BENCHMARK)
    # Among benchmarks, only identical files count.
    tests = np.flatnonzero((searched_as == BENCHMARK) & (digests != 0))
    first = tests[hashing.first_equal(digests[tests])]
    original[tests] = np.where(first == tests, -1, first)

    def example(number: int, at: int) -> Example:
        partner = original[sum(counts[:number]) + at]
        own, other = inspections[number], inspections[owner[partner]]
        return Example(own.name(at), own.label(at), at + 1, other.name(int(place[partner])))

    copy = (original >= 0) & ~found.near_copy
    overlap = copy & ~leak & (ranks <= RANKS["test"]) & (owner[original] != owner)
    for kind, hit in {"leak": leak, "overlap": overlap, "duplicate": copy & ~overlap & ~leak}.items():
        for number in np.unique(owner[hit]).tolist():
            inspections[number].add_samples(kind, place[hit & (owner == number)], partial(example, number))

    near = found.near_copy & (ranks > BENCHMARK)
    touched = np.bincount(owner[np.unique(original[near])], minlength=len(counts))
    spoilt = touched > NEAR_COPY_SHARE * np.array(counts)
    for number in np.unique(owner[found.near_copy]).tolist():
        own = found.near_copy & (owner == number)
        fault = bool(spoilt[owner[original[own & near]]].any())
        inspections[number].add_samples("near_copy", place[own], partial(example, number), fault)


def _families(inspection: Inspection) -> hashing.Hashes:
    """Return the family of each sample of a build, which stands in for its photo."""
    rows = inspection.rows
    if rows is None or "family" not in rows or len(rows) != inspection.count:
        return np.full(inspection.count, NO_PHOTO, np.uint64)
    return rows["family"].to_numpy(np.uint64, na_value=NO_PHOTO)
