"""ImageNet weights for a backbone, from a safetensors file or the Hugging Face hub."""

from pathlib import Path

from stcurate.errors import StcurateError, needs_extra
from stcurate.training import checkpoints
from stcurate.training.models.base import Recogniser


def load(model: Recogniser, source: str) -> None:
    """Fill the whole backbone, or raise. Names are those of timm and torchvision."""
    weights, _ = checkpoints.read_tensors(_file(source))
    if (patches := weights.get("patch_embed.proj.weight")) is not None:
        weights["patch_embed.proj.weight"] = patches.sum(1, keepdim=True)  # for grey input
    wanted = model.features.state_dict()
    # Loginov's one-channel first convolution stays random.
    names = [name for name in wanted if name != "conv1.weight" and "num_batches" not in name]
    if misfits := [
        name for name in names if name not in weights or weights[name].shape != wanted[name].shape
    ]:
        raise StcurateError(
            f"{source}: {len(misfits)} of the backbone's {len(names)} tensors are missing or of another "
            f"shape, such as {misfits[0]}. They fit only the paper's scale and image_size; "
            "--set imagenet= trains without them."
        )
    model.features.load_state_dict(wanted | {name: weights[name] for name in names})


def _file(source: str) -> Path:
    if Path(source).suffix == ".safetensors" or Path(source).is_file():
        return Path(source)
    with needs_extra("torch", "Downloading ImageNet weights"):
        from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(source, "model.safetensors"))
    except Exception as error:  # the hub's client raises its HTTP library's errors as well as its own
        raise StcurateError(
            f"{source}: cannot be fetched from the Hugging Face hub ({str(error).splitlines()[0]}). Name a "
            "copy with --set imagenet=FILE.safetensors, or train without it: --set imagenet="
        ) from None
