"""HTTP as storage servers speak it: many kept connections, redirected writes, and credentials that stay at home."""

import base64
import errno
import ssl
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatchcase
from functools import partial

import httpx

from parcelflow.model.elements import Credentials, Element
from parcelflow.model.errors import StorageError
from parcelflow.model.reason_codes import Why
from parcelflow.protocols.retries import BusyError, persistently
from parcelflow.protocols.tokens import Token

Body = bytes | Iterable[bytes] | None

_ERRNOS = {403: errno.EACCES, 404: errno.ENOENT, 412: errno.EEXIST, 414: errno.ENAMETOOLONG, 507: errno.ENOSPC}
_BUSY, _GATEWAY_FAILED = (429, 503), (502, 504)
_MOST_REDIRECTS = 10


class HttpSession:
    """Requests to one storage element. A failure raises OSError, and refused credentials raise StorageError."""

    def __init__(self, se: str, element: Element, origin: str, credentials: Credentials) -> None:
        self.origin = httpx.URL(origin)
        self.server = ""  # what the server last called itself
        self.token = None if credentials.login else Token.find(se, credentials, encrypted=origin.startswith("https"))
        login, extra = f"{credentials.login}:{credentials.password or ''}", credentials.extra
        self._basic = f"Basic {base64.b64encode(login.encode()).decode()}" if credentials.login else None
        trusted = extra.get("redirect_hosts", ())
        self._trusted = [host.strip().lower() for host in (trusted.split(",") if isinstance(trusted, str) else trusted)]
        self._tls = ssl.create_default_context(cafile=extra.get("ca"), capath=extra.get("ca_path"))
        if "cert" in extra:
            self._tls.load_cert_chain(extra["cert"], extra.get("key"), password="")
        self._se, self._timeout = se, httpx.Timeout(element.timeout.total_seconds())
        self._idle: list[httpx.Client] = []

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def call(
        self, method: str, url: httpx.URL, headers: Mapping[str, str] = {}, body: Body = None, *, follow: bool = True
    ) -> httpx.Response:
        """Make a request, and return its reply with the body read."""

        def once() -> httpx.Response:
            with self._exchange(method, url, headers, body, follow) as reply:
                reply.read()
                return reply

        can_be_sent_again = body is None or isinstance(body, bytes)
        return persistently(once, repeatable=method != "MOVE") if can_be_sent_again else once()

    @contextmanager
    def stream(self, method: str, url: httpx.URL, headers: Mapping[str, str]) -> Iterator[httpx.Response]:
        """Make a request, and yield its reply with the body still to be read."""
        with ExitStack() as stack:
            exchange = partial(self._exchange, method, url, headers, None, follow=True)
            yield persistently(lambda: stack.enter_context(exchange()), repeatable=False)

    @contextmanager
    def _exchange(
        self, method: str, url: httpx.URL, headers: Mapping[str, str], body: Body, follow: bool
    ) -> Iterator[httpx.Response]:
        """Follow redirects with the same method and body. httpx would turn some of them into a GET."""
        history = list[httpx.Response]()
        while len(history) <= _MOST_REDIRECTS:
            with self._send(method, url, headers, body) as reply:
                if not (reply.has_redirect_location and follow):
                    reply.history = history
                    self._require_success(reply)
                    yield reply
                    return
                reply.read()
            history.append(reply)
            url = location_of(reply)
        raise OSError(errno.EIO, "the server redirects in a circle")

    @contextmanager
    def _send(self, method: str, url: httpx.URL, headers: Mapping[str, str], body: Body) -> Iterator[httpx.Response]:
        all_headers = {"User-Agent": "parcelflow", "Accept-Encoding": "identity", **headers}  # or .gz may be unpacked
        if not self._may_authorize(url):
            all_headers.pop("TransferHeaderAuthorization", None)
        elif authorization := f"Bearer {self.token.read()}" if self.token else self._basic:
            all_headers["Authorization"] = authorization
        if "Destination" in headers:  # a path, which a rename must find on the host that it was redirected to
            all_headers["Destination"] = f"{url.scheme}://{url.netloc.decode()}{headers['Destination']}"
        extensions = {"timeout": self._timeout.as_dict()}
        request = httpx.Request(method, url, headers=all_headers, content=body, extensions=extensions)
        client = self._borrow()
        try:
            reply = client.send(request, stream=True)
            self.server = reply.headers.get("Server", self.server)
            try:
                yield reply
            finally:
                reply.close()
            if body and not reply.is_success:  # XRootD takes the body that it did not read for the next request
                client.close()
        except httpx.TimeoutException as error:
            raise TimeoutError(0, "timed out") from error
        except httpx.TransportError as error:
            kind = ConnectionError if isinstance(error, httpx.ConnectError) else ConnectionResetError
            raise kind(0, str(error) or type(error).__name__) from error
        except OSError:
            if body:
                client.close()
            raise
        finally:
            if not client.is_closed:
                self._idle.append(client)

    def _borrow(self) -> httpx.Client:
        """Return a client that no other request is using.

        One shared client would search all its connections twice for each request, which takes longer than the request.
        """
        try:
            return self._idle.pop()
        except IndexError:
            return httpx.Client(verify=self._tls, limits=httpx.Limits(keepalive_expiry=30))

    def _may_authorize(self, url: httpx.URL) -> bool:
        """Allow the element's own server, and the hosts that its connection trusts, but never without its TLS."""
        if (url.scheme, url.netloc) == (self.origin.scheme, self.origin.netloc):
            return True
        is_trusted = any(fnmatchcase(url.host, pattern) for pattern in self._trusted)
        return is_trusted and url.scheme in ("https", self.origin.scheme)

    def _require_success(self, reply: httpx.Response) -> None:
        status, request = reply.status_code, reply.request
        words = f"HTTP {status} {reply.reason_phrase}"
        if status in (401, 403) and (self.token or self._basic) and "Authorization" not in request.headers:
            raise StorageError(self._se, Why.UNTRUSTED_REDIRECT(se=self._se, host=request.url.host), outage=True)
        if status == httpx.codes.UNAUTHORIZED:
            raise StorageError(self._se, Why.CREDENTIALS(se=self._se, problem=words), outage=True)
        if status in _BUSY:
            raise BusyError(errno.EAGAIN, words)
        if status in _GATEWAY_FAILED:
            raise ConnectionError(0, words)
        # To anything but a listing, "multi-status" reports a failure.
        is_partial = status == httpx.codes.MULTI_STATUS and request.method != "PROPFIND"
        if is_partial or not (reply.is_success or reply.has_redirect_location):
            raise OSError(_ERRNOS.get(status, errno.EIO), words)


def location_of(redirect: httpx.Response) -> httpx.URL:
    return redirect.url.join(redirect.headers["Location"])
