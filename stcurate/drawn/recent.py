"""Total-Text, CTW1500, HierText, WordArt, OST and Union14M-L in miniature, with their formats' quirks."""

import gzip
import json
import shutil
from xml.sax.saxutils import escape

import numpy as np
from PIL import Image, ImageDraw

from stcurate import images
from stcurate.drawn.lettering import draw_word, random_text
from stcurate.drawn.scenes import OutlinedWord, draw_photos
from stcurate.drawn.source_writer import AWKWARD, SourceWriter
from stcurate.store import lmdbs

_UNION14M_BENCHMARKS = ("curve", "multi_oriented", "artistic", "contextless", "salient", "multi_words")
_UNION14M_LISTS = ("train_easy", "train_medium", "train_hard", "train_normal", "train_challenging")


def _totaltext_photos(writer: SourceWriter, part: str) -> dict[str, list[OutlinedWord]]:
    """Draw a part's photos, and return the words of each by its stem."""
    stem = "img1{}" if part == "Train" else "img{}"
    extra = [*AWKWARD, "Joe's", ",", "#"]
    drawn = draw_photos(writer, part.lower(), f"totaltext/Images/{part}/{stem}.jpg", extra, curved=True)
    photos = {stem.format(number): words for number, words in drawn}
    writer.decoy(f"groundtruth_pixel/{part}/{stem.format(1)}.jpg")
    return photos


def totaltext(writer: SourceWriter) -> None:
    for part in ("Train", "Test"):
        for stem, words in _totaltext_photos(writer, part).items():
            entries = []
            for word in words:
                # NumPy printed the outlines, and broke long ones into lines.
                xs, ys = (np.array2string(np.array([word.outline[at::2]]), 22) for at in (0, 1))
                orientation = "#" if word.text == "#" else "c"
                entries.append(
                    f"x: {xs}, y: {ys}, ornt: [u'{orientation}'], transcriptions: [u{word.text!a}]"
                )
            writer.write(f"txt_format/{part}/poly_gt_{stem}.txt", "\n".join(entries) + "\n")


def totaltext_matlab(writer: SourceWriter) -> None:
    """Draw the refined labels of the training part, and the first labels of the test part."""
    from scipy.io import savemat

    for part, name, variable in (
        ("Train", "TT_new_train_GT/Train/gt_{}.mat", "gt"),
        ("Test", "Groundtruth/Polygon/Test/poly_gt_{}.mat", "polygt"),
    ):
        for stem, words in _totaltext_photos(writer, part).items():
            table = np.empty((len(words), 6), object)
            for row, word in zip(table, words, strict=True):
                xs, ys = (np.array([word.outline[at::2]], np.int16) for at in (0, 1))
                for column, cell in enumerate(
                    ["x:", xs, "y:", ys, word.text, "#" if word.text == "#" else "h"]
                ):
                    row[column] = cell
            savemat(writer.path(name.format(stem)), {variable: table})


def _fourteen_points(word: OutlinedWord) -> str:
    left, top, right, _, _, bottom, *_ = word.word.quad
    across = np.linspace(left, right, 7).round().astype(int).tolist()
    points = [(x, top) for x in across] + [(x, bottom) for x in reversed(across)]
    return ",".join(f"{x},{y}" for x, y in points)


def ctw1500(writer: SourceWriter) -> None:
    extra = [*AWKWARD, "Fish, Chips", "###"]
    for number, words in draw_photos(writer, "train", "train_images/{:04}.jpg", extra):
        boxes = "".join(
            f"<box><label>{escape(word.text)}</label><segs>{_fourteen_points(word)}</segs>"
            f'<pts x="{word.word.x}" y="{word.word.y}" /></box>\n'
            for word in words
        )
        text = f'<Annotations>\n<image file="{number:04}.jpg">\n{boxes}</image>\n</Annotations>\n'
        writer.write(f"ctw1500_train_labels/{number:04}.xml", text)
    for number, words in draw_photos(writer, "test", "test_images/1{:03}.jpg", extra):
        lines = (f"{_fourteen_points(word)},####{word.text}\n" for word in words)
        writer.write(f"ctw1500_test_labels/0001{number:03}.txt", "".join(lines))


