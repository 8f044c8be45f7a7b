"""COCO-Text, RCTW, Uber-Text, ArT, LSVT, MLT19 and ReCTS in miniature, with their formats' quirks planted."""

import json
from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple

from PIL import Image

from stcurate.drawn.lettering import Word
from stcurate.drawn.source_writer import AWKWARD, Easel

_LINES = ["Co.,Ltd", 'The "Inn"', "DANCE STUDIO", "出口", "OP#N", "###"]


class Sign(NamedTuple):
    word: Word
    outline: list[int]

    @property
    def points(self) -> list[list[int]]:
        return [self.outline[at : at + 2] for at in range(0, len(self.outline), 2)]

    @property
    def box(self) -> list[int]:
        return list(self.word[1:])

    def joined(self, separator: str = ",") -> str:
        return separator.join(map(str, self.outline))


def photos(
    easel: Easel, part: str, name: str, extra: Sequence[str] = (), *, curved: bool = False
) -> Iterator[tuple[int, list[Sign]]]:
    """Draw a part's photos as `name.format(number)`. The first has the `extra` texts and odd outlines."""
    for number, texts in enumerate(easel.signs(part), 1):
        if number > 1:
            yield number, [Sign(word, word.quad) for word in easel.scene(name.format(number), texts)]
            continue
        file = name.format(number)
        words = easel.scene(file, ["Corner", "Crossed", "Backwards", "Bend", *texts, *extra], flush=True)
        corner, crossed, backwards, bend, *_ = outlines = [word.quad for word in words]
        corner[0] = corner[6] = -6
        crossed[4:] = crossed[6:] + crossed[4:6]
        backwards[2:4], backwards[6:] = backwards[6:], backwards[2:4]
        if curved:
            bend[2:2] = [(bend[0] + bend[2]) // 2, bend[1] + 3]
        yield number, list(map(Sign, words, outlines))


def cocotext(easel: Easel) -> None:
    for first, part in ((1_000_001, "train"), (1_200_001, "val")):
        lines = []
        for number, text in enumerate([*easel.texts(part), *AWKWARD, "EBB,", "two\r\nlines"], first):
            easel.crop(f"{part}_words/{number}.jpg", text)
            lines.append(f"{number},|{text}|" if "," in text or "\n" in text else f"{number},{text}")
        easel.write(f"{part}_words_gt.txt", "\r\n".join(lines) + "\r\n")


def cocotext_scenes(easel: Easel) -> None:
    images, words = {}, dict[int, object]()
    for digit, part in enumerate(("train", "val"), 1):
        name = f"COCO_train2014_{digit:08}{{:04}}.jpg"
        for number, signs in photos(easel, part, f"train2014/{name}", [*AWKWARD, "74°F", "blur", "rue"]):
            image = digit * 10_000 + number
            images[image] = {"id": image, "file_name": name.format(number), "set": part}
            for sign in signs:
                text = sign.word.text
                words[len(words) + 1] = {
                    "image_id": image,
                    "utf8_string": escape(text).replace("°", "&#176;"),
                    "bbox": sign.box,
                    "mask": sign.outline,
                    "legibility": "illegible" if text == "blur" else "legible",
                    "language": "not english" if text == "rue" else "english",
                }
    easel.write("cocotext.v2.json", json.dumps({"cats": {}, "anns": words, "imgs": images}))


def rctw(easel: Easel) -> None:
    for number, signs in photos(easel, "train", "train_images/image_{}.jpg", [*_LINES, "blur"]):
        lines = (f'{s.joined()},{int(s.word.text in ("###", "blur"))},"{s.word.text}"\r\n' for s in signs)
        easel.write(f"train_gts/image_{number}.txt", "".join(lines), "utf-8-sig")
    easel.decoy("icdar2017rctw_test/image_1.jpg")


def uber(easel: Easel) -> None:
    for part in ("train", "val", "test"):
        name = f"{part}/1Kx1K/{part[:2]}_{{:06}}.jpg"
        for number, signs in photos(easel, part, name, ["Main St", "*", "SA*E", "Co.,Ltd"], curved=True):
            lines = [f"{sign.joined(' ')}\t{sign.word.text}\tStreetName\n" for sign in signs]
            lines += ["10 20 90 20\n"] if number == 1 else []
            easel.write(f"{part}/1Kx1K/truth_{part[:2]}_{number:06}.txt", "".join(lines), "utf-8-sig")
        easel.decoy(f"{part}/1Kx1K/{part[:2]}_000001_blurred.jpg")
        (word,) = easel.scene(f"{part}/4Kx4K/{part[:2]}_000001.jpg", ["Avenue"])
        line = f"{Sign(word, word.quad).joined(' ')}\t{word.text}\tNone\n"
        easel.write(f"{part}/4Kx4K/truth_{part[:2]}_000001.txt", line)


def _instance(text: str, points: list[list[int]]) -> dict[str, object]:
    return {"transcription": text, "points": points, "illegibility": text in ("###", "blur")}


def art(easel: Easel) -> None:
    labels = {}
    for number, text in enumerate([*easel.texts("train"), *_LINES, "blur", " padded "]):
        width, height = easel.crop(f"train_task2_images/gt_{number}_0.jpg", text.strip()).size
        labels[f"gt_{number}_0"] = [_instance(text, [[0, 0], [width, 0], [width, height], [0, height]])]
    easel.write("train_task2_labels.json", json.dumps(labels))


def _instances(easel: Easel, folder: str, file: str) -> None:
    drawn = photos(easel, "train", f"{folder}/gt_{{}}.jpg", [*_LINES, "blur"], curved=True)
    labels = {f"gt_{n}": [_instance(s.word.text, s.points) for s in signs] for n, signs in drawn}
    easel.write(file, json.dumps(labels, indent=1))


def art_scenes(easel: Easel) -> None:
    _instances(easel, "train_images/train_images", "train_labels.json")
    easel.decoy("test_part1_images/gt_1.jpg")


def lsvt(easel: Easel) -> None:
    _instances(easel, "train_full_images_0", "train_full_labels.json")
    easel.path("train_full_images_0/gt_2.jpg").replace(easel.path("train_full_images_1/gt_2.jpg"))
    easel.decoy("train_weak_images/gt_1.jpg")


def mlt19(easel: Easel) -> None:
    texts = [*easel.texts("train"), *AWKWARD, "Trump,", "出口"]
    for number, text in enumerate(texts, 1):
        easel.crop(f"words_part_{number % 3 + 1}/word_{number}.png", text)
    lines = (f"word_{n}.png,{'Chinese' if t == '出口' else 'Latin'},{t}\n" for n, t in enumerate(texts, 1))
    easel.write("words_part_1/gt.txt", "".join(lines), "utf-8-sig")


def mlt19_scenes(easel: Easel) -> None:
    for number, signs in photos(easel, "train", "ImagesPart1/tr_img_{:05}.jpg", [*AWKWARD, "Trump,", "###"]):
        lines = [f"{sign.joined()},Latin,{sign.word.text}\n" for sign in signs]
        lines += ["9,9,9,9,9,9,9,9,Latin,af\n"] if number == 1 else []
        easel.write(f"train_gt_t13/tr_img_{number:05}.txt", "".join(lines))
    for stem, suffix in (("tr_img_00001", "jpg"), ("tr_img_00002", "gif")):  # GIFs, one of them renamed
        photo = easel.path(f"ImagesPart1/{stem}.jpg")
        with Image.open(photo) as image:
            image.save(easel.path(f"ImagesPart2/{stem}.{suffix}"), "GIF")
        photo.unlink()


def rects(easel: Easel) -> None:
    for number, signs in photos(easel, "train", "img/train_ReCTS_{:06}.jpg", _LINES):
        lines = [
            {"ignore": int(s.word.text == "###"), "transcription": s.word.text, "points": s.outline}
            for s in signs
        ]
        labels = {"chars": [lines[0] | {"transcription": signs[0].word.text[0]}], "lines": lines}
        for name in ("gt", "gt_unicode"):
            easel.write(f"{name}/train_ReCTS_{number:06}.json", json.dumps(labels, ensure_ascii=name != "gt"))


LAYOUTS = {layout.__name__: layout for layout in (cocotext, rctw, uber, art, lsvt, mlt19, rects)}
OTHER_RELEASES = {"cocotext": cocotext_scenes, "art": art_scenes, "mlt19": mlt19_scenes}
