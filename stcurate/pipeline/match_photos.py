"""The part of the match step that goes by the photos from which words were cut."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stcurate.engine import Engine
from stcurate.formats.records import Part
from stcurate.matching.arrays import Indices, chunks, pair_keys
from stcurate.matching.effort import BestFirst
from stcurate.matching.find import NO_PAIRS
from stcurate.matching.labels import fold_labels
from stcurate.matching.photos import (
    AnnotatedPhoto,
    Boxes,
    contradicted,
    find_visible_words,
    likely_near_copies,
    overlaps,
)
from stcurate.matching.samples import RANKS
from stcurate.matching.thresholds import THRESHOLDS
from stcurate.pipeline.cache.crops import Crops
from stcurate.pipeline.matching_input import photo_files, texts_of
from stcurate.pipeline.parse import BOX
from stcurate.pipeline.rows import Mask, kept

Ranks = NDArray[np.int8]

_NEIGHBOURS = 7  # boxes with one label on one photo that each is compared with
_PHOTOS_PER_TASK = 4
_OVERLAYS_PER_PHOTO = 8  # comparing two photos costs about as much as this many pairs of words


def overlapping_boxes(rows: pd.DataFrame, at: Indices, crops: Crops) -> Indices:
    """Return two rows of boxes around one word of one photo, as positions in `at`."""
    boxed = np.flatnonzero(~rows["precut"].to_numpy()[at])
    words, photos = fold_labels(texts_of(rows, at[boxed]))[0], rows["photo"].to_numpy()[at[boxed]]
    repeated = pd.DataFrame({"photo": photos, "word": words}).duplicated(keep=False).to_numpy()
    boxed, words, photos = boxed[repeated], words[repeated], photos[repeated]
    boxes = _relative_boxes(rows, at[boxed], crops)
    order = np.lexsort((boxes[:, 0] + np.pi * boxes[:, 1], words, photos))
    pairs = np.hstack([np.stack([order[:-step], order[step:]]) for step in range(1, _NEIGHBOURS + 1)])
    pairs = pairs[:, (photos[pairs[0]] == photos[pairs[1]]) & (words[pairs[0]] == words[pairs[1]])]
    pairs = boxed[pairs[:, overlaps(*boxes[pairs]) > THRESHOLDS.same_word_overlap]]
    # SynthText draws many scenes on one photo, and they are not copies.
    one, other = crops.entries["photo_fingerprint"][rows["slot"].to_numpy()[at[pairs]]].astype(np.int16)
    return pairs[:, abs(one - other).max(axis=(1, 2)) <= THRESHOLDS.same_scene_gap]


def guard_photos(rows: pd.DataFrame, ranks: Ranks, alive: Mask, matched: Indices) -> Indices:
    """Return two rows: the words whose photo gives words to a more protected split, and one such word."""
    # A pre-cut crop's photo is unknown, until a leak shows which one holds it. Where both photos are known
    # and differ, they only share a logo or a watermark, and the other words stay.
    precut = rows["precut"].to_numpy()
    leaked = (rows["reason"] == "leak").to_numpy() & ~precut & precut[matched]
    holding = np.flatnonzero(alive & (leaked | (kept(rows) & (ranks < RANKS["train"]))))
    held = np.where(leaked[holding], matched[holding], holding)
    order = np.argsort(ranks[held], kind="stable")
    photos, best = np.unique(rows["photo"].to_numpy()[holding[order]], return_index=True)
    if not len(photos):
        return NO_PAIRS
    place = pd.Index(photos).get_indexer(pd.Index(rows["photo"]))
    owner = held[order[best]][place]
    shared = np.flatnonzero(kept(rows) & (place >= 0) & (ranks[owner] < ranks))
    return np.stack([shared, owner[shared]])


class _Photos:
    """The photos from which words were cut, each with its rows."""

    def __init__(
        self, rows: pd.DataFrame, parts: Sequence[Part], among: Mask, ranks: Ranks, crops: Crops
    ) -> None:
        self.table, self.parts = rows, parts
        at = np.flatnonzero(among)
        self.of_row = np.full(len(rows), -1)
        self.of_row[at] = pd.MultiIndex.from_frame(rows[["part", "file"]].take(at)).factorize()[0]
        self._rows = at[np.argsort(self.of_row[at], kind="stable")]
        self._bounds = np.searchsorted(self.of_row[self._rows], np.arange(self.of_row.max() + 2))
        firsts = self._rows[self._bounds[:-1]]
        self.ranks = ranks[firsts]
        self.thumbnails = crops.entries["photo_fingerprint"][rows["slot"].to_numpy()[firsts]]
        self._relative = _relative_boxes(rows, self._rows, crops)
        self._words = fold_labels(texts_of(rows, self._rows))[0]

    def _span(self, photo: int) -> slice:
        return slice(self._bounds[photo], self._bounds[photo + 1])

    def rows(self, photo: int) -> Indices:
        return self._rows[self._span(photo)]

    def words(self, photo: int) -> Indices:
        return self._words[self._span(photo)]

    def contradict(self, one: int, other: int) -> bool:
        """Tell whether two photos have different words in one place, as two filled-in forms do."""
        ours, theirs = self._relative[self._span(one)], self._relative[self._span(other)]
        return bool(contradicted(ours, self.words(one), theirs, self.words(other)).any())

    def annotated(self, photo: int) -> AnnotatedPhoto:
        at = self.rows(photo)
        boxes = np.stack([self.table[side].to_numpy()[at] for side in BOX], axis=1).astype(float)
        return AnnotatedPhoto(photo_files(self.table, at[:1], self.parts)[0], boxes, self.words(photo))


def guard_near_photos(
    rows: pd.DataFrame,
    parts: Sequence[Part],
    ranks: Ranks,
    alive: Mask,
    matched: Indices,
    crops: Crops,
    engine: Engine,
) -> Indices:
    """Return two rows: the words that a near copy of their photo shows in a more protected split, and one
    of that photo's words.
    """
    boxed, left = alive & ~rows["precut"].to_numpy(), kept(rows)
    if len(np.unique(ranks[boxed])) < 2:
        return NO_PAIRS
    photos = _Photos(rows, parts, boxed, ranks, crops)
    pairs, promise = _near_photo_candidates(photos, np.unique(photos.of_row[boxed & left]), matched)
    least = THRESHOLDS.least_misses / _OVERLAYS_PER_PHOTO
    queue, found = BestFirst(promise, max(least, THRESHOLDS.photo_misses * len(photos.ranks))), [NO_PAIRS]
    while len(taken := queue.next_round()):
        tasks = (
            [(photos.annotated(one), photos.annotated(other)) for one, other in pairs[some].tolist()]
            for some in chunks(taken, _PHOTOS_PER_TASK)
        )
        masks = [mask for masks in engine.map(find_visible_words, tasks) for mask in masks]
        for (one, other), visible in zip(pairs[taken].tolist(), masks, strict=True):
            # Each word names the surviving one with its label, where there is one.
            survivors = left[photos.rows(other)]
            same_word = photos.words(one)[visible, None] == photos.words(other)[survivors]
            named = photos.rows(other)[survivors][same_word.argmax(axis=1)]
            found.append(np.stack([photos.rows(one)[visible], named]))
        queue.credit(taken[[mask.any() for mask in masks]])
    return np.hstack(found)


def _near_photo_candidates(
    photos: _Photos, with_words: Indices, matched: Indices
) -> tuple[Indices, NDArray[np.floating]]:
    """Pair photos that still have words with more protected ones: by matched words, or else by thumbnails."""
    copies = np.flatnonzero((matched >= 0) & (photos.of_row >= 0))
    linked = photos.of_row[np.stack([copies, matched[copies]], axis=1)]
    linked = linked[np.isin(linked, with_words).all(axis=1)]
    linked = linked[photos.ranks[linked[:, 1]] < np.minimum(photos.ranks[linked[:, 0]], RANKS["train"])]
    linked, counts = np.unique(linked, axis=0, return_counts=True)
    pairs, promise = [linked], [counts.astype(float)]
    ranks = photos.ranks[with_words]
    for rank in range(RANKS["train"]):
        asking, references = with_words[ranks > rank], with_words[ranks == rank]
        if len(asking) and len(references):
            hits = likely_near_copies(photos.thumbnails, asking, references)
            similar = np.stack(hits[:2], axis=1)
            agree = np.array([not photos.contradict(*pair) for pair in similar.tolist()], bool)
            pairs.append(similar[agree])
            promise.append(-hits.distance[agree])
    every = np.vstack(pairs)
    first = np.unique(pair_keys(*every.T), return_index=True)[1]
    return every[first], np.concatenate(promise)[first]


def _relative_boxes(rows: pd.DataFrame, at: Indices, crops: Crops) -> Boxes:
    """Return boxes as shares of their photos' sizes, in which copies of a photo may differ."""
    sizes = crops.entries["photo_size"][rows["slot"].to_numpy()[at]]
    return np.asarray(rows[BOX].take(at).to_numpy() / np.tile(sizes, 2))
