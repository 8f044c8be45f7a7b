"""`report.html`: one small page that works offline."""

import math
import unicodedata
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stcurate.report.examples import ExamplePicker
from stcurate.report.stats import MATCH_REASONS, Stats, stats
from stcurate.report.templates import render
from stcurate.store.builds import Build, BuildInfo
from stcurate.store.comparable import flattened
from stcurate.store.manifest import SPLITS
from stcurate.store.sample_table import EDIT_OUTCOMES

FILE = "report.html"

_MOST_ROWS = 60  # of a table
_COMMONEST, _RAREST = 96, 48  # characters that are shown
_NAMES_IN_TITLE, _NAMES_IN_SUBTITLE = 3, 12
_LONGEST = 26  # the last bar of label lengths holds all from here
_TICKED_LENGTHS = (1, 5, 10, 15, 20, _LONGEST)
_SIDES = np.unique(np.round(2 ** np.arange(2, 11.1, 1 / 4)).astype(int))  # four bars to a doubling


class Bar(NamedTuple):
    tick: str
    title: str
    total: int


class CharacterCell(NamedTuple):
    text: str
    title: str
    total: str
    shade: str  # an opacity, in hexadecimal


def write_report(
    folder: Path,
    rows: pd.DataFrame,
    info: BuildInfo,
    was_cut: NDArray[np.bool_],
    crop: Callable[[int], bytes],
) -> None:
    """Write the report into a build's folder.

    `crop` gives the encoded crop of each row that `was_cut`. Other rows are shown from the raw data.
    """
    summary = stats(Build(None, info, rows))
    examples = ExamplePicker(rows, info.parts, was_cut, crop)
    is_kept = rows["reason"].isna().to_numpy()
    splits = {split: sum(s.samples for s in info.sets if s.split == split) for split in SPLITS}
    settings = flattened(
        {
            key: value
            for key, value in info.recipe.items()
            if isinstance(value, dict)
            and (key != "detect" or "unlabeled" in {part.split for part in info.parts})
        }
    )
    kept = examples.kept()
    page = render(
        "report/pages/report.html",
        info=info,
        title=_title(info),
        subtitle=_subtitle(summary),
        matched_in=lambda counts: sum(counts.get(reason, 0) for reason in MATCH_REASONS),
        EDIT_OUTCOMES=EDIT_OUTCOMES,
        stats=summary,
        splits={split: count for split, count in splits.items() if count},
        most=_MOST_ROWS,
        cautions=list(_cautions(info))[:_MOST_ROWS],
        lengths=_length_bars(summary.label_lengths),
        widths=_side_bars(rows["width"].to_numpy(np.int32, na_value=0)[is_kept]),
        heights=_side_bars(rows["height"].to_numpy(np.int32, na_value=0)[is_kept]),
        characters=_characters(summary.characters),
        kept=kept,
        guessed=any(card.sample.pseudo_label for gallery in kept for card in gallery.cards),
        dropped=examples.dropped(),
        edited=examples.edited() if summary.edits else [],
        pairs=examples.pairs(),
        conflicts=examples.conflicts([conflict.id for conflict in summary.conflicts]),
        own=list(dict.fromkeys(p.source for p in info.parts if p.written and p.source not in info.credits)),
        settings={key: _setting(value) for key, value in settings.items() if value not in ("", [], {}, None)},
    )
    (folder / FILE).write_bytes(page)


def _title(info: BuildInfo) -> str:
    """Name the report after its recipe or, if that is the stock one for own data, after that data."""
    if info.name != "custom":
        return info.name
    written = [part for part in info.parts if part.written]
    sources = [part.source for part in written if not part.benchmark] or [part.source for part in written]
    return _listed(list(dict.fromkeys(sources)), _NAMES_IN_TITLE)


