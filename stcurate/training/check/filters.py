"""What other trainers would silently discard, with their default settings."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence

import msgspec

from stcurate.training.alphabet import frames_needed

MAX_LENGTH = 25
CTC_FRAMES = 24  # CRNN's, at its usual 32×100
_PRINTABLE = frozenset(string.digits + string.ascii_letters + string.punctuation)


def _parseq(label: str) -> bool:
    text = unicodedata.normalize("NFKD", "".join(label.split())).encode("ascii", "ignore").decode()
    return len(text) > MAX_LENGTH or _PRINTABLE.isdisjoint(text)


DISCARDS: dict[str, Callable[[str], bool]] = {
    "STR-Fewer-Labels": lambda label: len(label) > MAX_LENGTH,
    "deep-text-recognition-benchmark": lambda label: (
        len(label) > MAX_LENGTH or bool(re.search("[^0-9a-z]", label.lower()))
    ),
    "PARSeq": _parseq,
    "PaddleOCR": lambda label: len(label) > MAX_LENGTH or not re.search("[0-9a-z]", label.lower()),
    "OpenOCR": lambda label: not 0 < sum(character in _PRINTABLE for character in label) <= MAX_LENGTH,
}


class Losses(msgspec.Struct):
    """Counts over one source's sets."""

    discarded: dict[str, int] = {}  # by trainer
    unfit_for_ctc: int = 0
    unfit_examples: list[str] = []
    estimated: bool = False  # scaled up from a random sample of the labels

    def add(self, labels: Sequence[str], samples: int) -> None:
        """Count a set of `samples` records, of which `labels` are all or a random part."""
        counts, factor = Counter(labels), samples / max(len(labels), 1)
        for trainer, discards in DISCARDS.items():
            lost = sum(count for label, count in counts.items() if discards(label))
            self.discarded[trainer] = self.discarded.get(trainer, 0) + round(factor * lost)
        unfit = [
            label for label in counts if 2 * len(label) > CTC_FRAMES and frames_needed(label) > CTC_FRAMES
        ]
        self.unfit_for_ctc += round(factor * sum(counts[label] for label in unfit))
        self.unfit_examples = [*self.unfit_examples, *(label[:100] for label in unfit)][:5]
        self.estimated |= len(labels) < samples
