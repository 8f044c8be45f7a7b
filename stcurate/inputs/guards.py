"""Checks on labels that a format has read without complaint, and that may still be no text."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from stcurate.errors import AnnotationError
from stcurate.formats.listing import NoTextError, Traits
from stcurate.formats.records import Record
from stcurate.formats.suspect_labels import CLASS_NAMES, FIELD_AFTER, FIELD_BEFORE, NEARLY_ALL, suspect
from stcurate.inputs.disk import Disk

_ACCEPT = "If they are what the images show, add --accept-labels."
_LEXICON = re.compile(
    r"(lexicon|classes|class_?names|label_?map|idx2\w+|char_std\w*)\.(txt|names|json)", re.IGNORECASE
)
# By format: its separator, and the options that leave out a field before the text and one after it.
_WITHOUT_A_FIELD = {
    "ICDAR outlines": (",", "--text-field 10-", "--text-field 9"),
    "a space-separated list": (" ", "--columns 1,3-", "--columns 1,2"),
}
_SMALL_FILE = 5  # labels; so few may look like a field by chance
_MANY_FILES = 8  # among more than this many small files, they are judged together


class Guards:
    def __init__(self, disk: Disk, *, accept: bool) -> None:
        self.disk, self.accept = disk, accept
        self._small: list[tuple[str, list[Record]]] = []

    def check(
        self, file: Path, where: str, records: Sequence[Record], traits: Traits, *, files: int = 1
    ) -> None:
        """Check the first records of one of an input's label files, of which there are `files`."""
        _refuse_fractions(where, records)
        if self.accept:
            return
        mark = re.compile(traits.dont_care or "(?!)")
        worded = [record for record in records if record.label and not mark.search(record.label.strip())]
        if len(worded) < _SMALL_FILE and files > _MANY_FILES:
            self._small.append((where, worded))
        else:
            _refuse_suspect(where, worded, traits)
        _refuse_photos(where, worded)
        self._refuse_indices(file, where, [str(record.label).strip() for record in worded])

    def check_small_files(self) -> None:
        if self._small:
            records = list(chain.from_iterable(records for _, records in self._small))
            _refuse_suspect(
                f"{self._small[0][0]} and {len(self._small) - 1:,} more files", records, Traits("")
            )

    def _refuse_indices(self, file: Path, where: str, labels: Sequence[str]) -> None:
        """Refuse whole numbers that lie beside a list of the words that they stand for."""
        if not labels or not all(re.fullmatch(r"0|[1-9]\d*", label) for label in labels):
            return
        folder = self.disk.contents(file.parent)
        for name in sorted(filter(_LEXICON.fullmatch, folder.names - {file.name})):
            with (file.parent / name).open("rb") as stream:
                has_words = re.search(rb"[A-Za-z\x80-\xff]", stream.read(4096).removeprefix(b"\xef\xbb\xbf"))
            if has_words:
                raise AnnotationError(
                    f"{where}: all labels are whole numbers, such as {_shown(labels)}, which may be lines of "
                    f"{name}. Replace them by their words. {_ACCEPT}"
                )


def _refuse_suspect(where: str, records: Sequence[Record], traits: Traits) -> None:
    outlined = any(record.polygon is not None for record in records)
    labels = [(record.label or "").strip() for record in records]
    suspicion = suspect(labels, outlined=outlined, may_be_classes=traits.may_be_classes)
    if suspicion is None:
        return
    remedy = "Leave only the text in each label."
    separator, before, after = _WITHOUT_A_FIELD.get(traits.what.partition(",")[0], ("\n", "", ""))
    counts = {label.count(separator) for label in labels}
    if suspicion.what == FIELD_BEFORE and 0 not in counts:
        remedy = f"If it is just one field, {before} leaves it out."
    elif suspicion.what == FIELD_AFTER and counts == {1}:
        remedy = f"To leave it out, add {after}."
    error = NoTextError if suspicion.what == CLASS_NAMES else AnnotationError
    raise error(
        f"{where}: nearly all labels {suspicion.what}: {_shown(suspicion.examples)}. {remedy} {_ACCEPT}"
    )


def _refuse_photos(where: str, records: Sequence[Record]) -> None:
    """Refuse the words of whole photos, listed with no outlines or with some that were not recognised."""
    labels = defaultdict(set)
    for record in records:
        if record.polygon is None and record.image:
            labels[record.image].add(record.label or "")
    several = [record for record in records if len(labels[record.image]) > 1]
    if several and len(several) >= NEARLY_ALL * len(records):
        image = several[0].image
        raise AnnotationError(
            f"{where}: nearly every image has several labels, "
            f"as {image} has {_shown(sorted(labels[image]))}. "
            f"Give each word its box, in columns headed x, y, width and height. {_ACCEPT}"
        )


def _refuse_fractions(where: str, records: Sequence[Record]) -> None:
    values = [value for record in records for value in record.polygon or ()]
    if values and 0 < max(values) <= 1.01:
        raise AnnotationError(
            f"{where}: no coordinate is over 1, so they are fractions of the image's size. "
            "Write them in pixels."
        )


def _shown(labels: Sequence[str]) -> str:
    return ", ".join(repr(label[:60]) for label in labels[:3])
