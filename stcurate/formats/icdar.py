"""ICDAR's outlines: a text file for each photo, with the corners and then the text on each line.

The dialects differ in what stands between and after the corners. One must account for all lines of a folder.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from stcurate.errors import AnnotationError, StcurateError
from stcurate.formats.cells import QUOTED, unquoted
from stcurate.formats.label_file import LabelFile
from stcurate.formats.listing import ICDAR_MARK, LooseEnds, Sidecar, SidecarFormat, Sidecars, Traits, no_text
from stcurate.formats.records import Record
from stcurate.formats.suspect_labels import is_number_with_commas

_NUMBER = r"-?(?:0|[1-9]\d*+)(?:\.\d*+)?"
_FIRST_SEPARATOR = re.compile(rf'\s*+"?{_NUMBER}"?(?: *+([,;\t])|( ))')
_NUMBER_FIELDS = {
    ",": re.compile(rf' *+"?({_NUMBER})"? *+(?:[,\t]|$)'),
    ";": re.compile(rf' *+"?({_NUMBER})"? *+(?:;|$)'),
    "\t": re.compile(rf" *+({_NUMBER}) *+(?:\t|$)"),
    " ": re.compile(rf" *+({_NUMBER})(?:\s++|$)"),
}
_USUAL_LINE = re.compile(rf'(?:{_NUMBER},){{8}}[^\d\s"-]')
_LAST_CORNER = re.compile(rf" *+({_NUMBER}) ++")  # some files have a space before the text
_IN_QUOTES = re.compile(r'\s*".*"\s*')
_KNOWN_SCRIPT = re.compile(
    r"(Arabic|Latin|Chinese|Japanese|Korean|Bangla|Hindi|Symbols|Mixed|None|null),(?! )"
)
_ANY_SCRIPT = re.compile(r"([A-Z][a-z]+|null),")
_FLAG = re.compile(r'([01]),"(.*)"\s*')
_CLASS_FIELD = re.compile(r"\d{1,2}, ?[^\d\s]")
# A header, a comment, and the empty or title rows that a spreadsheet pads with separators.
_NO_WORD = re.compile(r"(?i)x_?[01][,;\t ]+y_?[01][,;\t ]|# |sep=.$|[^\d,;]*+[,;]{4,}$")
_NEXT_LINE = re.compile(r"(?:(?<!\d)\d++[,; ]){8}")
_CTW_MARK = "####"  # CTW1500 has it between a polygon and its text

_BOX, _QUAD, _HEXAGON = 4, 8, 12  # numbers in an outline
# How much of its smallest enclosing rectangle a four-cornered outline fills. A triangle fills a half.
_MIN_FILL = 0.6
_RECTANGLE_FILL = 0.85
_MAX_GROWTH = 1.3  # of a rectangle's area, by further points that may still be its corners
_LINES_TO_TELL = 5
_CHECKED_OUTLINES = 200
_SHAPE = "A line is x1,y1,x2,y2,x3,y3,x4,y4,label."


@dataclass(slots=True)
class _Line:
    file: Path
    number: int
    text: str
    separator: str
    values: list[float]  # of the fields at its start that are numbers
    ends: dict[int, int]  # by a count of those fields, where the next one starts
    size: int = 0  # how many of them are its outline
    label: str = ""
    illegible: bool = False

    @property
    def only_numbers(self) -> bool:
        return bool(self.values) and not self.after(len(self.values)).strip()

    def after(self, count: int) -> str:
        return self.text[self.ends[count] :]

    def error(self, cause: str, remedy: str) -> AnnotationError:
        return AnnotationError(f"{self.file}:{self.number}: {cause}: {self.text[:120]!r}. {remedy}")


def _parse(file: Path, number: int, text: str) -> _Line:
    if _USUAL_LINE.match(text):  # at a fifth of the cost
        *corners, label = text.split(",", _QUAD)
        return _Line(file, number, text, ",", list(map(float, corners)), {_QUAD: len(text) - len(label)})
    first = _FIRST_SEPARATOR.match(text)
    line = _Line(file, number, text, first[1] or first[2] if first else ",", [], {})
    field, at = _NUMBER_FIELDS[line.separator], 0
    while at < len(text):
        found = field.match(text, at)
        if not found and len(line.values) in (_BOX - 1, _QUAD - 1):
            found = _LAST_CORNER.match(text, at)
        if not found:
            break
        at = found.end()
        line.values.append(float(found[1]))
        line.ends[len(line.values)] = at
    return line


def _fits(file: LabelFile) -> bool:
    return any(len(_parse(file.path, *line).values) >= _BOX for line in file.head[:_LINES_TO_TELL])


def _read(files: Sequence[LabelFile]) -> Sidecars:
    by_file = [
        [_parse(file.path, *line) for line in file.lines() if not _NO_WORD.match(line[1])] for file in files
    ]
    lines = [line for own in by_file for line in own]
    spec = files[0].spec
    if spec.text_field:
        what = _cut_as_asked(lines, spec.text_field)
    else:
        _refuse_numbers_alone(lines)
        what = _cut_outlines(lines)
        _refuse_shifted_corners(lines)
        what += _remove_fields(
            [line for line in lines if line.size == _QUAD], by_file, keep_commas=spec.format == "plain"
        )
    if spec.format != "plain" and _remove_quotes(lines, by_file, always=spec.format == "quoted"):
        what += ", with quotes as in CSV"
    sidecars = [
        Sidecar(file.path, [(line.number, _record(line, key)) for key, line in enumerate(own, 1)])
        for file, own in zip(files, by_file, strict=True)
    ]
    boxes = [line for line in lines if line.size == _BOX]
    is_ic13 = all(_IN_QUOTES.fullmatch(line.after(_BOX)) for line in boxes)
    order = "xyxy" if is_ic13 else "unknown"
    traits = Traits(f"ICDAR outlines{what}", ICDAR_MARK, "difficult", order if boxes else "")
    return Sidecars(traits if spec.text_field else traits._replace(loose_ends=_loose_ends(lines)), sidecars)


def is_label_of_a_crop(file: LabelFile) -> bool:
    """Tell whether a file that fits may as well hold one label, such as `1,234,567,890`."""
    return len(file.head) == 1 and len(_parse(file.path, *file.head[0]).values) < _QUAD


def _loose_ends(lines: Sequence[_Line]) -> LooseEnds | None:
    """Return None where quotes or a known field show where the labels start."""
    if not lines or 2 * sum(line.label != line.after(line.size) for line in lines) > len(lines):
        return None
    first = lines[0]
    is_spaced = first.separator != " " and f"{first.separator} " in first.text[: first.ends[first.size]]
    separator = f"{first.separator} " if is_spaced else first.separator
    if any(line.size != first.size for line in lines) or first.size > _QUAD:
        return LooseEnds(separator)
    return LooseEnds(separator, f"--text-field {first.size + 2}-", f"--text-field {first.size + 1}")


def _record(line: _Line, key: int) -> Record:
    return Record("", line.label, line.values[: line.size], str(key), line.illegible)


def _cut_as_asked(lines: Sequence[_Line], asked: str) -> str:
    """Apply --text-field: `9` is one field, `10-` runs to the line's end, and `last` follows a polygon."""
    field = re.fullmatch(r"([5-9]|[1-9]\d{1,3})(-?)", asked)
    if not field and asked != "last":
        raise StcurateError(
            f"{lines[0].file}: --text-field {asked}: expected a field such as 9 or 10-, or last."
        )
    for line in lines:
        fields = line.text.split() if line.separator == " " else line.text.split(line.separator)
        start = int(field[1]) - 1 if field else len(fields) - 1
        line.size = (_QUAD if start >= _QUAD else _BOX) if field else start
        if len(line.values) < line.size or line.size % 2 or line.size < _BOX:
            raise line.error("expected pairs of numbers before the text", _SHAPE)
        line.label = line.separator.join(fields[start:] if field and field[2] else fields[start : start + 1])
    return f", with the text in field {asked}"


