"""`parcelflow:///LFN`: the catalogue as a read-only fsspec file system.

fsspec, universal_pathlib and Airflow each find it by an entry point. Airflow is imported only within a task, or when a
connection is needed.
"""

import errno
import os
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import cached_property
from typing import Any, NoReturn

import fsspec
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem
from upath import UPath

from parcelflow.airflow import outside
from parcelflow.model.checksums import show_checksum
from parcelflow.model.errors import StorageError, UnavailableError
from parcelflow.model.files import File
from parcelflow.model.lfn import lfn_problem
from parcelflow.service.data import browsing
from parcelflow.service.data.copies import FileReader
from parcelflow.service.project import Project, Runtime

schemes = ["parcelflow"]

Info = dict[str, Any]


class ParcelflowFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """`installation` is the installation file's path. By default it is found as a command or a task finds it."""

    protocol, root_marker = "parcelflow", "/"
    cachable = False  # so that each use sees the installation file as it is then

    def __init__(self, installation: str | None = None, **options: Any) -> None:
        super().__init__(**options)
        self._installation, self._opened = installation, ExitStack()
        weakref.finalize(self, self._opened.close)

    @cached_property
    def _runtime(self) -> Runtime:
        if "AIRFLOW_CTX_TASK_ID" not in os.environ:
            return self._opened.enter_context(Project.find(installation=self._installation).open(outside.resolve))
        from parcelflow.airflow.hook import ParcelflowHook

        return self._opened.enter_context(ParcelflowHook(installation=self._installation).open())

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        if isinstance(path, list):
            return [*map(cls._strip_protocol, path)]
        return "/" + os.fspath(path).removeprefix("parcelflow:").strip("/")

    def info(self, path: str, **_: Any) -> Info:
        name = self._strip_protocol(path)
        if name == "/":
            return _directory(name)
        with _as_os_errors(name):
            first = None if lfn_problem(name) else next(browsing.files(self._runtime, name), None)
        if not first:
            raise FileNotFoundError(errno.ENOENT, "the catalogue has no such file or directory", name)
        return _file(first) if first.lfn == name else _directory(name)

    def ls(self, path: str, detail: bool = True, **_: Any) -> list[Info] | list[str]:
        entries = [itself := self.info(path)]
        if itself["type"] == "directory":
            with _as_os_errors(itself["name"]):
                children = list(self._runtime.catalogue.children(itself["name"]))
                files = self._runtime.catalogue.files([name for name in children if not name.endswith("/")])
                entries = [
                    *map(_file, files.values()),
                    *(_directory(name[:-1]) for name in children if name[-1] == "/"),
                ]
        entries.sort(key=lambda entry: entry["name"])
        return entries if detail else [entry["name"] for entry in entries]

    def created(self, path: str) -> datetime:
        created: datetime | None = self.info(path).get("created")
        if not created:
            raise IsADirectoryError(errno.EISDIR, "a directory has no date", path)
        return created

    modified = created  # files do not change

    def _open(self, path: str, mode: str = "rb", block_size: int | str | None = None, **options: Any) -> "_Reader":
        if mode != "rb":
            self._refuse()
        if self.info(path)["type"] == "directory":
            raise IsADirectoryError(errno.EISDIR, "this is a directory", path)
        with _as_os_errors(path):
            reader = FileReader(self._runtime, self._runtime.catalogue.files([path])[path])
        caching: Info = {key: options[key] for key in ("cache_type", "cache_options") if key in options}
        return _Reader(self, reader, block_size if isinstance(block_size, int) and block_size > 0 else None, caching)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise OSError(errno.EROFS, "parcelflow:// is read-only; files are placed and removed by transformations")

    mkdir = makedirs = rmdir = rm = rm_file = mv = cp_file = put_file = pipe_file = touch = _refuse


class _Reader(AbstractBufferedFile):  # type: ignore[misc]
    def __init__(self, fs: ParcelflowFileSystem, reader: FileReader, block_size: int | None, caching: Info) -> None:
        self._reader = reader
        super().__init__(fs, reader.file.lfn, block_size=block_size or "default", size=reader.file.size, **caching)

    def _fetch_range(self, start: int, end: int) -> bytes:
        if start >= (stop := min(end, self.size)):
            return b""
        with _as_os_errors(self.path):
            return self._reader.read(start, stop)


class ParcelflowPath(UPath):
    """Without a class of its own, universal_pathlib would warn at each use."""

    __slots__ = ()


def get_fs(conn_id: str | None, storage_options: dict[str, Any] | None = None) -> ParcelflowFileSystem:
    """Airflow calls this for an `ObjectStoragePath`."""
    return ParcelflowFileSystem(**storage_options or {})


@contextmanager
def _as_os_errors(name: str) -> Iterator[None]:
    try:
        yield
    except StorageError as error:
        raise OSError(errno.EIO, f"{error}; {error.reason.remedy}", name) from error
    except UnavailableError as error:
        raise OSError(errno.EIO, str(error), name) from error


def _file(file: File) -> Info:
    checksum = None if file.checksum is None else show_checksum(file.checksum)
    dates = {"created": file.created, "mtime": file.created.timestamp()}
    return {"name": file.lfn, "size": file.size, "type": "file", "adler32": checksum, "sha256": file.sha256, **dates}


def _directory(name: str) -> Info:
    return {"name": name, "size": 0, "type": "directory"}


fsspec.register_implementation("parcelflow", ParcelflowFileSystem, clobber=True)  # universal_pathlib looks only there
