"""XRootD: `root://host:port//path` and, over TLS, `roots://`."""

import errno
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode, urlsplit

from XRootD import client
from XRootD.client.flags import AccessMode, DirListFlags, MkDirFlags, OpenFlags, QueryCode, StatInfoFlags

from parcelflow.model.elements import Credentials, Element
from parcelflow.model.files import Stat
from parcelflow.model.reason_codes import Why
from parcelflow.protocols.base import BLOCK, Entry, Storage, Writer

_SERVER_SAID_NO = 400
_ERRNOS = {
    3002: errno.ENAMETOOLONG,
    3009: errno.ENOSPC,
    3010: errno.EACCES,
    3011: errno.ENOENT,
    3016: errno.EISDIR,
    3018: errno.EEXIST,
    3021: errno.EDQUOT,
    3025: errno.EROFS,
}
_FILE_MODE = AccessMode.UR | AccessMode.UW | AccessMode.GR | AccessMode.OR

# By default the client goes on reconnecting for ten minutes. The backend owns the retries.
for _setting, _value in {
    "ConnectionRetry": 1,
    "ConnectionWindow": 15,
    "StreamErrorWindow": 1,
    "TimeoutResolution": 1,
}.items():
    client.EnvPutInt(_setting, _value)


class XRootD(Storage):
    """A connection's password is a bearer token. Its extras, such as `xrd.gsiusrpxy`, go to the client."""

    def __init__(self, name: str, element: Element, url: str, credentials: Credentials) -> None:
        parts = urlsplit(url)
        super().__init__(name, element, "/" + parts.path.lstrip("/"))
        options = {**credentials.extra, **({"authz": credentials.password} if credentials.password else {})}
        self._query = f"?{urlencode(options, safe='/,')}" if options else ""
        self._origin = f"{parts.scheme}://{f'{credentials.login}@' if credentials.login else ''}{parts.netloc}/"
        self._timeout = min(max(round(element.timeout.total_seconds()), 1), 65535)
        self._fs = client.FileSystem(self._origin + self._query)

    def _stat(self, path: str) -> Stat:
        info = self._ask(self._fs.stat, self._address(path))
        if info.flags & (StatInfoFlags.IS_DIR | StatInfoFlags.OTHER):
            raise self._not_a_file()
        return _stat(info)

    def _is_directory(self, path: str) -> bool:
        try:
            return bool(self._ask(self._fs.stat, self._address(path)).flags & StatInfoFlags.IS_DIR)
        except FileNotFoundError:
            return False

    def _list(self, path: str) -> list[Entry]:
        return [
            Entry(item.name, bool(item.statinfo.flags & StatInfoFlags.IS_DIR), _stat(item.statinfo))
            for item in self._ask(self._fs.dirlist, self._address(path), DirListFlags.STAT)
            if not item.statinfo.flags & StatInfoFlags.OTHER
        ]

    def _read(self, path: str) -> Iterator[bytes]:
        file, offset = self._open(path, OpenFlags.READ), 0
        try:
            while block := self._ask(file.read, offset, BLOCK):
                offset += len(block)
                yield block
        finally:
            file.close(timeout=self._timeout)

    def _fresh_checksum(self, path: str) -> int:
        with suppress(OSError):  # a server need not offer one
            kind, _, digits = self._ask(self._fs.query, QueryCode.CHECKSUM, self._address(path)).partition(b" ")
            if kind == b"adler32":
                return int(digits.strip(b"\0\n "), 16)
        return self._read_checksum(path)

    def _make_directories(self, path: str) -> None:
        with suppress(FileExistsError):
            self._ask(self._fs.mkdir, self._address(path), MkDirFlags.MAKEPATH)

    def _create(self, path: str, size: int) -> Writer:
        return _Upload(self, self._open(path, OpenFlags.DELETE))

    def _rename(self, draft: str, path: str) -> None:
        self._require_absent(path)  # the protocol has no rename that refuses to replace
        self._ask(self._fs.mv, self._address(draft), self._address(path))

    def _remove_directory(self, path: str) -> bool:
        self._ask(self._fs.rmdir, self._address(path))
        return True

    def _unlink(self, path: str) -> None:
        self._ask(self._fs.rm, self._address(path))

    def _open(self, path: str, flags: int) -> Any:
        file = client.File()
        self._ask(file.open, self._origin + self._address(path), flags, _FILE_MODE)
        return file

    def _address(self, path: str) -> str:
        if "?" in path:
            raise self.error(Why.UNUSABLE_CHARACTER, characters=["?"], permanent=True)
        return path + self._query

    def _ask(self, call: Any, *arguments: object) -> Any:
        status, answer = call(*arguments, timeout=self._timeout)
        if status.ok:
            return answer
        if status.code == _SERVER_SAID_NO:
            # Its text quotes the address, token and all, and gives the reason after a semicolon.
            address, _, reason = status.message.strip().rpartition("; ")
            words = reason if address else f"XRootD error {status.errno}"
            raise OSError(_ERRNOS.get(status.errno, errno.EIO), words)
        raise ConnectionError(0, status.message.strip().partition(":")[0])


class _Upload:
    def __init__(self, storage: XRootD, file: Any) -> None:
        self._ask, self._file, self._offset = storage._ask, file, 0

    def write(self, block: bytes) -> None:
        self._ask(self._file.write, block, self._offset, len(block))
        self._offset += len(block)

    def close(self) -> None:
        if self._file.is_open():
            try:
                self._ask(self._file.sync)
            finally:
                self._ask(self._file.close)


def _stat(info: Any) -> Stat:
    return Stat(info.size, datetime.fromtimestamp(info.modtime, UTC), f"{info.size}:{info.modtime}")
