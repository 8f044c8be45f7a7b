"""The pretrained recogniser, PP-OCRv6 small, as a torch module that can be trained.

The layers are those of its ONNX file, in which batch normalisation is already folded into the convolutions.
They are declared in the order in which the file runs them: `ppocr_weights` relies on that.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from stcurate.networks import strips
from stcurate.networks.input_shape import Shape
from stcurate.training.alphabet import Alphabet
from stcurate.training.config import TrainSettings
from stcurate.training.models.base import CtcRecogniser, as_input

# For each block: its input and output channels, and whether it has a squeeze-and-excitation gate.
_BLOCKS = (
    *((96, 96, True), (96, 96, False), (96, 96, False)),
    *((96, 192, False), *3 * ((192, 192, True), (192, 192, False))),
    *((192, 384, False), (384, 384, True), (384, 384, False)),
)
_FRAME_CHANNELS = 120
_HEADS = 8


class Pointwise(nn.Conv2d):
    """A 1×1 convolution. These take most of a step's time."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 1)

    def forward(self, maps: Tensor) -> Tensor:
        # Dilation does not change what a 1×1 kernel computes. It makes torch choose oneDNN for a small
        # batch on one thread too, where its own kernel is half as fast.
        dilation = 2 if maps.is_cpu and not torch.onnx.is_in_onnx_export() else 1
        return functional.conv2d(maps, self.weight, self.bias, dilation=dilation)


class _Stem(nn.Module):
    """The first layers, which shrink the image to a quarter in each direction."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv2d(3, 48, 3, 2, 1)
        self.narrow = nn.Conv2d(48, 24, 2)
        self.widen = nn.Conv2d(24, 48, 2)
        self.merge = nn.Conv2d(96, 48, 3, 2, 1)
        self.last = Pointwise(48, 96)

    def forward(self, pixels: Tensor) -> Tensor:
        right_and_bottom = (0, 1, 0, 1)
        maps = functional.pad(self.first(pixels).relu_(), right_and_bottom)
        branch = self.widen(functional.pad(self.narrow(maps).relu_(), right_and_bottom)).relu_()
        rows = torch.maximum(maps[:, :, 1:], maps[:, :, :-1])  # 2×2 max pooling, far quicker than torch's
        pooled = torch.maximum(rows[..., 1:], rows[..., :-1])
        return torch.relu_(self.last(self.merge(torch.cat([pooled, branch], 1)).relu_()))


class _SqueezeExcitation(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.squeeze = nn.Linear(channels, channels // 4)
        self.excite = nn.Linear(channels // 4, channels)

    def forward(self, maps: Tensor) -> Tensor:
        gate = functional.hardsigmoid(self.excite(self.squeeze(maps.mean((2, 3))).relu()))
        return maps * gate[..., None, None]


class _SeparableBlock(nn.Module):
    """A depthwise convolution and two pointwise ones. A block that adds channels also halves the height."""

    def __init__(self, inputs: int, outputs: int, gated: bool) -> None:
        super().__init__()
        self.residual = inputs == outputs
        self.depthwise = nn.Conv2d(inputs, inputs, 3, (1 if self.residual else 2, 1), 1, groups=inputs)
        self.gate = _SqueezeExcitation(inputs) if gated else nn.Identity()
        self.expand = Pointwise(inputs, 2 * inputs)
        self.project = Pointwise(2 * inputs, outputs)

    def forward(self, maps: Tensor) -> Tensor:
        maps = self.gate(self.depthwise(maps))
        mixed: Tensor = self.project(functional.gelu(self.expand(maps)))
        return mixed.add_(maps) if self.residual else mixed


class _FrameAttention(nn.Module):
    """A transformer layer over the frames of a strip."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(size)
        self.queries_keys_values = nn.Linear(size, 3 * size)
        self.attention_output = nn.Linear(size, size)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(size), nn.Linear(size, 2 * size), nn.SiLU(), nn.Linear(2 * size, size)
        )

    def forward(self, frames: Tensor) -> Tensor:
        batch, length, size = frames.shape
        projected = self.queries_keys_values(self.attention_norm(frames))
        by_head = projected.reshape(batch, length, 3, _HEADS, size // _HEADS).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(*by_head.unbind(0))
        frames = frames + self.attention_output(attended.transpose(1, 2).reshape(batch, length, size))
        change: Tensor = self.feed_forward(frames)
        return torch.add(frames, change)


class PpOcr(CtcRecogniser):
    """A CTC recogniser of strips of any width, as `strips.to_strip` makes them. Class 0 is the blank."""

    SHAPE = Shape(strips.HEIGHT, 0, grey=False, bicubic=False)  # no width: each crop keeps its aspect
    CENTRED = True

    def __init__(self, settings: TrainSettings, alphabet: Alphabet) -> None:
        super().__init__(settings, alphabet)
        self.channels = _BLOCKS[-1][1]
        stem = _Stem().requires_grad_(False)  # training it would add a third to the cost of a step
        self.features = nn.Sequential(stem, *(_SeparableBlock(*block) for block in _BLOCKS))
        size = _FRAME_CHANNELS
        self.shortcut = Pointwise(self.channels, size)
        self.reduce = Pointwise(self.channels, size)
        self.neighbours = nn.Conv2d(size, size, (1, 7), padding=(0, 3), groups=size)
        self.context = nn.Sequential(_FrameAttention(size), _FrameAttention(size), nn.LayerNorm(size, 1e-6))
        self.classes = nn.Linear(size, len(alphabet))

    def _frames(self, pixels: Tensor) -> Tensor:
        columns = functional.avg_pool2d(self.features(pixels), (3, 2))
        shortcut = functional.silu(self.shortcut(columns))
        reduced = functional.silu(self.reduce(columns))
        reduced = reduced + functional.silu(self.neighbours(reduced))
        frames: Tensor = self.context(reduced[:, :, 0].transpose(1, 2))
        return frames + shortcut[:, :, 0].transpose(1, 2)

    def logits(self, pixels: Tensor) -> Tensor:
        """Return logits for the ONNX file's input: batch × blue, green, red × rows × columns, in [−1, 1]."""
        return self.decode(self._frames(pixels), None)

    def encode(self, images: Tensor) -> Tensor:
        return self._frames(as_input(images.flip(3), centred=True))

    def decode(self, encoded: Tensor, targets: Tensor | None) -> Tensor:
        logits: Tensor = self.classes(encoded)
        return logits

    def loss(self, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Return the summed CTC loss and the number of characters, so that a line weighs more than a word."""
        losses, lengths = self.ctc_losses(logits, targets)
        return losses.sum(), lengths.sum().clamp(min=1)
