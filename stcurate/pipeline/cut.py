"""Cut: hand the surviving rows to the engine in shards, and note what the images turn out to hold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from stcurate import hashing, progress
from stcurate.engine import Engine
from stcurate.errors import StcurateError
from stcurate.formats.records import Part
from stcurate.pipeline.cache.crops import Cache, Crops
from stcurate.pipeline.cache.packs import FAULTS
from stcurate.pipeline.cut_worker import Shard, run_shard
from stcurate.pipeline.parse import BOX
from stcurate.pipeline.rows import by_part, drop, kept
from stcurate.pipeline.screen import quadrilaterals
from stcurate.recipe import Crop, Recipe
from stcurate.store import saved_work
from stcurate.store.containers import open_images

Slots = NDArray[np.intp]

_PHOTO_COST = 60  # decoding a photo takes about as long as this many crops
_SHARD_COST = 3072
_TOLERATED = 5  # bad images in a part, or 1% of them if that is more


@dataclass
class _Job:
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
    rows: pd.DataFrame, parts: Sequence[Part], recipe: Recipe, engine: Engine, cache: Cache | None
) -> Crops:
    """Make the crops and add the column `slot`, a row's place among them. With no cache, only measure."""
    settings = [Crop(format="png") if part.benchmark else recipe.crop for part in parts]
    wanted = np.flatnonzero(kept(rows) & by_part(rows, [part.has_images for part in parts]))
    images, _ = pd.factorize(hashing.mix(rows["file"].to_numpy(), rows["part"].to_numpy())[wanted])
    wanted = wanted[np.argsort(images, kind="stable")]
    slots, keys = pd.factorize(_keys(rows, parts, settings)[wanted])
    first = wanted[np.unique(slots, return_index=True)[1]]
    columns = ["image", "file", "part", "precut", *BOX, *(["polygon"] if recipe.crop.rectify else [])]
    job, crops = _Job(rows[columns].iloc[first], parts, settings), Crops(np.asarray(keys))

    if cache:
        _reuse(job, crops, cache)
    _make(job, crops, engine, cache)

    slot = np.full(len(rows), -1, np.int32)
    slot[wanted] = slots
    rows["slot"] = slot
    _note_results(rows, wanted, crops)
    for number, part in enumerate(parts if cache else ()):  # a dry run needs no photos
        _refuse_broken(rows[["file", "image", "reason", "slot"]][rows["part"].to_numpy() == number], part)
    return crops


def _keys(rows: pd.DataFrame, parts: Sequence[Part], settings: list[Crop]) -> hashing.Hashes:
    code = saved_work.code_digest(run_shard.__module__)
    places = [hashing.number(code, bytes(p.root.resolve()), p.container, p.upright) for p in parts]
    keys = hashing.mix(rows["file"].to_numpy(), by_part(rows, np.array(places, np.uint64)))
    boxed = ~rows["precut"].to_numpy()
    styles = by_part(rows, np.array([hashing.number(crop) for crop in settings], np.uint64))
    keys = hashing.mix(keys, styles * boxed, *rows[BOX].to_numpy().T)
    if (turned := boxed & kept(rows) & by_part(rows, [crop.rectify for crop in settings])).any():
        keys[turned] = hashing.mix(
            keys[turned], *quadrilaterals(rows[turned]).reshape(-1, 8).view(np.uint32).T
        )
    return keys


def _reuse(job: _Job, crops: Crops, cache: Cache) -> None:
    """Take over each cached crop whose image file is as it was."""
    stamps = None
    for entries, file in cache.packs():
        if stamps is None:
            stamps = _stamps(job)
        slots = crops.keys.get_indexer(pd.Index(np.array(entries["key"])))
        good = np.flatnonzero(slots >= 0)
        good = good[entries["stamp"][good] == stamps[slots[good]]]
        crops.add(slots[good], entries.take(good), file)


