"""Which pairs of samples are copies. Cheap searches propose pairs, and ever closer comparisons thin them."""

import numpy as np

from stcurate import progress
from stcurate.engine import Engine
from stcurate.matching import descriptors
from stcurate.matching.arrays import Floats, Indices, Mask, chunks, lowest_of_each
from stcurate.matching.copy_candidates import (
    Candidates,
    crowd_distances,
    make_candidates,
    propose_copies,
    stand_out,
)
from stcurate.matching.copy_comparison import (
    ImagePairs,
    ThumbnailPairs,
    canvas_doublings,
    compare_images,
    compare_thumbnails,
)
from stcurate.matching.effort import BestFirst
from stcurate.matching.features import Features
from stcurate.matching.indexes import Hits
from stcurate.matching.samples import BENCHMARK
from stcurate.matching.thresholds import THRESHOLDS

_THUMBNAILS_PER_TASK, _IMAGES_PER_TASK = 2048, 64
_LONG_LINE = 6  # heights across, from which a crop is finer than its thumbnail can hold
_IMAGES_PER_OVERLAY = 4  # comparisons of images that cost as much as one of a near copy


def find_copy_pairs(features: Features, engine: Engine) -> Indices:
    """Return two rows of samples that hold the same pixels in different bytes."""
    pairs = propose_copies(features, engine.workers)
    return np.stack(pairs.where(_confirm(features, pairs, engine))[:2])


def are_copies(features: Features, first: Indices, second: Indices, engine: Engine) -> Mask:
    """Compare given pairs, which no search has proposed."""
    hits = Hits(first, second, np.zeros(len(first), np.float32))
    pairs = make_candidates(hits, 0, THRESHOLDS.benchmark_thumbnails, features.same_word(first, second))
    same = features.same_colour(first, second)
    same[same] = _confirm(features, pairs.where(same), engine)
    return same


def _confirm(features: Features, pairs: Candidates, engine: Engine) -> Mask:
    same = _have_equal_thumbnails(features, pairs)
    unsure = np.flatnonzero(~same)
    scores, frames = _align_thumbnails(features, pairs.where(unsure), engine)
    long = np.log2(features.aspects[pairs.first[unsure]] / _LONG_LINE).clip(0, 2)
    allowance = np.where(pairs.by_label[unsure], THRESHOLDS.long_line_allowance * long, 0)
    alike = scores >= pairs.needed[unsure] - allowance
    unsure, scores, frames = unsure[alike], scores[alike], frames[alike]
    likely = pairs.where(unsure)
    standing_out = stand_out(features, likely, 1 - scores, crowd_distances(features, likely, 1 - scores))
    at = np.flatnonzero(standing_out)
    same[unsure[at]] = _compare_best_first(features, likely.where(at), scores[at], frames[at], engine)
    return same


def _compare_best_first(
    features: Features, pairs: Candidates, scores: Floats, frames: Floats, engine: Engine
) -> Mask:
    """Where every crop looks like every other, as lines of text do, comparing all pairs would have no end."""
    ranks, same = features.ranks, np.zeros(len(scores), bool)
    copy = np.where(ranks[pairs.first] >= ranks[pairs.second], pairs.first, pairs.second)
    with_benchmark = np.minimum(ranks[pairs.first], ranks[pairs.second]) == BENCHMARK
    is_best = lowest_of_each(copy, -scores)
    misses = max(THRESHOLDS.least_misses * _IMAGES_PER_OVERLAY, THRESHOLDS.copy_misses * len(ranks))
    queue = BestFirst(scores, misses, costs=1 << canvas_doublings(features.aspects[pairs.first]))
    with progress.bar("Confirming", None, "pairs") as advance:
        while len(taken := queue.next_round()):
            # A sample's other pairs wait for its best one, and do not matter once it is a benchmark's copy.
            for at in (taken[is_best[taken]], taken[~is_best[taken]]):
                leaked = np.isin(copy[at], copy[same & with_benchmark])
                queue.refund(at[leaked])
                at = at[~leaked]
                same[at] = _compare_images(features, pairs.where(at), frames[at], engine)
                advance(len(at))
            queue.credit(taken[same[taken]])
    return same


def _have_equal_thumbnails(features: Features, pairs: Candidates) -> Mask:
    """Mark the pairs with one label and all but equal thumbnails, which need no closer look."""
    equal = features.same_label(pairs.first, pairs.second) & (pairs.distance <= THRESHOLDS.same_box_distance)
    for chunk in chunks(np.flatnonzero(equal), _THUMBNAILS_PER_TASK):
        one, other = (features.thumbnails(side[chunk]).astype(np.int16) for side in pairs[:2])
        gaps, contrasts = abs(one - other).reshape(len(chunk), -1), np.ptp(one, axis=(1, 2))
        small = gaps.max(axis=1) <= THRESHOLDS.equal_thumbnails_peak * contrasts
        equal[chunk] = small & (gaps.mean(axis=1) < THRESHOLDS.equal_thumbnails_mean)
    return equal


def _align_thumbnails(features: Features, pairs: Candidates, engine: Engine) -> tuple[Floats, Floats]:
    frames = descriptors.shifted_frames(features.aspects[pairs.second], pairs.shift)
    scores = np.zeros(len(frames), np.float32)
    retry = pairs.needed <= THRESHOLDS.typo_thumbnails
    pieces = chunks(np.arange(len(frames)), _THUMBNAILS_PER_TASK)

    def task(at: Indices) -> ThumbnailPairs:
        first, second = features.thumbnails(pairs.first[at]), features.thumbnails(pairs.second[at])
        return ThumbnailPairs(first, second, features.aspects[pairs.first[at]], frames[at], retry[at])

    with progress.bar("Matching", len(frames), "pairs") as advance:
        for result, at in zip(engine.map(compare_thumbnails, map(task, pieces)), pieces, strict=True):
            scores[at], frames[at] = result
            advance(len(at))
    return scores, frames


def _compare_images(features: Features, pairs: Candidates, frames: Floats, engine: Engine) -> Mask:
    def task(at: Indices) -> ImagePairs:
        first, second = pairs.first[at], pairs.second[at]
        return ImagePairs(
            features.samples.read(np.stack([first, second], axis=1).ravel()),
            frames[at],
            pairs.by_label[at],
            features.same_label(first, second),
            features.lost_colour(first, second),
        )

    tasks = map(task, chunks(np.arange(len(frames)), _IMAGES_PER_TASK))
    return np.concatenate([np.zeros(0, bool), *engine.map(compare_images, tasks)])
