"""Sound samples lost to matching, on drawn data in which all look alike: python benchmarks/distinct.py"""

import string
import tempfile
from functools import cache
from pathlib import Path
from random import Random

import copies
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

import stcurate
from stcurate.drawn.lettering import WORDS

font = cache(ImageFont.load_default)
# How a picture was taken: the noise, the blur, the JPEG quality (0 for PNG) and how far the camera shakes.
CAMERAS = {
    "clean": (0, 0, 0, 0),
    "noisy": (3, 0.5, 0, 0),
    "JPEG": (3, 0.7, 80, 0),
    "shaking": (4, 0.7, 85, 2),
}


def taken(image, camera, rng):
    noise, blur, quality, shake = CAMERAS[camera]
    move = 1, 0, rng.uniform(-shake, shake), 0, 1, rng.uniform(-shake, shake)
    image = image.transform(image.size, Image.AFFINE, move, Image.BILINEAR, fillcolor=image.getpixel((0, 0)))
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(blur)))
    pixels = pixels + np.random.default_rng(rng.getrandbits(32)).normal(0, noise, pixels.shape)
    image = Image.fromarray(pixels.round().clip(0, 255).astype(np.uint8))
    return copies.encoded(image, "JPEG", quality=quality) if quality else copies.encoded(image)


def meters(count, rng):
    """Consecutive readings, faint inside a dark frame."""
    for number in range(4200, 4200 + count):
        image = Image.new("L", (240, 96), 40)
        draw = ImageDraw.Draw(image)
        draw.rounded_rectangle((14, 14, 226, 82), 9, fill=170)
        draw.text((40, 26), f"{number:07d}", font=font(38), fill=115)
        yield image, f"{number:07d}"


def forms(count, rng):
    """A printed box in which only an amount changes. Each amount has one other that is nearly the same."""
    for number in range(count):
        amount = f"{10 + number // 2 * 37}.0{'68'[number % 2]}"
        image = Image.new("L", (320, 48), 245)
        draw = ImageDraw.Draw(image)
        draw.rectangle((3, 3, 316, 44), outline=30, width=2)
        draw.text((12, 14), f"Total amount due: {amount}", font=font(17), fill=30)
        yield image, amount


def lines(count, rng):
    """Pairs of lines that differ in a comma's tail."""
    for _ in range(count // 2):
        start, end = (" ".join(rng.choices(WORDS, k=5)) for _ in range(2))
        for text in (f"{start}, {end}", f"{start}. {end}"):
            image = Image.new("L", (int(font(22).getlength(f"{start}, {end}")) + 16, 32), 250)
            ImageDraw.Draw(image).text((8, 3), text, font=font(22), fill=20)
            yield image, text


def characters(count, rng):
    """Twenty classes in one font."""
    for number in range(count):
        image, text = Image.new("L", (36, 40), 235), string.ascii_uppercase[number % 20]
        ImageDraw.Draw(image).text((8 + rng.randint(-2, 2), rng.randint(1, 5)), text, font=font(28), fill=30)
        yield image, text


def samples(kind, camera, count=200):
    rng = Random(0)
    return [(taken(image, camera, rng), label) for image, label in kind(count, rng)]


def main():
    print(f"{'of 200, lost':<12}", *(f"{camera:>16}" for camera in CAMERAS))
    for kind in (meters, forms, lines, characters):
        cells = []
        for camera in CAMERAS:
            made = samples(kind, camera)
            with tempfile.TemporaryDirectory() as name:
                whole = {"inputs": copies.write_list(Path(name, "all"), made)}
                halves = {"inputs": copies.write_list(Path(name, "even"), made[::2])}
                halves["against"] = copies.write_list(Path(name, "odd"), made[1::2])
                builds = [
                    stcurate.build(**how, out=Path(name, f"{n}")) for n, how in enumerate((whole, halves))
                ]
            cells.append(
                "{}; guarded {}".format(*(len(made) - build.info.counts["kept"] for build in builds))
            )
        print(f"{kind.__name__:<12}", *(f"{cell:>16}" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
