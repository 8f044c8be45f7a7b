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

_IC13_TEST_CROPS = 1095


def read_words(folder: Folder, part: str, test_labels: str) -> Release:
    """Read a part's crops. Both parts name their files alike, so only the folder tells them apart."""
    crop_folders = list(folder.holding("word_*.png"))
    train_labels = next((f for f in folder.files("gt.txt") if "test" not in folder.relative(f).lower()), None)
    if part == "train":
        if train_labels is None:
            raise Absent("no gt.txt")
        _refuse_mixed(folder, train_labels, folder.optional(test_labels))
        images = _training_folder(folder, crop_folders, train_labels)
        records = _with_unlabeled(folder, train_labels, images)
    else:
        images = _test_folder(folder, crop_folders, train_labels)
        records = _records(folder.file(test_labels), folder.prefix(images))
    return Release(Annotations(records, "word crops"), images in crop_folders)


def _training_folder(folder: Folder, crop_folders: list[Path], train_labels: Path) -> Path:
    for at in crop_folders:
        if at.is_relative_to(train_labels.parent) and _part_in_name(folder, at) != "test":
            return at
    return train_labels.parent


def _test_folder(folder: Folder, crop_folders: list[Path], train_labels: Path | None) -> Path:
    """Return the folder that is named for the test part, or else one that the training part does not own."""
    for at in crop_folders:
        if _part_in_name(folder, at) == "test":
            return at
    for at in crop_folders:
        if not _part_in_name(folder, at) and not (train_labels and train_labels.parent == at):
            return at
    return folder.root / "test"


def _part_in_name(folder: Folder, at: Path) -> str | None:
    return next((part for part in ("test", "train") if part in folder.relative(at).lower()), None)


def _refuse_mixed(folder: Folder, train_labels: Path, test_labels: Path | None) -> None:
    labels = _count_lines(train_labels)
    crops = len(folder.names(train_labels.parent, "word_*.png"))
    # IC15's test part is the smaller one, and its coords.txt replaces that of the training part.
    coords = train_labels.with_name("coords.txt")
    has_test_coords = coords.exists() and 0 < _count_lines(coords) < labels
    # IC13's test part is the larger one, and leaves its own number of crops.
    test_crops = _count_lines(test_labels) if test_labels else _IC13_TEST_CROPS
    if has_test_coords or labels < crops == test_crops:
        raise AnnotationError(
            f"{train_labels.parent}: the test crops were unpacked over the training crops, whose names they "
            "share. Unpack each archive into a folder of its own."
        )


def _count_lines(file: Path) -> int:
    return sum(1 for _ in numbered_lines(file))


def _with_unlabeled(folder: Folder, file: Path, images: Path) -> Iterator[Record]:
    """Yield the records, then a row for each crop that they leave out."""
    prefix = folder.prefix(images)
    unlabeled = {prefix + name for name in folder.names(images, "word_*.png") if name.isascii()}
    for record in _records(file, prefix):
        unlabeled.discard(record.image)
        yield record
    yield from map(without_labels, sorted(unlabeled, key=natural))


def _records(file: Path, prefix: str) -> Iterator[Record]:
    for _, record in parsed_lines(file, word, _DOWNLOAD):
        record.image = prefix + record.image
        yield record
