"""Street View Text: `train.xml` and `test.xml`, with the photos of both in `img/`."""

from stcurate.formats.records import Annotations
from stcurate.formats.tagset import read_tagset
from stcurate.store.folder import Folder


def read(folder: Folder, part: str) -> Annotations:
    file = folder.file(f"{part}.xml")
    return Annotations(read_tagset(file, folder.prefix(file.parent)))
