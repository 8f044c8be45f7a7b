"""What an input holds: each of its files is read, or named in a note."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path, PurePath

from msgspec.structs import replace

from stcurate.errors import AnnotationError, MissingDataError, StcurateError
from stcurate.formats import sidecars, stores
from stcurate.formats.listing import Listing, is_image
from stcurate.formats.sidecars import Sidecar, Sidecars
from stcurate.inputs import names, overlap
from stcurate.inputs.found import Found
from stcurate.inputs.gather import Gatherer
from stcurate.inputs.recognise import first_line, is_by_product, may_hold_labels, recognise
from stcurate.recipe import Input
from stcurate.store import manifest, publish
from stcurate.store.containers import local_path
from stcurate.store.folder import natural
from stcurate.store.lmdbs import DATA_FILE
from stcurate.store.sets import EXPORT_FILE, find_sets, has_labels, is_own_build, walk
from stcurate.store.splits import (
    dataset_name,
    path_text,
    stated_split,
)

_ARCHIVES = {".zip", ".tar", ".gz", ".tgz", ".7z", ".rar", ".bz2", ".xz"}
_OTHER_IMAGES = {".heic", ".heif", ".avif", ".jxl", ".jp2", ".svg", ".pdf"}
_FORMATS = (
    "stcurate reads lists of image and label, JSON Lines, PaddleOCR, ICDAR, LabelMe, MMOCR, Parquet and LMDB"
)


class Discovery:
    """Reads one input. `found` are its samples, and `notes` say what was passed over."""

    def __init__(self, spec: Input) -> None:
        self.path = path = local_path(spec.path).expanduser()
        if not path.exists():
            raise MissingDataError(f"{path}: no such file or folder.")
        whole = path.is_dir() or path.name == DATA_FILE or _is_of_build(path)
        self.top = Path(os.path.realpath(path if path.is_dir() else path.parent))
        if spec.format == "auto" and (self.top / EXPORT_FILE).exists():
            spec = replace(spec, format="plain")
        self.spec, self.gather = spec, Gatherer(spec, self.top)
        self.found: list[Found] = []
        self.notes: list[str] = []
        self.unknown: list[Path] = []  # may hold labels, in a form that is not recognised
        self.passed: list[Path] = []  # recognised, and not needed
        if whole:
            self._read_folder()
        else:
            self._read_file(self.top / path.name)

    def _read_file(self, file: Path) -> None:
        if is_image(file.name):
            self._read_images([path_text(file.name)], alone=True)
        elif file.suffix.lower() in _ARCHIVES:
            raise AnnotationError(f"{self.path}: an archive. Unpack it, and name the folder.")
        elif file.suffix.lower() in (".mdb", ".lmdb"):
            raise AnnotationError(
                f"{self.path}: an LMDB is read as a folder that holds {DATA_FILE}. Name that."
            )
        elif file.is_file():
            self._read_labels([file], alone=True)
        if not self.found:
            raise self._unrecognised([file])

    def _read_folder(self) -> None:
        if is_own_build(self.top) or (self.top / DATA_FILE).is_file():
            self._read_lmdbs(self.top, [])
            return
        files, lmdbs, ours = self._walk()
        others = sorted(
            (Path(file) for file in files if not is_image(file)),
            key=lambda f: _order(self._relative(f)),
        )
        self.gather.unnamed = set(map(self._relative, filter(is_image, files)))
        if lmdbs:
            self._read_lmdbs(self.top, ours)
        if self.spec.format not in ("photos", "crops"):
            self._read_labels([file for file in others if may_hold_labels(file)], alone=False)
        if self.unknown and not self.found and self.spec.split != "unlabeled":
            raise self._unrecognised(self.unknown)
        self._read_images(sorted(self.gather.unnamed, key=_order), alone=not self.found)
        if not self.found:
            self.found = [found for at in ours for found in Discovery(replace(self.spec, path=str(at))).found]
            ours = []
        if not self.found:
            packed = any(file.suffix.lower() in _ARCHIVES for file in others)
            raise MissingDataError(
                f"{self.path}: no labels and no images." + " Unpack its archives." * packed
            )
        self._note("label files in no known format, which were not read", self.unknown)
        self._note("label files that were not read, as they add nothing to the others", self.passed)
        self._note("builds and exports that were not read", ours)
        self._note(
            "images in formats that are not read", (f for f in others if f.suffix.lower() in _OTHER_IMAGES)
        )

    def _walk(self) -> tuple[list[str], bool, list[Path]]:
        """Every file outside LMDBs, whether there are any of those, and the builds and exports below."""
        files: list[str] = []
        lmdbs, ours = False, []
        for folder, folders, inside in walk(self.top):
            if folder != self.top and (is_own_build(folder) or EXPORT_FILE in inside):
                ours.append(folder)
                folders.clear()
                continue
            lmdbs = lmdbs or DATA_FILE in inside
            files += map(os.path.join(folder, "").__add__, inside)
        return files, lmdbs, ours

    def _relative(self, file: Path | str) -> str:
        return path_text(str(file)[len(str(self.top)) :].lstrip(os.sep))

    def _read_lmdbs(self, top: Path, ours: Sequence[Path]) -> None:
        for stored in find_sets(top):
            if any(stored.path.is_relative_to(folder) for folder in ours):
                continue
            alone = stored.path == top
            split = stored.split
            labeled = split != "unlabeled" and has_labels(stored.path)
            outer = names.dataset(top)
            name = path_text(stored.name)
            records = stores.read_lmdb(stored.path, labeled=labeled)
            if (first := next(records, None)) is None:
                self.notes.append(f"{stored.path}: an LMDB with no samples.")
                continue
            kept = name if is_own_build(top) else dataset_name(name)
            self.found.append(
                Found(
                    file=stored.path,
                    dataset=outer if alone or not kept else (*outer, kept),
                    split=split,
                    what="a stcurate build"
                    if is_own_build(top)
                    else "an LMDB"
                    if alone
                    else "a tree of LMDBs",
                    root=stored.path,
                    records=chain([first], records),
                    container="lmdb",
                    scope=split or "",
                    labeled=labeled,
                )
            )

    def _read_labels(self, files: Sequence[Path], *, alone: bool) -> None:
        listings: dict[Path, Listing] = {}
        texts: dict[Path, list[Path]] = defaultdict(list)  # by folder, the files that are named after images
        labelme: dict[Path, list[Sidecar]] = defaultdict(list)
        stems = {image.rpartition("/")[2].rpartition(".")[0].lower() for image in self.gather.unnamed}
        for file in files:
            if not alone and is_by_product(file):
                self.passed.append(file)
            elif (kind := recognise(file, self.spec, stems)) is None:
                self.unknown.append(file)
            elif isinstance(kind, Sidecar):
                labelme[file.parent].append(kind)
            elif not isinstance(kind, Listing):
                texts[file.parent].append(file)
            elif kind.embedded:
                self.found += self.gather.embedded(file, kind)
            else:
                listings[file] = kind

        found = self._read_lists(listings, others=bool(texts or labelme))
        for group in labelme.values():
            found += self.gather.sidecars([one.file for one in group], Sidecars("LabelMe", iter(group)))
        for named_files in texts.values():
            if read := sidecars.read_texts(named_files, self.spec):
                found += self.gather.sidecars(named_files, read)
            else:
                self.unknown += named_files
        needless = overlap.repeats([one for one in found if one.labeled])
        found = [one for one in found if not any(one is other for other in needless)]
        self.passed += sorted({one.file for one in needless} - {one.file for one in found})
        self.found += found

    def _read_lists(self, listings: dict[Path, Listing], *, others: bool) -> list[Found]:
        """Lists of images alone come first: beside labels, all that they can say is each image's split."""
        labeled = {file: listing for file, listing in listings.items() if listing.labeled}
        bare = {file: listing for file, listing in listings.items() if not listing.labeled}
        beside = bool(labeled or others or self.found)
        if not beside and not self.path.is_dir():
            return [found for file, listing in bare.items() for found in self.gather.listing(file, listing)]
        unnamed = set(self.gather.unnamed) if bare else self.gather.unnamed
        for file, listing in bare.items():
            if beside and self.gather.stated(file):
                for found in self.gather.listing(file, listing):
                    self.gather.listed |= {record.image: str(found.split) for record in found.records}
                continue
            try:
                self.gather.listing(file, listing)
                self.passed.append(file)
            except AnnotationError:  # its lines are more than names, as `OPEN a.png` is
                self.unknown.append(file)
        self.gather.unnamed = unnamed
        return [found for file, listing in labeled.items() for found in self.gather.listing(file, listing)]

    def _read_images(self, images: Sequence[str], *, alone: bool) -> None:
        """Images that no label names. Beside labels, they count only if their folder gives them a use."""
        groups: dict[str | None, list[str]] = defaultdict(list)
        for image in images:
            if self.spec.split == "test" or alone:
                groups["test" if self.spec.split == "test" else "unlabeled"].append(image)
            else:
                split = stated_split(PurePath(image).parent) or self.gather.split
                groups[split if split in ("test", "unlabeled") else None].append(image)
        self._note("images that no label names, which were not read", groups.pop(None, []))
        for split, members in groups.items():
            crops = split == "test" or self.spec.format == "crops"
            self.found.append(self.gather.images(members, str(split), crops=crops))

    def _note(self, what: str, files: Iterable[Path | str]) -> None:
        if listed := [file if isinstance(file, str) else self._relative(file) for file in files]:
            self.notes.append(f"{path_text(self.path)}: {what}: {_some(listed)}.")

    def _unrecognised(self, files: Sequence[Path]) -> StcurateError:
        if not self.path.is_dir():
            first = first_line(files[0], self.spec)
            place, found = (f":{first[0]}", f" It starts with {first[1][:80]!r}.") if first else ("", "")
            return AnnotationError(
                f"{self.path}{place}: no labels in a known format.{found} {_FORMATS}. "
                "In a table, name the columns with --columns IMAGE,LABEL."
            )
        return AnnotationError(
            f"{self.path}: labels in no known format: {_some(list(map(self._relative, files)))}. {_FORMATS}. "
            "If its images are meant to have no labels, add --format photos or --format crops."
        )


def _order(relative: str) -> tuple[tuple[list[str], str], ...]:
    """A folder's files come before those of its subfolders, and `img_2` before `img_10`."""
    folder, _, name = relative.rpartition("/")
    return natural(folder), natural(name)


def _some(listed: Sequence[str]) -> str:
    return ", ".join(listed[:8]) + (f" and {len(listed) - 8:,} more" if len(listed) > 8 else "")


def _is_of_build(file: Path) -> bool:
    return file.name in (publish.INFO_FILE, manifest.FILE) and is_own_build(file.parent)
