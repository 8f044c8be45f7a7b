"""`view`: look at samples and decide on them in a browser, or look without one."""

import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from stcurate.errors import StcurateError
from stcurate.review.view import sheets
from stcurate.review.view.addresses import Address
from stcurate.review.view.decisions import Decisions
from stcurate.review.view.filtering import Filter, Page
from stcurate.review.view.live import LiveDataset
from stcurate.review.view.server import Server
from stcurate.store.sample_table import Dataset, Sample, as_build


@dataclass
class View:
    """The samples asked for. While it serves pages it has a `url`; `close` or leaving `with` stops that."""

    samples: list[Sample]
    page: int
    pages: int
    total: int
    url: str | None = None
    _server: Server | None = None

    def close(self) -> None:
        if self._server:
            self._server.shutdown()
            self._server.server_close()
        self.url = self._server = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def view(
    path: Dataset = None,
    *,
    set: str = "",
    reason: str = "",
    label: str = "",
    search: str = "",
    where: str | None = None,
    queue: str = "",
    predictions: Path | str | None = None,
    edits: Path | str | None = None,
    page: int = 1,
    id: str | None = None,
    sheet: Path | str | None = None,
    port: int = 0,
) -> View:
    """Serve the viewer on loopback, in the background. With `id` or `sheet`, only look the samples up.

    `set` is a split, a set or `split/set`; `reason` is `kept`, `dropped`, `all` or one reason; `label` is a
    regular expression, and `search` plain text. `predictions` adds a model's readings, and opens the queue
    of its disagreements. With `edits`, the viewer writes decisions to that file.
    """
    if label and search:
        raise StcurateError("Choose one of --label, for a pattern, and --search, for plain text.")
    chosen = Filter(queue, set, reason, label or search, bool(label), where or "")
    if id is not None and (chosen not in (Filter(), Filter(reason="kept")) or page != 1):
        raise StcurateError("--id names one sample, so it goes with no filter and no page.")
    if predictions is not None and not (queue or reason):
        chosen = chosen._replace(queue="disagreements")
    if queue == "disagreements" and predictions is None:
        raise StcurateError("--queue disagreements needs a model's readings. Add --predictions FILE.")
    if sheet is not None:
        sheets.check_destination(Path(sheet))
    if edits is not None and as_build(path) is None:
        raise StcurateError(
            f"{path}: edits apply to builds, and this is none. Make one with `stcurate build --from {path}`, "
            "and view that."
        )
    decisions = None if edits is None else Decisions(Path(edits))
    dataset = LiveDataset(path, None if predictions is None else Path(predictions))
    browser = dataset.selector.browser
    found = dataset.selector.page(chosen, page) if id is None else Page([browser.by_id(id)], 1, 1, 1)
    if found.number != page:
        raise StcurateError(f"--page {page}: the pages are 1 to {found.pages:,}.")
    result = View(*found)
    if sheet is not None and id is not None:
        sheets.write_sample(Path(sheet), browser, found.samples[0])
    elif sheet is not None:
        if not found.samples:
            raise StcurateError("No sample fits the filters, so no sheet was written.")
        sheets.write_grid(Path(sheet), browser, found.samples)
    elif id is None:
        result._server = server = Server(dataset, decisions, port)
        result.url = f"http://127.0.0.1:{server.server_address[1]}{Address(server.token, chosen, page)}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    return result
