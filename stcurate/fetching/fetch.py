"""`fetch`: download, verify and unpack sources."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from stcurate import catalogue
from stcurate.catalogue import Source
from stcurate.errors import MissingDataError, StcurateError
from stcurate.fetching import transfer
from stcurate.fetching.source_fetcher import SourceFetcher
from stcurate.fetching.status import named_sources, required_parts
from stcurate.recipe import Recipe, load_recipe


class Fetched(msgspec.Struct):
    source: str
    folder: Path
    notes: list[str]  # what was done; nothing if all was there already


def fetch(
    sources: Sequence[str] | str = (),
    *,
    recipe: Path | str | None = None,
    raw: Path | str = "data/raw",
    mirror: str | None = None,
    optional: bool = False,
    again: bool = False,
) -> list[Fetched]:
    """Get the named sources, and those of a recipe, into `raw`. The arguments are the command's options.

    Everything that can be fetched is. One error then lists what failed and what must be fetched by hand.
    """
    wanted = _parts_read_by(load_recipe(recipe)) if recipe else {}
    wanted |= {source: required_parts(source) for source in named_sources(sources)}
    if not wanted:
        raise StcurateError(
            "Name the sources to fetch (see `stcurate sources`), or a --recipe that has some."
        )
    if mirror and not mirror.lower().startswith(("http://", "https://")):
        raise StcurateError(f"--mirror {mirror}: expected an address that starts with https:// or http://.")
    with transfer.new_client() as client:
        fetchers = [
            SourceFetcher(source, parts, Path(raw) / source.name, client, mirror, optional, again)
            for source, parts in wanted.items()
        ]
        for fetcher in fetchers:
            fetcher.run()
    if failed := [fetcher for fetcher in fetchers if fetcher.faults]:
        lines = [f"{len(failed)} of {len(fetchers)} sources are not ready."]
        for fetcher in failed:
            lines += ["", f"{fetcher.source.name}:", *(f"  {fault}" for fault in fetcher.faults)]
        raise MissingDataError("\n".join(lines))
    return [Fetched(fetcher.source.name, fetcher.root, fetcher.notes) for fetcher in fetchers]


def _parts_read_by(recipe: Recipe) -> dict[Source, list[str]]:
    sources = named_sources([*recipe.sources, *recipe.split.val_only])
    parts = {source: list[str](source.parts) for source in sources}
    for source, benchmark in map(catalogue.benchmark, recipe.benchmarks):
        if not benchmark.optional:
            parts.setdefault(source, []).append(benchmark.part)
    return parts
