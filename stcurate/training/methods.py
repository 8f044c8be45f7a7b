"""The ways to learn. Each says what it makes of a crop and turns a step's batches into a loss."""

from copy import deepcopy
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from stcurate.training import distributed, scoring
from stcurate.training.augment import Augmented, Contrasting, Turns
from stcurate.training.batches import Batch, Views
from stcurate.training.config import TrainSettings
from stcurate.training.distributed import global_mean
from stcurate.training.models.base import Recogniser, as_input

MOMENTUM = 0.999  # of Mean Teacher's teacher and MoCo's key encoder
TEMPERATURE = 0.07


class Method(nn.Module):
    model: nn.Module  # what is trained, validated and kept
    labelled: Views | None = None
    unlabeled: Views | None = None
    held_out: Views

    def forward(self, parts: list[Batch], step: int) -> Tensor:
        """The loss of the labelled part, the unlabeled one or both, in that order."""
        raise NotImplementedError

    def evaluate(self, part: Batch) -> tuple[float, float]:
        """The number right and the summed loss on a validation batch."""
        raise NotImplementedError


class Supervised(Method):
    model: Recogniser

    def __init__(self, model: Recogniser, settings: TrainSettings, copies: int = 1) -> None:
        super().__init__()
        self.model, self.protocol = model, settings.protocol or "exact"
        self.labelled = Views(model.shape, Augmented(model.shape, settings.augment, copies))
        self.held_out = Views(model.shape, Augmented(model.shape))

    def forward(self, parts: list[Batch], step: int) -> Tensor:
        images = parts[0].images[0]
        targets = self.model.targets(parts[0].labels, images.device)
        return global_mean(*self.model.loss(self.model(images, targets), targets))

    def evaluate(self, part: Batch) -> tuple[float, float]:
        encoded = self.model.encode(part.images[0])
        targets = self.model.targets(part.labels, encoded.device)
        total, count = self.model.loss(self.model.decode(encoded, targets), targets)
        texts = map(self.model.alphabet.decode, self.model.decode(encoded, None).argmax(2).tolist())
        right = sum(scoring.is_right(a, b, self.protocol) for a, b in zip(part.labels, texts, strict=True))
        return right, float(total / count) * part.total


class PseudoLabel(Supervised):
    """A frozen teacher labels each unlabeled batch anew, from the same pixels that the student sees."""

    def __init__(self, model: Recogniser, settings: TrainSettings, teacher: Recogniser) -> None:
        super().__init__(model, settings)
        self.unlabeled, self.teacher = self.labelled, teacher.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        super().train(mode).teacher.eval()
        return self

    def forward(self, parts: list[Batch], step: int) -> Tensor:
        images, alphabet = parts[1].images[0], self.teacher.alphabet
        outputs = self.teacher(images).argmax(2).tolist()
        kept = [position for position, tokens in enumerate(outputs) if alphabet.is_clean(tokens)]
        loss = super().forward(parts, step)
        if distributed.global_sum(torch.tensor(len(kept), device=images.device)) == 0:
            return loss
        # A process whose share was all dropped must still join the others' batch norm; its loss counts nil.
        targets = self.model.targets([alphabet.decode(outputs[i]) for i in kept or [0]], images.device)
        total, count = self.model.loss(self.model(images[kept or [0]], targets), targets)
        return loss + global_mean(total * bool(kept), count * bool(kept))


@torch.no_grad()
def _follow(slow: nn.Module, fast: nn.Module, momentum: float) -> None:
    torch._foreach_lerp_(list(slow.parameters()), list(fast.parameters()), 1 - momentum)


