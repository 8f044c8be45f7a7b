"""The ways to learn. Each says what it makes of a crop and turns a step's batches into a loss."""

from copy import deepcopy
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from stcurate import scoring
from stcurate.training import distributed
from stcurate.training.augment import Augmented, Contrasting, Turns, Views
from stcurate.training.batches import Batch
from stcurate.training.checkpoints import About
from stcurate.training.config import TrainSettings
from stcurate.training.distributed import global_mean
from stcurate.training.models.base import Recogniser, as_input

MOMENTUM = 0.999  # of Mean Teacher's teacher and MoCo's key encoder
MOCO_TEMPERATURE = 0.07
MOCO_DIMENSIONS = 128
QUARTER_TURNS = 4


class Totals(NamedTuple):
    """Sums over validation samples."""

    samples: float
    right: float
    loss: float
    edits: float = 0  # that turn the predictions into the labels
    characters: float = 0  # of the labels


class Scores(NamedTuple):
    """The result of one validation."""

    accuracy: float
    loss: float
    character_errors: float | None = None  # edits for each character; a pretext task has none

    def __str__(self) -> str:
        if self.character_errors is None:
            return f"{self.accuracy:.1%}"
        return f"{self.accuracy:.1%}, character errors {self.character_errors:.1%}"


class Method(nn.Module):
    """A way to learn. It names the views that it needs of labelled, unlabeled and validation crops."""

    model: nn.Module  # what is trained, validated and kept
    labelled: Views | None = None
    unlabeled: Views | None = None
    held_out: Views
    fixed_shapes = True  # whether every batch's images have the same size

    def forward(self, batches: list[Batch], step: int) -> Tensor:
        """Return a step's loss. `batches` holds the labelled batch, the unlabeled one, or both in turn."""
        raise NotImplementedError

    def evaluate(self, batch: Batch) -> Totals:
        """Score one validation batch."""
        raise NotImplementedError

    def is_better(self, scores: Scores, best: About) -> bool:
        """Tell whether these scores beat the best checkpoint so far. The earliest wins a tie."""
        return best.accuracy is None or scores.accuracy > best.accuracy

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Return the optimiser's groups: "params", and optionally a "scale" for their learning rate."""
        return [{"params": self.model.parameters()}]


class Supervised(Method):
    """The model learns from labels alone."""

    model: Recogniser

    def __init__(self, model: Recogniser, settings: TrainSettings, copies: int = 1) -> None:
        super().__init__()
        self.model, self.protocol = model, settings.protocol or "exact"
        self.labelled = Augmented(model.shape, settings.augment, copies)
        self.held_out = Augmented(model.shape)
        self.fixed_shapes = model.shape.width > 0

    def forward(self, batches: list[Batch], step: int) -> Tensor:
        images = batches[0].images[0]
        targets = self.model.targets(batches[0].labels, images.device)
        return global_mean(*self.model.loss(self.model(images, targets), targets))

    def evaluate(self, batch: Batch) -> Totals:
        encoded = self.model.encode(batch.images[0])
        targets = self.model.targets(batch.labels, encoded.device)
        total, count = self.model.loss(self.model.decode(encoded, targets), targets)
        texts = list(map(self.model.alphabet.decode, self.model.decode(encoded, None).argmax(2).tolist()))
        right = sum(scoring.is_right(a, b, self.protocol) for a, b in zip(batch.labels, texts, strict=True))
        normalise = scoring.PROTOCOLS[self.protocol]
        errors = scoring.character_errors(list(map(normalise, batch.labels)), list(map(normalise, texts)))
        return Totals(batch.total, right, float(total / count) * batch.total, *errors)

    def parameter_groups(self) -> list[dict[str, Any]]:
        return self.model.parameter_groups()


class PseudoLabel(Supervised):
    """A frozen teacher labels each unlabeled batch anew, from the same pixels that the student sees."""

    def __init__(self, model: Recogniser, settings: TrainSettings, teacher: Recogniser) -> None:
        super().__init__(model, settings)
        self.unlabeled, self.teacher = self.labelled, teacher.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        super().train(mode).teacher.eval()
        return self

    def forward(self, batches: list[Batch], step: int) -> Tensor:
        images, alphabet = batches[1].images[0], self.teacher.alphabet
        outputs = self.teacher(images).argmax(2).tolist()
        kept = [position for position, tokens in enumerate(outputs) if alphabet.is_clean(tokens)]
        loss = super().forward(batches, step)
        if distributed.global_sum(torch.tensor(len(kept), device=images.device)) == 0:
            return loss
        weight = 1
        if not kept:  # this process must still join the others' batch norm, with a loss that counts for nil
            kept, weight = [0], 0
        targets = self.model.targets([alphabet.decode(outputs[i]) for i in kept], images.device)
        total, count = self.model.loss(self.model(images[kept], targets), targets)
        return loss + global_mean(total * weight, count * weight)


