"""The results of `check`, `diff` and `view` as text."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

import msgspec

from stcurate.cli.printing.terminal import heading, print_table, printable
from stcurate.review.check.findings import Check, describe

if TYPE_CHECKING:
    from stcurate.review.diff import Change, Diff
    from stcurate.review.view.viewer import View
    from stcurate.store.sample_table import Sample

_LONGEST = 200  # characters of a label or an outline


def print_check(result: Check) -> None:
    print_table(["split", "set", "samples"], ([s.split, s.name, s.samples] for s in result.sets), left=2)
    for title, findings, shown in (("Notes", result.notes, 3), ("Faults", result.faults, 10)):
        if findings:
            heading(title)
        for found in findings:
            print("\n".join(map(printable, describe(found, shown))))
    print("", *map(printable, result.scope), sep="\n")
    samples = _counted(sum(s.samples for s in result.sets), "sample")
    counts = (
        _counted(len(found), name) for name, found in (("fault", result.faults), ("note", result.notes))
    )
    print(f"{'Passed' if result.passed else 'Failed'}: {samples}, {', '.join(counts)}.")
    if result.review:
        print(f"Review the disputed labels with:\n  {printable(result.review)}")


def print_diff(result: "Diff") -> None:
    if result.sets:
        print_table(*_set_table(result))
    for title, lines in _sections(result):
        heading(title)
        print("".join(f"{line}\n" for line in lines), end="")
    if not result.same:
        print()
    print(_summary(result))


def print_markdown(result: "Diff") -> None:
    """Print a diff as Markdown. Users' text stands in code blocks, or has every symbol escaped."""

    def cell(value: object) -> str:
        if value is None:
            return ""
        text = f"{value:,}" if isinstance(value, int) else printable(str(value))
        return re.sub(r"[^\w ,/-]|_", lambda symbol: f"&#{ord(symbol[0])};", text)

    print(f"### Dataset changes\n\n{_summary(result)}\n")
    if result.sets:
        header, rows = _set_table(result)
        print("|", " | ".join(header), "|\n| :-- |" + " --: |" * (len(header) - 1))
        for name, *counts in rows:
            print(f"| <code>{cell(name)}</code> |", " | ".join(map(cell, counts)), "|")
    for title, lines in _sections(result):
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", " ".join(lines)))])
        print(
            f"\n<details open><summary>{title}</summary>\n",
            f"{fence}diff",
            *lines,
            fence,
            "\n</details>",
            sep="\n",
        )


def _set_table(result: "Diff") -> tuple[list[str], list[list[object]]]:
    header = ["set", "before", "after", *result.counts]
    rows: list[list[object]] = [
        [s.set, s.before, s.after, *map(s.counts.get, result.counts)] for s in result.sets
    ]
    if any(changed.reordered for changed in result.sets):
        header.append("reordered")
        for row, changed in zip(rows, result.sets, strict=True):
            row.append("yes" if changed.reordered else "")
    return header, rows


def _sections(result: "Diff") -> Iterator[tuple[str, list[str]]]:
    from stcurate.review.diff import KINDS

    if result.settings:
        yield "recipe", [printable(f"! {s.key}: {s.before} → {s.after}") for s in result.settings]
    for kind, count in result.counts.items():
        lines = [printable(_line(change)) for change in result.changes if change.kind == kind]
        more = [f"  and {count - len(lines):,} more"] if 0 < len(lines) < count else []
        yield f"{kind} ({count:,}): {KINDS[kind]}", lines + more


def _line(change: "Change") -> str:
    def short(text: str | None) -> str:
        return f"{text[:_LONGEST]}…" if text and len(text) > _LONGEST else text or ""

    sign = {"added": "+", "removed": "-"}.get(change.kind, "!")
    before, after = short(change.before), short(change.after)
    edit = f"  (edit: {change.edit})" if change.edit else ""
    if change.kind == "relabelled":
        return f"{sign} {change.id}  {before!r} → {after!r}{edit}"
    label = "" if change.label is None else f"{short(change.label)!r}  "
    return f"{sign} {change.id}  {label}{before} → {after}{edit}"


def _summary(result: "Diff") -> str:
    parts = [f"{count:,} {kind}" for kind, count in result.counts.items()]
    if reordered := sum(s.reordered for s in result.sets):
        parts.append(f"{_counted(reordered, 'set')} reordered")
    if result.settings:
        parts.append(f"{_counted(len(result.settings), 'setting')} changed")
    return f"{', '.join(parts)}." if parts else "The builds hold the same samples."


def print_sample(sample: "Sample") -> None:
    for name, value in msgspec.structs.asdict(sample).items():
        if value is not None and name not in ("row", "part"):
            print(f"{name:<13}{printable(str(value))}")


def print_samples(seen: "View") -> None:
    """List the samples on a sheet, since its font lacks many scripts."""
    header = ["", "id", "set or reason", "label"]
    rows = [[n, s.id, s.reason or s.place, s.text[:_LONGEST]] for n, s in enumerate(seen.samples, 1)]
    if any(sample.prediction is not None for sample in seen.samples):
        header.append("prediction")
        for row, sample in zip(rows, seen.samples, strict=True):
            row.append((sample.prediction or "")[:_LONGEST])
    print_table(header, rows, left=len(header))
    print(f"\nPage {seen.page:,} of {seen.pages:,}; {_counted(seen.total, 'sample')}.")


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
