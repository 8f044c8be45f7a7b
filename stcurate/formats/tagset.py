"""The `<tagset>` XML of SVT and IC03: photos with upright rectangles."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from stcurate.errors import AnnotationError
from stcurate.formats.lines import DOWNLOAD, MalformedError, numbers
from stcurate.formats.records import Record, rectangle
from stcurate.limits import MAX_XML_BYTES


class _Builder(ElementTree.TreeBuilder):
    def doctype(self, *_: object) -> None:
        raise ValueError("it has a DOCTYPE, whose entities could make it of any size")


def read_tagset(file: Path, prefix: str) -> Iterator[Record]:
    if file.stat().st_size > MAX_XML_BYTES:
        raise AnnotationError(f"{file}: over {MAX_XML_BYTES:,} bytes. Is it a label file?")
    try:
        tagset = ElementTree.parse(file, ElementTree.XMLParser(target=_Builder())).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise AnnotationError(f"{file}: not the XML of a tagset: {error}. {DOWNLOAD.if_malformed}") from None
    for image in tagset.iterfind("image"):
        name = image.findtext("imageName", "").strip().replace("\\", "/")
        for number, box in enumerate(image.iter("taggedRectangle"), 1):
            sides = [box.get(side, "") for side in ("x", "y", "width", "height")]
            try:
                polygon = rectangle(*numbers(sides, 4))
            except MalformedError as error:
                raise error.at(f"{file}: {name}, rectangle {number}", ",".join(sides), DOWNLOAD) from None
            yield Record(prefix + name, box.findtext("tag", ""), polygon, str(number))