@torch.no_grad()
def _update_average(average: nn.Module, current: nn.Module, momentum: float) -> None:
    torch._foreach_lerp_(list(average.parameters()), list(current.parameters()), 1 - momentum)


class MeanTeacher(Supervised):
    """The student must agree with a moving average of itself, which sees another augmentation."""

    def __init__(self, model: Recogniser, settings: TrainSettings) -> None:
        super().__init__(model, settings, copies=2)
        self.unlabeled, self.teacher = self.labelled, deepcopy(model).requires_grad_(False)

    def forward(self, batches: list[Batch], step: int) -> Tensor:
        _update_average(self.teacher, self.model, min(1 - 1 / (step + 1), MOMENTUM))
        labelled, unlabeled = batches[0].images, batches[1].images
        teacher_logits = torch.cat([self.teacher(labelled[1]), self.teacher(unlabeled[1])])
        targets = self.model.targets(batches[0].labels, teacher_logits.device)
        missing = self.model.alphabet.max_length + 1 - targets.shape[1]  # every step is compared
        targets = functional.pad(targets, (0, missing), value=self.model.alphabet.special["pad"])
        logits = self.model(labelled[0], targets)
        student_logits = torch.cat([logits, self.model(unlabeled[0])])
        errors = student_logits.float().softmax(2) - teacher_logits.float().softmax(2)
        consistency = global_mean(errors.square().sum(), errors.numel())
        return global_mean(*self.model.loss(logits, targets)) + consistency


class _PretextModel(nn.Module):
    """A recogniser's feature extractor alone, with a linear head."""

    def __init__(self, model: Recogniser, outputs: int) -> None:
        super().__init__()
        self.features, self.centred = model.features, model.CENTRED
        self.head = nn.Linear(model.channels, outputs)

    def forward(self, images: Tensor) -> Tensor:
        outputs: Tensor = self.head(self.features(as_input(images, self.centred)).mean((2, 3)))
        return outputs.float()


class RotNet(Method):
    """The model learns to tell which of four quarter turns an image has had."""

    def __init__(self, model: Recogniser) -> None:
        super().__init__()
        self.model = _PretextModel(model, QUARTER_TURNS)
        self.unlabeled = self.held_out = Turns(model.shape)

    def _logits_and_turns(self, batch: Batch) -> tuple[Tensor, Tensor]:
        turns = torch.arange(QUARTER_TURNS, device=batch.images.device).repeat_interleave(len(batch.labels))
        return self.model(batch.images.flatten(0, 1)), turns

    def forward(self, batches: list[Batch], step: int) -> Tensor:
        logits, turns = self._logits_and_turns(batches[0])
        return global_mean(functional.cross_entropy(logits, turns, reduction="sum"), len(turns))

    def evaluate(self, batch: Batch) -> Totals:
        return _classification_totals(*self._logits_and_turns(batch), batch.total)


class Moco(Method):
    """The model learns to tell an image's other view from a queue of earlier images.

    A moving average of the model, the key encoder, encodes both.
    """

    queue: Tensor

    def __init__(self, model: Recogniser, settings: TrainSettings) -> None:
        super().__init__()
        self.model = _PretextModel(model, MOCO_DIMENSIONS)
        self.keys = deepcopy(self.model).requires_grad_(False)
        self.register_buffer("queue", functional.normalize(torch.randn(settings.moco_queue, MOCO_DIMENSIONS)))
        self.unlabeled = self.held_out = Contrasting(model.shape)

    def _contrast(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Return logits, their right answers and the batch's keys. The right key is in column 0."""
        queries = functional.normalize(self.model(batch.images[0]))
        keys = functional.normalize(self.keys(batch.images[1]))
        logits = torch.cat([(queries * keys).sum(1, keepdim=True), (queries @ self.queue.T).float()], 1)
        return logits / MOCO_TEMPERATURE, torch.zeros(len(keys), dtype=torch.long, device=keys.device), keys

    def forward(self, batches: list[Batch], step: int) -> Tensor:
        _update_average(self.keys, self.model, MOMENTUM)
        logits, answers, keys = self._contrast(batches[0])
        all_keys = keys.new_zeros(batches[0].total, keys.shape[1])
        all_keys[distributed.rank() :: distributed.world_size()] = keys
        self.queue = torch.cat([distributed.global_sum(all_keys), self.queue])[: len(self.queue)]
        return global_mean(functional.cross_entropy(logits, answers, reduction="sum"), len(keys))

    def evaluate(self, batch: Batch) -> Totals:
        logits, answers, _ = self._contrast(batch)
        return _classification_totals(logits, answers, batch.total)


def _classification_totals(logits: Tensor, answers: Tensor, samples: int) -> Totals:
    accuracy = (logits.argmax(1) == answers).float().mean()
    loss = functional.cross_entropy(logits, answers)
    return Totals(samples, float(accuracy) * samples, float(loss) * samples)
