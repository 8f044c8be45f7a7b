"""Measure the range of each convolution's input in the detector, for running it in int8.

python benchmarks/calibrate_detector.py DATA > stcurate/networks/detector_ranges.py
"""

import sys
from pathlib import Path
from random import Random

import cv2
import numpy as np

from stcurate import images
from stcurate.drawn.lettering import draw_scene
from stcurate.networks.cpu_runner import CpuRunner, OpenVinoModel, ops, read_onnx, take_pixels
from stcurate.networks.detector_graph import with_faster_head
from stcurate.networks.pretrained import DETECTOR_DEVIATION, DETECTOR_MEAN
from stcurate.networks.quantising import convolutions
from stcurate.networks.weights import find_model

PHOTOS = "svt/img", "own/alto", "lsvt", "rects", "totaltext"  # not IC15's, on which detection is scored
FROM_EACH, SIZE = 8, (640, 384)


def pictures(data):
    for folder in PHOTOS:
        for file in sorted((data / folder).rglob("*.jpg"))[:FROM_EACH]:
            yield images.decode(file.read_bytes()).pixels
    for seed in range(FROM_EACH):
        yield np.asarray(draw_scene(["HARBOUR", "library", "2048"], Random(seed))[0])


def stays_in_float(node):
    """The gates' convolutions cost nothing, and those of the feature pyramid lose too much in int8."""
    users = (user.get_node().get_type_name() for user in node.output(0).get_target_inputs())
    return node.get_input_partial_shape(0)[3].is_static or "ReduceMean" in users


def main(data):
    model = with_faster_head(read_onnx(find_model("det", None)))
    model = take_pixels(model, DETECTOR_MEAN, DETECTOR_DEVIATION)
    chosen = {digest: node for digest, node in convolutions(model).items() if not stays_in_float(node)}
    ends = [
        reduce(node.input_value(0), np.arange(4))
        for node in chosen.values()
        for reduce in (ops.reduce_min, ops.reduce_max)
    ]
    run = CpuRunner(OpenVinoModel(ends, model.get_parameters()), "float32")
    seen = np.array([np.array(run(cv2.resize(pixels, SIZE)[None, ..., ::-1])) for pixels in pictures(data)])
    lows, highs = seen[:, ::2].min(axis=0).clip(max=0), seen[:, 1::2].max(axis=0)
    print(
        '"""The range of the input of each convolution of the detector that runs in int8, by its weights.\n'
    )
    print(f'Written by `benchmarks/calibrate_detector.py`, from {len(seen)} photos and drawn signs.\n"""\n')
    print("RANGES = {")
    for digest, low, high in zip(chosen, lows, highs, strict=True):
        print(f'    "{digest}": ({low:.3f}, {high:.3f}),')
    print("}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
