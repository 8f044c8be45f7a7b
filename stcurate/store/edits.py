"""The edits file: people's decisions about samples, one line each, which every build applies."""

import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import msgspec

from stcurate.errors import StcurateError, unknown
from stcurate.limits import MAX_EDITS_BYTES, MAX_LABEL_CHARS
from stcurate.store import files

Action = Literal["relabel", "drop", "keep"]
ACTIONS: dict[str, Action] = {"relabel": "relabel", "drop": "drop", "keep": "keep"}
COLUMNS = ("id", "action", "label", "was", "note", "overrules")
EDITED_SUFFIX = "-edited"  # ends the name of a benchmark that edits have changed

# What a `keep` may overrule, by how grave it is. All reasons that are not about copies count as `rules`.
RULES = "rules"
GRAVITY = {RULES: 0, "duplicate": 1, "label_conflict": 1, "shared_photo": 2, "near_copy": 2, "leak": 3}

_SEPARATORS = "\t,;|"
_TITLE_LINES = 20  # that may stand above the header
_WAIT_SECONDS = 30  # for another writer
_AN_ACTION = rf"\b(?i:{'|'.join(ACTIONS)})\b"
_FORMULA = re.compile(r"'*[=+\-@\t\r]")  # a spreadsheet would run a cell that starts so


class Edit(msgspec.Struct, frozen=True, gc=False):
    """One decision. A `keep` may carry a label too."""

    id: str
    action: Action
    label: str = ""
    was: str = ""  # the label that the decision was made on; empty if not stated
    note: str = ""
    overrules: str = ""  # for a `keep`, the verdict that it was made on: a key of `GRAVITY`, or empty


def milder_than(reason: str) -> list[str]:
    """Return the values of `overrules` with which a `keep` does not hold against a reason."""
    return [name for name, gravity in GRAVITY.items() if gravity < GRAVITY.get(reason, 0)]


def gravest(*verdicts: str) -> str:
    """Return the gravest of some values of `overrules`. An empty one counts only if all are."""
    return max(verdicts, key=lambda verdict: GRAVITY.get(verdict, -1))


@dataclass
class EditsFile:
    """The edits in a file, with all that is needed to write it back as the user left it."""

    path: Path
    separator: str = "\t"
    header: list[str] = field(default_factory=lambda: list(COLUMNS))
    header_line: int = 1
    lines: dict[int, str] = field(default_factory=dict)  # by number; a quoted cell may span several
    edits: dict[str, Edit] = field(default_factory=dict)
    line_numbers: dict[str, list[int]] = field(default_factory=dict)  # of each id
    newline: str = "\n"
    byte_order_mark: str = ""

    def error(self, sample_id: str, problem: str) -> StcurateError:
        return StcurateError(f"{self.path}:{self.line_numbers[sample_id][0]}: {problem}")


def read_edits(path: Path) -> dict[str, Edit]:
    """Return the edit of each id, in the order of the file."""
    return read_edits_file(path).edits


def read_edits_file(path: Path) -> EditsFile:
    return _parse(path, _read_text(path))


def _parse(path: Path, text: str) -> EditsFile:
    found = EditsFile(path, newline="\r\n" if "\r\n" in text[: text.find("\n") + 1] else "\n")
    if text.startswith("\ufeff"):
        found.byte_order_mark, text = "\ufeff", text[1:]
    text = text.replace("\r\n", "\n") if "\n" in text else text.replace("\r", "\n")
    if not text.strip():
        found.lines[1] = "\t".join(COLUMNS)
        return found
    header = _find_header(text)
    if header is None:
        raise StcurateError(
            f"{path}: not an edits file, as it has no header with the columns id and action. "
            "Start it with the line: id<TAB>action<TAB>label"
        )
    found.header_line, found.separator, found.header = header
    for name in COLUMNS:
        if found.header.count(name) > 1:
            raise StcurateError(f"{path}:{found.header_line}: two columns are headed '{name}'. Rename one.")
    _read_lines(found, text)
    return found


