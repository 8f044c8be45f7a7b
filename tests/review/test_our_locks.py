"""The demo build and the real samples are held to `manifests/locks`. After a deliberate change, run:

STCURATE_UPDATE_LOCKS=1 pytest tests/review/test_our_locks.py
"""

import os
import string
from pathlib import Path

import pytest
from PIL import Image, ImageDraw, ImageFont
from xxhash import xxh3_64_hexdigest

import stcurate
from review.data import encoded

LOCKS = Path(__file__).parents[2] / "manifests" / "locks"
UPDATE = os.environ.get("STCURATE_UPDATE_LOCKS") == "1"


def hold(build, name):
    pytest.importorskip("cv2", "5", reason="OpenCV 4 decides a few borderline near copies otherwise")
    if UPDATE:
        stcurate.lock(build, LOCKS / name)
    result = stcurate.check(build, lock=LOCKS / name)
    assert result.passed, f"{result}\n\n{__doc__}"


def pillow_print():
    """A digest of how this Pillow draws, warps and encodes. No code of ours takes part in it."""
    page = Image.radial_gradient("L").resize((2400, 900), Image.Resampling.BILINEAR)
    draw, widths = ImageDraw.Draw(page), []
    for line, size in enumerate(range(22, 34)):
        font = ImageFont.load_default(size)
        widths += map(font.getlength, text := string.printable[:95] + "É漢")
        for bold in (0, 1):
            draw.text((3.3, 72 * line + 36 * bold + 0.6), text, font=font, fill=255, stroke_width=bold)
    page = page.transform(
        page.size, Image.Transform.AFFINE, (1, 0.1, -9, 0.01, 1, 0), Image.Resampling.BILINEAR
    )
    page = Image.merge("RGB", [page, page.rotate(180), page])
    files = encoded(page, "JPEG", quality=92), encoded(page.crop((0, 0, 600, 300)))
    return xxh3_64_hexdigest(b"".join([repr(widths).encode(), page.tobytes(), *files]))


def test_the_demo_build_holds_its_lock(tmp_path):
    """Drawn data is the lock's input, and it varies with FreeType, zlib and libjpeg."""
    if UPDATE:
        (LOCKS / "demo.pillow").write_text(pillow_print() + "\n")
    if pillow_print() != (LOCKS / "demo.pillow").read_text().strip():
        pytest.skip("this Pillow draws otherwise than the one that the demo's lock was made with")
    hold(stcurate.demo(tmp_path), "demo.json")


def test_the_real_samples_hold_their_lock(real_build):
    hold(real_build, "real-samples.json")
