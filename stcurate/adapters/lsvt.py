"""LSVT's fully annotated part. Its weakly labeled photos have the same names, and are never looked at."""

from stcurate.adapters.pairing import Photos
from stcurate.adapters.shared.instances import read_scenes
from stcurate.formats.records import Annotations
from stcurate.store.folder import Folder


def read(folder: Folder, part: str) -> Annotations:
    file = folder.file("train_full_labels.json")
    return Annotations(read_scenes(file, Photos(folder, "train_full_images_0", "*train_full_images*")))
