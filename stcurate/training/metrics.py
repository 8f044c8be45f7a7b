"""A run's log, `metrics.jsonl`, and its curves."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from stcurate.report import charts
from stcurate.store import files

LOG, CURVES = "metrics.jsonl", "curves.svg"


class LogRow(msgspec.Struct):
    step: int
    loss: float  # the mean since the previous row
    rate: float
    images_per_second: float
    unreadable: int
    val_accuracy: float | None = None
    val_loss: float | None = None
    val_character_errors: float | None = None  # edits for each character of the labels


def read(folder: Path, until: int) -> list[LogRow]:
    """Return the rows up to a checkpoint's step. Later ones, and a line cut by a kill, are left out."""
    if not (folder / LOG).exists():
        return []
    rows = []
    for line in (folder / LOG).read_bytes().splitlines():
        try:
            rows.append(msgspec.json.decode(line, type=LogRow))
        except msgspec.DecodeError:
            continue
    return [row for row in rows if row.step <= until]


def rewrite(folder: Path, rows: Sequence[LogRow]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    files.remove_drafts(folder / LOG)
    files.write_bytes(folder / LOG, msgspec.json.Encoder().encode_lines(rows))


def append(folder: Path, row: LogRow) -> None:
    with (folder / LOG).open("ab") as log:
        log.write(msgspec.json.encode(row) + b"\n")


def draw(folder: Path, rows: Sequence[LogRow]) -> None:
    losses = {
        "training": [(row.step, row.loss) for row in rows],
        "validation": [(row.step, row.val_loss) for row in rows if row.val_loss is not None],
    }
    accuracy = [(row.step, 100 * row.val_accuracy) for row in rows if row.val_accuracy is not None]
    panels = {"Loss": losses, "Accuracy, %": {"validation": accuracy}}
    files.write_bytes(folder / CURVES, charts.svg(panels).encode(), durable=False)
