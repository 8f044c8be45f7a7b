"""The last guard against a format that nobody foresaw: labels that do not look like what an image shows."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from stcurate.formats.listing import is_image
from stcurate.formats.text_fields import is_class_name
from stcurate.store.splits import SPLIT_OF_WORD

NEARLY_ALL = 0.9
FURTHER_FIELD = "start or end with a further field"
CLASS_NAMES = "are names of classes, as in a file for detection only"
_LABELS_PER_VALUE = 3  # a field has few values: at most one for this many labels
_MIN_OF_ONE_CLASS = 20  # outlines that all have the same label, whatever it is

_NUMBER = r"-?\d++(?:\.\d++)?"
_IS_NUMBER = re.compile(rf"\s*{_NUMBER}\s*")
_STRUCTURED = re.compile(
    r"""\{\s*["'].*\}|\[\s*(?:["'{\[(]|-?[\d.]+\s*[,\s]\s*-?\d).*\]"""
    r"""|\[-?\d+\]|\(["'].*\)|b'.*'|<(s|s_\w+|[a-z]{3,})>.*</\1>""",
    re.DOTALL,
)
_NUMBERS_ALONE = re.compile(rf"{_NUMBER}(?:[\s,;|]++{_NUMBER})*+[,;]?")
_RUN_OF_NUMBERS = re.compile(rf"(?<![\w.+-]){_NUMBER}(?:[\s,;|]++{_NUMBER}){{3}}")
_WITH_COMMAS = re.compile(r"[^\d,]{0,4}(?:\d{1,3}(?:,\d{2,3})*,\d{3}(?:\.\d+)?|\d[\d. ]*,\d{1,3})[^\d,]{0,4}")
# Phone, card and account numbers: they start with a sign, or have groups of four or with leading zeros.
_PRINTED_GROUPS = re.compile(r"^\+|(?:^|\s)0\d|\d{4} \d{4} \d{4}")
_KEY = re.compile(r"(?i)(?:label|text|transcription|gt|ground_?truth)s?\s?[:=]")
_FIELD_BREAK = re.compile(r"[\t;|]|,(?! )")
_SPACED_FIELD = re.compile(r"^\d, \D|\D, [01]$|\s(?:0\.\d{2,}|1\.0+)$")  # a class or a confidence


class Suspicion(NamedTuple):
    what: str  # completes "nearly all labels ..."
    examples: list[str]


def is_number_with_commas(label: str) -> bool:
    """Tell whether a label is one number, such as `1,250,000` or `12,50 €`."""
    return _WITH_COMMAS.fullmatch(label.strip()) is not None


def suspect(labels: Sequence[str], *, outlined: bool) -> Suspicion | None:
    """Say what is wrong with nearly all of these labels, if anything is. Empty ones do not count."""
    labels = [label.strip() for label in labels if label.strip()]
    tests: dict[str, Callable[[str], object]] = {
        "are JSON or markup": _STRUCTURED.fullmatch,
        "hold a row of numbers": _holds_numbers,
        "start with the name of a field": _KEY.match,
    }
    if 2 * sum(len(re.findall(_NUMBER, label)) > 2 for label in labels) >= len(labels):
        tests["are lists of numbers"] = lambda label: (
            _NUMBERS_ALONE.fullmatch(label) and not _is_printed_number(label)
        )
    if len(labels) > 1:
        tests[FURTHER_FIELD] = _field_test(labels)
        tests["are names of files"] = lambda label: is_image(label) or label.endswith((".txt", ".xml"))
        tests["are in single quotes"] = re.compile("'.*'").fullmatch
    if outlined:
        tests[CLASS_NAMES] = _class_test(labels)
    for what, test in tests.items():
        hits = list(filter(test, labels))
        if hits and len(hits) >= NEARLY_ALL * len(labels):
            return Suspicion(what, hits[:3])
    return None


def _is_printed_number(label: str) -> bool:
    return is_number_with_commas(label) or _PRINTED_GROUPS.search(label) is not None


def _holds_numbers(label: str) -> bool:
    return _RUN_OF_NUMBERS.search(label) is not None and not _is_printed_number(label)


def _field_test(labels: Sequence[str]) -> Callable[[str], bool]:
    """Return a test for a field beside the text: a number, or one of a few words, beyond a separator.

    A prefix that is followed by a space, hyphen or colon is text, as in plates and serial numbers.
    """
    fields = {label: _FIELD_BREAK.split(label) for label in labels if not is_number_with_commas(label)}
    parted = [parts for parts in fields.values() if len(parts) > 1]
    most = max(len(labels) // _LABELS_PER_VALUE, 1)
    has_few_values = len(parted) > 1 and any(len({parts[end] for parts in parted}) <= most for end in (0, -1))

    def test(label: str) -> bool:
        parts = fields.get(label, [label])
        if len(parts) > 1:
            return has_few_values or "\t" in label or any(_IS_NUMBER.fullmatch(parts[end]) for end in (0, -1))
        words = label.split()
        ends_in_split = len(words) > 1 and words[-1] in SPLIT_OF_WORD
        return ends_in_split or _SPACED_FIELD.search(label) is not None

    return test


def _class_test(labels: Sequence[str]) -> Callable[[str], bool]:
    distinct = set(labels)
    is_one_class = len(distinct) == 1 and (
        len(labels) >= _MIN_OF_ONE_CLASS or (distinct <= {"0", "1"} and len(labels) > 2)
    )
    # Classes are typed in lower case, or capitalised if they repeat. `CAR` and a lone `Car` are words.
    repeats = len(labels) > len(distinct)
    return lambda label: (
        is_one_class or (is_class_name(label) and (label.islower() or (repeats and not label.isupper())))
    )
