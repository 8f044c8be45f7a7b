"""`view`: look at samples, in a browser or without one."""

import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from stcurate.errors import StcurateError
from stcurate.review.view import sheets
from stcurate.review.view.browse import Browser, Filter, Page
from stcurate.review.view.server import Server, link
from stcurate.store.sample_table import Dataset, Sample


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
    reason: str = "kept",
    label: str = "",
    page: int = 1,
    id: str | None = None,
    sheet: Path | str | None = None,
    port: int = 0,
) -> View:
    """Serve the viewer on loopback, in the background. With `id` or `sheet`, only look the samples up.

    `set` is a split, a set or `split/set`; `reason` is `kept`, `dropped`, `all` or one reason; `label` is a
    regular expression.
    """
    chosen = Filter(set, reason, label)
    if id is not None and (chosen, page) != (Filter(), 1):
        raise StcurateError("--id names one sample, so it goes with no filter and no page.")
    if sheet is not None:
        sheets.check_destination(Path(sheet))
    browser = Browser(path)
    found = browser.page(chosen, page) if id is None else Page([browser.by_id(id)], 1, 1, 1)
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
        result._server = server = Server(browser, port)
        result.url = f"http://127.0.0.1:{server.server_address[1]}{link(chosen, page)}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    return result
