"""OpenImages V5 text, TextOCR, MJSynth and SynthText in miniature."""

import json

import numpy as np
from PIL import Image

from stcurate.drawn.scenes import draw_photos
from stcurate.drawn.source_writer import AWKWARD, SourceWriter


def _image_entry(writer: SourceWriter, file: str, file_name: str, image_id: int | str) -> dict[str, object]:
    with Image.open(writer.path(file)) as photo:
        return {"id": image_id, "file_name": file_name, "width": photo.width, "height": photo.height}


def openimages(writer: SourceWriter) -> None:
    for name in ("train_1", "train_2", "train_5", "train_f", "validation"):
        first_digit = "0" if name == "validation" else name[-1]
        file = f"{name}/{first_digit}{{:015x}}.jpg"
        images, words = [], list[object]()  # every file counts its ids from the start
        extra = [*AWKWARD, "blur", "rue"] if name in ("train_1", "validation") else []
        for number, annotations in draw_photos(writer, name, file, extra, curved=True):
            images.append(
                _image_entry(writer, file.format(number), f"openimages_v5/{file.format(number)}", number)
            )
            for annotation in annotations:
                text = annotation.text
                attributes = {
                    "transcription": None if text == "blur" else text,
                    "legible": text != "blur",
                    "language": "not english" if text == "rue" else "english",
                }
                place = {"image_id": number, "bbox": annotation.box, "segmentation": [annotation.outline]}
                words.append({"id": len(words), "attributes": attributes} | place)
        content = json.dumps({"images": images, "annotations": words})
        writer.write(f"text_spotting_openimages_v5_{name}.json", content)


def textocr(writer: SourceWriter) -> None:
    for digit, part in (("a", "train"), ("b", "val")):
        file = f"train_images/{digit}{{:015x}}.jpg"
        images, words = {}, {}
        for number, annotations in draw_photos(writer, part, file, [*AWKWARD, "blur", "No."], curved=True):
            stem = f"{digit}{number:015x}"
            images[stem] = _image_entry(writer, file.format(number), f"train/{stem}.jpg", stem)
            for index, annotation in enumerate(annotations, 1):
                text = "." if annotation.text == "blur" else annotation.text
                place = {"image_id": stem, "bbox": annotation.box, "points": annotation.outline}
                words[f"{stem}_{index}"] = {"utf8_string": text} | place
        writer.write(f"TextOCR_0.1_{part}.json", json.dumps({"imgs": images, "anns": words}))


def mjsynth(writer: SourceWriter) -> None:
    root = "mnt/ramdisk/max/90kDICT32px"
    for folder, part in enumerate(("train", "val", "test"), 1):
        names = {
            f"{folder}/{n % 3}/{n}_{text}_{7 * n}.jpg": text for n, text in enumerate(writer.texts(part))
        }
        for name, text in names.items():
            writer.crop(f"{root}/{name}", text, mode="L")
        lines = (f"./{name} {7 * number}\n" for number, name in enumerate(names))
        writer.write(f"{root}/annotation_{part}.txt", "".join(lines))
        if part == "train":
            writer.write(f"{root}/{next(iter(names))}", "")  # as some of the real files are


def synthtext(writer: SourceWriter) -> None:
    from scipy.io import savemat

    scenes = [["Alone"], ["Lines:", "(and", "don't", "I"], *writer.texts_by_photo("train")]
    cells = {name: np.empty((1, len(scenes)), object) for name in ("imnames", "wordBB", "txt")}
    for number, texts in enumerate(scenes):
        name = f"{number // 8 + 1}/ballet_{number // 2}_{number % 2}.jpg"
        corners = np.array([word.quad for word in writer.scene(f"SynthText/{name}", texts)], np.float32)
        cells["imnames"][0, number] = np.array([name])
        cells["wordBB"][0, number] = corners.reshape(-1, 4, 2).T.squeeze()
        blocks = ["\n".join(texts[:2]), " ".join(texts[2:])]
        cells["txt"][0, number] = np.array([block for block in blocks if block])
    savemat(writer.path("SynthText/gt.mat"), cells)


LAYOUTS = {layout.__name__: layout for layout in (openimages, textocr, mjsynth, synthtext)}
