"""Lines and words from made-up outputs of the networks."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stcurate.detection.text_lines import Line, find_lines, input_size, straightened
from stcurate.detection.words import split_line
from stcurate.networks.strips import STRIDE, Frames, read_words, text_of, to_strip
from stcurate.networks.workers import NetworkWorkers


def frames(text):
    """`-` is CTC's blank, and `~` a blank that may be a space."""
    space = np.array([{" ": 0.9, "~": 0.2}.get(c, 0) for c in text], np.float32)
    return Frames([c.strip("-~") for c in text], np.full(len(text), 0.8, np.float32), space)


def test_repeats_merge_and_a_plausible_space_parts_words():
    assert [text_of(word) for word in read_words(frames(" -aa-ab  -c~d- "))] == ["aab", "c", "d"]


@given(st.text("ab- ~", min_size=1, max_size=60), st.integers(0, 15))
def test_words_stay_in_their_line_in_order_and_apart(text, padding):
    width = max(len(text) * STRIDE - padding, STRIDE)
    line = Line(np.array([10.0, 20.0]), np.array([width, 0.0]), np.array([0, 48.0]), 0.9)
    words = split_line(line, width, frames(text))
    edges = [x for word in words for x in (word.polygon[0], word.polygon[2])]
    assert [10, *edges, 10 + width] == sorted([10, *edges, 10 + width])
    assert [word.text for word in words] == ([text_of(word) for word in read_words(frames(text))] or [""])


@given(st.integers(8, 60_000), st.integers(8, 60_000))
def test_the_detectors_input_is_bounded_whatever_the_photo(width, height):
    across, down = input_size(width, height, 736, 3_000_000)
    assert across % 32 == down % 32 == 0
    assert 0 < across * down < 3_400_000
    assert max(across, down) <= 16_384


def test_a_small_photo_is_enlarged_and_a_usual_one_is_not():
    assert input_size(330, 500, 736, 3_000_000) == (736, 1120)
    assert input_size(1024, 768, 736, 3_000_000) == (1024, 768)


@given(st.integers(1, 300), st.integers(1, 5000))
def test_any_crop_fits_its_strip(height, width):
    strip, used = to_strip(np.zeros((height, width, 3), np.uint8))
    assert strip.shape[0] == 48
    assert (strip[:, :used] == 0).all()
    assert used <= strip.shape[1] <= 1.25 * used + 16


@pytest.mark.parametrize("degrees", [-90, -60, -40, -10, 0, 25, 40, 70])
def test_a_tilted_line_comes_out_level_and_the_right_way_up(degrees):
    text_map, photo = np.zeros((200, 300), np.uint8), np.zeros((400, 600, 3), np.uint8)
    cv2.fillPoly(text_map, [cv2.boxPoints(((150, 100), (120, 12), degrees)).round().astype(np.int32)], 230)
    (line,) = find_lines(text_map, (600, 400))
    assert line.score == pytest.approx(0.9, abs=0.02)
    assert line.origin + (line.along + line.down) / 2 == pytest.approx([301, 201], abs=2)
    assert line.is_vertical == (abs(degrees) > 45)
    if not line.is_vertical:
        photo[..., 0], photo[:200, :, 1] = np.arange(600) // 3, 255
        level = straightened(photo[::2, ::2].copy(), line, (600, 400)).astype(int)
        middle = level.shape[1] // 2
        assert level.shape[1] > 3 * level.shape[0]
        assert level[0, -1, 0] > level[0, 0, 0]
        assert level[0, middle, 1] > 200 > level[-1, middle, 1]


@given(st.integers(0, 20_000), st.integers(1, 64), st.sampled_from([1, 4]))
def test_shards_cover_every_photo_once(count, workers, threads):
    engine = type("Engine", (), {"workers": workers})
    assert [at for span in NetworkWorkers(engine, False, threads).shards(count) for at in span] == list(
        range(count)
    )