def _subtitle(summary: Stats) -> str:
    """Say what the build holds, which can be less than its recipe asks for."""
    sources = [f.source for f in summary.sources if f.train or f.val or f.test or f.unlabeled]
    tests = [funnel.set for funnel in summary.benchmarks if funnel.test]
    sentences = []
    for noun, names in (("source", list(dict.fromkeys(sources))), ("test set", list(dict.fromkeys(tests)))):
        if names:
            counted = f"1 {noun}" if len(names) == 1 else f"{len(names):,} {noun}s"
            sentences.append(f"{counted}: {_listed(names, _NAMES_IN_SUBTITLE)}.")
    return " ".join(sentences)


def _listed(names: list[str], most: int) -> str:
    listed = ", ".join(names[:most])
    return f"{listed} and {len(names) - most:,} more" if len(names) > most else listed


def _cautions(info: BuildInfo) -> Iterator[str]:
    match = info.recipe["match"]
    if not match["leaks"] or match["only"]:
        yield f"This recipe removes {'only some' if match['leaks'] else 'no'} leaks."
    if info.unguarded:
        yield f"Not checked for leaks of {', '.join(info.unguarded)}."
    left_out: dict[str, list[str]] = {}
    for left in info.left_out:
        name = f"{left.source} {left.part}" if left.set == left.source else left.set
        left_out.setdefault(left.why, []).append(name)
    yield from (f"Left out: {', '.join(names)} ({why})." for why, names in left_out.items())
    yield from info.notes


def _characters(counts: dict[str, int]) -> list[CharacterCell]:
    shown, top = list(counts), max(counts.values(), default=1)
    del shown[_COMMONEST:-_RAREST]
    return [
        CharacterCell(
            text=_visible(character),
            title=f"U+{ord(character):04X} {unicodedata.name(character, '')}: {counts[character]:,}",
            total=_rounded(counts[character]),
            shade=f"{round(12 + 90 * math.sqrt(counts[character] / top)):02x}",
        )
        for character in shown
    ]


def _visible(character: str) -> str:
    """Give a space a symbol, and a combining mark a circle to stand on."""
    if character.isspace() and character >= " ":
        return "␣"
    return f"◌{character}" if unicodedata.category(character).startswith("M") else character


def _rounded(count: int) -> str:
    if count < 10_000:
        return f"{count:,}"
    if count < 999_500:
        return f"{count / 1e3:.0f}k"
    return f"{count / 1e6:.1f}M"


def _setting(value: object) -> str:
    """Write a setting as JSON. A path loses its folders, since reports get shared."""
    if isinstance(value, str) and Path(value).is_absolute():
        return Path(value).name
    return msgspec.json.encode(value).decode()


def _length_bars(lengths: dict[int, int]) -> list[Bar]:
    if not lengths:
        return []
    counts = np.bincount(np.minimum(list(lengths), _LONGEST), list(lengths.values())).astype(int).tolist()
    bars = []
    for length, count in enumerate(counts):
        name = f"{length}+" if length == _LONGEST else str(length)
        bars.append(Bar(name if length in _TICKED_LENGTHS else "", f"length {name}", count))
    return bars if counts[0] else bars[1:]


def _side_bars(sizes: NDArray[np.int32]) -> list[Bar]:
    """Count widths or heights on a logarithmic axis, with two empty bars at either end."""
    each = np.bincount(np.minimum(sizes, _SIDES[-1]), minlength=_SIDES[-1] + 1)
    starts = [1, *_SIDES.tolist()]
    titles = [f"{low} to {high - 1} px" for low, high in pairwise(starts)]
    titles.append(f"{starts[-1]} px and more")
    counts = np.add.reduceat(each, starts).tolist()
    bars = list(map(Bar, map(_side_tick, starts), titles, counts))
    used = np.flatnonzero(counts)
    return bars[max(used[0] - 2, 0) : used[-1] + 3] if len(used) else []


def _side_tick(pixels: int) -> str:
    """Label only the powers of two."""
    if pixels.bit_count() != 1:
        return ""
    return str(pixels) if pixels < 1024 else f"{pixels // 1024}k"
