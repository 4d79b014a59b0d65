"""Connections that honour `Expect: 100-continue`, which urllib3 does not.

A body that is streamed cannot be sent twice. So it is held back until the server has asked for it, and a server that
redirects or refuses never gets it.
"""

import http.client
import io
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from urllib3 import HTTPConnectionPool, HTTPSConnectionPool
from urllib3.connection import HTTPConnection, HTTPSConnection

EXPECT = {"Expect": "100-continue"}

_PATIENCE = 5.0
"""A server may ignore the header, so the body is sent in any case after this many seconds."""


class _Connection(HTTPConnection):
    _reply: io.BufferedReader | None = None  # whose first bytes have been read already

    def request(  # type: ignore[override]
        self, method: str, url: str, body: Any = None, headers: Mapping[str, str] | None = None, **options: Any
    ) -> None:
        is_held_back = headers and EXPECT.items() <= headers.items()
        super().request(method, url, self._if_asked_for(body) if is_held_back else body, headers, **options)

    def response_class(self, *arguments: Any, **options: Any) -> http.client.HTTPResponse:  # type: ignore[override]
        response = http.client.HTTPResponse(*arguments, **options)  # it passes over a 100 by itself
        if self._reply:
            response.fp.close()
            response.fp, self._reply = self._reply, None
        return response

    def _if_asked_for(self, body: Iterable[bytes]) -> Iterator[bytes]:
        """This runs once the headers have been sent."""
        timeout, reply = self.sock.gettimeout(), self.sock.makefile("rb")
        self.sock.settimeout(_PATIENCE)
        try:
            is_asked_for, self._reply = reply.peek().split()[1:2] == [b"100"], reply
        except TimeoutError:
            is_asked_for = True
            reply.close()
        finally:
            self.sock.settimeout(timeout)
        if is_asked_for:
            yield from body


class _TlsConnection(_Connection, HTTPSConnection):
    pass


class _Pool(HTTPConnectionPool):
    ConnectionCls = _Connection


class _TlsPool(HTTPSConnectionPool):
    ConnectionCls = _TlsConnection


POOLS = {"http": _Pool, "https": _TlsPool}
