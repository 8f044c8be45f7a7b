"""Labels as matching sees them: without case, spaces or punctuation, and perhaps one character off."""

from collections.abc import Sequence
from typing import TypeAlias, cast

import numpy as np
import pandas as pd

from stcurate.matching.search import Indices

Labels: TypeAlias = "Sequence[str | None] | pd.Series[str]"

_EDITABLE = range(3, 65)  # one edit turns shorter words into too many others


def fold_labels(labels: Labels) -> tuple[Indices, list[str]]:
    """For each label the number of its word, or -1 for no label; and the words."""
    codes, distinct = pd.factorize(pd.Series(cast("Sequence[str]", labels), dtype="str"))
    folded, words = pd.factorize(np.array([*map(_fold, distinct.tolist()), None], object))
    return folded[codes], words.tolist()


def _fold(label: str) -> str:
    folded = label.casefold()
    return folded if folded.isalnum() else "".join(filter(str.isalnum, folded)) or folded


def within_one_edit(ours: Indices, theirs: Indices, words: list[str]) -> tuple[Indices, Indices]:
    """Positions in `ours`, each with a word of `theirs` that is the same or one edit away.

    Two such words are equal once at most one character is deleted from each.
    """
    index: dict[str, list[int]] = {}
    for word in np.unique(theirs[theirs >= 0]).tolist():
        for form in _forms(words[word]):
            index.setdefault(form, []).append(word)
    counts, near = np.zeros(len(words) + 1, np.intp), []
    for word in np.unique(ours[ours >= 0]).tolist():
        if shared := index.keys() & _forms(words[word]):
            near += (found := sorted({other for form in shared for other in index[form]}))
            counts[word] = len(found)
    starts, each = np.cumsum(counts) - counts, counts[ours]
    positions = np.repeat(np.arange(len(ours)), each)
    places = np.arange(len(positions)) + np.repeat(starts[ours] - (np.cumsum(each) - each), each)
    return positions, np.array(near, np.intp)[places]


def _forms(word: str) -> list[str]:
    return [word, *[word[:at] + word[at + 1 :] for at in range(len(word) * (len(word) in _EDITABLE))]]
