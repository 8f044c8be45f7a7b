"""`export RUN --layout onnx`: a model, and all that is needed to run it without stcurate or torch."""

from pathlib import Path
from random import Random

import numpy as np
import torch
from numpy.typing import NDArray

from stcurate.drawn.lettering import draw_word
from stcurate.errors import StcurateError, needs_extra
from stcurate.exporting.job import Exported
from stcurate.exporting.staging import refuse_taken, staged
from stcurate.inference import standalone
from stcurate.inference.loading import model_file
from stcurate.inference.onnx_graph import to_onnx
from stcurate.inference.standalone import CONFIG_FILE, MODEL_FILE, Config, ExportedModel
from stcurate.inputs.names import typed
from stcurate.report import templates
from stcurate.store.files import write_json
from stcurate.training import checkpoints
from stcurate.training.models import Recogniser

_SCRIPT, _README, _REQUIREMENTS, _CHARACTERS = "read.py", "README.md", "requirements.txt", "characters.txt"
_FILES = MODEL_FILE, CONFIG_FILE, _CHARACTERS, _SCRIPT, _REQUIREMENTS, _README
_PACKAGES = "numpy", "onnxruntime", "opencv-python-headless", "pillow>=10.1"

# The export is tried on these batches of drawn text, at other sizes than the one it was traced with.
_TRIAL_BATCHES = (("7",), ("Market", "2048", "B-52 X"), ("A line that is far longer than any word",))
_TRIAL_HEIGHT, _TRIAL_CHARACTER_WIDTH = 40, 20
_TOLERANCE = 0.01  # in any probability; rounding alone gives about a hundredth of it


def export_onnx(run: Path | str | None, out: Path) -> Exported:
    """Write a run's best model, or a checkpoint. Nothing appears unless onnxruntime agrees with torch."""
    if run is None:
        raise StcurateError("--layout onnx exports a model. Name a run or a checkpoint.")
    if str(run) == "pretrained" or model_file(run).suffix.lower() == ".onnx":
        raise StcurateError(f"{run} is an ONNX model already. Name a run or a checkpoint.")
    refuse_taken(out, _FILES)
    checkpoint = model_file(run)
    model, about = checkpoints.load_model(checkpoint)
    graph, config = to_onnx(model, about.plan.model)
    with staged(out) as stage:
        folder = stage.folder
        (folder / MODEL_FILE).write_bytes(graph)
        write_json(folder / CONFIG_FILE, config)
        with needs_extra("torch", "--layout onnx"):
            exported = ExportedModel(folder)
        _check_against_torch(exported, model, checkpoint)
        (folder / _CHARACTERS).write_bytes("".join(f"{c}\n" for c in model.alphabet.characters).encode())
        (folder / _SCRIPT).write_bytes(Path(standalone.__file__).read_bytes())
        (folder / _REQUIREMENTS).write_bytes("".join(f"{name}\n" for name in _PACKAGES).encode())
        (folder / _README).write_bytes(templates.render("exporting/onnx_readme.md", config=config))
        stage.publish(_FILES)
    return Exported(layout="onnx", build=about.digest, usage=list(map(typed, _usage(out, config))))


def _usage(out: Path, config: Config) -> list[str]:
    lines = [f'pip install -r "{out / _REQUIREMENTS}"', f'python "{out / _SCRIPT}" IMAGE...']
    if config["model"] == "ppocr":
        lines.append(f'In RapidOCR: RapidOCR(params={{"Rec.model_path": {str(out / MODEL_FILE)!r}}})')
    return lines


def _check_against_torch(exported: ExportedModel, model: Recogniser, checkpoint: Path) -> None:
    config, rng = exported.config, Random(0)
    mode = "L" if config["channels"] == "grey" else "RGB"
    for texts in _TRIAL_BATCHES:
        size = _TRIAL_CHARACTER_WIDTH * len(texts[0]), _TRIAL_HEIGHT
        crops = (np.asarray(draw_word(text, rng).resize(size).convert(mode)) for text in texts)
        batch = np.stack([standalone.resize(crop, config) for crop in crops])
        with torch.inference_mode():
            expected = model(torch.from_numpy(batch)).softmax(2).numpy()
        for by_torch, by_onnx in zip(expected, exported.probabilities(batch), strict=True):
            if not _agree(by_torch, by_onnx, model, config):
                raise StcurateError(
                    f"{checkpoint}: onnxruntime and torch {torch.__version__} read differently with it, so "
                    "nothing was exported. If its training diverged, train again; otherwise upgrade both."
                )


def _agree(
    by_torch: NDArray[np.float32], by_onnx: NDArray[np.float32], model: Recogniser, config: Config
) -> bool:
    """Compare one image's probabilities, steps × classes. The export's classes may be in another order."""
    special = len(model.alphabet.special)
    place = {token: number for number, token in enumerate(config["tokens"])}
    order = [*range(special), *(place[character] for character in model.alphabet.characters)]
    if len(by_onnx) != len(by_torch):
        return False
    by_onnx = by_onnx[:, order]
    # An attention decoder reads its own last choice, so after a tie that falls the other way all may differ.
    other_choice = np.flatnonzero(by_onnx.argmax(axis=1) != by_torch.argmax(axis=1))
    steps = other_choice[0] + 1 if config["end_tokens"] and len(other_choice) else len(by_torch)
    return bool(np.abs(by_onnx - by_torch)[:steps].max() <= _TOLERANCE)
