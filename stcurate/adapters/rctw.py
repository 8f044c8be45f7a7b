"""RCTW-17: `image_<n>.txt`, with lines of four corners, a `difficult` flag and a quoted text."""

from stcurate.adapters.pairing import Photos, label_files, outline_parser, paired
from stcurate.formats import quads
from stcurate.formats.records import Annotations
from stcurate.store.folder import Folder


def read(folder: Folder, part: str) -> Annotations:
    labels = label_files(folder, "image_*.txt")
    photos = Photos(folder, "train_images", named="image_")
    return Annotations(paired(folder, labels, photos, outline_parser(quads.with_flag)))
