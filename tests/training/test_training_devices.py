"""What a GPU would show, as far as it can be seen without one."""

import os
import subprocess
import sys
from dataclasses import replace
from unittest.mock import Mock

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import distributed as dist
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from training.lmdbs import tiny

import stcurate
from stcurate import progress
from stcurate.networks import hardware
from stcurate.training import config, distributed, methods, models, winograd
from stcurate.training.alphabet import Alphabet
from stcurate.training.batches import Batch, BatchSource
from stcurate.training.learner import Learner
from stcurate.training.selection import TrainingData

META = hardware.Hardware(torch.device("meta"), torch.float32, 0)


class OneDevice(TorchDispatchMode):
    """Refuses, as CUDA does, an operation on tensors of two devices. `meta` alone lets many of them pass.

    A `meta` tensor has no values, so reading one on the host, which would make it wait for a GPU, fails too.
    """

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        devices = {tensor.device.type for tensor in tensors if tensor.dim()}
        assert len(devices) <= 1, f"{operation} got tensors on {sorted(devices)}"
        return operation(*args, **(kwargs or {}))


def ctc_on_meta(scores, targets, frames, lengths, **_):
    """Stands in for CTC, which `meta` lacks. CUDA's wants its lengths on the host."""
    assert [t.device.type for t in (scores, targets, frames, lengths)] == ["meta", "meta", "cpu", "cpu"]
    return scores.sum((0, 2))


def small(tree, **changes):
    chosen = config.TrainSettings(scale=1 / 32, max_length=3, charset="abc", moco_queue=8, **changes)
    return chosen, models.make(chosen, Alphabet(chosen)), TrainingData(tree, chosen).train


@pytest.mark.parametrize(
    ("model", "make_method", "augment"),
    [
        ("crnn", methods.Supervised, "Blur5-Crop90-Rot15-Rand8"),
        ("trba", methods.Supervised, "none"),
        ("loginov", methods.Supervised, "Rot15"),
        ("vitstr", methods.Supervised, "Rand3"),
        ("crnn", methods.MeanTeacher, "Crop90"),
        ("crnn", methods.Moco, "none"),
        ("crnn", lambda model, _: methods.RotNet(model), "none"),
    ],
)
def test_a_step_stays_on_its_device_and_never_waits_for_it(tree, monkeypatch, model, make_method, augment):
    monkeypatch.setattr(functional, "ctc_loss", ctc_on_meta)
    chosen, model, sets = small(tree, model=model, augment=augment, image_size=(32, 48))
    method = META.place(make_method(model, chosen))
    sources = [
        BatchSource(sets, views, META, (0,), 96) for views in (method.labelled, method.unlabeled) if views
    ]
    with OneDevice(), META.autocast():
        method([next(source.batches(range(1))) for source in sources], 0).backward()
    assert all(parameter.grad.is_meta for parameter in method.model.parameters())


def test_the_pretrained_recogniser_stays_on_its_device(monkeypatch):
    monkeypatch.setattr(functional, "ctc_loss", ctc_on_meta)
    chosen = config.load("finetune", {"charset": "abc", "augment": "none"})
    method = META.place(methods.Supervised(models.make(chosen, Alphabet(chosen)), chosen))
    batch = Batch(torch.zeros(1, 2, 48, 64, 3, dtype=torch.uint8), ["ab", "c"], 2, [])
    with OneDevice():
        method([batch.to(META.device)], 0).backward()
    assert method.model.classes.weight.grad.is_meta


def test_a_tensor_left_on_the_host_would_be_seen(tree):
    _, model, _ = small(tree, model="trba")
    META.place(model).rectify.interpolation = torch.zeros(3200, 20)
    with OneDevice(), pytest.raises(AssertionError, match="cpu', 'meta"):
        model(torch.zeros(2, 32, 100, 3, dtype=torch.uint8, device="meta"))


def test_with_the_layout_of_mps_no_layer_sees_channels_last(tree, monkeypatch):
    assert hardware.memory_format(torch.device("mps")) == torch.contiguous_format
    for module in (hardware, models.base, models.tps):
        monkeypatch.setattr(module, "memory_format", lambda _: torch.contiguous_format)
    _, model, _ = small(tree, model="trba")
    contiguous = []
    for layer in hardware.choose("cpu").place(model).modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.register_forward_pre_hook(lambda _, inputs: contiguous.append(inputs[0].is_contiguous()))
    model(torch.zeros(2, 32, 100, 3, dtype=torch.uint8))
    assert set(contiguous) == {True}


