"""Raw images by name: files below a folder, or the records of someone's LMDB."""

import os
import stat
from pathlib import Path
from typing import Literal, Protocol

from stcurate.limits import MAX_IMAGE_BYTES
from stcurate.store.records import DATA_FILE, Reader

Container = Literal["files", "lmdb"]
MISSING = 0
_READ = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)


class Images(Protocol):
    """Names are UTF-8 bytes, so that they open under any locale."""

    def stamp(self, name: bytes) -> int:
        """A number that changes whenever the image does; MISSING if there is none."""

    def read(self, name: bytes) -> tuple[bytes, int]:
        """The image's bytes, empty if they cannot be had, and its stamp."""


def _stamp(status: os.stat_result) -> int:
    if not stat.S_ISREG(status.st_mode):
        return MISSING
    return (status.st_mtime_ns * 1_000_003 + status.st_ctime_ns * 10_007 + status.st_size) % (2**64 - 59) + 1


class Files:
    def __init__(self, root: Path) -> None:
        self.root = os.path.join(os.fsencode(root), b"")

    def _path(self, name: bytes) -> bytes:
        return name if name[:1] == b"/" or name[1:3] == b":/" else self.root + name

    def stamp(self, name: bytes) -> int:
        try:
            return _stamp(os.stat(self._path(name)))
        except (OSError, ValueError):
            return MISSING

    def read(self, name: bytes) -> tuple[bytes, int]:
        try:
            file = os.open(self._path(name), _READ)  # a third of the cost of open(), on millions of files
            try:
                status = os.fstat(file)
                size = status.st_size if status.st_size <= MAX_IMAGE_BYTES else 0
                data = os.read(file, size)
                while len(data) < size and (rest := os.read(file, size - len(data))):
                    data += rest
                return data, _stamp(status)
            finally:
                os.close(file)
        except (OSError, ValueError):
            return b"", self.stamp(name)


class LmdbImages:
    """A name is a key, such as `image-000000001`."""

    def __init__(self, root: Path) -> None:
        self.reader = Reader(root)
        self.whole = _stamp((root / DATA_FILE).stat())

    def stamp(self, name: bytes) -> int:
        return self.whole if self.reader.txn.cursor().set_key(name) else MISSING

    def read(self, name: bytes) -> tuple[bytes, int]:
        data = self.reader.txn.get(name)
        return (b"", MISSING) if data is None else (data, self.whole)


def open_images(root: Path | str, container: Container) -> Images:
    return LmdbImages(Path(root)) if container == "lmdb" else Files(Path(root))
