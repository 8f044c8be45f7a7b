"""Images that a source only lists, each at a URL of its own, as Book32 does its covers."""

import os
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import httpx2

from stcurate import progress
from stcurate.errors import StcurateError
from stcurate.fetching import transfer
from stcurate.limits import MAX_LINKED_BYTES

DEAD_LINKS = "dead-links.tsv"
CONNECTIONS = 16
_MAX_FAILURES_IN_A_ROW = 3 * CONNECTIONS  # after these, the server or the network is taken to be down


class LinkCounts(NamedTuple):
    new: int
    dead: int


class _Failure(NamedTuple):
    why: str
    dead: bool  # or else worth another try


def fetch_linked(
    client: httpx2.Client, links: list[tuple[str, str]], root: Path, scratch: Path, *, again: bool
) -> LinkCounts:
    """Download each (URL, path) that is neither on disk nor, unless `again`, recorded as dead."""
    log = root / DEAD_LINKS
    lines = log.read_text("utf-8", "replace").splitlines() if log.exists() and not again else []
    dead = {line.partition("\t")[0] for line in lines}
    absent = [link for link in links if not os.path.exists(os.path.join(root, link[1]))]
    todo = [(url, path) for url, path in absent if url not in dead]
    new = failed = in_a_row = 0
    why = ""
    with (
        log.open("w" if again else "a", encoding="utf-8", buffering=1) as record,
        progress.bar("Downloading", len(todo), "images") as advance,
    ):
        for url, fault in _outcomes(client, todo, root, scratch):
            advance(1)
            in_a_row = in_a_row + 1 if fault and not fault.dead else 0
            if fault is None:
                new += 1
            elif fault.dead:
                record.write(f"{url}\t{fault.why}\n")
            else:
                failed += 1
                why = f"{url}: {fault.why}"
                if in_a_row >= _MAX_FAILURES_IN_A_ROW:
                    raise StcurateError(
                        f"{in_a_row} images in a row failed, such as {why}. Fetch again later."
                    )
    if failed:
        raise StcurateError(
            f"{failed:,} images failed for now, such as {why}. Fetch again to get just those."
        )
    return LinkCounts(new, len(absent) - new)


def _outcomes(
    client: httpx2.Client, todo: list[tuple[str, str]], root: Path, scratch: Path
) -> Iterator[tuple[str, _Failure | None]]:
    """Download CONNECTIONS images at a time, and yield each URL with its failure, if any."""
    waiting = iter(todo)
    running: dict[Future[_Failure | None], str] = {}
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        while True:
            for url, path in islice(waiting, CONNECTIONS - len(running)):
                running[pool.submit(_save, client, url, root / path, scratch)] = url
            if not running:
                return
            for done in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(done), done.result()


def _save(client: httpx2.Client, url: str, file: Path, scratch: Path) -> _Failure | None:
    from stcurate import images

    pauses = iter(transfer.PAUSES)
    while True:
        try:
            data = _get(client, url)
            break
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            pause = next(pauses, None)
            if pause is None or not transfer.is_temporary(error):
                refused = isinstance(error, httpx2.HTTPStatusError | httpx2.InvalidURL)
                return _Failure(transfer.explain(error), dead=refused and not transfer.is_temporary(error))
            time.sleep(pause)
    if len(data) > MAX_LINKED_BYTES:
        return _Failure(f"over {MAX_LINKED_BYTES:,} bytes", dead=True)
    try:
        if images.size(data) == (1, 1):
            return _Failure("a placeholder of one pixel", dead=True)
    except images.UnreadableImageError:
        return _Failure("not an image", dead=True)
    whole = scratch / uuid4().hex
    whole.write_bytes(data)
    file.parent.mkdir(parents=True, exist_ok=True)
    whole.rename(file)
    return None


def _get(client: httpx2.Client, url: str) -> bytes:
    data = bytearray()
    with client.stream("GET", url) as response:
        for chunk in response.raise_for_status().iter_raw():
            data += chunk
            if len(data) > MAX_LINKED_BYTES:
                break
    return bytes(data)
