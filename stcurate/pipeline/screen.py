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

_EAST_ASIAN = {"han", "hiragana", "katakana", "hangul", "bopomofo"}


def screen(rows: pd.DataFrame, parts: Sequence[Part], recipe: Recipe) -> None:
    """Apply every rule that needs no image. `width` and `height` are 0 where only the image can tell."""
    ruled = ~by_part(rows, [part.benchmark for part in parts])
    public_benchmark = by_part(rows, [part.promised is not None for part in parts])
    labels = rows["label"] = rows["label"].where(public_benchmark, rows["label"].str.strip())
    outside, marked = np.zeros((2, len(rows)), bool)
    bounds = np.searchsorted(rows["part"], range(len(parts) + 1))
    for part, start, stop in zip(parts, bounds, bounds[1:], strict=False):
        if part.variant:
            outside[start:stop] = ~labels[start:stop].str.fullmatch(part.variant)
        if part.dont_care and not part.promised:
            marked[start:stop] = labels[start:stop].str.contains(part.dont_care)
    drop(rows, outside, "not_in_variant")
    drop(rows, marked, "dont_care")
    drop(rows, ~public_benchmark & (labels == ""), "empty_label")
    drop(rows, _foreign(labels, ruled & kept(rows), recipe.rules), "charset")
    if recipe.rules.max_length:
        drop(rows, ruled & (labels.str.len() > recipe.rules.max_length), "too_long")

    boxes = rows[BOX].to_numpy()
    sizes = boxes[:, 2:] - boxes[:, :2]
    drop(rows, ~rows["precut"].to_numpy() & (sizes.min(axis=1) <= 0), "bad_box")
    if recipe.crop.rectify:
        turned = ruled & ~rows["precut"].to_numpy() & kept(rows)
        sizes[turned] = geometry.rectified_sizes(quadrilaterals(rows[turned]))
    rows["width"], rows["height"] = sizes.T
    screen_sizes(rows, parts, recipe)


def screen_sizes(rows: pd.DataFrame, parts: Sequence[Part], recipe: Recipe) -> None:
    """The rules on size. They run again once images have given the sizes of pre-cut and clamped crops."""
    width, height = rows["width"].to_numpy(), rows["height"].to_numpy()
    ruled = ~by_part(rows, [part.benchmark for part in parts]) & (width > 0)
    detected = by_part(rows, [part.detected for part in parts])
    # One or two characters are taller than wide even when upright, but only a label can vouch for that.
    labelled_tall = recipe.rules.drop_vertical & ~(rows["label"].str.len() <= 2)
    drop(rows, ruled & (height > width) & (detected | labelled_tall), "vertical")
    least = np.maximum(recipe.rules.min_side, detected * recipe.detect.min_side)
    drop(rows, ruled & (np.minimum(width, height) < least), "too_small")


def quadrilaterals(rows: pd.DataFrame) -> np.typing.NDArray[np.float32]:
    return geometry.quadrilaterals(*outlines(pa.array(rows["polygon"])), rows[BOX].to_numpy())


def _foreign(labels: "pd.Series[str]", among: Mask, rules: Rules) -> Mask:
    """Labels with a character that the rules do not allow. Each distinct character is tested once."""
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
    """Digits, symbols and accents go with every script, but their full-width forms only with CJK."""
    allowed = "".join(rf"\p{{Script_Extensions={name}}}" for name in (*scripts, "Common", "Inherited"))
    wide = "" if _EAST_ASIAN & {name.lower() for name in scripts} else r"\p{ea=W}\p{ea=F}\p{ea=H}"
    return regex.compile(rf"[^{allowed}]|[\p{{Control}}\ufffd{wide}]")
