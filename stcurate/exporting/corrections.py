"""`import-edits`: turn the corrections that were made in Label Studio into edits."""

from pathlib import Path
from typing import Any

import msgspec

from stcurate.errors import StcurateError
from stcurate.exporting.layouts.label_studio import ID_KEY, TEXT_FIELD, VERDICT_FIELD
from stcurate.formats.json_file import read_json
from stcurate.formats.lines import Origin
from stcurate.store.edits import Edit, editing

_REMEDY = "Export the project from Label Studio as JSON or JSON-MIN."
_NOTE = "Label Studio"  # marks the lines that an import wrote, and that a later one may take back


class ImportedEdits(msgspec.Struct, kw_only=True):
    """What became of each task."""

    edits: Path
    relabelled: int = 0
    dropped: int = 0
    unchanged: int = 0
    unanswered: int = 0


def import_edits(project: Path | str, *, edits: Path | str) -> ImportedEdits:
    """Add to the file `edits` the decisions in a Label Studio project that `export` made the tasks of."""
    project, result = Path(project), ImportedEdits(edits=Path(edits))
    tasks: dict[str, dict[str, Any]] = {}
    answers: dict[str, set[str | None]] = {}  # several people may answer one task; None is a drop
    for number, task in enumerate(read_json(project, list[dict[str, Any]], Origin(_REMEDY, _REMEDY)), 1):
        try:
            data = task.get("data", task)
            sample_id = str(data[ID_KEY])
            tasks[sample_id] = data
            answers.setdefault(sample_id, set()).update(_answers(task))
        except (KeyError, TypeError, AttributeError):
            raise StcurateError(
                f"{project}: task {number} is not one that `stcurate export --layout label-studio` wrote. "
                f"To read other Label Studio projects: stcurate build --from {project}"
            ) from None

    with editing(result.edits) as decided:
        for sample_id, given in answers.items():
            data = tasks[sample_id]
            if len(given) > 1:
                listed = " and ".join(sorted("drop" if text is None else repr(text) for text in given))
                raise StcurateError(
                    f"{project}: {sample_id} has the answers {listed}. Keep one in Label Studio."
                )
            if not given:
                result.unanswered += 1
                continue
            (text,), before = given, decided.get(sample_id)
            edit = _edit_for(sample_id, text, data.get("was") or "", before)
            if text == (data.get("label") or "").strip() and not data.get("model_labelled"):
                result.unchanged += 1
                if before and before.note == _NOTE:  # the answer has been changed back
                    decided[sample_id] = edit
                continue
            decided[sample_id] = edit
            if text is None:
                result.dropped += 1
            else:
                result.relabelled += 1
    return result


def _edit_for(sample_id: str, text: str | None, was: str, before: Edit | None) -> Edit:
    """Return the line for an answer. A person's note stays, and so does a `keep` with what it overrules."""
    note = before.note if before and before.note else _NOTE
    if text is None:
        return Edit(sample_id, "drop", "", was, note)
    if before and before.action == "keep":
        return Edit(sample_id, "keep", text, was, note, before.overrules)
    return Edit(sample_id, "relabel", text, was, note)


def _answers(task: dict[str, Any]) -> set[str | None]:
    """Return the texts that people gave. The model's `predictions` are no answers."""
    if "data" not in task:  # JSON-MIN has a row for each annotation
        forms = [task]
    else:
        forms = [
            {
                part["from_name"]: part["value"].get("text") or part["value"].get("choices")
                for part in made["result"]
            }
            for made in task.get("annotations", ())
            if not made.get("was_cancelled")
        ]
    answers: set[str | None] = set()
    for form in forms:
        texts = form.get(TEXT_FIELD) or []
        if form.get(VERDICT_FIELD):
            answers.add(None)
        else:
            answers.update(filter(None, map(str.strip, [texts] if isinstance(texts, str) else texts)))
    return answers
