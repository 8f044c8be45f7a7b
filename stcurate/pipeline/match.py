"""Match: mark leaks, duplicates, and the words of photos that a more protected split has taken."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stcurate.engine import Engine
from stcurate.formats.records import Part
from stcurate.matching.find import Copies, find_copies
from stcurate.matching.labels import fold_labels
from stcurate.matching.samples import BENCHMARK, RANKS, Samples
from stcurate.matching.search import Indices
from stcurate.pipeline.cache.crops import Crops
from stcurate.pipeline.parse import BOX
from stcurate.pipeline.rows import Mask, by_part, drop, kept
from stcurate.pipeline.split import unwritten
from stcurate.recipe import Match

Ranks = NDArray[np.int8]

_NEIGHBOURS = 8  # boxes with one label on one photo that each is compared with


@dataclass
class _Fingerprints:
    """Those of some rows, without a copy of them all."""

    crops: Crops
    slots: NDArray[np.int32]

    def __getitem__(self, which: Indices) -> NDArray[np.uint8]:
        fingerprints: NDArray[np.uint8] = self.crops.entries["fingerprint"][self.slots[which]]
        return fingerprints


def match(rows: pd.DataFrame, parts: Sequence[Part], rules: Match, crops: Crops, engine: Engine) -> None:
    ranks: Ranks = rows["split"].map(RANKS).to_numpy(np.int8) * ~by_part(rows, [p.benchmark for p in parts])
    drop(rows, unwritten(rows, parts) & (ranks >= RANKS["train"]), "not_selected")  # nothing to guard in them
    original = np.full(len(rows), -1)
    alive = kept(rows)
    for among, duplicates in _searches(rows, parts, ranks, rules):
        at = np.flatnonzero(among & kept(rows))
        found = _find(rows, at, ranks[at], crops, engine)
        copies, originals = at[found.sample], at[found.original]
        for which, reason in ((found.leak, "leak"), (~found.leak & duplicates, "duplicate")):
            original[copies[which]] = originals[which]
            drop(rows, original >= 0, reason)
    if rules.finds_all_leaks:
        _guard_photos(rows, ranks, alive, original)
    rows["match"] = rows["id"].array.take(original, allow_fill=True)


def _searches(
    rows: pd.DataFrame, parts: Sequence[Part], ranks: Ranks, rules: Match
) -> Iterator[tuple[Mask, bool]]:
    """The rows of each search, and whether the duplicates that it finds are dropped."""
    if rules.finds_all_leaks:
        yield np.ones(len(rows), bool), rules.duplicates
        return
    if rules.leaks and (own := by_part(rows, [part.own and part.benchmark for part in parts])).any():
        yield own | (ranks > BENCHMARK), False  # whoever names a test set wants it guarded
    for source, others in rules.only.items() if rules.leaks else ():
        guarded = rows["source"].isin(others).to_numpy() & (ranks == BENCHMARK)
        if guarded.any():
            yield guarded | ((rows["source"] == source).to_numpy() & (ranks > BENCHMARK)), False
    for rank in RANKS.values() if rules.duplicates else ():
        yield ranks == rank, True


def _find(rows: pd.DataFrame, at: Indices, ranks: Ranks, crops: Crops, engine: Engine) -> Copies:
    slots = rows["slot"].to_numpy()[at]
    labels = rows["label"].fillna(rows["pseudo_label"]).take(at)
    sizes, digests = (crops.entries[field][slots] for field in ("size", "digest"))
    samples = Samples(
        _Fingerprints(crops, slots), sizes, digests, labels, ranks, lambda some: crops.places(slots[some])
    )
    return find_copies(samples, engine, _overlapping(rows, at, labels, crops))


def _overlapping(
    rows: pd.DataFrame, at: Indices, labels: "pd.Series[str]", crops: Crops
) -> tuple[Indices, Indices]:
    """Pairs of boxes around one word of one photo, as positions in `at`."""
    boxed = np.flatnonzero(~rows["precut"].to_numpy()[at])
    words = fold_labels(labels.take(boxed))[0]
    photos = rows["photo"].to_numpy()[at[boxed]]
    crowded = pd.DataFrame({"photo": photos, "word": words}).duplicated(keep=False).to_numpy()
    boxed, words, photos = boxed[crowded], words[crowded], photos[crowded]
    chosen = rows[[*BOX, "slot"]].take(at[boxed]).to_numpy()
    boxes = chosen[:, :4] / np.tile(crops.entries["photo_size"][chosen[:, 4]], 2)  # copies differ in size
    fingerprints = crops.entries["photo_fingerprint"][chosen[:, 4]]
    order = np.lexsort((boxes[:, 0] + np.pi * boxes[:, 1], words, photos))
    first, second = (
        np.concatenate(side)
        for side in zip(*((order[:-n], order[n:]) for n in range(1, _NEIGHBOURS)), strict=True)
    )
    alike = (photos[first] == photos[second]) & (words[first] == words[second])
    first, second = first[alike], second[alike]
    both = np.minimum(boxes[first, 2:], boxes[second, 2:]) - np.maximum(boxes[first, :2], boxes[second, :2])
    shared, areas = both.clip(0).prod(axis=1), (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    same = shared > (areas[first] + areas[second] - shared) / 2
    first, second = first[same], second[same]
    # SynthText draws many scenes on one photo, and they are not copies.
    same = abs(fingerprints[first].astype(np.int16) - fingerprints[second]).max(axis=(1, 2)) <= 16
    return boxed[first[same]], boxed[second[same]]


def _guard_photos(rows: pd.DataFrame, ranks: Ranks, alive: Mask, original: Indices) -> None:
    """A photo with words of a benchmark, test or validation set gives none to a less protected split."""
    # A pre-cut crop's photo is unknown, until a leak shows which one holds it. Where both photos are known
    # and differ, they only share a logo or a watermark, and the other words stay.
    precut = rows["precut"].to_numpy()
    leaked = (rows["reason"] == "leak").to_numpy() & ~precut & precut[original]
    holding = np.flatnonzero(alive & (leaked | (kept(rows) & (ranks < RANKS["train"]))))
    held = np.where(leaked[holding], original[holding], holding)
    order = np.argsort(ranks[held], kind="stable")
    photos, best = np.unique(rows["photo"].to_numpy()[holding[order]], return_index=True)
    if not len(photos):
        return
    place = pd.Index(photos).get_indexer(pd.Index(rows["photo"]))
    owner = held[order[best]][place]
    shared = kept(rows) & (place >= 0) & (ranks[owner] < ranks)
    original[shared] = owner[shared]
    drop(rows, shared, "shared_photo")
