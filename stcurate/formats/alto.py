"""ALTO XML, versions 2 to 4. Each line of text is a sample."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

from stcurate.errors import AnnotationError
from stcurate.formats.label_file import LabelFile
from stcurate.formats.listing import Sidecar, SidecarFormat, Sidecars, Traits, no_text, place
from stcurate.formats.records import Record, rectangle
from stcurate.formats.shapes import attributes, numbers_in, photo_size


def _read(files: Sequence[LabelFile]) -> Sidecars:
    sidecars = [_sidecar(file) for file in files]
    if not any(record.label for sidecar in sidecars for _, record in sidecar.records):
        raise no_text(files[0].path, "ALTO for layout only", "Its String elements need a CONTENT.")
    return Sidecars(Traits("ALTO, line by line"), sidecars)


def _sidecar(file: LabelFile) -> Sidecar:
    unit = file.xml.findtext("Description/MeasurementUnit", "pixel").strip()
    if unit != "pixel":
        raise AnnotationError(
            f"{file.path}: its outlines are in {unit[:20]}, not in pixels. Export it in pixels."
        )
    pages = file.xml.findall("Layout/Page")
    if len(pages) > 1:
        raise AnnotationError(f"{file.path}: {len(pages)} pages in one file. Export a file for each page.")
    records = []
    for page in pages:
        size = photo_size(page.get("WIDTH"), page.get("HEIGHT"))
        for key, line in enumerate(page.iter("TextLine"), 1):
            polygon = _polygon(line, place(file.path, key, "TextLine"))
            records.append((key, Record("", _text(line), polygon, str(key), photo_size=size)))
    written = file.xml.findtext("Description/sourceImageInformation/fileName", "").strip()
    file.release()
    return Sidecar(file.path, records, written)


def _text(line: Element) -> str:
    """Join a line's words. Where the line marks its spaces with SP, there are no others."""
    joint = " " if line.find("SP") is None else ""
    pieces = [
        " " if piece.tag == "SP" else piece.get("CONTENT", "")
        for piece in line
        if piece.tag in ("String", "SP")
    ]
    hyphens = "".join(hyphen.get("CONTENT", "") for hyphen in line.iterfind("HYP"))
    return joint.join(pieces).strip() + hyphens


def _polygon(line: Element, where: str) -> list[float]:
    outline = line.find("Shape/Polygon")
    if outline is not None and outline.get("POINTS"):
        return numbers_in(outline.get("POINTS", ""), where)
    return rectangle(*attributes(line, "HPOS, VPOS, WIDTH, HEIGHT", where)) if line.get("HPOS") else []


FORMAT = SidecarFormat("alto", "xml", lambda file: file.xml.tag == "alto", _read)
