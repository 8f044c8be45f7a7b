"""The IAM handwriting database: `words.txt`, `lines.txt` and `sentences.txt`."""

import re
from collections.abc import Iterator

from stcurate.errors import AnnotationError
from stcurate.formats.label_file import LabelFile
from stcurate.formats.listing import ListFormat, Listing, Row, Traits
from stcurate.formats.records import Record

_FORM = r"(?P<form>\w+-\w+)"
# A word has a grey level, a box and a part of speech. A line has a count of components as well, and no tag.
_WORD = re.compile(
    rf"(?P<id>{_FORM}-\d+-\d+) +(?P<state>ok|err?) +(?:-?\d+ +){{5,6}}[^\d\s]\S* +(?P<text>.*)"
)
_LINE = re.compile(
    rf"(?P<id>{_FORM}-(?:\d+|s\d+-\d+ +\d+)) +(?P<state>ok|err?) +(?:-?\d+ +){{6}}(?P<text>.*)"
)


def _fits(file: LabelFile) -> bool:
    return any(_WORD.match(line) or _LINE.match(line) for _, line in file.head)


def _rows(file: LabelFile) -> Iterator[Row]:
    """`err` on a word says that its image may show something else. On a line, it speaks only of the words."""
    for number, line in file.lines():
        if line.startswith("#"):
            continue
        word = _WORD.match(line)
        found = word or _LINE.match(line)
        if not found:
            raise AnnotationError(
                f"{file.path}:{number}: expected an id, ok or err, the numbers and the text, "
                "as in IAM's other "
                f"lines, but found {line[:80]!r}. Mend or delete it."
            )
        text = found["text"] if word else found["text"].replace("|", " ")
        record = Record(found["id"].split()[0], text, illegible=bool(word) and found["state"] != "ok")
        record.group = found["form"]  # one page, in one hand
        yield number, record, None


FORMAT = ListFormat(
    "iam", "text", _fits, lambda file: Listing(Traits("IAM", flag="err"), _rows(file), unique_names=True)
)
