"""TextVQA, as unlabeled photos: `train_images/` (train and val) and `test_images/`.

Its JSON files are not needed. Where they are on disk, a photo that they list and that is absent is noticed.
"""

from collections.abc import Iterator
from pathlib import Path, PurePath

import msgspec

from stcurate.errors import Absent
from stcurate.formats.json_file import read_json
from stcurate.formats.records import Annotations, Record
from stcurate.store.folder import Folder

_LISTINGS = {"train_images": "TextVQA_*_train.json|TextVQA_*_val.json", "test_images": "TextVQA_*_test.json"}


class _Question(msgspec.Struct, gc=False):
    image_id: str


class _Questions(msgspec.Struct):
    data: list[_Question]


def read(folder: Folder, part: str) -> Annotations:
    places = {name: next(folder.holding("*.jpg", f"{name}|*/{name}"), None) for name in _LISTINGS}
    found = {name: place for name, place in places.items() if place}
    if not found:  # enough for a dry run
        found = {
            name: folder.root / name for name, listings in _LISTINGS.items() if folder.optional(listings)
        }
    if not found:
        raise Absent("no photos in train_images or test_images")
    return Annotations(_records(folder, found), " and ".join(found))


def _records(folder: Folder, places: dict[str, Path]) -> Iterator[Record]:
    for name, place in places.items():
        listed = (read_json(file, _Questions).data for file in folder.files(_LISTINGS[name]))
        files = {question.image_id: f"{question.image_id}.jpg" for data in listed for question in data}
        files |= {PurePath(file).stem: file for file in folder.names(place, "*.jpg")}
        prefix = folder.prefix(place)
        yield from (Record(prefix + files[key], None, photo=f"openimages/{key}") for key in sorted(files))
