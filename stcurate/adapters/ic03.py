"""ICDAR 2003, as a benchmark only: scenes of its training part are in IC13's test set."""

from stcurate.errors import Absent
from stcurate.formats.records import Annotations
from stcurate.formats.tagset import read_tagset
from stcurate.store.folder import Folder


def read(folder: Folder, part: str) -> Annotations:
    for file in folder.files("words.xml"):
        if "train" not in folder.relative(file).lower():
            return Annotations(read_tagset(file, folder.prefix(file.parent)))
    raise Absent("no SceneTrialTest/words.xml")
