"""Opening the installation's storage elements."""

import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from typing import NamedTuple, TypeVar, cast
from urllib.parse import quote, urlsplit

from parcelflow.config.installation import overlap_message, overlapping, root_of
from parcelflow.contracts.tape import TapeSettings, TapeSite
from parcelflow.model.elements import Credentials, Element, Resolver
from parcelflow.model.errors import ConfigError, StorageError
from parcelflow.model.locations import on_storage
from parcelflow.model.reason_codes import Why
from parcelflow.protocols.background import in_background
from parcelflow.protocols.base import Storage
from parcelflow.protocols.directory import Directory
from parcelflow.protocols.progress import ThreadProgress
from parcelflow.protocols.tape_client import ExpectedFiles, TapeClient
from parcelflow.protocols.tree import Tree

T = TypeVar("T")

_KINDS = {
    "s3": ("s3", "S3"),
    "dav": ("webdav", "WebDav"),
    "davs": ("webdav", "WebDav"),
    "root": ("xrootd", "XRootD"),
    "roots": ("xrootd", "XRootD"),
    "sftp": ("sftp", "Sftp"),
    "ssh": ("sftp", "Sftp"),
}
"""By protocol. Each is imported only when it is used, because its library may be slow to load, or absent."""

_PATIENCE = 1.0  # seconds to wait for the roots of elements that may never be used


class RealDirectory(NamedTuple):
    path: str
    inode: str | None  # written as a path, to be compared like one; None if there is no such directory


def _resolve(root: str) -> RealDirectory:
    try:
        info = os.stat(root)
    except OSError:
        return RealDirectory(os.path.realpath(root), None)
    return RealDirectory(os.path.realpath(root), f"/{info.st_dev}/{info.st_ino}")


class Storages:
    def __init__(self, elements: Mapping[str, Element], folder: Path, resolve: Resolver) -> None:
        self.elements = elements
        self.expected = {se: ExpectedFiles() for se, element in elements.items() if element.tape_system}
        self.roots = {se: root_of(element.url, folder) for se, element in elements.items() if element.url}
        self._folder = folder
        self._resolve = resolve
        self._open: dict[str, Storage] = {}
        self._connecting = defaultdict[str, threading.Lock](threading.Lock)

    def __getitem__(self, se: str) -> Storage:
        if se not in self._open:
            with self._connecting[se]:
                self._open[se] = self._open.get(se) or self._connect(se)
        return self._open[se]

    def kind(self, se: str) -> type[Storage]:
        """Return the class that serves `se`, without connecting to it."""
        protocol, is_remote, _ = self.roots.get(se, "").partition("://")
        if not is_remote:
            return Directory if se in self.elements and self.elements[se].tape else Tree
        module, name = _KINDS.get(protocol, ("generic", "Fsspec"))
        try:
            kind: type[Storage] = getattr(import_module(f"{__package__}.{module}"), name)
        except ImportError as error:
            raise ConfigError(f"storage element {se}: {error}; install parcelflow's `{module}` extra") from None
        return kind

    def is_directory(self, se: str) -> bool:
        return se in self.roots and "://" not in self.roots[se]

    def url(self, se: str, lfn: str) -> str:
        """Return a copy's address as other programs take it, without any user name or query: those may be secrets."""
        root, rest = self.roots[se], on_storage(lfn, prefix := self.elements[se].lfn_prefix)[len(prefix.rstrip("/")) :]
        if "://" not in root:
            return root.rstrip("/") + rest
        scheme, login_and_host, path, *_ = urlsplit(root)
        host = login_and_host.rpartition("@")[2]
        if scheme in ("dav", "davs"):
            return f"{scheme.replace('dav', 'http')}://{host}{path}{quote(rest)}"
        return f"{scheme}://{host}{'/' * (scheme in ('root', 'roots'))}{path}{rest}"

    def in_time(self, se: str, call: Callable[[Storage], T], seconds: float | None = None) -> T:
        """Give up on a call that makes no progress, as one on a dead mount does. Its thread is left behind."""
        storage, limit, progress = self[se], seconds or self.elements[se].timeout.total_seconds(), ThreadProgress()
        result = in_background(lambda: progress.run(lambda: call(storage)))
        while not wait([result], limit - progress.idle_seconds).done:
            if progress.idle_seconds >= limit:
                progress.abandoned = True
                raise StorageError(se, Why.NO_ANSWER(se=se, seconds=limit), outage=True)
        return result.result()

    def ask_tape(self, se: str, call: Callable[[TapeClient], T]) -> T:
        """Make a call to the tape system of `se`, which must have one. It is given up if it hangs."""
        tape = self[se].tape
        assert tape
        return self.in_time(se, lambda _: call(tape))

    def used_for(self, *verbs: str) -> list[str]:
        return [se for se, storage in self._open.items() if not storage.used_for.isdisjoint(verbs)]

    def close(self) -> None:
        for storage in self._open.values():
            storage.close()

    def require_distinct(self) -> None:
        """Refuse elements that links or mounts make one, which their urls alone do not show."""
        found = self.directories()
        paths, inodes = {se: one.path for se, one in found.items()}, {se: one.inode for se, one in found.items()}
        if pair := overlapping(paths) or overlapping({se: inode for se, inode in inodes.items() if inode}):
            raise ConfigError(overlap_message(*pair))

    def directories(self) -> dict[str, RealDirectory]:
        """Return where the roots on this host really are. One whose mount hangs is left out, and holds nothing up."""
        wait(self._resolving.values(), max(self._patience_ends - time.monotonic(), 0))
        return {se: future.result() for se, future in self._resolving.items() if future.done()}

    @cached_property
    def _resolving(self) -> dict[str, Future[RealDirectory]]:
        self._patience_ends = time.monotonic() + _PATIENCE
        return {se: in_background(partial(_resolve, root)) for se, root in self.roots.items() if self.is_directory(se)}

    def _real_root(self, se: str) -> str:
        if se not in self._resolving:
            return self.roots[se]
        seconds = self.elements[se].timeout.total_seconds()
        if not wait([self._resolving[se]], seconds).done:
            raise StorageError(se, Why.NO_ANSWER(se=se, seconds=seconds), outage=True)
        return self._resolving[se].result().path

    def _connect(self, se: str) -> Storage:
        if se not in self.roots:
            raise StorageError(se, Why.NO_URL(se=se), permanent=True)
        element, root = self.elements[se], self._real_root(se)
        if problem := element.unsupported(se):
            raise StorageError(se, problem, permanent=True)
        is_remote, connect = "://" in root, cast(Callable[[str, Element, str, Credentials], Storage], self.kind(se))
        conn_id = element.conn_id if is_remote or element.tape_system else None
        credentials = self._resolve(conn_id) if conn_id else Credentials("")
        storage = connect(se, element, root, credentials) if is_remote else self.kind(se)(se, element, root)
        if isinstance(element.tape_system, TapeSettings):
            system = element.tape_system.open(TapeSite(se, element, credentials, self._folder, storage))
            storage.tape = TapeClient(storage, system, self.expected[se])
        return storage
