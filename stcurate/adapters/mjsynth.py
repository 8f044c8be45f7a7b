"""MJSynth: lists of `./2697/6/466_MONIKER_49537.jpg 49537`. Only the file name keeps a word's case."""

from collections.abc import Iterator
from pathlib import Path

from stcurate.errors import AnnotationError
from stcurate.formats.lines import numbered_lines
from stcurate.formats.records import Annotations, Record
from stcurate.store.folder import Folder


def read(folder: Folder, part: str) -> Annotations:
    file = folder.file(f"annotation_{part}.txt")
    return Annotations(_records(file, folder.prefix(file.parent)))


def _records(file: Path, prefix: str) -> Iterator[Record]:
    for number, line in numbered_lines(file):
        path = line.split(None, 1)[0].removeprefix("./")
        fields = path.rpartition("/")[2].split("_")
        if len(fields) != 3 or not path.endswith(".jpg"):
            raise AnnotationError(
                f"{file}:{number}: expected ./1/2/3_word_4.jpg but found {line[:80]!r}. "
                "Unpack the download again."
            )
        yield Record(prefix + path, fields[1])
