"""SFTP: `sftp://user@host:port/path`."""

import errno
import posixpath
import stat
import threading
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from urllib.parse import urlsplit

import paramiko
from paramiko.sftp import CMD_EXTENDED

from parcelflow.model.elements import Credentials, Element
from parcelflow.model.files import Permissions, Stat
from parcelflow.model.reason_codes import Why
from parcelflow.protocols.modes import KEPT_BITS, PRIVATE_FILE, StorageWithModes
from parcelflow.protocols.primitives import BLOCK, Entry, Writer

_WINDOW = 4 * BLOCK


class Sftp(StorageWithModes):
    """Each call has a connection to itself, because paramiko's client cannot be shared by threads."""

    most_files = 8  # OpenSSH drops logins when more than ten are under way
    write_buffer = _WINDOW

    def __init__(self, name: str, element: Element, url: str, credentials: Credentials) -> None:
        parts, extra = urlsplit(url), dict(credentials.extra)
        super().__init__(name, element, parts.path)
        self._known_hosts, self._timeout = extra.pop("known_hosts", None), element.timeout.total_seconds()
        self._login = {
            "hostname": parts.hostname,
            "port": parts.port or 22,
            "username": credentials.login or parts.username,
            "password": credentials.password,
            **dict.fromkeys(("timeout", "banner_timeout", "auth_timeout", "channel_timeout"), self._timeout),
            **extra,
        }
        self._idle: list[tuple[paramiko.SSHClient, paramiko.SFTPClient]] = []
        self._logins = threading.Semaphore(self.most_files)

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[0].close()

    def _stat(self, path: str) -> Stat:
        with self._client() as sftp:
            info = sftp.lstat(path)
        if not stat.S_ISREG(info.st_mode or 0):
            raise self._not_a_file()
        return _stat(info)

    def _is_directory(self, path: str) -> bool:
        with suppress(FileNotFoundError), self._client() as sftp:
            return stat.S_ISDIR(sftp.stat(path).st_mode or 0)
        return False

    def _list(self, path: str) -> list[Entry]:
        with self._client() as sftp:
            kinds = [(info, stat.S_IFMT(info.st_mode or 0)) for info in sftp.listdir_attr(path)]
        return [
            Entry(
                info.filename, kind == stat.S_IFDIR, _stat(info) if kind == stat.S_IFREG else None, kind == stat.S_IFLNK
            )
            for info, kind in kinds
            if kind in (stat.S_IFDIR, stat.S_IFREG, stat.S_IFLNK)
        ]

    def _read(self, path: str, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
        with self._client() as sftp, sftp.open(path, "rb") as file:
            end = (file.stat().st_size or 0) if stop is None else stop
            for offset in range(start, end, BLOCK):
                yield from file.readv([(offset, min(BLOCK, end - offset))])  # unlike `read`, it asks for all at once

    def _make_directories(self, path: str) -> None:
        if not self._is_directory(parent := posixpath.dirname(path)):
            self._make_directories(parent)
        try:
            with self._client() as sftp:
                sftp.mkdir(path)
        except OSError:
            if not self._is_directory(path):  # another thread may have been quicker
                raise

    def _create(self, path: str, size: int) -> Writer:
        return _Upload(self._client(), path, is_private=False)

    def _create_private(self, path: str, size: int) -> Writer:
        return _Upload(self._client(), path, is_private=True)

    def _permissions_of(self, path: str) -> Permissions:
        with self._client() as sftp:
            return _permissions(sftp.stat(path))

    def _make_directory(self, path: str, mode: int) -> None:
        with self._client() as sftp:
            sftp.mkdir(path, mode)

    def _change_mode(self, path: str, mode: int) -> None:
        with self._client() as sftp, _if_supported():
            sftp.chmod(path, mode)

    def _rename(self, draft: str, path: str) -> None:
        self._require_absent(path)  # the protocol forbids a rename to replace a file, but not every server obeys
        self._move(draft, path)

    def _move(self, path: str, new: str) -> None:
        with self._client() as sftp:
            sftp.rename(path, new)

    def _remove_directory(self, path: str) -> bool:
        with self._client() as sftp:
            sftp.rmdir(path)
        return True

    def _unlink(self, path: str) -> None:
        with self._client() as sftp:
            sftp.remove(path)

    @contextmanager
    def _client(self) -> Iterator[paramiko.SFTPClient]:
        """Lend a connection. One that has died, or has left a request unanswered, is not lent again."""
        ssh, sftp = self._borrow()
        is_sound = False
        try:
            yield sftp
            is_sound = True
        except (EOFError, paramiko.SSHException, OSError) as error:
            if isinstance(error, TimeoutError):
                raise
            if not (is_sound := isinstance(error, OSError) and _is_open(sftp)):
                raise ConnectionResetError(0, "the connection was lost") from error
            raise
        finally:
            if is_sound:
                self._idle.append((ssh, sftp))
            else:
                ssh.close()

    def _borrow(self) -> tuple[paramiko.SSHClient, paramiko.SFTPClient]:
        with suppress(IndexError):
            while not _is_open((kept := self._idle.pop())[1]):
                kept[0].close()
            return kept
        with self._logins, ExitStack() as on_failure:
            ssh = on_failure.enter_context(paramiko.SSHClient())
            ssh.load_system_host_keys(self._known_hosts)
            ssh.set_missing_host_key_policy(_RefuseUnknownHost())
            try:
                ssh.connect(**self._login)
                sftp = ssh.open_sftp()
            except (paramiko.BadHostKeyException, _UnknownHostError) as error:
                raise self.error(Why.HOST_KEY, host=self._login["hostname"], outage=True) from error
            except paramiko.AuthenticationException as error:
                raise self.error(Why.CREDENTIALS, problem=error, outage=True) from error
            except (paramiko.SSHException, EOFError, OSError) as error:
                raise ConnectionError(errno.ENOTCONN, getattr(error, "strerror", None) or str(error)) from error
            sftp.sock.settimeout(self._timeout)
            on_failure.pop_all()
            return ssh, sftp


class _UnknownHostError(paramiko.SSHException):
    pass


class _RefuseUnknownHost(paramiko.MissingHostKeyPolicy):
    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        raise _UnknownHostError(hostname)


class _Upload:
    def __init__(self, connection: AbstractContextManager[paramiko.SFTPClient], path: str, *, is_private: bool) -> None:
        self._steps = self._upload(connection, path, is_private)
        next(self._steps)

    def write(self, block: bytes) -> None:
        self._steps.send(block)

    def close(self) -> None:
        next(self._steps, None)

    def abort(self) -> None:
        self._steps.close()

    @staticmethod
    def _upload(
        connection: AbstractContextManager[paramiko.SFTPClient], path: str, is_private: bool
    ) -> Generator[None, bytes | None]:
        """Write each block that is sent in. As a generator, it can keep the connection's `with` open between them."""
        with connection as sftp:
            file = sftp.open(path, "wb", bufsize=0)
            if is_private:
                with _if_supported():
                    file.chmod(PRIVATE_FILE)
            file.set_pipelined()
            while (block := (yield)) is not None:
                file.write(block)
            with _if_supported():
                sftp._request(CMD_EXTENDED, "fsync@openssh.com", file.handle)  # type: ignore[attr-defined]
            file.close()


@contextmanager
def _if_supported() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if "unsupported" not in str(error).lower():  # paramiko keeps only the server's words
            raise


def _permissions(info: paramiko.SFTPAttributes) -> Permissions:
    return Permissions((info.st_mode or 0) & KEPT_BITS)


def _is_open(sftp: paramiko.SFTPClient) -> bool:
    return not sftp.sock.closed


def _stat(info: paramiko.SFTPAttributes) -> Stat:
    size, modified = info.st_size or 0, info.st_mtime or 0
    return Stat(size, datetime.fromtimestamp(modified, UTC), f"{size}:{modified}", permissions=_permissions(info))
