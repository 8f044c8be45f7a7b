"""CVAT's XML 1.1, for images or for video, with the text in an attribute of each shape."""

from collections.abc import Iterator
from pathlib import PurePath
from xml.etree.ElementTree import Element

from stcurate.formats.label_file import LabelFile
from stcurate.formats.listing import ICDAR_MARK, ListFormat, Listing, Row, Traits, place
from stcurate.formats.records import Record, rectangle
from stcurate.formats.shapes import attributes, between, numbers_in, photo_size, turned
from stcurate.formats.text_fields import choose_text_field
from stcurate.store.splits import stated_split

_WHAT = "CVAT XML"
_CLASS = "label"


def _fits(file: LabelFile) -> bool:
    root = file.xml
    return root.tag == "annotations" and (root.find("image") is not None or root.find("track") is not None)


def _read(file: LabelFile) -> Listing:
    used = (one.get("name", "") for one in file.xml.iterfind("*/*/attribute[@name]"))
    declared = file.xml.iterfind("meta//attribute[input_type='text']")
    typed = [one.findtext("name", "") for one in declared]
    field = choose_text_field(
        list(dict.fromkeys(used)), file.spec.text_field, file.path, _WHAT, _CLASS, typed=typed
    )
    return Listing(Traits(f"{_WHAT}, with the text in '{field}'", ICDAR_MARK), _rows(file, field), "shape")


def _rows(file: LabelFile, field: str) -> Iterator[Row]:
    of_task = file.xml.findtext("meta/task/subset") or file.xml.findtext("meta/job/subset") or ""
    for number, (holder, shape, name) in enumerate(_shapes(file), 1):
        texts = {one.get("name"): one.text or "" for one in shape.iterfind("attribute")}
        text = texts.get(field, shape.get(_CLASS, holder.get(_CLASS, "")) if field == _CLASS else None)
        if shape.tag == "tag" and text is None:
            continue  # a remark on the whole image
        record = Record(name, text or "")
        if shape.tag != "tag":
            record.polygon = _polygon(shape, place(file.path, number, "shape"))
            record.photo_size = photo_size(holder.get("width"), holder.get("height"))
        yield number, record, stated_split(PurePath(holder.get("subset", of_task)))


def _shapes(file: LabelFile) -> Iterator[tuple[Element, Element, str]]:
    """Yield each shape with the image or track that holds it, and the name of its image."""
    for holder in (*file.xml.iterfind("image"), *file.xml.iterfind("track")):
        subset = f"images/{holder.get('subset')}/"  # where a project's export has its images
        folder = subset if holder.get("subset") and (file.path.parent / subset).is_dir() else ""
        for shape in holder:
            if holder.tag == "image":
                yield holder, shape, folder + holder.get("name", "")
            elif shape.get("outside") != "1":
                yield holder, shape, f"{folder}frame_{shape.get('frame', ''):0>6}"


def _polygon(shape: Element, where: str) -> list[float]:
    """Boxes and ellipses turn about their centres. Lines and points enclose nothing."""
    if shape.tag == "polygon":
        return numbers_in(shape.get("points", ""), where)
    if shape.tag == "mask":
        return rectangle(*attributes(shape, "left, top, width, height", where))
    if shape.tag == "box":
        box = between(*attributes(shape, "xtl, ytl, xbr, ybr", where))
    elif shape.tag == "ellipse":
        x, y, across, down = attributes(shape, "cx, cy, rx, ry", where)
        box = between(x - across, y - down, x + across, y + down)
    else:
        return []
    return turned(box, attributes(shape, "rotation", where)[0]) if shape.get("rotation") else box


FORMAT = ListFormat("cvat", "xml", _fits, _read)
