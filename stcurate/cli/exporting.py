"""`export`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import stcurate
from stcurate.cli.options import Dataset, Json
from stcurate.cli.printing.terminal import heading, print_json, print_table, printable

commands = typer.Typer()

_LAYOUTS = (
    "str-fewer-labels, deep-text-recognition-benchmark, parseq, mmocr, paddleocr, openocr, folder, "
    "spreadsheet or parquet."
)


@commands.command()
def export(
    layout: Annotated[str, Option(metavar="NAME", help=_LAYOUTS)],
    out: Annotated[Path, Option(metavar="DIR", help="Files that it holds are never replaced.")],
    build: Dataset = None,
    copy: Annotated[bool, Option("--copy", help="Copy LMDBs instead of linking them.")] = False,
    json: Json = False,
) -> None:
    """Hand a build to another trainer, in the layout that it expects."""
    result = stcurate.export(build, layout=layout, out=out, copy=copy)
    if json:
        print_json(result)
        return
    print_table(
        ["split", "set", "path", "samples", ""],
        ([s.split, s.name, s.path, s.samples, "linked" if s.linked else ""] for s in result.sets),
        left=3,
    )
    if result.skipped:
        heading(f"Left out: {len(result.skipped):,}, all listed in {out / 'stcurate-export.json'}")
        for skipped in result.skipped[:10]:
            print(
                printable(f"{skipped.split}/{skipped.set} {skipped.index} {skipped.label!r}: {skipped.why}")
            )
    heading("To use it")
    for line in result.usage:
        print(printable(line))
    print(
        f"\nExported {sum(s.samples for s in result.sets):,} samples to {out}, laid out for {result.layout}."
    )
