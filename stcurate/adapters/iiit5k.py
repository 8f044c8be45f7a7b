"""IIIT5K: word crops listed in MATLAB files. Long and Yao's labels are used where they are on disk."""

from collections.abc import Iterator
from pathlib import Path

from stcurate.adapters.shared import long_yao
from stcurate.errors import AnnotationError
from stcurate.formats.matlab import read_mat
from stcurate.formats.records import Annotations, Record
from stcurate.store.folder import Folder


def read(folder: Folder, part: str) -> Annotations:
    labels = long_yao.label_folder(folder, f"iiit5k_{part}")
    # Long and Yao number their labels in the order of the CharBound file.
    plain = folder.optional(f"{part}data.mat")
    if plain and not labels and not folder.optional(f"{part}CharBound.mat"):
        return Annotations(_records(folder, plain, f"{part}data", "GroundTruth", None), "official labels")
    records = _records(folder, folder.file(f"{part}CharBound.mat"), f"{part}CharBound", "chars", labels)
    return Annotations(records, long_yao.RELEASE if labels else "official labels")


def _records(folder: Folder, file: Path, variable: str, field: str, labels: Path | None) -> Iterator[Record]:
    (table,) = read_mat(file, variable)
    try:
        entries = [("".join(entry["ImgName"]), "".join(entry[field])) for entry in table.ravel()]
    except (IndexError, TypeError, ValueError):
        raise AnnotationError(f"{file}: expected ImgName and {field} as text. Download it again.") from None
    prefix = folder.prefix(file.parent)
    for number, (name, label) in enumerate(entries, 1):
        # `train/1009_2.png` is the second word of photo 1009. The official splits share photos, and stay so.
        photo = f"iiit5k/{name.rpartition('_')[0] or name}"
        yield Record(prefix + name, long_yao.read_label(labels, number) if labels else label, photo=photo)
