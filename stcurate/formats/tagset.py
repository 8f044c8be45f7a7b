"""The `<tagset>` XML of ICDAR 2003 and SVT, with upright rectangles, and ICDAR 2003's lists of crops."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from stcurate.formats.label_file import LabelFile
from stcurate.formats.lines import DOWNLOAD, MalformedError, Origin, numbers
from stcurate.formats.listing import OWN, ListFormat, Listing, Traits, no_text
from stcurate.formats.records import Record, rectangle
from stcurate.formats.xml_file import read_xml


def read_tagset(file: Path, prefix: str) -> Iterator[Record]:
    """Read the file of a public source. `prefix` goes before each image's name."""
    return _words(read_xml(file, "a tagset"), file, prefix, DOWNLOAD)


def _words(tagset: Element, file: Path, prefix: str, origin: Origin) -> Iterator[Record]:
    for image in tagset.iterfind("image"):
        name = image.findtext("imageName", "").strip().replace("\\", "/")
        for number, box in enumerate(image.iter("taggedRectangle"), 1):
            sides = [box.get(side, "") for side in ("x", "y", "width", "height")]
            try:
                polygon = rectangle(*numbers(sides, 4))
            except MalformedError as error:
                raise error.at(f"{file}: {name}, rectangle {number}", ",".join(sides), origin) from None
            yield Record(prefix + name, box.findtext("tag", ""), polygon, str(number))


def _fits(file: LabelFile) -> bool:
    return file.xml.tag == "tagset" or (
        file.xml.tag == "imagelist" and file.xml.find("image[@file]") is not None
    )


def _read(file: LabelFile) -> Listing:
    if file.xml.tag == "tagset":
        records = list(_words(file.xml, file.path, "", OWN))
    else:
        records = [
            Record(image.get("file", ""), image.get("tag", "")) for image in file.xml.iterfind("image")
        ]
    if not any(record.label for record in records):
        raise no_text(file.path, "ICDAR 2003 XML for detection only", "Use words.xml, which has the tags.")
    rows = [(number, record, None) for number, record in enumerate(records, 1)]
    return Listing(Traits("ICDAR 2003 XML"), rows, "word")


FORMAT = ListFormat("icdar2003", "xml", _fits, _read)
