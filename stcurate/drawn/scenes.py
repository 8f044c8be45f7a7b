"""COCO-Text, RCTW, Uber-Text, ArT, LSVT, MLT19 and ReCTS in miniature, with their formats' quirks planted."""

import json
from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple

from PIL import Image

from stcurate.drawn.lettering import DrawnWord
from stcurate.drawn.source_writer import AWKWARD, SourceWriter

_LINE_LABELS = ["Co.,Ltd", 'The "Inn"', "DANCE STUDIO", "出口", "OP#N", "###"]


class OutlinedWord(NamedTuple):
    """A drawn word, with the outline that its label file gives it."""

    word: DrawnWord
    outline: list[int]

    @property
    def text(self) -> str:
        return self.word.text

    @property
    def points(self) -> list[list[int]]:
        return [self.outline[at : at + 2] for at in range(0, len(self.outline), 2)]

    @property
    def box(self) -> list[int]:
        return list(self.word[1:])

    def joined(self, separator: str = ",") -> str:
        return separator.join(map(str, self.outline))


def draw_photos(
    writer: SourceWriter, part: str, name: str, extra: Sequence[str] = (), *, curved: bool = False
) -> Iterator[tuple[int, list[OutlinedWord]]]:
    """Draw a part's photos as `name.format(number)`. The first has the `extra` texts and odd outlines."""
    for number, texts in enumerate(writer.texts_by_photo(part), 1):
        file = name.format(number)
        if number > 1:
            yield number, [OutlinedWord(word, word.quad) for word in writer.scene(file, texts)]
            continue
        words = writer.scene(file, ["Corner", "Crossed", "Backwards", "Bend", *texts, *extra], flush=True)
        outlines = [word.quad for word in words]
        corner, crossed, backwards, bend = outlines[:4]
        corner[0] = corner[6] = -6  # reaches past the photo's left edge
        crossed[4:] = crossed[6:] + crossed[4:6]  # the last two corners are swapped
        backwards[2:4], backwards[6:] = backwards[6:], backwards[2:4]  # runs anticlockwise
        if curved:  # a fifth point, in the top edge
            bend[2:2] = [(bend[0] + bend[2]) // 2, bend[1] + 3]
        yield number, list(map(OutlinedWord, words, outlines))


def cocotext(writer: SourceWriter) -> None:
    for first, part in ((1_000_001, "train"), (1_200_001, "val")):
        lines = []
        for number, text in enumerate([*writer.texts(part), *AWKWARD, "EBB,", "two\r\nlines"], first):
            writer.crop(f"{part}_words/{number}.jpg", text)
            lines.append(f"{number},|{text}|" if "," in text or "\n" in text else f"{number},{text}")
        writer.write(f"{part}_words_gt.txt", "\r\n".join(lines) + "\r\n")


def cocotext_scenes(writer: SourceWriter) -> None:
    images, words = {}, dict[int, object]()
    for digit, part in enumerate(("train", "val"), 1):
        name = f"COCO_train2014_{digit:08}{{:04}}.jpg"
        for number, annotations in draw_photos(
            writer, part, f"train2014/{name}", [*AWKWARD, "74°F", "blur", "rue"]
        ):
            image = digit * 10_000 + number
            images[image] = {"id": image, "file_name": name.format(number), "set": part}
            for annotation in annotations:
                text = annotation.text
                words[len(words) + 1] = {
                    "image_id": image,
                    "utf8_string": escape(text).replace("°", "&#176;"),
                    "bbox": annotation.box,
                    "mask": annotation.outline,
                    "legibility": "illegible" if text == "blur" else "legible",
                    "language": "not english" if text == "rue" else "english",
                }
    writer.write("cocotext.v2.json", json.dumps({"cats": {}, "anns": words, "imgs": images}))


def rctw(writer: SourceWriter) -> None:
    for number, annotations in draw_photos(
        writer, "train", "train_images/image_{}.jpg", [*_LINE_LABELS, "blur"]
    ):
        lines = (f'{a.joined()},{int(a.text in ("###", "blur"))},"{a.text}"\r\n' for a in annotations)
        writer.write(f"train_gts/image_{number}.txt", "".join(lines), "utf-8-sig")
    writer.decoy("icdar2017rctw_test/image_1.jpg")


def uber(writer: SourceWriter) -> None:
    for part in ("train", "val", "test"):
        name = f"{part}/1Kx1K/{part[:2]}_{{:06}}.jpg"
        for number, annotations in draw_photos(
            writer, part, name, ["Main St", "*", "SA*E", "Co.,Ltd"], curved=True
        ):
            lines = [
                f"{annotation.joined(' ')}\t{annotation.text}\tStreetName\n" for annotation in annotations
            ]
            lines += ["10 20 90 20\n"] if number == 1 else []
            writer.write(f"{part}/1Kx1K/truth_{part[:2]}_{number:06}.txt", "".join(lines), "utf-8-sig")
        writer.decoy(f"{part}/1Kx1K/{part[:2]}_000001_blurred.jpg")
        (word,) = writer.scene(f"{part}/4Kx4K/{part[:2]}_000001.jpg", ["Avenue"])
        line = f"{OutlinedWord(word, word.quad).joined(' ')}\t{word.text}\tNone\n"
        writer.write(f"{part}/4Kx4K/truth_{part[:2]}_000001.txt", line)


def _instance(text: str, points: list[list[int]]) -> dict[str, object]:
    return {"transcription": text, "points": points, "illegibility": text in ("###", "blur")}


def art(writer: SourceWriter) -> None:
    labels = {}
    for number, text in enumerate([*writer.texts("train"), *_LINE_LABELS, "blur", " padded "]):
        width, height = writer.crop(f"train_task2_images/gt_{number}_0.jpg", text.strip()).size
        labels[f"gt_{number}_0"] = [_instance(text, [[0, 0], [width, 0], [width, height], [0, height]])]
    writer.write("train_task2_labels.json", json.dumps(labels))


def _instance_scenes(writer: SourceWriter, folder: str, file: str) -> None:
    drawn = draw_photos(writer, "train", f"{folder}/gt_{{}}.jpg", [*_LINE_LABELS, "blur"], curved=True)
    labels = {f"gt_{n}": [_instance(a.text, a.points) for a in annotations] for n, annotations in drawn}
    writer.write(file, json.dumps(labels, indent=1))


def art_scenes(writer: SourceWriter) -> None:
    _instance_scenes(writer, "train_images/train_images", "train_labels.json")
    writer.decoy("test_part1_images/gt_1.jpg")


def lsvt(writer: SourceWriter) -> None:
    _instance_scenes(writer, "train_full_images_0", "train_full_labels.json")
    writer.path("train_full_images_0/gt_2.jpg").replace(writer.path("train_full_images_1/gt_2.jpg"))
    writer.decoy("train_weak_images/gt_1.jpg")


def mlt19(writer: SourceWriter) -> None:
    texts = [*writer.texts("train"), *AWKWARD, "Trump,", "出口"]
    for number, text in enumerate(texts, 1):
        writer.crop(f"words_part_{number % 3 + 1}/word_{number}.png", text)
    lines = (f"word_{n}.png,{'Chinese' if t == '出口' else 'Latin'},{t}\n" for n, t in enumerate(texts, 1))
    writer.write("words_part_1/gt.txt", "".join(lines), "utf-8-sig")


def mlt19_scenes(writer: SourceWriter) -> None:
    for number, annotations in draw_photos(
        writer, "train", "ImagesPart1/tr_img_{:05}.jpg", [*AWKWARD, "Trump,", "###"]
    ):
        lines = [f"{annotation.joined()},Latin,{annotation.text}\n" for annotation in annotations]
        lines += ["9,9,9,9,9,9,9,9,Latin,af\n"] if number == 1 else []
        writer.write(f"train_gt_t13/tr_img_{number:05}.txt", "".join(lines))
    for stem, suffix in (("tr_img_00001", "jpg"), ("tr_img_00002", "gif")):  # GIFs, one of them renamed
        photo = writer.path(f"ImagesPart1/{stem}.jpg")
        with Image.open(photo) as image:
            image.save(writer.path(f"ImagesPart2/{stem}.{suffix}"), "GIF")
        photo.unlink()


def rects(writer: SourceWriter) -> None:
    for number, annotations in draw_photos(writer, "train", "img/train_ReCTS_{:06}.jpg", _LINE_LABELS):
        lines = [
            {"ignore": int(a.text == "###"), "transcription": a.text, "points": a.outline}
            for a in annotations
        ]
        labels = {"chars": [lines[0] | {"transcription": annotations[0].text[0]}], "lines": lines}
        for name in ("gt", "gt_unicode"):
            writer.write(
                f"{name}/train_ReCTS_{number:06}.json", json.dumps(labels, ensure_ascii=name != "gt")
            )


LAYOUTS = {layout.__name__: layout for layout in (cocotext, rctw, uber, art, lsvt, mlt19, rects)}
OTHER_RELEASES = {"cocotext": cocotext_scenes, "art": art_scenes, "mlt19": mlt19_scenes}
