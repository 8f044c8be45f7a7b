"""Lists of image and label, with a tab, comma, semicolon, bar or spaces between them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import msgspec

from stcurate.adapters.base import Record
from stcurate.adapters.own import columns
from stcurate.adapters.own.disk import is_image
from stcurate.adapters.own.found import ICDAR_MARK, Listing, Row, lines, place
from stcurate.errors import AnnotationError
from stcurate.images import SUFFIXES
from stcurate.recipe import Input

Cells = tuple[int, list[str]]  # a line's number and its fields

SAMPLE = 200  # lines that tell what kind of list this is
_SEPARATORS = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "bar", " ": "space"}
_SUFFIX = rf"\.(?i:{'|'.join(suffix[1:] for suffix in SUFFIXES)})"
_ENDS_A_NAME = re.compile(rf"""{_SUFFIX}(?:["']|\b)""")
_SEVERAL = re.compile(r'^\["[^\t]*"\](?=\t)')  # PaddleOCR lets images share a label: ["a.jpg", "b.jpg"]
_ANY_SUFFIX = re.compile(r'(\.\w{2,5}|"\])$')
_SPACED = re.compile(rf"""{_SUFFIX}["']?(?=\s|$)""")
_ICDAR_WORD = re.compile(r'([^,"]+), +"(.*)"\s*')
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_MJSYNTH = re.compile(r"_(\d+)\.jpg \1$")


def names_an_image(line: str) -> bool:
    return _ENDS_A_NAME.search(line) is not None


def read_table(file: Path, spec: Input, sample: Sequence[str]) -> Listing | None:
    """None if the first lines, `sample`, are not those of a list."""
    named = [_SEVERAL.sub("a.png", line) for line in sample if names_an_image(line)]
    if named and all(map(_MJSYNTH.search, named)) and not spec.columns:
        raise AnnotationError(
            f"{file}: a list of MJSynth, whose numbers are not its labels. Build it as the source 'mjsynth'."
        )
    if named and all(map(_ICDAR_WORD.fullmatch, sample)) and spec.format != "plain" and not _doubled(sample):
        return Listing("ICDAR word crops", _icdar_words(file, spec), ICDAR_MARK)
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
    return any('""' in line.partition('"')[2][:-1] and '\\"' not in line for line in sample)


def _icdar_words(file: Path, spec: Input) -> Iterator[Row]:
    for number, line in lines(file, spec):
        if not (word := _ICDAR_WORD.fullmatch(line)):
            raise AnnotationError(
                f'{file}:{number}: expected word_1.png, "label" as above, but found {line[:80]!r}.'
            )
        yield number, Record(word[1], word[2].replace('\\"', '"')), None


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
                if not _QUOTED.fullmatch(cell) or {'"', ",", separator}.isdisjoint(cell[1:-1]):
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
            cells = [cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell for cell in cells]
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


def _image_column(cells: Sequence[str]) -> int | None:
    return next((at for at, cell in enumerate(cells) if is_image(cell.strip().removesuffix('"]'))), None)


def _filled(cells: Sequence[str]) -> int:
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)


