"""SVT, IIIT5K, IC03, IC13, IC15, SVTP and CUTE80 in miniature, with the faults of the real ones planted."""

import shutil
from xml.sax.saxutils import escape

import numpy as np

from stcurate.drawn.lettering import Word
from stcurate.drawn.scenes import photos
from stcurate.drawn.source_writer import AWKWARD, Easel

_DROPPED = ["###", "SA*E", "出口", "Pneumonoultramicroscopicsilico"]


def _tagged(name: str, words: list[Word], number: type[float]) -> str:
    boxes = "".join(
        f'<taggedRectangle height="{number(w.height)}" width="{number(w.width)}" x="{number(w.x)}" '
        f'y="{number(w.y)}"><tag>{escape(w.text)}</tag></taggedRectangle>'
        for w in words
    )
    return f"<image><imageName>{name}</imageName><taggedRectangles>{boxes}</taggedRectangles></image>"


def ic03(easel: Easel) -> None:
    lines = ['<?xml version="1.0" encoding="ISO-8859-1"?>', "<tagset>"]
    for number, texts in enumerate([AWKWARD, *easel.signs("test")]):
        name = f"ryoungt_05.08.2002/PICT{number:04}.JPG"
        lines.append(_tagged(name, easel.scene(f"SceneTrialTest/{name}", texts), float))
    easel.write("SceneTrialTest/words.xml", "\r\n".join([*lines, "</tagset>"]), "latin-1")


def svt(easel: Easel) -> None:
    for number, part in enumerate(("train", "test")):
        images = []
        for index, texts in enumerate(easel.signs(part)):
            name = f"img/{number:02}_{index:02}.jpg"
            vertical = ["JUST"] if (part, index) == ("train", 0) else []
            words = easel.scene(f"svt1/{name}", [text.upper() for text in texts], vertical=vertical)
            images.append(_tagged(name, words, int))
        easel.write(f"svt1/{part}.xml", "<tagset>\n" + "\n".join(images) + "\n</tagset>\n")


def iiit5k(easel: Easel) -> None:
    from scipy.io import savemat

    for part in ("test", "train"):
        entries = []
        for number, text in enumerate([*easel.texts(part), "A/C", "Hosting"], 1):
            name = f"{part}/{1000 - number // 3}_{number % 3 + 1}.png"  # not in the order of their names
            easel.crop(f"IIIT5K/{name}", text, mode="L" if number % 20 == 0 else "RGB")
            easel.write(f"case-sensitive/iiit5k_{part}/label/{number}.txt", text)
            entries.append((name, "".join(filter(str.isalnum, text))))
        if part == "train":  # as in the real one, a test crop is in training too, with another box
            leak = next(image for drawn, image in easel.drawn if drawn == text)
            easel.drawn[-1] = text, leak.crop((2, 1, leak.width - 1, leak.height))
            easel.drawn[-1][1].save(easel.path(f"IIIT5K/{name}"))
        table = np.array([entries], dtype=[("ImgName", object), ("chars", object)])
        savemat(easel.path(f"IIIT5K/{part}CharBound.mat"), {f"{part}CharBound": table})


def _icdar_words(easel: Easel, train: str, test: str, test_labels: str, *, mode: str, encoding: str) -> None:
    for part, folder, labels in (("train", train, f"{train}/gt.txt"), ("test", test, test_labels)):
        texts = easel.texts(part) + AWKWARD + (_DROPPED if part == "train" else [])
        for number, text in enumerate(texts, 1):
            easel.crop(
                f"{folder}/word_{number}.png", text, mode=mode, vertical=(part, number) == ("train", 1)
            )
        if part == "train":  # one crop cut short, and one published twice
            cut = easel.path(f"{folder}/word_2.png")
            cut.write_bytes(cut.read_bytes()[:200])
            texts.append(texts[2])
            shutil.copy(easel.path(f"{folder}/word_3.png"), easel.path(f"{folder}/word_{len(texts)}.png"))
        quoted = (text.replace('"', '\\"') for text in texts)
        easel.write(
            labels, "".join(f'word_{n}.png, "{text}"\r\n' for n, text in enumerate(quoted, 1)), encoding
        )


def ic13(easel: Easel) -> None:
    folders = "Challenge2_Training_Task3_Images_GT", "Challenge2_Test_Task3_Images"
    _icdar_words(easel, *folders, "Challenge2_Test_Task3_GT.txt", mode="RGBA", encoding="utf-8")


def ic15(easel: Easel) -> None:
    folders = "ch4_training_word_images_gt", "ch4_test_word_images_gt"
    _icdar_words(easel, *folders, "Challenge4_Test_Task3_GT.txt", mode="RGB", encoding="utf-8-sig")


def ic13_scenes(easel: Easel) -> None:
    for part, title, stem, gap in (("train", "Training", "10{}", " "), ("test", "Test", "img_{}", ", ")):
        for number, signs in photos(easel, part, f"Challenge2_{title}_Task12_Images/{stem}.jpg", AWKWARD):
            rows = ([*w.quad[:2], *w.quad[4:6], '"' + w.text.replace('"', '\\"') + '"'] for w, _ in signs)
            text = "".join(gap.join(map(str, row)) + "\r\n" for row in rows)
            easel.write(f"Challenge2_{title}_Task1_GT/gt_{stem.format(number)}.txt", text)


def ic15_scenes(easel: Easel) -> None:
    for part, images, labels in (
        ("train", "ch4_training_images", "ch4_training_localization_transcription_gt"),
        ("test", "ch4_test_images", "Challenge4_Test_Task4_GT"),
    ):
        for number, signs in photos(easel, part, f"{images}/img_{{}}.jpg", [*AWKWARD, "###"]):
            text = "".join(f"{sign.joined()},{sign.word.text}\r\n" for sign in signs)
            easel.write(f"{labels}/gt_img_{number}.txt", text, "utf-8-sig")


def _long_yao(easel: Easel, folder: str) -> None:
    for number, text in enumerate([*easel.texts("test"), "B L A C K"], 1):
        easel.crop(f"{folder}/IMG/{number}.jpg", text)
        easel.write(f"{folder}/label/{number}.txt", text)


def svtp(easel: Easel) -> None:
    _long_yao(easel, "svtp_test")


def cute80(easel: Easel) -> None:
    _long_yao(easel, "cute80_test")


LAYOUTS = {layout.__name__: layout for layout in (svt, iiit5k, ic03, ic13, ic15, svtp, cute80)}
OTHER_RELEASES = {"ic13": ic13_scenes, "ic15": ic15_scenes}
