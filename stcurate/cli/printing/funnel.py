"""A build's statistics on the terminal."""

from collections.abc import Iterable, Sequence
from textwrap import fill

from msgspec.structs import astuple

from stcurate.cli.printing.terminal import heading, print_table, printable
from stcurate.report.stats import AFTER_SPLIT, Funnel, Stats
from stcurate.store.manifest import REASONS, SPLITS


def print_funnel(stats: Stats) -> None:
    """Where every sample went, and what was left out."""
    sources, benchmarks = stats.sources, stats.benchmarks
    splits = [split for split in reversed(SPLITS) if any(split in f.before_matching for f in sources)]
    if sources:
        rules = [reason for reason in _reasons(sources) if reason not in AFTER_SPLIT]
        paper = any(f.published and (f.published.raw or f.published.train) for f in sources)
        heading("Rules and split")
        print_table(
            ["source", "raw", *rules, *splits, *(["published"] if paper else [])],
            (
                [_title(f), f.raw, *map(f.dropped.get, rules), *map(f.before_matching.get, splits)]
                + ([_published(f)] if paper else [])
                for f in sources
            ),
        )
    if later := [reason for reason in _reasons(sources) if reason in AFTER_SPLIT]:
        heading("Removed after the split, and what is left")
        print_table(
            ["source", *later, *splits],
            (
                [_title(f), *map(f.dropped.get, later), *(getattr(f, s) or None for s in splits)]
                for f in sources
            ),
        )
    if benchmarks:
        heading("Benchmarks")
        reasons = _reasons(benchmarks)
        print_table(
            ["set", "raw", *reasons, "test"],
            ([f.set, f.raw, *map(f.dropped.get, reasons), f.test] for f in benchmarks),
        )
    if stats.leaks:
        heading("Leaks, by the set that they repeat")
        sets = sorted({name for counts in stats.leaks.values() for name in counts})
        print_table(["source", *sets], ([name, *map(n.get, sets)] for name, n in stats.leaks.items()))

    if stats.conflicts:
        heading(f"Label conflicts: the same pixels under two labels ({len(stats.conflicts):,})")
        print_table(["dropped", "label", "kept", "label"], map(astuple, stats.conflicts[:5]), left=4)
        if len(stats.conflicts) > 5:
            print("`stcurate stats --json` lists them all.")

    _print_groups("Read as", ((f.release, f.source) for f in (*sources, *benchmarks) if f.release))
    _print_groups(
        "Left out", ((x.why, f"{x.source} {x.part}" if x.set == x.source else x.set) for x in stats.left_out)
    )
    unguarded = [f"Not checked for leaks of: {', '.join(stats.unguarded)}."] if stats.unguarded else []
    if notes := [*unguarded, *stats.notes]:
        heading("Notes")
        for note in notes:
            _print_wrapped(note)
    raw, kept = stats.counts["raw"], stats.counts["kept"]
    print(f"\n{raw:,} annotations = {kept:,} kept + {raw - kept:,} dropped")


def print_contents(stats: Stats) -> None:
    """Label lengths, characters and crop sizes of the kept samples."""
    if stats.label_lengths:
        heading("Label lengths")
        bins: dict[int, int] = {}
        for length, count in stats.label_lengths.items():
            bins[min(length, 26)] = bins.get(min(length, 26), 0) + count
        bars = [(n, count, "█" * round(40 * count / max(bins.values()))) for n, count in bins.items()]
        print_table(
            ["length", "labels", ""], ((n if n < 26 else "26+", c, b.ljust(40)) for n, c, b in bars), left=0
        )
        heading(f"Characters: {len(stats.characters):,}, commonest first")
        _print_wrapped(
            "".join(list(stats.characters)[:300]).replace(" ", "␣") + "…" * (len(stats.characters) > 300)
        )
    if stats.widths and stats.heights:
        heading("Crop sizes in pixels")
        spreads = (("width", stats.widths), ("height", stats.heights))
        print_table(
            ["", "min", "5%", "median", "95%", "max"],
            ([name, s.min, s.p5, s.median, s.p95, s.max] for name, s in spreads),
        )


def _reasons(funnels: Sequence[Funnel]) -> list[str]:
    return [reason for reason in REASONS if any(reason in funnel.dropped for funnel in funnels)]


def _title(funnel: Funnel) -> str:
    return funnel.source if funnel.part in ("train", "unlabeled") else f"{funnel.source} {funnel.part}"


def _published(funnel: Funnel) -> str:
    counts = (funnel.published.raw, funnel.published.train) if funnel.published else ()
    return " → ".join(f"{n:,}" if isinstance(n, int) else n for n in counts if n is not None)


def _print_groups(title: str, pairs: Iterable[tuple[str, str]]) -> None:
    groups: dict[str, dict[str, None]] = {}
    for text, name in pairs:
        groups.setdefault(text, {})[name] = None
    if groups:
        heading(title)
    for text, names in groups.items():
        _print_wrapped(f"{', '.join(names)}: {text}")


def _print_wrapped(text: str) -> None:
    print(fill(printable(text), 110, subsequent_indent="  ", break_on_hyphens=False))
