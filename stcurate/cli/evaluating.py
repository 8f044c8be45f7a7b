"""`eval`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import stcurate
from stcurate.cli.options import Device, Json, LoaderWorkers, Precision
from stcurate.cli.printing.terminal import print_json, print_table, printable

commands = typer.Typer()


@commands.command("eval")
def evaluate(
    checkpoint: Annotated[
        Path, Argument(metavar="MODEL", help="A run's folder, or one of its safetensors files.")
    ],
    build: Annotated[
        Path | None,
        Argument(
            metavar="DATA", help="A build, an LMDB or a tree of them. By default what it was trained on."
        ),
    ] = None,
    protocol: Annotated[
        str | None,
        Option(metavar="baek|loginov|exact", help="How text is normalised. By default the preset's."),
    ] = None,
    split: Annotated[
        str | None, Option(metavar="test|val|train", help="By default test, or else val.")
    ] = None,
    sets: Annotated[list[str] | None, Option(metavar="A,B", help="Score just these sets.")] = None,
    predictions: Annotated[
        Path | None, Option(metavar="FILE", help="JSON Lines. By default beside the checkpoint.")
    ] = None,
    device: Device = "auto",
    precision: Precision = "float32",
    workers: LoaderWorkers = None,
    json: Json = False,
) -> None:
    """Score a checkpoint on the benchmarks, beside the published figures."""
    result = stcurate.eval(
        checkpoint,
        build,
        split=split,
        sets=",".join(sets or ()),
        protocol=protocol,
        predictions=predictions,
        device=device,
        precision=precision,
        workers=workers,
    )
    if json:
        print_json(result)
    else:
        _print_scores(result)


def _print_scores(result: "stcurate.Evaluation") -> None:
    from stcurate.scoring import DESCRIPTIONS

    print(f"Data: {result.data}, split {result.split}.")
    print(f"Protocol: {result.protocol} ({DESCRIPTIONS[result.protocol]}).")
    scores = [*result.sets, result.total]
    compared = any(score.published for score in scores)
    rows = (
        [s.name, s.samples, s.correct, f"{s.accuracy:.1f}", "{:.1f}-{:.1f}".format(*s.interval), s.published]
        for s in scores
    )
    header = ["set", "words", "correct", "accuracy", "95% interval", *(["published"] if compared else [])]
    print_table(header, (row[: len(header)] for row in rows))
    if len(result.pooled) < len(result.sets):
        print(printable(f"The total pools the paper's benchmarks only: {', '.join(result.pooled)}."))
    if compared:
        changes = f" This run differs from it in: {', '.join(result.changed)}." if result.changed else ""
        print(f"Published figures are the paper's for {result.preset}, on its full data.{changes}")
    if unreadable := sum(score.unreadable for score in result.sets):
        print(f"{unreadable:,} images could not be decoded, and count as wrong.")
    print(f"Predictions: {result.predictions}")
