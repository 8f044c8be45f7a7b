"""The choice of a device, a precision and a number of loader processes."""

import os
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor, nn

from stcurate.errors import StcurateError, unknown

M = TypeVar("M", bound=nn.Module)

MAX_LOADER_WORKERS = 12
_PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
# CUDA's compute capabilities from which each half precision is quicker than float32.
_VOLTA, _AMPERE = 7, 8


@dataclass(frozen=True)
class Hardware:
    """Where a network runs, and how precisely."""

    device: torch.device
    dtype: torch.dtype
    workers: int  # loader processes

    def __str__(self) -> str:
        description = f"{self.device}, {str(self.dtype).removeprefix('torch.')}"
        if launched_processes() > 1:
            description += f", {launched_processes()} processes"
        return description

    def autocast(self) -> torch.autocast:
        mixed = self.dtype != torch.float32
        return torch.autocast(self.device.type, self.dtype if mixed else None, enabled=mixed)

    def place(self, module: M) -> M:
        """Move a module to the device, in the memory layout that is quickest there."""
        placed: M = module.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return placed


def choose(device: str = "auto", precision: str = "auto", workers: int | None = None) -> Hardware:
    """Resolve the options --device, --precision and --workers."""
    chosen = _choose_device(device.lower())
    if precision == "auto":
        dtype = _fastest_precision(chosen)
    elif precision in _PRECISIONS:
        dtype = _PRECISIONS[precision]
    else:
        raise unknown("precision", precision, ["auto", *_PRECISIONS])
    if workers is None:
        workers = _default_workers(chosen)
    return Hardware(chosen, dtype, max(workers, 0))


def gpu_counts() -> dict[str, int]:
    """Count the usable GPUs of each kind."""
    # CUDA's count alone also takes in GPUs whose driver is too old for this torch.
    cuda = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return {"cuda": cuda, "mps": int(torch.backends.mps.is_available())}


def launched_processes() -> int:
    """Return how many processes torchrun started on all machines, or 1 without it."""
    return int(os.environ.get("WORLD_SIZE", 1))


def _local_processes() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def _choose_device(name: str) -> torch.device:
    counts = gpu_counts() | {"cpu": 1}
    kind, _, number = name.partition(":")
    if launched_processes() > 1:
        # No backend of torch.distributed takes MPS tensors, and NCCL wants a GPU for each process.
        counts["mps"] = 0
        if kind == "mps" or (number and _local_processes() > 1):
            raise StcurateError(f"Several processes cannot share the device {name}. Leave out --device.")
    if kind == "auto":
        kind = next(kind for kind, count in counts.items() if count)
    if kind not in counts or (number and not number.isdecimal()):
        raise unknown("device", name, ["auto", *counts])
    index = int(number or os.environ.get("LOCAL_RANK", "0")) if kind == "cuda" else 0
    if index >= counts[kind]:
        raise StcurateError(
            f"No device {kind}:{index}: torch {torch.__version__} sees {counts[kind]}. Use --device cpu."
        )
    if kind != "cuda":
        return torch.device(kind)
    torch.cuda.set_device(index)
    return torch.device(kind, index)


def _fastest_precision(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        major, _ = torch.cuda.get_device_capability(device)
        if major >= _AMPERE:
            return torch.bfloat16
        return torch.float16 if major == _VOLTA else torch.float32
    return torch.bfloat16 if is_bfloat16_cpu(device) else torch.float32


def _default_workers(device: torch.device) -> int:
    if device.type == "cpu":  # a model there is so much slower than its loader that it needs none
        return 0
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(MAX_LOADER_WORKERS, cores // _local_processes() - 1)


def is_bfloat16_cpu(device: torch.device) -> bool:
    """Tell whether the device is a CPU with bfloat16 instructions."""
    if device.type != "cpu":
        return False
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a tensor to a device, without making the host wait where that is safe."""
    # Torch promises only for CUDA that a copy which does not block needs no synchronising.
    return tensor.to(device, non_blocking=device.type == "cuda")
