"""Pairing labels with images by stem, and choosing between the releases of a source."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from stcurate.errors import Absent, AnnotationError
from stcurate.formats import quads
from stcurate.formats.lines import Origin
from stcurate.formats.records import Annotations, Record
from stcurate.store.folder import Folder, natural

_SUFFIXES = ("jpg", "jpeg", "png", "gif")
_TEST_FOLDER = re.compile(r"(?<![a-z])test", re.IGNORECASE)
# A part may have this many photos without a label file, or this share of its photos if that is more.
_MAX_UNLABELED = 5
_MAX_UNLABELED_SHARE = 0.01

# Takes a label file and the image that it describes.
Parser = Callable[[str, str], Iterable[Record]]


class Release(NamedTuple):
    """One of the downloads in which a source is published, such as its word crops or its scenes."""

    annotations: Annotations
    has_images: bool


def preferred(folder: Folder, part: str, *readers: Callable[[Folder, str], Release]) -> Annotations:
    """Return the first release that is on disk with its images, or else the first whose labels are."""
    labels_only, absent = [], []
    for reader in readers:
        try:
            release = reader(folder, part)
        except Absent as why:
            absent.append(str(why))
            continue
        if release.has_images:
            return release.annotations
        labels_only.append(release.annotations)
    if not labels_only:
        raise Absent(", and ".join(absent))
    return labels_only[0]


def by_stem(folder: Folder, pattern: str, under: str = "*") -> dict[str, str]:
    """Map each matching file's stem to its relative path. Of two with one stem, the shallower wins.

    Test images reuse the names of training images, so their folders count only if `under` asks for them.
    """
    paths: dict[str, str] = {}
    for at in folder.holding(pattern, under):
        prefix = folder.prefix(at)
        if "test" in under or not _TEST_FOLDER.search(prefix):
            for name in sorted(folder.names(at, pattern)):
                text = name if name.isascii() else os.fsencode(name).decode(errors="replace")
                paths.setdefault(text.rpartition(".")[0], prefix + text)
    return paths


class Photos:
    """The images of one part. `usual` is their folder in the download, and names those that are absent."""

    def __init__(self, folder: Folder, usual: str, under: str = "*", *, named: str = "") -> None:
        self.usual = usual
        self.paths = by_stem(folder, "|".join(f"{named}*.{suffix}" for suffix in _SUFFIXES), under)
        self._labeled: set[str] = set()

    def __len__(self) -> int:
        return len(self.paths)

    def path(self, stem: str, suffix: str = ".jpg") -> str:
        """Return where an image is, or else where it belongs, and note that it has a label."""
        self._labeled.add(stem)
        return self.paths.get(stem) or f"{self.usual}/{stem}{suffix}"

    def unlabeled(self) -> Iterator[Record]:
        """Yield a counted row for each image that no label has asked for. Call it after the last label."""
        for stem in sorted(self.paths.keys() - self._labeled, key=natural):
            yield without_labels(self.paths[stem])


def without_labels(image: str) -> Record:
    """Make the counted row of an image that the labels leave out."""
    return Record(image, "", reason="no_labels")


def malformed(image: str, key: object) -> Record:
    """Make the counted row of an annotation that cannot be read."""
    return Record(image, "", key=str(key), reason="bad_annotation")


def paired(
    folder: Folder, labels: dict[str, str], photos: Photos, parse: Parser, *, benchmark: bool = False
) -> Iterator[Record]:
    """Yield the records of a part that has a label file for each photo. `labels` goes by the photo's stem."""
    unlabeled = sorted(photos.paths.keys() - labels.keys(), key=natural)
    allowed = 0 if benchmark else max(_MAX_UNLABELED, _MAX_UNLABELED_SHARE * len(photos))
    if len(unlabeled) > allowed:
        raise AnnotationError(
            f"{folder.root}: {len(unlabeled):,} of {len(photos):,} photos have no label file, such as "
            f"{photos.paths[unlabeled[0]]}. Unpack the labels again, or move those photos away."
        )
    for stem in sorted(labels, key=natural):
        yield from parse(os.path.join(folder.root, labels[stem]), photos.path(stem))
    yield from photos.unlabeled()


def label_files(folder: Folder, pattern: str, under: str = "*", *, before: str = "") -> dict[str, str]:
    """Find label files by the stem of their photo, which is their own without the prefix `before`."""
    if not (found := by_stem(folder, pattern, under)):
        where = "" if under == "*" else f" in a {under.replace('*', '').replace('|', ' or ')} folder"
        raise Absent(f"no {pattern.replace('|', ' or ').replace('[0-9]', '')}{where}")
    return {stem.removeprefix(before): path for stem, path in found.items()}


def outline_parser(dialect: quads.Dialect) -> Parser:
    """Return a parser for label files in one of ICDAR's dialects."""
    origin = Origin("Unpack the labels of the localisation task again.")

    def parse(file: str, image: str) -> Iterator[Record]:
        for _, record in quads.read_outlines(file, dialect, origin):
            record.image = image
            yield record

    return parse
