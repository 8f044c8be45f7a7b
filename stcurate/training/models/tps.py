"""Thin-plate-spline rectification: 20 predicted points say how to straighten the text."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from stcurate.networks.hardware import full_precision, memory_format
from stcurate.training.models.base import conv_norm_relu

POINTS = 20


def _control_points(top: Tensor, bottom: Tensor) -> Tensor:
    """Return two rows of (x, y) points, evenly spaced across the image at the given heights."""
    x = torch.linspace(-1, 1, POINTS // 2, dtype=torch.float64)
    return torch.stack([torch.cat([x, x]), torch.cat([top, bottom]).double()], 1)


def _interpolation(height: int, width: int) -> Tensor:
    """Return the matrix, pixels × points, that turns predicted points into each pixel's sampling place."""
    fixed = _control_points(-torch.ones(POINTS // 2), torch.ones(POINTS // 2))

    def basis(places: Tensor, epsilon: float) -> Tensor:
        r = (places[:, None] - fixed).norm(dim=2)
        return torch.cat([torch.ones(len(places), 1), places, torch.xlogy(r**2, r + epsilon)], 1)

    at_fixed = basis(fixed, 0)
    system = torch.cat([at_fixed, functional.pad(at_fixed[:, :3].T, (3, 0))])
    y, x = ((2 * torch.arange(n, dtype=torch.float64) + 1 - n) / n for n in (height, width))
    return (basis(torch.cartesian_prod(y, x).flip(1), 1e-6) @ system.inverse()[:, :POINTS]).float()


class Tps(nn.Module):
    interpolation: Tensor

    def __init__(self, channels: int, height: int, width: int, scaled: Callable[[int], int]) -> None:
        super().__init__()
        a, b, c, d = map(scaled, (64, 128, 256, 512))
        self.size = height, width
        self.look = nn.Sequential(
            *conv_norm_relu(channels, a), nn.MaxPool2d(2),
            *conv_norm_relu(a, b), nn.MaxPool2d(2),
            *conv_norm_relu(b, c), nn.MaxPool2d(2),
            *conv_norm_relu(c, d), nn.AdaptiveAvgPool2d(1),
            nn.Flatten(), nn.Linear(d, c), nn.ReLU(True),
        )  # fmt: skip
        self.points = nn.Linear(c, 2 * POINTS)
        # The reference starts from a slanted band of half the height, not from the identity.
        start = _control_points(torch.linspace(0, -1, POINTS // 2), torch.linspace(1, 0, POINTS // 2))
        nn.init.zeros_(self.points.weight)
        self.points.bias = nn.Parameter(start.flatten().float())
        self.register_buffer("interpolation", _interpolation(height, width), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        seen = self.look(images)
        with full_precision(images.device):  # half precision cannot place a pixel
            grid = self.interpolation @ self.points(seen.float()).view(-1, POINTS, 2)
            # Clamping is border padding, which not every device has.
            grid = grid.clamp(-1, 1).view(-1, *self.size, 2)
            straight = functional.grid_sample(images, grid, align_corners=True)
        return straight.contiguous(memory_format=memory_format(images.device))
