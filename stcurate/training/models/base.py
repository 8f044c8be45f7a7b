"""What every recogniser offers, and the layers that several share."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from stcurate.networks.hardware import full_precision, is_bfloat16_cpu, memory_format, to_device
from stcurate.networks.input_shape import Shape
from stcurate.training.alphabet import Alphabet
from stcurate.training.config import TrainSettings

Pair = int | tuple[int, int]


class Recogniser(nn.Module):
    """Images arrive as bytes: batch × rows × columns × channels. Logits are batch × steps × classes."""

    SHAPE: ClassVar[Shape]
    CENTRED: ClassVar[bool] = False  # input in [−1, 1], not [0, 1]

    features: nn.Module  # the part that ImageNet or a pretext task trains first
    channels: int  # of its output

    def __init__(self, settings: TrainSettings, alphabet: Alphabet) -> None:
        super().__init__()
        self.alphabet = alphabet
        self.scale = settings.scale
        height, width = settings.image_size or self.SHAPE[:2]
        self.shape = self.SHAPE._replace(height=height, width=width)
        self.frames: int | None = None  # of a CTC model

    def scaled(self, channels: int) -> int:
        """Return a layer's width at this model's scale, as a multiple of 4."""
        return max(4, round(channels * self.scale / 4) * 4)

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Return the optimiser's groups: "params", and optionally a "scale" for their learning rate."""
        return [{"params": self.parameters()}]

    def encode(self, images: Tensor) -> Tensor:
        raise NotImplementedError

    def decode(self, encoded: Tensor, targets: Tensor | None) -> Tensor:
        """Return logits: teacher-forced for as many steps as `targets` has, or greedy without it."""
        raise NotImplementedError

    def forward(self, images: Tensor, targets: Tensor | None = None) -> Tensor:
        return self.decode(self.encode(images), targets)

    def targets(self, labels: Sequence[str], device: torch.device) -> Tensor:
        """Encode labels, padded to the longest. Further padding would change no loss, only its cost."""
        return to_device(torch.tensor(self.alphabet.encode(labels)), device)

    def loss(self, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Return a summed loss, and the count that it is to be divided by."""
        pad = self.alphabet.special["pad"]
        scores = logits.float().flatten(0, 1)
        total = functional.cross_entropy(scores, targets.flatten(), ignore_index=pad, reduction="sum")
        return total, (targets != pad).sum()


class CtcRecogniser(Recogniser):
    """A recogniser that gives each frame a class, of which class 0 is the blank."""

    def targets(self, labels: Sequence[str], device: torch.device) -> Tensor:
        """Encode labels on the host. CTC reads their lengths there, and need not wait for the device."""
        return torch.tensor(self.alphabet.encode(labels))

    def ctc_losses(self, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Return each sample's loss and its label's length, both on the device of the logits."""
        device = torch.device("cpu") if logits.is_mps else logits.device  # MPS has no CTC
        scores = logits.float().log_softmax(2).transpose(0, 1).to(device)
        lengths = (targets != self.alphabet.special.get("pad", 0)).sum(1)
        frames = torch.full((len(targets),), len(scores))
        losses = functional.ctc_loss(
            scores, to_device(targets, device), frames, lengths, reduction="none", zero_infinity=True
        )
        return losses.to(logits.device), to_device(lengths, logits.device)

    def loss(self, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Return the sum of the samples' losses for each character, and the number of samples."""
        losses, lengths = self.ctc_losses(logits, targets)
        total = (losses / lengths.clamp(min=1)).sum()
        return total, torch.full_like(total, len(targets))


def as_input(images: Tensor, centred: bool) -> Tensor:
    """Turn bytes into floats with channels first, in the memory layout of their device."""
    pixels = images.permute(0, 3, 1, 2).to(torch.float32, memory_format=memory_format(images.device))
    return pixels / 127.5 - 1 if centred else pixels / 255


def recurrent_precision(device: torch.device) -> AbstractContextManager[object]:
    """Run recurrent layers in float32, except in a CPU's own bfloat16.

    oneDNN and older versions of cuDNN lack the other recurrent kernels.
    """
    if is_bfloat16_cpu(device) and torch.get_autocast_dtype("cpu") == torch.bfloat16:
        return nullcontext()  # autocast stays as it is, on or off
    return full_precision(device)


def conv_norm(
    inputs: int, outputs: int, kernel: int = 3, stride: Pair = 1, padding: Pair | None = None
) -> list[nn.Module]:
    padding = kernel // 2 if padding is None else padding
    return [nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False), nn.BatchNorm2d(outputs)]


def conv_norm_relu(inputs: int, outputs: int) -> list[nn.Module]:
    return [*conv_norm(inputs, outputs), nn.ReLU(True)]


class AttentionDecoder(nn.Module):
    """Additive attention over positions, one token at a time. A subclass gives the recurrent step."""

    def __init__(self, alphabet: Alphabet, size: int, *, key_bias: bool) -> None:
        super().__init__()
        self.start, self.steps = alphabet.special["start"], alphabet.max_length + 1
        self.keys = nn.Linear(size, size, bias=key_bias)
        self.query = nn.Linear(size, size)
        self.score = nn.Linear(size, 1, bias=False)
        self.embedding = nn.Embedding(len(alphabet), size)
        self.classes = nn.Linear(size, len(alphabet))

    def step(self, context: Tensor, token: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        """Return the next hidden state and memory."""
        raise NotImplementedError

    def forward(self, features: Tensor, targets: Tensor | None) -> Tensor:
        keys = self.keys(features)
        token = torch.full((features.shape[0],), self.start, dtype=torch.long, device=features.device)
        zeros = torch.zeros_like(features[:, 0], dtype=torch.float32)
        state, logits = (zeros, zeros), []
        for step in range(self.steps if targets is None else targets.shape[1]):
            weights = self.score(torch.tanh(keys + self.query(state[0])[:, None])).softmax(1)
            state = self.step((weights * features).sum(1), self.embedding(token), state)
            logits.append(self.classes(state[0]))
            token = logits[-1].argmax(1) if targets is None else targets[:, step]
        return torch.stack(logits, 1)
