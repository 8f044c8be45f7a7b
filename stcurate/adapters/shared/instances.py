"""The JSON of ArT and LSVT: an object from each image's stem to its list of instances."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from stcurate.adapters.pairing import Photos, malformed
from stcurate.formats.json_file import entry, read_json
from stcurate.formats.records import Record


class _Instance(msgspec.Struct, gc=False):
    transcription: str | None
    points: list[list[float]]
    illegibility: bool = False


def _entries(file: Path, photos: Photos) -> Iterator[tuple[str, list[_Instance]]]:
    for stem, raw in read_json(file, dict[str, msgspec.Raw]).items():
        yield photos.path(stem), entry(raw, list[_Instance], file, stem)


def read_scenes(file: Path, photos: Photos) -> Iterator[Record]:
    for image, instances in _entries(file, photos):
        for number, word in enumerate(instances, 1):
            polygon = [value for point in word.points for value in point]
            yield Record(image, word.transcription or "", polygon, str(number), word.illegibility)
    yield from photos.unlabeled()


def read_crops(file: Path, crops: Photos) -> Iterator[Record]:
    """Yield a record for each crop. A crop is used whole, so it must have exactly one instance."""
    for image, words in _entries(file, crops):
        if len(words) == 1:
            yield Record(image, words[0].transcription or "", illegible=words[0].illegibility)
        else:
            yield malformed(image, "")
    yield from crops.unlabeled()
