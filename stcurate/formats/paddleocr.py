"""PaddleOCR and PPOCRLabel: a photo, a tab and a JSON list of outlines on each line."""

import re
from collections.abc import Iterator

import msgspec

from stcurate.errors import AnnotationError
from stcurate.formats.json_file import decoded
from stcurate.formats.label_file import LabelFile
from stcurate.formats.listing import OWN, ListFormat, Listing, Row, Traits
from stcurate.formats.records import Record
from stcurate.formats.shapes import Points, flat

_OUTLINES = re.compile(r'[\t ]\[ *+\{ *+"')
_NO_OUTLINES = re.compile(r"[\t ]\[ *+\]\s*+$")
# PPOCRLabel gives a new box the last two, in English or Chinese, until its text is recognised or typed.
_DONT_CARE = r"^(?:###|\*|TEMPORARY|待识别)$"


class _Outline(msgspec.Struct):
    transcription: str
    points: Points
    difficult: bool = False


def _fits(file: LabelFile) -> bool:
    return file.spec.format != "plain" and any(
        _OUTLINES.search(line) and '"points"' in line and line[0] != "{" for _, line in file.head
    )


def _rows(file: LabelFile) -> Iterator[Row]:
    for number, line in file.lines():
        start = _OUTLINES.search(line) or _NO_OUTLINES.search(line)
        if not start:
            raise AnnotationError(
                f"{file.path}:{number}: expected a photo, a tab and a JSON list, but found {line[:80]!r}. "
                "Mend or delete it."
            )
        image = line[: start.start()].strip()
        words = decoded(line[start.start() :], list[_Outline], f"{file.path}:{number}", OWN)
        for key, word in enumerate(words, 1):
            yield number, Record(image, word.transcription, flat(word.points), str(key), word.difficult), None


def _read(file: LabelFile) -> Listing:
    """PPOCRLabel starts each path with the name that the list's folder had then."""
    return Listing(Traits("PaddleOCR outlines", _DONT_CARE, "difficult"), _rows(file), foreign_paths=True)


FORMAT = ListFormat("paddleocr", "text", _fits, _read)
