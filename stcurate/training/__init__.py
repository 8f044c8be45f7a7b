"""The bundled trainer: `train-check` and `train`. Needs torch."""

from stcurate.errors import needs_extra

with needs_extra("torch", "Training"):
    import safetensors  # noqa: F401
    import torch  # noqa: F401
