"""The least that any tool does: decode, crop, encode, and write an LMDB. python bare.py RAW OUT"""

import json
import os
import sys
from multiprocessing import Pool
from pathlib import Path

import cv2
import lmdb
import numpy as np

JPEG = [cv2.IMWRITE_JPEG_QUALITY, 95, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]


def samples(task):
    file, words = task
    with open(file, "rb") as stream:
        data = stream.read()
    photo = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
    if words is None:
        return [(data, file.split("_")[-2])]
    return [
        (cv2.imencode(".jpg", photo[y : y + h, x : x + w], JPEG)[1].tobytes(), text)
        for text, (x, y, w, h) in words
    ]


def tasks(raw):
    for file in raw.glob("textocr/*.json"):
        content = json.loads(file.read_bytes())
        for name, keys in content["imgToAnns"].items():
            words = [(content["anns"][key]["utf8_string"], content["anns"][key]["bbox"]) for key in keys]
            yield f"{raw}/textocr/train_images/{name}.jpg", [word for word in words if word[0] != "."]
    for file in raw.glob("mjsynth/*/*/*/*/annotation_*.txt"):
        folder = str(file.parent)
        yield from ((f"{folder}/{name}", None) for name in file.read_text().split()[::2])


def main(raw, out):
    work, count = list(tasks(raw)), 0
    with Pool(os.cpu_count(), cv2.setNumThreads, (1,)) as pool, lmdb.open(out, map_size=1 << 38) as env:
        txn = env.begin(write=True)
        for made in pool.imap(samples, work, chunksize=min(len(work) // 64 + 1, 512)):
            for image, label in made:
                count += 1
                txn.put(b"image-%09d" % count, image)
                txn.put(b"label-%09d" % count, label.encode())
                if count % 10_000 == 0:
                    txn.commit()
                    txn = env.begin(write=True)
        txn.put(b"num-samples", b"%d" % count)
        txn.commit()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
