"""A table whose columns are known by name, such as a file of edits or of predictions."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from stcurate.errors import AnnotationError
from stcurate.formats import cells
from stcurate.formats.cells import Cells
from stcurate.formats.lines import Origin, numbered_lines

_MAX_TITLE_ROWS = 200
_ORIGIN = Origin("Mend its quotes.", "Save it as UTF-8.")


def read_named_columns(
    file: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    one_of: Sequence[str] = (),
    numbers: Collection[str] = (),
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row's line number, and its cell for each of the named columns that the table has.

    The table may be a workbook, or text with tabs, commas, semicolons or bars. Title rows, blank rows, a
    repeated header, other columns and the header's letter case make no difference. Cells are not stripped.
    The header has every `required` name, and at least `one_of` those.
    In a workbook, only the columns in `numbers` may hold decimal numbers.
    """
    rows = _rows_from_header(file, required, one_of)
    _, header = next(rows)
    headings = [cells.heading(cell) for cell in header[: cells.filled(header)]]
    columns = {}
    for name in (*required, *one_of, *optional):
        if headings.count(cells.heading(name)) > 1:
            raise AnnotationError(f"{file}: two columns are headed '{name}'. Delete or rename one.")
        if cells.heading(name) in headings:
            columns[name] = headings.index(cells.heading(name))
    for number, row in rows:
        width = cells.filled(row)
        if not width or row == header:
            continue
        if width > len(headings):
            raise AnnotationError(
                f"{file}:{number}: {width} fields, but the header has {len(headings)}. "
                "Put quotes around a text that holds the separator."
            )
        row += [""] * (len(headings) - len(row))
        values = {name: row[at] for name, at in columns.items()}
        for name, value in values.items():
            if value.startswith(cells.NOT_TEXT):
                values[name] = (
                    value[1:] if name in numbers else cells.exact_text(value, f"{file}:{number}", name)
                )
        yield number, values


def _rows_from_header(file: Path, required: Sequence[str], one_of: Sequence[str]) -> Iterator[Cells]:
    wanted = {cells.heading(name) for name in required}
    choices = {cells.heading(name) for name in one_of}

    def header_among(rows: Iterable[Cells]) -> Cells | None:
        for row in islice(rows, _MAX_TITLE_ROWS):
            headings = set(map(cells.heading, row[1]))
            if wanted <= headings and (choices & headings or not choices):
                return row
        return None

    if file.suffix.lower() == ".xlsx":
        for _, rows in cells.sheets(file):
            if header := header_among(rows):
                return iter(rows[rows.index(header) :])
    else:
        for separator in cells.SEPARATORS:
            if header := header_among(cells.text_rows(file, _ORIGIN, separator, quoted=False)):
                return _text_rows_from(file, header, separator)
    raise AnnotationError(
        f"{file}: no header with the columns {', '.join([*required, *one_of[:1]])}. Add it as the first line."
    )


def _text_rows_from(file: Path, header: Cells, separator: str) -> Iterator[Cells]:
    body = (line for number, line in numbered_lines(file, _ORIGIN) if number > header[0])
    quoted = separator in ",;" or '"' in "".join(header[1]) or cells.has_csv_quotes(body, separator)
    return (row for row in cells.text_rows(file, _ORIGIN, separator, quoted=quoted) if row[0] >= header[0])
