"""`build`, `stats` and `demo`."""

import os
import time
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import stcurate
from stcurate.cli.options import Dataset, Json, Keys, Raw, WhereOption, Workers
from stcurate.cli.printing.terminal import print_json, print_keys, print_table

commands = typer.Typer()


def _own(metavar: str, text: str) -> object:
    return Option(metavar=metavar, help=f"Own data: {text}")


@commands.command()
def build(
    recipe: Annotated[str | None, Option(metavar="NAME|FILE", help="What to build.")] = None,
    raw: Raw = Path("data/raw"),
    out: Annotated[Path | None, Option(metavar="DIR", help="By default data/builds/<recipe>.")] = None,
    only: Annotated[
        list[str] | None, Option(metavar="A,B", help="Write just these sources. Benchmarks stay guarded.")
    ] = None,
    available: Annotated[bool, Option("--available", help="Build the sources that are on disk.")] = False,
    inputs: Annotated[
        list[Path] | None, Option("--from", metavar="PATH", help="Your own data; repeatable.")
    ] = None,
    against: Annotated[
        list[Path] | None, Option(metavar="PATH", help="A further test set to guard; repeatable.")
    ] = None,
    edits: Annotated[
        Path | None, Option(metavar="FILE", help="Relabel, drop or keep the samples that this file names.")
    ] = None,
    encoding: Annotated[str | None, _own("NAME", "the label files' encoding, if not UTF-8.")] = None,
    columns: Annotated[str | None, _own("IMAGE,LABEL", "a table's columns, by name or number.")] = None,
    remap: Annotated[str | None, _own("OLD=NEW", "replace the start of each image's path.")] = None,
    format: Annotated[
        str | None,
        _own("NAME", "a label format, such as coco or filenames. With no labels: photos or crops."),
    ] = None,
    pattern: Annotated[str | None, _own("REGEX", "its first group is the label in a file's name.")] = None,
    text_field: Annotated[
        str | None, _own("NAME", "the attribute or field that holds a shape's text.")
    ] = None,
    boxes: Annotated[str | None, _own("ORDER", "a box's four numbers: xywh, xyxy, cxcywh, or none.")] = None,
    accept_labels: Annotated[
        bool,
        Option("--accept-labels", help="Own data: accept labels that look like JSON, numbers or fields."),
    ] = False,
    split: Annotated[str | None, _own("NAME", "put all of --from in train, val, test or unlabeled.")] = None,
    exif: Annotated[str | None, _own("FRAME", "outlines are on the upright or the stored pixels.")] = None,
    where: WhereOption = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the funnel and write nothing.")] = False,
    replace: Annotated[bool, Option("--replace", help="Replace a build of something else.")] = False,
    overrides: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a recipe key; repeatable.")
    ] = None,
    keys: Keys = False,
    workers: Workers = None,
    engine: Annotated[str, Option(metavar="local|ray", help="Where the work runs.")] = "local",
) -> None:
    """Turn raw datasets into LMDBs."""
    if keys:
        from stcurate.recipe import load_recipe

        print_keys(load_recipe(recipe or "custom", overrides or ()))
        return
    start = time.monotonic()
    _warm_up(workers, engine)
    own: dict[str, str | bool | None] = {
        "encoding": encoding,
        "columns": columns,
        "remap": remap,
        "format": format,
        "pattern": pattern,
        "text_field": text_field,
        "boxes": boxes,
        "accept_labels": accept_labels or None,
        "split": split,
        "exif": exif,
    }
    made = stcurate.build(
        recipe,
        raw=raw,
        out=out,
        only=[name for names in only or () for name in names.replace(",", " ").split()],
        available=available,
        inputs=inputs or (),
        against=against or (),
        edits=edits,
        where=where,
        read_as={key: value for key, value in own.items() if value is not None},
        dry_run=dry_run,
        replace=replace,
        overrides=overrides or (),
        workers=workers,
        engine=engine,
    )
    if made.path is None:
        from stcurate.cli.printing.funnel import print_funnel

        print_funnel(stcurate.stats(made))
        print("Dry run: nothing was written, and duplicates and leaks were not looked for.")
    else:
        from stcurate.cli.printing.summary import print_next_steps, print_summary

        print_summary(made.info, made.path, time.monotonic() - start)
        print_next_steps(made.path)


@commands.command()
def stats(
    path: Dataset = None,
    json: Json = False,
) -> None:
    """Show where every sample went, beside the published counts."""
    result = stcurate.stats(path)
    if json:
        print_json(result)
    else:
        _print_stats(result)


@commands.command()
def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Gets raw/ and build/.")] = Path("data/demo"),
) -> None:
    """Draw a miniature corpus, build it and show its statistics. Needs no download."""
    from stcurate.cli.printing.summary import print_next_steps

    made = stcurate.demo(out)
    _print_stats(stcurate.stats(made))
    print(f"\nAll of this data is drawn, in the layouts of the real downloads: see {out / 'raw'}.")
    print_next_steps(made.folder)


def _warm_up(workers: int | None, engine: str) -> None:
    """Start the workers now, so that they load their libraries while this process loads its own."""
    from stcurate.engine import start_engine

    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin on the workers' cores
    if engine == "local":
        with start_engine(workers):
            pass


def _print_stats(result: "stcurate.Stats") -> None:
    from stcurate.cli.printing.funnel import print_contents, print_funnel

    if result.sources or result.benchmarks:
        print_funnel(result)
    else:  # LMDBs that are no build
        print_table(["split", "set", "samples"], ([s.split, s.name, s.samples] for s in result.sets), left=2)
        print(f"\n{result.counts['kept']:,} samples.", *result.notes)
    print_contents(result)
