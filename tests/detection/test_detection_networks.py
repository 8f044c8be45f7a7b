"""The torch runner against OpenVINO, and what GPUs add to it, on the CPU."""

import os
from itertools import cycle
from pathlib import Path
from random import Random

import msgspec
import numpy as np
import pytest
import torch
import yaml
from onnx import TensorProto, helper, numpy_helper

from stcurate import StcurateError
from stcurate.detection import photo_worker
from stcurate.detection.words import Word
from stcurate.drawn.lettering import draw_scene, draw_word
from stcurate.engine import start_engine
from stcurate.networks import gpus, pretrained, strips, workers
from stcurate.networks.cpu_runner import CpuRunner, read_onnx
from stcurate.networks.gpu_network import GpuDetector, GpuRecogniser
from stcurate.networks.graph import Graph, read_model
from stcurate.networks.strips import read_words, text_of, to_strip
from stcurate.networks.torch_runner import TorchRunner

CPU = torch.device("cpu")
TEXTS = ["MARKET", "Coffee", "2048", "bakery", "HOTEL"]


def by_openvino(model, images):
    run = CpuRunner(read_onnx(Path("model.onnx"), model.SerializeToString()), "float32")
    return torch.tensor(run(images.numpy())[0])


def as_on_a_gpu(network, path):
    """Give a network the GPU's code, with the CPU for its device."""
    if isinstance(network, pretrained.LineDetector):
        network.gpu = GpuDetector(
            path, "cpu", "auto", pretrained.DETECTOR_MEAN, pretrained.DETECTOR_DEVIATION
        )
    else:
        network.gpu = GpuRecogniser(path, "cpu", "auto", strips.MEAN, strips.DEVIATION)
    return network


def sample(kind):
    """A batch of two, with text in it."""
    size = (160, 96) if kind == "det" else (136, 48)
    drawn = [
        draw_scene([text], Random(1))[0] if kind == "det" else draw_word(text, Random(1))
        for text in TEXTS[:2]
    ]
    pixels = np.stack([np.asarray(image.resize(size)) for image in drawn])
    return torch.from_numpy(pixels).permute(0, 3, 1, 2) / 127.5 - 1


@pytest.mark.parametrize("kind", ["det", "rec"])
def test_torch_agrees_with_openvino_in_every_precision(models, kind):
    model, images = read_model(models[kind]), sample(kind)
    graph, expected = Graph(model, models[kind]), by_openvino(model, images)
    assert expected.max() > 0.9
    for dtype, tolerance in ((torch.float32, 1e-4), (torch.float16, 0.01), (torch.bfloat16, 0.06)):
        output = TorchRunner(graph, CPU, dtype)(images.to(dtype))
        assert (output - expected).abs().sum() / expected.sum() < tolerance, dtype


@pytest.mark.parametrize("kind", ["det", "rec"])
def test_no_step_mixes_devices_or_reads_a_value_from_the_device(models, kind):
    device = torch.device("meta")  # its tensors hold no values, and refuse to meet those of the CPU
    run = TorchRunner(Graph(read_model(models[kind]), models[kind]), device, torch.float16)
    output = run(sample(kind).to(device, torch.float16))
    assert output.shape == {"det": (2, 1, 96, 160), "rec": (2, 17, 18_710)}[kind]


def tiny_model(nodes, **constants):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * 4) for name in "xy")
    tensors = [numpy_helper.from_array(np.asarray(v, np.float32), name) for name, v in constants.items()]
    graph = helper.make_graph(nodes, "tiny", [x], [y], tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=10)


@pytest.mark.parametrize("seed", range(25))
def test_padding_strides_and_fusions_agree_with_openvino(seed):
    rng, random = Random(seed), np.random.default_rng(seed).normal
    kernel, strides = ([rng.randint(1, 3) for _ in range(2)] for _ in range(2))
    padding = rng.choice([{"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"}, {"pads": [1, 0, 2, 1]}])
    nodes = [
        helper.make_node("Conv", ["x", "w", "b"], ["conv"], strides=strides, **padding),
        helper.make_node("Add", ["conv", "shift"], ["shifted"]),
        helper.make_node("Relu", ["shifted"], ["positive"]),
        # A second user of a value must keep it from being fused away.
        helper.make_node("Sub", ["positive", rng.choice(["conv", "shifted", "shift"])], ["mixed"]),
        helper.make_node("MaxPool", ["mixed"], ["y"], kernel_shape=[2, 2], auto_pad="SAME_UPPER"),
    ]
    model = tiny_model(
        nodes, w=random(size=(4, 3, *kernel)), b=random(size=4), shift=random(size=(1, 4, 1, 1))
    )
    x = torch.from_numpy(random(size=(2, 3, rng.randint(6, 12), rng.randint(6, 12)))).float()
    output = TorchRunner(Graph(model, Path("tiny")), CPU, torch.float32)(x)
    torch.testing.assert_close(output, by_openvino(model, x), atol=1e-4, rtol=1e-4)


