"""OpenImages V5 text, TextOCR, MJSynth and SynthText in miniature."""

import json

import numpy as np
from PIL import Image

from stcurate.drawn.scenes import photos
from stcurate.drawn.source_writer import AWKWARD, Easel


def _image(easel: Easel, file: str, file_name: str, image_id: int | str) -> dict[str, object]:
    with Image.open(easel.path(file)) as photo:
        return {"id": image_id, "file_name": file_name, "width": photo.width, "height": photo.height}


def openimages(easel: Easel) -> None:
    for name in ("train_1", "train_2", "train_5", "train_f", "validation"):
        file = f"{name}/{'0' if name == 'validation' else name[-1]}{{:015x}}.jpg"
        images, words = [], list[object]()  # every file counts its ids from the start
        extra = [*AWKWARD, "blur", "rue"] if name in ("train_1", "validation") else []
        for number, signs in photos(easel, name, file, extra, curved=True):
            images.append(_image(easel, file.format(number), f"openimages_v5/{file.format(number)}", number))
            for sign in signs:
                text = sign.word.text
                attributes = {
                    "transcription": None if text == "blur" else text,
                    "legible": text != "blur",
                    "language": "not english" if text == "rue" else "english",
                }
                place = {"image_id": number, "bbox": sign.box, "segmentation": [sign.outline]}
                words.append({"id": len(words), "attributes": attributes} | place)
        content = json.dumps({"images": images, "annotations": words})
        easel.write(f"text_spotting_openimages_v5_{name}.json", content)


def textocr(easel: Easel) -> None:
    for digit, part in (("a", "train"), ("b", "val")):
        file = f"train_images/{digit}{{:015x}}.jpg"
        images, words = {}, {}
        for number, signs in photos(easel, part, file, [*AWKWARD, "blur", "No."], curved=True):
            stem = f"{digit}{number:015x}"
            images[stem] = _image(easel, file.format(number), f"train/{stem}.jpg", stem)
            for index, sign in enumerate(signs, 1):
                text = "." if sign.word.text == "blur" else sign.word.text
                place = {"image_id": stem, "bbox": sign.box, "points": sign.outline}
                words[f"{stem}_{index}"] = {"utf8_string": text} | place
        easel.write(f"TextOCR_0.1_{part}.json", json.dumps({"imgs": images, "anns": words}))


def mjsynth(easel: Easel) -> None:
    root = "mnt/ramdisk/max/90kDICT32px"
    for folder, part in enumerate(("train", "val", "test"), 1):
        names = {f"{folder}/{n % 3}/{n}_{text}_{7 * n}.jpg": text for n, text in enumerate(easel.texts(part))}
        for name, text in names.items():
            easel.crop(f"{root}/{name}", text, mode="L")
        lines = (f"./{name} {7 * number}\n" for number, name in enumerate(names))
        easel.write(f"{root}/annotation_{part}.txt", "".join(lines))
        if part == "train":
            easel.write(f"{root}/{next(iter(names))}", "")  # as some of the real files are


def synthtext(easel: Easel) -> None:
    from scipy.io import savemat

    scenes = [["Alone"], ["Lines:", "(and", "don't", "I"], *easel.signs("train")]
    cells = {name: np.empty((1, len(scenes)), object) for name in ("imnames", "wordBB", "txt")}
    for number, texts in enumerate(scenes):
        name = f"{number // 8 + 1}/ballet_{number // 2}_{number % 2}.jpg"
        corners = np.array([word.quad for word in easel.scene(f"SynthText/{name}", texts)], np.float32)
        cells["imnames"][0, number] = np.array([name])
        cells["wordBB"][0, number] = corners.reshape(-1, 4, 2).T.squeeze()
        blocks = ["\n".join(texts[:2]), " ".join(texts[2:])]
        cells["txt"][0, number] = np.array([block for block in blocks if block])
    savemat(easel.path("SynthText/gt.mat"), cells)


LAYOUTS = {layout.__name__: layout for layout in (openimages, textocr, mjsynth, synthtext)}
