"""Occlusion Scene Text: two LMDBs of benchmark crops, each with one character weakly or heavily covered."""

from stcurate.errors import Absent
from stcurate.formats.lmdb_records import read_lmdb
from stcurate.formats.records import Annotations
from stcurate.store.folder import Folder
from stcurate.store.lmdbs import DATA_FILE

_FOLDERS = {"weak": "*weak|wost|*/wost", "heavy": "*heavy|host|*/host"}


def read(folder: Folder, part: str) -> Annotations:
    lmdb = next(folder.holding(DATA_FILE, _FOLDERS[part]), None)
    if lmdb is None:
        raise Absent(f"no {part}/{DATA_FILE}")
    return Annotations(read_lmdb(lmdb, labeled=True), lmdb=lmdb)
