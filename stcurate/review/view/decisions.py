"""Turn a reviewer's decisions into lines of the edits file, and take them back."""

import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from xxhash import xxh3_64_hexdigest

from stcurate.errors import StcurateError
from stcurate.limits import MAX_LABEL_CHARS
from stcurate.store.edits import GRAVITY, RULES, Action, Edit, Editor, gravest, milder_than
from stcurate.store.sample_table import Sample

Choice = Literal["accept", "correct", "drop", "keep", "clear"]


class OutdatedError(StcurateError):
    """The page showed a sample otherwise than it is now."""


class _Step(NamedTuple):
    id: str
    before: Edit | None
    after: Edit | None


class Decisions:
    """The edits file of one viewer. Other viewers and editors may change the file at any time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._editor = Editor(path)
        self._lock = threading.Lock()
        self._history: list[list[_Step]] = []
        self.current()  # a file with a fault is refused before any page opens

    def current(self) -> Mapping[str, Edit]:
        """Return the edits that are on disk now."""
        with self._lock:
            return self._editor.current()

    def decide(self, choice: Choice, shown: list[tuple[Sample, str]], text: str) -> tuple[int, str]:
        """Write one choice for some samples, each given with the `state_of` that the page showed.

        All are written or none. The result is the number that `undo` takes, and a summary.
        """
        with self._lock, self._editor.editing() as edits:
            steps = []
            for sample, state in shown:
                before = edits.get(sample.id)
                if state != state_of(sample, before):
                    raise OutdatedError(
                        f"Nothing was saved: {sample.id} has changed in another tab, in the file or in a "
                        "rebuild. The page now shows it as it is."
                    )
                steps.append(_Step(sample.id, before, edit_for(choice, sample, before, text)))
            for step in steps:
                _put(edits, step.id, step.after)
            self._history.append(steps)
            number = len(self._history) - 1
        if len(steps) != 1:
            return number, f"{choice} {len(steps):,} samples"
        sample, edit = shown[0][0], steps[0].after
        return number, f"“{sample.text}” {describe(edit, sample) if edit else 'undecided'}"

    def undo(self, number: int) -> None:
        """Put back what a decision replaced, unless one of its samples has been decided again."""
        if not 0 <= number < len(self._history):
            raise OutdatedError("There is nothing to undo.")
        with self._lock, self._editor.editing() as edits:
            for step in self._history[number]:
                if edits.get(step.id) != step.after:
                    raise OutdatedError(f"Not undone: {step.id} has since been decided elsewhere.")
            for step in self._history[number]:
                _put(edits, step.id, step.before)


def _put(edits: dict[str, Edit], name: str, edit: Edit | None) -> None:
    if edit is None:
        edits.pop(name, None)
    else:
        edits[name] = edit


def state_of(sample: Sample, edit: Edit | None) -> str:
    """Digest all that a decision on a sample rests on."""
    return xxh3_64_hexdigest(msgspec.json.encode([sample.label, sample.reason, sample.reading, edit]))


def proposed_label(sample: Sample) -> str | None:
    """Return the reading that `accept` makes the label. Without one, it accepts what the build decided."""
    is_news = sample.reading != sample.label or sample.pseudo_label is not None
    return sample.reading if is_news and not sample.match and (sample.reading or "").strip() else None


def edit_for(choice: Choice, sample: Sample, before: Edit | None, text: str = "") -> Edit | None:
    """Return the line that a choice puts in place of a sample's earlier one."""
    was_kept = before is not None and before.action == "keep"
    # What an earlier `keep` overrules: as its line says, or else as the build took it.
    overruled = (before.overrules or sample.overrules or "") if before and was_kept else ""

    def line(action: Action, label: str = "", overrules: str = "") -> Edit:
        return Edit(sample.id, action, label, sample.source_label, before.note if before else "", overrules)

    def labelled(label: str) -> Edit:
        return line("keep", label, overruled) if was_kept else line("relabel", label)

    if choice == "clear":
        return None
    if choice == "correct":
        if not text.strip():
            raise StcurateError("A label cannot be empty. Drop the sample, if it has no text.")
        if len(text) > MAX_LABEL_CHARS:
            raise StcurateError(f"A label has at most {MAX_LABEL_CHARS:,} characters.")
        return labelled(text.strip())
    reading = proposed_label(sample)
    if choice == "accept" and reading:
        return labelled(reading)
    if choice == "drop" or (choice == "accept" and sample.reason):
        return line("drop")
    # What is left is to keep the sample. If the build has nothing against it, that confirms its label.
    if sample.reason in (None, "rejected") and sample.label and sample.label.strip():
        return labelled(sample.label)
    shown = sample.reason if sample.reason and sample.reason in GRAVITY else RULES
    return line("keep", before.label if before else "", gravest(shown, overruled))


def describe(edit: Edit, sample: Sample) -> str:
    """Say in a few words what a line does."""
    if edit.action == "drop":
        return "dropped"
    if edit.action == "keep":
        if (edit.overrules or sample.overrules) in milder_than(sample.reason or ""):
            return f"kept, but since dropped as {sample.reason}"
        return f"kept as {edit.label}" if edit.label not in ("", sample.source_label) else "kept"
    is_confirmed = (
        edit.label == sample.label and sample.original_label is None and sample.pseudo_label is None
    )
    return "confirmed" if is_confirmed else f"→ {edit.label}"
