"""The one training loop, for every model and method."""

import math
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec
import torch
from torch import Tensor, nn

from stcurate import progress
from stcurate.errors import StcurateError
from stcurate.networks.hardware import Hardware
from stcurate.training import checkpoints, distributed, metrics, optimisers
from stcurate.training.batches import Batch, BatchSource, OrderedBatches, TrainingBatches, load
from stcurate.training.config import TrainSettings
from stcurate.training.methods import Method
from stcurate.training.selection import Subset

MAX_GRADIENT_NORM = 5.0
LOG_EVERY = 50  # steps; reading a loss makes the host wait for the device
SAVE_SECONDS = 600  # at most this much work is lost to a kill
MIN_VALIDATIONS = 10  # in a run, however short
MIN_VALIDATION_BATCH = 32


class Learner:
    """A method with its optimiser: all that a step changes."""

    def __init__(self, method: Method, settings: TrainSettings, hardware: Hardware) -> None:
        self.settings, self.hardware = settings, hardware
        self.method = hardware.place(method)
        self.parallel_method = distributed.data_parallel(method, hardware)
        self.parameters = list(method.model.parameters())
        self.optimiser = optimisers.make(settings, self.parameters)
        self.scaler = torch.amp.GradScaler(hardware.device.type, enabled=hardware.dtype == torch.float16)

    def step(self, batches: list[Batch], step: int, rate: float) -> Tensor:
        """Take one step of the optimiser, and return its loss."""
        # Seeding each step gives a resumed run the same dropout.
        torch.manual_seed(hash((self.settings.seed, step, distributed.rank())) % 2**32)
        self.optimiser.param_groups[0]["lr"] = rate
        with self.hardware.autocast():
            loss: Tensor = self.parallel_method(batches, step)
        self.scaler.scale(loss).backward()  # type: ignore[no-untyped-call]
        self.scaler.unscale_(self.optimiser)
        foreach = None if self.hardware.device.type == "mps" else True
        nn.utils.clip_grad_norm_(self.parameters, MAX_GRADIENT_NORM, foreach=foreach)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.optimiser.zero_grad()
        return loss.detach()

    @torch.no_grad()
    def validate(self, sets: Sequence[Subset]) -> tuple[float, float]:
        """Return the accuracy and the loss over all the sets, pooled."""
        rank, processes = distributed.rank(), distributed.world_size()
        size = max(self.settings.batch // processes, MIN_VALIDATION_BATCH)
        ordered = OrderedBatches(sets, self.method.held_out, size)
        totals = torch.zeros(2)
        self.method.eval()
        with self.hardware.autocast():
            for (batch,) in load(ordered, range(rank, len(ordered), processes), self.hardware):
                totals += torch.tensor(self.method.evaluate(batch))
        self.method.train()
        right, loss = distributed.global_sum(totals.to(self.hardware.device)).tolist()
        samples = sum(map(len, sets))
        return right / samples, loss / samples

    def state(self) -> dict[str, Tensor]:
        """Return all that resuming needs, as named tensors."""
        state = dict(self.method.state_dict())
        for number, entries in self.optimiser.state_dict()["state"].items():
            state |= {f"optimiser.{number}.{name}": tensor for name, tensor in entries.items()}
        scaler = self.scaler.state_dict()
        return state | {f"scaler.{name}": torch.tensor(value) for name, value in scaler.items()}

    def restore(self, state: dict[str, Tensor]) -> None:
        """Take up the tensors that `state` returned."""
        self.method.load_state_dict({name: state[name] for name in self.method.state_dict()})
        optimiser, scaler = self.optimiser.state_dict(), {}
        for name, tensor in state.items():
            if name.startswith("optimiser."):
                _, number, entry = name.split(".")
                parameter = self.parameters[int(number)]
                if tensor.shape == parameter.shape:
                    # Fused optimisers walk memory, so their state must be laid out as its parameter is.
                    tensor = torch.empty_like(parameter).copy_(tensor)
                optimiser["state"].setdefault(int(number), {})[entry] = tensor
            elif name.startswith("scaler."):
                scaler[name.removeprefix("scaler.")] = tensor.item()
        self.optimiser.load_state_dict(optimiser)
        if scaler:
            self.scaler.load_state_dict(scaler)


class _Recorder:
    """Keeps a stage's log and checkpoints. Only the main process writes them."""

    def __init__(self, learner: Learner, folder: Path, about: checkpoints.About) -> None:
        self.learner, self.folder, self.about = learner, folder, msgspec.structs.replace(about)
        self.writes = distributed.rank() == 0
        self.rows = metrics.read(folder, until=about.step)
        distributed.barrier()  # every process has read the log before it is rewritten
        if self.writes:
            metrics.rewrite(folder, self.rows)
        self.validation_losses = [row.val_loss for row in self.rows if row.val_loss is not None]
        self.saved_at = time.monotonic()
        self._start_row()

    def _start_row(self) -> None:
        self.losses: list[Tensor] = []
        self.images = self.unreadable = 0
        self.row_started_at = time.monotonic()

    def count(self, loss: Tensor, batches: Sequence[Batch]) -> None:
        """Add a step to the log's next row."""
        self.losses.append(loss)
        self.images += sum(batch.total for batch in batches)
        self.unreadable += sum(len(batch.unreadable) for batch in batches)

    def log(self, step: int, rate: float, val: Sequence[Subset] | None) -> None:
        """Finish a row, after validating on `val` if it is given. Save a checkpoint when one is due."""
        row = self._row(step, rate)
        self.rows.append(row)
        self.about.step = step
        if val is not None:
            self._validate(row, val)
        if self.writes:
            metrics.append(self.folder, row)
            if val is not None or time.monotonic() - self.saved_at > SAVE_SECONDS:
                metrics.draw(self.folder, self.rows)
                checkpoints.write(self.folder / checkpoints.LAST, self.learner.state(), self.about)
                self.saved_at = time.monotonic()
        self._start_row()

    def _row(self, step: int, rate: float) -> metrics.LogRow:
        loss = torch.stack(self.losses).mean().item()
        if not math.isfinite(loss):
            raise StcurateError(
                f"The loss is {loss} by step {step:,}. Lower rate, or add --precision float32."
            )
        speed = self.images / (time.monotonic() - self.row_started_at)
        device = self.learner.hardware.device
        unreadable = int(distributed.global_sum(torch.tensor(self.unreadable, device=device)))
        if unreadable and not any(row.unreadable for row in self.rows):
            progress.say("Some images cannot be decoded. Their neighbours stand in; the metrics count them.")
        return metrics.LogRow(step, loss, rate, round(speed, 1), unreadable)

    def _validate(self, row: metrics.LogRow, val: Sequence[Subset]) -> None:
        accuracy, loss = self.learner.validate(val)
        row.val_accuracy, row.val_loss = accuracy, loss
        self.validation_losses.append(loss)
        progress.say(f"{self.about.stage}: step {row.step:,}, loss {row.loss:.3f}, validation {accuracy:.1%}")
        if self.about.accuracy is None or accuracy > self.about.accuracy:  # the earliest wins a tie
            self.about.accuracy = accuracy
            if self.writes:
                weights = self.learner.method.model.state_dict(prefix="model.")
                checkpoints.write(self.folder / checkpoints.BEST, weights, self.about)


def fit(
    learner: Learner,
    sources: Sequence[BatchSource],
    val: Sequence[Subset],
    steps: int,
    folder: Path,
    about: checkpoints.About,
) -> checkpoints.About:
    """Train from the last checkpoint in `folder`, if any, to `steps`. Return what the last one says."""
    if (folder / checkpoints.LAST).exists():
        state, about = checkpoints.read(folder / checkpoints.LAST)
        learner.restore(state)
        del state
        progress.say(f"{about.stage}: {about.step:,} of {steps:,} steps are already done.")
    recorder = _Recorder(learner, folder, about)
    validate_every = min(learner.settings.validate_every, math.ceil(steps / MIN_VALIDATIONS))
    remaining = range(about.step, steps)
    loader = load(TrainingBatches(sources), remaining, learner.hardware)
    with progress.bar(about.stage, len(remaining), "steps") as advance:
        for step, batches in zip(remaining, loader, strict=True):
            rate = optimisers.rate(learner.settings, step, steps, recorder.validation_losses)
            recorder.count(learner.step(batches, step, rate), batches)
            advance(1)
            done = step + 1
            if done % validate_every == 0 or done == steps:
                recorder.log(done, rate, val)
            elif done % LOG_EVERY == 0:
                recorder.log(done, rate, None)
    distributed.barrier()
    return recorder.about
