"""Labels to token numbers and back, in the order that each model's reference code uses."""

import string
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from stcurate.scoring import UNKNOWN
from stcurate.training.config import TrainSettings

_NINETY_FOUR = string.digits + string.ascii_letters + string.punctuation

# Labels in which so many letters or digits occur only once are too few to show all that the data holds.
MIN_RARE_CHARACTERS = 2
_CHARACTER_KINDS = string.digits, string.ascii_uppercase, string.ascii_lowercase

# For each model: its special tokens from index 0, and the paper's characters.
_TOKENS = {
    "crnn": (("blank", "pad", "unknown"), " " + _NINETY_FOUR),
    "trba": (("pad", "unknown", "start", "end"), " " + _NINETY_FOUR),
    "loginov": (("start", "pad", "end", "unknown"), string.digits + string.ascii_letters),
    "vitstr": (("pad", "end"), _NINETY_FOUR),  # `[GO]` both starts and pads
    "ppocr": (("blank",), " " + _NINETY_FOUR),  # the blank also pads
}


class Alphabet:
    """A model's output classes: its special tokens, then its characters.

    `characters` defaults to the `charset` setting. For `charset = "build"`, pass those that the labels hold.
    """

    def __init__(self, settings: TrainSettings, characters: Iterable[str] | None = None) -> None:
        specials, paper = _TOKENS[settings.model]
        self._lowercase = settings.lowercase
        self._spaceless = settings.model == "loginov" and settings.charset == "paper"
        if characters is None:
            characters = paper if settings.charset == "paper" else settings.charset
        self.characters = "".join(dict.fromkeys(self.prepared("".join(characters))))
        self.max_length = settings.max_length
        self.special = {name: number for number, name in enumerate(specials)}
        self._spelling = UNKNOWN * len(specials) + self.characters
        self._numbers = {character: len(specials) + i for i, character in enumerate(self.characters)}
        self.known = frozenset(self.characters)

    def __len__(self) -> int:
        return len(self._spelling)

    def prepared(self, label: str) -> str:
        """Return the label as the model is taught to write it."""
        label = label.lower() if self._lowercase else label
        return "".join(label.split()) if self._spaceless else label

    def encode(self, labels: Sequence[str]) -> list[list[int]]:
        """Return rows of equal length: each label, the end token if the model has one, then padding."""
        pad = self.special.get("pad", 0)
        unknown = self.special.get("unknown", pad)
        end = [self.special["end"]] if "end" in self.special else []
        texts = (self.prepared(label)[: self.max_length] for label in labels)
        if "pad" not in self.special:  # nor is there a token for a character that the model lacks
            texts = ("".join(filter(self.known.__contains__, text)) for text in texts)
        rows = [[self._numbers.get(character, unknown) for character in text] + end for text in texts]
        longest = max(1, *map(len, rows))
        return [row + [pad] * (longest - len(row)) for row in rows]

    def decode(self, tokens: Sequence[int]) -> str:
        """Return the text that a model's most likely token at each step spells."""
        if "blank" in self.special:
            blank = self.special["blank"]
            tokens = [token for last, token in pairwise([blank, *tokens]) if token not in (last, blank)]
        else:
            tokens = tokens[: min(self.steps_used(tokens) - 1, self.max_length)]
        return "".join(self._spelling[token] for token in tokens)

    def steps_used(self, tokens: Sequence[int]) -> int:
        """Count the steps that decide the text: up to the first end token, or all of them."""
        ends = (self.special["end"], self.special["pad"]) if "end" in self.special else ()
        return next((step for step, token in enumerate(tokens, 1) if token in ends), len(tokens))

    def is_clean(self, tokens: Sequence[int]) -> bool:
        """Return whether an output can be a pseudo-label: it has no stray special token anywhere."""
        return {n for name, n in self.special.items() if name not in ("blank", "end")}.isdisjoint(tokens)


def likely_unseen(counts: Mapping[str, int]) -> set[str]:
    """Return the letters and digits that some labels seem to lack only by chance.

    `counts` says how many labels hold each character. Codes use each of theirs often, so they get none.
    """
    kinds = "".join(kind for kind in _CHARACTER_KINDS if any(character in counts for character in kind))
    rare = sum(counts.get(character) == 1 for character in kinds)
    return set(kinds) - set(counts) if rare >= MIN_RARE_CHARACTERS else set()


def fits_ctc(label: str, frames: int) -> bool:
    """Return whether CTC can spell a label in so many frames. It needs a blank between equal neighbours."""
    if 2 * len(label) <= frames:
        return True
    return len(label) + sum(a == b for a, b in pairwise(label)) <= frames
