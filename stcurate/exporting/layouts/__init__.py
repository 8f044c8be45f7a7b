"""The export layouts. To add one, write a module here and give it a line in `LAYOUTS`."""

from collections.abc import Callable
from typing import NamedTuple

from stcurate.exporting.job import Job
from stcurate.exporting.layouts import (
    baek,
    doctr,
    easyocr,
    label_studio,
    label_tables,
    mmocr,
    paddle,
    parquet,
    parseq,
)


class Layout(NamedTuple):
    path: Callable[[str, str], str]  # of a set, from its split and name
    write: Callable[[Job], None]


def _plain_path(split: str, name: str) -> str:
    return f"{split}/{name}"


LAYOUTS = {
    "str-fewer-labels": Layout(baek.fewer_labels_path, baek.write_fewer_labels),
    "deep-text-recognition-benchmark": Layout(baek.benchmark_path, baek.write_benchmark),
    "parseq": Layout(parseq.parseq_path, parseq.write_parseq),
    "mmocr": Layout(mmocr.mmocr_path, mmocr.write_mmocr),
    "paddleocr": Layout(_plain_path, paddle.write_paddleocr),
    "openocr": Layout(paddle.openocr_path, paddle.write_openocr),
    "doctr": Layout(doctr.doctr_path, doctr.write_doctr),
    "easyocr": Layout(_plain_path, easyocr.write_easyocr),
    "label-studio": Layout(_plain_path, label_studio.write_tasks),
    "folder": Layout(_plain_path, label_tables.write_folder),
    "spreadsheet": Layout(_plain_path, label_tables.write_spreadsheet),
    "parquet": Layout(parquet.parquet_path, parquet.write_parquet),
}
SHORT_NAMES = {"dtrb": "deep-text-recognition-benchmark", "tsv": "folder", "huggingface": "parquet"}
