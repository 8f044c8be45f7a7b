"""Properties of the split, the geometry and the image codecs."""

import io
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from stcurate import images
from stcurate.pipeline import geometry
from stcurate.pipeline.split import choose_photos

points = st.lists(st.tuples(st.integers(-50, 300), st.integers(-50, 300)), max_size=6)


@given(st.lists(st.integers(1, 40), max_size=10), st.integers(0, 120))
def test_whole_photos_come_as_close_as_any_could(words, target):
    sums = (sum(some) for count in range(len(words) + 1) for some in combinations(words, count))
    words = np.array(words, int)
    assert words[choose_photos(words, target)].sum() == max(total for total in sums if total <= target)


@given(st.integers(0, 10_000))
def test_many_photos_give_the_exact_tenth_from_the_front(seed):
    words = np.random.default_rng(seed).integers(1, 60, 3000)
    taken = choose_photos(words, int(words.sum()) // 10)
    assert words[taken].sum() == words.sum() // 10
    assert taken[:200].all()


@given(st.lists(points, min_size=1, max_size=5))
def test_a_box_is_empty_just_when_its_points_are_in_line(outlines):
    values = np.array([number for outline in outlines for point in outline for number in point], float)
    boxes = geometry.bounding_boxes(values, np.array([2 * len(outline) for outline in outlines]))
    for outline, box in zip(outlines, boxes.tolist(), strict=True):
        turns = (
            (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])
            for a, b, c in combinations(outline, 3)
        )
        extent = [max(end(axis), 0) for end in (min, max) for axis in zip(*outline, strict=True)]
        assert box == (extent if any(turns) else [0, 0, 0, 0])


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("turn", range(1, 9))
def test_exif_turns_agree_with_pillows(kind, turn):
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = turn
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (8, 24, 3), np.uint8)).save(
        file, kind, exif=exif
    )
    expected = ImageOps.exif_transpose(Image.open(file))
    assert np.array_equal(images.decode(file.getvalue()).pixels, expected)
    assert images.size(file.getvalue()) == expected.size


@given(
    st.sampled_from(["JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP"]),
    st.integers(0, 2000),
    st.binary(max_size=4),
)
def test_a_damaged_image_decodes_or_is_refused(kind, at, junk):
    file = io.BytesIO()
    Image.effect_mandelbrot((48, 24), (-2, -1, 1, 1), 50).convert("RGB").save(file, kind)
    data = file.getvalue()
    at %= len(data)
    try:
        pixels = images.decode(data[:at] + junk + data[at + len(junk) :] if junk else data[:at]).pixels
    except images.UnreadableImageError:
        return
    assert pixels.dtype == np.uint8
    assert pixels.shape[2] == 3


def test_an_image_past_the_limit_is_refused_from_its_header():
    file = io.BytesIO()
    Image.new("RGB", (16, 16)).save(file, "JPEG")
    huge = file.getvalue().replace(b"\x08\x00\x10\x00\x10", b"\x08\xf0\x00\xf0\x00")
    with pytest.raises(images.UnreadableImageError, match="over the limit"):
        images.decode(huge)
