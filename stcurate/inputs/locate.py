"""Where the images are that a label file names."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path, PurePath

from stcurate.errors import AnnotationError
from stcurate.formats.listing import is_image
from stcurate.images import SUFFIXES
from stcurate.store.folder import is_litter
from stcurate.store.splits import (
    path_text,
    stated_split,
)

_MAX_FOLDERS = 500  # that are searched for a list's images


def is_absolute(name: str) -> bool:
    return name[:1] == "/" or name[1:3] == ":/"


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class Contents:
    """The names in one folder. Lists made on Windows and macOS may spell them in another case or form."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.names = {name.decode(errors="replace") for name in os.listdir(os.fsencode(path))}
        except (OSError, ValueError):
            self.names = set()
        self._spellings: dict[str, str | None] | None = None

    @cached_property
    def folders(self) -> list[Path]:
        names = sorted(name for name in self.names if not is_image(name) and not is_litter(name))
        return list(filter(os.path.isdir, (self.path / os.fsdecode(name.encode()) for name in names)))

    def find(self, name: str) -> str | None:
        """The one entry that `name` can mean. An image may be named without its suffix."""
        if name in self.names:
            return name
        if self._spellings is None:
            self._spellings = {}
            for entry in self.names:
                for key in (entry, entry.rpartition(".")[0]) if is_image(entry) else (entry,):
                    self._spellings[_folded(key)] = None if _folded(key) in self._spellings else entry
        return self._spellings.get(_folded(name))

    def image(self, stem: str) -> str | None:
        """The image called `stem`; of several, the first by suffix."""
        return next(filter(None, (self.find(stem + suffix) for suffix in SUFFIXES)), None)


class Disk:
    """Folders are listed once, which costs far less than asking for each image."""

    def __init__(self) -> None:
        self._contents: dict[Path, Contents] = {}

    def contents(self, folder: Path) -> Contents:
        if folder not in self._contents:
            self._contents[folder] = Contents(folder)
        return self._contents[folder]

    def folder(self, base: Path, written: str) -> Contents:
        """The folder that a list writes as `written`, with a slash at its end unless it is empty."""
        if is_absolute(written) and "\0" not in written:
            return self.contents(Path(os.path.realpath(base / os.fsdecode(written.encode()))))
        for name in filter(None, written.split("/")):
            spelt = name if name in (".", "..") else self.contents(base).find(name) or name
            base = base.parent if name == ".." else base / os.fsdecode(spelt.encode())
        return self.contents(base)

    def has(self, base: Path, image: str) -> bool:
        name = image.rpartition("/")[2]
        return self.folder(base, image.removesuffix(name)).find(name) is not None

    def base(self, file: Path, images: Sequence[str], split: str | None, within: Path) -> Path:
        """The folder that the paths in `file` start from: its own, one above it, or else one near it."""

        def hits(folder: Path) -> int:
            return sum(self.has(folder, image) for image in images)

        above = [file.parent, *islice(file.parent.parents, 3)]
        if not any("/" in image for image in images):  # a bare name could be anyone's
            above = [folder for folder in above if folder.is_relative_to(within)]
            if not hits(file.parent) and (below := self._search(file, hits, images, split, file.parent)):
                return below
        direct = max(above, key=hits)
        if 2 * hits(direct) > len(images):
            return direct
        return self._search(file, hits, images, split, within) or direct

    def _search(
        self, file: Path, hits: Callable[[Path], int], images: Sequence[str], split: str | None, within: Path
    ) -> Path | None:
        """The folder near `file` that holds the most of `images`, if that is half of them or more."""
        counts = {at: hits(at) for at in self._below(within) if _may_hold(at, within, split)}
        most = max(counts.values(), default=0)
        best = [at for at, count in counts.items() if count == most and 2 * most >= len(images)]
        return _nearest(file, best, split, within, images[0])

    def _below(self, top: Path) -> Iterator[Path]:
        waiting = [top]
        for folder in islice(waiting, _MAX_FOLDERS):  # grows as it is read
            yield folder
            if len(folder.parts) - len(top.parts) < 3:
                waiting += self.contents(folder).folders

    def holder(self, file: Path, stems: Sequence[str], split: str | None, within: Path) -> Path | None:
        """The folder of the images that the label files beside `file` are named after."""

        def hits(folder: Path) -> int:
            return sum(self.contents(folder).image(stem) is not None for stem in stems)

        return file.parent if hits(file.parent) else self._search(file, hits, stems, split, within)


def _may_hold(folder: Path, within: Path, split: str | None) -> bool:
    """Test labels never go with the images of a training folder, even if the names agree."""
    return split is None or stated_split(folder.relative_to(within)) in (None, split)


def _nearest(file: Path, folders: list[Path], split: str | None, within: Path, image: str) -> Path | None:
    """Of folders that all hold the images, the one named like the label file, of its split, or closest."""

    def closeness(folder: Path) -> tuple[int, bool, bool]:
        shared = len(Path(os.path.commonpath([folder, file])).parts)
        alike = folder.name.lower() in (file.stem.lower(), file.parent.name.lower())
        return shared, alike, split is not None and stated_split(folder.relative_to(within)) == split

    ranked = sorted(folders, key=closeness, reverse=True)
    if len(ranked) > 1 and closeness(ranked[0]) == closeness(ranked[1]):
        first = Path(os.path.relpath(ranked[0], file.parent)).as_posix()
        raise AnnotationError(
            f"{file}: '{image}' is in both {ranked[0]} and {ranked[1]}. Say which is meant, "
            f"as in --remap '={first}/'."
        )
    return ranked[0] if ranked else None


def prefix(folder: Path, root: Path) -> str:
    """What goes before a file name in `folder` to make a record's `image`."""
    try:
        return "" if folder == root else path_text(os.path.relpath(folder, root)) + "/"
    except ValueError:  # another drive
        return path_text(folder) + "/"


def remapped(image: str, remap: str) -> str:
    old, _, new = (side.replace("\\", "/") for side in remap.partition("="))
    if image[: len(old)].lower() != old.lower():
        return image
    rest = image[len(old) :]
    return (
        posixpath.join(new, rest.lstrip("/")) if re.search("[/:]$|^$", old) or rest[:1] == "/" else new + rest
    )


def not_found(disk: Disk, file: Path, where: str, image: str) -> AnnotationError:
    """The error for a list none of whose images exists, with the --remap that would find the first."""
    parts = PurePath(image).parts if "\0" not in image else ()
    hint = "If they lie elsewhere, say where, as in --remap 'OLD/PREFIX/=NEW/PREFIX/'."
    for cut in reversed(range(1, min(len(parts), 32))):
        if disk.has(file.parent, rest := "/".join(parts[cut:])) and image.endswith(rest):
            hint = f"It is at '{rest}', so replace the prefix with --remap '{image.removesuffix(rest)}='."
    return AnnotationError(f"{where}: no image '{image[:200]}', nor any other that these labels name. {hint}")
