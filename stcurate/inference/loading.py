"""`stcurate.load`: a run, a checkpoint, an ONNX export or `pretrained`, as a `Model`."""

from pathlib import Path
from typing import TYPE_CHECKING

import loky
import msgspec
import numpy as np

from stcurate.errors import StcurateError, needs_extra
from stcurate.images import Pixels
from stcurate.inference import configs, standalone
from stcurate.inference.model import Backend, BestClasses, Model
from stcurate.inference.standalone import Config
from stcurate.networks.gpus import find_gpus
from stcurate.networks.weights import find_model
from stcurate.store.files import check_format

if TYPE_CHECKING:
    from stcurate.networks.cpu_runner import OpenVinoModel

PRETRAINED = "pretrained"

_MAX_THREADS = 16  # by default; more would wait for Python's lock
_OPENVINO_BATCH_PIXELS = 1 << 15
_TORCH_CPU_BATCH_PIXELS = 1 << 17
_GPU_BATCH_PIXELS = 1 << 21
_MEMORY_REMEDY = "Free some, or choose another --device."


def load(
    model: Path | str,
    *,
    device: str = "auto",
    precision: str = "float32",
    workers: int | None = None,
    weights: Path | str | None = None,
) -> Model:
    """Load a run's best checkpoint, a checkpoint, an ONNX export, or the `pretrained` recogniser.

    `workers` threads prepare images, and on a CPU run the network. `weights` is the folder of `pretrained`.
    """
    threads = max(workers, 1) if workers else min(loky.cpu_count(), _MAX_THREADS)
    path = model_file(model, weights)
    loader = _load_onnx if path.suffix.lower() == ".onnx" else _load_checkpoint
    return Model(path, *loader(path, device.lower(), precision.lower(), threads), threads)


def model_file(model: Path | str, weights: Path | str | None = None) -> Path:
    """Return the ONNX file or the checkpoint that a MODEL argument names."""
    if str(model) == PRETRAINED and (isinstance(model, str) or not model.exists()):
        return find_model("rec", weights)
    path = Path(model).expanduser()
    if path.is_file():
        return path
    for name in ("best.safetensors", standalone.MODEL_FILE):
        if (path / name).is_file():
            return path / name
    problem = "holds no best.safetensors or model.onnx" if path.is_dir() else "no such file or folder"
    raise StcurateError(f"{path}: {problem}. Name a run, a checkpoint, an ONNX export, or `{PRETRAINED}`.")


def _load_checkpoint(path: Path, device: str, precision: str, threads: int) -> tuple[Config, Backend]:
    with needs_extra("torch", "Reading with a run"):
        import torch

    from stcurate.networks import hardware
    from stcurate.training import checkpoints

    module, about = checkpoints.load_model(path)
    on = hardware.choose(device, precision, workers=0)
    if about.plan.model == "ppocr" and on.device.type == "cpu":  # OpenVINO soon repays the conversion
        with needs_extra("torch", "Reading with a fine-tuned run"):
            from stcurate.inference.onnx_graph import to_onnx
        from stcurate.networks.cpu_runner import read_onnx

        graph, config = to_onnx(module, about.plan.model)
        return config, _openvino_backend(read_onnx(path, graph), config, precision, threads)
    with on.out_of_memory_explained(_MEMORY_REMEDY):
        on.place(module)

    def run(batch: Pixels) -> BestClasses:
        with on.out_of_memory_explained(_MEMORY_REMEDY), torch.inference_mode(), on.autocast():
            probabilities, best = module(torch.from_numpy(batch).to(on.device)).float().softmax(2).max(2)
        return best.cpu().numpy(), probabilities.cpu().numpy()

    batch_pixels = _TORCH_CPU_BATCH_PIXELS if on.device.type == "cpu" else _GPU_BATCH_PIXELS
    return configs.checkpoint_config(module, about.plan.model), Backend(run, batch_pixels, is_openvino=False)


def _load_onnx(path: Path, device: str, precision: str, threads: int) -> tuple[Config, Backend]:
    from stcurate.networks.cpu_runner import read_metadata, read_onnx

    network = read_onnx(path)
    stored = read_metadata(network, configs.METADATA_KEY)
    if stored is None:
        return _load_pretrained(path, network, device, precision, threads)
    if device not in ("auto", "cpu"):
        raise StcurateError(f"{path}: an export runs on the CPU. For --device {device}, name its run.")
    config = _parse_config(path, stored)
    return config, _openvino_backend(network, config, precision, threads)


def _openvino_backend(network: "OpenVinoModel", config: Config, precision: str, threads: int) -> Backend:
    from stcurate.networks.cpu_runner import CpuRunner

    runner = CpuRunner(network, precision, threads)

    def run(batch: Pixels) -> BestClasses:
        (probabilities,) = runner(standalone.normalise(batch, config))
        best = probabilities.argmax(axis=2)
        return best, np.take_along_axis(probabilities, best[..., None], axis=2)[..., 0]

    return Backend(run, _OPENVINO_BATCH_PIXELS, is_openvino=True)


def _parse_config(path: Path, stored: str) -> Config:
    try:
        fields = msgspec.json.decode(stored)
        check_format(path, fields["format"], configs.FORMAT)
        return msgspec.convert(fields, Config)
    except (msgspec.DecodeError, KeyError, TypeError) as error:
        raise StcurateError(f"{path}: its settings are damaged ({error}). Export it again.") from None


def _load_pretrained(
    path: Path, network: "OpenVinoModel", device: str, precision: str, threads: int
) -> tuple[Config, Backend]:
    from stcurate.networks.pretrained import LineRecogniser, recogniser_characters

    config = configs.strip_config(recogniser_characters(path, network))
    if find_gpus(device)[0] == "cpu":
        return config, _openvino_backend(network, config, precision, threads)
    recogniser = LineRecogniser(path, device, precision)

    def run(batch: Pixels) -> BestClasses:
        outputs = np.stack(recogniser.outputs(list(batch)))
        return outputs[:, 0].astype(int), outputs[:, 1]

    return config, Backend(run, _GPU_BATCH_PIXELS, is_openvino=False)
