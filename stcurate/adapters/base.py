"""What an adapter is, and how one is found.

An adapter is the module `stcurate.adapters.<source>`, with `read(folder, part) -> Annotations`. It finds
its label files at once, raising `Absent` if they are not there, and parses them only when iterated. It
never filters and never opens an image.
"""

from collections.abc import Iterable, Iterator
from importlib import import_module
from itertools import chain, islice
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import msgspec

from stcurate.errors import Absent
from stcurate.formats.records import Annotations, Record
from stcurate.store.containers import MISSING, Container, Images
from stcurate.store.folder import Folder

__all__ = ["Absent", "Annotations", "Record", "adapter_of", "look_for_images", "place_of_images", "read_part"]

_BATCH = 1024  # annotations whose images are looked for at a time


class ImageSearch(NamedTuple):
    looked_for: int
    found: int
    records: Iterator[Record]  # all of them, with those that the search has read put back


def adapter_of(source: str) -> ModuleType:
    return import_module(f"stcurate.adapters.{source}")


def read_part(folder: Folder, source: str, part: str) -> Annotations:
    annotations: Annotations = adapter_of(source).read(folder, part)
    return annotations


def place_of_images(folder: Folder, annotations: Annotations) -> tuple[Path, Container]:
    """Return the root that the records' images are named from, and what kind of container it is."""
    return (annotations.lmdb, "lmdb") if annotations.lmdb else (folder.root, "files")


def look_for_images(records: Iterable[Record], images: Images) -> ImageSearch:
    """Look for a part's images, a batch at a time, until a batch has one that exists."""
    unread = iter(records)
    batches: list[bytes] = []  # packed, since a part with no images is read to its end
    looked_for = found = 0
    while not found and (batch := list(islice(unread, _BATCH))):
        batches.append(msgspec.msgpack.encode(batch))
        names = {record.image for record in batch}
        looked_for += len(names)
        found = sum(images.stamp(name.encode()) != MISSING for name in names)
    read = chain.from_iterable(map(msgspec.msgpack.Decoder(list[Record]).decode, batches))
    return ImageSearch(looked_for, found, chain(read, unread))
