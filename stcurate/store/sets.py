"""The LMDBs at a path, whether it is a build, one LMDB or anyone's tree of them."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from stcurate.errors import StcurateError
from stcurate.store import publish
from stcurate.store.builds import Build, is_build, open_build
from stcurate.store.lmdbs import DATA_FILE, Reader
from stcurate.store.splits import SPLIT_OF_WORD, assigned_split, path_text, split_of_lmdb, stated_split

EXPORT_FILE = "stcurate-export.json"  # lies at the top of an export
EXPORT_SAMPLES_FILE = ".stcurate-samples.parquet"  # beside it: the exported samples' rows of the manifest


class StoredSet(NamedTuple):
    split: str | None  # None where nothing states it
    name: str  # unique within its split
    path: Path

    @property
    def used_as(self) -> str:
        """The split that the set serves, also where none is stated."""
        return assigned_split(self.split)

    @property
    def title(self) -> str:
        return f"{self.split}/{self.name}" if self.split else self.name


def has_labels(path: Path) -> bool:
    """Tell whether an LMDB holds any label."""
    with Reader(path) as reader:
        return any(reader.keys(b"label-"))


def walk(root: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """Walk a folder in a fixed order, through links, skipping hidden files and `__MACOSX`."""

    def refuse(error: OSError) -> None:
        raise StcurateError(f"{error.filename}: cannot be listed: {error.strerror}.")

    seen = set()
    for folder, folders, files in os.walk(root, onerror=refuse, followlinks=True):
        # A folder comes once for each split that it stands in: `val` may be a link to `test`.
        real, relative = os.path.realpath(folder), Path(folder).relative_to(root)
        circle = (
            relative.parts and os.path.islink(folder) and Path(folder).parent.resolve().is_relative_to(real)
        )
        if circle or (place := (real, stated_split(relative))) in seen:
            folders.clear()
            continue
        seen.add(place)
        folders[:] = sorted(
            (name for name in folders if name[0] != "." and name != "__MACOSX"), key=os.fsencode
        )
        yield Path(folder), folders, sorted((name for name in files if name[0] != "."), key=os.fsencode)


def find_sets(path: Build | Path | str | None = None) -> list[StoredSet]:
    """List the LMDBs at a path, each with its split. Inside a build, `build.json` states the splits."""
    if path is None or isinstance(path, Build) or is_build(Path(path)):
        build = open_build(path)
        return [StoredSet(s.split, s.name, build.folder / s.folder) for s in build.info.sets]
    root = Path(path).parent if Path(path).name == DATA_FILE else Path(path)
    folders = _lmdb_folders(root)
    listed = _listed_by_build(root.resolve())
    sets = []
    for folder in folders:
        name = path_text(_name(folder) if folder.parts else root.resolve().name)
        split = listed.get(root.resolve() / folder) or split_of_lmdb(root, folder, name)
        sets.append(StoredSet(split, name, root / folder))
    uses = Counter(stored.title for stored in sets)
    return [
        stored._replace(name=path_text("-".join(folder.parts))) if uses[stored.title] > 1 else stored
        for stored, folder in zip(sets, folders, strict=True)
    ]


def assigned_sets(path: Build | Path | str | None = None) -> list[StoredSet]:
    """List the LMDBs at a path, giving the default split to those that state none."""
    return [stored._replace(split=stored.used_as) for stored in find_sets(path)]


def select_sets(found: Sequence[StoredSet], split: str, names: Iterable[str] | str = ()) -> list[StoredSet]:
    """Return the named sets of a split, or all of it. Only whole names match, in any letter case."""
    sets = [stored for stored in found if stored.used_as == split]
    if isinstance(names, str):
        names = names.split(",")
    wanted = {name.strip().lower() for name in names if name.strip()}
    missing = sorted(wanted - {stored.name.lower() for stored in sets})
    if missing or not sets:
        what = f"No {split} set named {', '.join(missing)}" if missing else f"No {split} set"
        present = ", ".join(stored.title for stored in found) or "none"
        raise StcurateError(f"{what}. Found: {present}.")
    return [stored for stored in sets if not wanted or stored.name.lower() in wanted]


def main_split(found: Sequence[StoredSet], *preferred: str) -> str:
    """Return the first preferred split that there is. A lone split serves any purpose."""
    splits = {stored.used_as for stored in found}
    if len(splits) == 1:
        return splits.pop()
    return next((split for split in preferred if split in splits), preferred[0])


def _lmdb_folders(root: Path) -> list[Path]:
    if (root / DATA_FILE).is_file():
        return [Path()]
    if root.is_dir():
        folders = [at.relative_to(root) for at, _, files in walk(root) if DATA_FILE in files]
        if folders:
            return folders
    raise StcurateError(f"{root}: no {DATA_FILE} in or below it. Name a build, an LMDB or a tree of them.")


def _listed_by_build(root: Path) -> dict[Path, str]:
    """Return the split of each LMDB of the build that `root` is a part of, as `BUILD/lmdb/test` is."""
    for folder in (root, *root.parents[:2]):
        if folder.name == "lmdb" and is_own_build(folder.parent):
            return {stored.path: stored.used_as for stored in find_sets(folder.parent)}
    return {}


def is_own_build(folder: Path) -> bool:
    """Tell a stcurate build from any other folder that happens to hold a `build.json`."""
    if not is_build(folder):
        return False
    from stcurate.store import manifest  # imports pandas, which is slow

    return (folder / manifest.FILE).exists() or publish.is_pending(folder)


def _name(folder: PurePath) -> str:
    """Return the innermost folder that says more than a split: `ArT` in `train/real/ArT/train`."""
    for part in reversed(folder.parts):
        if re.sub(r"^textrecog_|\.lmdb$", "", part.lower()) not in SPLIT_OF_WORD:
            return part
    return folder.name
