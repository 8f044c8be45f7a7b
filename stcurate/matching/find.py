"""The way into matching: which samples repeat another, and which belong together."""

from typing import NamedTuple

import numpy as np

from stcurate.engine import Engine
from stcurate.matching.arrays import Indices, Mask, components
from stcurate.matching.copies import find_copy_pairs
from stcurate.matching.families import code_keys, pairs_with_key
from stcurate.matching.features import Features
from stcurate.matching.near_candidates import NearCandidates
from stcurate.matching.near_copies import find_near_originals, find_near_pairs
from stcurate.matching.samples import BENCHMARK, RANKS, Samples
from stcurate.matching.survivors import choose_originals, find_conflicts, may_differ_in_a_mark

NO_PAIRS = np.empty((2, 0), np.intp)


class Copies(NamedTuple):
    """For each sample, the one that it repeats or -1; and at most one mark that says how."""

    original: Indices  # it is no copy itself
    leak: Mask  # the same pixels as a sample of a more protected split
    near_copy: Mask  # another version of such a sample
    duplicate: Mask  # the same pixels as a sample of its own split, or of training for an unlabeled one
    rival: Indices  # where duplicates' labels differ and none is commonest: one with another label; else -1


class Relatives(NamedTuple):
    pairs: Indices  # two rows of samples that are copies, near copies or carry one code
    repeated: Mask  # the copies of an earlier sample


def find_copies(samples: Samples, engine: Engine, *, near: bool = True, known: Indices = NO_PAIRS) -> Copies:
    """Find the samples that repeat another. Builds, `check` and the trainer all ask here.

    A benchmark's sample is never called a copy. `known` holds two rows of samples that are copies already.
    """
    ranks, nobody = samples.ranks, np.full(len(samples), -1)
    if not (ranks > BENCHMARK).any():
        return Copies(nobody, nobody >= 0, nobody >= 0, nobody >= 0, nobody)
    features = Features(samples)
    pairs = find_copy_pairs(features, engine)
    pairs = pairs[:, ~may_differ_in_a_mark(features, pairs)]
    original = choose_originals(features, np.hstack([pairs, known]), engine)
    near_copy = np.zeros(len(samples), bool)
    if near:
        near_original = _near_originals(features, original, engine)
        near_copy = near_original >= 0
        original = np.where(near_copy, near_original, original)
    exact = (original >= 0) & ~near_copy
    leak = exact & (ranks[original] < np.minimum(ranks, RANKS["train"]))
    duplicates = np.flatnonzero(exact & ~leak)
    members, rivals = find_conflicts(features, duplicates, original[duplicates])
    rival = nobody.copy()
    rival[members] = rivals
    return Copies(original, leak, near_copy, exact & ~leak, rival)


def _near_originals(features: Features, original: Indices, engine: Engine) -> Indices:
    """Return, for each sample, the more protected survivor of which it is a near copy, or -1."""
    ranks, candidates = features.ranks, NearCandidates(features, engine)
    near_original = np.full(len(ranks), -1)
    searched = (original < 0) & features.comparable[features.identical]
    for rank in range(RANKS["train"]):
        left = searched & (near_original < 0)
        asking, references = np.flatnonzero(left & (ranks > rank)), np.flatnonzero(left & (ranks == rank))
        if len(asking) and len(references):
            copies, originals = find_near_originals(candidates, asking, references)
            near_original[copies] = originals
    # A near copy takes its own copies with it.
    return np.where(original >= 0, near_original[original], near_original)


def find_relatives(samples: Samples, engine: Engine, *, near: bool = True) -> Relatives:
    """Find the pairs that make families, among samples that are not yet split and so all of one rank."""
    features, everyone = Features(samples), np.arange(len(samples))
    pairs = np.hstack([find_copy_pairs(features, engine), [everyone, features.identical]])
    pairs = pairs[:, pairs[0] != pairs[1]]
    repeated = components(len(samples), *pairs) != everyone
    if near:
        pairs = np.hstack([pairs, pairs_with_key(code_keys(features.labels))])
        among = np.flatnonzero(features.comparable)
        pairs = np.hstack([pairs, find_near_pairs(NearCandidates(features, engine), among, pairs)])
    return Relatives(pairs, repeated)
