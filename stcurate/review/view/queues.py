"""Queues: the samples that most need a person's eye, worst first."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stcurate.report.stats import COPY_REASONS
from stcurate.review.view.browse import Browser, Rows
from stcurate.store.sample_table import true_rows

_DOUBTED_DETECTIONS = ("low_score", "low_confidence")  # reasons that a person's label can overcome


class Queue(NamedTuple):
    title: str
    about: str
    find: Callable[[Browser], Rows]


def _disagreements(browser: Browser) -> Rows:
    table = browser.table
    if "prediction" not in table.column_names:
        return np.empty(0, np.intp)
    differs = pc.not_equal(table["label"], table["prediction"])
    found = table.select(["label", "prediction", "prediction_confidence"]).filter(differs)
    same_letters = _as_flags(pc.equal(_letters(found["label"]), _letters(found["prediction"])))
    confidence = np.asarray(found["prediction_confidence"].fill_null(0))
    return true_rows(differs)[np.lexsort((-confidence, same_letters))]


def _copies(browser: Browser, reason: str) -> Rows:
    rows = true_rows(pc.equal(browser.table["reason"], reason))
    rows = rows[browser.partners[rows] >= 0]
    same_label = _as_flags(pc.equal(*map(_letters, _of_pairs(browser, "label", rows))))
    same_bytes = _as_flags(pc.equal(*_of_pairs(browser, "digest", rows)))
    return rows[np.lexsort((same_label, same_bytes))]


def _conflicts(browser: Browser) -> Rows:
    is_copy = pc.is_in(browser.table["reason"], pa.array(COPY_REASONS))
    is_copy = pc.and_(is_copy, pc.not_equal(browser.table["reason"], "near_copy"))  # it may show other text
    rows = np.flatnonzero(_as_flags(is_copy) & (browser.partners >= 0))
    unresolved = _as_flags(pc.equal(browser.table["reason"], "label_conflict"))[rows]
    differs = _as_flags(pc.not_equal(*map(pc.utf8_lower, _of_pairs(browser, "label", rows))))
    rows, unresolved = rows[unresolved | differs], unresolved[unresolved | differs]
    first_of_pair = np.minimum(rows, browser.partners[rows])
    return rows[np.lexsort((first_of_pair, ~unresolved))]


def _detections(browser: Browser) -> Rows:
    table = browser.table
    is_doubted = pc.is_in(table["reason"], pa.array(_DOUBTED_DETECTIONS))
    chosen = pc.and_(table["pseudo_label"].is_valid(), pc.or_(table["reason"].is_null(), is_doubted))
    found = table.select(["confidence", "reason"]).filter(chosen)
    confidence, is_dropped = (
        np.asarray(found["confidence"].fill_null(0)),
        _as_flags(found["reason"].is_valid()),
    )
    order = np.lexsort((np.where(is_dropped, -confidence, confidence), is_dropped))
    return true_rows(chosen)[order]


def _of_pairs(browser: Browser, column: str, rows: Rows) -> tuple[Any, Any]:
    """Return a column's values for some rows, and for their partners."""
    return browser.table[column].take(rows), browser.table[column].take(browser.partners[rows])


def _letters(texts: Any) -> Any:
    """Keep only letters, marks and digits, in lower case."""
    return pc.replace_substring_regex(pc.utf8_lower(texts), r"[^\pL\pM\pN]", "")


def _as_flags(mask: Any) -> np.typing.NDArray[np.bool_]:
    return np.asarray(mask.fill_null(False), bool)


_DOUBTFUL_FIRST = "Pairs whose labels differ come first, and identical files last."
QUEUES = {
    "disagreements": Queue(
        "Disagreements",
        "The model's reading, in blue, differs from the label above it. The surest come first.",
        _disagreements,
    ),
    "leaks": Queue(
        "Leaks",
        f"The left crop was removed as a copy of the right one. {_DOUBTFUL_FIRST}",
        lambda browser: _copies(browser, "leak"),
    ),
    "near_copies": Queue(
        "Near copies",
        f"The left crop was removed as a version of the right one. {_DOUBTFUL_FIRST}",
        lambda browser: _copies(browser, "near_copy"),
    ),
    "conflicts": Queue(
        "Conflicts",
        "The same picture has two labels. Those of which the build kept neither come first.",
        _conflicts,
    ),
    "detections": Queue(
        "Detections",
        "Detected words, the least sure reading first. Then those dropped as unsure, the surest first.",
        _detections,
    ),
}
