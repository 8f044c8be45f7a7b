"""Write: one LMDB for each split and set, the manifest, `build.json` and the report, published together."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64

from stcurate import hashing, progress
from stcurate.errors import StcurateError
from stcurate.pipeline.cache.crops import Cache, Crops
from stcurate.pipeline.destination import Destination
from stcurate.pipeline.rows import kept
from stcurate.report.build_report import write_report
from stcurate.store import files, lmdbs, manifest, publish
from stcurate.store.builds import BuildInfo, SetInfo

_CHUNK = 1 << 13  # samples written between two updates of the progress bar


class SetMembers(NamedTuple):
    info: SetInfo
    positions: NDArray[np.intp]  # of its rows in the table, in the order of the LMDB


def number_samples(rows: pd.DataFrame, crops: Crops | None) -> list[SetMembers]:
    """Group the kept rows into sets. Fill the columns `index` and `digest`, and make unknown sizes null."""
    digests = np.zeros(len(rows), np.uint64)
    index = np.zeros(len(rows), np.int64)
    if crops is not None:
        slots = rows["slot"].to_numpy()
        digests[slots >= 0] = crops.entries["digest"][slots[slots >= 0]]
    sets = []
    for positions in _kept_by_set(rows):
        index[positions] = np.arange(1, len(positions) + 1)
        digest = xxh3_64(digests[positions].tobytes())
        digest.update(msgspec.json.encode(_labels(rows, positions)))
        info = SetInfo(
            split=str(rows["split"].iat[positions[0]]),
            name=str(rows["set"].iat[positions[0]]),
            samples=len(positions),
            digest=digest.hexdigest(),
        )
        sets.append(SetMembers(info, positions))
    rows["digest"] = pd.arrays.IntegerArray(digests, digests == 0)
    rows["index"] = pd.arrays.IntegerArray(index, index == 0)
    for column in ("width", "height"):
        sizes = rows[column].to_numpy()
        rows[column] = pd.arrays.IntegerArray(sizes, sizes <= 0)
    return sets


def _kept_by_set(rows: pd.DataFrame) -> Iterator[NDArray[np.intp]]:
    positions = np.flatnonzero(kept(rows))
    splits = rows["split"].cat.codes.to_numpy()[positions]
    names = rows["set"].cat.codes.to_numpy()[positions]
    for split in np.unique(splits):
        for name in pd.unique(names[splits == split]):
            yield positions[(splits == split) & (names == name)]


def count_rows(rows: pd.DataFrame) -> dict[str, int]:
    """Count all rows as `raw`, those without a reason as `kept`, and the rest by their reason."""
    dropped = {str(reason): n for reason, n in rows["reason"].value_counts(sort=False).items() if n}
    return {"raw": len(rows), "kept": len(rows) - sum(dropped.values())} | dropped


def write(
    destination: Destination, rows: pd.DataFrame, sets: Sequence[SetMembers], info: BuildInfo, crops: Crops
) -> None:
    """Publish the build. An LMDB that would come out the same as in the last build stays where it is."""
    if not sets:
        drops = ", ".join(
            f"{n:,} {reason}" for reason, n in info.counts.items() if reason in manifest.REASONS
        )
        raise StcurateError(f"No sample is left to write: {drops}. Check the labels and the rules.")
    destination.refuse_losses(info.sets)
    out, last, cache = destination.folder, destination.last_sets, destination.cache
    same = [stored for stored in info.sets if stored in last and cache.is_intact(out / stored.folder)]
    stale = [stored.folder / lmdbs.DATA_FILE for stored in last if stored not in same]
    total = sum(stored.samples for stored in info.sets if stored not in same)
    info.digest = hashing.digest(info.sets)
    slots = rows["slot"].to_numpy()

    with publish.staged(out, stale) as staging, progress.bar("Writing", total, "samples") as advance:
        for stored, positions in sets:
            folder = (out if stored in same else staging) / stored.folder
            if stored not in same:
                labels = None if stored.split == "unlabeled" else _labels(rows, positions)
                lmdbs.write(folder, _read_crops(crops, slots[positions], advance), labels)
            cache.keep_lmdb(folder, crops, slots[positions])
        _keep_dropped_crops(cache, rows, crops)
        manifest.write(rows, staging / manifest.FILE)
        _write_report(staging, rows, info, crops)
        files.write_json(staging / publish.INFO_FILE, info)
    cache.sweep()


def _labels(rows: pd.DataFrame, positions: NDArray[np.intp]) -> list[str]:
    labels: list[str] = pa.array(rows["label"].take(positions)).to_pylist()
    return labels


def _read_crops(crops: Crops, slots: NDArray[np.int32], advance: progress.Advance) -> Iterator[bytes]:
    for start in range(0, len(slots), _CHUNK):
        chunk = slots[start : start + _CHUNK]
        yield from crops.places(chunk).read()
        advance(len(chunk))


def _keep_dropped_crops(cache: Cache, rows: pd.DataFrame, crops: Crops) -> None:
    """Save the crops that no LMDB holds, but not unselected ones, which can far outweigh the build."""
    slots = rows["slot"].to_numpy()
    wanted = np.zeros(len(crops.entries), bool)
    wanted[slots[(slots >= 0) & (rows["reason"] != "not_selected").to_numpy()]] = True
    wanted[slots[kept(rows)]] = False
    cache.keep_apart(crops, np.flatnonzero(wanted))


def _write_report(folder: Path, rows: pd.DataFrame, info: BuildInfo, crops: Crops) -> None:
    slots = rows["slot"].to_numpy()
    has_crop = slots >= 0
    has_crop[has_crop] = crops.entries["fault"][slots[has_crop]] == 0
    write_report(folder, rows, info, has_crop, lambda row: next(crops.places(slots[[row]]).read()))
