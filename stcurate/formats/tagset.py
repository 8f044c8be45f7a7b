"""The `<tagset>` XML of SVT and IC03: photos with upright rectangles."""

from collections.abc import Iterator
from pathlib import Path

from stcurate.formats.lines import DOWNLOAD, MalformedError, numbers
from stcurate.formats.records import Record, rectangle
from stcurate.formats.xml_file import read_xml


def read_tagset(file: Path, prefix: str) -> Iterator[Record]:
    for image in read_xml(file, "a tagset").iterfind("image"):
        name = image.findtext("imageName", "").strip().replace("\\", "/")
        for number, box in enumerate(image.iter("taggedRectangle"), 1):
            sides = [box.get(side, "") for side in ("x", "y", "width", "height")]
            try:
                polygon = rectangle(*numbers(sides, 4))
            except MalformedError as error:
                raise error.at(f"{file}: {name}, rectangle {number}", ",".join(sides), DOWNLOAD) from None
            yield Record(prefix + name, box.findtext("tag", ""), polygon, str(number))
