"""Where and how precisely the work runs, and the little that several processes must share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn

from stcurate.errors import StcurateError, unknown

M = TypeVar("M", bound=nn.Module)
_PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype
    workers: int  # loader processes

    def __str__(self) -> str:
        processes = f", {world()} processes" if world() > 1 else ""
        return f"{self.device}, {str(self.dtype).removeprefix('torch.')}{processes}"

    def autocast(self) -> torch.autocast:
        mixed = self.dtype != torch.float32
        return torch.autocast(self.device.type, self.dtype if mixed else None, enabled=mixed)

    def placed(self, module: M) -> M:
        placed: M = module.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return placed


def choose(device: str = "auto", precision: str = "auto", workers: int | None = None) -> Hardware:
    chosen = _device(device.lower())
    if precision != "auto" and precision not in _PRECISIONS:
        raise unknown("precision", precision, ["auto", *_PRECISIONS])
    if workers is None:  # a model on the CPU is so much slower than its loader that it needs none
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        workers = (
            0 if chosen.type == "cpu" else min(12, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)) - 1)
        )
    return Hardware(chosen, _PRECISIONS.get(precision) or _fastest(chosen), max(workers, 0))


def gpu_counts() -> dict[str, int]:
    """By kind. CUDA's count alone also takes in GPUs whose driver is too old for this torch."""
    cuda = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return {"cuda": cuda, "mps": int(torch.backends.mps.is_available())}


def _launched() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1


def _device(name: str) -> torch.device:
    present = gpu_counts() | {"cpu": 1}
    kind, _, number = name.partition(":")
    if _launched():  # no backend of torch.distributed takes MPS tensors, and NCCL wants a GPU for each
        present["mps"] = 0
        if kind == "mps" or (number and int(os.environ.get("LOCAL_WORLD_SIZE", 1)) > 1):
            raise StcurateError(f"Several processes cannot share the device {name}. Leave out --device.")
    if kind == "auto":
        kind = next(kind for kind, count in present.items() if count)
    if kind not in present or not (number or "0").isdecimal():
        raise unknown("device", name, ["auto", *present])
    index = int(number or os.environ.get("LOCAL_RANK", "0")) if kind == "cuda" else 0
    if index >= present[kind]:
        raise StcurateError(
            f"No device {kind}:{index}: torch {torch.__version__} sees {present[kind]}. Use --device cpu."
        )
    if kind != "cuda":
        return torch.device(kind)
    torch.cuda.set_device(index)
    return torch.device(kind, index)


def _fastest(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        major, _ = torch.cuda.get_device_capability(device)
        return torch.bfloat16 if major >= 8 else torch.float16 if major == 7 else torch.float32
    return torch.bfloat16 if is_bfloat16_cpu(device) else torch.float32


def is_bfloat16_cpu(device: torch.device) -> bool:
    return device.type == "cpu" and any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))


def sent(tensor: Tensor, device: torch.device) -> Tensor:
    """Torch promises only for CUDA that a copy which does not block is safe without synchronising."""
    return tensor.to(device, non_blocking=device.type == "cuda")


@contextmanager
def joined(hardware: Hardware) -> Iterator[None]:
    """Join the other processes that torchrun started, if it did."""
    ours = _launched() and not distributed.is_initialized()
    if ours:
        nccl = hardware.device.type == "cuda" and distributed.is_nccl_available()  # not on Windows
        distributed.init_process_group("nccl" if nccl else "gloo")
    tuned, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        yield
    except torch.OutOfMemoryError:
        raise StcurateError(
            f"{hardware.device} is out of memory. Lower batch, or share it with torchrun."
        ) from None
    finally:
        torch.backends.cudnn.benchmark = tuned
        if ours:
            distributed.destroy_process_group()


def world() -> int:
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if world() > 1 else 0


def is_first_process() -> bool:
    """Also before the processes have joined, and after they have parted."""
    return os.environ.get("RANK", "0") == "0"


def wait_for_all() -> None:
    if world() > 1:
        distributed.barrier()


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: Tensor) -> Tensor:
        total = tensor.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _Sum.forward(context, gradient)


def summed(tensor: Tensor) -> Tensor:
    """The sum over all processes, with gradients."""
    total: Tensor = _Sum.apply(tensor) if world() > 1 else tensor  # type: ignore[no-untyped-call]
    return total


def pooled_mean(total: Tensor, count: Tensor | int) -> Tensor:
    """The mean over the whole batch, however unevenly its terms are spread over the processes."""
    return summed(total) / summed(torch.zeros_like(total) + count).clamp(min=1)


class _SharedNorm(nn.BatchNorm2d):
    """Batch norm over all processes. Torch's own needs a GPU."""

    def forward(self, maps: Tensor) -> Tensor:
        if not self.training:
            return super().forward(maps)
        assert self.running_mean is not None
        assert self.running_var is not None
        count = summed(torch.tensor(maps.numel() // maps.shape[1]))
        mean = summed(maps.float().sum((0, 2, 3))) / count
        centred = maps - mean[:, None, None]
        variance = summed(centred.square().sum((0, 2, 3))) / count
        self.running_mean.lerp_(mean.detach(), self.momentum or 0)
        self.running_var.lerp_(variance.detach() * count / (count - 1), self.momentum or 0)
        gain = self.weight * (variance + self.eps).rsqrt()
        return (centred * gain[:, None, None] + self.bias[:, None, None]).to(maps.dtype)


def shared(module: nn.Module, hardware: Hardware) -> nn.Module:
    """`module` as several processes train it: on one batch, with its statistics and gradients pooled."""
    if world() == 1:
        return module
    if hardware.device.type == "cuda":
        nn.SyncBatchNorm.convert_sync_batchnorm(module)  # type: ignore[no-untyped-call]
    for layer in module.modules():
        if type(layer) is nn.BatchNorm2d:
            layer.__class__ = _SharedNorm
    return nn.parallel.DistributedDataParallel(
        module, forward_sync_buffers=False, gradient_as_bucket_view=True
    )
