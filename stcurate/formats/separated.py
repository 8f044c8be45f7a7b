"""Lists of image and label, with a tab, comma, semicolon, bar or spaces between them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from stcurate.errors import AnnotationError
from stcurate.formats import columns
from stcurate.formats.icdar_words import RESAVED, word
from stcurate.formats.lines import parsed_lines
from stcurate.formats.listing import ICDAR_MARK, Listing, lines, origin
from stcurate.formats.tables import Cells, from_cells
from stcurate.images import SUFFIXES
from stcurate.recipe import Input

_SEPARATORS = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "bar", " ": "space"}
_SUFFIX = rf"\.(?i:{'|'.join(suffix[1:] for suffix in SUFFIXES)})"
_ENDS_A_NAME = re.compile(rf"""{_SUFFIX}(?:["']|\b)""")
_SEVERAL = re.compile(r'^\["[^\t]*"\](?=\t)')  # PaddleOCR lets images share a label: ["a.jpg", "b.jpg"]
_SPACED = re.compile(rf"""{_SUFFIX}["']?(?=\s|$)""")
_ICDAR_WORD = re.compile(r'[^,"]+, +".*"\s*')
QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_MJSYNTH = re.compile(r"_(\d+)\.jpg \1$")


def names_an_image(line: str) -> bool:
    return _ENDS_A_NAME.search(line) is not None


def unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if QUOTED.fullmatch(cell) else cell


def read_list(file: Path, spec: Input, sample: Sequence[str]) -> Listing | None:
    """None if the first lines, `sample`, are not those of a list."""
    named = [_SEVERAL.sub("a.png", line) for line in sample if names_an_image(line)]
    if named and all(map(_MJSYNTH.search, named)) and not spec.columns:
        raise AnnotationError(
            f"{file}: a list of MJSynth, whose numbers are not its labels. Build it as the source 'mjsynth'."
        )
    if 2 * sum(bool(RESAVED.search(line)) for line in named) > len(named) and spec.format == "auto":
        raise AnnotationError(
            f"{file}: ICDAR word labels that a spreadsheet has saved again, which changed their quotes and "
            "commas. Use the original file, and edit it in a text editor."
        )
    if named and all(map(_ICDAR_WORD.fullmatch, sample)) and spec.format != "plain" and not _doubled(sample):
        rows = ((number, record, None) for number, record in parsed_lines(file, word, origin(spec)))
        return Listing("ICDAR word crops", rows, ICDAR_MARK)
    if not (separator := _separator(sample, named, asked=bool(spec.columns))):
        return None
    quoted = spec.format == "quoted" or (spec.format != "plain" and _is_quoted(file, spec, separator, named))
    if separator == " ":
        table = _spaced(file, spec, quoted)
    elif quoted:
        table = _quoted(file, spec, separator)
    else:
        table = ((number, line.split(separator)) for number, line in lines(file, spec))
    what = f"a {_SEPARATORS[separator]}-separated list" + ", with quotes as in CSV" * quoted
    return from_cells(file, spec, table, what, separator)


def _doubled(sample: Sequence[str]) -> bool:
    """Whether quotes inside labels are written as CSV writes them, rather than as ICDAR does."""
    return any('""' in line.partition(', "')[2][:-1] and '\\"' not in line for line in sample)


def _separator(sample: Sequence[str], named: Sequence[str], *, asked: bool) -> str | None:
    """The character that most often stands next to an image's name, or else splits a header."""
    votes: Counter[str] = Counter()
    for line in named:
        for end in islice(_ENDS_A_NAME.finditer(line), 8):
            after = line[end.end() :]
            if not after.strip(" "):  # the image comes last, or alone
                votes.update([s for s in "\t,;|" if s in line][:1] or [""])
            elif (following := after.lstrip(" ")[0]) in _SEPARATORS and (
                after[0] != " " or following == "\t" or len(after.strip()) > 1
            ):
                votes[following] += 1
            elif after[0] == " ":
                votes[" "] += 1
            else:
                continue
            break
    if votes:
        best = max(_SEPARATORS, key=lambda separator: votes[separator])
        return best if votes[best] else "\t"
    for separator in "\t,;|":
        heads = [line.split(separator) for line in sample[:10]]
        if any(map(columns.is_header, heads)) or (asked and all(len(cells) > 1 for cells in heads)):
            return separator
    return None


def _is_quoted(file: Path, spec: Input, separator: str, named: Sequence[str]) -> bool:
    """Commas and semicolons mean CSV. Other lists keep their quotes, unless a CSV writer has put them all."""
    if any(re.search(f'{_SUFFIX}"', line) for line in named):
        return True
    if separator in ",;":
        return any('"' in line for _, line in lines(file, spec))
    needed = 0
    for _, line in lines(file, spec):
        if '"' in line and line[0] != "[":
            for cell in _split_spaced(line) if separator == " " else line.split(separator):
                if '"' not in cell:
                    continue
                if not QUOTED.fullmatch(cell) or {'"', ",", separator}.isdisjoint(cell[1:-1]):
                    return len(named) > 1 and all(line.count('"') == 2 and line[-1] == '"' for line in named)
                needed += 1
    return needed > 0


def _split_spaced(line: str) -> list[str]:
    """The name runs to its suffix, so that both it and the label may hold spaces."""
    end = _SPACED.search(line)
    return [line[: end.end()].strip(), line[end.end() :].strip()] if end else line.split()


def _spaced(file: Path, spec: Input, quoted: bool) -> Iterator[Cells]:
    for number, line in lines(file, spec):
        cells = line.split() if spec.columns else _split_spaced(line)
        if quoted:
            cells = list(map(unquoted, cells))
        yield number, cells


def _quoted(file: Path, spec: Input, separator: str) -> Iterator[Cells]:
    taken: list[int] = []  # the lines of the row being read
    remedy = "Mend its quotes, or add --format plain to take all quotes as part of the labels."

    def feed() -> Iterator[str]:
        for number, line in lines(file, spec):
            if taken and re.search(f"{_SUFFIX} *{re.escape(separator)}", line):
                raise AnnotationError(
                    f"{file}:{taken[0]}: a quote opens and runs into the next row. {remedy}"
                )
            blank = "\n" * (number - taken[-1] - 1) if taken else ""
            taken.append(number)
            yield from blank
            yield line.rstrip(" ") + "\n"

    try:
        for cells in csv.reader(feed(), delimiter=separator, skipinitialspace=True, strict=True):
            yield taken[0], cells
            taken.clear()
    except csv.Error as error:
        raise AnnotationError(f"{file}:{taken[0]}: not valid CSV: {error}. {remedy}") from None
