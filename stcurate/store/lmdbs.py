"""LMDBs in the layout that every text-recognition trainer reads."""

import mmap
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, Self, TypeVar
from weakref import WeakValueDictionary

import lmdb

from stcurate.errors import StcurateError

T = TypeVar("T")

DATA_FILE = "data.mdb"
COUNT_KEY = b"num-samples"
_MAX_COUNT_DIGITS = 18  # more would overflow `len`
_BATCH_BYTES = 2 << 20  # small enough to stay in the cache, and for LMDB to reuse its buffers
# From 3.0, py-lmdb can be told by its environment to write a format that older versions cannot read.
_CLASSIC_FORMAT: dict[str, Any] = {"lib_version": 0} if int(lmdb.__version__.split(".")[0]) >= 3 else {}

# py-lmdb refuses a second open of one file in a process, so readers share a handle while any needs it.
_handles: "WeakValueDictionary[tuple[int, int], _Handle]" = WeakValueDictionary()
_opening = threading.Lock()


def image_key(index: int) -> bytes:
    return b"image-%09d" % index


def label_key(index: int) -> bytes:
    return b"label-%09d" % index


class _Handle:
    def __init__(self, path: Path, readahead: bool) -> None:
        self.env = lmdb.open(bytes(path), readonly=True, lock=False, create=False, readahead=readahead)
        # LMDB maps the file and trusts its length: reading past the end of a cut one kills the process.
        whole = (self.env.info()["last_pgno"] + 1) * self.env.stat()["psize"]
        if (found := (path / DATA_FILE).stat().st_size) < whole:
            self.env.close()
            raise lmdb.Error(f"{DATA_FILE} is cut short: {found:,} of {whole:,} bytes")
        self.txn = self.env.begin()
        self.pid = os.getpid()

    def __del__(self) -> None:
        if hasattr(self, "env"):
            self.env.close()


class Reader:
    """One LMDB, read-only and opened on first use. It can be pickled, and used after a fork.

    Turn `readahead` off for reads in random order: from a cold disk, each would bring in megabytes. Readers
    of one LMDB that are open in a process at the same time share the setting of the first.
    """

    def __init__(self, path: Path, readahead: bool = True) -> None:
        self.path, self.readahead = path, readahead
        self._handle: _Handle | None = None

    def __reduce__(self) -> tuple[type[Self], tuple[Path, bool]]:
        return type(self), (self.path, self.readahead)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._handle = None

    @property
    def txn(self) -> Any:
        """The read transaction. Unlike the other methods, it lets LMDB's own errors through."""
        if self._handle is None or self._handle.pid != os.getpid():
            self._handle = _shared(self.path, self.readahead)
        return self._handle.txn

    def __len__(self) -> int:
        """Return `num-samples`. It is checked, so memory can safely be set aside by it."""
        count = self.stated_count()
        if count is None:
            value = self._required(COUNT_KEY)
            raise StcurateError(f"{self.path}: num-samples is {value[:20]!r}, not a number. Write it anew.")
        if count > self.entries:
            raise self.damaged(f"num-samples is {count:,}, more than it holds")
        return count

    def stated_count(self) -> int | None:
        """Return `num-samples` as written, or None if it is missing or not a number."""
        digits = (self.get(COUNT_KEY) or b"").strip()
        return int(digits) if digits.isdigit() and len(digits) <= _MAX_COUNT_DIGITS else None

    def usable_count(self) -> int:
        """Return how many samples to look for in an LMDB whose `num-samples` may be missing or wrong."""
        count = self.stated_count()
        if count is None:
            return sum(1 for _ in self.keys(b"image-"))
        return min(count, self.entries)

    @property
    def entries(self) -> int:
        """The number of keys in the LMDB."""
        return int(self.txn.stat()["entries"])

    def image(self, index: int) -> bytes:
        """Return the encoded image at `index`, counted from 1."""
        return self._required(image_key(index))

    def label(self, index: int) -> str | None:
        """Return the label at `index`, counted from 1; None in an unlabeled set."""
        label = self.get(label_key(index))
        try:
            return None if label is None else label.decode()
        except UnicodeDecodeError:
            raise StcurateError(f"{self.path}: label {index} is not UTF-8. Write it as UTF-8.") from None

    def get(self, key: bytes) -> bytes | None:
        try:
            value: bytes | None = self.txn.get(key)
        except lmdb.Error as error:
            raise self._unreadable(error) from None
        return value

    def values(self, keys: Iterable[bytes]) -> Iterator[bytes | None]:
        """Yield the value of each key, at less cost than `get`."""
        return self._guarded(map(self.txn.get, keys))

    def keys(self, prefix: bytes = b"", start: bytes = b"") -> Iterator[bytes]:
        """Yield the keys with a prefix, in order, from `start`."""

        def onward() -> Iterator[bytes]:
            if (cursor := self.txn.cursor()).set_range(start or prefix):
                yield from cursor.iternext(values=False)

        return takewhile(lambda key: key.startswith(prefix), self._guarded(onward()))

    def raw_labels(self, start: int, stop: int) -> list[bytes | None]:
        """Return the labels from index `start` up to `stop`, undecoded. A missing one is None."""
        return list(self.values(map(label_key, range(start, stop))))

    def stray_keys(self, count: int) -> Iterator[bytes]:
        """Yield the keys before the first sample and after the last, which no trainer reads."""
        for prefix, key in ((b"image-", image_key), (b"label-", label_key)):
            yield from takewhile(key(1).__gt__, self.keys(prefix))
            yield from self.keys(prefix, max(key(count) + b"\0", key(1)))

    def damaged(self, cause: object) -> StcurateError:
        """Return the error for an LMDB whose records are wrong."""
        return StcurateError(f"{self.path}: a damaged LMDB: {cause}. `stcurate check` lists all faults.")

    def _required(self, key: bytes) -> bytes:
        if (value := self.get(key)) is None:
            raise StcurateError(f"{self.path}: no key '{key.decode()}'. `stcurate check` lists all faults.")
        return value

    def _guarded(self, items: Iterator[T]) -> Iterator[T]:
        try:
            yield from items
        except lmdb.Error as error:
            raise self._unreadable(error) from None

    def _unreadable(self, error: Exception) -> StcurateError:
        if self._handle:  # a transaction that has met a bad page refuses the sound ones too
            self._handle.txn = self._handle.env.begin()
        return StcurateError(f"{self.path}: a damaged LMDB: {error}. Copy or build it again.")


