"""Finding GPUs. Torch takes a second to load, so it is asked only on a machine that may have one."""

import ctypes
import platform
from pathlib import Path

from stcurate.errors import StcurateError, needs_extra


def may_have_gpu() -> bool:
    """Tell whether this machine has Apple silicon, or a driver for NVIDIA's or AMD's GPUs."""
    system = platform.system()
    if system == "Darwin":
        return platform.machine() == "arm64"
    if Path("/dev/kfd").exists() or Path("/dev/dxg").exists():  # ROCm; any GPU under WSL
        return True
    try:
        ctypes.CDLL("nvcuda.dll" if system == "Windows" else "libcuda.so.1")
    except OSError:
        return False
    return True


def means_cpu(device: str) -> bool:
    """Tell whether a `device` setting is sure to mean the CPU here, without asking torch."""
    return device == "cpu" or (device == "auto" and not may_have_gpu())


def find_gpus(device: str) -> tuple[str, int]:
    """Return the kind of device that a `device` setting means on this machine, and its number of GPUs."""
    if means_cpu(device):
        return "cpu", 0
    with needs_extra("torch", "Looking for a GPU"):
        import torch

    from stcurate.networks.hardware import gpu_counts

    counts = gpu_counts()
    if device == "auto":
        device = next((kind for kind, count in counts.items() if count), "cpu")
    if counts.get(device) == 0:
        raise StcurateError(
            f"Device {device}: torch {torch.__version__} sees no {device} GPU. Use auto or cpu."
        )
    return device, counts.get(device, 0)
