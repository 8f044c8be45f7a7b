"""`eval` and `compare`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import stcurate
from stcurate.cli.options import Device, Json, Precision, Weights, WhereOption, Workers
from stcurate.cli.printing.terminal import print_json

commands = typer.Typer()

_PREDICTOR = "A run, a checkpoint, an ONNX export, `pretrained`, or a file of anyone's predictions."
Labelled = Annotated[
    Path | None,
    Argument(
        metavar="DATA", help="A build, an LMDB or a tree of them. By default what a run was trained on."
    ),
]
ProtocolName = Annotated[
    str | None,
    Option(
        metavar="NAME", help="What counts as right: exact, baek, loginov, parseq-36, parseq-62 or parseq-94."
    ),
]
SplitName = Annotated[str | None, Option(metavar="test|val|train", help="By default test, or else val.")]
SetNames = Annotated[list[str] | None, Option(metavar="A,B", help="Score just these sets.")]


@commands.command("eval")
def evaluate(
    model: Annotated[str, Argument(metavar="MODEL", help=_PREDICTOR)],
    data: Labelled = None,
    protocol: ProtocolName = None,
    split: SplitName = None,
    sets: SetNames = None,
    where: WhereOption = None,
    predictions: Annotated[
        Path | None, Option(metavar="FILE", help="Where to write them. By default beside the model.")
    ] = None,
    device: Device = "auto",
    precision: Precision = "float32",
    workers: Workers = None,
    weights: Weights = None,
    json: Json = False,
) -> None:
    """Score a model or its predictions, beside the published figures."""
    from stcurate.cli.printing.accuracy import print_evaluation

    result = stcurate.eval(
        model,
        data,
        split=split,
        sets=",".join(sets or ()),
        where=where,
        protocol=protocol,
        predictions=predictions,
        device=device,
        precision=precision,
        workers=workers,
        weights=weights,
    )
    (print_json if json else print_evaluation)(result)


@commands.command()
def compare(
    first: Annotated[str, Argument(metavar="A", help=_PREDICTOR)],
    second: Annotated[str, Argument(metavar="B", help="Another.")],
    data: Labelled = None,
    protocol: ProtocolName = None,
    split: SplitName = None,
    sets: SetNames = None,
    where: WhereOption = None,
    limit: Annotated[
        int, Option(metavar="N", min=0, help="Samples to list of each kind; JSON has all.")
    ] = 10,
    device: Device = "auto",
    precision: Precision = "float32",
    workers: Workers = None,
    weights: Weights = None,
    json: Json = False,
) -> None:
    """Test whether B reads better than A, and list the samples that changed."""
    from stcurate.cli.printing.accuracy import print_comparison

    result = stcurate.compare(
        first,
        second,
        data,
        split=split,
        sets=",".join(sets or ()),
        where=where,
        protocol=protocol,
        device=device,
        precision=precision,
        workers=workers,
        weights=weights,
    )
    if json:
        print_json(result)
    else:
        print_comparison(result, limit)
