"""The label formats that `--from` reads. To add one, write a module with a `FORMAT`, and list it here."""

from stcurate.errors import unknown
from stcurate.formats import (
    alto,
    coco,
    crop_texts,
    cvat,
    iam,
    icdar,
    icdar_words,
    json_map,
    json_rows,
    label_studio,
    labelme,
    mjsynth,
    mmocr,
    name_lists,
    paddleocr,
    page_xml,
    parquet_rows,
    separated,
    tagset,
    voc,
    workbooks,
)
from stcurate.formats.cells import heading
from stcurate.formats.label_file import LabelFile
from stcurate.formats.listing import ListFormat, SidecarFormat

Format = ListFormat | SidecarFormat

# A format with marks of its own stands before a general one that would take its files too.
FORMATS: tuple[Format, ...] = (
    iam.FORMAT,
    mjsynth.FORMAT,
    paddleocr.FORMAT,
    icdar_words.FORMAT,
    icdar.FORMAT,
    crop_texts.FORMAT,
    json_rows.LINES,
    name_lists.LINES,
    separated.FORMAT,
    labelme.FORMAT,
    mmocr.FORMAT,
    coco.FORMAT,
    label_studio.FORMAT,
    json_rows.ARRAY,
    name_lists.JSON,
    json_map.FORMAT,
    cvat.FORMAT,
    voc.FORMAT,
    page_xml.FORMAT,
    alto.FORMAT,
    tagset.FORMAT,
    workbooks.FORMAT,
    parquet_rows.FORMAT,
)
ANY_FORMAT = ("auto", "plain", "quoted")  # the last two only settle what quotes mean
WITHOUT_LABEL_FILES = ("filenames", "photos", "crops", "lmdb")
NAMES = tuple(dict.fromkeys([*ANY_FORMAT, *(one.name for one in FORMATS), *WITHOUT_LABEL_FILES]))
_OTHER_NAMES = {
    "csv": "list",
    "tsv": "list",
    "pascalvoc": "voc",
    "pagexml": "page",
    "ppocrlabel": "paddleocr",
}


def format_name(typed: str) -> str:
    """Return the format that --format names, in any letter case and with or without its hyphen."""
    names = {heading(name): name for name in NAMES} | _OTHER_NAMES
    if heading(typed) not in names:
        raise unknown("format", typed, NAMES, "--format")
    return names[heading(typed)]


def recognise(file: LabelFile, name: str = "auto") -> Format | None:
    """Return the file's format. Given a format's name, only that one is tried."""
    candidates = (one for one in FORMATS if one.kind == file.kind and name in (*ANY_FORMAT, one.name))
    return next((one for one in candidates if one.fits(file)), None)


def of_its_kind(file: LabelFile) -> list[str]:
    """Name the formats that came closest to a file that fits none: those that are opened in the same way."""
    return [one.name for one in FORMATS if one.kind == file.kind]
