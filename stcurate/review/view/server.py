"""The viewer's web server.

It listens on loopback and answers only requests that carry its token. A request names samples, never a file.
"""

import re
import secrets
import socket
import sys
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

import msgspec

from stcurate import images
from stcurate.errors import StcurateError
from stcurate.limits import MAX_DECISION_BYTES
from stcurate.report import pictures
from stcurate.report.templates import inline
from stcurate.review.view.addresses import Address
from stcurate.review.view.decisions import Choice, Decisions, OutdatedError
from stcurate.review.view.live import LiveDataset
from stcurate.review.view.screens import Screen, problem_page

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; img-src 'self' data:; style-src 'unsafe-inline'; "
    "script-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",  # addresses hold the token
    "X-Content-Type-Options": "nosniff",
}
# A page elsewhere can point its own name at loopback. Any port will do, as SSH may forward another.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]+)?")
_PICTURE = re.compile("/(?P<kind>crop|photo)/(?P<version>[0-9a-f]+)/(?P<row>[0-9]{1,12})")
_CROP_BOX, _PHOTO_BOX = (2000, 300), (2000, 2000)  # pixels; larger pictures are shrunk to fit
_PHOTO_QUALITY = 90


class Reply(NamedTuple):
    body: bytes
    kind: str = "text/html; charset=utf-8"
    status: HTTPStatus = HTTPStatus.OK


class _Decision(msgspec.Struct, tag="decide"):
    choice: Choice
    samples: dict[str, str]  # the state that the page showed, by id
    text: str = ""


class _Undo(msgspec.Struct, tag="undo"):
    number: int


def _refusal(status: HTTPStatus, message: object) -> Reply:
    return Reply(str(message).encode(errors="replace"), "text/plain; charset=utf-8", status)


class Server(ThreadingHTTPServer):
    request_queue_size = 64
    allow_reuse_address = sys.platform != "win32"  # there it would share a port that is in use

    def __init__(self, dataset: LiveDataset, decisions: Decisions | None, port: int) -> None:
        self.dataset, self.decisions = dataset, decisions
        # No cookie holds it: a browser would send that to every other port of this machine too.
        self.token = secrets.token_hex(16)
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except (OSError, OverflowError) as error:
            raise StcurateError(f"Cannot listen on port {port}: {error}. Choose another --port.") from None

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # without HTTPServer's look-up of this machine's name

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError | socket.timeout):  # the reader left the page
            super().handle_error(request, client_address)

    def read(self, path: str, address: Address) -> Reply:
        if path == "/viewer.js":
            return Reply(inline("review/view/pages/viewer.js").encode(), "text/javascript; charset=utf-8")
        if path != "/":
            return self._picture(path) or _refusal(HTTPStatus.NOT_FOUND, "Not found.")
        try:
            return Reply(Screen(self.dataset.refresh(), self.decisions, address).html())
        except StcurateError as error:
            return Reply(
                problem_page(self.dataset.selector, address, str(error)), status=HTTPStatus.BAD_REQUEST
            )

    def write(self, address: Address, body: bytes) -> Reply:
        """Save a decision, or undo one. The reply is sent only once the file is on disk."""
        if self.decisions is None:
            return _refusal(HTTPStatus.FORBIDDEN, "This viewer is read-only. Start it with --edits FILE.")
        try:
            request = msgspec.json.decode(body, type=_Decision | _Undo)
            if isinstance(request, _Undo):
                self.decisions.undo(request.number)
                return Reply(b"{}", "application/json")
            selector = self.dataset.refresh()
            selector.rows(address.filter)  # if a rebuild has spoilt the filter, that shows before the write
            shown = [(selector.browser.by_id(name), state) for name, state in request.samples.items()]
            number, summary = self.decisions.decide(request.choice, shown, request.text)
            following = Screen(selector, self.decisions, address).after_deciding()
        except OutdatedError as error:
            return _refusal(HTTPStatus.CONFLICT, error)
        except (StcurateError, OSError, msgspec.DecodeError, RecursionError, UnicodeError) as error:
            return _refusal(HTTPStatus.BAD_REQUEST, f"Not saved. {error}")
        saved = {"number": number, "summary": summary, "next": str(following)}
        return Reply(msgspec.json.encode(saved), "application/json")

    def _picture(self, path: str) -> Reply | None:
        browser, asked = self.dataset.selector.browser, _PICTURE.fullmatch(path)
        if not asked or asked["version"] != browser.version or int(asked["row"]) >= len(browser.table):
            return None
        (sample,) = browser.at([int(asked["row"])])
        pixels = browser.crop(sample) if asked["kind"] == "crop" else browser.photo(sample)
        if pixels is None:
            return None
        if asked["kind"] == "crop":
            return Reply(images.encode_png(pictures.fitted(pixels, *_CROP_BOX)), "image/png")
        return Reply(images.encode_jpeg(pictures.fitted(pixels, *_PHOTO_BOX), _PHOTO_QUALITY), "image/jpeg")


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 60

    def do_GET(self) -> None:
        self._send(self._if_allowed(self.server.read))

    def do_POST(self) -> None:
        self._send(self._if_allowed(self._write))

    def _write(self, path: str, address: Address) -> Reply:
        length = self.headers.get("Content-Length", "")
        if not re.fullmatch("[0-9]{1,12}", length) or int(length) > MAX_DECISION_BYTES:
            return _refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "Not saved. The request is too large.")
        return self.server.write(address, self.rfile.read(int(length)))

    def _if_allowed(self, answer: Callable[[str, Address], Reply]) -> Reply:
        path, _, parameters = self.path.partition("?")
        query = dict(parse_qsl(parameters))
        if not _OWN_HOST.fullmatch(self.headers.get("Host", "").lower()):
            return _refusal(HTTPStatus.FORBIDDEN, "Open this page as localhost or 127.0.0.1.")
        if not secrets.compare_digest(query.get("token", "").encode(), self.server.token.encode()):
            message = "Open the address that `stcurate view` printed: its token is new at each start."
            return _refusal(HTTPStatus.FORBIDDEN, message)
        return answer(path, Address.parse(query))

    def _send(self, reply: Reply) -> None:
        # A picture's address holds the version of the dataset, so what it names never changes.
        caching = "private, max-age=3600" if reply.kind.startswith("image/") else "no-store"
        headers = {"Content-Type": reply.kind, "Content-Length": len(reply.body), "Cache-Control": caching}
        if self.command == "POST" and reply.status != HTTPStatus.OK:  # its body may not have been read
            headers["Connection"] = "close"
        self.send_response(reply.status)
        for name, value in (headers | _HEADERS).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(reply.body)

    def log_message(self, format: str, *args: Any) -> None:
        pass
