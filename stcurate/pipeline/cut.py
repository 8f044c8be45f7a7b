"""Cut: hand the surviving rows to the engine in shards, and note what the images turn out to hold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from stcurate import hashing, progress
from stcurate.engine import TASKS_PER_WORKER, Engine
from stcurate.errors import StcurateError
from stcurate.formats.records import Part
from stcurate.pipeline.cache.crops import Cache, Crops
from stcurate.pipeline.cache.packs import FAULTS
from stcurate.pipeline.cut_worker import CutShard, cut_shard
from stcurate.pipeline.parse import BOX
from stcurate.pipeline.rows import Mask, by_part, drop, kept
from stcurate.pipeline.screen import quadrilaterals
from stcurate.recipe import Crop, Recipe
from stcurate.store import saved_work
from stcurate.store.containers import open_images

Slots = NDArray[np.intp]

_PHOTO_COST = 60  # decoding a photo takes about as long as this many crops
_MAX_SHARD_COST = 4096  # in crops
_TOLERATED_IMAGES = 5  # a part may have this many bad images,
_TOLERATED_SHARE = 0.01  # or this share of them if that is more
_SIZE_TOLERANCE = 1  # pixels by which a photo may differ from the size that its labels state


@dataclass
class _DistinctCrops:
    rows: pd.DataFrame  # one for each distinct crop; those of one image stand together
    parts: Sequence[Part]
    settings: list[Crop]

    def names(self, slots: Slots) -> list[bytes]:
        images = self.rows["image"].iloc[slots[0] : slots[-1] + 1].iloc[slots - slots[0]]
        names: list[bytes] = pa.array(images).cast(pa.large_binary()).to_pylist()
        return names

    def by_part(self, slots: Slots) -> Iterator[tuple[int, Slots]]:
        numbers = self.rows["part"].to_numpy()[slots]
        for number in np.unique(numbers).tolist():
            yield number, slots[numbers == number]

    def first_of_image(self, slots: Slots) -> NDArray[np.bool_]:
        files = self.rows["file"].to_numpy()[slots]
        return np.append(True, files[1:] != files[:-1])


def cut(
    rows: pd.DataFrame,
    parts: Sequence[Part],
    recipe: Recipe,
    engine: Engine,
    cache: Cache | None,
    also: Mask | None = None,
) -> Crops:
    """Make the crops of the kept rows and of those in `also`, and add the column `slot`.

    With no cache, the crops are only measured.
    """
    needed = kept(rows) if also is None else kept(rows) | also
    settings = [Crop(format="png") if part.benchmark else recipe.crop for part in parts]
    wanted = np.flatnonzero(needed & by_part(rows, [part.has_images for part in parts]))
    images, _ = pd.factorize(hashing.mix(rows["file"].to_numpy(), rows["part"].to_numpy())[wanted])
    wanted = wanted[np.argsort(images, kind="stable")]
    slots, keys = pd.factorize(_keys(rows, needed, parts, settings)[wanted])
    first = wanted[np.unique(slots, return_index=True)[1]]
    columns = ["image", "file", "part", "precut", *BOX, *(["polygon"] if recipe.crop.rectify else [])]
    distinct, crops = _DistinctCrops(rows[columns].iloc[first], parts, settings), Crops(np.asarray(keys))

    if cache:
        _reuse(distinct, crops, cache)
    _cut_missing(distinct, crops, engine, cache)

    slot = np.full(len(rows), -1, np.int32)
    slot[wanted] = slots
    rows["slot"] = slot
    note_results(rows, crops)
    if cache:  # a dry run needs no photos
        outcomes = rows[["file", "image", "reason", "slot"]]
        for number, part in enumerate(parts):
            _refuse_broken(outcomes[rows["part"].to_numpy() == number], part)
    return crops


def _keys(rows: pd.DataFrame, needed: Mask, parts: Sequence[Part], settings: list[Crop]) -> hashing.Hashes:
    """Hash all that shapes each row's crop, apart from the content of its image file."""
    code = saved_work.code_digest(cut_shard.__module__)
    origins = [hashing.number(code, bytes(p.root.resolve()), p.container, p.upright) for p in parts]
    keys = hashing.mix(rows["file"].to_numpy(), by_part(rows, np.array(origins, np.uint64)))
    boxed = ~rows["precut"].to_numpy()
    setting_hashes = by_part(rows, np.array([hashing.number(crop) for crop in settings], np.uint64))
    setting_hashes[~boxed] = 0  # a pre-cut crop is stored as it is
    keys = hashing.mix(keys, setting_hashes, *rows[BOX].to_numpy().T)
    rectified = boxed & needed & by_part(rows, [crop.rectify for crop in settings])
    if rectified.any():
        corner_bits = quadrilaterals(rows[rectified]).reshape(-1, 8).view(np.uint32)
        keys[rectified] = hashing.mix(keys[rectified], *corner_bits.T)
    return keys


def _reuse(distinct: _DistinctCrops, crops: Crops, cache: Cache) -> None:
    """Take over each cached crop whose image file is as it was."""
    stamps = None
    for entries, file in cache.packs():
        if stamps is None:
            stamps = _stamps(distinct)
        slots = crops.keys.get_indexer(pd.Index(np.array(entries["key"])))
        good = np.flatnonzero(slots >= 0)
        good = good[entries["stamp"][good] == stamps[slots[good]]]
        crops.add(slots[good], entries.take(good), file)


