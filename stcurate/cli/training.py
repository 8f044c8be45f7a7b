"""`train-check`, `train` and `eval`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import stcurate
from stcurate.cli.printing.terminal import Json, heading, print_json, print_table, printable

commands = typer.Typer()

Data = Annotated[
    Path | None, Argument(help="A build, an LMDB or a tree of them. By default the one build in data/builds.")
]
Device = Annotated[str, Option(metavar="auto|cuda[:N]|mps|cpu", help="Where the model runs.")]
Precision = Annotated[str, Option(metavar="auto|float32|bfloat16|float16", help="auto is the fastest.")]
Workers = Annotated[
    int | None, Option(metavar="N", min=0, help="Loader processes. By default, by the cores.")
]

_COLOURS = {"PASS": "green", "FAIL": "red", "INCONCLUSIVE": "yellow"}


@commands.command("train-check")
def train_check(
    build: Data = None,
    seed: Annotated[int, Option(min=0, max=1 << 31, help="Of the sampling and the training.")] = 0,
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
        if losses := [loss for _, loss in curve]:
            bars = "".join("▁▂▃▄▅▆▇█"[round(7 * loss / top)] for loss in losses[:: len(losses) // 40 + 1])
            print(f"{phase:<12} {losses[0]:.2f} {bars} {losses[-1]:.2f}")

    about = " (estimated)" if any(source.trainers.estimated for source in result.sources) else ""
    heading(f"Samples that other trainers' default filters would discard{about}")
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
    build: Data = None,
    preset: Annotated[
        str | None,
        Option(metavar="NAME|FILE", help="A paper's setting. By default, CRNN fitted to the data."),
    ] = None,
    overrides: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting; repeatable.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="By default data/runs/<build>-<preset>.")] = None,
    val: Annotated[Path | None, Option(metavar="PATH", help="Validate on these LMDBs instead.")] = None,
    device: Device = "auto",
    precision: Precision = "auto",
    workers: Workers = None,
    presets: Annotated[bool, Option("--presets", help="List the presets and stop.")] = False,
    json: Json = False,
) -> None:
    """Train a recogniser. The same command resumes a run that was killed."""
    from stcurate.training import config, distributed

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
    stages = ([s.name, str(s.checkpoint), s.steps, f"{s.accuracy or 0:.1%}"] for s in result.stages)
    print_table(["stage", "best checkpoint", "steps", "validation"], stages, left=2)
    print(f"Next: stcurate eval {shlex.quote(str(result.out))}")


@commands.command("eval")
def evaluate(
    checkpoint: Annotated[Path, Argument(help="A run's folder, or one of its safetensors files.")],
    build: Annotated[
        Path | None, Argument(help="A build, an LMDB or a tree of them. By default what it was trained on.")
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
    workers: Workers = None,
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
    from stcurate.training.scoring import DESCRIPTIONS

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
