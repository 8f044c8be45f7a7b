"""Detection as a pure function from paths to a file: the words of some photos.

Threads decode photos and trace lines a window ahead of the networks, so a GPU does not wait for them.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from stcurate import images
from stcurate.detection import regions, text_lines
from stcurate.detection.words import Word, line_confidence, split_line, unread_word
from stcurate.engine import in_order
from stcurate.images import Pixels
from stcurate.networks.strips import Frames, to_strip, upside_down
from stcurate.networks.workers import NetworkSpec
from stcurate.store.containers import MISSING, Files
from stcurate.store.files import write_bytes

T = TypeVar("T")
U = TypeVar("U")

# Photos that go through each step together: a GPU's batches are formed among them, and a CPU keeps one
# network's weights in its cache.
_GPU_WINDOW, _CPU_WINDOW = 32, 8
_MIN_SIDE = 8  # pixels; a dead link often answers with an image of one
# Between these two confidences a line is doubtful, and is also read upside down.
_GUESSED, _CLEAR = 0.5, 0.97
_UPSIDE_DOWN_MARGIN = 0.02  # by which that reading must be the more confident


class PhotoWords(msgspec.Struct, array_like=True, gc=False):
    image: str
    stamp: int
    fault: str | None
    words: msgspec.Raw  # a list of `Word`, left packed until it is needed


class PhotoShard(NamedTuple):
    root: Path
    upright: bool
    images: list[str]
    detector: NetworkSpec
    recogniser: NetworkSpec
    short_side: int
    max_pixels: int
    whole_photo: bool
    int8: bool
    threads: int
    file: Path  # receives a list of `PhotoWords`


class _CutLine(NamedTuple):
    line: text_lines.Line
    strip: Pixels
    width: int  # of the line in its strip


@dataclass
class _PhotoInProgress:
    image: str
    stamp: int
    fault: str | None = None
    size: tuple[int, int] = (0, 0)
    pixels: Pixels | None = None  # what lines are cut from: the photo, or the detector's input if smaller
    detector_input: Pixels | None = None
    text_map: Pixels | None = None
    cut_lines: list[_CutLine] = field(default_factory=list)
    words: list[Word] = field(default_factory=list)


def detect_shard(shard: PhotoShard) -> None:
    from stcurate.networks.pretrained import load_detector, load_recogniser

    detector, recogniser = load_detector(shard.detector, shard.int8), load_recogniser(shard.recogniser)
    window = _GPU_WINDOW if detector.gpu else _CPU_WINDOW

    def with_maps(photos: Iterator[_PhotoInProgress]) -> Iterator[_PhotoInProgress]:
        for batch in _batches(photos, window):
            inputs = [photo.detector_input for photo in batch if photo.detector_input is not None]
            usable = [photo for photo in batch if photo.detector_input is not None]
            if shard.whole_photo or detector.gpu:  # whole photos make better batches than mosaics
                text_maps = detector.text_maps(inputs)
            else:
                text_maps = regions.text_maps(detector, inputs)
            for photo, text_map in zip(usable, text_maps, strict=True):
                photo.detector_input, photo.text_map = None, text_map
            yield from batch

    results = []
    with ThreadPoolExecutor(shard.threads) as threads:
        decoded = _ahead(threads, partial(_decode, shard), shard.images, window)
        for batch in _batches(_ahead(threads, _cut_lines, with_maps(decoded), window), window):
            _read_lines(recogniser.frames, batch)
            results += [
                PhotoWords(
                    photo.image, photo.stamp, photo.fault, msgspec.Raw(msgspec.msgpack.encode(photo.words))
                )
                for photo in batch
            ]
    write_bytes(shard.file, msgspec.msgpack.encode(results), durable=False)


def _batches(items: Iterator[T], size: int) -> Iterator[list[T]]:
    while batch := list(islice(items, size)):
        yield batch


def _ahead(threads: Executor, function: Callable[[T], U], items: Iterable[T], count: int) -> Iterator[U]:
    """Map `function` over `items` in threads, at most `count` items ahead of the consumer."""
    return in_order(lambda item: threads.submit(function, item), Future.result, items, count + 1)


def _decode(shard: PhotoShard, image: str) -> _PhotoInProgress:
    data, stamp = Files(shard.root).read(image.encode())
    try:
        pixels = images.decode(data, upright=shard.upright).pixels
    except images.UnreadableImageError:
        return _PhotoInProgress(image, stamp, "image_missing" if stamp == MISSING else "image_unreadable")
    height, width, _ = pixels.shape
    if min(width, height) < _MIN_SIDE:
        return _PhotoInProgress(image, stamp)
    resized = text_lines.resized(
        pixels, text_lines.input_size(width, height, shard.short_side, shard.max_pixels)
    )
    smaller = resized if resized.size < pixels.size else pixels
    return _PhotoInProgress(image, stamp, size=(width, height), pixels=smaller, detector_input=resized)


def _cut_lines(photo: _PhotoInProgress) -> _PhotoInProgress:
    if photo.pixels is not None and photo.text_map is not None:
        for line in text_lines.find_lines(photo.text_map, photo.size):
            if line.is_vertical:
                photo.words.append(unread_word(line))
            else:
                strip, width = to_strip(text_lines.straightened(photo.pixels, line, photo.size))
                photo.cut_lines.append(_CutLine(line, strip, width))
    photo.pixels = photo.text_map = None
    return photo


def _read_lines(recognise: Callable[[list[Pixels]], list[Frames]], batch: list[_PhotoInProgress]) -> None:
    """Read each photo's lines, and add their words to it."""
    cut_lines = [(photo, cut) for photo in batch for cut in photo.cut_lines]
    frames = recognise([cut.strip for _, cut in cut_lines])

    # The recogniser half reads text that is upside down, so a doubtful line is tried the other way up.
    confidences = [line_confidence(each) for each in frames]
    doubtful = {at: cut for at, (_, cut) in enumerate(cut_lines) if _GUESSED < confidences[at] < _CLEAR}
    turned_frames = recognise([upside_down(cut.strip, cut.width) for cut in doubtful.values()])
    turned = dict(zip(doubtful, map(line_confidence, turned_frames), strict=True))

    for at, (photo, cut) in enumerate(cut_lines):
        is_upside_down = turned.get(at, 0) > max(_CLEAR, confidences[at] + _UPSIDE_DOWN_MARGIN)
        for word in split_line(cut.line, cut.width, frames[at]):
            word.upside_down = is_upside_down
            photo.words.append(word)