def _shared(path: Path, readahead: bool) -> _Handle:
    try:
        stat = (path / DATA_FILE).stat()
        identity = stat.st_dev, stat.st_ino
        with _opening:
            handle = _handles.get(identity)
            if handle is not None and handle.pid != os.getpid():  # inherited through a fork
                handle.env.close()
                handle = None
            if handle is None:
                handle = _handles[identity] = _Handle(path, readahead)
            return handle
    except (OSError, lmdb.Error) as error:
        raise StcurateError(f"{path}: cannot be read as an LMDB: {error}. Copy or build it again.") from None


def write(path: Path, images: Iterable[bytes | memoryview], labels: Sequence[str] | None) -> int:
    """Write a new LMDB in the classic file format, no larger than its data. Returns the count."""
    count = 0

    def records() -> Iterator[tuple[bytes, bytes | memoryview]]:  # in byte order, as appending needs
        nonlocal count
        for count, image in enumerate(images, 1):
            yield image_key(count), image
        if labels is not None and len(labels) != count:
            raise ValueError(f"{len(labels)} labels for {count} images")
        for index, label in enumerate(labels or (), 1):
            yield label_key(index), label.encode()
        yield COUNT_KEY, b"%d" % count

    path.mkdir(parents=True, exist_ok=True)
    try:
        with lmdb.open(
            bytes(path), map_size=16 * mmap.PAGESIZE, lock=False, sync=False, meminit=True, **_CLASSIC_FORMAT
        ) as env:
            batch: list[tuple[bytes, bytes | memoryview]] = []
            size = 0
            for record in records():
                batch.append(record)
                size += len(record[1]) + 32
                if size > _BATCH_BYTES:
                    _append(env, batch, size)
                    batch, size = [], 0
            _append(env, batch, size)
            env.sync(True)
    except lmdb.Error as error:
        raise StcurateError(
            f"{path}: cannot be written: {error}. Is the disk full? Free some space and rerun."
        ) from None
    return count


def _append(env: Any, batch: list[tuple[bytes, bytes | memoryview]], size: int) -> None:
    # Windows allocates the whole map, so it grows batch by batch. A page is at least half full.
    pages = env.info()["last_pgno"] + 32 + size * 9 // 4 // env.stat()["psize"]
    env.set_mapsize(pages * env.stat()["psize"])
    with env.begin(write=True) as txn:
        consumed, added = txn.cursor().putmulti(batch, append=True)
        if added != consumed:  # `append` skips keys that are out of order, and says nothing
            raise lmdb.Error(f"only {added} of {consumed} records were added")