def is_edits_file(path: Path) -> bool:
    """Tell by its header whether a file holds edits, and so is no list of labels."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return _find_header(file.read(1 << 14)) is not None


class Editor:
    """Changes an edits file again and again, and parses it anew only when someone else has changed it."""

    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        self._text = ""
        self._found = _parse(self._path, self._text)

    def current(self) -> Mapping[str, Edit]:
        """Return the edits that are on disk now. A file that does not exist yet has none."""
        text = _read_text(self._path) if self._path.exists() else ""
        if text != self._text:
            self._found, self._text = _parse(self._path, text), text
        return self._found.edits

    @contextmanager
    def editing(self) -> Iterator[dict[str, Edit]]:
        """Lock and read the file, and yield its edits to be changed. They are on disk when the block ends.

        Only the lines of changed ids are touched. A file that does not exist yet is created.
        """
        path = self._path
        busy = f"{path}: another program has been writing it for {_WAIT_SECONDS} seconds. Try again."
        try:
            with files.locked(path.with_name(f".{path.name}.lock"), busy, wait=_WAIT_SECONDS):
                edits = dict(self.current())
                yield edits
                if edits != self._found.edits or not path.exists():
                    found = _with_edits(self._found, edits)
                    text = found.byte_order_mark + found.newline.join([*found.lines.values(), ""])
                    files.write_bytes(path, text.encode())
                    self._found, self._text = found, text
        except OSError as error:
            raise StcurateError(f"{path}: cannot be written: {error.strerror}. Nothing was saved.") from None


def editing(path: Path) -> AbstractContextManager[dict[str, Edit]]:
    """Change a file once, as `Editor.editing` does."""
    return Editor(path).editing()


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_EDITS_BYTES:
            raise StcurateError(f"{path}: over {MAX_EDITS_BYTES:,} bytes. Is it an edits file?")
        return path.read_bytes().decode()
    except FileNotFoundError:
        raise StcurateError(
            f"{path}: no such edits file. Start one with: stcurate view BUILD --edits {path}"
        ) from None
    except OSError as error:
        raise StcurateError(f"{path}: cannot be read: {error.strerror}. Name an edits file.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise StcurateError(f"{path}:{line}: not valid UTF-8. Save the file as UTF-8.") from None


def _find_header(text: str) -> tuple[int, str, list[str]] | None:
    """Return the header's line number, its separator and its names."""
    for number, line in enumerate(text.split("\n", _TITLE_LINES)[:_TITLE_LINES], 1):
        for separator in _SEPARATORS:
            names = [_column_name(cell) for cell in line.split(separator)]
            if "id" in names and "action" in names:
                return number, separator, names
    return None


def _column_name(cell: str) -> str:
    return cell.strip().strip('"').strip().lower()


def _read_lines(found: EditsFile, text: str) -> None:
    width = len(found.header)
    positions = [found.header.index(name) if name in found.header else width for name in COLUMNS]
    padding = [""] * (width + 1)
    for number, line, cells in _rows(text, found.separator, found.header.index("id")):
        found.lines[number] = line
        if line.startswith("#") or number == found.header_line:
            continue
        if len(cells) > width and "".join(cells[width:]).strip() and number > found.header_line:
            raise StcurateError(
                f"{found.path}:{number}: {len(cells)} cells under a header of {width}. "
                "Put quotes around a label that holds the separator."
            )
        cells = cells[:width] + padding
        sample_id, action, label, was, note, overrules = [cells[position] for position in positions]
        sample_id, action = sample_id.strip(), action.strip().lower()
        is_title = number < found.header_line and action not in ACTIONS
        is_header_again = action == "action" and sample_id.lower() == "id"
        if is_title or is_header_again or not (sample_id or action or label.strip()):
            continue
        if "'" in line:
            sample_id, label, was, note = map(_unescaped, (sample_id, label, was, note))
        if not sample_id or action not in ACTIONS:
            raise _malformed(f"{found.path}:{number}", sample_id, action, line)
        _add(found, number, Edit(sample_id, ACTIONS[action], label, was, note, overrules.strip().lower()))


def _malformed(place: str, sample_id: str, action: str, line: str) -> StcurateError:
    if sample_id and action:
        return unknown("action", action, ACTIONS, place)
    return StcurateError(
        f"{place}: expected an id and an action, but found {line[:80]!r}. "
        "Separate the cells as the header does, or start the line with # to make it a comment."
    )


def _add(found: EditsFile, number: int, edit: Edit) -> None:
    problem = _problem(edit)
    if problem:
        raise StcurateError(f"{found.path}:{number}: {problem}")
    earlier = found.edits.get(edit.id)
    if earlier is None:
        found.edits[edit.id] = edit
        found.line_numbers[edit.id] = [number]
        return
    actions = {earlier.action, edit.action}
    labels = {earlier.label, edit.label} - {""}
    if ("drop" in actions and len(actions) > 1) or len(labels) > 1:
        raise StcurateError(
            f"{found.path}:{number}: line {found.line_numbers[edit.id][0]} decides otherwise about "
            f"{edit.id}. Delete one of the two."
        )
    action = "keep" if "keep" in actions else edit.action
    found.edits[edit.id] = Edit(
        edit.id,
        action,
        edit.label or earlier.label,
        edit.was or earlier.was,
        edit.note or earlier.note,
        gravest(edit.overrules, earlier.overrules),
    )
    found.line_numbers[edit.id].append(number)


