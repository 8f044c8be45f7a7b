"""What kind of label file a file is. Its content tells, since everyone names them differently."""

import re
from codecs import BOM_UTF8
from collections.abc import Container
from itertools import islice
from pathlib import Path, PurePath
from typing import Literal

from stcurate.errors import AnnotationError
from stcurate.formats import separated, sidecars, stores, structured
from stcurate.formats.json_file import read_json
from stcurate.formats.labelme import read_labelme
from stcurate.formats.listing import OWN, SAMPLE, Listing, lines, origin
from stcurate.formats.records import Record
from stcurate.formats.sidecars import Sidecar
from stcurate.formats.workbooks import read_workbook
from stcurate.recipe import Input
from stcurate.store.sets import EXPORT_FILE
from stcurate.store.splits import (
    dataset_name,
    stated_split,
)

_READ = {".txt", ".tsv", ".csv", ".tab", ".lst", ".list", ".json", ".jsonl", ".ndjson", ".xlsx", ".parquet"}
_NOT_READ = {".xml", ".mat", ".xls", ".ods", ".pkl", ".pickle", ".npy", ".npz", ".h5", ".arrow", ".box"}
_PAPERWORK = re.compile(
    rf"(read_?me|licen[cs]e|copying|notice|citation|changelog|requirements)\b.*|(dict|charset)\.txt|~\$.*|{EXPORT_FILE}",
    re.IGNORECASE,
)
# Lists that name images without labelling them: PPOCRLabel's state, ICDAR's corners, Kaggle's template.
_BY_PRODUCTS = {"filestate.txt", "cache.cach", "coords.txt", "sample_submission.csv"}


def may_hold_labels(file: Path) -> bool:
    suffix = file.suffix.lower()
    if _PAPERWORK.fullmatch(file.name):
        return False
    return suffix in _READ or suffix in _NOT_READ or (suffix in ("", ".dat") and not dataset_name(file.stem))


def is_by_product(file: Path) -> bool:
    """PPOCRLabel's `rec_gt.txt` lists crops of the words that its `Label.txt` outlines."""
    name = file.name.lower()
    return name in _BY_PRODUCTS or (name == "rec_gt.txt" and file.with_name("Label.txt").exists())


def recognise(file: Path, spec: Input, stems: Container[str]) -> Listing | Sidecar | Literal["text"] | None:
    """A list of many images, a LabelMe file, or the text file of one image. `stems` are the images'."""
    suffix = file.suffix.lower()
    if suffix in _NOT_READ or not file.is_file():
        return None
    if suffix == ".parquet":
        return stores.read_parquet(file, spec)
    if suffix == ".xlsx":
        return read_workbook(file, spec)
    if _is_document(file):
        document: structured.Document = read_json(file, structured.Document, origin(spec))  # type: ignore[arg-type]
        if isinstance(document, dict) and "shapes" in document and "imagePath" in document:
            return read_labelme(file, document)
        return structured.from_document(file, spec, document)

    sample = [line for _, line in islice(lines(file, spec), SAMPLE)]
    first = sample[0] if sample else ""
    if "\0" in first:
        raise AnnotationError(f"{file}:1: zero bytes, so not text in {spec.encoding}. {OWN.if_undecodable}")
    named = suffix == ".txt" and sidecars.image_stem(file).lower() in stems
    named = named or file.name.lower().startswith("gt_")
    if sidecars.is_outlines(first) or (named and not any(map(separated.names_an_image, sample))):
        return "text"
    if suffix in (".jsonl", ".ndjson") or re.match(r'\s*\{\s*"', first):
        return structured.read_json_lines(file, spec)
    if spec.format != "plain" and 2 * sum(map(structured.is_paddle_line, sample)) > len(sample):
        return structured.read_paddle(file, spec)
    if 2 * sum(line.strip().lower() in stems for line in sample) > len(sample):  # as Pascal VOC lists a split
        rows = ((number, Record(line.strip(), None), None) for number, line in lines(file, spec))
        return Listing("a list", rows, labeled=False) if stated_split(PurePath(file.stem)) else None
    return separated.read_list(file, spec, sample)


def first_line(file: Path, spec: Input) -> tuple[int, str] | None:
    """What to show of a file that was not recognised."""
    is_text = file.is_file() and file.suffix.lower() not in {*_NOT_READ, ".json", ".xlsx", ".parquet"}
    return next(lines(file, spec), None) if is_text else None


def _is_document(file: Path) -> bool:
    """Whether it is one JSON document, whose one line may be very long, rather than lines of any kind."""
    if file.suffix.lower() not in (".json", ".jsonl", ".ndjson"):
        return False
    with file.open("rb") as stream:
        start = stream.read(1 << 16).removeprefix(BOM_UTF8).lstrip()
    if file.suffix.lower() == ".json":
        return not re.match(rb'\{"[^\n]*\}\s*\n\{', start)
    return start[:1] == b"["
