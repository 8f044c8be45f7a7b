"""Progress on standard error: a bar with rate and time left on a terminal, occasional lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta

Advance = Callable[[int], None]

LOG_SECONDS = 30
_shown = ContextVar("shown", default=False)


@contextmanager
def shown(on: bool = True) -> Iterator[None]:
    """Show the progress of everything called inside. The CLI does; plain Python calls are silent."""
    token = _shown.set(on)
    try:
        yield
    finally:
        _shown.reset(token)


def say(message: str) -> None:
    if _shown.get():
        print(message, file=sys.stderr, flush=True)


@contextmanager
def bar(title: str, total: int | None, unit: str) -> Iterator[Advance]:
    """Yield a function that takes the number of units just finished."""
    start = logged = time.monotonic()
    done = 0

    def status() -> str:
        rate = done / max(time.monotonic() - start, 1e-3)
        if total is None:
            return f"{done:,} {unit}, {rate:,.0f}/s"
        left = f", {timedelta(seconds=round(max(total - done, 0) / rate))} left" if rate else ""
        return f"{done:,}/{total:,} {unit}, {rate:,.0f}/s{left}"

    def log(count: int) -> None:
        nonlocal done, logged
        done += count
        if time.monotonic() - logged > LOG_SECONDS:
            logged = time.monotonic()
            say(f"{title}: {status()}")

    if not (_shown.get() and sys.stderr.isatty()):
        yield log
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    name = TextColumn("{task.description}", markup=False)
    figures = TextColumn("{task.fields[figures]}", markup=False)
    with Progress(name, BarColumn(), figures, console=Console(stderr=True), transient=True) as display:
        task = display.add_task(title, total=total, figures="")

        def draw(count: int) -> None:
            nonlocal done
            done += count
            display.update(task, completed=done, figures=status())

        yield draw
