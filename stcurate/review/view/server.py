"""The viewer's web server. It listens on loopback, and a request names a row of the dataset, never a file."""

import re
import socket
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode

from stcurate import images
from stcurate.errors import StcurateError
from stcurate.report import pictures
from stcurate.report.templates import render
from stcurate.review.view.browse import Browser, Filter, Page
from stcurate.store.sample_table import Sample

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; img-src 'self' data:; style-src 'unsafe-inline'; "
    "form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # the next viewer on this port may show another dataset
}


class Reply(NamedTuple):
    body: bytes
    kind: str = "text/html; charset=utf-8"
    status: HTTPStatus = HTTPStatus.OK


def link(chosen: Filter, page: int = 1) -> str:
    query = {key: value for key, value in chosen._asdict().items() if value != getattr(Filter(), key)}
    query |= {"page": page} if page > 1 else {}
    return f"/?{urlencode(query)}" if query else "/"


class Server(ThreadingHTTPServer):
    request_queue_size = 64
    allow_reuse_address = sys.platform != "win32"  # there it would share a port that is in use

    def __init__(self, browser: Browser, port: int) -> None:
        self.browser = browser
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except (OSError, OverflowError) as error:
            raise StcurateError(f"Cannot listen on port {port}: {error}. Choose another --port.") from None

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # without HTTPServer's look-up of this machine's name

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError | socket.timeout):  # the reader left the page
            super().handle_error(request, client_address)

    def reply(self, target: str) -> Reply:
        path, _, query = target.partition("?")
        if path == "/":
            return self._listing(dict(parse_qsl(query)))
        asked = re.fullmatch("/(sample|crop|photo)/([0-9]{1,12})", path)
        if asked and int(asked[2]) < len(self.browser.table):
            sample = self.browser.at(int(asked[2]))
            if asked[1] == "sample":
                return self._sample(sample)
            if asked[1] == "crop" and (crop := self.browser.crop(sample)) is not None:
                return Reply(images.encode_png(pictures.fitted(crop, 1000, 300)), "image/png")
            if asked[1] == "photo" and (photo := self.browser.photo(sample)) is not None:
                return Reply(images.encode_jpeg(pictures.fitted(photo, 2000, 2000), 90), "image/jpeg")
        return Reply(b"Not found.", "text/plain", HTTPStatus.NOT_FOUND)

    def _listing(self, query: dict[str, str]) -> Reply:
        chosen = Filter(**{key: query[key] for key in Filter._fields if key in query})
        number = int(query["page"]) if re.fullmatch("[0-9]{1,12}", query.get("page", "")) else 1
        page, problem = Page([], 1, 1, 0), ""
        try:
            if "id" in query:
                return self._sample(self.browser.by_id(query["id"].strip()))
            page = self.browser.page(chosen, number)
        except StcurateError as error:
            problem = str(error)
        body = render(
            "review/view/pages/listing.html",
            browser=self.browser,
            chosen=chosen,
            page=page,
            problem=problem,
            link=link,
        )
        return Reply(body, status=HTTPStatus.BAD_REQUEST if problem else HTTPStatus.OK)

    def _sample(self, sample: Sample) -> Reply:
        browser = self.browser
        photo = browser.photo(sample) if sample.polygon is not None else None
        body = render(
            "review/view/pages/sample.html",
            browser=browser,
            chosen=Filter(),
            sample=sample,
            size=None if photo is None else photo.shape[1::-1],
            points=lambda polygon: " ".join(f"{x:.1f},{y:.1f}" for x, y in pictures.points(polygon or ())),
            neighbours=browser.neighbours(sample),
            original=browser.having("id", sample.match) if sample.match else [],
            copies=browser.having("match", sample.id),
        )
        return Reply(body)


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 60

    def do_GET(self) -> None:
        # A page elsewhere can point its own name at loopback. Any port will do, as SSH may forward another.
        if re.fullmatch(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]+)?", self.headers.get("Host", "").lower()):
            reply = self.server.reply(self.path)
        else:
            reply = Reply(b"Open this page as localhost or 127.0.0.1.", "text/plain", HTTPStatus.FORBIDDEN)
        self.send_response(reply.status)
        for name, value in {
            "Content-Type": reply.kind,
            "Content-Length": str(len(reply.body)),
            **_HEADERS,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)

    def log_message(self, format: str, *args: Any) -> None:
        pass
