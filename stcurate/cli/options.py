"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Dataset = Annotated[
    Path | None,
    Argument(
        metavar="DATA", help="A build, an LMDB or a tree of them. By default the one build in data/builds."
    ),
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Keys = Annotated[bool, Option("--keys", help="List the keys that --set can change, and stop.")]
Raw = Annotated[Path, Option(metavar="DIR", help="Holds one folder per source.")]
Workers = Annotated[int | None, Option(metavar="N", help="By default one for each core.")]
Device = Annotated[str, Option(metavar="NAME", help="Where the model runs: auto, cuda, cuda:N, mps or cpu.")]
Precision = Annotated[str, Option(metavar="NAME", help="auto, float32, bfloat16 or float16.")]
LoaderWorkers = Annotated[
    int | None, Option(metavar="N", min=0, help="Loader processes. By default, by the cores.")
]
WhereOption = Annotated[
    str | None,
    Option(metavar="EXPR", help="Only the rows that meet it, as in \"width > 100 and split == 'train'\"."),
]
Weights = Annotated[
    Path | None, Option(metavar="DIR", help="Holds the pretrained model. By default it is downloaded.")
]
