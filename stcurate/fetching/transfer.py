"""One file over HTTP: resumed where it stopped, retried, and checked."""

import hashlib
import re
import shutil
import ssl
import time
from http import HTTPStatus
from pathlib import Path

import httpx2
import msgspec

from stcurate import __version__, progress
from stcurate.catalogue import Download
from stcurate.errors import AnnotationError, StcurateError
from stcurate.formats.json_file import read_json

PAUSES = (0.0, 1.0, 4.0)  # seconds before each further try that follows one without progress
MB = 1_000_000
_MARKUP = re.compile(rb"(\xef\xbb\xbf)?\s*<[!?a-zA-Z]")


class BadFileError(StcurateError):
    """A file that is not what the catalogue describes."""


def new_client() -> httpx2.Client:
    """Make a client that always verifies certificates, against the system's or `SSL_CERT_FILE`."""
    headers = {"User-Agent": f"stcurate/{__version__}", "Accept-Encoding": "identity"}
    hooks = {"response": [_refuse_downgrade]}
    return httpx2.Client(headers=headers, follow_redirects=True, timeout=60, event_hooks=hooks)


def _refuse_downgrade(response: httpx2.Response) -> None:
    target = response.headers.get("location", "").lower() if response.is_redirect else ""
    if response.url.scheme == "https" and target.startswith("http:"):
        raise httpx2.UnsupportedProtocol(f"the server redirects to {target}, which has no TLS")


def is_temporary(error: Exception) -> bool:
    """Tell whether another try could succeed."""
    if isinstance(error, httpx2.HTTPStatusError):
        return error.response.is_server_error or error.response.status_code in (408, 429)
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return False
        cause = cause.__cause__ or cause.__context__
    return isinstance(error, httpx2.TimeoutException | httpx2.NetworkError | httpx2.RemoteProtocolError)


def explain(error: Exception) -> str:
    if isinstance(error, httpx2.HTTPStatusError):
        return f"the server answered {error.response.status_code} {error.response.reason_phrase}"
    return str(error).rstrip(".") or type(error).__name__


def _require_space(folder: Path, needed: int) -> None:
    if needed > (free := shutil.disk_usage(folder).free):
        raise StcurateError(
            f"It needs {needed / MB:,.0f} MB, and the disk has {free / MB:,.0f} MB free. "
            "Make room, or choose another --raw."
        )


def download(client: httpx2.Client, url: str, part: Path, *, is_archive: bool) -> None:
    """Fill `part`, keeping what it already holds. An archive needs as much room again, to be unpacked."""
    part.touch()
    pauses = iter(PAUSES)
    furthest = part.stat().st_size
    while True:
        try:
            _transfer(client, url, part, is_archive)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            size = part.stat().st_size
            if size > furthest:  # a try that got further does not count against the limit
                pauses, furthest = iter(PAUSES), size
            pause = next(pauses, None)
            if pause is None or not is_temporary(error):
                kept = f" The first {size:,} bytes are kept for the next run." if size else ""
                raise StcurateError(f"{url}: {explain(error)}.{kept}") from None
            time.sleep(pause)
        else:
            return


def _transfer(client: httpx2.Client, url: str, part: Path, is_archive: bool) -> None:
    have, version = part.stat().st_size, part.with_suffix(".version")
    headers = {"Range": f"bytes={have}-"} if have else {}
    if have and version.exists() and (tag := version.read_text("ascii")):
        headers["If-Range"] = tag  # a file that has changed since is sent whole
    with client.stream("GET", url, headers=headers) as response:
        start, total = _content_range(response)
        past_the_end = response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE
        resumed = response.status_code == HTTPStatus.PARTIAL_CONTENT
        if have and past_the_end and total == have:  # the file was whole already
            return
        if past_the_end or (resumed and start != have):
            part.write_bytes(b"")
            raise httpx2.RemoteProtocolError("the server sent another range than was asked for")
        response.raise_for_status()
        if not resumed:
            if "html" in response.headers.get("content-type", "") and have:  # keep the bytes so far
                raise httpx2.HTTPError("the server sent a web page instead of the rest of the file")
            length = response.headers.get("content-length", "")
            have, total = 0, int(length) if length.isdigit() else None
        if total:
            room_to_unpack = total if is_archive else 0
            _require_space(part.parent, total - have + room_to_unpack)
        with open(part, "ab" if have else "wb") as file:
            version.write_text(_version(response), "ascii", "ignore")
            with progress.bar(part.stem, total and (total - have) // MB, "MB") as advance:
                for chunk in response.iter_raw():
                    file.write(chunk)
                    advance((have + len(chunk)) // MB - have // MB)
                    have += len(chunk)
        if total and have < total:
            raise httpx2.RemoteProtocolError("the connection was cut")


def _content_range(response: httpx2.Response) -> tuple[int | None, int | None]:
    """Return the first byte that is sent and the size of the whole file, where the server states them."""
    span = re.fullmatch(r"bytes (?:(\d+)-\d+|\*)/(?:(\d+)|\*)", response.headers.get("content-range", ""))
    start, total = span.groups() if span else (None, None)
    return (int(start) if start else None, int(total) if total else None)


def _version(response: httpx2.Response) -> str:
    tag: str = response.headers.get("etag", "")
    return tag if tag.startswith('"') else response.headers.get("last-modified", "")  # a weak tag won't do


def verify(file: Path, entry: Download) -> None:
    """Refuse a file that is empty, is a web page, matches no checksum or is JSON that was cut short."""
    hashes = {name: hashlib.new(name, usedforsecurity=False) for name in entry.checksums}
    with file.open("rb") as stream:
        start = stream.read(1024)
        if not start:
            raise BadFileError("It is empty.")
        if _MARKUP.match(start) and not entry.file.endswith(".xml"):
            raise BadFileError("It is a web page, such as a login or error page, and not the file.")
        if hashes:
            stream.seek(0)
            with progress.bar(f"Verifying {entry.file}", file.stat().st_size // MB, "MB") as advance:
                while block := stream.read(MB):
                    for digest in hashes.values():
                        digest.update(block)
                    advance(len(block) // MB)
    # Two checksums may be those of two published copies, so one that matches is enough.
    found = {name: digest.hexdigest() for name, digest in hashes.items()}
    if found and found.items().isdisjoint(entry.checksums.items()):
        name, expected = entry.checksums.popitem()
        raise BadFileError(f"Its {name} checksum is {found[name]}, and should be {expected}.")
    if entry.file.endswith(".json") and not hashes:
        try:
            read_json(file, msgspec.Raw)
        except AnnotationError:
            raise BadFileError("It is cut short, or is not JSON.") from None
