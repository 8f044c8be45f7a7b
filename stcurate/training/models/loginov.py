"""Loginov's model: TPS, three stages of ResNeXt-101 32×8d, and attention over the 2D feature map."""

from collections import OrderedDict
from math import gcd

import torch
from torch import Tensor, nn

from stcurate.networks.input_shape import Shape
from stcurate.training.alphabet import Alphabet
from stcurate.training.config import TrainSettings
from stcurate.training.models.base import (
    AttentionDecoder,
    Recogniser,
    as_input,
    conv_norm,
    recurrent_precision,
)
from stcurate.training.models.tps import Tps

_STAGES = ((3, 1), (4, 2), (23, 2))  # of ResNeXt-101: the number of blocks, and the first one's stride


class _Bottleneck(nn.Module):
    """A ResNeXt block. Its layers are named as in the published ImageNet weights."""

    def __init__(self, inputs: int, outputs: int, stride: int, groups: int, *, first: bool) -> None:
        super().__init__()
        self.conv1, self.bn1 = conv_norm(inputs, outputs, 1)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, stride, 1, groups=groups, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.conv3, self.bn3 = conv_norm(outputs, outputs, 1)
        self.downsample = nn.Sequential()
        if first:
            self.downsample.extend(conv_norm(inputs, outputs, 1, stride))

    def forward(self, maps: Tensor) -> Tensor:
        inner = self.bn2(self.conv2(self.bn1(self.conv1(maps)).relu_())).relu_()
        return torch.relu_(self.bn3(self.conv3(inner)).add_(self.downsample(maps)))


class _GruDecoder(AttentionDecoder):
    def __init__(self, alphabet: Alphabet, size: int) -> None:
        super().__init__(alphabet, size, key_bias=True)
        nn.init.normal_(self.score.weight, std=0.1)
        self.combine = nn.Linear(2 * size, size)
        self.cell = nn.GRUCell(size, size)

    def step(self, context: Tensor, token: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        combined = self.combine(torch.cat([token, context], 1)).relu()
        with recurrent_precision(context.device):
            return self.cell(combined.float(), state[0]), state[1]


class Loginov(Recogniser):
    SHAPE = Shape(64, 256, grey=True, bicubic=False)

    def __init__(self, settings: TrainSettings, alphabet: Alphabet) -> None:
        super().__init__(settings, alphabet)
        height, width = self.shape.height * 3 // 4, self.shape.width * 3 // 4
        self.rectify = Tps(1, height, width, self.scaled) if settings.tps else nn.Identity()
        size = self.scaled(64)
        conv, norm = conv_norm(1, size, 7, 2)
        layers = OrderedDict(conv1=conv, bn1=norm, relu=nn.ReLU(True), pool=nn.MaxPool2d(3, 2, 1))
        for stage, (count, stride) in enumerate(_STAGES):
            inputs, size = size, self.scaled(256 << stage)
            groups = gcd(size, max(1, round(32 * settings.scale)))
            rest = (_Bottleneck(size, size, 1, groups, first=False) for _ in range(count - 1))
            layers[f"layer{stage + 1}"] = nn.Sequential(
                _Bottleneck(inputs, size, stride, groups, first=True), *rest
            )
        self.features, self.channels = nn.Sequential(layers), size
        self.encoder = nn.Sequential()
        for _ in range(3):
            last = nn.Conv2d(size, size, 3, padding=1)
            nn.init.kaiming_normal_(last.weight, mode="fan_out")
            last.bias = nn.Parameter(torch.zeros(size))
            self.encoder.extend([last, nn.BatchNorm2d(size), nn.ReLU(True)])
        self.dropout = nn.Dropout(0.3)
        self.decoder = _GruDecoder(alphabet, size)

    def encode(self, images: Tensor) -> Tensor:
        maps = self.encoder(self.features(self.rectify(as_input(images, self.CENTRED))))
        positions: Tensor = self.dropout(maps.flatten(2).transpose(1, 2))
        return positions

    def decode(self, encoded: Tensor, targets: Tensor | None) -> Tensor:
        logits: Tensor = self.decoder(encoded, targets)
        return logits
