"""ViTSTR-Tiny: DeiT-Tiny, whose first tokens each spell one character."""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional

from stcurate.errors import StcurateError
from stcurate.networks.input_shape import Shape
from stcurate.training.alphabet import Alphabet
from stcurate.training.config import TrainSettings
from stcurate.training.models.base import Recogniser, as_input

PATCH, HEADS, DEPTH = 16, 3, 12


class _TransformerBlock(nn.Module):
    """A block of DeiT. Its layers, and those of `_Transformer`, are named as in the ImageNet weights."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(size, 1e-6), nn.LayerNorm(size, 1e-6)
        self.attn = nn.ModuleDict({"qkv": nn.Linear(size, 3 * size), "proj": nn.Linear(size, size)})
        self.mlp = nn.Sequential(
            OrderedDict(fc1=nn.Linear(size, 4 * size), gelu=nn.GELU(), fc2=nn.Linear(4 * size, size))
        )

    def forward(self, tokens: Tensor) -> Tensor:
        heads = self.attn["qkv"](self.norm1(tokens)).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        tokens = tokens + self.attn["proj"](attended)
        return torch.add(tokens, self.mlp(self.norm2(tokens)))


class _Transformer(nn.Module):
    def __init__(self, size: int, patches: int) -> None:
        super().__init__()
        self.patch_embed = nn.Sequential(OrderedDict(proj=nn.Conv2d(1, size, PATCH, PATCH)))
        self.cls_token = nn.Parameter(0.02 * torch.randn(1, 1, size))
        self.pos_embed = nn.Parameter(0.02 * torch.randn(1, patches + 1, size))
        self.blocks = nn.Sequential(*(_TransformerBlock(size) for _ in range(DEPTH)))
        self.norm = nn.LayerNorm(size, 1e-6)

    def forward(self, images: Tensor) -> Tensor:
        patches = self.patch_embed(images).flatten(2).transpose(1, 2)
        tokens = torch.cat([self.cls_token.expand(images.shape[0], -1, -1), patches], 1)
        normed: Tensor = self.norm(self.blocks(tokens + self.pos_embed))
        return normed


class Vitstr(Recogniser):
    SHAPE = Shape(224, 224, grey=True, bicubic=True)

    def __init__(self, settings: TrainSettings, alphabet: Alphabet) -> None:
        super().__init__(settings, alphabet)
        patches = (self.shape.height // PATCH) * (self.shape.width // PATCH)
        if patches <= settings.max_length:
            raise StcurateError(
                f"vitstr spells one character per patch, and {patches} patches are too few for "
                f"max_length={settings.max_length}. Raise image_size, or lower max_length."
            )
        self.channels = HEADS * self.scaled(64)
        self.features = _Transformer(self.channels, patches)
        self.classes = nn.Linear(self.channels, len(alphabet))
        for layer in self.features.modules():
            if isinstance(layer, nn.Linear):
                nn.init.normal_(layer.weight, std=0.02)
                nn.init.zeros_(layer.bias)

    def encode(self, images: Tensor) -> Tensor:
        tokens: Tensor = self.features(as_input(images, self.CENTRED))
        return tokens

    def decode(self, encoded: Tensor, targets: Tensor | None) -> Tensor:
        steps = self.alphabet.max_length + 1 if targets is None else targets.shape[1]
        logits: Tensor = self.classes(encoded[:, 1 : 1 + steps])  # token 0 is the `[GO]` slot
        return logits
