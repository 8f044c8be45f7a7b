"""`predict`."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import stcurate
from stcurate import progress
from stcurate.cli.options import Device, Json, Precision, Weights, WhereOption
from stcurate.cli.printing.terminal import print_json, printable

if TYPE_CHECKING:
    from stcurate.formats.predictions import Prediction

commands = typer.Typer()


@commands.command()
def predict(
    model: Annotated[
        str, Argument(metavar="MODEL", help="A run, a checkpoint, an ONNX export, or the word pretrained.")
    ],
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Images, folders, LMDBs or builds.")],
    where: WhereOption = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write JSON Lines that `eval` scores, instead of printing.")
    ] = None,
    weights: Weights = None,
    device: Device = "auto",
    precision: Precision = "float32",
    workers: Annotated[
        int | None, Option(metavar="N", min=1, help="Threads. By default one for each core.")
    ] = None,
    json: Json = False,
) -> None:
    """Read the text in crops, and print each one's path or id, text and confidence."""
    from stcurate.formats.predictions import refuse_other_file, write_predictions
    from stcurate.inference.predicting import find_images, stream_predictions
    from stcurate.store.files import refuse_url

    if out:
        refuse_url(out)
        refuse_other_file(out)
    groups = find_images(paths, where)
    loaded = stcurate.load(model, device=device, precision=precision, workers=workers, weights=weights)
    prints_rows = not (out or json)
    show_progress = not (prints_rows and sys.stdout.isatty())  # a bar would run through the rows
    predictions: Iterable[Prediction] = _warned(stream_predictions(loaded, groups, show_progress))
    if json:
        predictions = list(predictions)
        print_json(predictions)
    if out:
        write_predictions(out, predictions)
        if not json:
            print(printable(f"Predictions: {out}"))
    if prints_rows:
        for row in predictions:
            print(f"{printable(row.id)}\t{printable(row.prediction or '')}\t{row.confidence:.4f}")


def _warned(predictions: Iterable["Prediction"]) -> Iterator["Prediction"]:
    """Pass predictions on, and then say how many images could not be decoded."""
    total, unreadable = 0, []
    for prediction in predictions:
        total += 1
        if prediction.prediction is None:
            unreadable.append(prediction.id)
        yield prediction
    if len(unreadable) == total:
        raise stcurate.StcurateError(f"{printable(unreadable[0])}: cannot be decoded. No image was read.")
    if unreadable:
        progress.say(
            f"warning: {len(unreadable):,} of {total:,} images cannot be decoded, and have no text. "
            f"The first is {printable(unreadable[0])}."
        )
