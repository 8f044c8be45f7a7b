"""SVT, IIIT5K, IC03, IC13, IC15, SVTP and CUTE80 in miniature, with the faults of the real ones planted."""

import shutil
from xml.sax.saxutils import escape

import numpy as np

from stcurate.drawn.lettering import DrawnWord
from stcurate.drawn.scenes import draw_photos
from stcurate.drawn.source_writer import AWKWARD, SourceWriter

_FILTERED_OUT = ["###", "SA*E", "出口", "Pneumonoultramicroscopicsilico"]


def _tagset_image(name: str, words: list[DrawnWord], number: type[float]) -> str:
    boxes = "".join(
        f'<taggedRectangle height="{number(w.height)}" width="{number(w.width)}" x="{number(w.x)}" '
        f'y="{number(w.y)}"><tag>{escape(w.text)}</tag></taggedRectangle>'
        for w in words
    )
    return f"<image><imageName>{name}</imageName><taggedRectangles>{boxes}</taggedRectangles></image>"


def ic03(writer: SourceWriter) -> None:
    lines = ['<?xml version="1.0" encoding="ISO-8859-1"?>', "<tagset>"]
    for number, texts in enumerate([AWKWARD, *writer.texts_by_photo("test")]):
        name = f"ryoungt_05.08.2002/PICT{number:04}.JPG"
        lines.append(_tagset_image(name, writer.scene(f"SceneTrialTest/{name}", texts), float))
    writer.write("SceneTrialTest/words.xml", "\r\n".join([*lines, "</tagset>"]), "latin-1")


def svt(writer: SourceWriter) -> None:
    for number, part in enumerate(("train", "test")):
        images = []
        for index, texts in enumerate(writer.texts_by_photo(part)):
            name = f"img/{number:02}_{index:02}.jpg"
            vertical = ["JUST"] if (part, index) == ("train", 0) else []
            words = writer.scene(f"svt1/{name}", [text.upper() for text in texts], vertical=vertical)
            images.append(_tagset_image(name, words, int))
        writer.write(f"svt1/{part}.xml", "<tagset>\n" + "\n".join(images) + "\n</tagset>\n")


def iiit5k(writer: SourceWriter) -> None:
    from scipy.io import savemat

    for part in ("test", "train"):
        entries = []
        for number, text in enumerate([*writer.texts(part), "A/C", "Hosting"], 1):
            name = f"{part}/{1000 - number // 3}_{number % 3 + 1}.png"  # not in the order of their names
            writer.crop(f"IIIT5K/{name}", text, mode="L" if number % 20 == 0 else "RGB")
            writer.write(f"case-sensitive/iiit5k_{part}/label/{number}.txt", text)
            entries.append((name, "".join(filter(str.isalnum, text))))
        if part == "train":  # as in the real one, a test crop is in training too, with another box
            leak = next(image for drawn, image in writer.drawn if drawn == text)
            writer.drawn[-1] = text, leak.crop((2, 1, leak.width - 1, leak.height))
            writer.drawn[-1][1].save(writer.path(f"IIIT5K/{name}"))
        table = np.array([entries], dtype=[("ImgName", object), ("chars", object)])
        savemat(writer.path(f"IIIT5K/{part}CharBound.mat"), {f"{part}CharBound": table})


def _icdar_words(
    writer: SourceWriter, train: str, test: str, test_labels: str, *, mode: str, encoding: str
) -> None:
    for part, folder, labels in (("train", train, f"{train}/gt.txt"), ("test", test, test_labels)):
        texts = writer.texts(part) + AWKWARD + (_FILTERED_OUT if part == "train" else [])
        for number, text in enumerate(texts, 1):
            writer.crop(
                f"{folder}/word_{number}.png", text, mode=mode, vertical=(part, number) == ("train", 1)
            )
        if part == "train":  # one crop cut short, and one published twice
            cut = writer.path(f"{folder}/word_2.png")
            cut.write_bytes(cut.read_bytes()[:200])
            texts.append(texts[2])
            shutil.copy(writer.path(f"{folder}/word_3.png"), writer.path(f"{folder}/word_{len(texts)}.png"))
        quoted = (text.replace('"', '\\"') for text in texts)
        writer.write(
            labels, "".join(f'word_{n}.png, "{text}"\r\n' for n, text in enumerate(quoted, 1)), encoding
        )


def ic13(writer: SourceWriter) -> None:
    folders = "Challenge2_Training_Task3_Images_GT", "Challenge2_Test_Task3_Images"
    _icdar_words(writer, *folders, "Challenge2_Test_Task3_GT.txt", mode="RGBA", encoding="utf-8")


def ic15(writer: SourceWriter) -> None:
    folders = "ch4_training_word_images_gt", "ch4_test_word_images_gt"
    _icdar_words(writer, *folders, "Challenge4_Test_Task3_GT.txt", mode="RGB", encoding="utf-8-sig")


def ic13_scenes(writer: SourceWriter) -> None:
    for part, title, stem, gap in (("train", "Training", "10{}", " "), ("test", "Test", "img_{}", ", ")):
        for number, annotations in draw_photos(
            writer, part, f"Challenge2_{title}_Task12_Images/{stem}.jpg", AWKWARD
        ):
            rows = (
                [*w.quad[:2], *w.quad[4:6], '"' + w.text.replace('"', '\\"') + '"'] for w, _ in annotations
            )
            text = "".join(gap.join(map(str, row)) + "\r\n" for row in rows)
            writer.write(f"Challenge2_{title}_Task1_GT/gt_{stem.format(number)}.txt", text)


def ic15_scenes(writer: SourceWriter) -> None:
    for part, images, labels in (
        ("train", "ch4_training_images", "ch4_training_localization_transcription_gt"),
        ("test", "ch4_test_images", "Challenge4_Test_Task4_GT"),
    ):
        for number, annotations in draw_photos(writer, part, f"{images}/img_{{}}.jpg", [*AWKWARD, "###"]):
            text = "".join(f"{annotation.joined()},{annotation.text}\r\n" for annotation in annotations)
            writer.write(f"{labels}/gt_img_{number}.txt", text, "utf-8-sig")


def _long_yao(writer: SourceWriter, folder: str) -> None:
    for number, text in enumerate([*writer.texts("test"), "B L A C K"], 1):
        writer.crop(f"{folder}/IMG/{number}.jpg", text)
        writer.write(f"{folder}/label/{number}.txt", text)


def svtp(writer: SourceWriter) -> None:
    _long_yao(writer, "svtp_test")


def cute80(writer: SourceWriter) -> None:
    _long_yao(writer, "cute80_test")


LAYOUTS = {layout.__name__: layout for layout in (svt, iiit5k, ic03, ic13, ic15, svtp, cute80)}
OTHER_RELEASES = {"ic13": ic13_scenes, "ic15": ic15_scenes}
