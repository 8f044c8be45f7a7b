"""Which of a group of copies stays. A sample is dropped only for a survivor that it was compared with."""

import numpy as np

from stcurate.engine import Engine
from stcurate.matching.arrays import Indices, Mask, components, pair_keys
from stcurate.matching.copies import are_copies
from stcurate.matching.features import Features
from stcurate.matching.labels import without_marks
from stcurate.matching.samples import BENCHMARK, RANKS


def choose_originals(features: Features, pairs: Indices, engine: Engine) -> Indices:
    """Return, for each sample, the survivor that it repeats, or -1. `pairs` holds two rows of copies.

    The most protected sample survives, then one with its group's commonest label, then the earliest.
    """
    ranks, identical, everyone = features.ranks, features.identical, np.arange(len(features.ranks))
    pairs = identical[pairs]
    group = components(len(ranks), *pairs)[identical]
    in_group = np.flatnonzero(np.bincount(group, minlength=len(ranks))[group] > 1)
    voters = group[in_group] * (len(RANKS) + 1) + ranks[in_group]
    votes = [_count_votes(voters, ids[in_group]) for ids in (features.labels.exact, features.labels.caseless)]
    order = in_group[np.lexsort((-votes[0], -votes[1], ranks[in_group]))]
    place = np.full(len(ranks), len(ranks))
    place[order] = np.arange(len(order))

    # Samples with the same bytes go together, behind the best placed of them.
    leader = _best_placed(identical, order)
    pairs, head = leader[pairs], _best_placed(group, order)
    compared = np.r_[pair_keys(*pairs), pair_keys(*pairs[::-1])]
    others = np.flatnonzero((leader == everyone) & (head != everyone) & (ranks > BENCHMARK))
    others = others[~np.isin(pair_keys(others, head[others]), compared)]
    others = others[are_copies(features, others, head[others], engine)]
    others = others[~may_differ_in_a_mark(features, np.stack([others, head[others]]))]
    pairs = np.hstack([pairs, [others, head[others]]])

    better, worse = np.where(place[pairs[0]] < place[pairs[1]], pairs, pairs[::-1])
    links = np.flatnonzero((better != worse) & (ranks[worse] > BENCHMARK))
    links = links[np.argsort(place[better[links]], kind="stable")]
    dropped_for: dict[int, int] = {}
    for survivor, copy in zip(better[links].tolist(), worse[links].tolist(), strict=True):
        if survivor not in dropped_for:
            dropped_for.setdefault(copy, survivor)
    original = everyone.copy()
    original[list(dropped_for)] = list(dropped_for.values())
    original = original[leader]
    return np.where((original == everyone) | (ranks == BENCHMARK), -1, original)


def may_differ_in_a_mark(features: Features, pairs: Indices) -> Mask:
    """Mark the apparent copies within one split whose labels differ only in accents, punctuation or spaces.

    In small print such a mark changes the pixels no more than noise does, and keeping both leaks nothing.
    """
    ranks, ids, texts = features.ranks[pairs], features.labels.caseless[pairs], features.labels.texts
    one_split = (ranks[0] == ranks[1]) & (ranks[0] < RANKS["unlabeled"])
    marked: Mask = one_split & (ids >= 0).all(axis=0) & (ids[0] != ids[1])
    marked[marked] = [
        without_marks(texts[one]) == without_marks(texts[other]) for one, other in ids.T[marked]
    ]
    return marked


def find_conflicts(features: Features, duplicates: Indices, originals: Indices) -> tuple[Indices, Indices]:
    """Find the groups of duplicates whose labels differ by more than case, with no commonest one.

    Return all their members, the original too, and for each one a member with another label.
    """
    labelled = (features.labels.caseless[duplicates] >= 0) & (features.ranks[duplicates] < RANKS["unlabeled"])
    heads = np.unique(originals[labelled])
    members, group = np.r_[heads, duplicates[labelled]], np.r_[heads, originals[labelled]]
    # Another box around a word may well take in its punctuation.
    other_box = (features.samples.sizes[members] != features.samples.sizes[group]).any(axis=1)
    labels = features.labels.caseless[
        np.where(other_box & features.same_word(members, group), group, members)
    ]
    votes = _count_votes(group, labels)
    head = np.asarray(np.searchsorted(heads, group))  # the heads come first among the members
    rivals: Mask = (labels != labels[head]) & (votes >= votes[head])
    rival = np.full(len(heads), -1)
    rival[head[rivals]] = members[rivals]
    other = np.where(labels == labels[head], rival[head], group)
    return members[rival[head] >= 0], other[rival[head] >= 0]


def _count_votes(group: Indices, labels: Indices) -> Indices:
    """Count, for each sample, those of its group that have its label. No label has no votes."""
    _, ballot, counts = np.unique(pair_keys(group, labels + 1), return_inverse=True, return_counts=True)
    return np.where(labels >= 0, counts[ballot], 0)


def _best_placed(group: Indices, order: Indices) -> Indices:
    """Return, for each sample, the member of its group that comes first in `order`, or else itself."""
    names, first = np.unique(group[order], return_index=True)
    best = np.arange(len(group))
    best[order] = order[first][np.searchsorted(names, group[order])]
    return best