def _stamps(job: _Job) -> hashing.Hashes:
    stamps = np.zeros(len(job.rows), np.uint64)
    for number, slots in job.by_part(np.arange(len(job.rows))):
        images = open_images(job.parts[number].root, job.parts[number].container)
        first = job.first_of_image(slots)
        of_images = np.fromiter(map(images.stamp, job.names(slots[first])), np.uint64)
        stamps[slots] = of_images[np.cumsum(first) - 1]
    return stamps


def _make(job: _Job, crops: Crops, engine: Engine, cache: Cache | None) -> None:
    todo = np.flatnonzero(crops.file < 0)
    pieces = [(number, piece) for number, slots in job.by_part(todo) for piece in _pieces(job, slots, engine)]
    packs = [cache.new_pack() if cache else None for _ in pieces]
    boxes = job.rows[BOX].to_numpy()

    def shard(number: int, slots: Slots, pack: Path | None) -> Shard:
        part, crop = job.parts[number], job.settings[number]
        quads = quadrilaterals(job.rows.iloc[slots]) if crop.rectify else None
        root, keys = str(part.root.resolve()), crops.keys.to_numpy()[slots]
        return Shard(
            root, part.container, part.upright, crop, job.names(slots), keys, boxes[slots], quads, pack
        )

    shards = (shard(*piece, pack) for piece, pack in zip(pieces, packs, strict=True))
    with progress.bar("Cutting" if cache else "Measuring", len(todo), "crops") as advance:
        for entries, (_, slots), pack in zip(engine.map(run_shard, shards), pieces, packs, strict=True):
            crops.add(slots, entries, pack.with_suffix(".bin") if pack else Path())
            advance(len(slots))


def _pieces(job: _Job, slots: Slots, engine: Engine) -> list[Slots]:
    """Shards of whole images and about equal cost, enough of them to keep every worker busy."""
    first = job.first_of_image(slots)
    cost = np.cumsum(1 + _PHOTO_COST * (first & ~job.rows["precut"].to_numpy()[slots]))
    size = np.clip(cost[-1] // (4 * engine.workers), _SHARD_COST // 8, _SHARD_COST)
    starts = np.flatnonzero(first)
    return np.split(slots, starts[1:][np.diff(cost[starts] // size) > 0])


def _note_results(rows: pd.DataFrame, wanted: Slots, crops: Crops) -> None:
    slots = rows["slot"].to_numpy()[wanted]
    faults = np.zeros(len(rows), np.uint32)
    faults[wanted] = crops.entries["fault"][slots]
    for code, reason in enumerate(FAULTS):
        if reason:
            drop(rows, faults == code, reason)
    sizes = rows[["width", "height"]].to_numpy(copy=True)
    sizes[wanted] = crops.entries["size"][slots]
    rows["width"], rows["height"] = sizes.T
    assumed = rows[["photo_width", "photo_height"]].to_numpy()[wanted]
    differs = np.zeros(len(rows), bool)
    differs[wanted] = assumed.all(axis=1) & (abs(assumed - crops.entries["photo_size"][slots]) > 1).any(
        axis=1
    )
    drop(rows, differs, "photo_size")


def _refuse_broken(rows: pd.DataFrame, part: Part) -> None:
    reasons = ["image_missing", "image_unreadable", *(["bad_box"] if part.promised else [])]
    bad = rows[rows["reason"].isin(reasons)].drop_duplicates("file")
    if bad.empty:
        return
    images = rows.loc[(rows["slot"] >= 0) | part.detected, "file"].nunique()
    if part.promised or len(bad) > max(_TOLERATED, images / 100):
        examples = "".join(
            f"\n  {part.root / str(row.image)}: {row.reason}" for row in bad.head(5).itertuples()
        )
        why = "A benchmark must be whole" if part.promised else "That is over 1%"
        remedy = "Mend the files or their paths" if part.own else "Download and unpack it again"
        raise StcurateError(
            f"{part.title}: {len(bad):,} of {images:,} images are missing or unreadable, such as:{examples}\n"
            f"{why}, so nothing was written. {remedy}, then rerun: finished work is kept."
        )
