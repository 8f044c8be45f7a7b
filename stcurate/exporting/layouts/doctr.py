"""docTR: for each split, a folder of images and a JSON map of their labels."""

import json

from stcurate.exporting import trainers
from stcurate.exporting.image_files import write_images
from stcurate.exporting.job import Job
from stcurate.exporting.trainers import location

_BATCH = 64  # it leaves out the last batch if that is not full
_MAX_LENGTH = 32
# docTR's script takes only the names of its own alphabets, and stops at a character outside the one chosen.
_LAUNCHER = '''\
"""Start docTR's training script, with the characters of this export as the alphabet `export`."""

import os
import runpy
import sys

from doctr.datasets import VOCABS

VOCABS["export"] = {characters!a}
sys.path[0] = os.path.abspath("references/recognition")
runpy.run_path("references/recognition/train.py", run_name="__main__")
'''


def doctr_path(split: str, name: str) -> str:
    return f"{split}/images/{name}"


def write_doctr(job: Job) -> None:
    for split in ("train", "val", "test"):
        labels = {
            path.removeprefix(f"{split}/images/"): label
            for member in job.of(split)
            for path, label in write_images(job, member, None)
        }
        if labels:
            job.file(f"{split}/labels.json").write_bytes(json.dumps(labels, indent=0).encode())
    job.write_lmdbs(job.of("unlabeled"))  # docTR has no use for them
    job.file("train_doctr.py").write_bytes(
        _LAUNCHER.format(characters="".join(sorted(set("".join(job.labels()))))).encode()
    )
    words = ["python", location(job, "train_doctr.py"), "crnn_vgg16_bn", "--vocab", "export"]
    words += ["--train_path", location(job, "train"), "--val_path", location(job, "val")]
    if 0 < job.count("train") < _BATCH:
        words += ["--batch_size", str(job.count("train"))]
    trainers.write_command(job, words)
    if job.longest_label > _MAX_LENGTH:
        job.result.notes.append(
            f"docTR's CRNN cuts labels at {_MAX_LENGTH} characters, and some here are longer."
        )