def from_cells(
    file: Path, spec: Input, table: Iterable[Cells], what: str, separator: str = "", unit: str = ""
) -> Listing | None:
    """Find the header and the columns of any table. Rows above the first sample are its title and header."""
    table = (row for row in table if any(row[1]))
    top = [row for row in islice(table, SAMPLE) if _filled(row[1])]
    start = next((at for at, (_, cells) in enumerate(top) if _is_sample(cells)), None)
    if start is None:  # names without a suffix
        heads = (at + 1 for at, (_, cells) in enumerate(top) if columns.is_header(cells))
        start = next(heads, None if not spec.columns else int(not spec.columns[0].isdigit()))
    if start is None or start >= len(top):
        return None
    body = [cells for _, cells in top[start:] if _filled(cells) > 1 or _is_sample(cells)] or [top[start][1]]
    above = [cells for _, cells in reversed(top[:start])]
    heads_or_not = [*filter(columns.is_header, above), *(c for c in above[:1] if _filled(c) > 1), []]
    header = heads_or_not[0][: _filled(heads_or_not[0])]
    if separator == " " and not columns.is_header(header):
        header = []
    image = _image_column(body[0])
    width = len(header) or max(min(max(map(_filled, body)), 2), min(max(_filled(c), 2) for c in body))
    if not header and max(map(_filled, body)) == 1:
        width = 1 if len(body[0]) == 1 else 2
    where = place(file, top[start][0], unit)
    if separator == " " and len(header) > 2 and not spec.columns:
        raise AnnotationError(f"{where}: spaces part more than two columns. Name two, as in --columns 1,2.")
    chosen = columns.choose(header, max(width, (image or 0) + 1), image, spec.columns, where)
    if spec.format != "plain" and any(cell.startswith('[{"') for cell in body[0]):
        raise AnnotationError(
            f"{where}: outlines in a table. Save them as PaddleOCR does: a photo, a tab, JSON."
        )
    if chosen.label == width - 1 and separator in (",", ";", "|") and not spec.columns:
        chosen = chosen._replace(rest=True)
    padding = min(len(cells) - _filled(cells) for cells in (*above[:1], *body))  # empty columns at the right
    if spec.columns:
        width = 0
    if start:
        what += f", from {unit or 'line'} {top[start][0]}" if start > 1 or not header else ", with a header"
    layout = _Layout(file, unit, chosen, header, width, separator, padding, image is not None)
    return Listing(what, layout.rows(chain(top[start:], table)), unit=unit, labeled=chosen.label is not None)


def _is_sample(cells: Sequence[str]) -> bool:
    return _image_column(cells) is not None and not cells[0].startswith("# ")


@dataclass
class _Layout:
    file: Path
    unit: str
    chosen: columns.Columns
    header: list[str]
    width: int  # the most fields that a row may have; 0 for any number
    separator: str
    padding: int
    suffixed: bool  # the images' names have suffixes

    def rows(self, table: Iterable[Cells]) -> Iterator[Row]:
        at_image, at_label, at_split, at_set, rest = self.chosen
        needed = max(at_image, at_label or 0, at_split or 0, at_set or 0) + 1
        for number, cells in table:
            if len(cells) != needed:
                cells = self._fitted(number, cells, needed, rest)
            image = cells[at_image].strip()
            label = None if at_label is None else cells[at_label]
            split = None
            if not is_image(image) and self._is_no_sample(number, cells, image, label):
                continue
            if image[0] == "#" and image[1:2] == " ":
                continue
            if at_split is not None:
                group = None if at_set is None else cells[at_set].strip()
                split = columns.split_in(cells[at_split], group, self.file, number, self.unit)
            for name in _alternatives(image) if image[0] == "[" else (image,):
                yield number, Record(name, label), split

    def _fitted(self, number: int, cells: list[str], needed: int, rest: bool) -> list[str]:
        if len(cells) < needed:
            return cells + [""] * (needed - len(cells))
        if rest:
            end = max(len(cells) - self.padding, _filled(cells), needed)
            return [*cells[: needed - 1], self.separator.join(cells[needed - 1 : end])]
        if self.width and _filled(cells) > self.width and self.separator != " ":
            raise AnnotationError(
                f"{place(self.file, number, self.unit)}: {_filled(cells)} fields where the other rows have "
                f"{self.width}. Mend the row, or name the image's and the label's, as in --columns 1,2."
            )
        return cells

    def _is_no_sample(self, number: int, cells: list[str], image: str, label: str | None) -> bool:
        """Pass over empty rows, comments and a header that is repeated, as in files that were joined."""
        filled = cells[: _filled(cells)]
        if not filled or filled[0].startswith("#") or filled == self.header or columns.is_header(filled):
            return True
        if (
            not image
            or (label == "" and " " in image)
            or not (_ANY_SUFFIX.search(image) or (label and not self.suffixed))
        ):
            raise AnnotationError(
                f"{place(self.file, number, self.unit)}: expected an image and a label as in the rows above, "
                f"but found {(self.separator or ' ').join(filled)[:80]!r}. Mend or delete it."
                + " If labels in quotes run over several lines, add --format quoted."
                * ('"' in filled[0])
            )
        return False


def _alternatives(image: str) -> list[str]:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(image, type=list[str]) or [image]
    return [image]
