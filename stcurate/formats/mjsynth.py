"""MJSynth's lists: an image and a line of the lexicon. The image's name has the text with its letter case."""

import re
from collections.abc import Iterator

from stcurate.errors import AnnotationError
from stcurate.formats.label_file import LabelFile
from stcurate.formats.listing import ListFormat, Listing, Row, Traits
from stcurate.formats.records import Record

_LINE = re.compile(r"(?P<image>(?:\S*/)?\d+_(?P<text>[^\s/]+)_(?P<index>\d+)\.\w+)\s+(?P=index)\s*")


def _fits(file: LabelFile) -> bool:
    """A meter's reading may end its image's name too, but such names have no words that vary."""
    found = list(filter(None, (_LINE.fullmatch(line) for _, line in file.head)))
    words = {one["text"] for one in found if one["text"].isalpha()}
    return not file.spec.columns and 2 * len(found) > len(file.head) and 2 * len(words) > len(found)


def _rows(file: LabelFile) -> Iterator[Row]:
    for number, line in file.lines():
        found = _LINE.fullmatch(line)
        if not found:
            raise AnnotationError(
                f"{file.path}:{number}: expected a line like MJSynth's `./1/2/3_Word_45.jpg 45`, but found "
                f"{line[:80]!r}. Mend or delete it."
            )
        yield number, Record(found["image"], found["text"]), None


def _read(file: LabelFile) -> Listing:
    return Listing(Traits("MJSynth's list, with the text in the images' names"), _rows(file))


FORMAT = ListFormat("mjsynth", "text", _fits, _read)
