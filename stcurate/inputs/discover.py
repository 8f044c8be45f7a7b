"""What an input holds. Each of its files is read, or named in a note."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice
from pathlib import Path, PurePath

from msgspec.structs import replace

from stcurate.errors import AnnotationError, MissingDataError, StcurateError
from stcurate.formats import known
from stcurate.formats.file_names import read_file_names, suggest_options, usual_pattern
from stcurate.formats.label_file import LabelFile
from stcurate.formats.listing import ListFormat, Listing, NoTextError, Traits, is_image
from stcurate.formats.lmdb_records import read_lmdb
from stcurate.formats.records import Record
from stcurate.inputs import names, overlap, refusals
from stcurate.inputs.assign_splits import Splits
from stcurate.inputs.boxes import settle_boxes
from stcurate.inputs.candidates import (
    ARCHIVES,
    OTHER_IMAGES,
    InputFiles,
    in_natural_order,
    list_candidates,
    may_hold_labels,
)
from stcurate.inputs.disk import Disk, stem_of
from stcurate.inputs.found import Found, PackedRecords
from stcurate.inputs.gather import FIRST_ROWS, Gatherer
from stcurate.inputs.locate import LEVELS
from stcurate.inputs.sort_files import sort_files
from stcurate.limits import MAX_SEARCHED_FOLDERS
from stcurate.recipe import Input
from stcurate.store import manifest, publish
from stcurate.store.containers import Container, local_path
from stcurate.store.lmdbs import DATA_FILE
from stcurate.store.sets import EXPORT_FILE, find_sets, has_labels, is_own_build
from stcurate.store.splits import dataset_name, path_text, stated_split


class Discovery:
    """Reads one input. `found` are its samples, and `notes` say what was passed over."""

    def __init__(self, spec: Input, group_column: str = "group") -> None:
        self.path = path = local_path(spec.path).expanduser()
        if not path.exists():
            raise MissingDataError(f"{path}: no such file or folder.")
        self.top = Path(os.path.realpath(path if path.is_dir() else path.parent))
        self.is_export = any(
            (folder / EXPORT_FILE).is_file() for folder in (self.top, *self.top.parents[:LEVELS])
        )
        if self.is_export and spec.format == "auto":
            spec = replace(spec, format="plain")
        self.spec, self.group_column, self.disk = spec, group_column, Disk()
        self.found: list[Found] = []
        self.notes: list[str] = []
        self.unknown: list[LabelFile] = []  # may hold labels, in a format that is not known
        self.textless: dict[Path, NoTextError] = {}
        self.passed: list[Path] = []  # recognised, and not needed

        is_of_build = path.name in (publish.INFO_FILE, manifest.FILE) and is_own_build(self.top)
        self.is_folder = path.is_dir() or path.name == DATA_FILE or is_of_build
        is_store = is_own_build(self.top) or (self.top / DATA_FILE).is_file()
        self.files = list_candidates(self.top) if self.is_folder and not is_store else InputFiles()
        self.splits = Splits(self.top, self.disk, self.files.images, overruled=spec.split is not None)
        self.gather = Gatherer(spec, self.top, self.disk, self.splits, self._open)
        if not self.is_folder:
            self._read_file(self.top / path.name)
        elif is_store:
            self._read_lmdbs()
        else:
            self._read_folder()

    def _read_file(self, file: Path) -> None:
        if file.suffix.lower() in ARCHIVES:
            raise AnnotationError(f"{self.path}: an archive. Unpack it, and name the folder.")
        if file.suffix.lower() in (".mdb", ".lmdb"):
            raise AnnotationError(
                f"{self.path}: an LMDB is read as a folder that holds {DATA_FILE}. Name that."
            )
        if is_image(file.name):
            self._read_images([path_text(file.name)])
        elif self.spec.format == "filenames":
            raise AnnotationError(f"{self.path}: --format filenames reads a folder of images. Name that.")
        else:
            self._read_label_files([file])
        if not self.found:
            raise next(iter(self.textless.values()), None) or refusals.unknown_file(
                self._open(file), self.path
            )

    def _read_folder(self) -> None:
        files = self.files
        if files.has_lmdbs:
            self._read_lmdbs()
        label_files = list(filter(may_hold_labels, files.others))
        if self.spec.format == "filenames":
            self._read_split_lists(label_files)
        elif self.spec.format in known.WITHOUT_LABEL_FILES:
            self.unknown += map(self._open, label_files)
        else:
            self._read_label_files(label_files)
            if not self.found and self.spec.split != "unlabeled":
                self._refuse_unread()
        if self.spec.format != "lmdb":
            named = {
                r.image for one in self.found if one.container in ("files", "labelme") for r in one.records
            }
            self._read_images(
                sorted((image for image in files.images if image not in named), key=in_natural_order)
            )
        if not self.found:
            for folder in files.ours:
                inner = Discovery(replace(self.spec, path=str(folder)), self.group_column)
                self.found += inner.found
                self.notes += inner.notes
            files.ours = []
        if not self.found:
            packed = any(file.suffix.lower() in ARCHIVES for file in files.others)
            remedy = "Unpack its archives." if packed else "Is it the right folder?"
            raise MissingDataError(f"{self.path}: no labels and no images. {remedy}")
        is_any = self.spec.format in known.ANY_FORMAT
        why = "in no known format" if is_any else f"not in the format '{self.spec.format}'"
        self._note(f"label files {why}, which were not read", (file.path for file in self.unknown))
        self._note("label files with no text in them, which were not read", self.textless)
        self._note("label files that were not read, as they add nothing to the others", self.passed)
        self._note("builds and exports that were not read", files.ours)
        self._note(
            "images in formats that are not read",
            (f for f in files.others if f.suffix.lower() in OTHER_IMAGES),
        )

    def _refuse_unread(self) -> None:
        """Images are never taken for unlabeled while a file beside them may hold their labels."""
        if self.textless:
            raise next(iter(self.textless.values()))
        if self.unknown or self.spec.format not in known.ANY_FORMAT:
            raise refusals.unknown_folder(
                self.path, self.unknown, self._some(f.path for f in self.unknown), self.spec
            )

    def _open(self, path: Path) -> LabelFile:
        return LabelFile(
            path, self.spec, lambda name: stem_of(name.replace("\\", "/")) in self._stems, self.group_column
        )

    @cached_property
    def _stems(self) -> set[str]:
        """The stems of the input's images, and of those that its label files could reach."""
        if self.files.images:
            return set(map(stem_of, self.files.images))
        levels = self.disk.levels(self.gather.home, LEVELS, MAX_SEARCHED_FOLDERS)
        return {
            stem
            for folder in chain.from_iterable(levels)
            for stem in self.disk.contents(folder).images_by_stem
        }

    def _read_lmdbs(self) -> None:
        is_build = is_own_build(self.top)
        for stored in find_sets(self.top):
            if any(stored.path.is_relative_to(folder) for folder in self.files.ours):
                continue
            labeled = stored.split != "unlabeled" and has_labels(stored.path)
            records = read_lmdb(stored.path, labeled=labeled)
            first = list(islice(records, FIRST_ROWS))
            if not first:
                self.notes.append(f"{stored.path}: an LMDB with no samples.")
                continue
            dataset, traits = names.dataset(self.top), Traits("an LMDB")
            if is_build:
                dataset, traits = (*dataset, stored.name), Traits("a stcurate build")
            elif stored.path != self.top:
                dataset, traits = (
                    (*dataset, *filter(None, [dataset_name(stored.name)])),
                    Traits("a tree of LMDBs"),
                )
            if not any(map(is_own_build, stored.path.parents[:3])):
                self.gather.guards.check(stored.path, str(stored.path), first, traits)
            self.found.append(
                Found(
                    file=stored.path,
                    dataset=dataset,
                    split=stored.split,
                    traits=traits,
                    root=stored.path,
                    records=chain(first, records),
                    container="lmdb",
                    scope=stored.split or "",
                    labeled=labeled,
                )
            )

    def _read_label_files(self, paths: Sequence[Path]) -> None:
        files = sort_files(list(map(self._open, paths)))
        listings = files.listings
        self.unknown, self.textless, self.passed = files.unknown, files.textless, files.by_products
        bare = {path: listing for path, listing in listings.items() if not listing.labeled}
        if self.is_folder:
            for path, listing in bare.items():
                self._read_split_list(path, listing)
                del listings[path]
        found: list[Found] = []
        for path in list(listings):
            try:
                found += self.gather.listing(path, listings.pop(path), files=len(paths))
            except NoTextError as error:
                self.textless[path] = error
        for (_, kind), group in files.sidecars.items():
            try:
                found += self.gather.sidecars(kind.read(group))
            except NoTextError as error:
                self.textless |= dict.fromkeys((file.path for file in group), error)
        self.gather.guards.check_small_files()
        settle_boxes(found, self.spec)
        for one in found:
            self.gather.guards.check_lines_fit(one)
        needless = set(
            map(id, overlap.repeats([one for one in found if one.labeled and one.container != "parquet"]))
        )
        self.found += [one for one in found if id(one) not in needless]
        self.passed += sorted({one.file for one in found} - {one.file for one in self.found})

    def _read_split_lists(self, paths: Sequence[Path]) -> None:
        """Beside labels in file names, a list named for a split gives that split, whatever else it holds."""
        for file in map(self._open, paths):
            with suppress(StcurateError):
                kind = known.recognise(file)
                if isinstance(kind, ListFormat):
                    self.splits.read_list(file.path, kind.read(file).rows)
            if not stated_split(PurePath(file.path.name)):
                self.unknown.append(file)

    def _read_split_list(self, path: Path, listing: Listing) -> None:
        splits = self.splits.read_list(path, listing.rows)
        if not splits:  # its lines are more than names, as `OPEN a.png` is
            self.unknown.append(self._open(path))
        elif splits == {None}:
            self.passed.append(path)

    def _read_images(self, images: Sequence[str]) -> None:
        """Take the images that no label names. Beside labels, only test and unlabeled ones have a use."""
        if self.spec.format == "filenames":
            self.found += self.gather.records(
                read_file_names(images, self.spec.pattern), Traits("labels in file names")
            )
            if not self.spec.pattern and usual_pattern(images):
                self.notes.append(
                    f"The labels hold a running number. To leave it out, add {suggest_options(images)}."
                )
            return
        groups: dict[str | None, list[str]] = defaultdict(list)
        for image in images:
            if self.spec.split == "test":
                split: str | None = "test"
            elif not self.found:
                split = "unlabeled"
            else:
                split = (
                    self.splits.listed.get(image)
                    or stated_split(PurePath(image).parent)
                    or self.splits.of_input
                )
            groups[split if split in ("test", "unlabeled") else None].append(image)
        self._note("images that no label names, which were not read", groups.pop(None, []))
        if not self.found and self.spec.format == "auto" and self.spec.split is None:
            refusals.refuse_crops(self.path, self.top, images)
        for split, members in groups.items():
            are_crops = split == "test" or self.spec.format == "crops" or self.is_export
            traits = Traits("crops with no labels" if are_crops else "photos with no labels")
            records = PackedRecords(Record(image, None) for image in members)
            whence = self.top if len(members) > 1 else self.top / members[0]
            dataset = names.dataset(self.top)
            container: Container = "crops" if are_crops else "files"
            self.found.append(
                self.gather.found(whence, dataset, split, traits, records, container, labeled=False)
            )

    def _note(self, what: str, files: Iterable[Path | str]) -> None:
        if listed := self._some(files):
            self.notes.append(f"{path_text(self.path)}: {what}: {listed}.")

    def _some(self, files: Iterable[Path | str]) -> str:
        return refusals.some(
            [file if isinstance(file, str) else path_text(file.relative_to(self.top)) for file in files]
        )
