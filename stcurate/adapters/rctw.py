"""RCTW-17: `image_<n>.txt`, with lines of four corners, a `difficult` flag and a quoted text."""

from collections.abc import Iterator

from stcurate.adapters.base import Annotations, Record
from stcurate.adapters.folder import Folder
from stcurate.adapters.grammars.quads import REMEDY, read_quads
from stcurate.adapters.pairing import Photos, label_files, paired
from stcurate.errors import AnnotationError


def read(folder: Folder, part: str) -> Annotations:
    labels = label_files(folder, "image_*.txt")
    photos = Photos(folder, "train_images", named="image_")
    return Annotations(paired(folder, labels, photos, _records))


def _records(file: str, image: str) -> Iterator[Record]:
    for number, corners, (flag, quoted) in read_quads(file, "difficult", '"text"'):
        first, last = quoted.find('"'), quoted.rfind('"')  # inner quotes are not escaped
        if first == last or flag.strip() not in ("0", "1"):
            raise AnnotationError(f'{file}:{number}: expected 0 or 1, then "text" in quotes. {REMEDY}')
        yield Record(image, quoted[first + 1 : last], corners, str(number), flag.strip() == "1")
