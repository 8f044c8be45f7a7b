import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random

import pytest

from stcurate.catalogue import catalogue
from stcurate.drawn import classic, recent, scenes
from stcurate.drawn.corpus import LAYOUTS
from stcurate.drawn.source_writer import SourceWriter

OTHER_RELEASES = classic.OTHER_RELEASES | scenes.OTHER_RELEASES | recent.OTHER_RELEASES


@pytest.fixture
def draw(tmp_path):
    """Draw a source in `tmp_path/raw`. A name such as `art-scenes` means its second release."""

    def draw(release, words=12):
        name, _, other = release.partition("-")
        writer = SourceWriter(tmp_path / "raw" / name, Random(release), words)
        (OTHER_RELEASES if other else LAYOUTS)[name](writer)
        return writer

    return draw


@pytest.fixture
def build_alone(cli, tmp_path):
    """Build all the parts and benchmarks of one source into `tmp_path/out`."""

    def build(name, *args, raw=tmp_path / "raw", code=0):
        entry, recipe = catalogue()[name], tmp_path / "alone.toml"
        sources, benchmarks = [name] * bool(entry.parts), [test.name for test in entry.benchmarks]
        recipe.write_text(f"sources = {json.dumps(sources)}\nbenchmarks = {json.dumps(benchmarks)}\n")
        out = tmp_path / "out"
        return cli("build", "--recipe", recipe, "--raw", raw, "--out", out, "--workers", 1, *args, code=code)

    return build


class Handler(BaseHTTPRequestHandler):
    """Serves `server.files`, with ranges, and with the faults that a test switches on."""

    def do_GET(self):
        server, wanted = self.server, self.headers.get("Range")
        server.requests.append((self.path, wanted))
        body = server.files.get(self.path, 404)
        if isinstance(body, list):  # one answer after another; the last stays
            body = body.pop(0) if len(body) > 1 else body[0]
        if isinstance(body, int):
            return self.send_error(body)
        if isinstance(body, str):
            return self.answer(302, b"", Location=body)
        tag = f'"{hash(body)}"'
        if not (wanted and server.ranges and self.headers.get("If-Range", tag) == tag):
            return self.answer(200, body, ETag=tag)
        start = int(wanted.removeprefix("bytes=").rstrip("-"))
        if start >= len(body):
            return self.answer(416, b"", **{"Content-Range": f"bytes */{len(body)}"})
        span = f"bytes {start}-{len(body) - 1}/{len(body)}"
        return self.answer(206, body[start:], ETag=tag, **{"Content-Range": span})

    def answer(self, status, body, **headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: self.server.cuts.pop(0)] if self.server.cuts else body)

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.requests, self.cuts, self.ranges = {}, [], [], True
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def handle_error(self, *args):
        pass  # a client that hangs up


@pytest.fixture
def serve():
    """Start a server on the loopback interface."""
    started = []
    yield lambda tls=None: started.append(Server(tls)) or started[-1]
    for server in started:
        server.shutdown()
        server.server_close()
