"""RCTW-17: `image_<n>.txt`, with lines of four corners, a `difficult` flag and a quoted text."""

from stcurate.adapters.grammars import quads
from stcurate.adapters.pairing import Photos, label_files, paired
from stcurate.formats.records import Annotations
from stcurate.store.folder import Folder


def read(folder: Folder, part: str) -> Annotations:
    labels = label_files(folder, "image_*.txt")
    photos = Photos(folder, "train_images", named="image_")
    return Annotations(paired(folder, labels, photos, quads.parser(quads.with_flag)))
