"""Relate: find the samples that must stay on one side of a split, and fill the column `family`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stcurate import hashing
from stcurate.engine import Engine
from stcurate.formats.records import Part
from stcurate.matching.arrays import Indices, chunks, components
from stcurate.matching.effort import BestFirst
from stcurate.matching.families import code_keys, join_families, name_families, pairs_with_key
from stcurate.matching.find import NO_PAIRS, find_relatives
from stcurate.matching.labels import LabelIds
from stcurate.matching.photos import compare_photos, likely_copies
from stcurate.matching.samples import RANKS
from stcurate.matching.thresholds import THRESHOLDS
from stcurate.pipeline.cache.crops import Crops
from stcurate.pipeline.matching_input import photo_files, samples_of
from stcurate.pipeline.parse import hash_text
from stcurate.pipeline.rows import by_part, kept
from stcurate.recipe import Recipe

_PHOTOS_PER_TASK = 16
_ROBOFLOW_NAME = r"(?P<photo>[^/]+)\.rf\.[0-9A-Za-z]+\.[0-9A-Za-z]+$"  # its versions differ only after `.rf.`


def relate(
    rows: pd.DataFrame, parts: Sequence[Part], recipe: Recipe, crops: Crops, engine: Engine | None
) -> None:
    """A public source's family is its photo. A dry run has no engine, and goes without pixels."""
    if engine and recipe.match.finds_all_leaks:
        _unite_photos(rows, parts, crops, engine)
    if engine and recipe.match.duplicates:
        _unite_public_crops(rows, parts, crops)
    family, repeated = rows["photo"].to_numpy(copy=True), np.zeros(len(rows), bool)
    own = by_part(rows, [part.own and not part.benchmark and not part.detected for part in parts])
    at = np.flatnonzero(own & kept(rows) & rows["label"].notna().to_numpy())
    if len(at):
        family[at], repeated[at] = _own_families(rows, at, recipe, crops, engine)
    rows["family"], rows["repeated"] = family, repeated & recipe.match.duplicates


def _own_families(
    rows: pd.DataFrame, at: Indices, recipe: Recipe, crops: Crops, engine: Engine | None
) -> tuple[hashing.Hashes, np.typing.NDArray[np.bool_]]:
    """Return the family of each of some rows, and which of them are copies of another."""
    contents = crops.entries["file_digest"][rows["slot"].to_numpy()[at]]
    # In the order of their content, so that the names and the order of files play no part.
    order = np.lexsort((crops.entries["digest"][rows["slot"].to_numpy()[at]], contents))
    at, contents = at[order], contents[order]
    labels = rows["label"].take(at)
    groups = hash_text(_as_arrow(labels)) if recipe.split.group == "label" else rows["group"].to_numpy()[at]
    near = recipe.match.leaks and recipe.match.near
    codes = code_keys(LabelIds(labels)) if near else np.zeros(len(at), np.uint64)

    alike, repeated = NO_PAIRS, np.zeros(len(at), bool)
    if engine and (recipe.match.leaks or recipe.match.duplicates):
        samples = samples_of(rows, at, np.full(len(at), RANKS["train"], np.int8), crops)
        alike, repeated = find_relatives(samples, engine, near=near)
    elif near:
        alike = pairs_with_key(codes)
    stated = np.hstack([pairs_with_key(keys) for keys in (groups, _roboflow_photos(rows, at), contents)])
    family = join_families(stated, alike, rows["photo"].to_numpy()[at])
    back = np.argsort(order)
    return name_families(family, groups, codes, contents)[back], repeated[back]


def _roboflow_photos(rows: pd.DataFrame, at: Indices) -> hashing.Hashes:
    """Return a hash of the photo that a Roboflow export made each image from, or 0 for other names."""
    names = pc.struct_field(pc.extract_regex(_as_arrow(rows["image"].take(at)), _ROBOFLOW_NAME), "photo")
    keys = hashing.mix(hash_text(names), rows["source"].cat.codes.to_numpy()[at])
    return np.where(np.asarray(names.is_valid()), keys, np.uint64(0))


def _as_arrow(texts: "pd.Series[str]") -> pa.Array:
    return pa.table({"text": texts})["text"].combine_chunks()


def _unite_photos(rows: pd.DataFrame, parts: Sequence[Part], crops: Crops, engine: Engine) -> None:
    """Give the copies of a photo one value in the column `photo`."""
    cut = np.flatnonzero(kept(rows) & ~rows["precut"].to_numpy())
    firsts = cut[~rows[["part", "file"]].iloc[cut].duplicated().to_numpy()]
    if len(firsts) < 2:
        return
    slots, photos = rows["slot"].to_numpy()[firsts], rows["photo"].to_numpy()
    identical = pairs_with_key(crops.entries["file_digest"][slots])
    distinct = np.setdiff1d(np.arange(len(firsts)), identical[0])
    hits = likely_copies(crops.entries["photo_fingerprint"][slots[distinct]])
    pairs = firsts[distinct][np.stack(hits[:2])]

    same = np.zeros(len(hits.query), bool)
    queue = BestFirst(-hits.distance, max(THRESHOLDS.least_misses, THRESHOLDS.photo_misses * len(firsts)))
    queue.skip(photos[pairs[0]] == photos[pairs[1]])
    while len(taken := queue.next_round()):
        tasks = (
            list(zip(*(photo_files(rows, side, parts) for side in pairs[:, some]), strict=True))
            for some in chunks(taken, _PHOTOS_PER_TASK)
        )
        same[taken] = np.concatenate(list(engine.map(compare_photos, tasks)))
        queue.credit(taken[same[taken]])
    _unite(rows, np.hstack([firsts[identical], pairs[:, same]]))


def _unite_public_crops(rows: pd.DataFrame, parts: Sequence[Part], crops: Crops) -> None:
    """Count a source's identical pre-cut crops as one photo, so that they stay on one side."""
    holds_out = by_part(rows, [bool(part.hold_out) and not part.own for part in parts])
    at = np.flatnonzero(kept(rows) & rows["precut"].to_numpy() & holds_out)
    digests = crops.entries["digest"][rows["slot"].to_numpy()[at]]
    _unite(rows, at[pairs_with_key(hashing.mix(digests, rows["source"].cat.codes.to_numpy()[at]))])


def _unite(rows: pd.DataFrame, pairs: Indices) -> None:
    """Give the photos of two rows of rows the lowest of their names."""
    if pairs.size:
        codes, names = pd.factorize(rows["photo"].to_numpy(), sort=True)
        rows["photo"] = names[components(len(names), *codes[pairs])[codes]]
