"""Opening the installation's storage elements."""

import os
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import wait
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TypeVar, cast
from urllib.parse import quote, urlsplit

from parcelflow.config.installation import overlap_message, overlapping, root_of
from parcelflow.contracts.tape import TapeSettings, TapeSite
from parcelflow.model.elements import Credentials, Element, Resolver
from parcelflow.model.errors import ConfigError, StorageError
from parcelflow.model.reason_codes import Why
from parcelflow.protocols.background import in_background
from parcelflow.protocols.base import Storage
from parcelflow.protocols.directory import Directory
from parcelflow.protocols.progress import Progress
from parcelflow.protocols.tape_client import ExpectedFiles, TapeClient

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


class Storages:
    def __init__(self, elements: Mapping[str, Element], folder: Path, resolve: Resolver) -> None:
        self.elements = elements
        self.expected = {se: ExpectedFiles() for se, element in elements.items() if element.tape_system}
        self._folder = folder
        self._resolve = resolve
        self._open: dict[str, Storage] = {}
        self._connecting = threading.Lock()

    def __getitem__(self, se: str) -> Storage:
        if se not in self._open:
            with self._connecting:
                self._open[se] = self._open.get(se) or self._connect(se)
        return self._open[se]

    def kind(self, se: str) -> type[Storage]:
        """Return the class that serves `se`, without connecting to it."""
        protocol, is_remote, _ = self.roots.get(se, "").partition("://")
        if not is_remote:
            return Directory
        module, name = _KINDS.get(protocol, ("generic", "Fsspec"))
        try:
            kind: type[Storage] = getattr(import_module(f"{__package__}.{module}"), name)
        except ImportError as error:
            raise ConfigError(f"storage element {se}: {error}; install parcelflow's `{module}` extra") from None
        return kind

    def url(self, se: str, lfn: str) -> str:
        """Return a copy's address as other programs take it, without any user name or query: those may be secrets."""
        root, rest = self.roots[se], lfn[len(self.elements[se].lfn_prefix.rstrip("/")) :]
        if "://" not in root:
            return root.rstrip("/") + rest
        scheme, login_and_host, path, *_ = urlsplit(root)
        host = login_and_host.rpartition("@")[2]
        if scheme in ("dav", "davs"):
            return f"{scheme.replace('dav', 'http')}://{host}{path}{quote(rest)}"
        return f"{scheme}://{host}{'/' * (scheme in ('root', 'roots'))}{path}{rest}"

    def in_time(self, se: str, call: Callable[[Storage], T], seconds: float | None = None) -> T:
        """Give up on a call that makes no progress, as one on a dead mount does. Its thread is left behind."""
        storage, limit, progress = self[se], seconds or self.elements[se].timeout.total_seconds(), Progress()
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
        local = {se: root for se, root in self.roots.items() if "://" not in root}
        inodes = {
            se: "/{0.st_dev}/{0.st_ino}".format(os.stat(root)) for se, root in local.items() if os.path.isdir(root)
        }
        if pair := overlapping(local) or overlapping(inodes):
            raise ConfigError(overlap_message(*pair))

    @cached_property
    def roots(self) -> dict[str, str]:
        roots = {se: root_of(element.url, self._folder) for se, element in self.elements.items() if element.url}
        return {se: root if "://" in root else os.path.realpath(root) for se, root in roots.items()}

    def _connect(self, se: str) -> Storage:
        if se not in self.roots:
            raise StorageError(se, Why.NO_URL(se=se), permanent=True)
        element, root = self.elements[se], self.roots[se]
        if problem := element.unsupported(se):
            raise StorageError(se, problem, permanent=True)
        is_remote, connect = "://" in root, cast(Callable[[str, Element, str, Credentials], Storage], self.kind(se))
        conn_id = element.conn_id if is_remote or element.tape_system else None
        credentials = self._resolve(conn_id) if conn_id else Credentials("")
        storage = connect(se, element, root, credentials) if is_remote else Directory(se, element, root)
        if isinstance(element.tape_system, TapeSettings):
            system = element.tape_system.open(TapeSite(se, element, credentials, self._folder, storage))
            storage.tape = TapeClient(storage, system, self.expected[se])
        return storage
