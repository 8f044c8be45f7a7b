import json
import re

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from torch.nn import functional
from training.lmdbs import tiny

from stcurate.errors import StcurateError
from stcurate.training import config, models
from stcurate.training.alphabet import UNKNOWN, Alphabet, fits_ctc
from stcurate.training.models import imagenet, tps


def make(preset, **changes):
    chosen = config.load(preset, changes)
    torch.manual_seed(0)
    return models.make(chosen, Alphabet(chosen))


@pytest.mark.parametrize(
    ("preset", "parameters", "steps", "classes"),
    [
        ("crnn-real", 8_468_450, 24, 98),
        ("trba-real", 49_821_163, 26, 99),
        ("loginov", 98_581_456, 28, 40),
        ("vitstr", 5_444_640, 26, 96),
    ],
)
def test_sizes_are_the_papers(preset, parameters, steps, classes):
    with torch.device("meta"):
        assert sum(p.numel() for p in make(preset).parameters()) == parameters
    model = make(preset, scale=1 / 16).eval()
    images = torch.zeros(2, *model.shape[:2], 1 if model.shape.grey else 3, dtype=torch.uint8)
    assert model(images).shape == (2, steps, classes)


@pytest.mark.parametrize(
    "settings",
    [
        ["model=crnn", "scale=0.125", "steps=250", "rate=6e-3", "image_size=[32,64]"],
        ["model=trba", "scale=0.0625", "steps=150", "rate=1e-2", "image_size=[32,48]"],
        ["model=loginov", "scale=0.0625", "steps=120", "rate=6e-3", "image_size=[32,64]"],
        ["model=vitstr", "scale=0.25", "steps=150", "rate=2e-3", "image_size=[32,64]"],
    ],
    ids=lambda settings: settings[0],
)
def test_each_model_learns_a_small_set(cli, few_words, tmp_path, settings):
    options = tiny("batch=12", "augment=none", "max_length=5", "protocol=exact", *settings)
    cli("train", few_words, "--out", tmp_path, "--precision", "float32", *options)
    assert json.loads(cli("eval", tmp_path, "--json").out)["total"]["accuracy"] > 90


def test_tps_is_the_identity_at_its_fixed_points_and_starts_as_a_slanted_band():
    fixed = tps._control_points(-torch.ones(10), torch.ones(10)).float()
    grid = (tps._interpolation(4, 10) @ fixed).view(4, 10, 2)
    assert torch.allclose(grid[0, :, 0], torch.linspace(-0.9, 0.9, 10), atol=1e-4)
    assert torch.allclose(grid[:, 0, 1], torch.linspace(-0.75, 0.75, 4), atol=1e-4)

    rows = torch.linspace(0, 1, 32)[:, None].expand(2, 1, 32, 100)
    seen = tps.Tps(1, 32, 100, lambda _: 4)(rows)[0, 0]
    assert seen[[0, -1, 0, -1], [0, 0, -1, -1]].tolist() == pytest.approx([0.5, 1, 0, 0.5], abs=0.02)


@pytest.mark.parametrize("preset", ["trba-real", "loginov", "vitstr"])
def test_decoding_only_the_steps_that_labels_need_changes_no_loss(preset):
    model = make(preset, scale=1 / 16).eval()
    images = torch.randint(256, (2, *model.shape[:2], 1 if model.shape.grey else 3), dtype=torch.uint8)
    short = model.targets(["ab", "hello"], images.device)
    full = functional.pad(short, (0, 20), value=model.alphabet.special["pad"])
    losses = [torch.div(*model.loss(model(images, targets), targets)) for targets in (short, full)]
    assert torch.allclose(*losses)


@given(st.text("ab-]\\^é字 ", max_size=12), st.sampled_from(["crnn", "trba", "loginov", "vitstr"]))
def test_tokens_spell_their_label(label, model):
    alphabet = Alphabet(config.TrainSettings(model=model, charset="ab-]\\^é字 "))
    tokens = alphabet.encode([label, "a" * 13])[0]
    if model == "crnn":
        tokens = [frame for token in tokens[: len(label)] for frame in (token, token, 0)]
    assert alphabet.decode(tokens) == label


@given(st.text("ab", min_size=1, max_size=8), st.integers(1, 12))
def test_fits_ctc_agrees_with_ctc(label, frames):
    target = torch.tensor([[1 + (c == "b") for c in label]])
    loss = functional.ctc_loss(torch.zeros(frames, 1, 3), target, (frames,), (len(label),))
    assert loss.isfinite() == fits_ctc(label, frames)


def test_token_order_is_the_references():
    assert Alphabet(config.load("crnn-real")).encode([" 0aA!é"]) == [[3, 4, 14, 40, 66, 2]]
    assert Alphabet(config.load("trba-real")).encode(["0é", ""]) == [[5, 1, 3], [3, 0, 0]]
    loginov = Alphabet(config.load("loginov"))
    assert loginov.decode(loginov.encode(["A b-1"])[0]) == f"ab{UNKNOWN}1"


def test_deit_weights_come_from_the_hub():
    model, name = make("vitstr"), config.load("vitstr").imagenet
    try:
        published = load_file(imagenet._file(name))
    except StcurateError as error:
        pytest.skip(str(error))
    imagenet.load(model, name)
    ours = model.features.state_dict()
    assert torch.equal(ours["blocks.11.mlp.fc2.weight"], published["blocks.11.mlp.fc2.weight"])
    assert torch.equal(ours["patch_embed.proj.weight"], published["patch_embed.proj.weight"].sum(1, True))
    with pytest.raises(StcurateError, match="another shape"):
        imagenet.load(make("vitstr", scale=0.5), name)


def test_resnext_weights_come_from_a_file_except_the_first_convolution(tmp_path):
    model = make("loginov", scale=1 / 16)
    weights = {name: torch.ones_like(t).contiguous() for name, t in model.features.state_dict().items()}
    pattern = r"(layer[123]\.\d+\.)?(conv[123]|bn[123]|downsample\.[01])\.\w+"
    assert all(re.fullmatch(pattern, name) for name in weights)
    weights |= {"conv1.weight": torch.ones(4, 3, 7, 7), "fc.weight": torch.ones(2, 2)}
    save_file(weights, tmp_path / "resnext.safetensors")
    imagenet.load(model, str(tmp_path / "resnext.safetensors"))
    assert model.features.layer3[22].conv2.weight.eq(1).all()
    assert not model.features.conv1.weight.eq(1).any()
