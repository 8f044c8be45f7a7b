"""A build's statistics on the terminal."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import astuple

from stcurate.cli.printing.summary import print_remarks, print_total
from stcurate.cli.printing.terminal import heading, print_table, print_wrapped
from stcurate.report.stats import Funnel, Stats
from stcurate.store.manifest import REASONS, SPLITS
from stcurate.store.sample_table import EDIT_OUTCOMES

MAX_CONFLICTS_LISTED = 5
MAX_CHARACTERS_LISTED = 300
LONGEST_BIN = 26  # labels of this length and longer share the last bar
BAR_WIDTH = 40


def print_funnel(stats: Stats) -> None:
    """Print where every sample went, and what was left out."""
    if stats.sources:
        _print_sources(stats.sources)
        _print_published(stats.sources)
    if stats.benchmarks:
        heading("Benchmarks")
        reasons = _reasons(stats.benchmarks)
        print_table(
            ["set", "raw", *reasons, "test"],
            ([f.set, f.raw, *map(f.dropped.get, reasons), f.test] for f in stats.benchmarks),
        )
    if stats.leaks:
        heading("Leaks, by the set that they repeat")
        sets = sorted({name for counts in stats.leaks.values() for name in counts})
        print_table(["source", *sets], ([name, *map(n.get, sets)] for name, n in stats.leaks.items()))
    if stats.conflicts:
        heading(f"Label conflicts: the same pixels under two labels ({len(stats.conflicts):,})")
        listed = map(astuple, stats.conflicts[:MAX_CONFLICTS_LISTED])
        print_table(["dropped", "label", "its copy", "label"], listed, left=4)
        if len(stats.conflicts) > MAX_CONFLICTS_LISTED:
            print("`stcurate stats --json` lists them all.")
    if stats.edits:
        heading("Edits")
        outcomes = [name for name in EDIT_OUTCOMES if any(name in counts for counts in stats.edits.values())]
        print_table(["source", *outcomes], ([name, *map(n.get, outcomes)] for name, n in stats.edits.items()))
    releases = ((funnel.release, funnel.source) for funnel in (*stats.sources, *stats.benchmarks))
    print_remarks(releases, stats.left_out, stats.unguarded, stats.notes)
    print_total(stats.counts)


def _print_sources(sources: Sequence[Funnel]) -> None:
    """Each row adds up: `raw` is the sum of the reasons and the splits."""
    reasons = _reasons(sources)
    splits = [split for split in reversed(SPLITS) if any(getattr(funnel, split) for funnel in sources)]
    heading("Where every annotation went")
    print_table(
        ["source", "raw", *reasons, *splits],
        (
            [_title(f), f.raw, *map(f.dropped.get, reasons), *(getattr(f, split) or None for split in splits)]
            for f in sources
        ),
    )


def _print_published(sources: Sequence[Funnel]) -> None:
    """Papers count training samples before copies are removed, so the comparison does too."""
    if known := [funnel for funnel in sources if _published(funnel)]:
        heading("Annotations → training samples before copies are removed, as papers count them")
        print_table(
            ["source", "here", "published"],
            ([_title(f), f"{f.raw:,} → {f.before_matching.get('train', 0):,}", _published(f)] for f in known),
        )


def print_contents(stats: Stats) -> None:
    """Print the label lengths, characters and crop sizes of the kept samples."""
    if stats.label_lengths:
        _print_lengths(stats.label_lengths)
        heading(f"Characters: {len(stats.characters):,}, commonest first")
        characters = "".join(stats.characters).replace(" ", "␣")
        if len(characters) > MAX_CHARACTERS_LISTED:
            characters = characters[:MAX_CHARACTERS_LISTED] + "…"
        print_wrapped(characters)
    if stats.widths and stats.heights:
        heading("Crop sizes in pixels")
        spreads = (("width", stats.widths), ("height", stats.heights))
        print_table(
            ["", "min", "5%", "median", "95%", "max"],
            ([name, s.min, s.p5, s.median, s.p95, s.max] for name, s in spreads),
        )


def _print_lengths(label_lengths: dict[int, int]) -> None:
    bins: Counter[int] = Counter()
    for length, count in label_lengths.items():
        bins[min(length, LONGEST_BIN)] += count
    rows = []
    for length, count in bins.items():
        bar = "█" * round(BAR_WIDTH * count / max(bins.values()))
        rows.append([length if length < LONGEST_BIN else f"{length}+", count, bar.ljust(BAR_WIDTH)])
    heading("Label lengths")
    print_table(["length", "labels", ""], rows, left=0)


def _reasons(funnels: Sequence[Funnel]) -> list[str]:
    return [reason for reason in REASONS if any(reason in funnel.dropped for funnel in funnels)]


def _title(funnel: Funnel) -> str:
    return funnel.source if funnel.part in ("train", "unlabeled") else f"{funnel.source} {funnel.part}"


def _published(funnel: Funnel) -> str:
    counts = (funnel.published.raw, funnel.published.train) if funnel.published else ()
    return " → ".join(f"{n:,}" if isinstance(n, int) else n for n in counts if n is not None)
