"""PAGE XML, as Transkribus, eScriptorium and OCR-D write it. Each line of text is a sample."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

from stcurate.formats.label_file import LabelFile
from stcurate.formats.listing import Sidecar, SidecarFormat, Sidecars, Traits, no_text, place
from stcurate.formats.records import Record
from stcurate.formats.shapes import attributes, numbers_in, photo_size


def _read(files: Sequence[LabelFile]) -> Sidecars:
    sidecars = [_sidecar(file) for file in files]
    if not any(record.label for sidecar in sidecars for _, record in sidecar.records):
        raise no_text(files[0].path, "PAGE XML for layout only", "Its TextLine elements need a TextEquiv.")
    return Sidecars(Traits("PAGE XML, line by line"), sidecars)


def _sidecar(file: LabelFile) -> Sidecar:
    [page, *_] = file.xml.iterfind("Page")
    size = photo_size(page.get("imageWidth"), page.get("imageHeight"))
    records = []
    for key, line in enumerate(page.iter("TextLine"), 1):
        words = [_text(word) for word in line.iterfind("Word")]
        text = _text(line) or (" ".join(words) if all(words) else "")
        polygon = _polygon(line, place(file.path, key, "TextLine"))
        records.append((key, Record("", text, polygon, str(key), photo_size=size)))
    file.release()
    return Sidecar(file.path, records, page.get("imageFilename", ""))


def _text(element: Element) -> str:
    """Of several readings, the one with the lowest index is the main one."""

    def index(reading: Element) -> int:
        stated = reading.get("index", "")
        return int(stated) if stated.isdecimal() and len(stated) < 10 else 0

    main = min(element.iterfind("TextEquiv"), key=index, default=None)
    return "" if main is None else (main.findtext("Unicode") or main.findtext("PlainText") or "").strip()


def _polygon(line: Element, where: str) -> list[float]:
    """Before the 2013 schema, each point was an element."""
    coords = line.find("Coords")
    if coords is None:
        return []
    points = [value for point in coords.iterfind("Point") for value in attributes(point, "x, y", where)]
    return points or numbers_in(coords.get("points", ""), where)


FORMAT = SidecarFormat(
    "page", "xml", lambda file: file.xml.tag == "PcGts" and file.xml.find("Page") is not None, _read
)