def _problem(edit: Edit) -> str | None:
    if edit.action == "relabel" and not edit.label.strip():
        return f"no label to give {edit.id}. Fill the column `label`, or change the action to drop."
    if len(edit.label) > MAX_LABEL_CHARS:
        return f"the label of {edit.id} has over {MAX_LABEL_CHARS:,} characters. Look for a broken quote."
    if edit.overrules and edit.overrules not in GRAVITY:
        return (
            f"`overrules` is {edit.overrules[:40]!r}. Leave it empty, or write one of: {', '.join(GRAVITY)}."
        )
    return None


def _rows(text: str, separator: str, id_column: int) -> Iterator[tuple[int, str, list[str]]]:
    """Yield the number, text and cells of each row.

    Labels often hold quotes, and people type them as they are. So a quote that does not close its cell is
    text, as is one that would run on into the line of another edit.
    """
    between = re.escape(separator)
    an_edit = rf"(?=[^\n]*/)(?:[^\n]*{between})?[ \"]*{_AN_ACTION}"  # every id has a slash
    line_break = rf"\n(?!{an_edit})"
    cell = re.compile(rf'( *"(?:[^"\n]|""|{line_break})*+" *|[^{between}\n]*)({between}|\n|\Z)')
    start, number = 0, 1
    while start < len(text):
        end = text.find("\n", start)
        line = text[start:] if end < 0 else text[start:end]
        if '"' in line and not line.startswith("#"):
            cells = []
            for found in cell.finditer(text, start):
                cells.append(found[1])
                if found[2] != separator:
                    line = text[start : found.end(1)]
                    break
            quotes_all = len(cells) > id_column and cells[id_column].lstrip().startswith('"')
            yield number, line, [_unquoted(cell, always=quotes_all or separator != "\t") for cell in cells]
            number += line.count("\n")
        else:
            yield number, line, line.split(separator)
        start += len(line) + 1
        number += 1


def _unquoted(cell: str, *, always: bool) -> str:
    """Remove CSV's quotes. Between tabs, `"OPEN"` keeps its own, since no writer would have added them."""
    quoted = re.fullmatch(r' *"((?:[^"]|"")*+)" *', cell)
    if quoted and (always or _needs_quotes(quoted[1], "\t,;") or not quoted[1]):
        return quoted[1].replace('""', '"')
    return cell


def _needs_quotes(text: str, separators: str) -> bool:
    return any(character in text for character in '"\n\r' + separators)


def _unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _escaped(text: str, separator: str) -> str:
    if _FORMULA.match(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _needs_quotes(text, separator) else text


def _with_edits(found: EditsFile, edits: dict[str, Edit]) -> EditsFile:
    """Return the file with other edits. Its lines keep their numbers, which from then on only name them."""
    lines, header, separator = dict(found.lines), list(found.header), found.separator
    line_numbers, unused_number = dict(found.line_numbers), max(found.lines) + 1
    changed = [edit for edit in edits.values() if found.edits.get(edit.id) != edit]
    for name in COLUMNS:
        if name not in header and any(getattr(edit, name) for edit in changed):
            header.append(name)
            lines[found.header_line] += separator + name
    for sample_id in found.edits.keys() - edits.keys():
        for number in line_numbers.pop(sample_id):
            del lines[number]
    for edit in changed:
        problem = _problem(edit)
        if problem:
            raise StcurateError(f"{found.path}: {problem}")
        first, *others = line_numbers.get(edit.id, [0])
        old_cells = next(_rows(lines[first], separator, header.index("id")))[2] if first else []
        cells = [_escaped(_unescaped(cell), separator) for cell in old_cells] + [""] * len(header)
        for name in set(COLUMNS).intersection(header):
            cells[header.index(name)] = _escaped(getattr(edit, name), separator)
        if not first:
            first, unused_number = unused_number, unused_number + 1
        lines[first], line_numbers[edit.id] = separator.join(cells[: len(header)]), [first]
        for number in others:
            del lines[number]
    return replace(found, header=header, lines=lines, line_numbers=line_numbers, edits=dict(edits))
