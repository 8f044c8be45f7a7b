"""Lists of image and label, with a tab, comma, semicolon, bar or spaces between them."""

import re
from collections.abc import Iterator, Sequence

from stcurate.errors import AnnotationError
from stcurate.formats import cells, columns
from stcurate.formats.cells import Cells
from stcurate.formats.icdar_words import RESAVED
from stcurate.formats.label_file import LabelFile
from stcurate.formats.listing import ListFormat, Listing, LooseEnds
from stcurate.formats.tables import read_table
from stcurate.images import SUFFIXES

_SEPARATORS = cells.SEPARATORS | {" ": "space"}
_SUFFIX = rf"\.(?i:{'|'.join(suffix[1:] for suffix in SUFFIXES)})"
_END_OF_NAME = re.compile(rf"""{_SUFFIX}(?:["']|\b)""")
_END_OF_SPACED_NAME = re.compile(rf"""{_SUFFIX}["']?(?=\s|$)""")
_NAME_AND_MORE = re.compile(rf"""{_SUFFIX}["']?[\t,;| ]""")
_SEVERAL_IMAGES = re.compile(r'^\["[^\t]*"\](?=\t)')
_BOX_AND_TEXT = re.compile(r"(?:(?:0|[1-9]\d*) +){4}(?!\d+\b)\S.*")
_LOOSE_ENDS = LooseEnds(" ", "--columns 1,3-", "--columns 1,2")
_QUOTES_REMEDY = "Mend its quotes, or add --format plain to take all quotes as part of the labels."


def names_an_image(line: str) -> bool:
    return _END_OF_NAME.search(line) is not None


def _fits(file: LabelFile) -> bool:
    return _listing(file) is not None


def _read(file: LabelFile) -> Listing:
    listing = _listing(file)
    assert listing is not None
    return listing


def _listing(file: LabelFile) -> Listing | None:
    head = [line for _, line in file.head if not line.startswith("# ")]
    samples = [_SEVERAL_IMAGES.sub("a.png", line) for line in head if names_an_image(line)]
    separator = _separator(samples) if samples else _separator_without_suffixes(file, head)
    if separator is None:
        return None
    if samples and all(map(RESAVED.search, samples)) and file.spec.format not in ("plain", "quoted"):
        raise AnnotationError(
            f"{file.path}: ICDAR word labels that a spreadsheet has saved again, which changed their quotes "
            "and commas. Use the original file, and edit it in a text editor."
        )
    quoted = _is_quoted(file, separator, samples)
    what = f"a {_SEPARATORS[separator]}-separated list"
    if quoted:
        what += ", with quotes as in CSV"
    if separator == " ":
        rows = _spaced_rows(file, samples, quoted=quoted)
    elif quoted:
        rows = _csv_rows(file, separator)
    else:
        rows = ((number, line.split(separator)) for number, line in file.lines())
    listing = read_table(file, rows, what, separator)
    if listing and separator == " ":
        return listing._replace(traits=listing.traits._replace(loose_ends=_LOOSE_ENDS))
    return listing


def _separator(samples: Sequence[str]) -> str:
    """Return the separator that sets an image's name apart in every line.

    If none does, it is that of the first line, and the reader reports the first line that differs.
    """
    possible = [separators for separators in map(_separators_of, samples) if separators]
    if not possible:
        return "\t"  # names alone
    shared = [separator for separator in possible[0] if all(separator in other for other in possible)]
    return (shared or possible[0])[0]


def _separators_of(line: str) -> list[str]:
    found = []
    for separator in cells.SEPARATORS:
        fields = [field.strip(" \"'") for field in line.split(separator)]
        if len(fields) > 1 and any(
            _END_OF_SPACED_NAME.search(f) and not _NAME_AND_MORE.search(f) for f in fields
        ):
            found.append(separator)
    if len(_split_at_name(line)) > 1 and _END_OF_SPACED_NAME.search(line) and _split_at_name(line)[1]:
        found.append(" ")
    return found


def _separator_without_suffixes(file: LabelFile, head: Sequence[str]) -> str | None:
    """Return the separator of a known header, or the one that follows the name of an image nearby."""
    for separator in _SEPARATORS:
        rows = [line.strip().split(separator) for line in head]
        if separator != " " and any(map(columns.is_header, rows)):
            return separator
        if any(len(row) > 1 and file.is_image_stem(row[0].strip(' "')) for row in rows):
            return separator
        if file.spec.columns and rows and all(len(row) > 1 for row in rows):
            return separator
    return None


def _is_quoted(file: LabelFile, separator: str, samples: Sequence[str]) -> bool:
    """Commas and semicolons mean CSV. Other lists keep their quotes, unless a CSV writer has put them."""
    if file.spec.format in ("plain", "quoted"):
        return file.spec.format == "quoted"
    if any(re.search(f'{_SUFFIX}"', line) for line in samples):
        return True
    if not file.has_quotes:
        return False
    if separator in ",;":
        return True
    body = (
        line
        for _, line in file.lines()
        if line[0] not in "[#" and not columns.is_header(line.split(separator))
    )
    if separator == " ":
        return cells.has_csv_quotes(("\t".join(_split_at_name(line)) for line in body), "\t")
    return cells.has_csv_quotes(body, separator)


def _split_at_name(line: str) -> list[str]:
    end = _END_OF_SPACED_NAME.search(line)
    return [line[: end.end()].strip(), line[end.end() :].strip()] if end else line.split(maxsplit=1)


def _spaced_rows(file: LabelFile, samples: Sequence[str], *, quoted: bool) -> Iterator[Cells]:
    """The label is the rest of the line, unless every line has a box before it, as in OpenALPR's files."""
    has_boxes = bool(samples) and file.spec.format != "plain" and not file.spec.accept_labels
    has_boxes = has_boxes and all(_BOX_AND_TEXT.fullmatch(_split_at_name(line)[-1]) for line in samples)
    for number, line in file.lines():
        if file.spec.columns or line.startswith("# ") or (samples and not names_an_image(line)):
            row = line.split() if not line.startswith("# ") else [line]
        else:
            row = _split_at_name(line)
            if has_boxes:
                row[1:] = row[-1].split(maxsplit=4)
        yield number, list(map(cells.unquoted, row)) if quoted else row


def _csv_rows(file: LabelFile, separator: str) -> Iterator[Cells]:
    origin = file.origin._replace(if_malformed=_QUOTES_REMEDY)
    next_row = re.compile(f"\n[^\n]*{_SUFFIX} *{re.escape(separator)}")
    for number, row in cells.text_rows(file.path, origin, separator, quoted=True):
        if any("\n" in cell and next_row.search(cell) for cell in row):
            raise AnnotationError(
                f"{file.path}:{number}: a quote opens and runs into the next row. {_QUOTES_REMEDY}"
            )
        yield number, row


FORMAT = ListFormat("list", "text", _fits, _read)
