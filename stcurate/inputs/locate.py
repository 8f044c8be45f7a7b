"""Where a label file's images are: in the nearest folder that holds any of them, and is no other dataset's.

Nearest means the label file's own folder, then the folders below it level by level, then its parent and the
folders below that, and so on. Folders that are equally near may share the images, but not hold the same one.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path, PurePath

from stcurate.errors import AnnotationError
from stcurate.inputs.disk import Contents, Disk, prefix, split_path, stem_of
from stcurate.limits import MAX_SEARCHED_FOLDERS
from stcurate.store.splits import stated_split

LEVELS = 3  # that the search goes up, and down
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio puts it before the name of an uploaded file
_IMAGE_FOLDER = re.compile(r"(jpe?g|png)?_?(images?|imgs?|photos?|crops?)", re.IGNORECASE)

# Some images of a label file, as written, each with its labels.
Probes = Mapping[str, set[str]]
# Tells whether a folder's images, of which some are given by name, are another dataset's.
IsForeign = Callable[[Path, Probes], bool]


@dataclass(kw_only=True)
class Search:
    """The search for the images of one label file."""

    disk: Disk
    file: Path
    within: Path  # the dataset's folder; above it, only the label file's own ancestors are tried
    split: str | None
    is_foreign: IsForeign
    names_its_folder: bool = False  # the images may be in the folder above the dataset's

    def run(self, probes: Probes) -> "Location | None":
        if self.holds_any(self.file.parent, probes):
            return Location(self, [self.file.parent])
        for folders in self.tiers(has_folders=any("/" in image for image in probes)):
            allowed = [folder for folder in folders if self.may_hold(folder)]
            held = {folder: [image for image in probes if self.disk.has(folder, image)] for folder in allowed}
            own = {
                at: images
                for at, images in held.items()
                if images and not self._is_foreign(at, images, probes)
            }
            if own:
                return Location(self, self._choose(own), [folder for folder in allowed if not held[folder]])
        return None

    def holds_any(self, folder: Path, probes: Probes) -> bool:
        return any(self.disk.has(folder, image) for image in probes)

    def tiers(self, *, has_folders: bool) -> Iterator[list[Path]]:
        """Yield groups of equally near folders, nearest first."""
        came_from = None
        for above in islice(self.file.parents, LEVELS + 1):
            if above.is_relative_to(self.within):
                yield from self.disk.levels(above, LEVELS, MAX_SEARCHED_FOLDERS, skip=came_from)
            elif has_folders or (self.names_its_folder and above == self.within.parent):
                yield [above]  # but a bare name up here could be anyone's
            came_from = above

    def may_hold(self, folder: Path) -> bool:
        """Test labels never go with the images of a training folder, even if the names agree."""
        if self.split is None or self.file.is_relative_to(folder):
            return True
        return self._split_of(folder) in (None, self.split)

    def _split_of(self, folder: Path) -> str | None:
        shared = next(above for above in self.file.parents if folder.is_relative_to(above))
        return stated_split(folder.relative_to(shared))

    def _is_foreign(self, base: Path, images: Sequence[str], probes: Probes) -> bool:
        written = split_path(images[0])[0]
        named = {split_path(image)[1]: probes[image] for image in images if split_path(image)[0] == written}
        return self.is_foreign(self.disk.folder(base, written).path, named)

    def _choose(self, held: dict[Path, list[str]]) -> list[Path]:
        """Of folders with the same names, prefer one named like the label file, its split, or `images`."""
        preferences: list[Callable[[Path], object]] = [
            lambda at: at.name.lower() in (self.file.stem.lower(), self.file.parent.name.lower()),
            lambda at: self.split and self._split_of(at) == self.split,
            lambda at: _IMAGE_FOLDER.fullmatch(at.name),
        ]
        while True:
            holders = defaultdict(list)
            for folder, images in held.items():
                for image in images:
                    holders[image].append(folder)
            shared = next((image for image, folders in holders.items() if len(folders) > 1), None)
            if shared is None:
                return list(held)
            if not preferences:
                raise self.ambiguous(shared, holders[shared])
            is_preferred = preferences.pop(0)
            held = {at: images for at, images in held.items() if is_preferred(at)} or held

    def ambiguous(self, image: str, folders: Sequence[Path]) -> AnnotationError:
        return AnnotationError(
            f"{self.file}: '{image}' is in both {folders[0]} and {folders[1]}. Say which is meant, "
            f"as in --remap '={prefix(folders[0], self.file.parent)}'."
        )

    def not_found(self, where: str, probes: Probes) -> AnnotationError:
        """Return the error for labels none of whose images was found, with a --remap that would find some."""
        image = next(iter(probes))
        remedy = (
            "If they lie elsewhere, say where, as in --remap 'OLD/PREFIX/=NEW/PREFIX/' or --remap "
            "'=../images/'."
        )
        parts = PurePath(image).parts if "\0" not in image else ()
        for cut in range(min(len(parts), 32)):
            rest = "/".join(parts[cut:]) if cut else image
            near = (
                at for tier in self.tiers(has_folders="/" in rest) for at in tier if self.disk.has(at, rest)
            )
            folder = next(near, None) if image.endswith(rest) else None
            if folder is None:
                continue
            if self._is_foreign(folder, [rest], {rest: probes[image]}):
                remedy = (
                    f"The one in {folder} belongs to other labels. Restore the images, "
                    "or move this file away."
                )
            else:
                remap = f"{image.removesuffix(rest)}={prefix(folder, self.file.parent)}"
                remedy = f"If {prefix(folder, self.file.parent)}{rest} is meant, add --remap '{remap}'."
            break
        return AnnotationError(
            f"{where}: no image '{image[:200]}', nor any other that these labels name. {remedy}"
        )


@dataclass
class Location:
    """The folders that a label file's paths start from."""

    search: Search
    bases: list[Path]
    neighbours: list[Path] = field(default_factory=list)  # as near, and may hold images that were not probed

    def find(self, written: str, label: str | None) -> tuple[Contents, str | None]:
        """Return an image's folder and its name there. The name is None if it is missing."""
        folder, name = split_path(written)
        first = self._folders.get(folder) or self._folders.setdefault(
            folder, self.search.disk.folder(self.bases[0], folder)
        )
        spelt = first.image(name)
        if len(self.bases) == 1 and (spelt or folder or not self.neighbours):
            return first, spelt
        disk = self.search.disk
        holders = [
            base
            for base in (self.bases if folder else self._holders.get(stem_of(name), ()))
            if disk.has(base, written)
        ]
        holders = [base for base in holders if base in self._accepted or self._accept(base, name, label)]
        if len(holders) > 1:
            raise self.search.ambiguous(written, holders)
        found = disk.folder(holders[0], folder) if holders else first
        return found, found.image(name)

    @cached_property
    def _folders(self) -> dict[str, Contents]:
        return {}

    @cached_property
    def _accepted(self) -> set[Path]:
        return set(self.bases)

    def _accept(self, folder: Path, name: str, label: str | None) -> bool:
        if not self.search.is_foreign(folder, {name: {(label or "").strip()}}):
            self._accepted.add(folder)
        return folder in self._accepted

    @cached_property
    def _holders(self) -> dict[str, list[Path]]:
        holders = defaultdict(list)
        for folder in (*self.bases, *self.neighbours):
            for stem in self.search.disk.contents(folder).images_by_stem:
                holders[stem].append(folder)
        return holders


def bare_name(image: str) -> str:
    """Return an image's name without the folders and the prefix that a labelling tool has given it."""
    return _UPLOAD_PREFIX.sub("", image.replace("\\", "/").rpartition("/")[2])


def remapped(image: str, remap: str) -> str:
    """Apply --remap OLD=NEW to a path."""
    old, _, new = (side.replace("\\", "/") for side in remap.partition("="))
    if image[: len(old)].lower() != old.lower():
        return image
    rest = image[len(old) :]
    ends_at_folder = not old or old[-1] in "/:" or rest[:1] == "/"
    return posixpath.join(new, rest.lstrip("/")) if ends_at_folder else new + rest