class MeanTeacher(Supervised):
    """The student must agree with a moving average of itself, which sees another augmentation."""

    def __init__(self, model: Recogniser, settings: TrainSettings) -> None:
        super().__init__(model, settings, copies=2)
        self.unlabeled, self.teacher = self.labelled, deepcopy(model).requires_grad_(False)

    def forward(self, parts: list[Batch], step: int) -> Tensor:
        _follow(self.teacher, self.model, min(1 - 1 / (step + 1), MOMENTUM))
        labelled, unlabeled = parts[0].images, parts[1].images
        aims = torch.cat([self.teacher(labelled[1]), self.teacher(unlabeled[1])])
        targets = self.model.targets(parts[0].labels, aims.device)
        missing = self.model.alphabet.max_length + 1 - targets.shape[1]  # every step is compared
        targets = functional.pad(targets, (0, missing), value=self.model.alphabet.special["pad"])
        logits = self.model(labelled[0], targets)
        errors = torch.cat([logits, self.model(unlabeled[0])]).float().softmax(2) - aims.float().softmax(2)
        return global_mean(*self.model.loss(logits, targets)) + global_mean(
            errors.square().sum(), errors.numel()
        )


class _Pretext(nn.Module):
    """A recogniser's feature extractor alone, with a linear head."""

    def __init__(self, model: Recogniser, outputs: int) -> None:
        super().__init__()
        self.features, self.centred = model.features, model.CENTRED
        self.head = nn.Linear(model.channels, outputs)

    def forward(self, images: Tensor) -> Tensor:
        outputs: Tensor = self.head(self.features(as_input(images, self.centred)).mean((2, 3)))
        return outputs.float()


class RotNet(Method):
    """Tell which of four quarter turns an image has had."""

    def __init__(self, model: Recogniser) -> None:
        super().__init__()
        self.model = _Pretext(model, 4)
        self.unlabeled = self.held_out = Views(model.shape, Turns(model.shape))

    def _guess(self, part: Batch) -> tuple[Tensor, Tensor]:
        turns = torch.arange(4, device=part.images.device).repeat_interleave(len(part.labels))
        return self.model(part.images.flatten(0, 1)), turns

    def forward(self, parts: list[Batch], step: int) -> Tensor:
        logits, turns = self._guess(parts[0])
        return global_mean(functional.cross_entropy(logits, turns, reduction="sum"), len(turns))

    def evaluate(self, part: Batch) -> tuple[float, float]:
        return _classified(*self._guess(part), part.total)


class Moco(Method):
    """Tell an image's other view from a queue of earlier images, as a slowly moving encoder sees them."""

    queue: Tensor

    def __init__(self, model: Recogniser, settings: TrainSettings) -> None:
        super().__init__()
        self.model = _Pretext(model, 128)
        self.keys = deepcopy(self.model).requires_grad_(False)
        self.register_buffer("queue", functional.normalize(torch.randn(settings.moco_queue, 128)))
        self.unlabeled = self.held_out = Views(model.shape, Contrasting(model.shape))

    def _compare(self, part: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Logits whose first column is the right key, that answer, and the keys."""
        queries, keys = (
            functional.normalize(self.model(part.images[0])),
            functional.normalize(self.keys(part.images[1])),
        )
        logits = torch.cat([(queries * keys).sum(1, keepdim=True), (queries @ self.queue.T).float()], 1)
        return logits / TEMPERATURE, torch.zeros(len(keys), dtype=torch.long, device=keys.device), keys

    def forward(self, parts: list[Batch], step: int) -> Tensor:
        _follow(self.keys, self.model, MOMENTUM)
        logits, first, keys = self._compare(parts[0])
        everyones = keys.new_zeros(parts[0].total, keys.shape[1])
        everyones[distributed.rank() :: distributed.world_size()] = keys
        self.queue = torch.cat([distributed.global_sum(everyones), self.queue])[: len(self.queue)]
        return global_mean(functional.cross_entropy(logits, first, reduction="sum"), len(keys))

    def evaluate(self, part: Batch) -> tuple[float, float]:
        logits, first, _ = self._compare(part)
        return _classified(logits, first, part.total)


def _classified(logits: Tensor, answers: Tensor, samples: int) -> tuple[float, float]:
    accuracy = (logits.argmax(1) == answers).float().mean()
    return float(accuracy) * samples, float(functional.cross_entropy(logits, answers)) * samples
