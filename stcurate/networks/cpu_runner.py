"""Running an ONNX model on the CPU, with OpenVINO. This is the only module that imports it."""

import os
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stcurate.errors import StcurateError, needs_extra, unknown

# People limit oneDNN's instructions to imitate an older CPU. Only some of OpenVINO's kernels obey that, and
# the mixture crashes, so the others get the same limit.
_ISA_LIMIT = os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA")
if _ISA_LIMIT:
    os.environ.setdefault("OV_CPU_MAX_ISA", _ISA_LIMIT.upper())

# Importing OpenVINO imports its model converter, which reports that to Google Analytics and stores an id
# in the home folder. While its telemetry package cannot be imported, the converter takes a stub instead.
_TELEMETRY = "openvino_telemetry"
_already_loaded = sys.modules.get(_TELEMETRY)
sys.modules[_TELEMETRY] = None  # type: ignore[assignment]
try:
    with needs_extra("torch", "Running a network"):
        import openvino
        from openvino import opset13 as ops
finally:
    del sys.modules[_TELEMETRY]
    if _already_loaded:
        sys.modules[_TELEMETRY] = _already_loaded

__all__ = [
    "CpuRunner",
    "Node",
    "OpenVinoModel",
    "ops",
    "precision_hint",
    "read_metadata",
    "read_onnx",
    "take_pixels",
]

Node: TypeAlias = openvino.Node
OpenVinoModel: TypeAlias = openvino.Model
_CORE = openvino.Core()
_FIRST_CALL = threading.Lock()


def read_onnx(path: Path, data: bytes | None = None) -> OpenVinoModel:
    """Read the model in a file, or in `data` that was made from that file."""
    try:
        return _CORE.read_model(path.read_bytes() if data is None else data)
    except RuntimeError:
        raise StcurateError(
            f"{path}: not an ONNX model that OpenVINO can read, or cut short. Download or export it again."
        ) from None


def read_metadata(model: OpenVinoModel, key: str) -> str | None:
    """Return an entry of the ONNX file's `metadata_props`."""
    place = ["framework", key]
    return str(model.get_rt_info(place).astype(str)) if model.has_rt_info(place) else None


def take_pixels(model: OpenVinoModel, mean: Sequence[float], deviation: Sequence[float]) -> OpenVinoModel:
    """Make a model take bytes, batch × rows × columns × channels, and normalise them itself."""
    builder = openvino.preprocess.PrePostProcessor(model)
    builder.input().tensor().set_element_type(openvino.Type.u8).set_layout(openvino.Layout("NHWC"))
    steps = builder.input().preprocess()
    steps.convert_element_type(openvino.Type.f32).convert_layout(openvino.Layout("NCHW"))
    steps.mean([255 * value for value in mean]).scale([255 * value for value in deviation])
    builder.input().model().set_layout(openvino.Layout("NCHW"))
    return builder.build()


def precision_hint(precision: str) -> str:
    """Return OpenVINO's name for a precision. Float32 stands in for one that the CPU would only emulate."""
    capabilities = _CORE.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    if precision in ("auto", "bfloat16"):
        return "bf16" if "BF16" in capabilities else "f32"
    if precision == "float16":
        return "f16" if "FP16" in capabilities else "f32"
    if precision != "float32":
        raise unknown("precision", precision, ["auto", "float32", "bfloat16", "float16"])
    return "f32"


class CpuRunner:
    """A compiled model that `threads` threads can call at once.

    Each call runs on one core, so its result does not depend on the number of threads.
    """

    def __init__(self, model: OpenVinoModel, precision: str, threads: int = 1) -> None:
        settings = {
            "INFERENCE_PRECISION_HINT": precision_hint(precision),
            "INFERENCE_NUM_THREADS": threads,
            "NUM_STREAMS": threads,
            "ENABLE_CPU_PINNING": False,  # every process would choose the same core
        }
        self._compiled = _CORE.compile_model(model, "CPU", settings)
        self._local = threading.local()

    def input_shape(self, number: int) -> list[int]:
        return list(self._compiled.input(number).shape)

    def __call__(self, *inputs: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        """Return the model's outputs. They are overwritten by this thread's next call."""
        if hasattr(self._local, "request"):
            return self._infer(inputs)
        # OpenVINO's bindings set themselves up in the first call, and deadlock if two threads do so.
        with _FIRST_CALL:
            self._local.request = self._compiled.create_infer_request()
            return self._infer(inputs)

    def _infer(self, inputs: Sequence[NDArray[Any]]) -> tuple[NDArray[Any], ...]:
        arrays = [np.ascontiguousarray(array) for array in inputs]
        return tuple(self._local.request.infer(arrays, share_inputs=True, share_outputs=True).to_tuple())
