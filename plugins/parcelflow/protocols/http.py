"""HTTP as storage servers speak it: many kept connections, redirected writes, and credentials that stay at home.

It uses urllib3, as boto3 does. httpx takes twice the processor for a request, and six times as much for a large body.
"""

import base64
import errno
import ssl
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatchcase
from functools import cache, partial
from http import HTTPStatus
from inspect import GEN_CREATED, getgeneratorstate
from typing import Any, NamedTuple
from urllib.parse import SplitResult, unquote, urljoin, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3 import exceptions

from parcelflow.model.elements import Credentials, Element
from parcelflow.model.errors import StorageError
from parcelflow.model.reason_codes import Why
from parcelflow.protocols.http_connections import POOLS
from parcelflow.protocols.retries import BusyError, persistently
from parcelflow.protocols.tokens import Token

Body = bytes | Generator[bytes] | None

_ERRNOS = {
    403: errno.EACCES,
    404: errno.ENOENT,
    412: errno.EEXIST,
    413: errno.E2BIG,
    414: errno.ENAMETOOLONG,
    507: errno.ENOSPC,
}
_BUSY, _GATEWAY_FAILED = (429, 503), (502, 504)
_MOST_REDIRECTS = 10


class Reply(NamedTuple):
    response: urllib3.BaseHTTPResponse
    redirects: int  # that were followed
    location: str | None  # of a redirect that was not


