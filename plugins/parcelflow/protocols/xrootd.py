"""XRootD: `root://host:port//path` and, over TLS, `roots://`."""

import errno
import itertools
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from XRootD import client
from XRootD.client.flags import AccessMode, DirListFlags, HostTypes, MkDirFlags, OpenFlags, QueryCode, StatInfoFlags

from parcelflow.model.elements import Credentials, Element
from parcelflow.model.files import Stat
from parcelflow.model.reason_codes import Why
from parcelflow.protocols import progress
from parcelflow.protocols.background import Pieces, in_background
from parcelflow.protocols.base import Storage
from parcelflow.protocols.primitives import BLOCK, Entry, Primitives, Writer
from parcelflow.protocols.retries import BusyError
from parcelflow.protocols.tokens import Token

# The client's codes
_PARTIAL, _SERVER_SAID_NO, _AUTHENTICATION_FAILED, _TOO_MANY_REDIRECTS = 3, 400, 204, 306
_TIMED_OUT, _DISCONNECTED = (103, 206), (102, 104, 107)
# The server's numbers
_OVERLOADED, _NOT_AUTHENTICATED = 3024, 3030
_ERRNOS = {
    3002: errno.ENAMETOOLONG,
    3009: errno.ENOSPC,
    3010: errno.EACCES,
    3011: errno.ENOENT,
    3014: errno.EHOSTUNREACH,  # no data server is available
    3016: errno.EISDIR,
    3018: errno.EEXIST,
    3021: errno.EDQUOT,
    3025: errno.EROFS,
    3034: errno.ETIMEDOUT,
}
_FILE_MODE = AccessMode.UR | AccessMode.UW | AccessMode.GR | AccessMode.OR
_BY_HOST_NAME = 0x100  # kXR_prefname, which the bindings do not name. TLS needs names, not addresses
_CONNECTIONS = 16
"""The client sends everything for a server through one connection, whose window would bound a long link."""
_READ_SIZE = 4 * BLOCK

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

    read_buffer = 4 * _READ_SIZE  # the client and its bindings each keep a copy of a reply

    def __init__(self, name: str, element: Element, url: str, credentials: Credentials) -> None:
        parts = urlsplit(url)
        super().__init__(name, element, "/" + parts.path.lstrip("/"))
        self._token = Token.find(name, credentials, encrypted=parts.scheme == "roots")
        self._options = {key: value for key, value in credentials.extra.items() if key != "token_file"}
        self._opened = ExitStack()
        if self._token:
            self._options.setdefault("xrd.ztn", self._token.file or self._in_file(self._token.read()))
        self._before_host = f"{parts.scheme}://{f'{credentials.login}@' if credentials.login else ''}"
        self._origin = f"{self._before_host}{parts.netloc}/"
        self._timeout = min(max(round(element.timeout.total_seconds()), 1), 65535)
        self._fs = self._connect(parts.netloc)
        self._host_type: int | None = None
        self._turns = itertools.cycle(range(_CONNECTIONS))

    def can_copy_from(self, source: Storage) -> bool:
        return isinstance(source, XRootD)

    def close(self) -> None:
        self._opened.close()

    def _connect(self, host: str) -> Any:
        return client.FileSystem(f"{self._before_host}{host}/?{urlencode(self._options, safe='/,')}")

    def _in_file(self, token: str) -> str:
        """Put the token in a private file, which is the only place where the client's login takes one from."""
        file = self._opened.enter_context(tempfile.NamedTemporaryFile("w", prefix="parcelflow-"))  # noqa: SIM115
        print(token, file=file, flush=True)
        return file.name

    def _stat(self, path: str) -> Stat:
        info = self._ask_about(path, self._fs.stat)
        if info.flags & (StatInfoFlags.IS_DIR | StatInfoFlags.OTHER):
            raise self._not_a_file()
        return _stat(info)

    def _is_directory(self, path: str) -> bool:
        try:
            return bool(self._ask_about(path, self._fs.stat).flags & StatInfoFlags.IS_DIR)
        except FileNotFoundError:
            return False

    def _list(self, path: str) -> list[Entry]:
        """List each data server behind a redirector, which would itself list only its own disk.

        The client can do that too, but it cannot tell a server that is down from one that lacks the directory.
        """
        if not self._is_redirector():
            return self._list_at(self._fs, path)
        servers = self._ask(self._fs.deeplocate, f"*{self._address(path)}", _BY_HOST_NAME)
        listings = [in_background(partial(self._list_at, self._connect(one.address), path)) for one in servers]
        entries, is_found = dict[str, Entry](), False
        for listing in listings:
            try:
                entries, is_found = {entry.name: entry for entry in listing.result()} | entries, True
            except FileNotFoundError:
                continue
            except (ConnectionError, TimeoutError) as error:
                raise self.error(Why.PARTIAL_LISTING, outage=True) from error
        if not is_found:
            raise FileNotFoundError(errno.ENOENT, "no data server has the directory")
        return list(entries.values())

    def _is_redirector(self) -> bool:
        if self._host_type is None:
            self._host_type = self._ask(self._fs.protocol).hostinfo
        return bool(self._host_type & HostTypes.IS_MANAGER)

    def _list_at(self, server: Any, path: str) -> list[Entry]:
        return [
            Entry(item.name, bool(item.statinfo.flags & StatInfoFlags.IS_DIR), _stat(item.statinfo))
            for item in self._ask(server.dirlist, self._address(path), DirListFlags.STAT)
            if not item.statinfo.flags & StatInfoFlags.OTHER
        ]

    def _read(self, path: str, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
        """A range has a connection of its own and is read in large requests, since each takes a round trip."""
        file, most = self._open(path, OpenFlags.READ, is_large=stop is not None), BLOCK if stop is None else _READ_SIZE
        try:
            while wanted := most if stop is None else min(most, stop - start):
                data = self._ask(file.read, start, wanted)
                start += len(data)
                yield from (data[offset : offset + BLOCK] for offset in range(0, len(data), BLOCK))
                if len(data) < wanted:
                    return
        finally:
            file.close(timeout=self._timeout)

    def _server_checksum(self, path: str) -> tuple[int, int] | None:
        with suppress(OSError):  # a server need not offer one
            kind, _, digits = self._ask(self._fs.query, QueryCode.CHECKSUM, self._address(path)).partition(b" ")
            if kind == b"adler32":
                return self._stat(path).size, int(digits.strip(b"\0\n "), 16)
        return None

    def _make_directories(self, path: str) -> None:
        with suppress(FileExistsError):
            self._ask(self._fs.mkdir, self._address(path), MkDirFlags.MAKEPATH)

    def _create(self, path: str, size: int) -> Writer:
        return _Upload(self, self._open(path, OpenFlags.DELETE | OpenFlags.MAKEPATH, is_large=size > BLOCK))

    def _copy_from(self, source: Primitives, original: str, path: str) -> None:
        assert isinstance(source, XRootD)
        job, follower = client.CopyProcess(), _CopyFollower(self._timeout)
        addresses = source._origin + source._address(original), self._origin + self._address(path)
        job.add_job(*addresses, thirdparty="only", force=True, inittimeout=self._timeout, tpctimeout=0)
        self._require_ok(job.prepare())
        status, results = job.run(follower)
        progress.current().check()
        self._require_ok(results[0]["status"] if results else status)

    def _rename(self, draft: str, path: str) -> None:
        self._require_absent(path)  # the protocol has no rename that refuses to replace
        self._move(draft, path)
        if self._is_redirector():
            try:
                self._stat(path)
            except FileNotFoundError:  # it remembers that the name was free, and is not told of every rename
                self._locate_again(path)

    def _move(self, path: str, new: str) -> None:
        self._ask_about(path, self._fs.mv, self._address(new))

    def _remove_directory(self, path: str) -> bool:
        self._ask(self._fs.rmdir, self._address(path))
        return True

    def _unlink(self, path: str) -> None:
        try:
            self._ask_about(path, self._fs.rm)
        except FileNotFoundError:
            self._stat(path)  # a redirector also says "not found" of a file that no server may remove
            raise PermissionError(errno.EACCES, "read-only") from None

    def _open(self, path: str, flags: int, *, is_large: bool) -> Any:
        """The client opens a further connection for each value of `xrdcl.intent`."""
        file, connection = client.File(), {"xrdcl.intent": f"data{next(self._turns)}"} if is_large else {}
        self._ask(file.open, self._origin + self._address(path, **connection), flags, _FILE_MODE)
        return file

    def _address(self, path: str, **more: str) -> str:
        if "?" in path:
            raise self.error(Why.UNUSABLE_CHARACTER, characters=["?"], permanent=True)
        query = [urlencode(self._options | more, safe="/,")]
        if self._token:
            token = self._token.read()  # EOS takes its own tokens bare, and no server decodes them
            query.append("authz=" + quote(token if token.startswith("zteos64:") else f"Bearer {token}", safe=":=+/%"))
        return f"{path}?{'&'.join(filter(None, query))}".removesuffix("?")

    def _ask(self, call: Any, *arguments: object) -> Any:
        status, answer = call(*arguments, timeout=self._timeout)
        self._require_ok(status)
        return answer

    def _ask_about(self, path: str, call: Any, *more: object) -> Any:
        """A redirector that remembers a file which has gone sends the client round in circles, until it looks again."""
        status, answer = call(self._address(path), *more, timeout=self._timeout)
        if status.code == _TOO_MANY_REDIRECTS:
            self._locate_again(path)
            return self._ask(call, self._address(path), *more)
        self._require_ok(status)
        return answer

    def _locate_again(self, path: str) -> None:
        self._ask(self._fs.locate, self._address(path), OpenFlags.REFRESH)

    def _require_ok(self, status: Any) -> None:
        if status.ok and status.code == _PARTIAL:
            raise self.error(Why.PARTIAL_LISTING, outage=True)
        if status.ok:
            return
        # The text may quote the address, token and all. A server gives its reason after a semicolon.
        address, _, reason = status.message.strip().rpartition("; ")
        is_server = status.code == _SERVER_SAID_NO
        words = (reason if address else f"XRootD error {status.errno}") if is_server else status.message.strip()
        words = words if is_server else words.partition(":")[0]
        if status.code == _AUTHENTICATION_FAILED or (is_server and status.errno == _NOT_AUTHENTICATED):
            raise self.error(Why.CREDENTIALS, problem=words, outage=True)
        if is_server and status.errno == _OVERLOADED:
            raise BusyError(errno.EAGAIN, words)
        if is_server:
            raise OSError(_ERRNOS.get(status.errno, errno.EIO), words)
        if status.code in _TIMED_OUT:
            raise TimeoutError(0, words)
        raise (ConnectionResetError if status.code in _DISCONNECTED else ConnectionError)(0, words)


class _Upload:
    """Several writes are on their way at once, since each takes a round trip."""

    def __init__(self, storage: XRootD, file: Any) -> None:
        self._ask, self._file, self._offset = storage._ask, file, 0
        self._writes = Pieces()

    def write(self, block: bytes) -> None:
        self._writes.send(partial(self._ask, self._file.write, block, self._offset, len(block)))
        self._offset += len(block)

    def close(self) -> None:
        self._writes.wait()
        self._ask(self._file.sync)
        self._ask(self._file.close)

    def abort(self) -> None:
        try:
            self._writes.wait()  # the client does not close a file while a write is on its way
        finally:
            self._writes.close()
            if self._file.is_open():
                self._ask(self._file.close)


class _CopyFollower(client.utils.CopyProgressHandler):  # type: ignore[misc]
    """Counts the bytes of a third-party copy, and cancels one that has stalled or is no longer wanted."""

    def __init__(self, timeout: float) -> None:
        self._progress, self._timeout = progress.current(), timeout
        self._copied, self._moved_at = 0, time.monotonic()

    def update(self, job: int, copied: int, total: int) -> None:
        if copied > self._copied:
            with suppress(progress.Stopped):  # it cannot pass through the client
                self._progress.advance(copied - self._copied)
            self._copied, self._moved_at = copied, time.monotonic()

    def should_cancel(self, job: int) -> bool:
        return not self._progress.wanted() or time.monotonic() - self._moved_at > self._timeout


def _stat(info: Any) -> Stat:
    return Stat(info.size, datetime.fromtimestamp(info.modtime, UTC), f"{info.size}:{info.modtime}")
