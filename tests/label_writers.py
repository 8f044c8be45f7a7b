"""Small datasets in every label format, written as each format's own tool writes them."""

import csv
import io
import json
from random import Random
from typing import NamedTuple
from xml.sax.saxutils import escape, quoteattr

import pyarrow as pa
import pyarrow.parquet as pq
from openpyxl import Workbook
from PIL import Image

WIDTH, HEIGHT = 240, 160


class Word(NamedTuple):
    text: str
    colour: tuple  # fills its box, so that a crop shows which word it is
    x: int
    y: int
    w: int
    h: int

    @property
    def points(self):
        right, bottom = self.x + self.w, self.y + self.h
        return [[self.x, self.y], [right, self.y], [right, bottom], [self.x, bottom]]

    @property
    def corners(self):
        return [value for point in self.points for value in point]


def make_photos(rng: Random, texts, colours, per_photo):
    """Words by the stem of their image. With one word for each, the word is all of the image."""
    photos = {}
    for number in range(len(texts) // per_photo):
        places = [(rng.randint(100, 130), 10 + 50 * row, rng.randint(60, 95), 36) for row in range(per_photo)]
        photos[f"a01-00{number}-00-00"] = [Word(texts.pop(), colours.pop(), *place) for place in places]
    return photos


def picture(words, *, whole):
    image = Image.new("RGB", (100, 32) if whole else (WIDTH, HEIGHT), words[0].colour if whole else "white")
    for word in () if whole else words:
        image.paste(word.colour, (word.x, word.y, word.x + word.w, word.y + word.h))
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return buffer.getvalue()


def each_word(photos):
    return [(f"{stem}.png", word) for stem, words in photos.items() for word in words]


def as_csv(rows, separator=","):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator).writerows(rows)
    return buffer.getvalue()


def lines(rows):
    return "".join(f"{row}\n" for row in rows)


def workbook(rows):
    book, buffer = Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(buffer)
    return buffer.getvalue()


def parquet(rows):
    buffer = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), buffer)
    return buffer.getvalue()


def objects(photos):
    return [{"file_name": image, "text": word.text} for image, word in each_word(photos)]


CROP_FORMATS = {
    "list": lambda p: {"labels.tsv": lines(f"images/{image}\t{w.text}" for image, w in each_word(p))},
    "list: spaces": lambda p: {"gt.txt": lines(f"{image[:-4]} {w.text}" for image, w in each_word(p))},
    "list: csv": lambda p: {
        "labels.csv": as_csv([("file", "text"), *((i, w.text) for i, w in each_word(p))])
    },
    "xlsx": lambda p: {"labels.xlsx": workbook([(image, w.text) for image, w in each_word(p)])},
    "parquet": lambda p: {"labels.parquet": parquet(objects(p))},
    "jsonl": lambda p: {"metadata.jsonl": lines(map(json.dumps, objects(p)))},
    "json": lambda p: {"labels.json": json.dumps(objects(p))},
    "json-map": lambda p: {"labels.json": json.dumps({image: w.text for image, w in each_word(p)})},
    "icdar-words": lambda p: {"gt.txt": lines(f'{image}, "{w.text}"' for image, w in each_word(p))},
    "text": lambda p: {f"labels/{stem}.gt.txt": words[0].text for stem, words in p.items()},
    "iam": lambda p: {"words.txt": lines(f"{s} ok 154 408 768 27 51 NN {w[0].text}" for s, w in p.items())},
}


def icdar(photos):
    def line(word):
        return ",".join(map(str, [*word.corners, word.text]))

    return {f"gt/gt_{stem}.txt": lines(map(line, words)) for stem, words in photos.items()}


def box_columns(photos):
    rows = [(image, w.x, w.y, w.x + w.w, w.y + w.h, w.text) for image, w in each_word(photos)]
    return {"labels.csv": as_csv([("image", "xmin", "ymin", "xmax", "ymax", "text"), *rows], ";")}


def polygon_column(photos):
    rows = [{"image": image, "polygon": w.points, "text": w.text} for image, w in each_word(photos)]
    return {"labels.parquet": parquet(rows)}


def paddleocr(photos):
    def line(stem, words):
        return f"old/{stem}.png\t{json.dumps([{'transcription': w.text, 'points': w.points} for w in words])}"

    return {"images/Label.txt": lines(line(*photo) for photo in photos.items())}


def mmocr(photos):
    def entry(stem, words):
        return {
            "img_path": f"images/{stem}.png",
            "instances": [{"text": w.text, "polygon": w.corners} for w in words],
        }

    return {"textspotting.json": json.dumps({"data_list": [entry(*photo) for photo in photos.items()]})}


def labelme(photos):
    def document(stem, words):
        shapes = [{"label": "field", "description": w.text, "points": w.points} for w in words]
        return json.dumps({"imagePath": f"../images/{stem}.png", "imageData": None, "shapes": shapes})

    return {f"json/{stem}.json": document(stem, words) for stem, words in photos.items()}


def in_percent(word):
    across, down = 100 / WIDTH, 100 / HEIGHT
    return {
        "x": word.x * across,
        "y": word.y * down,
        "width": word.w * across,
        "height": word.h * down,
        "rotation": 0,
    }


SIZE = {"original_width": WIDTH, "original_height": HEIGHT}


def studio_task(image, regions):
    """`regions` are pairs of a shape and its text."""
    results = []
    for number, (shape, text) in enumerate(regions):
        kind = "polygon" if "points" in shape else "rectangle"
        results.append(SIZE | {"id": f"r{number}", "type": kind, "from_name": "bbox", "value": shape})
        value = shape | {"text": [text]}
        results.append(
            SIZE | {"id": f"r{number}", "type": "textarea", "from_name": "transcription", "value": value}
        )
    return {"data": {"ocr": f"/data/upload/1/0a1b2c3d-{image}"}, "annotations": [{"result": results}]}


