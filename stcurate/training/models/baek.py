"""CRNN and TRBA, as Baek et al. train them."""

import torch
from torch import Tensor, nn

from stcurate.networks.input_shape import Shape
from stcurate.training.alphabet import Alphabet
from stcurate.training.config import TrainSettings
from stcurate.training.models.base import (
    AttentionDecoder,
    CtcRecogniser,
    Recogniser,
    as_input,
    conv_norm,
    conv_norm_relu,
    recurrent_precision,
)
from stcurate.training.models.tps import Tps


class _BiLstm(nn.Module):
    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, size, bidirectional=True, batch_first=True)
        self.linear = nn.Linear(2 * size, size)

    def forward(self, frames: Tensor) -> Tensor:
        with recurrent_precision(frames.device):
            states, _ = self.lstm(frames.float())
        mixed: Tensor = self.linear(states)
        return mixed


class _BaekRecogniser(Recogniser):
    SHAPE = Shape(32, 100, grey=False, bicubic=True)
    CENTRED = True

    def __init__(self, settings: TrainSettings, alphabet: Alphabet) -> None:
        super().__init__(settings, alphabet)
        self.channels, self.hidden = self.scaled(512), self.scaled(256)
        self.rectify: nn.Module = nn.Identity()
        self.sequence = nn.Sequential(_BiLstm(self.channels, self.hidden), _BiLstm(self.hidden, self.hidden))

    def encode(self, images: Tensor) -> Tensor:
        maps = self.features(self.rectify(as_input(images, self.CENTRED)))
        frames: Tensor = self.sequence(maps.mean(2).transpose(1, 2))
        return frames

    def _initialise(self) -> None:
        for name, parameter in self.named_parameters():
            if name.startswith("rectify.points."):
                continue
            if parameter.dim() > 1:
                nn.init.kaiming_normal_(parameter)
            elif "bias" in name:
                nn.init.zeros_(parameter)


class Crnn(_BaekRecogniser, CtcRecogniser):
    """VGG features, two bidirectional LSTMs and CTC."""

    def __init__(self, settings: TrainSettings, alphabet: Alphabet) -> None:
        super().__init__(settings, alphabet)
        a, b, c, d = map(self.scaled, (64, 128, 256, 512))
        # Pooling before ReLU gives the same values as after it, and leaves ReLU fewer of them.
        self.features = nn.Sequential(
            nn.Conv2d(3, a, 3, padding=1), nn.MaxPool2d(2), nn.ReLU(True),
            nn.Conv2d(a, b, 3, padding=1), nn.MaxPool2d(2), nn.ReLU(True),
            nn.Conv2d(b, c, 3, padding=1), nn.ReLU(True),
            nn.Conv2d(c, c, 3, padding=1), nn.MaxPool2d((2, 1)), nn.ReLU(True),
            *conv_norm_relu(c, d),
            *conv_norm(d, d), nn.MaxPool2d((2, 1)), nn.ReLU(True),
            nn.Conv2d(d, d, 2), nn.ReLU(True),
        )  # fmt: skip
        self.classes = nn.Linear(self.hidden, len(alphabet))
        self.frames = self.shape.width // 4 - 1
        self._initialise()

    def decode(self, encoded: Tensor, targets: Tensor | None) -> Tensor:
        logits: Tensor = self.classes(encoded)
        return logits


class _ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.main = nn.Sequential(*conv_norm_relu(inputs, outputs), *conv_norm(outputs, outputs))
        self.shortcut = nn.Sequential()
        if inputs != outputs:
            self.shortcut.extend(conv_norm(inputs, outputs, 1))

    def forward(self, maps: Tensor) -> Tensor:
        return torch.relu_(self.main(maps).add_(self.shortcut(maps)))


def _residual_blocks(inputs: int, outputs: int, count: int) -> list[nn.Module]:
    return [_ResidualBlock(inputs, outputs), *(_ResidualBlock(outputs, outputs) for _ in range(count - 1))]


class _LstmDecoder(AttentionDecoder):
    def __init__(self, alphabet: Alphabet, size: int) -> None:
        super().__init__(alphabet, size, key_bias=False)
        self.cell = nn.LSTMCell(2 * size, size)

    def step(self, context: Tensor, token: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        with recurrent_precision(context.device):
            hidden, memory = self.cell(torch.cat([context, token], 1).float(), state)
        return hidden, memory


class Trba(_BaekRecogniser):
    """TPS, ResNet features, two bidirectional LSTMs and an attention decoder."""

    def __init__(self, settings: TrainSettings, alphabet: Alphabet) -> None:
        super().__init__(settings, alphabet)
        first, a, b, c, d = map(self.scaled, (32, 64, 128, 256, 512))
        if settings.tps:
            self.rectify = Tps(3, self.shape.height, self.shape.width, self.scaled)
        self.features = nn.Sequential(
            *conv_norm_relu(3, first), *conv_norm(first, a), nn.MaxPool2d(2), nn.ReLU(True),
            *_residual_blocks(a, b, 1), *conv_norm(b, b), nn.MaxPool2d(2), nn.ReLU(True),
            *_residual_blocks(b, c, 2), *conv_norm(c, c), nn.MaxPool2d(2, (2, 1), (0, 1)), nn.ReLU(True),
            *_residual_blocks(c, d, 5), *conv_norm_relu(d, d),
            *_residual_blocks(d, d, 3),
            *conv_norm(d, d, 2, (2, 1), (0, 1)), nn.ReLU(True),
            *conv_norm(d, d, 2, 1, 0), nn.ReLU(True),
        )  # fmt: skip
        self.decoder = _LstmDecoder(alphabet, self.hidden)
        self._initialise()

    def decode(self, encoded: Tensor, targets: Tensor | None) -> Tensor:
        logits: Tensor = self.decoder(encoded, targets)
        return logits
