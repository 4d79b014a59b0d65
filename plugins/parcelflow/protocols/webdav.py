"""WebDAV: `dav://` and, over TLS, `davs://`."""

import errno
import posixpath
import re
from collections.abc import Iterator
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import quote, unquote, urlsplit
from xml.etree import ElementTree

from parcelflow.model.elements import Credentials, Element
from parcelflow.model.files import Stat
from parcelflow.model.reason_codes import Why
from parcelflow.protocols.base import TRIAL_PREFIX, Storage
from parcelflow.protocols.http import HttpSession, Reply
from parcelflow.protocols.primitives import BLOCK, Entry, NoRangesError, Primitives, Writer
from parcelflow.protocols.reading import range_header
from parcelflow.protocols.webdav_writes import Uploads, lendable_token, pull

_PROPFIND = (
    b'<?xml version="1.0"?><propfind xmlns="DAV:">'
    b"<prop><resourcetype/><getcontentlength/><getlastmodified/><getetag/></prop></propfind>"
)


class WebDav(Storage):
    def __init__(self, name: str, element: Element, url: str, credentials: Credentials) -> None:
        parts = urlsplit(url)
        super().__init__(name, element, unquote(parts.path))
        self._origin = f"{'https' if parts.scheme == 'davs' else 'http'}://{parts.netloc.rpartition('@')[2]}"
        with self._errors("connect to"):
            self._http = HttpSession(name, element, self._origin, credentials)
        self._uploads = Uploads(self._http)
        self._offers_checksums = True

    def can_copy_from(self, source: Storage) -> bool:
        return isinstance(source, WebDav)

    def require_lendable_credentials(self) -> None:
        if self._http.has_login:
            with self._errors("look at"):
                if not lendable_token(self._http, self._url(self._root or "/")):
                    raise self.error(Why.NOTHING_TO_LEND, permanent=True)

    def close(self) -> None:
        self._http.close()

    @property
    def _is_xrootd(self) -> bool:
        """XRootD's HTTP door neither encodes names in a listing nor decodes a `Destination`."""
        return self._http.is_xrootd

    def _stat(self, path: str) -> Stat:
        (entry,) = self._properties(path, depth=0).values()
        if entry.is_directory:
            raise self._not_a_file()
        if not entry.stat:
            raise self.error(Why.BEING_WRITTEN)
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

    def _read(self, path: str, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
        wanted = range_header(start, stop)
        with self._http.stream("GET", self._url(path), {"Range": wanted} if wanted else {}) as reply:
            if wanted and not reply.headers.get("Content-Range", "").startswith(f"bytes {start}-"):
                raise NoRangesError
            yield from reply.stream(BLOCK)

    def _server_checksum(self, path: str) -> tuple[int, int] | None:
        """Ask for it by RFC 3230, which dCache, EOS, StoRM and XRootD offer. A server without it is asked once."""
        if self._offers_checksums:
            headers = self._call("HEAD", path, {"Want-Digest": "adler32"}).response.headers
            if match := re.search(r"adler32=([0-9a-f]{8})\s*(,|$)", headers.get("Digest", "").lower()):
                return int(headers.get("Content-Length") or self._stat(path).size), int(match[1], 16)
            self._offers_checksums = self._is_xrootd or self.element.third_party  # theirs may lack it for one file
        return None

    def _make_directories(self, path: str) -> None:
        if path != "/":
            if not self._is_directory(parent := posixpath.dirname(path)):
                self._make_directories(parent)
            try:
                self._call("MKCOL", path)
            except OSError:
                if not self._is_directory(path):  # another thread may have been quicker
                    raise

    def _create(self, path: str, size: int) -> Writer:
        return self._uploads.start(self._url(path), size)

    def _copy_from(self, source: Primitives, original: str, path: str) -> None:
        assert isinstance(source, WebDav)
        pull(self._http, self._url(path), source._http, source._url(original), self.element.timeout)

    def _rename(self, draft: str, path: str) -> None:
        self._require_nameable(path)
        self._require_absent(path)  # some servers, such as XRootD, ignore `Overwrite`
        self._send_move(draft, path)

    def _move(self, path: str, new: str) -> None:
        for name in (path, new):  # the file may have to be moved back
            self._require_nameable(name)
        self._send_move(path, new)

    def _send_move(self, path: str, new: str) -> None:
        headers = {"Destination": new if self._is_xrootd else quote(new), "Overwrite": "F"}
        try:
            self._http.call("MOVE", self._url(path), headers, repeatable=False)
        except FileExistsError:
            raise self._name_taken() from None

    def _unlink(self, path: str) -> None:
        if self._is_directory(path):  # DELETE would take all of it
            raise self._not_a_file()
        self._call("DELETE", path)

    def _remove_directory(self, path: str) -> bool:
        """DELETE takes whatever has just arrived in the directory too, so it is sent only where nothing can."""
        if is_ours := f"/{TRIAL_PREFIX}" in path:
            self._call("DELETE", f"{path}/")
        return is_ours

    def _require_nameable(self, path: str) -> None:
        """Refuse a name that the server would cut short or change, were a file renamed to it."""
        if re.search("[?#;]", path):
            raise self.error(Why.UNUSABLE_CHARACTER, characters=list("?#;"), permanent=True)
        if self._is_xrootd and (re.search("[^ -~]| $", path) or "%" in path):
            raise self.error(Why.NAME_BEYOND_DOOR, permanent=True)

    def _properties(self, path: str, depth: int) -> dict[str, Entry]:
        headers = {"Depth": str(depth), "Content-Type": "application/xml", "Cache-Control": "no-cache"}
        reply, entries = self._call("PROPFIND", path, headers, _PROPFIND), {}
        if depth and reply.redirects and self._is_xrootd:
            raise self.error(Why.CLUSTER_OVER_HTTP, permanent=True)
        for item in ElementTree.fromstring(reply.response.data).iter("{DAV:}response"):
            href = item.findtext("{DAV:}href", "")
            href = (href if self._is_xrootd else unquote(urlsplit(href).path)).rstrip("/")
            is_directory = item.find(".//{DAV:}collection") is not None
            entries[href] = Entry(posixpath.basename(href), is_directory, None if is_directory else _stat(item))
        if not entries:
            raise OSError(errno.EIO, "the server's listing is empty")
        return entries

    def _call(self, method: str, path: str, *details: Any) -> Reply:
        return self._http.call(method, self._url(path), *details)

    def _url(self, path: str) -> str:
        unusable = "\\%?" if self._is_xrootd else "\\"  # its redirector decodes a name twice
        if any(character in path for character in unusable):
            raise self.error(Why.UNUSABLE_CHARACTER, characters=list(unusable), permanent=True)
        return self._origin + quote(path)


def _stat(item: ElementTree.Element) -> Stat | None:
    """Return None for a file without a size, as dCache lists one that is being written."""
    size, date = item.findtext(".//{DAV:}getcontentlength"), item.findtext(".//{DAV:}getlastmodified", "")
    if not size:
        return None
    modified = parsedate_to_datetime(date)
    return Stat(int(size), modified, f"{int(size)}:{modified.timestamp()}:{item.findtext('.//{DAV:}getetag')}"[:200])
