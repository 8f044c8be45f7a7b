"""Locks: a few counts and digests for each set, small enough to commit and review."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from stcurate import hashing, images
from stcurate.errors import StcurateError
from stcurate.limits import MAX_LOCK_BYTES
from stcurate.store.builds import Build, open_build
from stcurate.store.comparable import changed_settings, flattened, outline_hashes
from stcurate.store.lmdbs import Reader

FORMAT = 1
_LOCKED_TABLES = ("rules", "split", "select", "crop", "match")
_FACETS = {
    "order": "the same samples are in another order",
    "labels": "labels differ",
    "outlines": "outlines or crop sizes differ",
    "images": "the images of pre-cut crops differ",
}


class LockedSet(msgspec.Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    samples: int
    dropped: dict[str, int] = {}
    ids: str = ""  # this and the last three do not depend on the order of the samples
    order: str = ""
    labels: str = ""
    outlines: str = ""
    images: str = ""


class _Version(msgspec.Struct):
    stcurate_lock: int


class Lock(_Version, forbid_unknown_fields=True):
    settings: dict[str, Any]
    sets: dict[str, LockedSet]  # by `split/name`

    def __str__(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self)).decode()


def lock(build: Build | Path | str | None = None, out: Path | str | None = None) -> Lock:
    """Sum up a build for `check(lock=...)`, and write that to `out`."""
    build = open_build(build)
    if out is not None and Path(out).exists() and Path(out).stat().st_size:
        with Path(out).open("rb") as file:  # not parsed, as it may have merge conflicts
            if not re.search(rb'"stcurate_lock"\s*:\s*\d', file.read(MAX_LOCK_BYTES)):
                raise StcurateError(f"{out}: exists, and is not a lock. Choose another --out.")
    columns = ["id", "split", "set", "reason", "index", "label", "polygon", "width", "height", "digest"]
    groups = build.manifest(columns).groupby(["split", "set"], observed=True)
    sets = {
        f"{split}/{name}": _locked(rows, build.folder / f"lmdb/{split}/{name}")
        for (split, name), rows in groups
    }
    settings = flattened({name: build.info.recipe.get(name, {}) for name in _LOCKED_TABLES})
    made = Lock(FORMAT, settings, dict(sorted(sets.items())))
    if out is not None:
        Path(out).parent.mkdir(parents=True, exist_ok=True)
        Path(out).write_bytes(f"{made}\n".encode())
    return made


def _locked(rows: pd.DataFrame, folder: Path) -> LockedSet:
    dropped = {str(reason): n for reason, n in sorted(rows["reason"].value_counts().items()) if n}
    rows = rows[rows["reason"].isna()].sort_values("index")
    if rows.empty:
        return LockedSet(samples=0, dropped=dropped)
    ids, labels = (
        hashing.hash_each(pa.array(rows[column].fillna("")).cast(pa.large_binary()).to_pylist())
        for column in ("id", "label")
    )
    by_id = np.argsort(ids)

    def digest(hashes: hashing.Hashes) -> str:
        return xxh3_64_hexdigest(hashes.astype("<u8").tobytes())

    precut = rows["polygon"].isna().to_numpy()
    return LockedSet(
        samples=len(rows),
        dropped=dropped,
        ids=digest(ids[by_id]),
        order=digest(ids),
        labels=digest(labels[by_id]),
        outlines=digest(outline_hashes(rows)[by_id]),
        images=digest(_image_hashes(rows, precut, folder)[by_id]) if precut.any() else "",
    )


def _image_hashes(rows: pd.DataFrame, precut: np.typing.NDArray[np.bool_], folder: Path) -> hashing.Hashes:
    """Zero for a crop that was cut from a photo, since its bytes vary with the encoder.

    A pre-cut crop is stored as published, or else converted to PNG, whose bytes vary too. So a PNG that
    might be such a one counts by its pixels.
    """
    hashes: hashing.Hashes = rows["digest"].to_numpy(np.uint64, na_value=0) * precut
    with Reader(folder) as reader:
        for at in np.flatnonzero(precut).tolist():
            data = reader.image(at + 1)
            # No chunk between the header and the data, and zlib's mark of its fastest level.
            if data[1:4] == b"PNG" and data[37:41] == b"IDAT" and data[42:43] < b"\x40":
                try:
                    hashes[at] = xxh3_64_intdigest(images.decode(data).pixels.tobytes())
                except images.UnreadableImageError:
                    raise StcurateError(f"{folder}: image {at + 1} is damaged. Build it again.") from None
    return hashes


def read_lock(file: Path) -> Lock:
    if not file.is_file():
        raise StcurateError(f"{file}: no such lock. Write it with: stcurate lock BUILD --out {file}")
    remedy = "Write it again with `stcurate lock`."
    if file.stat().st_size > MAX_LOCK_BYTES:
        raise StcurateError(f"{file}: over {MAX_LOCK_BYTES:,} bytes, so it is no lock. {remedy}")
    try:
        text = file.read_text(encoding="utf-8-sig")
        if (version := msgspec.json.decode(text, type=_Version).stcurate_lock) > FORMAT:
            raise StcurateError(
                f"{file}: format {version} is newer than this stcurate reads ({FORMAT}). Upgrade stcurate."
            )
        return msgspec.json.decode(text, type=Lock)
    except UnicodeDecodeError:
        raise StcurateError(f"{file}: not UTF-8. {remedy}") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise StcurateError(f"{file}: not a lock, or damaged: {error}. {remedy}") from None


def differences(locked: Lock, built: Lock) -> Iterator[tuple[str, list[str]]]:
    """Where the build departs from the lock, and how."""
    if settings := list(changed_settings(locked.settings, built.settings)):
        yield "recipe", [f"{key} is {after}, and {before} in the lock" for key, before, after in settings]
    for name in sorted(locked.sets | built.sets):
        old, new = locked.sets.get(name), built.sets.get(name)
        if old and new:
            if how := list(_set_differences(old, new)):
                yield name, how
        elif old:
            yield name, [f"gone; the lock has {old.samples:,} samples"]
        elif new:
            yield name, [f"new, with {new.samples:,} samples"]


def _set_differences(old: LockedSet, new: LockedSet) -> Iterator[str]:
    if old.samples != new.samples:
        yield f"{new.samples:,} samples, and {old.samples:,} in the lock"
    elif old.ids != new.ids:
        yield "as many samples, but not the same ones"
    else:
        yield from (how for facet, how in _FACETS.items() if getattr(old, facet) != getattr(new, facet))
    for reason in sorted(old.dropped | new.dropped):
        if (before := old.dropped.get(reason, 0)) != (after := new.dropped.get(reason, 0)):
            yield f"{after:,} dropped as {reason}, and {before:,} in the lock"
