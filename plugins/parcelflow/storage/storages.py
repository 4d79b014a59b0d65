"""Opening the installation's storage elements."""

import os
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from parcelflow.config.installation import overlap_message, overlapping, root_of
from parcelflow.model.elements import Element, Resolver
from parcelflow.model.errors import ConfigError, StorageError
from parcelflow.storage.base import Storage
from parcelflow.storage.local import Directory

T = TypeVar("T")

TIMEOUT = 60.0


class Storages:
    def __init__(self, elements: Mapping[str, Element], folder: Path, resolve: Resolver) -> None:
        self.elements = elements
        self._folder = folder
        self._resolve = resolve
        self._open: dict[str, Storage] = {}

    def __getitem__(self, se: str) -> Storage:
        if se not in self._open:
            self._open[se] = self._connect(se)
        return self._open[se]

    def require_distinct(self) -> None:
        """Refuse elements that links or mounts make one, which their urls alone do not show."""
        local = {se: root for se, root in self._roots.items() if "://" not in root}
        inodes = {
            se: "/{0.st_dev}/{0.st_ino}".format(os.stat(root)) for se, root in local.items() if os.path.isdir(root)
        }
        if pair := overlapping(local) or overlapping(inodes):
            raise ConfigError(overlap_message(*pair))

    @cached_property
    def _roots(self) -> dict[str, str]:
        roots = {se: root_of(element.url, self._folder) for se, element in self.elements.items() if element.url}
        return {se: root if "://" in root else os.path.realpath(root) for se, root in roots.items()}

    def _connect(self, se: str) -> Storage:
        import fsspec  # deferred: the reading commands never need it

        if se not in self._roots:
            raise StorageError(se, f"{se} has no url in the installation file", permanent=True)
        element, root = self.elements[se], self._roots[se]
        if "://" not in root:
            return Directory(se, element, fsspec.filesystem("file"), root)
        try:
            kind = fsspec.get_filesystem_class(root.partition("://")[0])
        except (ImportError, ValueError) as error:
            raise ConfigError(f"storage element {se}: {error}") from None
        options = kind._get_kwargs_from_urls(root)
        if element.conn_id:
            credentials = self._resolve(element.conn_id)
            login = {"username": credentials.login, "password": credentials.password}
            options |= {key: value for key, value in login.items() if value} | dict(credentials.extra)
        try:
            return Storage(se, element, kind(**options), kind._strip_protocol(root))
        except Exception as error:  # some implementations connect at once, and each raises its own kinds
            raise StorageError(se, f"cannot connect to {se}", str(error)) from error


def in_time(se: str, call: Callable[[], T], seconds: float = TIMEOUT) -> T:
    """Give up on a call that hangs, as one on a dead mount does. Its thread is left behind."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(call())
        except Exception as error:  # noqa: BLE001 - raised again in the caller's thread
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        return result.result(seconds)
    except TimeoutError:
        raise StorageError(se, f"{se} did not answer within {seconds:g}s") from None
