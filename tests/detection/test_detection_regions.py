"""The two passes of the detector on a CPU, and the changes to its graph."""

import os
import platform
import subprocess
import sys
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont

from stcurate.detection import regions, text_lines
from stcurate.drawn.lettering import draw_scene
from stcurate.networks.cpu_runner import CpuRunner, read_onnx, take_pixels
from stcurate.networks.detector_graph import with_faster_head
from stcurate.networks.detector_ranges import RANGES
from stcurate.networks.pretrained import DETECTOR_DEVIATION, DETECTOR_MEAN, LineDetector
from stcurate.networks.quantising import convolutions

SCENE = np.asarray(draw_scene(["HARBOUR", "library"], Random(1))[0].resize((320, 192)))
traces = st.tuples(st.integers(0, 159), st.integers(0, 95), st.integers(1, 70), st.integers(1, 12))


@pytest.fixture(scope="module")
def detector(models):
    return LineDetector(models["det"], "cpu", "float32", int8=True)


def overlap(first, second):
    first, second = first > text_lines.TEXT_LEVEL, second > text_lines.TEXT_LEVEL
    return (first & second).sum() / (first | second).sum()


@given(st.lists(traces, min_size=1, max_size=8))
def test_a_mosaic_holds_every_trace_once_and_unchanged(boxes):
    small_map = np.zeros((96, 160), np.uint8)
    for left, top, width, height in boxes:
        small_map[top : top + height, left : left + width] = 2
    image = np.random.default_rng(0).integers(0, 256, (384, 640, 3), np.uint8)
    mosaic = regions.pack(regions.find_regions(small_map, (640, 384)))
    painted, covered = regions.paint(mosaic, image), np.zeros((384, 640), int)
    assert mosaic.width % text_lines.COARSEST_STRIDE == mosaic.height % text_lines.COARSEST_STRIDE == 0
    for region, place in mosaic.places.items():
        assert np.array_equal(painted[place.pixels], image[region.pixels])
        covered[region.pixels] += 1
    assert covered.max() == 1
    assert covered[::4, ::4][small_map > 0].all()


def test_the_changed_graph_gives_the_map_of_the_file(models):
    as_stored = take_pixels(read_onnx(models["det"]), DETECTOR_MEAN, DETECTOR_DEVIATION)
    expected = CpuRunner(as_stored, "float32")(SCENE[None, ..., ::-1])[0][0, 0] * 255
    changed = LineDetector(models["det"], "cpu", "float32")
    text_map, context = changed.run_on_cpu(SCENE)
    assert expected.max() > 200
    assert abs(text_map - expected).max() < 0.6
    assert np.array_equal(changed.run_on_cpu(SCENE, context).text_map, text_map)
    assert not np.array_equal(changed.run_on_cpu(SCENE, context * 0).text_map, text_map)


def test_every_range_finds_its_convolution(models):
    """Two of them belong to the faster head, so this also shows that the head was recognised."""
    model = take_pixels(with_faster_head(read_onnx(models["det"])), DETECTOR_MEAN, DETECTOR_DEVIATION)
    assert set(RANGES) <= set(convolutions(model))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="int8 and AVX2 are x86's")
def test_int8_holds_on_a_cpu_that_has_neither_vnni_nor_bfloat16(models, tmp_path):
    np.save(tmp_path / "scene.npy", SCENE)
    script = """if True:
        import sys, pathlib, numpy as np
        from stcurate.networks.pretrained import LineDetector, LineRecogniser
        model, recogniser, folder = map(pathlib.Path, sys.argv[1:])
        LineRecogniser(recogniser, "cpu", "auto").frames([np.zeros((48, 96, 3), np.uint8)])  # must not crash
        both = [LineDetector(model, "cpu", "auto", int8) for int8 in (True, False)]
        scene = np.load(folder / "scene.npy")
        np.save(folder / "maps.npy", [each.run_on_cpu(scene).text_map for each in both])
    """
    limited = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    subprocess.run(
        [sys.executable, "-c", script, models["det"], models["rec"], tmp_path], env=limited, check=True
    )
    in_int8, in_float = np.load(tmp_path / "maps.npy")
    assert not np.array_equal(in_int8, in_float)
    assert overlap(in_int8, in_float) > 0.95


def page(size, places, letters):
    image = Image.new("RGB", size, "ivory")
    for place in places:
        ImageDraw.Draw(image).text(place, "Meter reading 2048", "black", ImageFont.load_default(letters))
    return np.asarray(image)


def run_counting(detector, image, monkeypatch):
    """The lines that are found, and the share of the image's pixels in each pass."""
    passes, run = [], detector.run_on_cpu

    def counted(pixels, *context):
        passes.append(pixels.size / image.size)
        return run(pixels, *context)

    with monkeypatch.context() as patch:
        patch.setattr(detector, "run_on_cpu", counted)
        return text_lines.find_lines(regions.text_maps(detector, [image])[0], image.shape[1::-1]), passes


def test_only_the_parts_with_text_get_a_second_pass(detector, monkeypatch):
    places = [(2, 2), (500, 300), (840, 610)]
    found, passes = run_counting(detector, page((1024, 640), places, 18), monkeypatch)
    assert np.array([line.origin for line in found]) == pytest.approx(np.array(places), abs=12)
    assert sum(passes) < 0.5
    assert run_counting(detector, page((1024, 640), [], 18), monkeypatch) == ([], [0.25])


def test_a_page_of_small_print_runs_whole(detector, monkeypatch):
    places = [(x, y) for x in range(10, 560, 170) for y in range(10, 630, 24)]
    found, passes = run_counting(detector, page((672, 640), places, 12), monkeypatch)
    assert (len(found), passes[-1]) == (len(places), 1)


def test_a_map_does_not_depend_on_the_other_photos(detector):
    photos = [page((800, 512), [(90 * n, 70 * n)], 16 + 6 * n) for n in range(3)]
    together = regions.text_maps(detector, photos)
    for photo, expected in zip(photos[::-1], together[::-1], strict=True):
        assert np.array_equal(regions.text_maps(detector, [photo])[0], expected)
