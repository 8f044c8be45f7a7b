"""What other trainers would silently discard, with their default settings."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence

import msgspec

from stcurate.training.alphabet import fits_ctc

MAX_LENGTH = 25
CTC_FRAMES = 24  # CRNN's, at its usual 32×100
MAX_EXAMPLES = 5
_PRINTABLE = frozenset(string.digits + string.ascii_letters + string.punctuation)


def _parseq_discards(label: str) -> bool:
    text = unicodedata.normalize("NFKD", "".join(label.split())).encode("ascii", "ignore").decode()
    return len(text) > MAX_LENGTH or _PRINTABLE.isdisjoint(text)


LABEL_FILTERS: dict[str, Callable[[str], bool]] = {
    "STR-Fewer-Labels": lambda label: len(label) > MAX_LENGTH,
    "deep-text-recognition-benchmark": lambda label: (
        len(label) > MAX_LENGTH or bool(re.search("[^0-9a-z]", label.lower()))
    ),
    "PARSeq": _parseq_discards,
    "PaddleOCR": lambda label: len(label) > MAX_LENGTH or not re.search("[0-9a-z]", label.lower()),
    "OpenOCR": lambda label: not 0 < sum(character in _PRINTABLE for character in label) <= MAX_LENGTH,
}


class Discards(msgspec.Struct):
    """How many labels of one source other trainers would discard."""

    discarded: dict[str, int] = {}  # by trainer
    unfit_for_ctc: int = 0
    unfit_examples: list[str] = []
    estimated: bool = False  # scaled up from a random sample of the labels

    def add(self, labels: Sequence[str], samples: int) -> None:
        """Count a set of `samples` records, of which `labels` are all or a random part."""
        counts = Counter(labels)
        factor = samples / max(len(labels), 1)
        for trainer, discards in LABEL_FILTERS.items():
            lost = sum(count for label, count in counts.items() if discards(label))
            self.discarded[trainer] = self.discarded.get(trainer, 0) + round(factor * lost)
        unfit = [label for label in counts if not fits_ctc(label, CTC_FRAMES)]
        self.unfit_for_ctc += round(factor * sum(counts[label] for label in unfit))
        self.unfit_examples = [*self.unfit_examples, *(label[:100] for label in unfit)][:MAX_EXAMPLES]
        self.estimated |= len(labels) < samples
