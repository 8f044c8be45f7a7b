"""What a spreadsheet does to the labels of an export that is opened and saved again as text."""

import re
from decimal import Decimal
from pathlib import Path

import pandas as pd

from stcurate.errors import AnnotationError
from stcurate.formats.cells import unquoted

_NUMBER = re.compile(r"[-+]?[0-9]*\.?[0-9]+")


def without_added_quotes(labels: "pd.Series[str]", exported: "pd.Series[str]") -> "pd.Series[str]":
    """Remove CSV's quotes from the changed labels, if some differ from the export's in nothing else."""
    changed = labels[labels.notna() & (labels != exported)]
    plain = changed.map(unquoted)
    if not (plain == exported[changed.index]).any():
        return labels
    return labels.mask(labels.index.isin(changed.index), plain)


def refuse_respelt_numbers(labels: "pd.Series[str]", exported: "pd.Series[str]", file: Path) -> None:
    """Refuse `7` for `007`, and `1.5` for `1.50`."""
    changed = labels.notna() & exported.notna() & (labels != exported)
    for label, was in zip(labels[changed], exported[changed], strict=True):
        are_numbers = _NUMBER.fullmatch(label) and _NUMBER.fullmatch(was)
        if are_numbers and len(label) < len(was) and Decimal(label) == Decimal(was):
            raise AnnotationError(
                f"{file}: the label {was[:60]!r} has become {label[:60]!r}, as where a spreadsheet takes it "
                "for a number. Export with --layout spreadsheet, and edit that. "
                "If the change is meant, add --accept-labels."
            )
