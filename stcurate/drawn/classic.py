"""SVT, IIIT5K, IC13, IC15, SVTP and CUTE80 in miniature, with the faults of the real ones planted."""

import shutil
from xml.sax.saxutils import escape

import numpy as np

from stcurate.drawn.easel import AWKWARD, Easel

_DROPPED = ["###", "SA*E", "出口", "Pneumonoultramicroscopicsilico"]


def svt(easel: Easel) -> None:
    for number, part in enumerate(("train", "test")):
        photos = []
        for index, texts in enumerate(easel.signs(part)):
            name = f"img/{number:02}_{index:02}.jpg"
            vertical = ["JUST"] if (part, index) == ("train", 0) else []
            words = easel.scene(f"svt1/{name}", [text.upper() for text in texts], vertical=vertical)
            boxes = "".join(
                f'<taggedRectangle height="{w.height}" width="{w.width}" x="{w.x}" y="{w.y}">'
                f"<tag>{escape(w.text)}</tag></taggedRectangle>"
                for w in words
            )
            photos.append(
                f"<image><imageName>{name}</imageName><taggedRectangles>{boxes}</taggedRectangles></image>"
            )
        easel.write(f"svt1/{part}.xml", "<tagset>\n" + "\n".join(photos) + "\n</tagset>\n")


def iiit5k(easel: Easel) -> None:
    from scipy.io import savemat

    for part in ("train", "test"):
        entries = []
        for number, text in enumerate([*easel.texts(part), "A/C"], 1):
            name = f"{part}/{1000 - number // 3}_{number % 3 + 1}.png"  # not in the order of their names
            easel.crop(f"IIIT5K/{name}", text, mode="L" if number % 20 == 0 else "RGB")
            easel.write(f"case-sensitive/iiit5k_{part}/label/{number}.txt", text)
            entries.append((name, "".join(filter(str.isalnum, text))))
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


def _long_yao(easel: Easel, folder: str) -> None:
    for number, text in enumerate([*easel.texts("test"), "B L A C K"], 1):
        easel.crop(f"{folder}/IMG/{number}.jpg", text)
        easel.write(f"{folder}/label/{number}.txt", text)


def svtp(easel: Easel) -> None:
    _long_yao(easel, "svtp_test")


def cute80(easel: Easel) -> None:
    _long_yao(easel, "cute80_test")


LAYOUTS = {layout.__name__: layout for layout in (svt, iiit5k, ic13, ic15, svtp, cute80)}
