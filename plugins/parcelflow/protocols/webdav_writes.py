"""The two ways for bytes to reach a WebDAV server: we send them with PUT, or it fetches them on COPY."""

import errno
import queue
import time
from collections.abc import Callable, Generator
from concurrent.futures import wait
from contextlib import suppress
from datetime import timedelta

from parcelflow.protocols import progress
from parcelflow.protocols.background import in_background
from parcelflow.protocols.http import HttpSession
from parcelflow.protocols.http_connections import EXPECT
from parcelflow.protocols.primitives import BLOCK, Writer

_MARKER = "stripe bytes transferred:"
_MACAROON_REQUEST = b'{"caveats": ["activity:DOWNLOAD,LIST"], "validity": "PT3H"}'


class Uploads:
    """Starts PUTs. A large body is streamed and cannot be sent twice, so it waits until a server asks for it."""

    def __init__(self, http: HttpSession) -> None:
        self._http = http
        self._late_redirects = 0  # of a server that asks for the body, and redirects only then

    def start(self, url: str, size: int) -> Writer:
        if size <= BLOCK:
            return _WholeUpload(self._http, url)
        # The last address may be good for one use only, so the empty body does not go that far.
        for _ in range(self._late_redirects):
            url = self._http.call("PUT", url, body=b"", follow=False).location or url
        return _StreamedUpload(lambda body: self._put(url, body, size))

    def _put(self, url: str, body: Generator[bytes], size: int) -> None:
        if self._http.call("PUT", url, {"Content-Length": str(size), **EXPECT}, body).location:
            self._late_redirects += self._http.call("PUT", url, body=b"").redirects  # for the next attempt
            raise OSError(errno.EIO, "the upload was redirected after it had begun")


class _WholeUpload:
    def __init__(self, http: HttpSession, url: str) -> None:
        self._http, self._url, self._body = http, url, b""

    def write(self, block: bytes) -> None:
        self._body += block

    def close(self) -> None:
        self._http.call("PUT", self._url, body=self._body)

    def abort(self) -> None:
        """Do nothing, because nothing has been sent."""


class _StreamedUpload:
    """urllib3 wants to pull the body while we push it, so the request has a thread and a short queue."""

    def __init__(self, put: Callable[[Generator[bytes]], None]) -> None:
        self._blocks: queue.Queue[bytes | None] = queue.Queue(1)
        self._aborted = False
        self._request = in_background(lambda: put(self._body()))

    def write(self, block: bytes | None) -> None:
        while not self._request.done():
            progress.current().check()
            with suppress(queue.Full):
                return self._blocks.put(block, timeout=0.1)
        self._request.result()

    def close(self) -> None:
        self.write(None)
        self._request.result()

    def abort(self) -> None:
        self._aborted = True
        with suppress(queue.Full):
            self._blocks.put_nowait(None)
        wait([self._request], timeout=1)  # or the server might still create the file after it has been deleted

    def _body(self) -> Generator[bytes]:
        for block in iter(self._blocks.get, None):
            if self._aborted:
                break
            yield block
        if self._aborted:
            raise OSError(errno.ECANCELED, "the upload was given up")


def pull(target: HttpSession, url: str, source: HttpSession, original: str, timeout: timedelta) -> None:
    """Have the target's server fetch a file. It is lent a token for the source, but never a password."""
    headers = {"Source": original, "Credential": "none", "RequireChecksumVerification": "false"}
    if (url.startswith("https:") or original.startswith("http:")) and (token := lendable_token(source, original)):
        headers["TransferHeaderAuthorization"] = f"Bearer {token}"
    try:
        _follow_copy(target, url, headers, timeout)
    except PermissionError:  # an XRootD redirector refuses the first COPY to a name that it has not looked up yet
        _follow_copy(target, url, headers, timeout)


def lendable_token(source: HttpSession, url: str) -> str | None:
    """Return the session's token or, if it has none, a macaroon with which `url` can be read for a while."""
    if source.token or not source.has_login:
        return source.token.read() if source.token else None
    try:
        reply = source.call("POST", url, {"Content-Type": "application/macaroon-request"}, _MACAROON_REQUEST)
        return str(reply.response.json()["macaroon"])
    except (ConnectionError, TimeoutError):
        raise
    except (OSError, ValueError, LookupError, TypeError):  # the server does not issue them
        return None


def _follow_copy(target: HttpSession, url: str, headers: dict[str, str], timeout: timedelta) -> None:
    """The status comes before the copy is made, so only the last line of the reply tells how it ended."""
    own, copied, moved_at = progress.current(), 0, time.monotonic()
    with target.stream("COPY", url, headers) as reply:
        for line in (line.decode(errors="replace").strip() for line in reply):
            if line.lower().startswith("success"):
                return
            if line.lower().startswith("failure"):
                raise OSError(errno.EIO, line.partition("?")[0])  # an address in it may have a token in its query
            if line.lower().startswith(_MARKER) and (total := int(line[len(_MARKER) :])) > copied:
                own.advance(total - copied)
                copied, moved_at = total, time.monotonic()
            if time.monotonic() - moved_at > timeout.total_seconds():
                raise OSError(errno.EIO, "the copy between the servers has stalled")
    raise OSError(errno.EIO, "the server did not say that the copy succeeded")
