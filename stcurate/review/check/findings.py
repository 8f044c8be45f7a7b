"""What `check` can find. A fault fails the check, and a note does not."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import msgspec

from stcurate.limits import MAX_EXAMPLES

LONG_LABEL = 25  # the default limit of most trainers

FAULTS = {
    "lmdb_unreadable": "the LMDB cannot be read",
    "count_missing": "no key 'num-samples', which every trainer reads first",
    "count_invalid": "'num-samples' is not a number in ASCII digits",
    "count_wrong": "'num-samples' is far above the number of records",
    "empty_set": "no samples",
    "image_missing": "image records that 'num-samples' promises are missing",
    "label_missing": "label records are missing",
    "stray_record": "records outside 1 to 'num-samples', which no trainer reads",
    "image_unreadable": "images that are empty, cut short, damaged or of no known format",
    "label_undecodable": "labels that are not UTF-8",
    "manifest": "the LMDB is not as the build wrote it; run the build again to restore it",
    "unlisted": "an LMDB that the build did not write, and that trainers would read with the others",
    "leak": "the same pixels as a sample of a more protected split",
    "lock": "differs from the lock",
}
NOTES = {
    "unlabeled": "no labels, so it was taken for unlabeled data",
    "image_flat": "images of one flat colour",
    "image_unportable": "images that trainers read wrongly or differently: transparent, turned by EXIF, "
    "16-bit, CMYK, or not JPEG, PNG or BMP",
    "label_empty": "empty labels",
    "label_dont_care": "labels that are only '#', the usual mark of illegible text",
    "label_padded": "labels that start or end with white space",
    "label_garbled": "labels with a control character, a byte order mark or U+FFFD",
    "label_long": f"labels over {LONG_LABEL} characters, which most trainers skip by default",
    "label_disputed": "labels that a pretrained recogniser reads otherwise",
    "near_copy": "augmented, padded or neighbouring-frame versions of a sample of a more protected split",
    "duplicate": "the same pixels as another sample of its split",
    "overlap": "the same pixels as a sample of another test set",
    "overruled": "taken for copies, and kept by an edit",
}
COPIES = ("leak", "near_copy", "duplicate", "overlap")  # the kinds that a `keep` edit overrules


class Example(msgspec.Struct, omit_defaults=True):
    what: str  # a key of the LMDB, or the id of a build's sample
    detail: str = ""
    index: int | None = None  # in its LMDB, from 1
    match: str | None = None  # the sample that it repeats


class Finding(msgspec.Struct, kw_only=True):
    kind: str
    fault: bool
    set: str
    count: int
    message: str
    examples: list[Example]  # the first ones


class CheckedSet(msgspec.Struct):
    split: str | None
    name: str
    path: Path
    samples: int


class Check(msgspec.Struct, kw_only=True):
    """The result of `check`. It is true when the check passed."""

    path: Path
    passed: bool
    sets: list[CheckedSet]
    scope: list[str]  # what was compared with what
    faults: list[Finding]
    notes: list[Finding]
    review: str | None = None  # the command that opens the suspects of --labels

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return "\n".join(line for found in self.faults for line in describe(found)) or "passed"


def finding(
    kind: str, name: str, examples: Iterable[Example] = (), count: int = 1, fault: bool | None = None
) -> Finding:
    return Finding(
        kind=kind,
        fault=kind in FAULTS if fault is None else fault,
        set=name,
        count=count,
        message=(FAULTS | NOTES)[kind],
        examples=list(islice(examples, MAX_EXAMPLES)),
    )


def describe(found: Finding, shown: int = 5) -> list[str]:
    """Write a finding as lines of text, with its first examples."""
    of_samples = found.count > 1 or any(example.index is not None for example in found.examples)
    lines = [f"{found.set}: {found.message}" + (f" ({found.count:,})" if of_samples else "")]
    for example in found.examples[:shown]:
        parts = example.what, example.detail, example.match and f"repeats {example.match}"
        lines.append("    " + "  ".join(filter(None, parts)))
    if shown and found.count > shown:
        lines.append(f"    and {found.count - shown:,} more")
    return lines
