"""The stages of `train --preset finetune`: score the untuned model, then try to beat it."""

import math
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import torch
from msgspec.structs import replace
from torch import Tensor

from stcurate import progress
from stcurate.errors import StcurateError
from stcurate.networks import strips
from stcurate.networks.hardware import Hardware
from stcurate.networks.weights import find_model
from stcurate.store import files
from stcurate.training import checkpoints, distributed, loop, metrics
from stcurate.training.alphabet import fits_ctc
from stcurate.training.batches import Batch
from stcurate.training.checkpoints import BEST, About
from stcurate.training.config import TrainSettings
from stcurate.training.finetuning import FineTuning, make_learner
from stcurate.training.learner import Learner
from stcurate.training.models import ppocr_weights
from stcurate.training.models.ppocr import PpOcr
from stcurate.training.selection import TrainingData
from stcurate.training.stages import Stage, time_budget
from stcurate.training.strip_batches import StripBatches, validation_batches

EPOCHS = 10  # of a run that is given neither steps nor minutes
MAX_EPOCHS = 20  # of a run with minutes; more would only learn a small set by heart
MIN_STEPS, MAX_STEPS = 500, 20_000  # unless the settings give steps or epochs; minutes lift the upper one
VALIDATIONS = 3  # more would cost time, and let a lucky early checkpoint win on a small validation set
VALIDATION_COLUMNS_A_MINUTE = 100_000
MAX_VALIDATION_COLUMNS = 1_000_000  # about 6,000 words, or 1,500 lines
TUNED_SHARE = 0.6  # of the blend of a stage's last weights and its first
SAVE_SECONDS = 0.5  # allowed for writing a stage's checkpoints


