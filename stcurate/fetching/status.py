"""`sources` and `recipes`: what can be built, and what is on disk."""

import os
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Literal

import msgspec

from stcurate import catalogue
from stcurate.adapters.base import adapter_of
from stcurate.catalogue import Source
from stcurate.errors import Absent, AnnotationError
from stcurate.fetching.archives import PATTERN
from stcurate.recipe import Recipe, bundled_recipes, load_recipe
from stcurate.store.folder import Folder

_SAMPLE = 1024  # annotations of each part whose images are looked for


class SourceStatus(msgspec.Struct, kw_only=True):
    source: Source
    state: Literal["present", "partial", "missing"]
    gaps: dict[str, str]  # what is wrong, by part


def sources(names: Sequence[str] | str = (), *, raw: Path | str = "data/raw") -> list[SourceStatus]:
    """Each source in the catalogue, or those named, with what `raw` holds of it."""
    return [status(source, Path(raw) / source.name) for source in named(names or list(catalogue.catalogue()))]


def recipes() -> list[Recipe]:
    """The bundled recipes, each with all that it extends."""
    return [load_recipe(name) for name in bundled_recipes()]


def named(names: Sequence[str] | str) -> list[Source]:
    words = (names if isinstance(names, str) else " ".join(names)).lower().replace(",", " ").split()
    return [catalogue.source(name) for name in dict.fromkeys(words)]


def parts_of(source: Source) -> list[str]:
    return list(
        dict.fromkeys([*source.parts, *(test.part for test in source.benchmarks if not test.optional)])
    )


def status(source: Source, root: Path, parts: Sequence[str] = ()) -> SourceStatus:
    folder, parts, gaps = Folder(root), parts or parts_of(source), {}
    if not any(folder.holding("*")):
        return SourceStatus(source=source, state="missing", gaps=dict.fromkeys(parts, "not downloaded"))
    packed = bool(folder.names(root, PATTERN))
    for part in parts:
        try:
            if not _has_images(folder, source, part):
                gaps[part] = "labels, but not their images"
        except Absent as absent:
            gaps[part] = "not unpacked" if packed else str(absent)
        except AnnotationError as error:
            gaps[part] = str(error)
    return SourceStatus(source=source, state="partial" if gaps else "present", gaps=gaps)


def _has_images(folder: Folder, source: Source, part: str) -> bool:
    """Whether most of the part's first images exist. Only a build looks at all of them."""
    adapter = adapter_of(source.name)
    if hasattr(adapter, "has_images"):
        return bool(adapter.has_images(folder))
    images = {record.image for record in islice(adapter.read(folder, part).records, _SAMPLE)}
    return 2 * sum(os.path.isfile(folder.root / image) for image in images) > len(images)