class HttpSession:
    """Requests to one storage element. A failure raises OSError, and refused credentials raise StorageError."""

    def __init__(self, se: str, element: Element, origin: str, credentials: Credentials) -> None:
        self._server_name, self._is_eos = "", False
        self._se, self._origin, self._timeout = se, urlsplit(origin), element.timeout.total_seconds()
        self.token = None if credentials.login else Token.find(se, credentials, encrypted=origin.startswith("https"))
        login, self._extra = f"{credentials.login}:{credentials.password or ''}", credentials.extra
        self._basic = f"Basic {base64.b64encode(login.encode()).decode()}" if credentials.login else None
        trusted = self._extra.get("redirect_hosts", ())
        self._trusted = [host.strip().lower() for host in (trusted.split(",") if isinstance(trusted, str) else trusted)]
        self._pools: list[urllib3.PoolManager] = []
        self._pool, self._tls = cache(self._new_pool), cache(self._new_tls)
        self._pool(self._origin.scheme, self._origin.netloc)  # so that a wrong certificate file shows at once

    @property
    def is_xrootd(self) -> bool:
        """Whether this is XRootD's own HTTP door. EOS calls itself by that name too, but speaks ordinary WebDAV."""
        return self._server_name.lower().startswith("xrootd") and not self._is_eos

    @property
    def has_login(self) -> bool:
        """Whether we are known by a password or a certificate, neither of which can be lent to another server."""
        return bool(self._basic or "cert" in self._extra)

    def close(self) -> None:
        for pool in self._pools:
            pool.clear()

    def call(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str] = {},
        body: Body = None,
        *,
        follow: bool = True,
        repeatable: bool = True,
    ) -> Reply:
        """Make a request, and return its reply with the body read. If it is `repeatable`, it may be made twice."""

        def once() -> Reply:
            with self._exchange(method, url, headers, body, follow) as reply:
                reply.response.read(cache_content=True)
                return reply

        can_be_sent_again = body is None or isinstance(body, bytes)
        return persistently(once, repeatable=repeatable) if can_be_sent_again else once()

    @contextmanager
    def stream(self, method: str, url: str, headers: Mapping[str, str]) -> Iterator[urllib3.BaseHTTPResponse]:
        """Make a request, and yield its response with the body still to be read."""
        with ExitStack() as stack:
            exchange = partial(self._exchange, method, url, headers, None, follow=True)
            yield persistently(lambda: stack.enter_context(exchange()), repeatable=False).response

    @contextmanager
    def _exchange(self, method: str, url: str, headers: Mapping[str, str], body: Body, follow: bool) -> Iterator[Reply]:
        """Follow redirects with the same method and body. A library would turn some of them into a GET."""
        for redirects in range(_MOST_REDIRECTS):
            with self._send(method, url, headers, body) as response:
                location = response.get_redirect_location() or None
                if not (location and follow and _is_whole(body)):
                    self._require_success(method, url, response)
                    yield Reply(response, redirects, location and urljoin(url, location))
                    return
                if not body:  # otherwise the connection is closed: XRootD takes an unread body for the next request
                    response.drain_conn()
            url = urljoin(url, location)
        raise OSError(errno.EIO, "the server redirects in a circle")

    @contextmanager
    def _send(
        self, method: str, url: str, headers: Mapping[str, str], body: Body
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        parts = urlsplit(url)
        headers = {"User-Agent": "parcelflow", "Accept-Encoding": "identity", **headers}  # or .gz may come unpacked
        if not self._may_authorize(url):
            headers.pop("TransferHeaderAuthorization", None)
        elif authorization := f"Bearer {self.token.read()}" if self.token else self._basic:
            headers["Authorization"] = authorization
        if "Destination" in headers:  # a path, which a rename must find on the host that it was redirected to
            headers["Destination"] = f"{parts.scheme}://{parts.netloc}{headers['Destination']}"
        with _network_errors():
            response = self._pool(parts.scheme, parts.netloc).urlopen(
                method, url, redirect=False, body=body, headers=headers, preload_content=False, decode_content=False
            )
            self._is_eos |= "X-Eos-Mgm-Version" in response.headers  # its disk servers do not send that
            self._server_name = response.headers.get("Server", self._server_name)
            try:
                yield response
            finally:
                response.close()  # a connection whose reply was read to its end has already gone back to the pool
                response.release_conn()

    def _new_pool(self, scheme: str, host: str) -> urllib3.PoolManager:
        options: dict[str, Any] = {"maxsize": 256, "timeout": self._timeout, "retries": False}
        options |= {"ssl_context": self._tls()} if scheme == "https" else {}
        proxies, pool = {} if proxy_bypass(host) else getproxies(), urllib3.PoolManager(**options)
        if proxy := proxies.get(scheme) or proxies.get("all"):
            login = urllib3.util.parse_url(proxy).auth
            headers = urllib3.make_headers(proxy_basic_auth=login and unquote(login))
            pool = urllib3.ProxyManager(proxy, proxy_headers=headers, **options)
        pool.pool_classes_by_scheme = POOLS
        self._pools.append(pool)
        return pool

    def _new_tls(self) -> ssl.SSLContext:
        tls = ssl.create_default_context(cafile=self._extra.get("ca"), capath=self._extra.get("ca_path"))
        if "cert" in self._extra:
            tls.load_cert_chain(self._extra["cert"], self._extra.get("key"), password="")
        return tls

    def _may_authorize(self, url: str) -> bool:
        """Allow the element's own server, and the hosts that its connection trusts, but never without its TLS."""
        parts = urlsplit(url)
        if _server(parts) == _server(self._origin):
            return True
        is_trusted = any(fnmatchcase(parts.hostname or "", pattern) for pattern in self._trusted)
        return is_trusted and parts.scheme in ("https", self._origin.scheme)

    def _require_success(self, method: str, url: str, response: urllib3.BaseHTTPResponse) -> None:
        status, words = response.status, f"HTTP {response.status} {response.reason}"
        # To anything but a listing, "multi-status" reports a failure.
        is_partial = status == HTTPStatus.MULTI_STATUS and method != "PROPFIND"
        if (status < HTTPStatus.MULTIPLE_CHOICES and not is_partial) or response.get_redirect_location():
            return
        if method != "PUT":  # whose body the server may not have read
            response.drain_conn()
        if status in (401, 403) and (self.token or self._basic) and not self._may_authorize(url):
            raise StorageError(self._se, Why.UNTRUSTED_REDIRECT(se=self._se, host=urlsplit(url).hostname), outage=True)
        if status == HTTPStatus.UNAUTHORIZED:
            raise StorageError(self._se, Why.CREDENTIALS(se=self._se, problem=words), outage=True)
        if status in _BUSY:
            raise BusyError(errno.EAGAIN, words)
        if status in _GATEWAY_FAILED:
            raise ConnectionError(0, words)
        raise OSError(_ERRNOS.get(status, errno.EIO), words)


def _is_whole(body: Body) -> bool:
    return not isinstance(body, Generator) or getgeneratorstate(body) == GEN_CREATED


def _server(url: SplitResult) -> tuple[str, str | None, int]:
    return url.scheme, url.hostname, url.port or (443 if url.scheme == "https" else 80)


@contextmanager
def _network_errors() -> Iterator[None]:
    """Raise urllib3's errors as Python's own, and without the address, whose query may hold a token."""
    try:
        yield
    except (exceptions.NewConnectionError, exceptions.ProxyError, exceptions.SSLError) as error:
        cause = error.__cause__ or error.__context__
        kind = ConnectionResetError if isinstance(cause, ssl.SSLEOFError) else ConnectionError
        raise kind(0, getattr(cause, "strerror", None) or "no connection") from error
    except (exceptions.TimeoutError, exceptions.ProtocolError) as error:
        if any(isinstance(one, exceptions.TimeoutError | TimeoutError) for one in (error, *error.args)):
            raise TimeoutError(0, "timed out") from error
        raise ConnectionResetError(0, "the connection was lost") from error