def _stamps(distinct: _DistinctCrops) -> hashing.Hashes:
    stamps = np.zeros(len(distinct.rows), np.uint64)
    for number, slots in distinct.by_part(np.arange(len(distinct.rows))):
        images = open_images(distinct.parts[number].root, distinct.parts[number].container)
        first = distinct.first_of_image(slots)
        of_images = np.fromiter(map(images.stamp, distinct.names(slots[first])), np.uint64)
        stamps[slots] = of_images[np.cumsum(first) - 1]
    return stamps


def _cut_missing(distinct: _DistinctCrops, crops: Crops, engine: Engine, cache: Cache | None) -> None:
    todo = np.flatnonzero(crops.file < 0)
    pieces = list(_divide(distinct, todo, engine))
    packs = [cache.new_pack() if cache else None for _ in pieces]
    boxes = distinct.rows[BOX].to_numpy()

    def shard(number: int, slots: Slots, pack: Path | None) -> CutShard:
        part, crop = distinct.parts[number], distinct.settings[number]
        quads = quadrilaterals(distinct.rows.iloc[slots]) if crop.rectify else None
        root, keys = str(part.root.resolve()), crops.keys.to_numpy()[slots]
        return CutShard(
            root, part.container, part.upright, crop, distinct.names(slots), keys, boxes[slots], quads, pack
        )

    shards = (shard(*piece, pack) for piece, pack in zip(pieces, packs, strict=True))
    with progress.bar("Cutting" if cache else "Measuring", len(todo), "crops") as advance:
        for entries, (_, slots), pack in zip(engine.map(cut_shard, shards), pieces, packs, strict=True):
            crops.add(slots, entries, pack.with_suffix(".bin") if pack else Path())
            advance(len(slots))


def _divide(distinct: _DistinctCrops, slots: Slots, engine: Engine) -> Iterator[tuple[int, Slots]]:
    """Divide crops into shards of whole images from one part. Yields the part's number and the crops.

    Shards shrink towards the end, so that the workers finish together.
    """
    parts = list(distinct.by_part(slots))
    precut = distinct.rows["precut"].to_numpy()
    firsts = [distinct.first_of_image(members) for _, members in parts]
    costs = [
        1 + _PHOTO_COST * (first & ~precut[members])
        for first, (_, members) in zip(firsts, parts, strict=True)
    ]
    remaining = sum(int(cost.sum()) for cost in costs)
    for (number, members), first, cost in zip(parts, firsts, costs, strict=True):
        starts = np.append(np.flatnonzero(first), len(members))
        cost_before = np.append(0, np.cumsum(cost))[starts]
        image = 0
        while image < len(starts) - 1:
            size = min(max(remaining // (TASKS_PER_WORKER * engine.workers), _PHOTO_COST), _MAX_SHARD_COST)
            end = min(int(np.searchsorted(cost_before, cost_before[image] + size)), len(starts) - 1)
            yield number, members[starts[image] : starts[end]]
            remaining -= int(cost_before[end] - cost_before[image])
            image = end


def note_results(rows: pd.DataFrame, crops: Crops) -> None:
    """Give rows the sizes of their crops, and the reasons that only their images can show."""
    wanted = np.flatnonzero(rows["slot"].to_numpy() >= 0)
    slots = rows["slot"].to_numpy()[wanted]
    faults = np.zeros(len(rows), np.uint32)
    faults[wanted] = crops.entries["fault"][slots]
    for code, reason in enumerate(FAULTS):
        if reason:
            drop(rows, faults == code, reason)
    sizes = rows[["width", "height"]].to_numpy(copy=True)
    sizes[wanted] = crops.entries["size"][slots]
    rows["width"], rows["height"] = sizes.T
    stated = rows[["photo_width", "photo_height"]].to_numpy()[wanted]
    errors = abs(stated - crops.entries["photo_size"][slots])
    differs = np.zeros(len(rows), bool)
    differs[wanted] = stated.all(axis=1) & (errors > _SIZE_TOLERANCE).any(axis=1)
    drop(rows, differs, "photo_size")


def _refuse_broken(rows: pd.DataFrame, part: Part) -> None:
    reasons = ["image_missing", "image_unreadable", *(["bad_box"] if part.promised else [])]
    bad = rows[rows["reason"].isin(reasons)].drop_duplicates("file")
    if bad.empty:
        return
    images = rows.loc[(rows["slot"] >= 0) | part.detected, "file"].nunique()
    if part.promised or len(bad) > max(_TOLERATED_IMAGES, images * _TOLERATED_SHARE):
        examples = "".join(
            f"\n  {part.root / str(row.image)}: {row.reason}" for row in bad.head(5).itertuples()
        )
        why = "A benchmark must be whole" if part.promised else f"That is over {_TOLERATED_SHARE:.0%}"
        remedy = "Mend the files or their paths" if part.own else "Download and unpack it again"
        raise StcurateError(
            f"{part.title}: {len(bad):,} of {images:,} images are missing or unreadable, such as:{examples}\n"
            f"{why}, so nothing was written. {remedy}, then rerun: finished work is kept."
        )
