"""ST-VQA, as unlabeled photos: a folder for each of the datasets that it draws on."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from stcurate.errors import Absent
from stcurate.formats.records import Annotations, Record
from stcurate.store.folder import Folder

_PHOTOS = "*.jpg|*.jpeg|*.png"
_USED = {"iiit_text", "imagenet", "visualgenome", "vizwiz"}
_BORROWED = {"icdar", "coco-text"}  # IC13, IC15 and COCO, test scenes among them


def read(folder: Folder, part: str) -> Annotations:
    if not any(_USED & set(folder.relative(place).lower().split("/")) for place in folder.holding(_PHOTOS)):
        raise Absent("no photos in IIIT_text, imageNet, VisualGenome or vizwiz")
    return Annotations(_records(folder))


def _records(folder: Folder) -> Iterator[Record]:
    for image in sorted(map(folder.relative, folder.files(_PHOTOS))):
        path = PurePosixPath(image)
        folders = {name.lower() for name in path.parent.parts}
        datasets = (folders & _BORROWED) or (folders & _USED)
        origin = min(datasets, default="")
        photo = f"coco/{path.stem}" if path.stem.startswith("COCO_") else f"stvqa/{origin}/{path.name}"
        yield Record(image, None, photo=photo, reason=None if origin in _USED else "borrowed_photo")
