"""The label audit's work on a device: tune the pretrained recogniser briefly, and score labels with a model.

Letter case, accents, spaces and punctuation are not compared: a label and a reading are both folded first.
"""

import math
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from stcurate import __version__
from stcurate.networks import hardware
from stcurate.training import checkpoints, config, optimisers
from stcurate.training.finetuning import FineTuning, make_learner
from stcurate.training.models import Recogniser, ppocr_weights

from stcurate.training.selection import Subset
from stcurate.training.strip_batches import StripBatches, of_equal_width, read_strip

TUNING_COLUMNS = 400_000  # that each model trains on, however large the data: about 2,500 words or 600 lines
MAX_EPOCHS = 12
MIN_LABELS_TO_LEARN = 10  # in which a character must occur, if the pretrained model lacks it
_ASCII = string.digits + string.ascii_letters + string.punctuation + " "


class Judge(NamedTuple):
    """A model that scores labels: the pretrained ONNX file, or a checkpoint that `tune` wrote."""

    path: Path
    characters: str  # labels with other letters or digits are passed over


class LabelScore(NamedTuple):
    """How a sample's label compares with the model's own reading."""

    position: int  # in its set, from 0
    label: str
    reading: str
    margin: float  # the label's CTC loss minus the reading's, in nats; 0 where they agree
    reading_loss: float


def folded(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


def pretrained_judge(recogniser: Path, characters: set[str]) -> Judge:
    """Limit the pretrained model to ASCII and `characters`, so that it offers no look-alike of a letter."""
    known = set(ppocr_weights.read(recogniser).characters)
    wanted = {*_ASCII, *characters, *folded("".join(characters))}
    return Judge(recogniser, "".join(sorted(known & wanted)))


def tune(task: tuple[Path, Sequence[Subset], Path]) -> Judge:
    """Tune the pretrained recogniser on some samples, and save it. The steps never depend on the clock."""
    recogniser, subsets, out = task
    weights = ppocr_weights.read(recogniser)
    settings = config.load("finetune")
    counts = Counter(c for subset in subsets for label in subset.labels() for c in set(label))
    model = ppocr_weights.make_model(weights, settings, "".join(sorted(counts)))
    source = StripBatches(subsets, settings)
    samples = min(TUNING_COLUMNS / source.mean_width, MAX_EPOCHS * sum(map(len, subsets)))
    steps = math.ceil(samples / source.size)
    learner = make_learner(FineTuning(model, settings), source, settings, hardware.choose(workers=0))
    for step, batch in enumerate(source.batches(range(steps))):
        learner.step([batch], step, optimisers.rate(settings, step, steps))

    characters = model.alphabet.characters
    about = checkpoints.About(
        stcurate=__version__, preset="finetune", plan=settings, characters=characters, data="", digest=""
    )
    checkpoints.write(out, model.state_dict(prefix="model."), about)
    pretrained = set(weights.characters)
    return Judge(out, "".join(c for c in characters if c in pretrained or counts[c] >= MIN_LABELS_TO_LEARN))


def score_labels(task: tuple[Judge, Subset]) -> list[LabelScore]:
    """Score the samples that a model can judge."""
    judge, subset = task
    scorer = _scorer(judge)
    positions, found = [], []
    for index in subset.indices.tolist():
        strip = read_strip(subset, index)
        if strip is not None and scorer.can_judge(strip.label):
            positions.append(index - 1)
            found.append(strip)
    scores = []
    for group, pixels in of_equal_width(found):
        for member, logits in zip(group, scorer.logits(pixels), strict=True):
            label = found[member].label
            scores.append(LabelScore(positions[member], label, *scorer.compare(label, logits)))
    return scores


class _Scorer:
    def __init__(self, model: Recogniser, judged_characters: str) -> None:
        self.on = hardware.choose(workers=0)
        self.model = self.on.place(model).eval()
        self.known = {"", *map(folded, judged_characters)}
        # Classes that fold to the same text are pooled. Spaces and punctuation join the blank.
        texts = ["", *map(folded, model.alphabet.characters)]
        self.tokens = {text: token for token, text in enumerate(dict.fromkeys(texts))}
        self.token_of_class = torch.tensor([self.tokens[text] for text in texts])

    def can_judge(self, label: str) -> bool:
        return bool(folded(label)) and self.known.issuperset(map(folded, label))

    @torch.no_grad()
    def logits(self, pixels: Tensor) -> Tensor:
        with self.on.autocast():
            logits: Tensor = self.model(hardware.to_device(pixels, self.on.device))
        return logits.float().cpu()

    def compare(self, label: str, logits: Tensor) -> tuple[str, float, float]:
        """Return the reading, the label's margin and the reading's loss."""
        reading = self.model.alphabet.decode(logits.argmax(1).tolist())
        if folded(reading) == folded(label):
            return reading, 0, 0
        pooled = torch.zeros(len(logits), len(self.tokens), dtype=torch.float64)
        pooled.index_add_(1, self.token_of_class, logits.double().softmax(1))
        label_loss, reading_loss = (self._loss(pooled.log(), text) for text in (label, reading))
        return reading, label_loss - reading_loss, reading_loss

    def _loss(self, log_probabilities: Tensor, text: str) -> float:
        """Return the CTC loss of a text. It is infinite where the text needs more frames than there are."""
        targets = torch.tensor([self.tokens[part] for part in map(folded, text) if part], dtype=torch.long)
        lengths = torch.tensor(len(log_probabilities)), torch.tensor(len(targets))
        return functional.ctc_loss(log_probabilities, targets, *lengths, reduction="sum").item()


@lru_cache(maxsize=2)
def _scorer(judge: Judge) -> _Scorer:
    """Load a model once in each worker process."""
    hardware.keep_freed_memory()
    if judge.path.suffix == ".safetensors":
        return _Scorer(checkpoints.load_model(judge.path)[0], judge.characters)
    weights = ppocr_weights.read(judge.path)
    return _Scorer(ppocr_weights.make_model(weights, config.load("finetune"), judge.characters), judge.characters)
