"""Checks on labels that a format has read without complaint, and that may still be no text."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import chain, islice
from pathlib import Path

from stcurate import images
from stcurate.errors import AnnotationError
from stcurate.formats.listing import LooseEnds, NoTextError, Traits, place
from stcurate.formats.records import Record
from stcurate.formats.suspect_labels import (
    CLASS_NAMES,
    FIELD_AFTER,
    FIELD_BEFORE,
    NEARLY_ALL,
    SEVERAL_FIELDS,
    suspect,
)
from stcurate.inputs.disk import Disk
from stcurate.inputs.found import Found
from stcurate.inputs.names import home
from stcurate.store.containers import open_images

_ACCEPT = "If they are what the images show, add --accept-labels."
_GIVE_BOXES = "Give each word or line its box, in columns headed x, y, width and height."
_LEXICON = re.compile(
    r"(lexicon|classes|class_?names|label_?map|idx2\w+|char_std\w*)\.(txt|names|json)|\w*vocab\w*\.txt",
    re.IGNORECASE,
)
# The most characters that one line has for each time that its height goes into its length. Even
# condensed type has only about four.
_MAX_CHARACTERS_PER_SQUARE = 10
_MIN_PHOTO_SIDE = 128  # pixels
_SEVERAL_WORDS = re.compile(r"(?:.*?[^\W\d]{2}\S*+\s){2}.*?[^\W\d]{2}|.{30}", re.DOTALL)
_MEASURED_IMAGES = 16
_NEVER_A_LABEL = re.compile(r'(?P<json>\[ ?\{ ?")|#NAME\?$|\d[.,]\d{2,5}E\+1[1-9]$')
_SMALL_FILE = 5  # labels; so few may look like a field by chance
_MANY_FILES = 8  # among more than this many small files, they are judged together


class Guards:
    def __init__(self, disk: Disk, *, accept: bool) -> None:
        self.disk, self.accept = disk, accept
        self._small: list[tuple[str, list[Record]]] = []
        self._lexicons = cache(self._find_lexicons)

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

    def check_lines_fit(self, found: Found) -> None:
        """Refuse the words of whole photos, written as one label that no single line in them could hold."""
        if self.accept:
            return
        first = list(islice((record for record in found.records if record.label), _MEASURED_IMAGES))
        wordy = [r for r in first if r.polygon is None and _SEVERAL_WORDS.match((r.label or "")[:30])]
        if not wordy or len(wordy) < NEARLY_ALL * len(first):
            return
        store, crowded = open_images(found.root, found.container), []
        for record in wordy:
            with suppress(images.UnreadableImageError):
                short, long = sorted(images.size(store.read(record.image.encode())[0]))
                if (
                    short < _MIN_PHOTO_SIDE
                    or len(record.label or "") < _MAX_CHARACTERS_PER_SQUARE * long / short
                ):
                    return
                crowded.append(record)
        if crowded:
            raise AnnotationError(
                f"{found.file}: the labels are too long to be one line in their images, as "
                f"{_shown([crowded[0].label or ''])} is in {crowded[0].image}, so these seem to be "
                f"whole photos. {_GIVE_BOXES} {_ACCEPT}"
            )

    def check_row(self, record: Record, file: Path, number: int, unit: str) -> None:
        """Refuse a label that is wrong whatever the others are."""
        found = None if self.accept else _NEVER_A_LABEL.match(record.label or "")
        if found is None:
            return
        if found["json"]:
            cause = "is JSON, unlike the others. Move such rows to a file of their own"
        else:
            cause = "is what a spreadsheet makes of a long number or a sign. Type such labels again, as text"
        raise AnnotationError(
            f"{place(file, number, unit)}: the label {found.string[:60]!r} {cause}. {_ACCEPT}"
        )

    def _find_lexicons(self, folder: Path) -> list[Path]:
        named = (file for file in self.disk.contents(folder).others if _LEXICON.fullmatch(file.name))
        return [file for file in named if file.is_file()]

    def _refuse_indices(self, file: Path, where: str, labels: Sequence[str]) -> None:
        """Refuse whole numbers that lie beside a list of the words that they stand for."""
        if not labels or not all(re.fullmatch(r"0|[1-9]\d*", label) for label in labels):
            return
        for lexicon in (*self._lexicons(file.parent), *self._lexicons(home(file.parent))):
            if lexicon == file:
                continue
            with lexicon.open("rb") as stream:
                has_words = re.search(rb"[A-Za-z\x80-\xff]", stream.read(4096).removeprefix(b"\xef\xbb\xbf"))
            if has_words:
                raise AnnotationError(
                    f"{where}: all labels are whole numbers, such as {_shown(labels)}, which may be lines of "
                    f"{lexicon.name}. Replace them by their words. {_ACCEPT}"
                )


def _refuse_suspect(where: str, records: Sequence[Record], traits: Traits) -> None:
    outlined = any(record.polygon is not None for record in records)
    labels = [(record.label or "").strip() for record in records]
    separator, before, after = traits.loose_ends or LooseEnds("")
    suspicion = suspect(labels, outlined=outlined, may_be_classes=traits.may_be_classes, separator=separator)
    if suspicion is None:
        return
    remedy = "Leave only the text in each label."
    counts = {label.count(separator) if before else 0 for label in labels}
    if suspicion.what == FIELD_BEFORE and 0 not in counts:
        remedy = f"If it is just one field, {before} leaves it out."
    elif suspicion.what == FIELD_AFTER and counts == {1}:
        remedy = f"To leave it out, add {after}."
    elif suspicion.what == SEVERAL_FIELDS and counts == {1}:
        remedy = f"If the first is the text, add {after}. If the second is, add {before}."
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
            f"{_GIVE_BOXES} {_ACCEPT}"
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
