"""Crops from earlier runs: a killed build resumes from them, and a rebuild decodes only what changed.

Once a build is done, its own LMDBs are the cache: only crops that were cut and then dropped are kept apart.
"""

import secrets
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stcurate import hashing
from stcurate.pipeline.cache.packs import (
    CHUNK,
    ENTRY,
    Entries,
    Places,
    read_entries,
    write_entries,
    write_pack,
)
from stcurate.store import publish
from stcurate.store.builds import SetInfo
from stcurate.store.lmdbs import DATA_FILE

_OPAQUE = np.dtype((np.void, ENTRY.itemsize))  # copied whole, which is far quicker than field by field


class Crops:
    """An entry for each distinct crop that a build needs, and the file that holds its bytes."""

    def __init__(self, keys: hashing.Hashes) -> None:
        self.keys = pd.Index(keys)
        self.entries: Entries = np.zeros(len(keys), ENTRY)
        self.files: list[Path] = []
        self.file = np.full(len(keys), -1, np.int32)  # -1 until the crop is made

    def add(self, slots: NDArray[np.integer], entries: Entries, file: Path) -> None:
        self.entries.view(_OPAQUE)[slots] = entries.view(_OPAQUE)
        self.file[slots] = len(self.files)
        self.files.append(file)

    def places(self, slots: NDArray[np.integer]) -> Places:
        """Return where the bytes of these crops are."""
        entries = self.entries
        return Places(self.files, self.file, entries["offset"], entries["length"], entries["digest"])[slots]


class Cache:
    """The packs in a build's work folder, and the LMDBs of its last run."""

    def __init__(self, out: Path, last_sets: list[SetInfo]) -> None:
        self.folder = out.resolve() / publish.WORK / "crops"
        self.folder.mkdir(exist_ok=True)
        self.lmdbs = [out.resolve() / stored.folder for stored in last_sets]
        self.live: set[str] = set()  # the packs that the next sweep leaves

    def new_pack(self) -> Path:
        return self.folder / f"pack-{secrets.token_hex(8)}.table"

    def table_of(self, lmdb: Path) -> Path | None:
        """The table is named after the LMDB's size and time, so that an LMDB that was altered has none."""
        try:
            status = (lmdb / DATA_FILE).stat()
        except OSError:
            return None
        return (
            self.folder / f"lmdb-{hashing.digest(lmdb.parts[-2:], status.st_size, status.st_mtime_ns)}.table"
        )

    def is_intact(self, lmdb: Path) -> bool:
        return (table := self.table_of(lmdb)) is not None and table.exists()

    def packs(self) -> Iterator[tuple[Entries, Path]]:
        """Yield the entries of each whole pack, in chunks, with the file or LMDB that holds their bytes."""
        tables = [(self.table_of(lmdb), lmdb) for lmdb in self.lmdbs]
        tables += [(table, table.with_suffix(".bin")) for table in sorted(self.folder.glob("pack-*.table"))]
        for table, file in tables:
            if table is not None and table.exists() and file.exists():
                room = np.inf if file.is_dir() else file.stat().st_size  # a crash can cut a file short
                for entries in read_entries(table):
                    if (entries["offset"] + entries["length"]).max() <= room:
                        yield entries, file

    def keep_lmdb(self, lmdb: Path, crops: Crops, slots: NDArray[np.integer]) -> None:
        """Record the entries of an LMDB, in order, for the next build."""

        def chunks() -> Iterator[Entries]:
            for start in range(0, len(slots), CHUNK):
                entries = crops.entries.take(slots[start : start + CHUNK])
                entries["offset"] = np.arange(len(entries)) + start + 1
                yield entries

        table = self.table_of(lmdb)
        assert table is not None
        write_entries(table, chunks())
        self.live.add(table.stem)

    def keep_apart(self, crops: Crops, slots: NDArray[np.integer]) -> None:
        """Copy crops that no LMDB holds into a pack of their own."""
        if len(slots):
            entries, table = crops.entries[slots], self.new_pack()
            write_pack(table, entries, crops.places(slots[entries["fault"] == 0]).read())
            self.live.add(table.stem)

    def clear(self) -> None:
        self.live.clear()
        self.sweep()

    def sweep(self) -> None:
        """Delete all that was not just kept."""
        for file in self.folder.iterdir():
            if file.stem not in self.live:
                file.unlink(missing_ok=True)
