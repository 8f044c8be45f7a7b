"""The word crops of IC13 and IC15: `word_1.png, "label"`, beside a flat folder of images."""

from collections.abc import Iterator
from pathlib import Path

from stcurate.adapters.pairing import Release, without_labels
from stcurate.errors import Absent, AnnotationError
from stcurate.formats.icdar_words import word
from stcurate.formats.lines import Origin, numbered_lines, parsed_lines
from stcurate.formats.records import Annotations, Record
from stcurate.store.folder import Folder, natural

_DOWNLOAD = Origin("Use the labels of the word-recognition task as they were downloaded.")

_IC13_TEST = 1095  # crops


def read_words(folder: Folder, part: str, test_labels: str) -> Release:
    """Both parts name their files alike, so only the folder tells a test crop from a training crop."""
    holders = list(folder.holding("word_*.png"))
    train = next((f for f in folder.files("gt.txt") if "test" not in folder.relative(f).lower()), None)
    if part == "train":
        if train is None:
            raise Absent("no gt.txt")
        _refuse_mixed(folder, train, folder.optional(test_labels))
        below = (at for at in holders if at.is_relative_to(train.parent) and _named(folder, at) != "test")
        images = next(below, train.parent)
        return Release(Annotations(_counted(folder, train, images), "word crops"), images in holders)
    labels = folder.file(test_labels)
    unclaimed = [at for at in holders if not _named(folder, at) and not (train and train.parent == at)]
    images = [*(at for at in holders if _named(folder, at) == "test"), *unclaimed, folder.root / "test"][0]
    return Release(Annotations(_records(labels, folder.prefix(images)), "word crops"), images in holders)


def _named(folder: Folder, at: Path) -> str | None:
    return next((part for part in ("test", "train") if part in folder.relative(at).lower()), None)


def _refuse_mixed(folder: Folder, train: Path, test: Path | None) -> None:
    def lines(file: Path) -> int:
        return sum(1 for _ in numbered_lines(file))

    corners = train.with_name("coords.txt")
    words, crops = lines(train), len(folder.names(train.parent, "word_*.png"))
    # IC15's test part is the smaller one and has a coords.txt too; IC13's is the larger one.
    if (corners.exists() and 0 < lines(corners) < words) or words < crops == (
        lines(test) if test else _IC13_TEST
    ):
        raise AnnotationError(
            f"{train.parent}: the test crops were unpacked over the training crops, whose names they share. "
            "Unpack each archive into a folder of its own."
        )


def _counted(folder: Folder, file: Path, images: Path) -> Iterator[Record]:
    """The records, then a row for each crop that they leave out."""
    prefix = folder.prefix(images)
    bare = {prefix + name for name in folder.names(images, "word_*.png") if name.isascii()}
    for record in _records(file, prefix):
        bare.discard(record.image)
        yield record
    yield from map(without_labels, sorted(bare, key=natural))


def _records(file: Path, prefix: str) -> Iterator[Record]:
    for _, record in parsed_lines(file, word, _DOWNLOAD):
        record.image = prefix + record.image
        yield record
