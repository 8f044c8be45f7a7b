"""WordArt: word crops, listed in lines such as `test_image\\2097.png INDIE`."""

import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

from stcurate.adapters.pairing import Photos
from stcurate.formats.lines import MalformedError, parsed_lines
from stcurate.formats.records import Annotations, Record
from stcurate.store.folder import Folder

_LINE = re.compile(r"(.+?\.(?:png|jpe?g))(?:[ \t](.*))?", re.IGNORECASE)


def read(folder: Folder, part: str) -> Annotations:
    file = folder.file(f"{part}_label.txt|{part}.txt")
    return Annotations(_records(file, Photos(folder, f"{part}_image", f"*{part}_image*"), part))


def _records(file: Path, crops: Photos, part: str) -> Iterator[Record]:
    for _, (path, label) in parsed_lines(file, _path_and_label):
        yield Record(crops.path(path.stem, path.suffix), label)
    if part == "train":  # a benchmark that has lost labels stops the build instead
        yield from crops.unlabeled()


def _path_and_label(line: str) -> tuple[PureWindowsPath, str]:
    if not (fields := _LINE.fullmatch(line.strip())):
        raise MalformedError("an image's path, a space and its label")
    return PureWindowsPath(fields[1]), fields[2] or ""
