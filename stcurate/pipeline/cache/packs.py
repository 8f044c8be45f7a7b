"""Packs: encoded crops, with an entry for each. They carry work from step to step and from build to build.

A pack is a `.table` file of entries, and their bytes: a `.bin` file beside it, or an LMDB of the last build.
"""

import mmap
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from stcurate.errors import StcurateError
from stcurate.matching.fingerprints import FINGERPRINT_BYTES, PHOTO_THUMBNAIL
from stcurate.store.lmdbs import Reader

FAULTS = (None, "bad_box", "image_missing", "image_unreadable")
ENTRY = np.dtype(
    [
        ("key", "<u8"),  # of the image's path, the box, the settings and stcurate's version
        ("stamp", "<u8"),  # of the image file when it was read
        ("digest", "<u8"),  # of the encoded crop
        ("offset", "<u8"),  # in the .bin file; in an LMDB, the index
        ("length", "<u4"),
        ("fault", "<u4"),
        ("size", "<i4", (2,)),
        ("photo_size", "<i4", (2,)),
        ("photo_fingerprint", "u1", PHOTO_THUMBNAIL),
        ("fingerprint", "u1", (FINGERPRINT_BYTES,)),
    ]
)
Entries = NDArray[np.void]
CHUNK = 1 << 15  # entries copied at a time; millions of them take gigabytes


def write_entries(table: Path, chunks: Iterable[Entries]) -> None:
    draft = table.with_suffix(f".{os.getpid()}.tmp")
    with draft.open("wb") as file:
        file.writelines(chunk.view(np.uint8).data for chunk in chunks)
    draft.replace(table)


def read_entries(table: Path) -> Iterator[Entries]:
    with table.open("rb") as file:
        while len(chunk := np.fromfile(file, ENTRY, CHUNK)):
            yield chunk


def write_pack(table: Path, entries: Entries, crops: Iterable[bytes]) -> None:
    """`crops` are those of the sound entries, in order. The table is written last, and marks it whole."""
    draft = table.with_suffix(f".{os.getpid()}.tmp")
    with draft.open("wb", buffering=1 << 18) as file:
        file.writelines(crops)
    draft.replace(table.with_suffix(".bin"))
    entries["offset"] = np.cumsum(entries["length"], dtype=np.uint64) - entries["length"]
    write_entries(table, [entries])


@dataclass(frozen=True)
class Places:
    """Where the bytes of some crops are. It is small, so it can be sent to a worker."""

    files: list[Path]  # .bin files and LMDB folders
    file: NDArray[np.int32]
    offset: NDArray[np.uint64]
    length: NDArray[np.uint32]
    digest: NDArray[np.uint64]

    def __getitem__(self, which: NDArray[np.integer]) -> "Places":
        used, file = np.unique(self.file[which], return_inverse=True)
        files = [self.files[number] for number in used]
        return Places(
            files, file.astype(np.int32), self.offset[which], self.length[which], self.digest[which]
        )

    def read(self) -> Iterator[bytes]:
        """The crops in order, each checked against its digest."""

        @lru_cache(maxsize=8)
        def opened(number: int) -> Reader | mmap.mmap:
            if self.files[number].is_dir():
                return Reader(self.files[number])
            with self.files[number].open("rb") as file:
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

        for start in range(0, len(self.file), 1 << 14):
            columns = (self.file, self.offset, self.length, self.digest)
            chunk = (column[start : start + (1 << 14)].tolist() for column in columns)
            for number, offset, length, digest in zip(*chunk, strict=True):
                pack = opened(number)
                data = pack.image(offset) if isinstance(pack, Reader) else pack[offset : offset + length]
                if xxh3_64_intdigest(data) != digest:
                    raise DamagedPackError(self.files[number])
                yield data
            opened.cache_clear()  # or the mapped pages of a large LMDB would pile up in this process


class DamagedPackError(StcurateError):
    def __str__(self) -> str:
        return f"{self.args[0]}: crops saved by an earlier run are damaged. Run the build again to redo them."