def test_an_unknown_operator_is_refused_by_name():
    with pytest.raises(StcurateError, match=r"odd\.onnx: .* operator Celu"):
        Graph(tiny_model([helper.make_node("Celu", ["x"], ["y"])]), Path("odd.onnx"))


def read(network, texts):
    images = [to_strip(np.asarray(draw_word(text, Random(2)).resize((128, 40))))[0] for text in texts]
    return [text_of([c for word in read_words(frames) for c in word]) for frames in network.frames(images)]


@pytest.mark.parametrize(("fits", "batches"), [(2, [5, 2, 2, 1]), (0, [5, 2, 1, 1, 1, 1, 1])])
def test_batches_shrink_when_memory_runs_out_and_the_cpu_takes_what_never_fits(models, fits, batches):
    network = as_on_a_gpu(pretrained.LineRecogniser(models["rec"], "cpu", "auto"), models["rec"])
    run, tried = network.gpu.run, []

    words = "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling", "MPS backend out of memory"
    errors = cycle([*map(RuntimeError, words), torch.OutOfMemoryError("CUDA")])

    def short_of_memory(images):
        tried.append(len(images))
        if len(images) > fits:
            raise next(errors)
        return run(images)

    network.gpu.run = short_of_memory
    assert read(network, TEXTS) == TEXTS
    assert tried == batches


def test_characters_come_from_the_file_beside_a_model_that_does_not_list_them(models, tmp_path):
    characters = pretrained.LineRecogniser(models["rec"], "cpu", "auto").characters[1:-1]
    model, file = read_model(models["rec"]), tmp_path / "inference.onnx"
    del model.metadata_props[:]
    file.write_bytes(model.SerializeToString())
    with pytest.raises(StcurateError, match=r"inference\.yml: missing"):
        pretrained.LineRecogniser(file, "cpu", "auto")
    config = yaml.safe_dump({"PostProcess": {"character_dict": characters}}, allow_unicode=True)
    (tmp_path / "inference.yml").write_text(config, "utf-8")
    assert read(pretrained.LineRecogniser(file, "cpu", "auto"), TEXTS) == TEXTS


def test_a_shard_in_batches_and_threads_gives_each_photo_its_own_words(models, tmp_path, monkeypatch):
    monkeypatch.setattr(photo_worker, "_GPU_WINDOW", 4)
    for number, text in enumerate(TEXTS):
        draw_scene([text], Random(number))[0].resize((320, 128 + number % 2 * 32)).save(
            tmp_path / f"{text}.jpg"
        )
    (tmp_path / "empty.jpg").touch()
    names = [f"{name}.jpg" for name in (TEXTS[0], "empty", *TEXTS[1:])]
    both = [workers.NetworkSpec.at(models[kind], "cpu") for kind in ("det", "rec")]
    detector = as_on_a_gpu(pretrained.LineDetector(models["det"], "cpu", "auto"), models["det"])
    recogniser = as_on_a_gpu(pretrained.LineRecogniser(models["rec"], "cpu", "auto"), models["rec"])
    monkeypatch.setattr(pretrained, "load_detector", lambda *_: detector)
    monkeypatch.setattr(pretrained, "load_recogniser", lambda _: recogniser)
    photo_worker.detect_shard(
        photo_worker.PhotoShard(tmp_path, True, names, *both, 128, 10**6, False, False, 3, tmp_path / "out")
    )
    photos = msgspec.msgpack.decode((tmp_path / "out").read_bytes(), type=list[photo_worker.PhotoWords])
    found = {p.image: [w.text for w in msgspec.msgpack.decode(p.words, type=list[Word])] for p in photos}
    assert found == {f"{text}.jpg": [text] for text in TEXTS} | {"empty.jpg": []}


def test_every_visible_gpu_gets_a_process_of_its_own(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    monkeypatch.setattr(workers, "find_gpus", lambda device: ("cuda", 2))
    with start_engine(1) as engine, workers.network_workers(engine, "cuda") as pool:
        seen = list(pool.map(lambda _: os.environ["CUDA_VISIBLE_DEVICES"], iter(range(4))))
    assert seen == ["3", "5", "3", "5"]


def test_a_gpu_that_is_asked_for_and_absent_is_named(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(StcurateError, match="sees no cuda GPU"):
        gpus.find_gpus("cuda")


def test_a_gpu_whose_driver_is_too_old_leaves_the_work_to_the_cpu(models, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)  # NVML sees it, and CUDA cannot use it
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(gpus, "may_have_gpu", lambda: True)
    assert pretrained.LineRecogniser(models["rec"], "auto", "auto").gpu is None
