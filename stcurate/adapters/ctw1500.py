"""CTW1500: lines of text in 14-point polygons. Training labels are XML, and test labels are text files."""

from collections.abc import Iterator
from pathlib import Path

from stcurate.adapters.pairing import Parser, Photos, by_stem, outline_parser, paired
from stcurate.errors import Absent
from stcurate.formats.lines import DOWNLOAD, MalformedError, numbers
from stcurate.formats.records import Annotations, Record
from stcurate.formats.xml_file import read_xml
from stcurate.store.folder import Folder

_COORDINATES = 28
_PHOTO_NUMBER = "[0-9][0-9][0-9][0-9]"
_FIRST_RELEASE = "the first release, in text_label_curve, has no transcriptions"


def read(folder: Folder, part: str) -> Annotations:
    photos = Photos(folder, f"{part}_images", f"*{part}*")
    parse: Parser
    if part == "train":
        labels = by_stem(folder, f"{_PHOTO_NUMBER}.xml")
        example, parse = "0001.xml", _training_records
    else:
        found = by_stem(folder, f"000{_PHOTO_NUMBER}.txt", "*test*|*gt_ctw1500*")
        labels = {stem.removeprefix("000"): path for stem, path in found.items()}
        example, parse = "0001001.txt", outline_parser(_test_line)
    if not labels:
        has_first_release = any(folder.holding("*.txt", "*text_label_curve"))
        raise Absent(f"no labels such as {example}" + (f"; {_FIRST_RELEASE}" if has_first_release else ""))
    return Annotations(paired(folder, labels, photos, parse))


def _training_records(file: str, image: str) -> Iterator[Record]:
    for number, box in enumerate(read_xml(Path(file), "a photo's boxes").iter("box"), 1):
        outline = box.findtext("segs", "")
        try:
            polygon = numbers(outline.split(","), _COORDINATES)
        except MalformedError as error:
            raise error.at(f"{file}: box {number}", outline, DOWNLOAD) from None
        yield Record(image, box.findtext("label", ""), polygon, str(number))


def _test_line(line: str) -> Record:
    """Parse the coordinates, then `####` and a text that may hold commas."""
    outline, marker, text = line.partition(",####")
    if not marker:
        raise MalformedError("#### before the text")
    return Record("", text, numbers(outline.split(","), _COORDINATES))
