"""A method with its optimiser: one step, one validation, and the state that resuming needs."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from stcurate.networks.hardware import Hardware
from stcurate.training import cpu_layers, distributed, optimisers
from stcurate.training.batches import Batch
from stcurate.training.config import TrainSettings
from stcurate.training.methods import Method, Scores, Totals

MAX_GRADIENT_NORM = 5.0


class Learner:
    """A method with its optimiser: all that a step changes."""

    def __init__(self, method: Method, settings: TrainSettings, hardware: Hardware) -> None:
        self.settings, self.hardware = settings, hardware
        if hardware.device.type == "cpu" and hardware.dtype == torch.float32:
            cpu_layers.speed_up(method)
        with hardware.out_of_memory_explained("Lower scale, or free the device."):
            self.method = hardware.place(method)
            self.parallel_method = distributed.data_parallel(
                method, hardware, sync_batch_norm=settings.sync_batch_norm
            )
        groups = [
            group | {"params": [parameter for parameter in group["params"] if parameter.requires_grad]}
            for group in method.parameter_groups()
        ]
        self.parameters = [parameter for group in groups for parameter in group["params"]]
        self.optimiser = optimisers.make(settings, groups)
        self.scaler = torch.amp.GradScaler(hardware.device.type, enabled=hardware.dtype == torch.float16)

    def step(self, batches: Sequence[Batch], step: int, rate: float) -> Tensor:
        """Take one step of the optimiser, and return its loss."""
        # Seeding each step gives a resumed run the same dropout.
        torch.manual_seed(hash((self.settings.seed, step, distributed.rank())) % 2**32)
        for group in self.optimiser.param_groups:
            group["lr"] = rate * group.get("scale", 1)
        batches = [batch.to(self.hardware.device) for batch in batches]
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
    def validate(self, batches: Iterable[Batch]) -> Scores:
        """Score the model on validation batches, pooled with those of the other processes."""
        sums = torch.zeros(len(Totals._fields))
        if not self.settings.sync_batch_norm:
            distributed.average_batch_norm(self.method)
        self.method.eval()
        for batch in batches:
            with self.hardware.autocast():
                sums += torch.tensor(self.method.evaluate(batch.to(self.hardware.device)))
        self.method.train()
        totals = Totals(*distributed.global_sum(sums.to(self.hardware.device)).tolist())
        character_errors = totals.edits / totals.characters if totals.characters else None
        return Scores(totals.right / totals.samples, totals.loss / totals.samples, character_errors)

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
