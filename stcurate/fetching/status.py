"""`sources` and `recipes`: what can be built, and what is on disk."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import msgspec

from stcurate import catalogue
from stcurate.adapters.base import adapter_of, look_for_images, place_of_images, read_part
from stcurate.catalogue import Source
from stcurate.errors import Absent, AnnotationError
from stcurate.recipe import Recipe, bundled_recipes, load_recipe
from stcurate.store.containers import open_images
from stcurate.store.folder import ARCHIVES, Folder


class SourceStatus(msgspec.Struct, kw_only=True):
    source: Source
    state: Literal["present", "partial", "missing"]
    gaps: dict[str, str]  # what is wrong, by part


def sources(names: Sequence[str] | str = (), *, raw: Path | str = "data/raw") -> list[SourceStatus]:
    """List each source in the catalogue, or those named, with what `raw` holds of it."""
    chosen = named_sources(names or list(catalogue.catalogue()))
    return [source_status(source, Path(raw) / source.name) for source in chosen]


def recipes() -> list[Recipe]:
    """List the bundled recipes, each with all that it extends."""
    return [load_recipe(name) for name in sorted(bundled_recipes())]


def named_sources(names: Sequence[str] | str) -> list[Source]:
    """Look up names in any letter case, with spaces or commas between them."""
    text = names if isinstance(names, str) else " ".join(names)
    words = text.lower().replace(",", " ").split()
    return [catalogue.source(name) for name in dict.fromkeys(words)]


def required_parts(source: Source) -> list[str]:
    """List the source's parts, with those of its benchmarks that are not optional."""
    benchmark_parts = [benchmark.part for benchmark in source.benchmarks if not benchmark.optional]
    return list(dict.fromkeys([*source.parts, *benchmark_parts]))


def source_status(source: Source, root: Path, parts: Sequence[str] = ()) -> SourceStatus:
    """Say what `root` holds of the given parts, or else of all the required ones."""
    folder = Folder(root)
    parts = parts or required_parts(source)
    if not any(folder.holding("*")):
        return SourceStatus(source=source, state="missing", gaps=dict.fromkeys(parts, "not downloaded"))
    gaps = {}
    for part in parts:
        try:
            if not _most_images_exist(folder, source, part):
                gaps[part] = "labels, but not their images"
        except Absent as absent:
            gaps[part] = "not unpacked" if folder.names(root, ARCHIVES) else str(absent)
        except AnnotationError as error:
            gaps[part] = str(error)
    return SourceStatus(source=source, state="partial" if gaps else "present", gaps=gaps)


def _most_images_exist(folder: Folder, source: Source, part: str) -> bool:
    adapter = adapter_of(source.name)
    if hasattr(adapter, "has_images"):  # a short cut, where even the first label is slow to reach
        return bool(adapter.has_images(folder))
    annotations = read_part(folder, source.name, part)
    search = look_for_images(annotations.records, open_images(*place_of_images(folder, annotations)))
    return 2 * search.found > search.looked_for