class FineTuningRun:
    """Each stage starts from the best checkpoint of the one before, and keeps it unless it does better."""

    def __init__(
        self, about: About, data: TrainingData, on: Hardware, out: Path, weights: Path | str | None
    ) -> None:
        settings = about.plan
        self.data, self.on, self.out = data, on, out
        self.labelled = StripBatches(data.train, settings)
        self.about = replace(about, plan=replace(settings, steps=self._steps(settings)))
        self.validation_seconds = 0.0
        # Weights that are missing or do not fit should stop the run before it claims its folder.
        self.untuned = None
        if not (out / "untuned" / BEST).exists():
            earlier_run = settings.init or settings.teacher
            if earlier_run:
                self.untuned = _tuned_weights(Path(earlier_run))
            else:
                self.untuned = ppocr_weights.read(find_model("rec", weights))
        self.teacher = _load_tuned(Path(settings.teacher)) if settings.teacher else None

        columns = min(VALIDATION_COLUMNS_A_MINUTE * (settings.minutes or math.inf), MAX_VALIDATION_COLUMNS)
        self.val, validated = validation_batches(data.val, int(columns))
        if validated < sum(map(len, data.val)):
            progress.say(f"Validating on {validated:,} of the samples, to leave the time for training.")
        self._warn_of_narrow_crops()

    def _steps(self, settings: TrainSettings) -> int:
        if settings.steps:
            return settings.steps
        epoch = sum(map(len, self.data.train)) / (self.labelled.size * distributed.world_size())
        if settings.epochs:
            return math.ceil(settings.epochs * epoch)
        if settings.minutes:
            return max(round(MAX_EPOCHS * epoch), MIN_STEPS)
        return min(max(round(EPOCHS * epoch), MIN_STEPS), MAX_STEPS)

    def _warn_of_narrow_crops(self) -> None:
        survey = self.labelled.survey
        narrow = [s for s in survey if not fits_ctc(s.label, s.pixels.shape[1] // strips.STRIDE)]
        if narrow:
            progress.say(
                f"{len(narrow)} of {len(survey)} sampled crops are too narrow for their labels, as with "
                f"{narrow[0].label[:40]!r}, and teach nothing. The model reads one horizontal line of text."
            )

    def stages(self, deadline: float | None) -> list[Stage]:
        with self.on.tuned_for_training(fixed_shapes=False):
            done = [self._score_untuned()]
        teacher = self.teacher
        if self.about.plan.method == "pseudo-label" and not teacher:
            done.append(self._tune("teacher", done[-1], None, deadline, stages_left=2))
            teacher = _load_tuned(done[-1].checkpoint)
        return [*done, self._tune("final", done[-1], teacher, deadline, stages_left=1)]

    def _score_untuned(self) -> Stage:
        """Validate the starting model with all its characters, as `eval` would, and save it."""
        folder = self.out / "untuned"
        if self.untuned is None:
            return Stage.ended(checkpoints.read(folder)[1], folder)
        settings = replace(self.about.plan, lowercase=False)
        model = ppocr_weights.make_model(self.untuned, settings, self.untuned.characters)
        started = time.monotonic()
        with progress.bar("untuned", len(self.val), "batches", prompt=True) as advance:
            batches = _reporting(self.val, advance)
            scores = Learner(FineTuning(model, settings), settings, self.on).validate(batches)
        self.validation_seconds = time.monotonic() - started
        progress.say(f"untuned: validation {scores}")
        about = replace(
            self.about,
            plan=settings,
            characters=model.alphabet.characters,
            stage="untuned",
            accuracy=scores.accuracy,
            character_errors=scores.character_errors,
        )
        if distributed.rank() == 0:
            folder.mkdir(exist_ok=True)
            checkpoints.write(folder / BEST, model.state_dict(prefix="model."), about)
        distributed.barrier()
        return Stage.ended(about, folder)

    def _tune(
        self, name: str, previous: Stage, teacher: PpOcr | None, deadline: float | None, stages_left: int
    ) -> Stage:
        settings = self.about.plan
        assert settings.steps
        folder = self.out if name == "final" else self.out / name
        if distributed.rank() == 0 and not (folder / BEST).exists():
            folder.mkdir(exist_ok=True)
            files.write_bytes(folder / BEST, previous.checkpoint.read_bytes())
        weights = _tuned_weights(previous.checkpoint)
        model = ppocr_weights.make_model(weights, settings, self.about.characters)
        start = replace(
            self.about, stage=name, accuracy=previous.accuracy, character_errors=previous.character_errors
        )
        first_weights = [parameter.detach().clone() for parameter in model.parameters()]
        method = FineTuning(model, settings, start, teacher)
        learner = make_learner(method, self.labelled, settings, self.on)
        sources = [self.labelled]
        if teacher:
            sources.append(StripBatches(self.data.unlabeled, settings, plain_view=True))
        validation_seconds = self.validation_seconds + SAVE_SECONDS
        before_blending = None if deadline is None else deadline - stages_left * validation_seconds
        budget = time_budget(before_blending, stages_left, validation_seconds)
        last = loop.fit(learner, sources, self.val, settings.steps, folder, start, budget, VALIDATIONS)
        return Stage.ended(self._try_blend(learner, method, first_weights, last, folder), folder)

    @torch.no_grad()
    def _try_blend(
        self, learner: Learner, method: FineTuning, first_weights: list[Tensor], last: About, folder: Path
    ) -> About:
        """Move the last weights part of the way back to the first, and keep them if that is better.

        A model that has learnt a small set by heart has forgotten some of what it could read before.
        """
        for parameter, first in zip(method.model.parameters(), first_weights, strict=True):
            parameter.lerp_(first.to(parameter.device), 1 - TUNED_SHARE)
        scores = learner.validate(self.val)
        progress.say(f"{last.stage}: blended with its starting weights, validation {scores}")
        losses = [row.val_loss for row in metrics.read(folder, last.step) if row.val_loss is not None]
        counted = torch.tensor(sum(len(label) for batch in self.val for label in batch.labels))
        characters = int(distributed.global_sum(counted.to(self.on.device)))
        if not method.is_better_blend(scores, last, min(losses, default=math.inf), characters):
            return last
        blend = replace(last, accuracy=scores.accuracy, character_errors=scores.character_errors)
        if distributed.rank() == 0:
            checkpoints.write(folder / BEST, method.model.state_dict(prefix="model."), blend)
        distributed.barrier()
        return blend


def _reporting(batches: Iterable[Batch], advance: progress.Advance) -> Iterator[Batch]:
    for batch in batches:
        yield batch
        advance(1)


def _tuned_weights(checkpoint: Path) -> ppocr_weights.StartingWeights:
    model = _load_tuned(checkpoint)
    return ppocr_weights.StartingWeights(checkpoint, list(model.parameters()), model.alphabet.characters)


def _load_tuned(path: Path) -> PpOcr:
    model, about = checkpoints.load_model(path)
    if not isinstance(model, PpOcr):
        raise StcurateError(f"{path}: holds a {about.plan.model}. Name a run of --preset finetune.")
    return model
