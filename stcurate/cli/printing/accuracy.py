"""The results of `eval` and `compare` as text."""

from collections.abc import Sequence

from stcurate.cli.printing.terminal import heading, print_table, print_wrapped, printable
from stcurate.evaluation.comparison import Comparison
from stcurate.evaluation.evaluate import Evaluation
from stcurate.evaluation.scores import Score
from stcurate.scoring import DESCRIPTIONS

SIGNIFICANCE = 0.05
LONGEST_TEXT = 40


def print_evaluation(result: Evaluation) -> None:
    _print_setting(result)
    scores = [*result.sets, result.total]
    compared = any(score.published for score in scores)
    header = [
        "set",
        "words",
        "correct",
        "accuracy",
        "95% interval",
        "CER",
        *(["published"] if compared else []),
    ]
    rows = []
    for score in scores:
        figures = [
            f"{score.accuracy:.1f}",
            "{:.1f}-{:.1f}".format(*score.interval),
            f"{score.character_error_rate:.1f}",
        ]
        rows.append([score.name, score.samples, score.correct, *figures, score.published][: len(header)])
    print_table(header, rows)
    print("Accuracy and CER, the character error rate, are in percent.")
    _print_pooled(result)
    for suite in result.suites:
        figure = f"needs {', '.join(suite.lacking)}" if suite.accuracy is None else f"{suite.accuracy:.2f}"
        print_wrapped(f"{suite.name}: {figure}")
    if compared:
        changes = f" This run differs from it in: {', '.join(result.changed)}." if result.changed else ""
        print(f"Published figures are the paper's for {result.preset}, on its full data.{changes}")
    _print_gaps(result.sets)
    if result.predictions != result.checkpoint:
        print(printable(f"Predictions: {result.predictions}"))


def print_comparison(result: Comparison, limit: int) -> None:
    print(printable(f"A: {result.first}"), printable(f"B: {result.second}"), sep="\n")
    _print_setting(result)
    rows = []
    for pair in [*result.sets, result.total]:
        first, second = pair.first, pair.second
        accuracy = [f"{first.accuracy:.1f}", f"{second.accuracy:.1f}", f"{pair.difference:+.1f}"]
        test = ["{:+.1f} to {:+.1f}".format(*pair.interval), _p_value(pair.p_value)]
        errors = [f"{first.character_error_rate:.1f}", f"{second.character_error_rate:.1f}"]
        rows.append([pair.name, first.samples, *accuracy, *test, pair.fixed, pair.broken, *errors])
    print_table(
        ["set", "words", "A", "B", "B - A", "95% interval", "p", "fixed", "broken", "CER A", "CER B"], rows
    )
    _print_pooled(result)
    _print_gaps([pair.first for pair in result.sets], "A: ")
    _print_gaps([pair.second for pair in result.sets], "B: ")
    for change in ("broken", "fixed", "still wrong"):
        samples = [sample for sample in result.changed if sample.change == change]
        if samples and limit:
            heading(f"{change.capitalize()}: {len(samples):,}")
            listed = (
                [s.id, *(text and text[:LONGEST_TEXT] for text in (s.label, s.first, s.second))]
                for s in samples[:limit]
            )
            print_table(["id", "label", "A", "B"], listed, left=4)
    total = result.total
    if total.p_value >= SIGNIFICANCE:
        print("\nThese samples do not show that either reads more words right.")
    else:
        better = "B" if total.difference > 0 else "A"
        print(f"\n{better} reads more words right, by {abs(total.difference):.1f} points.")


def _print_setting(result: Evaluation | Comparison) -> None:
    print(printable(f"Data: {result.data}, split {result.split}."))
    print(f"Protocol: {result.protocol} ({DESCRIPTIONS[result.protocol]}).")


def _print_pooled(result: Evaluation | Comparison) -> None:
    if len(result.pooled) < len(result.sets):
        print_wrapped(f"The total pools the paper's benchmarks only: {', '.join(result.pooled)}.")


def _print_gaps(scores: Sequence[Score], prefix: str = "") -> None:
    gaps = {
        "images could not be decoded, and count as wrong": sum(score.unreadable for score in scores),
        "samples have no prediction, and count as wrong": sum(score.missing for score in scores),
        "labels are too long or empty under this protocol, which leaves them out": sum(
            s.left_out for s in scores
        ),
    }
    for remark, count in gaps.items():
        if count:
            print(f"{prefix}{count:,} {remark}.")


def _p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"
