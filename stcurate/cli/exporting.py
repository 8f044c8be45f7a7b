"""`export` and `import-edits`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import stcurate
from stcurate.cli.options import Dataset, Json, WhereOption
from stcurate.cli.printing.terminal import heading, print_json, print_table, print_wrapped, printable

commands = typer.Typer()

_LAYOUTS = (
    "str-fewer-labels, deep-text-recognition-benchmark, parseq, mmocr, paddleocr, openocr, doctr, "
    "easyocr, label-studio, folder, spreadsheet or parquet. With a run in place of DATA: onnx."
)


@commands.command()
def export(
    layout: Annotated[str, Option(metavar="NAME", help=_LAYOUTS)],
    out: Annotated[Path, Option(metavar="DIR", help="Files that it holds are never replaced.")],
    build: Dataset = None,
    copy: Annotated[bool, Option("--copy", help="Copy LMDBs instead of linking them.")] = False,
    where: WhereOption = None,
    predictions: Annotated[
        Path | None, Option(metavar="FILE", help="A model's readings, to fill Label Studio's tasks with.")
    ] = None,
    json: Json = False,
) -> None:
    """Hand a build to another trainer, in the layout that it expects, or write a model as ONNX."""
    result = stcurate.export(build, layout=layout, out=out, copy=copy, where=where, predictions=predictions)
    if json:
        print_json(result)
        return
    if result.layout == "onnx":
        print(printable(f"Exported the model to {out}. In onnxruntime it gives what it gives in torch."))
        heading("To use it")
        for line in result.usage:
            print(printable(line))
        return
    print_table(
        ["split", "set", "path", "samples", ""],
        ([s.split, s.name, s.path, s.samples, "linked" if s.linked else ""] for s in result.sets),
        left=3,
    )
    if result.where:
        print(f"{result.not_selected:,} samples do not meet --where.")
    if result.skipped:
        heading(f"Left out: {len(result.skipped):,}, all listed in {out / 'stcurate-export.json'}")
        for skipped in result.skipped[:10]:
            print(
                printable(f"{skipped.split}/{skipped.set} {skipped.index} {skipped.label!r}: {skipped.why}")
            )
    heading("To use it")
    for line in result.usage:
        print(printable(line))
    if result.notes:
        print()
    for note in result.notes:
        print_wrapped(note)
    print(
        f"\nExported {sum(s.samples for s in result.sets):,} samples to {out}, laid out for {result.layout}."
    )


@commands.command("import-edits")
def import_edits(
    project: Annotated[Path, Argument(metavar="PROJECT", help="Label Studio's JSON export of the tasks.")],
    edits: Annotated[Path, Option(metavar="FILE", help="The edits file to add to; created if need be.")],
    json: Json = False,
) -> None:
    """Turn corrections made in Label Studio into edits."""
    result = stcurate.import_edits(project, edits=edits)
    if json:
        print_json(result)
        return
    print(
        f"{result.relabelled:,} relabelled and {result.dropped:,} dropped; "
        f"{result.unchanged:,} unchanged and {result.unanswered:,} not answered."
    )
    print(printable(f"Next: run the same build again, with --edits {shlex.quote(str(edits))}"))
