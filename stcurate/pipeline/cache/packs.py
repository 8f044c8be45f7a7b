"""Packs: encoded crops, with an entry for each. They carry work from step to step and from build to build.

A pack is a `.table` file of entries, and their bytes: a `.bin` file beside it, or an LMDB of the last build.
"""

import mmap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from stcurate.errors import StcurateError
from stcurate.matching.fingerprints import FINGERPRINT_BYTES, PHOTO_THUMBNAIL
from stcurate.store import files
from stcurate.store.lmdbs import Reader

FAULTS = (None, "bad_box", "image_missing", "image_unreadable")
ENTRY = np.dtype(
    [
        ("key", "<u8"),  # of the image's path, the box, the settings and the code that cuts
        ("stamp", "<u8"),  # of the image file when it was read
        ("file_digest", "<u8"),  # of the bytes of the image file
        ("digest", "<u8"),  # of the encoded crop
        ("offset", "<u8"),  # in the .bin file; in an LMDB, the index
        ("length", "<u4"),
        ("fault", "<u4"),  # a position in FAULTS
        ("size", "<i4", (2,)),
        ("photo_size", "<i4", (2,)),
        ("photo_fingerprint", "u1", PHOTO_THUMBNAIL),
        ("fingerprint", "u1", (FINGERPRINT_BYTES,)),
    ]
)
Entries = NDArray[np.void]
CHUNK = 1 << 15  # entries copied at a time; millions of them take gigabytes
_BUFFER_BYTES = 1 << 18
_READ_CHUNK = 1 << 14  # crops read before their files are unmapped
_OPEN_FILES = 8


def write_entries(table: Path, chunks: Iterable[Entries]) -> None:
    with files.replacing(table, durable=False) as draft, draft.open("wb") as file:
        file.writelines(chunk.view(np.uint8).data for chunk in chunks)


def read_entries(table: Path) -> Iterator[Entries]:
    with table.open("rb") as file:
        while len(chunk := np.fromfile(file, ENTRY, CHUNK)):
            yield chunk


def write_pack(table: Path, entries: Entries, crops: Iterable[bytes]) -> None:
    """Write the crops of the entries without a fault, in order. The table marks the pack as whole."""
    with (
        files.replacing(table.with_suffix(".bin"), durable=False) as draft,
        draft.open("wb", buffering=_BUFFER_BYTES) as file,
    ):
        file.writelines(crops)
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
        paths = [self.files[number] for number in used]
        return Places(
            paths, file.astype(np.int32), self.offset[which], self.length[which], self.digest[which]
        )

    def read(self) -> Iterator[bytes]:
        """Yield the crops in order, each checked against its digest."""

        @lru_cache(maxsize=_OPEN_FILES)
        def opened(number: int) -> Reader | mmap.mmap:
            if self.files[number].is_dir():
                return Reader(self.files[number])
            with self.files[number].open("rb") as file:
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

        for start in range(0, len(self.file), _READ_CHUNK):
            columns = (self.file, self.offset, self.length, self.digest)
            chunk = (column[start : start + _READ_CHUNK].tolist() for column in columns)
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
