"""Results on standard output. Users' text is never read as markup or as terminal escapes."""

import sys
from collections.abc import Iterable, Sequence
from textwrap import fill
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from stcurate.settings import Settings

LINE_WIDTH = 110


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def print_json(result: object) -> None:
    import msgspec

    encoded = msgspec.json.encode(
        result, enc_hook=lambda x: str(x).encode(errors="surrogateescape").decode(errors="replace")
    )
    print(msgspec.json.format(encoded).decode())


def heading(text: str) -> None:
    print()
    typer.secho(printable(text), bold=True, file=sys.stdout)


def print_wrapped(text: str) -> None:
    print(fill(printable(text), LINE_WIDTH, subsequent_indent="  ", break_on_hyphens=False))


def print_keys(settings: "Settings") -> None:
    """Print each key that `--set` can change, with its present value and what it takes."""
    from stcurate.settings import listed_keys

    print_table(["key", "takes", "now"], listed_keys(settings), left=3)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], *, left: int = 1) -> None:
    """Aligned columns that are never cut or wrapped. The first `left` are flush left, the rest right."""
    from rich.cells import cell_len

    def text(cell: object) -> str:
        return "" if cell is None else f"{cell:,}" if type(cell) is int else printable(str(cell))

    lines = [[text(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = [cell + gaps[i] if i < left else gaps[i] + cell for i, cell in enumerate(line)]
        typer.secho("  ".join(cells).rstrip(), dim=number == 0 or None, file=sys.stdout)