def _refuse_numbers_alone(lines: Sequence[_Line]) -> None:
    """Refuse YOLO's files, and outlines that have no text after them."""
    if not all(line.only_numbers for line in lines):
        return
    where = f"{lines[0].file}:{lines[0].number}"
    if all(
        len(line.values) > _BOX and all(0 <= value <= 1.01 for value in line.values[1:]) for line in lines
    ):
        raise no_text(where, "YOLO labels, which are classes and boxes")
    has_labels = (
        len(line.values) % 2 or is_number_with_commas(line.after(min(len(line.values), _QUAD)))
        for line in lines
    )
    if not any(has_labels) or all(line.separator == " " and len(line.values) < _QUAD for line in lines):
        remedy = "If each file is the label of a crop, add --format text --accept-labels."
        raise no_text(where, "lines of numbers alone", remedy)


def _cut_outlines(lines: Sequence[_Line]) -> str:
    """Find where each line's outline ends and its label starts."""
    has_corners = any(len(line.values) >= _QUAD for line in lines)
    for line in lines:
        count = len(line.values)
        if count >= _QUAD:
            line.size = _QUAD if count < _QUAD + 2 else _outline_size(line)
        elif (count == _BOX and _IN_QUOTES.fullmatch(line.after(_BOX))) or (
            count in (_BOX, _BOX + 1) and not has_corners
        ):
            line.size = _BOX
        else:
            raise line.error("expected 8 numbers and the text", f"Mend or delete it. {_SHAPE}")
        line.label = line.after(line.size)
        if line.label.startswith(_CTW_MARK) and (line.size > _QUAD or line.label.strip("#")):
            line.label = line.label.removeprefix(_CTW_MARK)
        if len(line.label) > 2 * _QUAD and _NEXT_LINE.search(line.label):
            raise line.error("its text runs into another outline", "Put a line break between them.")
    worded = [line for line in lines if not line.only_numbers]
    if worded and all(line.separator == " " and len(line.values) > line.size for line in worded):
        field = worded[0].size + 1
        remedy = (
            f"If it is part of the text, add --text-field {field}- --accept-labels. If not, "
            f"add --text-field {field + 1}-."
        )
        raise worded[0].error("every line has a number between its corners and its words", remedy)
    return ", some as polygons" if any(line.size > _QUAD for line in lines) else ""


