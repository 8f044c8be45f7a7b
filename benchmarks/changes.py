"""Near copies of real crops: the changes that trainers and augmentation tools make, and video frames."""

import io
from random import Random

import cv2
import numpy as np
from PIL import Image, ImageEnhance, ImageFilter


def jpeg(image, quality=90):
    file = io.BytesIO()
    image.convert("RGB").save(file, "JPEG", quality=quality)
    return file.getvalue()


def padded(crop, rng):
    """As PaddleOCR does: 48 pixels high, and filled on the right to 320."""
    canvas = Image.new("RGB", (320, 48), rng.choice(["black", "grey"]))
    canvas.paste(crop.resize((min(-(-48 * crop.width // crop.height), 320), 48), Image.BILINEAR))
    return canvas


def letterboxed(crop, rng):
    width, height = rng.choice([(128, 128), (224, 224), (256, 64)])
    scale = min(width / crop.width, height / crop.height)
    inner = crop.resize(
        (max(round(crop.width * scale), 1), max(round(crop.height * scale), 1)), Image.BILINEAR
    )
    canvas = Image.new("RGB", (width, height), rng.choice(["black", "white", (114, 114, 114)]))
    canvas.paste(inner, ((width - inner.width) // 2, (height - inner.height) // 2))
    return canvas


def turned(degrees):
    def change(crop, rng):
        angle, fill = degrees * rng.choice([-1, 1]), rng.choice(["black", "black", "white", None])
        if fill:
            return crop.rotate(angle, Image.BILINEAR, expand=rng.random() < 0.5, fillcolor=fill)
        turn = cv2.getRotationMatrix2D((crop.width / 2, crop.height / 2), angle, 1)
        return Image.fromarray(
            cv2.warpAffine(np.asarray(crop), turn, crop.size, borderMode=cv2.BORDER_REPLICATE)
        )

    return change


def sheared(crop, rng):
    shear = rng.uniform(0.1, 0.25) * rng.choice([-1, 1])
    return crop.transform(
        crop.size, Image.AFFINE, (1, shear, -shear * crop.height / 2, 0, 1, 0), Image.BILINEAR
    )


CHANGES = {
    "padded": padded,
    "letterboxed": letterboxed,
    "20% darker": lambda crop, rng: ImageEnhance.Brightness(crop).enhance(0.8),
    "25% lighter": lambda crop, rng: ImageEnhance.Brightness(crop).enhance(1.25),
    "contrast": lambda crop, rng: ImageEnhance.Contrast(crop).enhance(rng.choice([0.6, 1.4])),
    "channels swapped": lambda crop, rng: Image.merge("RGB", crop.split()[::-1]),
    "blurred": lambda crop, rng: crop.filter(
        ImageFilter.GaussianBlur(rng.choice([1, 1.5, crop.height / 20]))
    ),
    "sheared": sheared,
    "turned 4°": turned(4),
    "turned 10°": turned(10),
}


def next_frame(photo, boxes, rng: Random):
    """The photo a moment later, and a detector's boxes on it: moved, blurred, relit and with new noise."""
    pixels = np.asarray(photo)
    move = cv2.getRotationMatrix2D(
        (photo.width / 2, photo.height / 2), rng.uniform(-2, 2), rng.uniform(0.92, 1.08)
    )
    move[:, 2] += rng.uniform(-8, 8), rng.uniform(-8, 8)
    pixels = cv2.warpAffine(pixels, move, photo.size, borderMode=cv2.BORDER_REFLECT)
    pixels = cv2.blur(pixels, (rng.choice([1, 1, 3]), 1)) * np.float32(rng.uniform(0.85, 1.15))
    pixels += 3 * np.random.default_rng(rng.getrandbits(32)).standard_normal(pixels.shape, np.float32)
    moved = []
    for left, top, right, bottom in boxes:
        corners = np.array([[left, top, 1], [right, top, 1], [right, bottom, 1], [left, bottom, 1]]) @ move.T
        reach = 0.1 * min(bottom - top, right - left)
        sides = [side + rng.uniform(-reach, reach) for side in (*corners.min(axis=0), *corners.max(axis=0))]
        moved.append([min(max(round(side), 0), end) for side, end in zip(sides, photo.size * 2, strict=True)])
    return Image.open(io.BytesIO(jpeg(Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), 80))), moved
