"""Reading an LMDB that may be anyone's, and broken."""

from collections.abc import Iterator
from itertools import takewhile

from stcurate.store.lmdbs import COUNT_KEY, Reader, image_key, label_key, parse_count
from stcurate.store.sets import StoredSet


def title(stored: StoredSet) -> str:
    return f"{stored.split}/{stored.name}" if stored.split else stored.name


def usable_count(reader: Reader) -> int:
    """How many samples to look for: as many as stated, or else as there are images, but not a wild number."""
    count = parse_count(reader.get(COUNT_KEY))
    return sum(1 for _ in reader.keys(b"image-")) if count is None else min(count, reader.entries)


def stray_keys(reader: Reader, count: int) -> Iterator[bytes]:
    """Records before the first sample or after the last, which no trainer reads."""
    for prefix, key in ((b"image-", image_key), (b"label-", label_key)):
        yield from takewhile(key(1).__gt__, reader.keys(prefix))
        yield from reader.keys(prefix, max(key(count) + b"\0", key(1)))


def raw_labels(reader: Reader, start: int, stop: int) -> list[bytes | None]:
    return list(reader.values(map(label_key, range(start, stop))))
