"""When a prediction counts as right, and how sure an accuracy is."""

import re
from collections.abc import Callable, Sequence
from math import sqrt

from stcurate.training.alphabet import UNKNOWN

# How each protocol normalises both label and prediction. Under Baek's, a predicted unknown token stays.
PROTOCOLS: dict[str, Callable[[str], str]] = {
    "baek": lambda text: re.sub(f"[^0-9a-z{UNKNOWN}]", "", text.lower()),
    "loginov": lambda text: re.sub("[^0-9a-z]", UNKNOWN, "".join(text.lower().split())),
    "exact": lambda text: text,
}
DESCRIPTIONS = {
    "baek": "lower case; only 0-9 and a-z count",
    "loginov": "lower case, no spaces; any other symbol must be predicted as unknown",
    "exact": "every character counts",
}


def is_right(label: str, prediction: str, protocol: str) -> bool:
    return PROTOCOLS[protocol](label) == PROTOCOLS[protocol](prediction)


def is_blind(labels: Sequence[str]) -> bool:
    """Whether the papers' protocols would ignore over a tenth of these labels' letters."""
    letters = [character for label in labels for character in label if character.isalnum()]
    return 10 * sum(not letter.isascii() for letter in letters) >= len(letters)


def wilson(share: float, count: float, z: float = 1.96) -> tuple[float, float]:
    """The Wilson interval of a share among `count` trials; by default at 95%."""
    if not count:
        return 0, 1
    centre, weight = share + z * z / (2 * count), 1 + z * z / count
    spread = z * sqrt(share * (1 - share) / count + (z / (2 * count)) ** 2)
    return max(0, (centre - spread) / weight), min(1, (centre + spread) / weight)
