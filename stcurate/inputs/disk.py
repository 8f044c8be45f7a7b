"""The names in folders, found as a label file may spell them. Each folder is listed once."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from stcurate.errors import AnnotationError
from stcurate.formats.listing import is_image
from stcurate.store.folder import is_litter
from stcurate.store.splits import path_text

_SECOND_SUFFIX = re.compile(
    r"\.(bin|nrm|raw|gray|grey|dew|orig?)$"
)  # kraken's and Calamari's versions of a line


def folded(name: str) -> str:
    """Make a name the same in every letter case and Unicode form."""
    return name.lower() if name.isascii() else unicodedata.normalize("NFC", name).casefold()


def stem_of(name: str) -> str:
    """Return the folded name of an image without its folders and suffixes."""
    name = folded(name.rpartition("/")[2])
    return _SECOND_SUFFIX.sub("", name.rpartition(".")[0]) if is_image(name) else name


class Contents:
    """The names in one folder."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.names = {name.decode(errors="replace") for name in os.listdir(os.fsencode(path))}
        except (OSError, ValueError):
            self.names = set()

    @cached_property
    def others(self) -> list[Path]:
        """The entries that are no images."""
        names = sorted(name for name in self.names if not is_image(name) and not is_litter(name))
        return [self.path / os.fsdecode(name.encode()) for name in names]

    @cached_property
    def folders(self) -> list[Path]:
        return list(filter(os.path.isdir, self.others))

    @cached_property
    def images_by_stem(self) -> dict[str, list[str]]:
        images = defaultdict(list)
        for name in sorted(filter(is_image, self.names)):
            images[stem_of(name)].append(name)
        return dict(images)

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings = defaultdict(list)
        for name in self.names:
            spellings[folded(name)].append(name)
        return dict(spellings)

    def entry(self, name: str) -> str | None:
        """Return the entry with this name, or the only one that differs from it in letter case or accents."""
        if name in self.names:
            return name
        spellings = self._spellings.get(folded(name), [])
        return spellings[0] if len(spellings) == 1 else None

    def image(self, name: str) -> str | None:
        """Return the image that a name means. It may lack its suffix."""
        if is_image(name):
            return self.entry(name)
        images = self.images_by_stem.get(_SECOND_SUFFIX.sub("", folded(name)), [])
        exact = [image for image in images if image.rpartition(".")[0] == name] or images
        plain = [image for image in exact if folded(image.rpartition(".")[0]) == folded(name)]
        if len(plain) > 1:
            raise AnnotationError(
                f"{self.path}: the labels name '{name}', which may be {plain[0]} or {plain[1]}. "
                "Move one away."
            )
        if exact:
            return (plain or exact)[0]
        return name if name in self.names and (self.path / os.fsdecode(name.encode())).is_file() else None


class Disk:
    def __init__(self) -> None:
        self._contents: dict[Path, Contents] = {}

    def contents(self, folder: Path) -> Contents:
        if folder not in self._contents:
            self._contents[folder] = Contents(folder)
        return self._contents[folder]

    def folder(self, base: Path, written: str) -> Contents:
        """Return the folder that a label file in `base` writes as `written`."""
        if is_absolute(written) and "\0" not in written:
            return self.contents(Path(os.path.realpath(base / os.fsdecode(written.encode()))))
        for name in written.split("/"):
            if name == "..":
                base = base.parent
            elif name not in ("", "."):
                base /= os.fsdecode((self.contents(base).entry(name) or name).encode())
        return self.contents(base)

    def has(self, base: Path, image: str) -> bool:
        folder, name = split_path(image)
        return self.folder(base, folder).image(name) is not None

    def levels(self, top: Path, depth: int, limit: int, skip: Path | None = None) -> Iterator[list[Path]]:
        """Yield `top`, then its subfolders, then theirs, up to `depth` levels and `limit` folders."""
        level = [top]
        for _ in range(depth):
            yield level
            limit -= len(level)
            level = [below for at in level for below in self.contents(at).folders if below != skip][
                : max(limit, 0)
            ]
        yield level


def is_absolute(name: str) -> bool:
    return name[:1] == "/" or name[1:3] == ":/"


def split_path(image: str) -> tuple[str, str]:
    """Return a path's folder, with its last slash, and its name."""
    cut = image.rfind("/") + 1
    return image[:cut], image[cut:]


def prefix(folder: Path, root: Path) -> str:
    """Return what goes before the name of a file in `folder`, to make its path from `root`."""
    try:
        return "" if folder == root else path_text(os.path.relpath(folder, root)) + "/"
    except ValueError:  # another drive
        return path_text(folder) + "/"
