"""`train-check` and `train`."""

import shlex
import time
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import stcurate
from stcurate.cli.options import Dataset, Device, Json, Keys, LoaderWorkers, Precision, Weights
from stcurate.cli.printing.terminal import heading, print_json, print_keys, print_table, printable

commands = typer.Typer()

_COLOURS = {"PASS": "green", "FAIL": "red", "INCONCLUSIVE": "yellow"}


@commands.command("train-check")
def train_check(
    build: Dataset = None,
    seed: Annotated[
        int, Option(metavar="N", min=0, max=1 << 31, help="Of the sampling and the training.")
    ] = 0,
    report: Annotated[
        Path | None, Option(metavar="FILE", help="The page with pictures. By default in data/runs.")
    ] = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Train briefly, and say for each source whether its labels belong to its images."""
    result = stcurate.train_check(build, seed=seed, report=report, device=device)
    if json:
        print_json(result)
    else:
        _print_verdicts(result)
        _print_evidence(result)
        _print_conclusion(result)
        if result.review:
            print(f"Review the suspects with:\n  {printable(result.review)}")
    raise typer.Exit(0 if result.ok else 1)


def _print_verdicts(result: "stcurate.TrainCheck") -> None:
    rows: list[list[object]] = []
    for source in result.sources:
        for number, split in enumerate(source.splits):
            match = split.match
            figures = (
                [f"{match.score:.2f}", f"{match.low:.2f}-{match.high:.2f}"] if match.samples else ["", ""]
            )
            names = ["", ""] if number else [source.name, source.verdict]
            rows.append([*names, split.split, split.samples, match.samples, *figures])
    print_table(["source", "verdict", "split", "samples", "judged", "match", "99% interval"], rows, left=3)
    print("match: how often a held-out image's own label beats another of the same length. Chance is 0.50.")


def _print_evidence(result: "stcurate.TrainCheck") -> None:
    heading("Loss (it falls on shuffled labels too, so no verdict rests on it)")
    top = max(loss for curve in result.loss.values() for _, loss in curve)
    for phase, curve in result.loss.items():
        losses = [loss for _, loss in curve]
        if losses:
            bars = "".join("▁▂▃▄▅▆▇█"[round(7 * loss / top)] for loss in losses[:: len(losses) // 40 + 1])
            print(f"{phase:<12} {losses[0]:.2f} {bars} {losses[-1]:.2f}")

    estimated = " (estimated)" if any(source.trainers.estimated for source in result.sources) else ""
    heading(f"Samples that other trainers' default filters would discard{estimated}")
    total = max(sum(split.samples for source in result.sources for split in source.splits), 1)
    print_table(
        ["trainer", "samples", "share"], ([t, n, f"{n / total:.1%}"] for t, n in result.discarded().items())
    )
    unfit = sum(source.trainers.unfit_for_ctc for source in result.sources)
    examples = [f"{s.name}: {label[:40]!r}" for s in result.sources for label in s.trainers.unfit_examples]
    print(
        f"Labels that cannot fit CRNN's 24 CTC frames: {unfit:,}", *map(printable, examples[:5]), sep="\n  "
    )

    if result.suspects:
        heading("Most likely to be mislabelled")
        suspects = ([s.id, s.label[:40], s.reading[:40]] for s in result.suspects[:5])
        print_table(["id", "labelled", "reads as"], suspects, left=3)
    print(f"\nPictures and details: {result.report}\n")


def _print_conclusion(result: "stcurate.TrainCheck") -> None:
    for source in result.sources:
        if source.verdict != "PASS":
            typer.secho(
                printable(f"{source.verdict} {source.name}: {source.why}"), fg=_COLOURS[source.verdict]
            )
    counts = {verdict: sum(source.verdict == verdict for source in result.sources) for verdict in _COLOURS}
    summary = f"{counts['PASS']} passed, {counts['FAIL']} failed, {counts['INCONCLUSIVE']} inconclusive"
    typer.secho(f"train-check: {result.verdict} ({summary})", fg=_COLOURS[result.verdict], bold=True)


@commands.command()
def train(
    build: Dataset = None,
    preset: Annotated[
        str | None,
        Option(metavar="NAME|FILE", help="finetune, or a paper's setting. By default, a CRNN from scratch."),
    ] = None,
    minutes: Annotated[
        float | None, Option(metavar="N", help="Finish the whole command in this time.")
    ] = None,
    overrides: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting; repeatable.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="By default data/runs/<build>-<preset>.")] = None,
    val: Annotated[Path | None, Option(metavar="PATH", help="Validate on these LMDBs instead.")] = None,
    device: Device = "auto",
    precision: Precision = "auto",
    workers: LoaderWorkers = None,
    weights: Weights = None,
    keys: Keys = False,
    presets: Annotated[bool, Option("--presets", help="List the presets and stop.")] = False,
    json: Json = False,
) -> None:
    """Train a recogniser. The same command resumes a run that was killed."""
    started = time.monotonic()  # importing torch counts against --minutes
    from stcurate.training import config, distributed

    if keys:
        print_keys(config.load(preset, overrides or ()))
        return
    if presets:
        known = config.presets()
        if json:
            print_json(known)
        else:
            rows = ([name, p["about"], p["published"].get("total")] for name, p in known.items())
            print_table(["preset", "trains", "published total"], rows, left=2)
        return
    result = stcurate.train(
        build,
        preset=preset,
        overrides=overrides or (),
        minutes=minutes,
        started=started,
        weights=weights,
        out=out,
        val=val,
        device=device,
        precision=precision,
        workers=workers,
    )
    if not distributed.is_main_process():
        return
    if json:
        print_json(result)
        return
    _print_stages(result)
    print(f"Next: stcurate eval {shlex.quote(str(result.out))}")


def _print_stages(result: "stcurate.Trained") -> None:
    rows = []
    for stage in result.stages:
        errors = "" if stage.character_errors is None else f"{stage.character_errors:.1%}"
        rows.append([stage.name, str(stage.checkpoint), stage.steps, f"{stage.accuracy or 0:.1%}", errors])
    print_table(["stage", "best checkpoint", "steps", "validation", "character errors"], rows, left=2)
    first, last = result.stages[0], result.stages[-1]
    unimproved = (first.accuracy, first.character_errors) == (last.accuracy, last.character_errors)
    if first.name == "untuned" and unimproved:
        print("Tuning did not improve on the untuned model. More labels or more minutes may.")
