"""Street View Text: `train.xml` and `test.xml`, with the photos of both in `img/`."""

from stcurate.adapters.grammars.tagset import read_tagset
from stcurate.formats.records import Annotations
from stcurate.store.folder import Folder


def read(folder: Folder, part: str) -> Annotations:
    return Annotations(read_tagset(folder, folder.file(f"{part}.xml")))
