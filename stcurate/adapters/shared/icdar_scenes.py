"""The scenes of IC13 and IC15: `gt_<photo>.txt`, in folders that are named for their part."""

from stcurate.adapters.pairing import Parser, Photos, Release, label_files, paired
from stcurate.formats.records import Annotations
from stcurate.store.folder import Folder


def read_scenes(folder: Folder, part: str, parse: Parser, named: str = "img_") -> Release:
    labels = label_files(folder, f"gt_{named}*.txt", f"*{part}*", before="gt_")
    photos = Photos(folder, part, f"*{part}*", named=named)
    records = paired(folder, labels, photos, parse, benchmark=part == "test")
    return Release(Annotations(records, "scenes"), bool(photos))
