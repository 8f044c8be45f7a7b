"""Book32, TextVQA and ST-VQA in miniature: a few photos each, since each costs a pass of the detector."""

import json

from stcurate.drawn.lettering import random_text
from stcurate.drawn.source_writer import SourceWriter


def _photos(writer: SourceWriter, names: list[str]) -> None:
    for name in names:
        writer.scene(name, [random_text(writer.rng) for _ in range(6)])


def _photo_count(writer: SourceWriter) -> int:
    return max(writer.words // 40, 1)


def book32(writer: SourceWriter) -> None:
    category, rows = "Cookbooks, Food & Wine", ""
    names = [f"{number:010}.jpg" for number in range(1, _photo_count(writer) + 3)]
    _photos(writer, [f"{category}/{name}" for name in names[:-1]])  # the last link is dead
    for name in names:
        url = f"http://covers.invalid/{name}"
        rows += f'"{int(name[:-4])}","{name}","{url}","The ""Café"" Book","","8","{category}"\n'
    writer.write("Task2/book32-listing.csv", rows, "latin-1")


def textvqa(writer: SourceWriter) -> None:
    for part, folder in (("train", "train_images"), ("test", "test_images")):
        ids = [f"{writer.rng.getrandbits(64):016x}" for _ in range(_photo_count(writer))]
        _photos(writer, [f"{folder}/{key}.jpg" for key in ids])
        questions = [{"image_id": key, "question": "what does the sign say?"} for key in ids * 2]
        writer.write(f"TextVQA_0.5.1_{part}.json", json.dumps({"dataset_type": part, "data": questions}))


def stvqa(writer: SourceWriter) -> None:
    names = [f"VisualGenome/1/{number}.jpg" for number in range(_photo_count(writer))]
    borrowed = ["icdar/img_1.jpg", "coco-text/COCO_train2014_000000999999.jpg"]
    _photos(writer, [*names, "imageNet/n01_1.JPEG", *borrowed])


LAYOUTS = {layout.__name__: layout for layout in (book32, textvqa, stvqa)}
