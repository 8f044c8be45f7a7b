"""Labels in JSON: JSON Lines, arrays and maps, MMOCR's `data_list`, and PaddleOCR's outlines."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import msgspec

from stcurate.errors import AnnotationError
from stcurate.formats import columns
from stcurate.formats.json_file import decoded, entry
from stcurate.formats.listing import OWN, SAMPLE, Listing, Row, is_image, lines, place
from stcurate.formats.records import Record, rectangle
from stcurate.recipe import Input

Document = dict[str, msgspec.Raw] | list[msgspec.Raw]  # entries are decoded one at a time, to save memory
Points = list[tuple[float, float]]

_PADDLE_LINE = re.compile(r'[\t ]\[ *+(?:\{ *+"|\]\s*+$)')


class _Instance(msgspec.Struct):
    text: str | None = None
    polygon: list[float] | None = None
    bbox: tuple[float, float, float, float] | None = None
    ignore: bool = False


class _Sample(msgspec.Struct):
    img_path: str
    instances: list[_Instance]
    width: int = 0
    height: int = 0


class _Outline(msgspec.Struct):
    transcription: str
    points: Points
    difficult: bool = False


def from_document(file: Path, spec: Input, document: Document) -> Listing | None:
    if isinstance(document, list):
        objects = ((n, entry(raw, object, file, n, OWN)) for n, raw in enumerate(document, 1))
        return from_objects(file, spec, objects, "a JSON array", "entry")
    if "data_list" in document:
        samples = decoded(document["data_list"], list[msgspec.Raw], f"{file}: data_list", OWN)
        return Listing("MMOCR JSON", _mmocr(file, samples), unit="entry")
    first = next(iter(document), "")
    if is_image(first) and bytes(document[first])[:1] not in b"[{":
        return Listing("a JSON map of image to label", _mapped(file, document), unit="entry")
    return None


def read_json_lines(file: Path, spec: Input) -> Listing | None:
    objects = ((n, decoded(line, object, f"{file}:{n}", OWN)) for n, line in lines(file, spec))
    return from_objects(file, spec, objects, "JSON Lines")


def _label(value: object, file: Path, number: int, unit: str) -> str:
    if type(value) is str:
        return value
    if value is None or type(value) is int:
        return "" if value is None else str(value)
    raise AnnotationError(f"{place(file, number, unit)}: the label is {str(value)[:80]}, not text. Quote it.")


def from_objects(
    file: Path, spec: Input, objects: Iterator[tuple[int, Any]], what: str, unit: str = ""
) -> Listing | None:
    """Objects whose keys are those of a table's header."""
    number, first = next(objects, (0, None))
    if not isinstance(first, dict):
        return None
    keys = list(first)
    image = next((at for at, v in enumerate(first.values()) if isinstance(v, str) and is_image(v)), None)
    labeled = columns.label_columns(keys) and (image is not None or columns.is_header(keys))
    flat = image is not None and not any(isinstance(value, list | dict) for value in first.values())
    if not (spec.columns or labeled or flat):
        return None
    top = [(number, first), *islice(objects, SAMPLE)]
    sample = [[row.get(key) for key in keys] for _, row in top if isinstance(row, dict)]
    chosen = columns.choose(keys, sample, image, spec.columns, place(file, number, unit))
    if max(chosen.image, chosen.label or 0) >= len(keys):
        raise AnnotationError(f"{place(file, number, unit)}: --columns: its keys are {', '.join(keys)}.")
    at_image, at_label, at_split, at_set = (None if at is None else keys[at] for at in chosen[:4])

    def fault(at: int, cause: str) -> AnnotationError:
        return AnnotationError(f"{place(file, at, unit)}: {cause}.")

    def rows() -> Iterator[Row]:
        for at, row in chain(top, objects):
            if not isinstance(row, dict) or not isinstance(name := row.get(at_image), str) or not name:
                raise fault(at, f"no '{at_image}' that names an image. Add it")
            if at_label is not None and at_label not in row:
                raise fault(at, f"no '{at_label}'. Add it, or delete the entry")
            if at_label is None and len(row) > len(keys):
                raise fault(number, "no label, though later entries have one")
            label = None if at_label is None else _label(row[at_label], file, at, unit)
            split = at_split and columns.split_in(row.get(at_split), row.get(at_set), file, at, unit)
            yield at, Record(name, label), split

    return Listing(what, rows(), unit=unit, labeled=at_label is not None)


def _mapped(file: Path, labels: dict[str, msgspec.Raw]) -> Iterator[Row]:
    for number, (image, raw) in enumerate(labels.items(), 1):
        value = entry(raw, object, file, number, OWN)
        yield number, Record(image, _label(value, file, number, "entry")), None


def _mmocr(file: Path, samples: Iterable[msgspec.Raw]) -> Iterator[Row]:
    for number, raw in enumerate(samples, 1):
        sample = entry(raw, _Sample, file, number, OWN)
        size = (sample.width, sample.height) if sample.width and sample.height else None
        for key, word in enumerate(sample.instances, 1):
            if word.text is None and not word.ignore:
                raise AnnotationError(
                    f"{file}: entry {number}: an instance has no text. Use textrecog or textspotting labels."
                )
            record = Record(sample.img_path, word.text or "", illegible=word.ignore)
            if word.polygon or word.bbox:
                left, top, right, bottom = word.bbox or (0, 0, 0, 0)
                record.polygon = word.polygon or rectangle(left, top, right - left, bottom - top)
                record.key, record.photo_size = str(key), size
            yield number, record, None


def is_paddle_line(line: str) -> bool:
    return _PADDLE_LINE.search(line) is not None


def read_paddle(file: Path, spec: Input) -> Listing:
    """A photo, a tab and its outlines on each line, as PaddleOCR and PPOCRLabel write them."""

    def rows() -> Iterator[Row]:
        for number, line in lines(file, spec):
            if not (start := _PADDLE_LINE.search(line)):
                raise AnnotationError(
                    f"{file}:{number}: expected a photo, a tab and a JSON list, but found {line[:80]!r}."
                )
            image = line[: start.start()]
            words = decoded(line[start.start() :], list[_Outline], f"{file}:{number}", OWN)
            for key, word in enumerate(words, 1):
                polygon = [*chain.from_iterable(word.points)]
                yield number, Record(image, word.transcription, polygon, str(key), word.difficult), None

    return Listing("PaddleOCR outlines", rows(), r"^(?:###|\*)$", names_its_folder=True)
