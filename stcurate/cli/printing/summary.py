"""What `build` prints when it is done: what was written, what was dropped, and what needs attention."""

import shlex
from collections.abc import Iterable
from pathlib import Path

from stcurate.cli.printing.terminal import heading, print_table, print_wrapped, printable
from stcurate.store.builds import BuildInfo, LeftOut
from stcurate.store.manifest import SPLITS

MAX_SETS_LISTED = 24


def print_summary(info: BuildInfo, out: Path, seconds: float) -> None:
    lmdbs = "1 LMDB" if len(info.sets) == 1 else f"{len(info.sets):,} LMDBs"
    print(printable(f"Built {lmdbs} in {out / 'lmdb'} in {seconds:.1f} s.") + "\n")
    _print_sets(info)
    print_total(info.counts)
    reasons = {reason: count for reason, count in info.counts.items() if reason not in ("raw", "kept")}
    if reasons:
        commonest_first = sorted(reasons, key=lambda reason: -reasons[reason])
        print_wrapped("Dropped: " + ", ".join(f"{reasons[reason]:,} {reason}" for reason in commonest_first))
    releases = ((part.release, part.source) for part in info.parts)
    print_remarks(releases, info.left_out, info.unguarded, info.notes)


def print_total(counts: dict[str, int]) -> None:
    raw, kept = counts["raw"], counts["kept"]
    print(f"\n{raw:,} annotations = {kept:,} kept + {raw - kept:,} dropped")


def print_remarks(
    releases: Iterable[tuple[str, str]], left_out: list[LeftOut], unguarded: list[str], notes: list[str]
) -> None:
    """`releases` pairs the format or release that was read with the name of its source."""
    _print_groups("Read as", ((release, source) for release, source in releases if release))
    _print_groups("Left out", ((part.why, _title(part)) for part in left_out))
    if unguarded:
        notes = [f"Not checked for leaks of: {', '.join(unguarded)}.", *notes]
    if notes:
        heading("Notes")
    for note in notes:
        print_wrapped(note)


def print_next_steps(build: Path) -> None:
    print("\n" + printable(f"Next: open {build / 'report.html'}, or run"))
    for command in ("stats", "view", "train-check"):
        print(printable(f"  stcurate {command} {shlex.quote(str(build))}"))


def _print_sets(info: BuildInfo) -> None:
    """A row for each set's name, and a column for each split."""
    samples: dict[str, dict[str, int]] = {}
    for stored in info.sets:
        samples.setdefault(stored.name, {})[stored.split] = stored.samples
    splits = [split for split in SPLITS if any(split in counts for counts in samples.values())]
    rows: list[list[object]] = [[name, *map(counts.get, splits)] for name, counts in samples.items()]
    if len(rows) > MAX_SETS_LISTED:
        rows[MAX_SETS_LISTED - 1 :] = [
            [f"and {len(rows) - MAX_SETS_LISTED + 1:,} more", *[None] * len(splits)]
        ]
    if len(rows) > 1:
        rows.append(["total", *(sum(s.samples for s in info.sets if s.split == split) for split in splits)])
    print_table(["set", *splits], rows)


def _title(part: LeftOut) -> str:
    return f"{part.source} {part.part}" if part.set == part.source else part.set


def _print_groups(title: str, pairs: Iterable[tuple[str, str]]) -> None:
    """Print each text once, after all the names that it is paired with."""
    names_by_text: dict[str, dict[str, None]] = {}
    for text, name in pairs:
        names_by_text.setdefault(text, {})[name] = None
    if names_by_text:
        heading(title)
    for text, names in names_by_text.items():
        print_wrapped(f"{', '.join(names)}: {text}")
