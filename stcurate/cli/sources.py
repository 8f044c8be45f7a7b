"""`sources`, `recipes` and `fetch`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import stcurate
from stcurate.cli.options import Json, Raw
from stcurate.cli.printing.terminal import heading, print_json, print_table, printable

commands = typer.Typer()


@commands.command()
def sources(
    names: Annotated[list[str] | None, Argument(metavar="SOURCE...", help="Show these in full.")] = None,
    raw: Raw = Path("data/raw"),
    json: Json = False,
) -> None:
    """List the public datasets: what is on disk, their size and their terms."""
    found = stcurate.sources(names or (), raw=raw)
    if json:
        print_json(found)
    elif names:
        for status in found:
            _print_source(status)
    else:
        _print_sources(found, raw)


@commands.command()
def recipes(json: Json = False) -> None:
    """List the recipes that come with stcurate."""
    known = stcurate.recipes()
    if json:
        print_json(known)
    else:
        print_table(["recipe", "builds"], ([recipe.name, recipe.description] for recipe in known), left=2)
        print("\nNext: stcurate fetch --recipe NAME, then stcurate build --recipe NAME")


@commands.command()
def fetch(
    names: Annotated[list[str] | None, Argument(metavar="SOURCE...", help="See `stcurate sources`.")] = None,
    recipe: Annotated[str | None, Option(metavar="NAME|FILE", help="Fetch all that it reads.")] = None,
    raw: Raw = Path("data/raw"),
    mirror: Annotated[
        str | None, Option(metavar="URL", help="Get each file from URL/<source>/<file>.")
    ] = None,
    optional: Annotated[bool, Option("--optional", help="Also get second releases and extra lists.")] = False,
    again: Annotated[bool, Option("--again", help="Redo what is done, and retry dead links.")] = False,
) -> None:
    """Download, verify and unpack sources. Run it again to resume."""
    for done in stcurate.fetch(
        names or (), recipe=recipe, raw=raw, mirror=mirror, optional=optional, again=again
    ):
        print(f"{done.source}: {'ready' if done.notes else 'already'} in {done.folder}")


def _print_sources(found: list["stcurate.SourceStatus"], raw: Path) -> None:
    rows = []
    for status in found:
        source = status.source
        files = [entry for entry in source.downloads if not entry.optional]
        size = _size([entry.bytes for entry in files])
        largest_benchmark = max((benchmark.count for benchmark in source.benchmarks), default=None)
        words = source.published.raw or source.published.train or largest_benchmark
        rows.append([source.name, status.state, words, size, source.access, source.licence])
    print_table(["source", "on disk", "words", "size", "download", "terms"], rows, left=6)
    if partial := [status for status in found if status.state == "partial"]:
        heading(f"Partly in {raw}")
        print_table(["source", "lacks"], ([status.source.name, _gaps(status)] for status in partial), left=2)
    print("\n`stcurate sources NAME` shows files and citation. `stcurate fetch NAME` gets a source.")


def _print_source(status: "stcurate.SourceStatus") -> None:
    from stcurate import catalogue

    source = status.source
    heading(f"{source.name}: {source.title} ({source.year})")
    print(f"On disk  {status.state}" + (f": {printable(_gaps(status))}" if status.state == "partial" else ""))
    print(f"Page     {source.page}" + (" (needs an account)" if source.account else ""))
    if source.by_hand:
        print(f"Get it   {source.by_hand}")
    print(f"Terms    {source.licence}")
    if source.benchmarks:
        print(f"Tests    {', '.join(benchmark.name for benchmark in source.benchmarks)}")
    for relation, others in catalogue.overlaps(source.name).items():
        print(f"Overlap  {relation} {', '.join(others)}")
    rows = []
    for entry in source.downloads:
        name = f"{entry.file} (optional)" if entry.optional else entry.file
        rows.append([name, _size([entry.bytes]), " ".join(entry.checksums), entry.url])
    if rows:
        print()
        print_table(["file", "size", "checksum", "link"], rows, left=4)
    print(f"\n{source.bibtex}")


def _gaps(status: "stcurate.SourceStatus") -> str:
    parts: dict[str, list[str]] = {}
    for part, why in status.gaps.items():
        parts.setdefault(why, []).append(part)
    return "; ".join(f"{', '.join(names)}: {why}" for why, names in parts.items())


def _size(sizes: list[int | None]) -> str:
    """Add up the sizes that are known. A plus sign says that some are not."""
    if not (total := sum(filter(None, sizes))):
        return "?"
    text = f"{total / 1e9:.3g} GB" if total >= 1e9 else f"{total / 1e6:.3g} MB"
    return f"{text}+" if None in sizes else text
