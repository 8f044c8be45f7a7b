"""When a prediction counts as right, and how sure an accuracy is."""

import re
import string
import unicodedata
from collections.abc import Callable, Sequence
from math import sqrt

from rapidfuzz.distance import Levenshtein

UNKNOWN = "\ufffd"  # how a predicted unknown or misplaced special token is written
PARSEQ_MAX_LENGTH = 25
BLIND_SHARE = 0.1  # of the labels' letters; a protocol that ignores this many says little


def _ascii(text: str) -> str:
    """Remove white space and accents, as PARSeq's loader does."""
    return unicodedata.normalize("NFKD", "".join(text.split())).encode("ascii", "ignore").decode()


# How each protocol normalises both label and prediction. Under Baek's, a predicted unknown token stays.
PROTOCOLS: dict[str, Callable[[str], str]] = {
    "baek": lambda text: re.sub(f"[^0-9a-z{UNKNOWN}]", "", text.lower()),
    "loginov": lambda text: re.sub("[^0-9a-z]", UNKNOWN, "".join(text.lower().split())),
    "parseq-36": lambda text: re.sub("[^0-9a-z]", "", _ascii(text).lower()),
    "parseq-62": lambda text: re.sub("[^0-9a-zA-Z]", "", _ascii(text)),
    "parseq-94": lambda text: re.sub(f"[^0-9a-zA-Z{re.escape(string.punctuation)}]", "", _ascii(text)),
    "exact": lambda text: unicodedata.normalize("NFC", text),  # `é` is one letter, however it is encoded
}
DESCRIPTIONS = {
    "baek": "lower case; only 0-9 and a-z count",
    "loginov": "lower case, no spaces; any other symbol must be predicted as unknown",
    "parseq-36": "lower case, no accents; only 0-9 and a-z count",
    "parseq-62": "no accents; digits and letters count, with their case",
    "parseq-94": "no accents or spaces; digits, letters and punctuation count",
    "exact": "every character counts",
}


def is_right(label: str, prediction: str, protocol: str) -> bool:
    return PROTOCOLS[protocol](label) == PROTOCOLS[protocol](prediction)


def is_scored(label: str, protocol: str) -> bool:
    """Tell whether a protocol scores a sample at all. PARSeq leaves out long labels, and those it empties."""
    if not protocol.startswith("parseq"):
        return True
    return len(_ascii(label)) <= PARSEQ_MAX_LENGTH and PROTOCOLS[protocol](label) != ""


def character_errors(labels: Sequence[str], predictions: Sequence[str]) -> tuple[int, int]:
    """Return the edits that turn the predictions into the labels, and the labels' length.

    The first over the second is the character error rate.
    """
    return sum(map(Levenshtein.distance, labels, predictions)), sum(map(len, labels))


def is_blind(labels: Sequence[str]) -> bool:
    """Tell whether the papers' protocols would ignore many of these labels' letters."""
    letters = [character for label in labels for character in label if character.isalnum()]
    return sum(not letter.isascii() for letter in letters) >= BLIND_SHARE * len(letters)


def wilson(share: float, count: float, z: float = 1.96) -> tuple[float, float]:
    """Return the Wilson interval of a share among `count` trials; by default at 95%."""
    if not count:
        return 0, 1
    centre, weight = share + z * z / (2 * count), 1 + z * z / count
    spread = z * sqrt(share * (1 - share) / count + (z / (2 * count)) ** 2)
    return max(0, (centre - spread) / weight), min(1, (centre + spread) / weight)
