"""ArT: the word crops of its task 2, or else its scenes."""

from stcurate.adapters.pairing import Photos, Release, preferred
from stcurate.adapters.shared.instances import read_crops, read_scenes
from stcurate.formats.records import Annotations
from stcurate.store.folder import Folder


def read(folder: Folder, part: str) -> Annotations:
    return preferred(folder, part, _words, _scenes)


def _words(folder: Folder, part: str) -> Release:
    file = folder.file("train_task2_labels.json")
    crops = Photos(folder, "train_task2_images", "*train_task2_images*")
    return Release(Annotations(read_crops(file, crops), "task 2 word crops"), bool(crops))


def _scenes(folder: Folder, part: str) -> Release:
    file = folder.file("train_labels.json")
    photos = Photos(folder, "train_images", "*train_images*")
    return Release(Annotations(read_scenes(file, photos), "scenes"), bool(photos))
