"""ICDAR's lists of word crops: `word_1.png, "label"`."""

import re

from stcurate.formats.label_file import LabelFile
from stcurate.formats.lines import MalformedError, parsed_lines
from stcurate.formats.listing import ICDAR_MARK, ListFormat, Listing, Traits
from stcurate.formats.records import Record

# A spreadsheet takes the space and the quotes for text, and parts a label at its commas.
RESAVED = re.compile(r'\.\w+"?[,;\t] ?" +""')
_LINE = re.compile(r'[^,"]+\.\w+, +".*"\s*')


def word(line: str) -> Record:
    name, _, rest = line.partition(",")
    quoted = rest.strip()
    if not name.strip() or '"' in name or len(quoted) < 2 or quoted[0] != '"' or quoted[-1] != '"':
        raise MalformedError('word_1.png, "label"')
    if RESAVED.search(line):
        raise MalformedError('word_1.png, "label" with quotes that no spreadsheet has doubled')
    return Record(name.strip(), quoted[1:-1].replace('\\"', '"'))


def _fits(file: LabelFile) -> bool:
    """A file that doubles the quotes inside its labels is CSV: ICDAR puts a backslash before them."""
    lines = [line for _, line in file.head]
    if not lines or not _LINE.fullmatch(lines[0]) or file.spec.format == "plain" or file.spec.columns:
        return False
    return not any('""' in line.partition(', "')[2][:-1] and '\\"' not in line for line in lines)


def _read(file: LabelFile) -> Listing:
    origin = file.origin._replace(if_malformed="Mend the line, or add --format list if the file is CSV.")
    rows = ((number, record, None) for number, record in parsed_lines(file.path, word, origin))
    return Listing(Traits("ICDAR word crops", ICDAR_MARK), rows)


FORMAT = ListFormat("icdar-words", "text", _fits, _read)
