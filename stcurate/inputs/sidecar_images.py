"""The image of each label file in a folder: the one that it names, or the one that it is named after."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

from stcurate.errors import AnnotationError
from stcurate.formats.label_file import LabelFile
from stcurate.formats.listing import Sidecar
from stcurate.inputs.disk import split_path, stem_of
from stcurate.inputs.locate import Location, Search, remapped
from stcurate.limits import MAX_PATH_CHARS
from stcurate.store.splits import path_text

_PROBED_FILES = 1024

Image = tuple[Path, str]  # its folder and its name


class SidecarImages:
    """`found` has an image for each sidecar. A missing one has the name that it should have."""

    def __init__(
        self,
        search: Search,
        sidecars: Sequence[Sidecar],
        open_file: Callable[[Path], LabelFile],
        remap: str,
        *,
        outlined: bool,
    ) -> None:
        self.search, self.folder, self.sidecars, self.remap = search, search.file.parent, sidecars, remap
        self.stems = [open_file(sidecar.file).image_stem for sidecar in sidecars]
        search.names_its_folder = any(sidecar.written for sidecar in sidecars)
        images = [self._as_written(sidecar, stem) for sidecar, stem in zip(sidecars, self.stems, strict=True)]
        location = None if all(images) else self._locate()
        if location:
            images = [image or self._by_name(location, at) for at, image in enumerate(images)]
        if outlined and not any(images):
            images = self._by_number() or images
        self._refuse_shared(images)
        self.in_several_folders = len({image[0] for image in images if image}) > 1
        self.embedded = False
        for at, sidecar in enumerate(sidecars):
            if images[at] is None and sidecar.embeds:
                images[at], self.embedded = (self.folder, path_text(sidecar.file.name)), True
        if not any(images):
            raise search.not_found(str(search.file), self._probes(self.stems))
        usual = next(filter(None, images))[0]
        self.found = [image or (usual, f"{stem}.jpg") for image, stem in zip(images, self.stems, strict=True)]

    def _written(self, sidecar: Sidecar) -> str:
        written = sidecar.written[:MAX_PATH_CHARS].replace("\\", "/")
        return remapped(written, self.remap) if written and self.remap else written

    def _as_written(self, sidecar: Sidecar, stem: str) -> Image | None:
        folder, name = split_path(self._written(sidecar))
        contents = self.search.disk.folder(self.folder, folder)
        spelt = contents.image(name) if name else None
        if spelt and stem_of(spelt) != stem_of(stem) and contents.image(stem):
            raise AnnotationError(
                f"{sidecar.file}: it names the image {spelt}, "
                f"but is itself named after {contents.image(stem)}. "
                "Correct the name inside it, or rename it."
            )
        return (contents.path, spelt) if spelt else None

    def _probes(self, names: Sequence[str]) -> dict[str, set[str]]:
        pairs = islice(
            ((name, one) for name, one in zip(names, self.sidecars, strict=True) if name), _PROBED_FILES
        )
        return {name: {(record.label or "").strip() for _, record in one.records} for name, one in pairs}

    def _locate(self) -> Location | None:
        if self.remap.startswith("="):
            return Location(
                self.search, [self.search.disk.folder(self.folder, remapped("", self.remap)).path]
            )
        if all(
            sidecar.embeds for sidecar in self.sidecars
        ):  # a namesake elsewhere is less sure than its own copy
            return Location(self.search, [self.folder])
        own_stems = [path_text(sidecar.file.stem) for sidecar in self.sidecars]
        written = [split_path(self._written(sidecar))[1] for sidecar in self.sidecars]
        return self.search.run(self._probes(own_stems) | self._probes(written) | self._probes(self.stems))

    def _by_name(self, location: Location, at: int) -> Image | None:
        sidecar, stem = self.sidecars[at], self.stems[at]
        written = split_path(self._written(sidecar))[1]
        names = [path_text(sidecar.file.stem), stem, written]
        if stem_of(written) == stem_of(stem):
            names.insert(0, written)  # its suffix tells `a.jpg` from `a.png`
        label = sidecar.records[0][1].label if sidecar.records else None
        for name in filter(None, dict.fromkeys(names)):
            contents, spelt = location.find(name, label)
            if spelt:
                return contents.path, spelt
        return None

    def _by_number(self) -> list[Image | None]:
        """Pair `gt_1.txt` with `im0001.jpg`, as VinText does, if files and images have the same numbers."""
        numbers = list(map(_number, self.stems))
        if None in numbers or len(set(numbers)) < len(numbers):
            return []
        for tier in self.search.tiers(has_folders=False):
            images: dict[int | None, list[Image]] = defaultdict(list)
            for folder in filter(self.search.may_hold, tier):
                for stem, names in self.search.disk.contents(folder).images_by_stem.items():
                    images[_number(stem)] += [(folder, name) for name in names]
            if images.keys() == set(numbers) and all(len(same) == 1 for same in images.values()):
                paired = [images[number][0] for number in numbers]
                labels = next(iter(self._probes(self.stems).values()))
                return [] if self.search.is_foreign(paired[0][0], {paired[0][1]: labels}) else list(paired)
        return []

    def _refuse_shared(self, images: Sequence[Image | None]) -> None:
        owners: dict[Image, Path] = {}
        for sidecar, image in zip(self.sidecars, images, strict=True):
            if image and owners.setdefault(image, sidecar.file) != sidecar.file:
                raise AnnotationError(
                    f"{owners[image]} and {sidecar.file.name} both label {image[1]}. "
                    "Move the outdated one away."
                )


def _number(stem: str) -> int | None:
    found = re.fullmatch(r"\D*(\d{1,18})\D*", stem)
    return int(found[1]) if found else None
