"""What the processes that torchrun starts share: their group, sums, batch norm and gradients.

With one process, every function here leaves its argument as it is.
"""

import inspect
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from stcurate.networks.hardware import Hardware, launched_processes


@contextmanager
def process_group(hardware: Hardware) -> Iterator[None]:
    """Join the other processes that torchrun started, if it started any."""
    must_join = launched_processes() > 1 and not dist.is_initialized()
    if must_join:
        if hardware.device.type == "cuda" and dist.is_nccl_available():  # not on Windows
            dist.init_process_group("nccl", device_id=hardware.device)
        else:
            dist.init_process_group("gloo")
    yield
    # Not after an error: NCCL's teardown would wait for the others, while they wait for this process in
    # their next sum. It exits instead, and torchrun ends them.
    if must_join:
        dist.destroy_process_group()


def world_size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if world_size() > 1 else 0


def is_main_process() -> bool:
    """Tell whether this process has rank 0. Unlike `rank`, it also works outside `process_group`."""
    return os.environ.get("RANK", "0") == "0"


def barrier() -> None:
    """Wait until every process has come here."""
    if world_size() > 1:
        dist.barrier()


def from_main_process(tensor: Tensor) -> Tensor:
    """Overwrite a tensor with that of the main process, and return it."""
    if world_size() > 1:
        dist.broadcast(tensor, 0)
    return tensor


class _AllReduce(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: Tensor) -> Tensor:
        total = tensor.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _AllReduce.forward(context, gradient)


def global_sum(tensor: Tensor) -> Tensor:
    """Sum a tensor over all processes. Gradients flow through the sum."""
    if world_size() == 1:
        return tensor
    total: Tensor = _AllReduce.apply(tensor)  # type: ignore[no-untyped-call]
    return total


def global_mean(total: Tensor, count: Tensor | int) -> Tensor:
    """Return the mean over the whole batch, however unevenly its terms are spread over the processes."""
    return global_sum(total) / global_sum(torch.zeros_like(total) + count).clamp(min=1)


class _CpuSyncBatchNorm(nn.BatchNorm2d):
    """Batch norm over all processes on the CPU, where torch's SyncBatchNorm does not run."""

    def forward(self, maps: Tensor) -> Tensor:
        if not self.training:
            return super().forward(maps)
        assert self.running_mean is not None
        assert self.running_var is not None
        count = global_sum(torch.tensor(maps.numel() // maps.shape[1]))
        mean = global_sum(maps.float().sum((0, 2, 3))) / count
        centred = maps - mean[:, None, None]
        variance = global_sum(centred.square().sum((0, 2, 3))) / count
        self.running_mean.lerp_(mean.detach(), self.momentum or 0)
        self.running_var.lerp_(variance.detach() * count / (count - 1), self.momentum or 0)
        gain = self.weight * (variance + self.eps).rsqrt()
        return (centred * gain[:, None, None] + self.bias[:, None, None]).to(maps.dtype)


def data_parallel(module: nn.Module, hardware: Hardware, *, sync_batch_norm: bool) -> nn.Module:
    """Wrap a module so that all processes pool its gradients and, if asked, its batch-norm statistics."""
    if world_size() == 1:
        return module
    if sync_batch_norm:
        if hardware.device.type == "cuda":
            nn.SyncBatchNorm.convert_sync_batchnorm(module)  # type: ignore[no-untyped-call]
        for layer in module.modules():
            if type(layer) is nn.BatchNorm2d:
                layer.__class__ = _CpuSyncBatchNorm
    # No step is to copy the main process's buffers to the others. Torch has renamed that option.
    parallel = nn.parallel.DistributedDataParallel
    renamed = "forward_sync_buffers" in inspect.signature(parallel).parameters
    options: dict[str, Any] = {"forward_sync_buffers" if renamed else "broadcast_buffers": False}
    return parallel(module, gradient_as_bucket_view=True, **options)


def average_batch_norm(module: nn.Module) -> None:
    """Give every process the mean of all their running statistics, so that they hold the same model."""
    if world_size() == 1:
        return
    for name, statistics in module.named_buffers():
        if name.endswith(("running_mean", "running_var")):
            statistics.copy_(global_sum(statistics) / world_size())