def _outline_size(line: _Line) -> int:
    """Tell a polygon from four corners and a label that starts with numbers, by the shape that they make."""
    size = (len(line.values) - line.only_numbers) // 2 * 2
    rest = line.after(size)
    if rest.startswith(_CTW_MARK) or (size >= _HEXAGON and _IN_QUOTES.fullmatch(rest)):
        return size
    area, fill = _area_and_fill(line.values[:_QUAD])
    if (
        fill >= _MIN_FILL
        and is_number_with_commas(line.after(_QUAD))
        and (size == _QUAD or fill >= _RECTANGLE_FILL)
    ):
        return _QUAD
    is_polygon = size > _QUAD and _closes(line.values[:size])
    whole_area, _ = _area_and_fill(line.values[: len(line.values) // 2 * 2])
    if fill >= _RECTANGLE_FILL and whole_area > _MAX_GROWTH * area and not (is_polygon and size >= _HEXAGON):
        return _QUAD
    is_whole = not line.only_numbers or len(line.values) % 2 == 1
    if is_whole and is_polygon and (size >= _HEXAGON or fill < _RECTANGLE_FILL):
        return size
    raise line.error(
        "not clear where the outline ends and the text starts",
        "If every outline has four corners, add --text-field 9-. If no text has a comma, "
        "add --text-field last.",
    )


def _area_and_fill(values: Sequence[float]) -> tuple[float, float]:
    """Return the area of the points' convex hull, and its share of the smallest rectangle around them."""
    points = np.clip(values, -1e7, 1e7).astype(np.float32).reshape(-1, 2)
    area, (width, height) = cv2.contourArea(cv2.convexHull(points)), cv2.minAreaRect(points)[1]
    return area, area / (width * height) if width * height else 0


def _closes(values: Sequence[float]) -> bool:
    """Tell whether the last point lies by the others, as the last corner of a polygon does."""
    points = np.array(values).reshape(-1, 2)
    low, high = points[:-1].min(axis=0), points[:-1].max(axis=0)
    slack = (high - low).min() / 2
    return bool(((low - slack <= points[-1]) & (points[-1] <= high + slack)).all())


def _refuse_shifted_corners(lines: Sequence[_Line]) -> None:
    """A field before the corners, or corners in another order, give outlines that are no quadrilaterals."""
    quads = [line for line in lines if line.size == _QUAD][:_CHECKED_OUTLINES]
    shapes = [(line, *_area_and_fill(line.values[:_QUAD])) for line in quads]
    odd = [line for line, area, fill in shapes if fill < _MIN_FILL and (area or len(line.values) > _QUAD)]
    if 2 * len(odd) > len(quads):
        raise odd[0].error(
            "its first 8 numbers are not the corners of an outline", f"Remove other fields. {_SHAPE}"
        )
    polygons = [line for line in lines[:_CHECKED_OUTLINES] if line.size > _QUAD]
    odd = [line for line in polygons if not _closes(line.values[2 : line.size] + line.values[:2])]
    if 2 * len(odd) > min(len(lines), _CHECKED_OUTLINES):
        raise odd[0].error("its first 2 numbers lie far from its outline", f"Remove other fields. {_SHAPE}")


def _remove_fields(lines: Sequence[_Line], by_file: Sequence[Sequence[_Line]], *, keep_commas: bool) -> str:
    """Remove MLT's script or RCTW's flag from the start of each label. All lines have it, or none."""
    if _in_every_line(lines, _KNOWN_SCRIPT.match, _ANY_SCRIPT.match, "a script"):
        for line in lines:
            line.label = line.label.partition(",")[2]
        return ", with scripts as in MLT"
    if _in_every_line(lines, _FLAG.fullmatch, _FLAG.fullmatch, "a flag"):
        for line in lines:  # quotes inside the text are not escaped
            line.illegible, line.label = line.label[0] == "1", line.label.rstrip()[3:-1]
        return ", with flags as in RCTW"
    for own in by_file:
        if len(own) > 1 and all(_CLASS_FIELD.match(line.label) for line in own):
            field = own[0].size + 1
            remedy = (
                f"To leave it out, add --text-field {field + 1}-. To keep it, "
                f"add --text-field {field}- --accept-labels."
            )
            raise own[0].error("every line has a number before its text", remedy)
    padded = [
        line for line in lines if line.label.endswith(line.separator) and line.label.strip(line.separator)
    ]
    if 2 * len(padded) >= len(lines) > 1 and not keep_commas and padded[0].separator in ",;":
        raise padded[0].error(
            "most lines end in a comma, as a spreadsheet leaves them",
            "Remove those, or add --format plain to keep them in the labels.",
        )
    return ""


def _in_every_line(
    lines: Sequence[_Line], surely: Callable[[str], object], possibly: Callable[[str], object], field: str
) -> bool:
    first = next((line for line in lines if surely(line.label)), None)
    if first is None:
        return False
    for line in lines:
        if not possibly(line.label):
            raise line.error(
                f"{first.file.name}:{first.number} has {field} before its text, but this line has none",
                "Give all lines the same fields. If all after the corners is text, add --text-field 9-.",
            )
    return True


def _remove_quotes(lines: Sequence[_Line], by_file: Sequence[Sequence[_Line]], *, always: bool) -> bool:
    """Remove IC13's quotes, and those that a CSV writer put: around all labels, or just where needed."""
    for line in lines:
        if line.size == _BOX and _IN_QUOTES.fullmatch(line.label):
            line.label = '"' + line.label.strip()[1:-1].replace('\\"', '""') + '"'
    marked = [
        line
        for line in lines
        if ('"' in line.label or line.separator in line.label.strip()) and line.label != "###"
    ]
    quoted = [line for line in marked if QUOTED.fullmatch(line.label.strip())]
    worded = [line for line in lines if line.label.strip() not in ("", "###")]
    only_where_needed = len(quoted) == len(marked) and all(
        re.search('[",;]', line.label.strip()[1:-1]) for line in quoted
    )
    is_csv = always or len(quoted) == len(worded) > 1 or only_where_needed
    for line in quoted:
        if is_csv or line.size == _BOX:
            line.label = unquoted(line.label.strip())
    for own in () if is_csv else by_file:
        if len(own) > 1 and all(QUOTED.fullmatch(line.label.strip()) for line in own):
            remedy = "To remove the quotes, add --format quoted. To keep them, add --format plain."
            raise own[0].error("all labels of this file are in quotes, unlike those of other files", remedy)
    return is_csv and any(line.size != _BOX for line in quoted)


FORMAT = SidecarFormat("icdar", "text", _fits, _read)