def hiertext(writer: SourceWriter) -> None:
    for digit, part in (("c", "train"), ("d", "validation"), ("e", "test")):
        file = f"{part}/{digit}{{:015x}}.jpg"
        entries = []
        for number, words in draw_photos(writer, part, file, [*AWKWARD, "blur"], curved=True):
            lines = []
            for word in words:
                legible = word.text != "blur"
                entry = {"vertices": word.points, "text": word.text if legible else "", "legible": legible}
                lines.append(entry | {"text": "a whole line", "words": [entry]})
            with Image.open(writer.path(file.format(number))) as photo:
                size = {"image_width": photo.width, "image_height": photo.height}
            paragraphs = [{"lines": lines[:2]}, {"lines": lines[2:]}]
            entries.append({"image_id": f"{digit}{number:015x}", "paragraphs": paragraphs} | size)
        document = json.dumps({"info": {"version": "v1.0"}, "annotations": entries}, indent=2).encode()
        writer.path(f"{part}.jsonl.gz").write_bytes(gzip.compress(document, mtime=0))


def wordart(writer: SourceWriter) -> None:
    for part in ("train", "test"):
        lines = []
        for number, text in enumerate([*writer.texts(part), *AWKWARD]):
            writer.crop(f"WordArt/{part}_image/{number}.png", text, mode="RGBA" if number % 5 else "RGB")
            lines.append(f"{part}_image\\{number}.png {text}\r\n")
        writer.write(f"WordArt/{part}_label.txt", "".join(lines))


def ost(writer: SourceWriter) -> None:
    for degree, strokes in (("weak", 1), ("heavy", 2)):
        texts = writer.texts("test")
        crops = [draw_word(text, writer.rng) for text in texts]
        for crop in crops:
            for left in range(6, 6 + 5 * strokes, 5):
                ImageDraw.Draw(crop).line((left, 0, left + 8, crop.height), "grey", 3)
        writer.drawn += zip(texts, crops, strict=True)
        folder = writer.root / "OST" / degree
        shutil.rmtree(folder, ignore_errors=True)  # as an earlier demo left it
        lmdbs.write(folder, (images.encode_jpeg(np.asarray(crop), 92) for crop in crops), texts)


def _union14m_lists(writer: SourceWriter, labels: dict[str, str], lines: str, document: str) -> None:
    """Write one list in both of MMOCR's formats."""
    writer.write(
        lines, "".join(json.dumps({"filename": p, "text": text}) + "\n" for p, text in labels.items())
    )
    entries = [{"img_path": path, "instances": [{"text": text}]} for path, text in labels.items()]
    writer.write(document, json.dumps({"metainfo": {"task_name": "textrecog"}, "data_list": entries}))


def union14m(writer: SourceWriter) -> None:
    def draw(base: str, folder: str, extra: list[str]) -> dict[str, str]:
        texts = [random_text(writer.rng) for _ in range(max(writer.words // 10, 2))] + extra
        labels = {f"{folder}/{number}.jpg": text for number, text in enumerate(texts)}
        for path, text in labels.items():
            writer.crop(f"{base}/{path}", text)
        return labels

    for number, name in enumerate([*_UNION14M_LISTS, "val_annos"]):
        labels = draw("Union14M-L", f"full_images/source_{number}", AWKWARD if number == 0 else [])
        lists = "Union14M-L/train_annos"
        _union14m_lists(writer, labels, f"{lists}/mmocr-0.x/{name}.jsonl", f"{lists}/mmocr1.0/{name}.json")
    for name in (*_UNION14M_BENCHMARKS, "general"):
        subset = f"Union14M-L/Union14M-Benchmarks/{name}"
        if name == "general":
            labels = draw("Union14M-L", "full_images/art_scene", [])
        else:
            labels = draw(subset, "imgs", ["OPEN ALL DAY"] if name == "multi_words" else [])
        _union14m_lists(writer, labels, f"{subset}/annotation.jsonl", f"{subset}/annotation.json")


LAYOUTS = {layout.__name__: layout for layout in (totaltext, ctw1500, hiertext, wordart, ost, union14m)}
OTHER_RELEASES = {"totaltext": totaltext_matlab}
