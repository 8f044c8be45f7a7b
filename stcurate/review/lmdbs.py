"""Reading an LMDB that may be anyone's, and broken."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

import lmdb

from stcurate.errors import StcurateError
from stcurate.store.datasets import StoredSet
from stcurate.store.records import COUNT_KEY, Reader, image_key, label_key


def title(stored: StoredSet) -> str:
    return f"{stored.split}/{stored.name}" if stored.split else stored.name


@contextmanager
def opened(path: Path) -> Iterator[Reader]:
    """A reader, for which a damaged page is a clear error."""
    try:
        with Reader(path) as reader:
            yield reader
    except lmdb.Error as error:
        raise StcurateError(f"{path}: is damaged: {error}. Copy or build it again.") from None


def stated_count(reader: Reader) -> int | None:
    """`num-samples`, where it is there and a number."""
    count = (reader.txn.get(COUNT_KEY) or b"").strip()
    return int(count) if count.isdigit() and len(count) < 20 else None


def key_count(reader: Reader) -> int:
    return int(reader.txn.stat()["entries"])


def usable_count(reader: Reader) -> int:
    """How many samples to look for: as many as stated, or else as there are images, but not a wild number."""
    count = stated_count(reader)
    return sum(1 for _ in keys(reader, b"image-")) if count is None else min(count, key_count(reader))


def keys(reader: Reader, prefix: bytes, start: bytes = b"") -> Iterator[bytes]:
    """The keys with a prefix, in order, from `start`."""
    cursor = reader.txn.cursor()
    if cursor.set_range(start or prefix):
        yield from takewhile(lambda key: key.startswith(prefix), cursor.iternext(values=False))


def stray_keys(reader: Reader, count: int) -> Iterator[bytes]:
    """Records before the first sample or after the last, which no trainer reads."""
    for prefix, key in ((b"image-", image_key), (b"label-", label_key)):
        yield from takewhile(key(1).__gt__, keys(reader, prefix))
        yield from keys(reader, prefix, max(key(count) + b"\0", key(1)))


def raw_labels(reader: Reader, start: int, stop: int) -> list[bytes | None]:
    return list(map(reader.txn.get, map(label_key, range(start, stop))))
