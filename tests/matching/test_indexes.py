"""The indexes against brute force."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein

from stcurate.matching import indexes
from stcurate.matching.labels import fold_labels, within_one_edit


def noisy_copies(count, noise):
    rng = np.random.default_rng(0)
    vectors = rng.standard_normal((count, 32), np.float32) / np.arange(1, 33, dtype=np.float32) ** 0.5
    return vectors, vectors + noise * rng.standard_normal(vectors.shape, np.float32)


def test_the_index_finds_nearly_every_nearest_neighbour():
    references, queries = noisy_copies(30_000, 0.08)
    hits = indexes.nearest(queries, np.arange(2000), references, 1.0, probes=6).best(1)
    assert (hits.query == hits.reference).sum() > 1980


def test_twins_are_found_among_many_and_nothing_else_is():
    vectors, twins = noisy_copies(50_000, 0.01)
    twins[:, 31] = vectors[:, 31] + (twins[:, 31] - vectors[:, 31]) / 10
    both = np.vstack([vectors, twins[:1000]])
    hits = indexes.nearly_equal(both, np.arange(len(both)), np.arange(len(both)), 31, 0.02)
    assert (hits.query - hits.reference == 50_000).all()
    assert len(hits.query) > 990


@given(*[st.lists(st.text("abC.", min_size=3, max_size=5) | st.none(), max_size=8)] * 2)
def test_every_label_within_one_edit_is_proposed(ours, theirs):
    codes, words = fold_labels(ours + theirs)
    found = set(zip(*within_one_edit(codes[: len(ours)], codes[len(ours) :], words), strict=True))
    for at, one in enumerate(codes[: len(ours)]):
        for other in codes[len(ours) :]:
            if min(one, other) >= 0:
                edits = Levenshtein.distance(words[one], words[other])
                expected = edits == 0 or (edits == 1 and min(len(words[one]), len(words[other])) >= 3)
                assert (at, other) in found if expected else edits <= 2 or (at, other) not in found
