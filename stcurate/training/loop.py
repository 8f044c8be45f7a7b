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
from stcurate.networks import hardware
from stcurate.training import batches, checkpoints, distributed, metrics, optimisers
from stcurate.training.batches import Batch, BatchSource
from stcurate.training.config import TrainSettings
from stcurate.training.methods import Method
from stcurate.training.selection import Subset

CLIP = 5.0
LOG_EVERY = 50  # steps; reading a loss makes the host wait for the device
SAVE_SECONDS = 600  # at most this much work is lost to a kill


class Learner:
    """A method with its optimiser: all that a step changes."""

    def __init__(self, method: Method, settings: TrainSettings, on: hardware.Hardware) -> None:
        self.method, self.settings, self.on = on.place(method), settings, on
        self.shared = distributed.data_parallel(method, on)
        self.parameters = list(method.model.parameters())
        self.optimiser = optimisers.make(settings, self.parameters)
        self.scaler = torch.amp.GradScaler(on.device.type, enabled=on.dtype == torch.float16)

    def step(self, parts: list[Batch], step: int, rate: float) -> Tensor:
        torch.manual_seed(hash((self.settings.seed, step, distributed.rank())) % 2**32)  # dropout, resumable
        self.optimiser.param_groups[0]["lr"] = rate
        with self.on.autocast():
            loss: Tensor = self.shared(parts, step)
        self.scaler.scale(loss).backward()  # type: ignore[no-untyped-call]
        self.scaler.unscale_(self.optimiser)
        nn.utils.clip_grad_norm_(
            self.parameters, CLIP, foreach=None if self.on.device.type == "mps" else True
        )
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.optimiser.zero_grad()
        return loss.detach()

    @torch.no_grad()
    def validate(self, sets: Sequence[Subset]) -> tuple[float, float]:
        """Accuracy and loss over all the sets, pooled."""
        chunks = batches.OrderedBatches(
            sets, self.method.held_out, max(self.settings.batch // distributed.world_size(), 32)
        )
        totals = torch.zeros(2)
        self.method.eval()
        with self.on.autocast():
            for (part,) in batches.load(
                chunks, range(distributed.rank(), len(chunks), distributed.world_size()), self.on
            ):
                totals += torch.tensor(self.method.evaluate(part))
        self.method.train()
        right, loss = distributed.global_sum(totals.to(self.on.device)).tolist()
        return right / sum(map(len, sets)), loss / sum(map(len, sets))

    def state(self) -> dict[str, Tensor]:
        state = dict(self.method.state_dict())
        for number, entries in self.optimiser.state_dict()["state"].items():
            state |= {f"optimiser.{number}.{name}": tensor for name, tensor in entries.items()}
        scaler = self.scaler.state_dict()
        return state | {f"scaler.{name}": torch.tensor(value) for name, value in scaler.items()}

    def restore(self, state: dict[str, Tensor]) -> None:
        self.method.load_state_dict({name: state[name] for name in self.method.state_dict()})
        saved = self.optimiser.state_dict()
        for name, tensor in state.items():
            if name.startswith("optimiser."):
                _, number, entry = name.split(".")
                like = self.parameters[int(number)]
                # Fused optimisers walk memory, so their state must be laid out as its parameter is.
                laid_out = torch.empty_like(like).copy_(tensor) if tensor.shape == like.shape else tensor
                saved["state"].setdefault(int(number), {})[entry] = laid_out
        self.optimiser.load_state_dict(saved)
        if scaler := {
            n.removeprefix("scaler."): t.item() for n, t in state.items() if n.startswith("scaler.")
        }:
            self.scaler.load_state_dict(scaler)


def fit(
    learner: Learner,
    feeds: Sequence[BatchSource],
    val: Sequence[Subset],
    steps: int,
    folder: Path,
    about: checkpoints.About,
) -> checkpoints.About:
    """Train from the last checkpoint in `folder`, if any, to `steps`. Returns what the last one says."""
    settings, leads = learner.settings, distributed.rank() == 0
    if (folder / checkpoints.LAST).exists():
        state, about = checkpoints.read(folder / checkpoints.LAST)
        learner.restore(state)
        del state
        progress.say(f"{about.stage}: {about.step:,} of {steps:,} steps are already done.")
    rows = metrics.read(folder, until=about.step)
    distributed.barrier()
    if leads:
        metrics.rewrite(folder, rows)
    validation_losses = [row.val_loss for row in rows if row.val_loss is not None]
    validate_every = min(settings.validate_every, math.ceil(steps / 10))
    losses: list[Tensor] = []
    unreadable, logged, saved = 0, time.monotonic(), time.monotonic()

    remaining = range(about.step, steps)
    with progress.bar(about.stage, len(remaining), "steps") as advance:
        for step, parts in enumerate(
            batches.load(batches.TrainingBatches(feeds), remaining, learner.on), about.step + 1
        ):
            rate = optimisers.rate(settings, step - 1, steps, validation_losses)
            losses.append(learner.step(parts, step - 1, rate))
            unreadable += sum(len(part.unreadable) for part in parts)
            advance(1)
            validates = step % validate_every == 0 or step == steps
            if not validates and step % LOG_EVERY:
                continue

            loss = torch.stack(losses).mean().item()
            if not math.isfinite(loss):
                raise StcurateError(
                    f"The loss is {loss} by step {step:,}. Lower rate, or add --precision float32."
                )
            speed = len(losses) * sum(feed.size for feed in feeds) / (time.monotonic() - logged)
            unreadable = int(distributed.global_sum(torch.tensor(unreadable, device=learner.on.device)))
            if unreadable and not any(row.unreadable for row in rows):
                progress.say(
                    "Some images cannot be decoded. Their neighbours stand in; the metrics count them."
                )
            rows.append(row := metrics.LogRow(step, loss, rate, round(speed, 1), unreadable))
            about = msgspec.structs.replace(about, step=step)
            if validates:
                row.val_accuracy, row.val_loss = learner.validate(val)
                validation_losses.append(row.val_loss)
                progress.say(
                    f"{about.stage}: step {step:,}, loss {loss:.3f}, validation {row.val_accuracy:.1%}"
                )
                if about.accuracy is None or row.val_accuracy > about.accuracy:  # the earliest wins a tie
                    about.accuracy = row.val_accuracy
                    if leads:
                        weights = learner.method.model.state_dict(prefix="model.")
                        checkpoints.write(folder / checkpoints.BEST, weights, about)
            if leads:
                metrics.append(folder, row)
                if validates or time.monotonic() - saved > SAVE_SECONDS:
                    metrics.draw(folder, rows)
                    checkpoints.write(folder / checkpoints.LAST, learner.state(), about)
                    saved = time.monotonic()
            losses, unreadable, logged = [], 0, time.monotonic()
    distributed.barrier()
    return about
