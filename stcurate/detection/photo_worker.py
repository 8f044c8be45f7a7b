"""Detection as a pure function from paths to a file: the words of some photos.

Threads decode photos and trace lines a window ahead of the networks, so a GPU does not wait for them.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from stcurate import images
from stcurate.detection import lines
from stcurate.detection.words import Frames, Word, legibility, split_line, to_strip, turned, unread
from stcurate.detection.workers import Model
from stcurate.engine import in_order
from stcurate.images import Pixels
from stcurate.store.containers import MISSING, Files

T = TypeVar("T")
U = TypeVar("U")

_WINDOW = 32  # photos among which a GPU's batches are formed
_SMALLEST = 8  # pixels; a dead link often answers with an image of one
_GUESSED, _CLEAR = 0.5, 0.97  # between these confidences a line is doubtful


class Photo(msgspec.Struct, array_like=True, gc=False):
    image: str
    stamp: int
    fault: str | None
    words: msgspec.Raw  # a list of `Word`, left packed until it is needed


class Shard(NamedTuple):
    root: Path
    upright: bool
    images: list[str]
    detector: Model
    recogniser: Model
    short_side: int
    max_pixels: int
    threads: int
    file: Path  # receives a list of `Photo`


@dataclass
class _Work:
    image: str
    stamp: int
    fault: str | None = None
    size: tuple[int, int] = (0, 0)
    pixels: Pixels | None = None  # what lines are cut from: the photo, or the detector's input if smaller
    view: Pixels | None = None  # the detector's input, and then its map
    readable: list[tuple[lines.Line, Pixels, int]] = field(default_factory=list)
    words: list[Word] = field(default_factory=list)


def run_shard(shard: Shard) -> None:
    from stcurate.detection import models

    detector, recogniser = models.detector(*shard.detector), models.recogniser(*shard.recogniser)
    window = _WINDOW if detector.batch_pixels else 1

    def mapped(works: Iterator[_Work]) -> Iterator[_Work]:
        for batch in _windows(works, window):
            views = [(work, work.view) for work in batch if work.view is not None]
            for (work, _), text_map in zip(views, detector.outputs([view for _, view in views]), strict=True):
                work.view = text_map
            yield from batch

    photos = []
    with ThreadPoolExecutor(shard.threads) as threads:
        loaded = _ahead(threads, partial(_load, shard), shard.images, window)
        for batch in _windows(_ahead(threads, _trace, mapped(loaded), window), window):
            _read(recogniser.frames, batch)
            photos += [
                Photo(work.image, work.stamp, work.fault, msgspec.Raw(msgspec.msgpack.encode(work.words)))
                for work in batch
            ]
    draft = shard.file.with_suffix(f".{os.getpid()}.tmp")
    draft.write_bytes(msgspec.msgpack.encode(photos))
    draft.replace(shard.file)


def _windows(items: Iterator[T], size: int) -> Iterator[list[T]]:
    return iter(lambda: list(islice(items, size)), [])


def _ahead(threads: Executor, function: Callable[[T], U], items: Iterable[T], count: int) -> Iterator[U]:
    return in_order(lambda item: threads.submit(function, item), Future.result, items, count + 1)


def _load(shard: Shard, image: str) -> _Work:
    data, stamp = Files(shard.root).read(image.encode())
    try:
        pixels = images.decode(data, upright=shard.upright).pixels
    except images.UnreadableImageError:
        return _Work(image, stamp, "image_missing" if stamp == MISSING else "image_unreadable")
    height, width, _ = pixels.shape
    if min(width, height) < _SMALLEST:
        return _Work(image, stamp)
    view = lines.resized(pixels, lines.input_size(width, height, shard.short_side, shard.max_pixels))
    return _Work(image, stamp, None, (width, height), min(pixels, view, key=lambda each: each.size), view)


def _trace(work: _Work) -> _Work:
    if work.pixels is not None and work.view is not None:
        for line in lines.find_lines(work.view, work.size):
            if line.stands:
                work.words.append(unread(line))
            else:
                work.readable.append((line, *to_strip(lines.straightened(work.pixels, line, work.size))))
    work.pixels = work.view = None
    return work


def _read(recognise: Callable[[list[Pixels]], list[Frames]], batch: list[_Work]) -> None:
    """The recogniser half reads text that is upside down, so a doubtful line is tried the other way up."""
    found = [(work, *readable) for work in batch for readable in work.readable]
    frames = recognise([strip for _, _, strip, _ in found])
    doubts = {at: sure for at, sure in enumerate(map(legibility, frames)) if _GUESSED < sure < _CLEAR}
    again = map(legibility, recognise([turned(*found[at][2:]) for at in doubts]))
    wrong = {at for at, sure in zip(doubts, again, strict=True) if sure > max(_CLEAR, doubts[at] + 0.02)}
    for at, (work, line, _, width) in enumerate(found):
        for word in split_line(line, width, frames[at]):
            word.upside_down = at in wrong
            work.words.append(word)
