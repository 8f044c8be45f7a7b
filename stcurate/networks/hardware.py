"""The choice of a device, a precision and a number of loader processes."""

import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor, nn

from stcurate import progress
from stcurate.errors import StcurateError, unknown
from stcurate.networks.allocator import freed_memory_kept

M = TypeVar("M", bound=nn.Module)

MAX_LOADER_WORKERS = 12
_PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
# CUDA's compute capabilities from which each half precision is quicker than float32.
_VOLTA, _AMPERE = 7, 8
_CPU_KERNELS = 4096  # that oneDNN keeps. It compiles one for each layer and shape
# Only CUDA's allocator has an exception class. MPS, the driver, cuBLAS, cuDNN and the CPU only have messages.
_OUT_OF_MEMORY = re.compile("out of memory|_ALLOC_FAILED|_ALLOCATION_FAILED|DefaultCPUAllocator")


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

    def autocast(self) -> AbstractContextManager[object]:
        """Run in this precision the operations that can bear it."""
        if self.dtype == torch.float32:
            return full_precision(self.device)
        return torch.autocast(self.device.type, self.dtype)

    def place(self, module: M) -> M:
        """Move a module to the device, in the memory layout that is quickest there."""
        placed: M = module.to(self.device, memory_format=memory_format(self.device))  # type: ignore[call-overload]
        return placed

    @contextmanager
    def tuned_for_training(self, *, fixed_shapes: bool = True) -> Iterator[None]:
        """Set up the device for many like steps. cuDNN's search for kernels pays only for fixed shapes."""
        for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
            os.environ.setdefault(cache, str(_CPU_KERNELS))
        was_searching = torch.backends.cudnn.benchmark
        torch.backends.cudnn.benchmark = fixed_shapes
        try:
            with freed_memory_kept() if self.device.type == "cpu" else nullcontext():
                yield
        finally:
            torch.backends.cudnn.benchmark = was_searching

    @contextmanager
    def out_of_memory_explained(self, remedy: str) -> Iterator[None]:
        """Turn the device's running out of memory into an error that names a remedy."""
        try:
            yield
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise StcurateError(f"{self.device} is out of memory. {remedy}") from None
            raise


def is_out_of_memory(error: RuntimeError) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or bool(_OUT_OF_MEMORY.search(str(error)))


def full_precision(device: torch.device) -> AbstractContextManager[object]:
    """Turn autocast off, on a device that has it."""
    if torch.amp.is_autocast_available(device.type):
        return torch.autocast(device.type, enabled=False)
    return nullcontext()


def memory_format(device: torch.device) -> torch.memory_format:
    """Return the layout for images and kernels on a device."""
    # On MPS before torch 2.14, channels-last makes batch norm's backward pass crash or give wrong gradients.
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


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
    """Count the GPUs of each kind. CUDA's count as none if this torch can run on none of them."""
    cuda = _cuda_count()
    if not any(map(_has_kernels, range(cuda))):
        cuda = 0
    return {"cuda": cuda, "mps": int(torch.backends.mps.is_available())}


def _cuda_count() -> int:
    # CUDA's count alone also takes in GPUs whose driver is too old for this torch.
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def _has_kernels(index: int) -> bool:
    """Tell whether this build of torch has code for a CUDA GPU."""
    builds = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    if not builds:  # a build for AMD's GPUs names them otherwise
        return True
    capability = torch.cuda.get_device_capability(index)
    # Machine code (sm) runs on later GPUs of its own generation. PTX (compute) runs on any later GPU.
    return any(
        (int(major), int(minor)) <= capability and (kind == "compute" or int(major) == capability[0])
        for kind, major, minor in builds
    )


def _without_kernels(index: int) -> str:
    major, minor = torch.cuda.get_device_capability(index)
    name = torch.cuda.get_device_name(index)
    wheel = "CUDA 12.6 (cu126)" if major < _AMPERE else "the latest CUDA"
    return (
        f"torch {torch.__version__} has no kernels for cuda:{index}, a {name} of "
        f"compute capability {major}.{minor}. Install torch's wheel for {wheel}."
    )


def launched_processes() -> int:
    """Return how many processes torchrun started on all machines, or 1 without it."""
    return int(os.environ.get("WORLD_SIZE", 1))


def local_processes() -> int:
    """Return how many processes torchrun started on this machine, or 1 without it."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def _choose_device(name: str) -> torch.device:
    kind, _, number = name.partition(":")
    if kind not in ("auto", "cuda", "mps", "cpu") or (number and not number.isdecimal()):
        # The nearest name to "gpu" is "cpu", so none is suggested.
        raise StcurateError(f"unknown device '{name}'. Choose from: auto, cpu, cuda, cuda:N, mps.")
    # No backend of torch.distributed takes MPS tensors, and NCCL wants a GPU for each process.
    if launched_processes() > 1 and (kind == "mps" or (number and local_processes() > 1)):
        raise StcurateError(f"Several processes cannot share the device {name}. Leave out --device.")
    if kind == "auto":
        kind = _best_kind()
    if kind == "cuda":
        return _cuda_device(number)
    if kind == "mps" and not torch.backends.mps.is_available():
        raise StcurateError(f"No device mps: torch {torch.__version__} sees none. Use --device cpu.")
    return torch.device(kind)


def _best_kind() -> str:
    counts = gpu_counts()
    if counts["cuda"]:
        return "cuda"
    if _cuda_count():
        progress.say(f"warning: running on the CPU, because {_without_kernels(0)}")
    return "mps" if counts["mps"] and launched_processes() == 1 else "cpu"


def _cuda_device(number: str) -> torch.device:
    """Take the numbered GPU, or else that of this process under torchrun, or else the first that works."""
    count = _cuda_count()
    first_usable = next(filter(_has_kernels, range(count)), 0)
    index = int(number or os.environ.get("LOCAL_RANK") or first_usable)
    if index >= count:
        raise StcurateError(
            f"No device cuda:{index}: torch {torch.__version__} sees {count}. Use --device cpu."
        )
    if not _has_kernels(index):
        raise StcurateError(_without_kernels(index))
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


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
    return min(MAX_LOADER_WORKERS, cores // local_processes() - 1)


def is_bfloat16_cpu(device: torch.device) -> bool:
    """Tell whether the device is a CPU with bfloat16 instructions."""
    if device.type != "cpu":
        return False
    if hasattr(torch.cpu, "get_capabilities"):
        capabilities = torch.cpu.get_capabilities()
        return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
    # Older versions of torch have only private calls for this.
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a tensor to a device, without making the host wait where that is safe."""
    # Torch promises only for CUDA that a copy which does not block needs no synchronising.
    return tensor.to(device, non_blocking=device.type == "cuda")