@pytest.fixture
def gpus(monkeypatch):
    """The compute capabilities of make-believe GPUs, under a torch with kernels from Turing on."""
    capabilities = []
    answers = {
        "is_available": lambda: True,
        "device_count": lambda: len(capabilities),
        "get_device_capability": lambda device: capabilities[getattr(device, "index", device)],
        "get_device_name": lambda _: "Card",
        "get_arch_list": lambda: ["sm_75", "sm_80", "sm_90a", "sm_120", "compute_120"],
        "set_device": lambda _: None,
    }
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, answer)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    return capabilities


@pytest.mark.parametrize(
    ("capabilities", "chosen"),
    [
        ([(7, 5)], "cuda:0, float16"),
        ([(8, 9)], "cuda:0, bfloat16"),
        ([(13, 0)], "cuda:0"),
        ([(7, 0), (8, 0)], "cuda:1"),
        ([(10, 0)], "cpu"),
    ],
)
def test_auto_takes_a_gpu_that_torch_has_kernels_for(gpus, capabilities, chosen):
    gpus.extend(capabilities)
    assert str(hardware.choose()).startswith(chosen)


def test_a_volta_without_kernels_is_passed_over_and_its_wheel_named(gpus, capsys):
    gpus.append((7, 0))
    with progress.shown():
        assert hardware.choose().device.type == "cpu"
    assert "cu126" in capsys.readouterr().err
    with pytest.raises(
        stcurate.StcurateError, match=r"capability 7\.0\. Install torch's wheel for CUDA 12\.6"
    ):
        hardware.choose("cuda")


def test_nccl_gets_its_device_and_is_not_torn_down_after_an_error(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(dist, "is_nccl_available", lambda: True)
    for name in ("init_process_group", "destroy_process_group"):
        monkeypatch.setattr(dist, name, Mock())
    gpu = replace(META, device=torch.device("cuda:1"))
    with pytest.raises(ZeroDivisionError), distributed.process_group(gpu):
        _ = 1 / 0
    dist.init_process_group.assert_called_once_with("nccl", device_id=gpu.device)
    dist.destroy_process_group.assert_not_called()
    with distributed.process_group(gpu):
        pass
    dist.destroy_process_group.assert_called_once()


def test_running_out_of_memory_names_a_remedy(cli, tree, tmp_path, monkeypatch):
    monkeypatch.setattr(Learner, "step", lambda *_: torch.empty(1 << 60, dtype=torch.uint8))
    assert "out of memory. Lower batch" in cli("train", tree, "--out", tmp_path, *tiny(), code=2).err


@settings(max_examples=25)
@given(st.integers(1, 3), st.integers(1, 11), st.integers(1, 27), st.booleans())
def test_winograd_agrees_with_the_direct_convolution(count, rows, columns, across):
    torch.manual_seed(0)
    inputs = (
        torch.randn(count, 5, rows, columns, requires_grad=True),
        torch.randn(7, 5, 3, 3, requires_grad=True),
    )
    direct, quick = functional.conv2d(*inputs, padding=1), winograd.convolve(*inputs, across=across)
    gradient = torch.randn_like(direct)
    results = ((output, *torch.autograd.grad(output, inputs, gradient)) for output in (quick, direct))
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(("precision", "convolutions"), [("float32", 4), ("bfloat16", 0)])
def test_the_quicker_layers_for_float32_change_no_loss_or_gradient(monkeypatch, precision, convolutions):
    torch.manual_seed(0)
    chosen = config.TrainSettings(scale=0.5, charset="ab")
    method = methods.Supervised(models.make(chosen, Alphabet(chosen)), chosen)
    for name, parameter in method.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(parameter, std=0.1)
    batches = [Batch(torch.randint(256, (1, 44, 32, 100, 3), dtype=torch.uint8), ["ab"] * 44, 44, [])]

    def outcome():
        loss = method(batches, 0)
        return loss, list(method.state_dict()), torch.autograd.grad(loss, list(method.parameters()))

    loss, names, gradients = outcome()
    monkeypatch.setattr(winograd, "convolve", Mock(wraps=winograd.convolve))
    Learner(method, chosen, hardware.choose("cpu", precision))
    quick_loss, quick_names, quick_gradients = outcome()
    assert (winograd.convolve.call_count, quick_names) == (convolutions, names)
    assert quick_loss.item() == pytest.approx(loss.item(), rel=1e-4)
    for quick, direct in zip(quick_gradients, gradients, strict=True):
        assert (quick - direct).norm() < 0.01 * direct.norm()


def test_make_gpu_goes_on_after_a_failure_and_says_when_it_only_rehearses(request, tmp_path):
    command = [sys.executable, request.config.rootpath / "benchmarks/gpu.py", "fine-tuning", "moco"]
    environment = os.environ | {"STCURATE_WEIGHTS": str(tmp_path), "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    assert all(words in done.stdout for words in ("fine-tuning: FAILED", "moco: ok", "1 FAILED, 1 ok"))
    assert ("rehearsal on the CPU" in done.stdout) != torch.backends.mps.is_available()
