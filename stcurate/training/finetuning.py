"""How the pretrained recogniser learns new data: the loss, the choice of a checkpoint, and centred steps."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, cast

import torch
from msgspec.structs import replace
from torch import Tensor

from stcurate.networks.hardware import Hardware
from stcurate.training.batches import Batch
from stcurate.training.checkpoints import About
from stcurate.training.config import TrainSettings
from stcurate.training.distributed import global_mean
from stcurate.training.learner import Learner
from stcurate.training.methods import Scores, Supervised
from stcurate.training.models import Recogniser
from stcurate.training.models.ppocr import Pointwise, PpOcr
from stcurate.training.strip_batches import LabelledStrip, StripBatches, of_equal_width

CLASSES_RATE_SCALE = 5  # the output layer learns faster, since it may have characters that are new to it
MIN_TEACHER_CONFIDENCE = 0.5  # in the least certain frame, for a reading to become a pseudo-label
CENTRING_COLUMNS = 4000  # of the crops from which each layer's mean input is estimated


class FineTuning(Supervised):
    """Learns from labels and, given a teacher, from its confident readings of unlabeled crops.

    `start` describes the model that the stage starts from. Only a checkpoint that beats it is kept.
    """

    model: PpOcr

    def __init__(
        self,
        model: PpOcr,
        settings: TrainSettings,
        start: About | None = None,
        teacher: Recogniser | None = None,
    ) -> None:
        super().__init__(model, replace(settings, augment="none"))  # `StripBatches` does the augmenting
        self.start = start
        self.teacher = teacher.requires_grad_(False) if teacher else None

    def forward(self, batches: list[Batch], step: int) -> Tensor:
        loss = super().forward(batches, step)
        return loss + self._pseudo_label_loss(self.teacher, batches[1]) if self.teacher else loss

    def _pseudo_label_loss(self, teacher: Recogniser, unlabeled: Batch) -> Tensor:
        """The teacher reads the plain crops, and the student must read the same in the jittered ones."""
        jittered, plain = unlabeled.images
        confidences, tokens = teacher(plain).float().softmax(2).max(2)
        readings = [teacher.alphabet.decode(row) for row in tokens.tolist()]
        targets = self.model.targets(readings, plain.device)
        losses, lengths = self.model.ctc_losses(self.model(jittered), targets)
        trusted = (confidences.amin(1) >= MIN_TEACHER_CONFIDENCE) & (lengths > 0)
        return global_mean((losses * trusted).sum(), lengths.sum().clamp(min=1))

    def is_better(self, scores: Scores, best: About) -> bool:
        """Go by character errors, since few long lines are wholly right. The latest wins a tie."""
        if not self._beats_start(scores):
            return False
        if best.character_errors is None or scores.character_errors is None:
            return True
        return (scores.character_errors, -scores.accuracy) <= (best.character_errors, -(best.accuracy or 0))

    def is_better_blend(self, scores: Scores, best: About, best_loss: float, characters: int) -> bool:
        """Tell whether a blend beats the best checkpoint, on validation labels of so many characters.

        On a small validation set the two counts of errors often differ by chance. The loss then decides.
        """
        if not self._beats_start(scores):
            return False
        errors = characters * (scores.character_errors or 0)
        best_errors = characters * (best.character_errors or 0)
        if abs(errors - best_errors) > math.sqrt(errors + best_errors):
            return errors < best_errors
        return scores.loss < best_loss

    def _beats_start(self, scores: Scores) -> bool:
        """Require a gain in one score and no loss in the other. A tie is no gain, and tuning forgets."""
        if self.start is None:
            return True
        fewer_errors = (self.start.character_errors or 0) - (scores.character_errors or 0)
        more_right = scores.accuracy - (self.start.accuracy or 0)
        return min(fewer_errors, more_right) >= 0 and max(fewer_errors, more_right) > 0

    def parameter_groups(self) -> list[dict[str, Any]]:
        *body, class_weights, class_biases = self.model.parameters()
        return [{"params": body}, {"params": [class_weights, class_biases], "scale": CLASSES_RATE_SCALE}]


def make_learner(method: FineTuning, source: StripBatches, settings: TrainSettings, on: Hardware) -> Learner:
    """Return a learner whose optimiser takes centred steps, for data like that of `source`."""
    learner = Learner(method, settings, on)
    examples = source.survey[: math.ceil(CENTRING_COLUMNS / source.mean_width)]
    centring = _Centring(_mean_inputs(method.model, examples, on.device))
    learner.optimiser.register_step_pre_hook(centring.before_step)
    learner.optimiser.register_step_post_hook(centring.after_step)
    return learner


class _Centring:
    """Makes the optimiser step as if each pointwise layer's input had its mean subtracted.

    The pretrained file has no batch normalisation left. Without it, inputs have large means, and a step in a
    layer's weights mostly shifts all its outputs at once. That forces a low learning rate. So the optimiser
    is shown the layer as W(x - mean) + c, while the model keeps the plain form Wx + b, with b = c - W·mean.
    """

    def __init__(self, means: dict[Pointwise, Tensor]) -> None:
        self.means = means

    @torch.no_grad()
    def before_step(self, *_: object) -> None:
        for layer, mean in self.means.items():
            weight, bias = layer.parameters()
            cast(Tensor, weight.grad).flatten(1).addr_(cast(Tensor, bias.grad), mean, alpha=-1)
            bias.addmv_(weight.flatten(1), mean)

    @torch.no_grad()
    def after_step(self, *_: object) -> None:
        for layer, mean in self.means.items():
            weight, bias = layer.parameters()
            bias.addmv_(weight.flatten(1), mean, alpha=-1)


@torch.no_grad()
def _mean_inputs(
    model: PpOcr, examples: Sequence[LabelledStrip], device: torch.device
) -> dict[Pointwise, Tensor]:
    """Return the mean of each input channel, for each pointwise layer that is trained."""
    seen: dict[Pointwise, list[Tensor]] = defaultdict(list)

    def note(layer: Pointwise, inputs: tuple[Tensor]) -> None:
        seen[layer].append(inputs[0].mean((2, 3)))

    layers = [layer for layer in model.modules() if isinstance(layer, Pointwise)]
    hooks = [layer.register_forward_pre_hook(note) for layer in layers if layer.weight.requires_grad]
    for _, pixels in of_equal_width(examples):
        model.encode(pixels.to(device))
    for hook in hooks:
        hook.remove()
    return {layer: torch.cat(means).mean(0) for layer, means in seen.items()}
