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

TUNING_COLUMNS = 300_000  # that each model trains on, however large the data: 2,000 words, or 450 lines
MAX_EPOCHS = 6
MIN_LABELS_TO_LEARN = 10  # in which a character must occur, if the pretrained model lacks it
MAX_LOSS = 1000  # stands for the infinite loss of a text that cannot fit its crop
_ASCII = string.digits + string.ascii_letters + string.punctuation + " "


class Judge(NamedTuple):
    """A model that scores labels: the pretrained ONNX file, or a checkpoint that `tune` wrote."""

    path: Path
    characters: str  # labels with other letters or digits are passed over
    second_opinion: "Judge | None" = None


class LabelScore(NamedTuple):
    """How a sample's label compares with the model's own reading."""

    position: int  # in its set, from 0
    label: str
    reading: str
    margin: float  # the label's CTC loss minus the reading's, in nats; 0 where they agree
    reading_loss: float  # likewise 0 where they agree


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
    on = hardware.choose(workers=0)
    with on.tuned_for_training(fixed_shapes=False):
        learner = make_learner(FineTuning(model, settings), source, settings, on)
        for step, batch in enumerate(source.batches(range(steps))):
            learner.step([batch], step, optimisers.rate(settings, step, steps))

    characters = model.alphabet.characters
    about = checkpoints.About(
        stcurate=__version__, preset="finetune", plan=settings, characters=characters, data="", digest=""
    )
    checkpoints.write(out, model.state_dict(prefix="model."), about)
    known = set(weights.characters)
    learnt = "".join(c for c in characters if c in known or counts[c] >= MIN_LABELS_TO_LEARN)
    return Judge(out, learnt, second_opinion=pretrained_judge(recogniser, set(characters)))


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
    with scorer.on.tuned_for_training(fixed_shapes=False):
        for group, pixels in of_equal_width(found):
            for member, image, logits in zip(group, pixels, scorer.logits(pixels), strict=True):
                scores.append(_score(judge, positions[member], found[member].label, image, logits))
    return scores


def _score(judge: Judge, position: int, label: str, image: Tensor, logits: Tensor) -> LabelScore:
    scorer = _scorer(judge)
    reading = scorer.model.alphabet.decode(logits.argmax(1).tolist())
    if folded(reading) == folded(label):
        return LabelScore(position, label, reading, 0, 0)
    label_loss, reading_loss = scorer.losses(logits, label, reading)
    margin = label_loss - reading_loss
    # A model tuned on a few hundred crops is too sure of what it guesses, such as a digit that the crop cuts
    # off. The untuned one has no preference there, but agrees where a label is plainly wrong.
    other = _scorer(judge.second_opinion) if judge.second_opinion else None
    if other and other.can_judge(label) and other.can_judge(reading):
        other_label_loss, other_reading_loss = other.losses(other.logits(image[None])[0], label, reading)
        margin = (margin + other_label_loss - other_reading_loss) / 2
    return LabelScore(position, label, reading, margin, reading_loss)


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

    def losses(self, logits: Tensor, *texts: str) -> list[float]:
        """Return the CTC loss of each text, given one crop's logits."""
        pooled = torch.zeros(len(logits), len(self.tokens), dtype=torch.float64)
        pooled.index_add_(1, self.token_of_class, logits.double().softmax(1))
        losses = []
        for text in texts:
            tokens = torch.tensor([self.tokens[part] for part in map(folded, text) if part], dtype=torch.long)
            lengths = torch.tensor(len(logits)), torch.tensor(len(tokens))
            loss = functional.ctc_loss(pooled.log(), tokens, *lengths, reduction="sum")
            losses.append(min(loss.item(), MAX_LOSS))
        return losses


@lru_cache(maxsize=3)
def _scorer(judge: Judge) -> _Scorer:
    """Load a model once in each worker process."""
    if judge.path.suffix == ".safetensors":
        return _Scorer(checkpoints.load_model(judge.path)[0], judge.characters)
    weights = ppocr_weights.read(judge.path)
    return _Scorer(
        ppocr_weights.make_model(weights, config.load("finetune"), judge.characters), judge.characters
    )
