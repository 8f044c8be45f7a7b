"""`check`, `lock`, `diff` and `view`."""

import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import stcurate
from stcurate import progress
from stcurate.cli.options import Dataset, Json, Weights, WhereOption, Workers
from stcurate.cli.printing.terminal import print_json
from stcurate.errors import StcurateError

commands = typer.Typer()

_LISTED = 20  # changes of each kind


@commands.command()
def check(
    path: Dataset = None,
    against: Annotated[
        list[Path] | None, Option(metavar="PATH", help="A test set to look for copies of; repeatable.")
    ] = None,
    lock: Annotated[Path | None, Option(metavar="FILE", help="Fail if the build differs from it.")] = None,
    where: WhereOption = None,
    labels: Annotated[bool, Option("--labels", help="List labels that a recogniser disputes.")] = False,
    weights: Weights = None,
    workers: Workers = None,
    json: Json = False,
) -> None:
    """Inspect a build or anyone's LMDB. Exits 1 on a fault."""
    from stcurate.cli.printing.review_results import print_check

    result = stcurate.check(
        path, against=against or (), lock=lock, where=where, labels=labels, weights=weights, workers=workers
    )
    (print_json if json else print_check)(result)
    raise typer.Exit(0 if result.passed else 1)


@commands.command()
def lock(
    build: Annotated[
        Path | None, Argument(metavar="BUILD", help="By default the one build in data/builds.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="By default standard output.")] = None,
) -> None:
    """Write a build's counts and digests, for `check --lock`."""
    made = stcurate.lock(build, out)
    count = sum(locked.samples for locked in made.sets.values())
    print(made if out is None else f"Locked {count:,} samples in {out}.")


@commands.command()
def diff(
    before: Annotated[Path, Argument(metavar="BEFORE", help="The earlier build.")],
    after: Annotated[Path, Argument(metavar="AFTER", help="The later build.")],
    limit: Annotated[
        int | None,
        Option(metavar="N", min=0, help=f"Samples to list of each kind. By default {_LISTED}; in JSON, all."),
    ] = None,
    markdown: Annotated[bool, Option("--markdown", help="Print it for a pull request.")] = False,
    json: Json = False,
) -> None:
    """List the samples that differ between two builds."""
    from stcurate.cli.printing.review_results import print_diff, print_markdown

    if json and markdown:
        raise StcurateError("Choose one of --json and --markdown.")
    result = stcurate.diff(before, after, limit=_LISTED if limit is None and not json else limit)
    (print_json if json else print_markdown if markdown else print_diff)(result)


@commands.command()
def view(
    path: Dataset = None,
    set_: Annotated[str, Option("--set", metavar="NAME", help="A split, a set, or split/set.")] = "",
    reason: Annotated[
        str,
        Option(metavar="NAME", show_default=False, help="kept (the default), dropped, all, or one reason."),
    ] = "",
    search: Annotated[str, Option(metavar="TEXT", help="Only labels that hold it, in any letter case.")] = "",
    label: Annotated[str, Option(metavar="REGEX", help="Only labels in which the pattern is found.")] = "",
    where: WhereOption = None,
    queue: Annotated[
        str, Option(metavar="NAME", help="disagreements, leaks, near_copies, conflicts or detections.")
    ] = "",
    predictions: Annotated[
        Path | None, Option(metavar="FILE", help="Add a model's readings, and list its disagreements.")
    ] = None,
    edits: Annotated[
        Path | None, Option(metavar="FILE", help="Save decisions to it. Without it nothing is written.")
    ] = None,
    page: Annotated[int, Option(metavar="N", help="Which page of samples.")] = 1,
    id_: Annotated[
        str | None, Option("--id", metavar="ID", help="Print one sample, and serve nothing.")
    ] = None,
    sheet: Annotated[
        Path | None, Option(metavar="FILE.png", help="Write a picture, and serve nothing.")
    ] = None,
    port: Annotated[int, Option(metavar="N", show_default=False, help="By default any free one.")] = 0,
) -> None:
    """Look at samples in a browser and correct them, or write them to a picture."""
    from stcurate.cli.printing.review_results import print_sample, print_samples

    with stcurate.view(
        path,
        set=set_,
        reason=reason,
        label=label,
        search=search,
        where=where,
        queue=queue,
        predictions=predictions,
        edits=edits,
        page=page,
        id=id_,
        sheet=sheet,
        port=port,
    ) as seen:
        if seen.url:
            print(seen.url, flush=True)
            progress.say(f"{seen.total:,} samples. Open that address in a browser; Ctrl-C stops the viewer.")
            with suppress(KeyboardInterrupt):
                while True:
                    time.sleep(3600)
        elif id_ is not None:
            print_sample(seen.samples[0])
        else:
            print_samples(seen)
    if edits and not (sheet or id_) and edits.exists():
        progress.say(f"Your decisions are in {edits}. Build again with --edits {edits} to apply them.")
    if sheet:
        print(f"Wrote {sheet}.", file=sys.stderr)
