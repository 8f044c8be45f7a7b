"""Parquet files that Hugging Face `datasets` loads, with a dataset card."""

import json
from collections.abc import Iterator
from itertools import chain, count
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from stcurate import __version__
from stcurate.exporting.image_files import file_name
from stcurate.exporting.job import Job, Member

_FILE_BYTES = 500 << 20
_GROUP_BYTES = 16 << 20  # a reader decodes a whole row group to get one row
_GROUP_ROWS = 4096
_HUB_SPLITS = {"train": "train", "val": "validation", "test": "test", "unlabeled": "unlabeled"}
_TEXT = ("label", "set", "id")
_FEATURES = {"image": {"_type": "Image"}} | {name: {"dtype": "string", "_type": "Value"} for name in _TEXT}
_SCHEMA = pa.schema(
    [
        ("image", pa.struct([("bytes", pa.binary()), ("path", pa.string())])),
        *((n, pa.string()) for n in _TEXT),
    ],
    metadata={"huggingface": json.dumps({"info": {"features": _FEATURES}})},
)


def parquet_path(split: str, name: str) -> str:
    return f"data/{split}/{name}"


def write_parquet(job: Job) -> None:
    for member in job.members:
        (folder := job.staging / member.set.path).mkdir(parents=True)
        groups = _groups(job, member)
        for number in count():
            if (first := next(groups, None)) is None:
                break
            with (
                (folder / f"{number:05}.parquet").open("wb") as stream,
                pq.ParquetWriter(stream, _SCHEMA, use_dictionary=["set"], write_statistics=False) as writer,
            ):
                for group in chain([first], groups):
                    writer.write_table(group)
                    if stream.tell() > _FILE_BYTES:
                        break
    job.file("README.md").write_bytes(_card(job).encode())
    job.result.usage.append(f"datasets.load_dataset({str(job.out)!r})")


def _groups(job: Job, member: Member) -> Iterator[Any]:
    ids = pa.nulls(member.set.samples, pa.string()) if member.rows is None else member.rows["id"]
    images, labels, size = [], [], 0
    for index, image, label in member.samples(job.advance):
        images.append({"bytes": image, "path": file_name(index, image)})
        labels.append(label)
        size += len(image)
        if size > _GROUP_BYTES or len(labels) == _GROUP_ROWS or index == member.set.samples:
            columns = [images, labels, [_name(member)] * len(labels), ids[index - len(labels) : index]]
            yield pa.table(columns, schema=_SCHEMA)
            images, labels, size = [], [], 0


def _name(member: Member) -> str:
    return member.set.path.rpartition("/")[2]


def _card(job: Job) -> str:
    """The default configuration holds everything; each set is one too, so that it can be scored alone."""
    configs = {"default": job.members}
    for member in job.members:
        if _name(member) != "default":
            configs.setdefault(_name(member), []).append(member)
    lines = ["---", "task_categories:", "- image-to-text", "tags:", "- ocr", "- scene-text", "configs:"]
    for name, members in configs.items():
        lines += [f"- config_name: {json.dumps(name)}", "  data_files:"]
        for split, hub_split in _HUB_SPLITS.items():
            if paths := [f"{m.set.path}/*.parquet" for m in members if m.set.split == split]:
                lines += [f"  - split: {hub_split}", f"    path: {json.dumps(paths)}"]
    lines += [
        "---\n\n# Word crops for scene-text recognition\n",
        f"Exported by stcurate {__version__}"
        + (f" from the build `{job.build.info.digest}`." if job.build else "."),
        "Each row has an `image`, its `label` (null if unlabeled), its `set`, and its `id` in the build.",
        "The default configuration joins all sets. Benchmarks may overlap, so load a test set by its name.",
        "\n| Split | Set | Samples |\n| --- | --- | ---: |",
        *(f"| {_HUB_SPLITS[m.set.split]} | `{_name(m)}` | {m.set.samples:,} |" for m in job.members),
    ]
    if job.build:
        info = job.build.info
        dropped = [f"{n:,} `{reason}`" for reason, n in info.counts.items() if reason not in ("raw", "kept")]
        lines.append(
            f"\nOf {info.counts['raw']:,} annotations, these were dropped: {', '.join(dropped) or 'none'}."
        )
        if info.unguarded:
            lines.append(f"It was not checked for leaks of: {', '.join(info.unguarded)}.")
    lines.append(
        "\n## Sources and terms\n\nEach source keeps its own terms. Check them before you publish this."
    )
    for credit in job.build.info.credits.values() if job.build else ():
        lines.append(f"\n### {credit.title}\n\n<{credit.page}>. Licence: {credit.licence}\n")
        lines.append(f"```bibtex\n{credit.bibtex.strip()}\n```")
    return "\n".join([*lines, ""])
