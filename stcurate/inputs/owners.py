"""Whether a folder of images belongs to another dataset, whose images merely have the same names."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path, PurePath

from stcurate.errors import StcurateError
from stcurate.formats.known import recognise
from stcurate.formats.label_file import LabelFile
from stcurate.formats.listing import ListFormat
from stcurate.inputs.candidates import may_hold_labels
from stcurate.inputs.disk import Disk, folded, split_path, stem_of
from stcurate.inputs.locate import Probes, bare_name
from stcurate.store.splits import dataset_name, path_text, stated_split

_MAX_LISTS = 20  # of one folder, that are compared
_MAX_ROWS = 100_000  # of one list
_MAX_PROBES = 16
_MAX_NEIGHBOURS = 50

_Labels = dict[str, list[tuple[str, str]]]  # by an image's stem: its folder as written, and a label


class Owners:
    def __init__(self, disk: Disk, open_file: Callable[[Path], LabelFile]) -> None:
        self.disk, self.open_file = disk, open_file
        self._label_files, self._read = cache(self._sort_files), cache(self._read_file)

    def is_foreign(self, file: Path, folder: Path, probes: Probes) -> bool:
        """Tell whether label files as near to `folder` as `file` give most of its images other labels."""
        if _are_numbered_apart(file.parent, folder):
            return True
        agree = differ = 0
        for near in self._nearer_folders(file.parent, folder):
            for name, labels in islice(probes.items(), _MAX_PROBES):
                theirs = set(self._labels(near, folder, name)) - {"", "###"}
                if theirs and labels - {"", "###"}:
                    agree += not theirs.isdisjoint(labels)
                    differ += theirs.isdisjoint(labels)
        return differ > agree

    def _nearer_folders(self, ours: Path, images: Path) -> Iterator[Path]:
        """Yield the folders that are at least as near as ours. Side by side, `gt` is nearer than `batch2`."""

        def distance(folder: Path) -> tuple[int, int, bool]:
            return *_distance(images, folder), bool(dataset_name(path_text(folder.name)))

        split = stated_split(PurePath(ours.name))
        for above in (images, *images.parents[: distance(ours)[0]]):
            beside = [
                at
                for at in self.disk.contents(above).folders[:_MAX_NEIGHBOURS]
                if not images.is_relative_to(at)
            ]
            beside = [at for at in beside if not split or stated_split(PurePath(at.name)) in (None, split)]
            yield from (at for at in (above, *beside) if at != ours and distance(at) <= distance(ours))

    def _labels(self, near: Path, images: Path, name: str) -> Iterator[str]:
        """Yield what the label files in `near` say of the image `name` in the folder `images`."""
        stem, has_its_own = stem_of(name), near != images and self.disk.has(near, name)
        named_after, others = self._label_files(near)
        for file in (*named_after.get(stem, ()), *others):
            for written, label in self._read(file, images).get(stem, ()):
                if folded(f"/{path_text(images)}/").endswith(f"/{written}") and (written or not has_its_own):
                    yield label

    def _sort_files(self, folder: Path) -> tuple[dict[str, list[Path]], list[Path]]:
        """Return a folder's label files by the image that each may be named after, and the largest few."""
        files = list(filter(may_hold_labels, filter(os.path.isfile, self.disk.contents(folder).others)))
        named_after = defaultdict(list)
        for file in files:
            named_after[stem_of(self.open_file(file).image_stem)].append(file)
        return named_after, sorted(files, key=os.path.getsize, reverse=True)[:_MAX_LISTS]

    def _read_file(self, path: Path, images: Path) -> _Labels:
        stems = self.disk.contents(images).images_by_stem  # which may lie outside the input
        file = replace(self.open_file(path), is_image_stem=lambda name: stem_of(name) in stems)
        labels = defaultdict(list)
        with suppress(StcurateError):  # a broken file claims the images that come before its fault
            for image, label in islice(_pairs(file), _MAX_ROWS):
                written, name = split_path(folded(image).replace("\\", "/").lstrip("./"))
                labels[stem_of(name)].append((written, (label or "").strip()))
        return labels


def _pairs(file: LabelFile) -> Iterator[tuple[str, str | None]]:
    """Yield each image of a label file with a label."""
    kind = recognise(file)
    if isinstance(kind, ListFormat):
        listing = kind.read(file)
        for _, record, _ in listing.rows:
            yield bare_name(record.image) if listing.foreign_paths else record.image, record.label
    elif kind:
        for sidecar in kind.read([file]).files:
            yield from ((file.image_stem, record.label) for _, record in sidecar.records)


def _distance(start: Path, end: Path) -> tuple[int, int]:
    """Return how many levels lead up from `start`, and then down to `end`."""
    shared = next((at for at in (start, *start.parents) if end.is_relative_to(at)), Path())
    return len(start.parts) - len(shared.parts), len(end.parts) - len(shared.parts)


def _are_numbered_apart(ours: Path, theirs: Path) -> bool:
    """Tell whether the two lie in neighbouring folders such as `batch1` and `batch2`."""
    up, down = _distance(ours, theirs)
    if not up or not down:
        return False
    names = [dataset_name(path_text(name)) for name in (ours.parts[-up], theirs.parts[-down])]
    return names[0] != names[1] and len({re.sub(r"\d+", "0", name) for name in names}) == 1
