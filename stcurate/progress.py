"""Progress on standard error: a bar with rate and time left on a terminal, occasional lines in a log."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta

Advance = Callable[[int], None]

LOG_SECONDS = 30
PROMPT_SECONDS = 2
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
def bar(
    title: str,
    total: int | None,
    unit: str,
    *,
    done: int = 0,
    deadline: float | None = None,
    prompt: bool = False,
) -> Iterator[Advance]:
    """Yield a function that takes the number of units just finished.

    `done` units were finished by an earlier run. Work with a `deadline`, on the clock of `time.monotonic`,
    ends then at the latest. With `prompt`, a log gets its first line within seconds.
    """
    start, done_before = time.monotonic(), done
    next_line = start + (PROMPT_SECONDS if prompt else LOG_SECONDS)

    def status() -> str:
        now = time.monotonic()
        rate = (done - done_before) / max(now - start, 1e-3)
        speed = f"{rate:,.0f}/s" if rate >= 10 else f"{rate:.2g}/s"
        seconds = max(total - done, 0) / rate if total is not None and rate else math.inf
        count = f"{done:,}" if total is None else f"{done:,}/{total:,}"
        if deadline is not None and deadline - now < seconds:
            count, seconds = f"{done:,}", max(deadline - now, 0)
        left = f", {timedelta(seconds=round(seconds))} left" if seconds < math.inf else ""
        return f"{count} {unit}, {speed}{left}"

    def log(count: int) -> None:
        nonlocal done, next_line
        done += count
        if time.monotonic() > next_line:
            next_line = time.monotonic() + LOG_SECONDS
            say(f"{title}: {status()}")

    if not (_shown.get() and sys.stderr.isatty()):
        yield log
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    name = TextColumn("{task.description}", markup=False)
    figures = TextColumn("{task.fields[figures]}", markup=False)
    with Progress(name, BarColumn(), figures, console=Console(stderr=True), transient=True) as display:
        task = display.add_task(title, total=total, completed=done, figures=status() if prompt else "")

        def draw(count: int) -> None:
            nonlocal done
            done += count
            completed: float = done
            if total and deadline is not None and deadline > start:
                completed = max(done, total * (time.monotonic() - start) / (deadline - start))
            display.update(task, completed=completed, figures=status())

        yield draw
