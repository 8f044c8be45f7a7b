"""From recognised label files to records: place each image, and sort the records by split."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, islice
from pathlib import Path

from stcurate.errors import AnnotationError
from stcurate.formats.listing import Listing, Row, place
from stcurate.formats.records import Record
from stcurate.formats.sidecars import Sidecars, image_stem
from stcurate.inputs import locate, names
from stcurate.inputs.found import Found, PackedRecords
from stcurate.limits import MAX_LABEL_CHARS, MAX_PATH_CHARS
from stcurate.recipe import Input
from stcurate.store.containers import Container
from stcurate.store.splits import (
    path_text,
    split_of_image_folders,
    split_of_input,
    split_of_label_file,
    stated_split,
)

_PROBES = 64  # images that tell which folder a list's paths start from


class Gatherer:
    """Reads the label files of one input. Every record's image is relative to `top`."""

    def __init__(self, spec: Input, top: Path) -> None:
        self.spec, self.top, self.home = spec, top, names.home(top)
        self.disk = locate.Disk()
        self.split = split_of_input(top)
        self.listed: dict[str, str] = {}  # the splits that lists of images alone give
        self.unnamed: set[str] = set()  # images that no label file has named so far

    def stated(self, file: Path) -> str | None:
        return split_of_label_file(file.relative_to(self.top))

    def listing(self, file: Path, listing: Listing) -> list[Found]:
        rows = iter(listing.rows)
        if not (first := list(islice(rows, 1024))):
            raise AnnotationError(f"{file}: {listing.what}, but with no labels in it.")
        stated = self.stated(file)
        probes = list(dict.fromkeys(self._written(record.image) for _, record, _ in first))
        probes = probes[:: len(probes) // _PROBES + 1]
        beside = listing.names_its_folder and all(
            name.count("/") == 1 and not self.disk.has(file.parent, name) for name in probes
        )
        beside = beside and any(self.disk.has(file.parent, name.partition("/")[2]) for name in probes)
        base = file.parent if beside else self.disk.base(file, probes, stated or self.split, self.home)

        @cache
        def folder(written: str) -> tuple[locate.Contents, str, str | None]:
            contents = self.disk.folder(base, "" if beside else written)
            prefix = (
                written
                if written[1:3] == ":/" and os.name != "nt"
                else locate.prefix(contents.path, self.top)
            )
            return contents, prefix, split_of_image_folders(prefix.split("/"))

        hits, what = 0, listing.what + " of images with no labels" * (not listing.labeled)
        if not file.is_relative_to(base):
            what += f", for the images in {locate.prefix(base, self.top) or './'}"

        def placed() -> Iterator[Row]:
            nonlocal hits
            for number, record, split in chain(first, rows):
                written = self._written(record.image)
                cut = written.rfind("/") + 1
                contents, prefix, by_folder = folder(written[:cut])
                name = contents.find(written[cut:])
                hits += name is not None
                record.image = prefix + (name or written[cut:])
                yield number, record, split or stated or self.listed.get(record.image) or by_folder

        found = self._by_split(file, listing._replace(what=what, rows=placed()))
        if not hits:
            raise locate.not_found(self.disk, file, place(file, first[0][0], listing.unit), probes[0])
        return found

    def embedded(self, file: Path, listing: Listing) -> list[Found]:
        name, stated = path_text(file.relative_to(self.top)), self.stated(file)
        rows = ((n, Record(name + row.image, row.label), split or stated) for n, row, split in listing.rows)
        return self._by_split(file, listing._replace(rows=rows), "parquet")

    def _written(self, image: str) -> str:
        image = image[:MAX_PATH_CHARS].replace("\\", "/")  # a longer one counts as missing
        return locate.remapped(image, self.spec.remap) if self.spec.remap else image

    def _by_split(self, file: Path, listing: Listing, container: Container = "files") -> list[Found]:
        splits: dict[str | None, PackedRecords] = defaultdict(PackedRecords)
        for number, record, split in listing.rows:
            _check_label(record, file, number, listing.unit)
            self.unnamed.discard(record.image)
            splits[split or self.split].append(record)
        dataset = names.dataset(self.top, file.parent.relative_to(self.top).parts, file.stem)
        found = []
        for stated, records in splits.items():
            split, _, group = (stated or "").partition("/")
            one = self._found(file, split or None, listing.what, records, container)
            own = dataset + (group,) * bool(group)
            found.append(replace(one, dataset=own, dont_care=listing.dont_care, labeled=listing.labeled))
        return found

    def _found(
        self, file: Path, split: str | None, what: str, records: PackedRecords, container: Container
    ) -> Found:
        """Samples of the input's own set."""
        return Found(
            file=file,
            dataset=names.dataset(self.top),
            split=split,
            what=what,
            root=self.top,
            records=records,
            container=container,
            scope=locate.prefix(self.top, self.home).rstrip("/"),
        )

    def sidecars(self, files: Sequence[Path], group: Sidecars) -> list[Found]:
        """The label files of one folder. They belong to the input's own set, whichever folder that is."""
        folder = files[0].parent
        stated = stated_split(folder.relative_to(self.top))
        holder: list[Path | None] = []  # sought only if an image is not where its label file says

        def image_of(file: Path, written: str) -> tuple[Path, str | None]:
            name = written.rpartition("/")[2]
            if name and (spelt := (at := self.disk.folder(folder, written.removesuffix(name))).find(name)):
                return at.path, spelt
            if not holder and self.spec.remap.startswith("="):
                holder.append(self.disk.folder(folder, self._written("")).path)
            if not holder:
                stems = list(map(image_stem, files[:: len(files) // _PROBES + 1]))
                holder.append(self.disk.holder(file, stems, stated or self.split, self.home))
            at = self.disk.contents(holder[0] or folder)
            return at.path, at.image(path_text(file.stem)) or at.image(image_stem(file)) or at.find(name)

        splits: dict[str | None, PackedRecords] = defaultdict(PackedRecords)
        prefix, hits, embedded = cache(locate.prefix), 0, False
        for file, records, written, embeds in group.files:
            at, name = image_of(file, written and self._written(written))
            if name is None and embeds:
                at, name, embedded = folder, path_text(file.name), True
            hits += name is not None
            image = prefix(at, self.top) + (name or f"{image_stem(file)}.jpg")
            self.unnamed.discard(image)
            for number, record in records:
                _check_label(record, file, number, "")
                record.image = image
                splits[stated or self.listed.get(image) or self.split].append(record)
        if not hits:
            raise AnnotationError(
                f"{files[0]}: no image called {image_stem(files[0])} in or below {self.home}, nor for its "
                "neighbours. Say where the images are, as in --remap '=../images/'."
            )
        container: Container = "labelme" if embedded else "files"
        whence = folder if len(files) > 1 else files[0]
        return [
            replace(self._found(whence, split, group.what, records, container), dont_care=group.dont_care)
            for split, records in splits.items()
        ]

    def images(self, images: Sequence[str], split: str, *, crops: bool) -> Found:
        """Images that have no labels."""
        records = PackedRecords()
        for image in images:
            records.append(Record(image, None))
        what = f"{'crops' if crops else 'photos'} with no labels"
        whence = self.top if len(images) > 1 else self.top / images[0]
        return replace(
            self._found(whence, split, what, records, "crops" if crops else "files"), labeled=False
        )


def _check_label(record: Record, file: Path, number: int, unit: str) -> None:
    if record.label and len(record.label) > MAX_LABEL_CHARS:
        raise AnnotationError(
            f"{place(file, number, unit)}: a label of over {MAX_LABEL_CHARS:,} characters. "
            "Look for a broken line or quote."
        )
