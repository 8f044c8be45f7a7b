"""RapidOCR on a folder, for `beside_rapidocr.py`, which runs this with the peer's own Python.

python peer_rapidocr.py scenes|crops FOLDER DETECTOR.onnx RECOGNISER.onnx ENGINE PRECISION PART/PARTS OUT.json

With several parts, each process takes its share of the images and one thread.
"""

import json
import os
import sys
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
sys.modules["openvino_telemetry"] = None  # older releases do not know that variable

import cv2  # noqa: E402
from rapidocr import EngineType, RapidOCR  # noqa: E402
from rapidocr.ch_ppocr_rec import TextRecInput  # noqa: E402

job, folder, detector, recogniser, engine, precision, share, out = sys.argv[1:]
part, parts = map(int, share.split("/"))
files = sorted(Path(folder).iterdir())[part::parts]

settings = {"Global.use_cls": False, "Global.log_level": "error"}
for network, file in (("Det", detector), ("Rec", recogniser)):  # with files named, it downloads nothing
    settings |= {f"{network}.model_path": file, f"{network}.engine_type": EngineType(engine)}
if parts > 1:
    cv2.setNumThreads(1)
    settings["EngineConfig.onnxruntime.intra_op_num_threads"] = 1
    settings["EngineConfig.openvino.inference_num_threads"] = 1
    settings["EngineConfig.openvino.enable_cpu_pinning"] = False
if (engine, precision) == ("openvino", "float32"):  # it has no setting for this
    from rapidocr.inference_engine.openvino.device_config import CPUConfig

    get_config = CPUConfig.get_config
    CPUConfig.get_config = lambda self: get_config(self) | {"INFERENCE_PRECISION_HINT": "f32"}
ocr = RapidOCR(params=settings)

results = {}
if job == "scenes":
    for file in files:
        lines = getattr(ocr(file, return_word_box=True), "word_results", ())
        words = [word for line in lines if line and line[0] for word in line]
        results[file.name] = [[float(value) for point in corners for value in point] for *_, corners in words]
else:
    ocr(files[0], use_det=False)  # loads the recogniser, which then takes all crops at once, in its batches
    texts = ocr.text_rec(TextRecInput(img=[cv2.imread(str(file)) for file in files])).txts
    results = {file.name: text for file, text in zip(files, texts, strict=True)}
Path(out).write_text(json.dumps(results))
