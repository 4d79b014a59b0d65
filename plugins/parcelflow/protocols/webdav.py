"""WebDAV: `dav://` and, over TLS, `davs://`."""

import errno
import posixpath
import queue
import re
import ssl
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import quote, unquote, urlsplit
from xml.etree import ElementTree

import httpx

from parcelflow.model.elements import Credentials, Element
from parcelflow.model.files import Stat
from parcelflow.model.reason_codes import Why
from parcelflow.protocols.base import BLOCK, Entry, Storage, Writer

_PROPFIND = (
    '<?xml version="1.0"?><propfind xmlns="DAV:">'
    "<prop><resourcetype/><getcontentlength/><getlastmodified/><getetag/></prop></propfind>"
)
_ERRNOS = {403: errno.EACCES, 404: errno.ENOENT, 412: errno.EEXIST, 414: errno.ENAMETOOLONG, 507: errno.ENOSPC}
_OUTAGES = (401, 429, 502, 503, 504)  # an expired credential is no file's fault either


class WebDav(Storage):
    def __init__(self, name: str, element: Element, url: str, credentials: Credentials) -> None:
        parts, extra = urlsplit(url), credentials.extra
        super().__init__(name, element, unquote(parts.path))
        self._origin = f"{'https' if parts.scheme == 'davs' else 'http'}://{parts.netloc}"
        with self._errors("connect to"):
            tls = ssl.create_default_context(cafile=extra.get("ca"), capath=extra.get("ca_path"))
            if "cert" in extra:
                tls.load_cert_chain(extra["cert"], extra.get("key"), password="")
        headers = {"Accept-Encoding": "identity"}  # or a file named .gz could arrive unpacked
        if credentials.password and not credentials.login:
            headers["Authorization"] = f"Bearer {credentials.password}"
        login = (credentials.login, credentials.password or "") if credentials.login else None
        self._http = httpx.Client(auth=login, headers=headers, verify=tls, timeout=element.timeout.total_seconds())

    def close(self) -> None:
        self._http.close()

    def _stat(self, path: str) -> Stat:
        (entry,) = self._properties(path, depth=0).values()
        if not entry.stat:
            raise self._not_a_file()
        return entry.stat

    def _is_directory(self, path: str) -> bool:
        try:
            return any(entry.is_directory for entry in self._properties(path, depth=0).values())
        except FileNotFoundError:
            return False

    def _list(self, path: str) -> list[Entry]:
        listing = self._properties(path.rstrip("/") + "/", depth=1)
        del listing[min(listing, key=len)]  # the directory itself
        return list(listing.values())

    def _read(self, path: str) -> Iterator[bytes]:
        with self._request("GET", path, follow_redirects=True) as reply:
            yield from reply.iter_raw(BLOCK)

    def _fresh_checksum(self, path: str) -> int:
        """Ask the server for the checksum by RFC 3230, which dCache, EOS, StoRM and XRootD offer."""
        digest = self._call("HEAD", path, headers={"Want-Digest": "adler32"}, follow_redirects=True).headers
        match = re.search(r"adler32=([0-9a-f]{8})\s*(,|$)", digest.get("Digest", "").lower())
        return int(match[1], 16) if match else self._read_checksum(path)

    def _make_directories(self, path: str) -> None:
        if path != "/" and not self._is_directory(path):
            self._make_directories(posixpath.dirname(path))
            try:
                self._call("MKCOL", path)
            except OSError:
                if not self._is_directory(path):  # another thread may have been quicker
                    raise

    def _create(self, path: str, size: int) -> Writer:
        return _Upload(self, path, size)

    def _rename(self, draft: str, path: str) -> None:
        if re.search("[?#;]", path):
            raise self.error(Why.UNUSABLE_CHARACTER, characters=list("?#;"), permanent=True)
        try:
            self._call("MOVE", draft, headers={"Destination": self._origin + quote(path), "Overwrite": "F"})
        except FileExistsError:
            raise self._name_taken() from None

    def _unlink(self, path: str) -> None:
        self._stat(path)  # DELETE would take a whole directory
        self._call("DELETE", path)

    def _properties(self, path: str, depth: int) -> dict[str, Entry]:
        headers = {"Depth": str(depth), "Content-Type": "application/xml", "Cache-Control": "no-cache"}
        reply, entries = self._call("PROPFIND", path, headers=headers, content=_PROPFIND, follow_redirects=True), {}
        for item in ElementTree.fromstring(reply.content).iter("{DAV:}response"):
            href = unquote(urlsplit(item.findtext("{DAV:}href", "")).path).rstrip("/")
            stat = None
            if item.find(".//{DAV:}collection") is None:
                size = int(item.findtext(".//{DAV:}getcontentlength", ""))
                modified = parsedate_to_datetime(item.findtext(".//{DAV:}getlastmodified", ""))
                stat = Stat(size, modified, f"{size}:{modified.timestamp()}:{item.findtext('.//{DAV:}getetag')}"[:200])
            entries[href] = Entry(posixpath.basename(href), stat is None, stat)
        return entries

    def _call(self, method: str, path: str, **options: Any) -> httpx.Response:
        with self._request(method, path, **options) as reply:
            reply.read()
            return reply

    @contextmanager
    def _request(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        if "\\" in path:
            raise self.error(Why.UNUSABLE_CHARACTER, characters=["\\"], permanent=True)
        try:
            with self._http.stream(method, self._origin + quote(path), **options) as reply:
                words = f"HTTP {reply.status_code} {reply.reason_phrase}"
                if reply.status_code in _OUTAGES:
                    raise ConnectionError(0, words)
                # To anything but a listing, "multi-status" reports a failure.
                if not reply.is_success or (reply.status_code == httpx.codes.MULTI_STATUS and method != "PROPFIND"):
                    raise OSError(_ERRNOS.get(reply.status_code, errno.EIO), words)
                yield reply
        except httpx.TransportError as error:
            raise ConnectionError(0, str(error) or type(error).__name__) from error


class _Upload:
    """One PUT. httpx wants to pull the body while we push it, so the request has a thread and a short queue."""

    def __init__(self, storage: WebDav, path: str, size: int) -> None:
        self._blocks: queue.Queue[bytes | None] = queue.Queue(2)
        pool, body = ThreadPoolExecutor(1), iter(self._blocks.get, None)
        self._reply = pool.submit(storage._call, "PUT", path, content=body, headers={"Content-Length": str(size)})
        pool.shutdown(wait=False)

    def write(self, block: bytes | None) -> None:
        while not self._reply.done():
            with suppress(queue.Full):
                return self._blocks.put(block, timeout=0.1)
        self._reply.result()

    def close(self) -> None:
        self.write(None)
        self._reply.result()