def label_studio(photos):
    tasks = [studio_task(f"{s}.png", [(in_percent(w), w.text) for w in words]) for s, words in photos.items()]
    return {"export.json": json.dumps(tasks)}


def label_studio_min(photos):
    def task(stem, words):
        return {
            "ocr": f"/data/local-files/?d=mine/images/{stem}.png",
            "bbox": [in_percent(w) | SIZE for w in words],
            "transcription": [w.text for w in words],
            "annotator": 1,
            "annotation_id": 1,
        }

    return {"export.json": json.dumps([task(*photo) for photo in photos.items()])}


def coco(photos):
    images = [
        {"id": n, "file_name": f"{s}.png", "width": WIDTH, "height": HEIGHT} for n, s in enumerate(photos)
    ]
    annotations = [
        {
            "image_id": n,
            "category_id": 1,
            "bbox": list(w[2:]),
            "segmentation": [],
            "attributes": {"text": w.text},
        }
        for n, words in enumerate(photos.values())
        for w in words
    ]
    document = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "text"}]}
    return {"annotations/instances_default.json": json.dumps(document)}


def cvat(photos):
    def box(w):
        sides = f'xtl="{w.x}" ytl="{w.y}" xbr="{w.x + w.w}" ybr="{w.y + w.h}"'
        return f'<box label="plate" {sides}><attribute name="plate number">{escape(w.text)}</attribute></box>'

    images = (
        f'<image name="{stem}.png" width="{WIDTH}" height="{HEIGHT}">{"".join(map(box, words))}</image>'
        for stem, words in photos.items()
    )
    return {"annotations.xml": f"<annotations><version>1.1</version>{lines(images)}</annotations>"}


def voc(photos):
    def one(w):
        sides = f"<xmin>{w.x}</xmin><ymin>{w.y}</ymin><xmax>{w.x + w.w}</xmax><ymax>{w.y + w.h}</ymax>"
        text = f"<attribute><name>number_plate_text</name><value>{escape(w.text)}</value></attribute>"
        return f"<object><name>plate</name><bndbox>{sides}</bndbox><attributes>{text}</attributes></object>"

    def document(stem, words):
        return f"<annotation><filename>{stem}.png</filename>{lines(map(one, words))}</annotation>"

    return {f"Annotations/{stem}.xml": document(stem, words) for stem, words in photos.items()}


def page(photos):
    def line(w):
        points = " ".join(f"{x},{y}" for x, y in w.points)
        other = '<TextEquiv index="2"><Unicode>a second guess</Unicode></TextEquiv>'
        main = f'<TextEquiv index="1"><Unicode>{escape(w.text)}</Unicode></TextEquiv>'
        return f'<TextLine><Coords points="{points}"/>{other}{main}</TextLine>'

    def document(stem, words):
        start = f'<Page imageFilename="{stem}.png" imageWidth="{WIDTH}" imageHeight="{HEIGHT}">'
        region = f"<TextRegion>{lines(map(line, words))}</TextRegion>"
        return f'<PcGts xmlns="urn:page">{start}{region}</Page></PcGts>'

    return {f"images/page/{stem}.xml": document(stem, words) for stem, words in photos.items()}


def alto(photos):
    def line(w):
        strings = "<SP/>".join(f"<String CONTENT={quoteattr(piece)}/>" for piece in w.text.split(" "))
        return f'<TextLine HPOS="{w.x}" VPOS="{w.y}" WIDTH="{w.w}" HEIGHT="{w.h}">{strings}</TextLine>'

    def document(words):
        return f'<alto xmlns="urn:alto"><Layout><Page>{lines(map(line, words))}</Page></Layout></alto>'

    return {f"images/{stem}.xml": document(words) for stem, words in photos.items()}


def tagset(photos):
    def box(w):
        sides = f'x="{w.x}" y="{w.y}" width="{w.w}" height="{w.h}"'
        return f"<taggedRectangle {sides}><tag>{escape(w.text)}</tag></taggedRectangle>"

    images = (
        f"<image><imageName>images/{stem}.png</imageName>{lines(map(box, words))}</image>"
        for stem, words in photos.items()
    )
    return {"words.xml": f"<tagset>{lines(images)}</tagset>"}


PHOTO_FORMATS = {
    "icdar": icdar,
    "list: boxes": box_columns,
    "list: OpenALPR": lambda p: {
        f"images/{s}.txt": lines("\t".join(map(str, [f"{s}.png", *w[2:], w.text])) for w in words)
        for s, words in p.items()
    },
    "parquet: polygons": polygon_column,
    "paddleocr": paddleocr,
    "mmocr": mmocr,
    "labelme": labelme,
    "label-studio": label_studio,
    "label-studio: min": label_studio_min,
    "coco": coco,
    "cvat": cvat,
    "voc": voc,
    "page": page,
    "alto": alto,
    "icdar2003": tagset,
}
FORMATS = CROP_FORMATS | PHOTO_FORMATS


def dataset(name, rng, texts, colours):
    """The files of a dataset in one format, and the colour of each text."""
    whole = name in CROP_FORMATS
    photos = make_photos(rng, list(texts), list(colours), 1 if whole else 2)
    files = {f"images/{stem}.png": picture(words, whole=whole) for stem, words in photos.items()}
    return files | FORMATS[name](photos), {word.text: word.colour for _, word in each_word(photos)}
