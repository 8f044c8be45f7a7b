"""RapidOCR's word boxes for a folder of photos. `detection_figures.py` runs this with the peer's own Python.

python detection_peer.py PHOTOS DETECTOR.onnx RECOGNISER.onnx OUT.json
"""

import json
import os
import sys
import time
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from rapidocr import RapidOCR

photos, detector, recogniser, out = sys.argv[1:]
settings = {"Det.model_path": detector, "Rec.model_path": recogniser}  # so that it downloads nothing
ocr = RapidOCR(params=settings | {"Global.use_cls": False, "Global.log_level": "error"})
boxes, start = {}, time.perf_counter()
for photo in sorted(Path(photos).glob("*.jpg")):
    lines = getattr(ocr(photo, return_word_box=True), "word_results", ())
    words = [word for line in lines if line and line[0] for word in line]
    boxes[photo.name] = [[float(value) for point in corners for value in point] for _, _, corners in words]
Path(out).write_text(json.dumps({"boxes": boxes, "seconds": time.perf_counter() - start}))
