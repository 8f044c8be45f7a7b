"""Quicker forms of a model's layers for training on a CPU in float32. Weights and results stay the same."""

from collections.abc import Callable
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from stcurate.training import winograd

# From where Winograd's method saves more than its transforms cost.
MIN_CHANNELS = 64  # in and out, to use it down the rows
MIN_CHANNEL_PAIRS_ACROSS = 128 * 256  # in times out, to use it across them too
MIN_POSITIONS = 1024  # pixels or frames in the batch. With fewer, preparing the weights outweighs the saving


def speed_up(model: nn.Module) -> None:
    """Switch a model's layers to their quicker forms, in place."""
    for layer in model.modules():
        if type(layer) is nn.Linear:
            layer.__class__ = _QuickLinear
        elif type(layer) is nn.Conv2d and _is_plain_3x3(layer):
            layer.__class__ = _QuickConv
    for sequence in [layer for layer in model.modules() if isinstance(layer, nn.Sequential)]:
        for place, (conv, pool) in enumerate(pairwise(list(sequence))):
            if isinstance(conv, _QuickConv) and isinstance(pool, nn.MaxPool2d):
                conv.pool = pool.forward
                sequence[place + 1] = nn.Identity()


def _is_plain_3x3(conv: nn.Conv2d) -> bool:
    form = conv.kernel_size, conv.stride, conv.padding, conv.dilation, conv.groups, conv.padding_mode
    return form == ((3, 3), (1, 1), (1, 1), (1, 1), 1, "zeros")


class _QuickConv(nn.Conv2d):
    """Uses Winograd's method where it pays, and adds its bias after any max pooling, to fewer values."""

    pool: Callable[[Tensor], Tensor] | None = None

    def forward(self, maps: Tensor) -> Tensor:
        count, _, rows, columns = maps.shape
        channels = min(self.in_channels, self.out_channels)
        large = channels >= MIN_CHANNELS and count * rows * columns >= MIN_POSITIONS
        if large and rows >= min(winograd.TILES):
            across = self.in_channels * self.out_channels >= MIN_CHANNEL_PAIRS_ACROSS
            result = winograd.convolve(maps, self.weight, across=across)
        else:
            result = functional.conv2d(maps, self.weight, padding=1)
        if self.pool:
            result = self.pool(result)
        return result if self.bias is None else result.add_(self.bias[:, None, None])


class _QuickLinear(nn.Linear):
    def forward(self, values: Tensor) -> Tensor:
        rows = values.reshape(-1, self.in_features)
        if len(rows) < MIN_POSITIONS or min(self.in_features, self.out_features) < MIN_CHANNELS:
            return super().forward(values)
        result = winograd.multiply(rows.contiguous(), self.weight).view(*values.shape[:-1], -1)
        return result if self.bias is None else result + self.bias
