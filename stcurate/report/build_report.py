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

from stcurate.report.examples import Exhibits
from stcurate.report.stats import stats
from stcurate.report.templates import render
from stcurate.store.builds import Build, BuildInfo
from stcurate.store.comparable import flattened
from stcurate.store.manifest import SPLITS

FILE = "report.html"

_MOST_ROWS = 60  # of a table
_CHARACTERS = 96, 48  # the commonest and the rarest
_LONGEST = 26  # the last bar of label lengths holds all from here
_SIDES = np.unique(np.round(2 ** np.arange(2, 11.1, 1 / 4)).astype(int))  # four bars to a doubling


class Bar(NamedTuple):
    tick: str
    title: str
    total: int


class Character(NamedTuple):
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
    """`crop` gives the encoded crop of each row that `was_cut`. Other rows are shown from the raw data."""
    summary = stats(Build(None, info, rows))
    exhibits = Exhibits(rows, info.parts, was_cut, crop)
    alive = rows["reason"].isna().to_numpy()
    splits = {split: sum(s.samples for s in info.sets if s.split == split) for split in SPLITS}
    settings = flattened(
        {
            key: value
            for key, value in info.recipe.items()
            if isinstance(value, dict)
            and (key != "detect" or "unlabeled" in {part.split for part in info.parts})
        }
    )
    page = render(
        "report/pages/report.html",
        info=info,
        stats=summary,
        splits={split: count for split, count in splits.items() if count},
        most=_MOST_ROWS,
        cautions=list(_cautions(info))[:_MOST_ROWS],
        lengths=_length_bars(summary.label_lengths),
        widths=_side_bars(rows["width"].to_numpy(np.int32, na_value=0)[alive]),
        heights=_side_bars(rows["height"].to_numpy(np.int32, na_value=0)[alive]),
        characters=_characters(summary.characters),
        kept=(kept := exhibits.kept()),
        guessed=any(card.sample.pseudo_label for sheet in kept for card in sheet.cards),
        dropped=exhibits.dropped(),
        pairs=exhibits.pairs(),
        conflicts=exhibits.conflicts([conflict.id for conflict in summary.conflicts]),
        own=list(dict.fromkeys(p.source for p in info.parts if p.written and p.source not in info.credits)),
        settings={key: _setting(value) for key, value in settings.items() if value not in ("", [], {}, None)},
    )
    (folder / FILE).write_bytes(page)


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


def _characters(counts: dict[str, int]) -> list[Character]:
    shown, top = list(counts), max(counts.values(), default=1)
    del shown[_CHARACTERS[0] : -_CHARACTERS[1]]

    def short(count: int) -> str:
        return (
            f"{count:,}"
            if count < 10_000
            else f"{count / 1e3:.0f}k"
            if count < 999_500
            else f"{count / 1e6:.1f}M"
        )

    return [
        Character(
            "␣" if c.isspace() and c >= " " else "◌" * unicodedata.category(c).startswith("M") + c,
            f"U+{ord(c):04X} {unicodedata.name(c, '')}: {counts[c]:,}",
            short(counts[c]),
            f"{round(12 + 90 * math.sqrt(counts[c] / top)):02x}",
        )
        for c in shown
    ]


def _setting(value: object) -> str:
    return (
        Path(value).name
        if isinstance(value, str) and Path(value).is_absolute()
        else msgspec.json.encode(value).decode()
    )


def _length_bars(lengths: dict[int, int]) -> list[Bar]:
    if not lengths:
        return []
    counts = np.bincount(np.minimum(list(lengths), _LONGEST), list(lengths.values())).astype(int).tolist()
    names = [*map(str, range(_LONGEST)), f"{_LONGEST}+"]
    ticked = [n == 1 or n == _LONGEST or (n % 5 == 0 and 0 < n < _LONGEST - 1) for n in range(len(names))]
    bars = [Bar(names[n] * ticked[n], f"length {names[n]}", count) for n, count in enumerate(counts)]
    return bars[0 if counts[0] else 1 :]


def _side_bars(sizes: NDArray[np.int32]) -> list[Bar]:
    each = np.bincount(np.minimum(sizes, _SIDES[-1]), minlength=_SIDES[-1] + 1)
    starts = [1, *_SIDES.tolist()]
    titles = [f"{low} to {high - 1} px" for low, high in pairwise(starts)]
    titles.append(f"{starts[-1]} px and more")
    counts = np.add.reduceat(each, starts).tolist()
    bars = [
        Bar((str(low) if low < 1024 else f"{low >> 10}k") * (low.bit_count() == 1), title, count)
        for low, title, count in zip(starts, titles, counts, strict=True)
    ]
    used = np.flatnonzero(counts)
    return bars[max(used[0] - 2, 0) : used[-1] + 3] if len(used) else []
