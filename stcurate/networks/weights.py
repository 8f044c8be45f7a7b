"""Finding the pretrained detector and recogniser: in the user's folder, or else on the Hugging Face hub."""

import hashlib
import os
import re
from pathlib import Path
from typing import Literal, NamedTuple

from stcurate.errors import MissingDataError, needs_extra
from stcurate.store.folder import Folder

Kind = Literal["det", "rec"]
VARIABLE = "STCURATE_WEIGHTS"
CONFIG_FILE = "inference.yml"  # beside the recogniser; it lists the characters


class PublishedModel(NamedTuple):
    repository: str
    revision: str
    sha256: str


PUBLISHED: dict[Kind, PublishedModel] = {
    "det": PublishedModel(
        "PaddlePaddle/PP-OCRv6_small_det_onnx",
        "28fe5895c24fd108c19eb3e8479f4ab385fbfc62",
        "d73e0058b7a8086bbd57f3d10b8bcd4ff95363f67e06e2762b5e814fe9c9410e",
    ),
    "rec": PublishedModel(
        "PaddlePaddle/PP-OCRv6_small_rec_onnx",
        "b8f84f0b80c529de40b4fbb3544b84fa7233a513",
        "5435fd747c9e0efe15a96d0b378d5bd157e9492ed8fd80edf08f30d02fa24634",
    ),
}


def find_model(kind: Kind, folder: Path | str | None) -> Path:
    """Return the ONNX file of the detector (`det`) or the recogniser (`rec`)."""
    folder = folder or os.environ.get(VARIABLE)
    file = _in_folder(kind, Path(folder).expanduser()) if folder else _from_hub(kind)
    return file.absolute()


def _in_folder(kind: Kind, root: Path) -> Path:
    """The model is the `.onnx` file with `det` or `rec` in its name or in that of its folder."""
    folder = Folder(root)
    words = {file: set(re.split(r"[\W_]", folder.relative(file).lower())) for file in folder.files("*.onnx")}
    found = [file for file in words if kind in words[file]]
    found = [file for file in found if words[file] >= {"ocrv6", "small"}] or found
    if len(found) > 1:
        raise MissingDataError(f"{root} holds several '{kind}' models: {found[0]} and {found[1]}. Keep one.")
    if not found:
        why = f"holds no .onnx file with '{kind}' in its path" if root.is_dir() else "is not a folder"
        commands = _download_commands(root)
        raise MissingDataError(f"{root}, given for the weights, {why}. Fill it with:\n{commands}")
    return found[0]


def _from_hub(kind: Kind) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    with needs_extra("torch", "Downloading the pretrained weights"):
        from huggingface_hub import hf_hub_download

    repository, revision, sha256 = PUBLISHED[kind]
    try:
        file = Path(hf_hub_download(repository, "inference.onnx", revision=revision))
        if kind == "rec":
            hf_hub_download(repository, CONFIG_FILE, revision=revision)
    except Exception as error:  # its HTTP client's errors come through, and share no base with its own
        raise MissingDataError(
            f"{repository} could not be downloaded from the Hugging Face hub ({type(error).__name__}). "
            f"Where the hub can be reached, run:\n{_download_commands(Path('weights'))}\n"
            f"Then bring that folder here, and set {VARIABLE}=weights."
        ) from error
    if hashlib.sha256(file.read_bytes()).hexdigest() != sha256:
        raise MissingDataError(
            f"{file}: its SHA-256 is not that of the release. Download it again with:\n"
            f"  hf download {repository} --revision {revision} --force-download"
        )
    return file


def _download_commands(folder: Path) -> str:
    return "\n".join(
        f'  hf download {model.repository} --revision {model.revision} --local-dir "{folder / kind}"'
        for kind, model in PUBLISHED.items()
    )
