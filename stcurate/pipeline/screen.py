"""Screen: the label and geometry rules, on whole columns. No rule but its variant touches a benchmark."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import regex

from stcurate.formats.records import Part
from stcurate.pipeline import geometry
from stcurate.pipeline.parse import BOX, outlines
from stcurate.pipeline.rows import Mask, by_part, drop, kept
from stcurate.recipe import Recipe, Rules

_UPRIGHT_WHEN_TALL = 2  # a label of up to this many characters is taller than wide even when upright
_EAST_ASIAN = {"han", "hiragana", "katakana", "hangul", "bopomofo"}


def screen(rows: pd.DataFrame, parts: Sequence[Part], recipe: Recipe) -> None:
    """Apply every rule that needs no image. `width` and `height` are 0 where only the image can tell."""
    ruled = ~by_part(rows, [part.benchmark for part in parts])
    public_benchmark = by_part(rows, [part.promised is not None for part in parts])
    labels = rows["label"] = rows["label"].where(public_benchmark, rows["label"].str.strip())
    outside, marked = np.zeros((2, len(rows)), bool)
    for number, part in enumerate(parts):
        members = rows["part"].to_numpy() == number
        if part.variant:
            outside[members] = ~labels[members].str.fullmatch(part.variant)
        if part.dont_care and not part.promised:
            marked[members] = labels[members].str.contains(part.dont_care)
    drop(rows, outside, "not_in_variant")
    drop(rows, marked, "dont_care")
    drop(rows, ~public_benchmark & (labels == ""), "empty_label")
    drop(rows, _outside_charset(labels, ruled & kept(rows), recipe.rules), "charset")
    if recipe.rules.max_length:
        drop(rows, ruled & (labels.str.len() > recipe.rules.max_length), "too_long")

    boxes = rows[BOX].to_numpy()
    sizes = boxes[:, 2:] - boxes[:, :2]
    drop(rows, ~rows["precut"].to_numpy() & (sizes.min(axis=1) <= 0), "bad_box")
    if recipe.crop.rectify:
        rectified = ruled & ~rows["precut"].to_numpy() & kept(rows)
        sizes[rectified] = geometry.rectified_sizes(quadrilaterals(rows[rectified]))
    rows["width"], rows["height"] = sizes.T
    screen_sizes(rows, parts, recipe)


def screen_sizes(rows: pd.DataFrame, parts: Sequence[Part], recipe: Recipe) -> None:
    """Apply the rules on size. They run again once the sizes of pre-cut and clamped crops are known."""
    width, height = rows["width"].to_numpy(), rows["height"].to_numpy()
    ruled = ~by_part(rows, [part.benchmark for part in parts]) & (width > 0)
    detected = by_part(rows, [part.detected for part in parts])
    short_label = rows["label"].str.len() <= _UPRIGHT_WHEN_TALL
    must_be_wide = detected | (recipe.rules.drop_vertical & ~short_label)
    drop(rows, ruled & must_be_wide & (height > width), "vertical")
    min_side = np.maximum(recipe.rules.min_side, np.where(detected, recipe.detect.min_side, 0))
    drop(rows, ruled & (np.minimum(width, height) < min_side), "too_small")


def quadrilaterals(rows: pd.DataFrame) -> np.typing.NDArray[np.float32]:
    """Return the four corners from which each row is rectified."""
    return geometry.quadrilaterals(*outlines(pa.array(rows["polygon"])), rows[BOX].to_numpy())


def _outside_charset(labels: "pd.Series[str]", among: Mask, rules: Rules) -> Mask:
    """Mark the labels with a character that the rules forbid. Each distinct character is tested once."""
    hit = np.zeros(len(labels), bool)
    if not (rules.charset or rules.scripts):
        return hit
    distinct = labels[among].dropna().unique().tolist()
    characters = set("".join(distinct))
    if rules.charset:
        foreign = characters - set(rules.charset)
    else:
        foreign = set(filter(_outside_scripts(rules.scripts).match, characters))
    if foreign:
        hit[among] = labels[among].isin([label for label in distinct if not foreign.isdisjoint(label)])
    return hit


def _outside_scripts(scripts: Sequence[str]) -> regex.Pattern[str]:
    """Return a pattern for the characters that none of the scripts allows.

    Digits, symbols and accents go with every script, but their full-width forms only with CJK.
    """
    allowed = "".join(rf"\p{{Script_Extensions={name}}}" for name in (*scripts, "Common", "Inherited"))
    wide = "" if _EAST_ASIAN & {name.lower() for name in scripts} else r"\p{ea=W}\p{ea=F}\p{ea=H}"
    return regex.compile(rf"[^{allowed}]|[\p{{Control}}\ufffd{wide}]")
