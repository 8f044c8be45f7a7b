"""Write: one LMDB for each split and set, the manifest, `build.json` and the report, published together."""

from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64

from stcurate import hashing, progress
from stcurate.pipeline.cache.crops import Cache, Crops
from stcurate.pipeline.rows import kept
from stcurate.report.build_report import write_report
from stcurate.store import lmdbs, manifest, publish
from stcurate.store.builds import BuildInfo, SetInfo

Members = list[tuple[SetInfo, NDArray[np.intp]]]  # each set, and its rows in order


def number_samples(rows: pd.DataFrame, crops: Crops | None) -> Members:
    """Fill the columns `index` and `digest`, and turn unknown sizes into nulls."""
    digests, index = np.zeros(len(rows), np.uint64), np.zeros(len(rows), np.int64)
    slots = rows["slot"].to_numpy()
    if crops is not None:
        digests[slots >= 0] = crops.entries["digest"][slots[slots >= 0]]
    members: Members = []
    alive = np.flatnonzero(kept(rows))
    splits, names = (rows[column].cat.codes.to_numpy()[alive] for column in ("split", "set"))
    for split_code in np.unique(splits):
        for name_code in pd.unique(names[splits == split_code]):
            at = alive[(splits == split_code) & (names == name_code)]
            index[at] = np.arange(1, len(at) + 1)
            digest = xxh3_64(digests[at].tobytes())
            digest.update(msgspec.json.encode(_labels(rows, at)))
            split, name = (str(rows[column].iat[at[0]]) for column in ("split", "set"))
            members.append((SetInfo(split=split, name=name, samples=len(at), digest=digest.hexdigest()), at))
    for column, values in (("digest", digests), ("index", index)):
        rows[column] = pd.arrays.IntegerArray(values, values == 0)
    for column in ("width", "height"):
        rows[column] = pd.arrays.IntegerArray(sizes := rows[column].to_numpy(), sizes <= 0)
    return members


def write(
    out: Path,
    rows: pd.DataFrame,
    members: Members,
    info: BuildInfo,
    last: list[SetInfo],
    crops: Crops,
    cache: Cache,
) -> None:
    """An LMDB that would come out the same as in the `last` build stays where it is."""
    slots = rows["slot"].to_numpy()
    same = [stored for stored, _ in members if stored in last and cache.is_intact(out / stored.folder)]
    stale = [stored.folder / lmdbs.DATA_FILE for stored in last if stored not in same]
    total = sum(stored.samples for stored, _ in members if stored not in same)
    info.digest = hashing.digest(info.sets)

    with publish.staged(out, stale) as staging, progress.bar("Writing", total, "samples") as advance:

        def images(at: NDArray[np.intp]) -> Iterator[bytes]:
            for start in range(0, len(at), 1 << 13):
                yield from crops.places(chunk := slots[at[start : start + (1 << 13)]]).read()
                advance(len(chunk))

        apart = np.zeros(len(crops.entries), bool)  # unselected crops can far outweigh the build itself
        apart[slots[(slots >= 0) & (rows["reason"] != "not_selected").to_numpy()]] = True
        for stored, at in members:
            folder = (out if stored in same else staging) / stored.folder
            if stored not in same:
                lmdbs.write(folder, images(at), None if stored.split == "unlabeled" else _labels(rows, at))
            cache.keep_lmdb(folder, crops, slots[at])
            apart[slots[at]] = False
        cache.keep_apart(crops, np.flatnonzero(apart))
        manifest.write(rows, staging / manifest.FILE)
        was_cut = np.append(crops.entries["fault"] == 0, False)[slots]  # slot -1 takes the last
        write_report(staging, rows, info, was_cut, lambda row: next(crops.places(slots[[row]]).read()))
        (staging / publish.INFO_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(info)) + b"\n")
    cache.sweep()


def _labels(rows: pd.DataFrame, at: NDArray[np.intp]) -> list[str]:
    labels: list[str] = pa.array(rows["label"].take(at)).to_pylist()
    return labels
