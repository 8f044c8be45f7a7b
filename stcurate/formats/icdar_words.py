"""ICDAR's lists of word crops: `word_1.png, "label"`."""

import re

from stcurate.formats.lines import MalformedError
from stcurate.formats.records import Record

# A spreadsheet takes the space and the quotes for text, and parts a label at its commas.
RESAVED = re.compile(r'\.\w+"?[,;\t] ?" +""')


def word(line: str) -> Record:
    name, _, rest = line.partition(",")
    quoted = rest.strip()
    if not name.strip() or '"' in name or len(quoted) < 2 or quoted[0] != '"' or quoted[-1] != '"':
        raise MalformedError('word_1.png, "label"')
    if RESAVED.search(line):
        raise MalformedError('word_1.png, "label" with quotes that no spreadsheet has doubled')
    return Record(name.strip(), quoted[1:-1].replace('\\"', '"'))
