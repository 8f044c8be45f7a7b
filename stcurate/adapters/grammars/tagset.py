"""The `<tagset>` XML of SVT and IC03: photos with upright rectangles."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from stcurate.adapters.base import Record, rectangle
from stcurate.adapters.folder import Folder
from stcurate.adapters.text import numbers
from stcurate.errors import AnnotationError


def read_tagset(folder: Folder, file: Path) -> Iterator[Record]:
    remedy = "Unpack the download again."
    try:
        tagset = ElementTree.parse(file).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise AnnotationError(f"{file}: not valid XML: {error}. {remedy}") from None
    for image in tagset.iter("image"):
        name = image.findtext("imageName", "").strip().replace("\\", "/")
        for number, box in enumerate(image.iter("taggedRectangle"), 1):
            sides = [box.get(side, "") for side in ("x", "y", "width", "height")]
            polygon = rectangle(*numbers(sides, 4, f"{file}: {name}, rectangle {number}", remedy))
            yield Record(folder.prefix(file.parent) + name, box.findtext("tag", ""), polygon, str(number))
