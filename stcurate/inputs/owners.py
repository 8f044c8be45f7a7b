"""Whether a folder of images belongs to another dataset, whose images merely have the same names."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from stcurate.errors import StcurateError
from stcurate.formats.known import recognise
from stcurate.formats.label_file import LabelFile
from stcurate.formats.listing import ListFormat
from stcurate.inputs.candidates import may_hold_labels
from stcurate.inputs.disk import Disk, folded, split_path, stem_of
from stcurate.inputs.locate import Probes
from stcurate.store.splits import dataset_name, path_text

_MAX_LISTS = 20  # of one folder, that are compared
_MAX_ROWS = 100_000  # of one list
_MAX_PROBES = 16
_MAX_NEIGHBOURS = 50

_Labels = dict[str, list[tuple[str, str]]]  # by an image's stem: its folder as written, and a label


class Owners:
    def __init__(self, disk: Disk, open_file: Callable[[Path], LabelFile]) -> None:
        self.disk, self.open_file = disk, open_file
        self._lists: dict[Path, _Labels] = {}
        self._sidecars: dict[Path, dict[str, list[Path]]] = {}

    def is_foreign(self, file: Path, folder: Path, probes: Probes) -> bool:
        """Tell whether label files nearer to `folder` than `file` give most of its images other labels."""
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
        distance = _distance(ours, images)
        above = [images, *images.parents[: distance[1]]]
        beside = self.disk.contents(images.parent).folders[:_MAX_NEIGHBOURS] if distance > (1, 1) else []
        return (at for at in dict.fromkeys([*above, *beside]) if _distance(at, images) < distance)

    def _labels(self, near: Path, images: Path, name: str) -> Iterator[str]:
        """Yield what the label files in `near` say of the image `name` in the folder `images`."""
        stem = stem_of(name)
        has_its_own = near != images and self.disk.has(near, name)
        for written, label in self._listed(near).get(stem, ()):
            if folded(f"/{path_text(images)}/").endswith(f"/{written}") and (written or not has_its_own):
                yield label
        for path in () if has_its_own else self._sidecars[near].get(stem, ()):
            with suppress(StcurateError):  # a file that cannot be read claims nothing
                file = self.open_file(path)
                kind = recognise(file)
                if kind and not isinstance(kind, ListFormat):
                    for sidecar in kind.read([file]).files:
                        yield from ((record.label or "").strip() for _, record in sidecar.records)

    def _listed(self, folder: Path) -> _Labels:
        if folder not in self._lists:
            labels = self._lists[folder] = defaultdict(list)
            sidecars = self._sidecars[folder] = defaultdict(list)
            files = [
                self.open_file(path) for path in self.disk.contents(folder).others if may_hold_labels(path)
            ]
            for file in files:
                sidecars[stem_of(file.image_stem)].append(file.path)
            images = self.disk.contents(folder).images_by_stem
            for file in islice((f for f in files if stem_of(f.image_stem) not in images), _MAX_LISTS):
                with suppress(StcurateError):
                    kind = recognise(file)
                    rows = kind.read(file).rows if isinstance(kind, ListFormat) else ()
                    for _, record, _ in islice(rows, _MAX_ROWS):
                        written, name = split_path(folded(record.image).replace("\\", "/").lstrip("./"))
                        labels[stem_of(name)].append((written, (record.label or "").strip()))
        return self._lists[folder]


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
