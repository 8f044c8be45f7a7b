"""A list of images alone, as Pascal VOC and IAM give their splits. The names need no suffix."""

from pathlib import PurePath

import msgspec

from stcurate.formats.label_file import LabelFile
from stcurate.formats.listing import ListFormat, Listing, Row, Traits, is_image
from stcurate.formats.records import Record
from stcurate.formats.separated import names_an_image
from stcurate.store.splits import SPLIT_OF_WORD, split_of_label_file


def _fits_lines(file: LabelFile) -> bool:
    lines = [line.strip() for _, line in file.head if line[0] != "#"]
    if not lines or any(map(names_an_image, lines)):  # those with suffixes are tables of one column
        return False
    if all(map(file.is_image_stem, lines)):
        return True
    is_one_word = (
        len(line.replace(",", " ").replace(";", " ").replace("|", " ").split()) == 1 for line in lines
    )
    return split_of_label_file(PurePath(file.path.name)) is not None and all(is_one_word)


def _read_lines(file: LabelFile) -> Listing:
    rows = ((number, Record(line.strip(), None), None) for number, line in file.lines() if line[0] != "#")
    return Listing(Traits("a list"), rows, labeled=False)


def _lists(file: LabelFile) -> dict[str | None, list[str]]:
    """Return the names in a JSON array, or in an object that maps splits to names or names to splits."""
    try:
        if isinstance(file.json, list):
            return {None: [str(msgspec.json.decode(raw, type=str | int)) for raw in file.json]}
        splits = {key: SPLIT_OF_WORD[key.lower()] for key in file.keys if key.lower() in SPLIT_OF_WORD}
        lists: dict[str | None, list[str]] = {}
        for key, split in splits.items():
            lists.setdefault(split, []).extend(
                map(str, msgspec.json.decode(file.keys[key], type=list[str | int]))
            )
        return lists or _by_stated_split(file)
    except msgspec.DecodeError:
        return {}


def _by_stated_split(file: LabelFile) -> dict[str | None, list[str]]:
    lists: dict[str | None, list[str]] = {}
    for name, raw in file.keys.items():
        split = SPLIT_OF_WORD.get(msgspec.json.decode(raw, type=str).lower())
        if split is None:
            return {}
        lists.setdefault(split, []).append(name)
    return lists if 1 < len(lists) < len(file.keys) else {}  # or else they may be labels


def _fits_json(file: LabelFile) -> bool:
    return any(
        is_image(name) or file.is_image_stem(name) for names in _lists(file).values() for name in names
    )


def _read_json(file: LabelFile) -> Listing:
    named = ((name, split) for split, names in _lists(file).items() for name in names)
    rows: list[Row] = [(number, Record(name, None), split) for number, (name, split) in enumerate(named, 1)]
    return Listing(Traits("a list"), rows, "entry", labeled=False)


LINES = ListFormat("names", "text", _fits_lines, _read_lines)
JSON = ListFormat("names", "json", _fits_json, _read_json)
