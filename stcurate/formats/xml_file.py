"""XML label files."""

from pathlib import Path
from xml.etree import ElementTree

from stcurate.errors import AnnotationError
from stcurate.formats.lines import DOWNLOAD, Origin
from stcurate.limits import MAX_XML_BYTES


class _Builder(ElementTree.TreeBuilder):
    def doctype(self, *_: object) -> None:
        raise ValueError("it has a DOCTYPE, whose entities could make it of any size")


def read_xml(file: Path, kind: str, origin: Origin = DOWNLOAD) -> ElementTree.Element:
    """Return the root element. `kind` is what the file should hold, as in "a tagset"."""
    if file.stat().st_size > MAX_XML_BYTES:
        raise AnnotationError(f"{file}: over {MAX_XML_BYTES:,} bytes. Is it a label file?")
    try:
        return ElementTree.parse(file, ElementTree.XMLParser(target=_Builder())).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise AnnotationError(f"{file}: not the XML of {kind}: {error}. {origin.if_malformed}") from None
