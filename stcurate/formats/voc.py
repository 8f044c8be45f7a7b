"""Pascal VOC: an XML file for each photo, with the text in an attribute of each object, or as its name."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

from stcurate.formats.label_file import LabelFile
from stcurate.formats.listing import ICDAR_MARK, Sidecar, SidecarFormat, Sidecars, Traits, place
from stcurate.formats.records import Record
from stcurate.formats.shapes import between, coordinates, degrees, photo_size, turned
from stcurate.formats.text_fields import choose_text_field, is_text_field, may_be_class_name

_WHAT = "Pascal VOC"
_NAME = "name"
_STANDARD = {"pose", "truncated", "difficult", "occluded"}
_SIDES = ("xmin", "ymin", "xmax", "ymax")
_MIN_DISTINCT_NAMES = 0.5  # as a share of the objects; classes repeat, and words rarely do


def _fits(file: LabelFile) -> bool:
    return file.xml.tag == "annotation" and any(file.xml.find(tag) is not None for tag in ("object", "size"))


def _read(files: Sequence[LabelFile]) -> Sidecars:
    sidecars, objects = [], []
    for file in files:
        size = photo_size(file.xml.findtext("size/width"), file.xml.findtext("size/height"))
        records = []
        for key, one in enumerate(file.xml.iterfind("object"), 1):
            sides = (one.findtext(f"bndbox/{side}") for side in _SIDES)
            box = between(*coordinates(sides, ", ".join(_SIDES), place(file.path, key, "object")))
            fields = _fields(one)
            box = turned(box, degrees(fields.get("rotation")))
            is_difficult = one.findtext("difficult", "").strip().lower() in ("1", "true")
            records.append((key, Record("", "", box, str(key), is_difficult, photo_size=size)))
            objects.append((records[-1][1], fields))
        # Tools pair the files by name, and leave `filename` as it was when both are renamed.
        written = "" if file.is_image_stem(file.image_stem) else file.xml.findtext("filename", "").strip()
        sidecars.append(Sidecar(file.path, records, written))
        file.release()
    field = _text_field(files[0], [fields for _, fields in objects])
    for record, fields in objects:
        record.label = fields.get(field, "")
    return Sidecars(Traits(f"{_WHAT}, with the text in '{field}'", ICDAR_MARK, "difficult"), sidecars)


def _fields(one: Element) -> dict[str, str]:
    """Return an object's own texts, and its attributes as CVAT writes them."""
    own = {child.tag: child.text or "" for child in one if len(child) == 0 and child.tag not in _STANDARD}
    added = {a.findtext("name", ""): a.findtext("value", "") for a in one.iterfind("attributes/attribute")}
    return own | added


def _text_field(file: LabelFile, objects: Sequence[dict[str, str]]) -> str:
    fields = list(dict.fromkeys(name for one in objects for name in one if name != _NAME))
    names = {one.get(_NAME, "") for one in objects}
    are_words = len(names) > max(1, _MIN_DISTINCT_NAMES * len(objects))
    are_words = are_words and 2 * sum(map(may_be_class_name, names)) < len(names)
    if are_words and not file.spec.text_field and not any(map(is_text_field, fields)):
        return _NAME
    return choose_text_field(fields, file.spec.text_field, file.path, _WHAT, _NAME)


FORMAT = SidecarFormat("voc", "xml", _fits, _read)
