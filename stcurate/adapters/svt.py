"""Street View Text: `train.xml` and `test.xml`, with the photos of both in `img/`."""

from stcurate.adapters.base import Annotations
from stcurate.adapters.folder import Folder
from stcurate.adapters.grammars.tagset import read_tagset


def read(folder: Folder, part: str) -> Annotations:
    return Annotations(read_tagset(folder, folder.file(f"{part}.xml")))
