"""Any other fsspec file system.

Only its single-file calls are used: `rm`, `copy` and `mv` expand patterns, and `exists` turns a timeout into False.
"""

import posixpath
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import BinaryIO

import fsspec

from parcelflow.model.elements import Credentials, Element
from parcelflow.model.errors import ConfigError
from parcelflow.model.files import Stat
from parcelflow.protocols.base import Storage
from parcelflow.protocols.primitives import BLOCK, Entry, Writer


class Fsspec(Storage):
    has_timeouts = reads_ranges = False
    seeks = True
    most_files = 4  # nothing is known of its server, or of its buffers

    def __init__(self, name: str, element: Element, url: str, credentials: Credentials) -> None:
        try:
            kind = fsspec.get_filesystem_class(url.partition("://")[0])
        except (ImportError, ValueError) as error:
            raise ConfigError(f"storage element {name}: {error}") from None
        super().__init__(name, element, kind._strip_protocol(url))
        login = {"username": credentials.login, "password": credentials.password}
        options = kind._get_kwargs_from_urls(url) | {key: value for key, value in login.items() if value}
        with self._errors("connect to"):
            self._fs = kind(**options | dict(credentials.extra))

    def _stat(self, path: str) -> Stat:
        self._fs.invalidate_cache()
        info = self._fs.info(path)
        if info["type"] != "file" or info.get("islink"):
            raise self._not_a_file()
        when = info.get("mtime") or self._fs.modified(path)
        modified = when.astimezone(UTC) if isinstance(when, datetime) else datetime.fromtimestamp(when, UTC)
        return Stat(info["size"], modified, f"{info['size']}:{modified.timestamp()}")

    def _is_directory(self, path: str) -> bool:
        self._fs.invalidate_cache()
        try:
            return bool(self._fs.info(path)["type"] == "directory")
        except FileNotFoundError:
            return False

    def _list(self, path: str) -> list[Entry]:
        self._fs.invalidate_cache()
        return [
            Entry(
                posixpath.basename(entry["name"].rstrip("/")),
                entry["type"] == "directory" and not is_link,
                None,
                is_link,
            )
            for entry in self._fs.ls(path, detail=True)
            if (is_link := entry["type"] == "link" or bool(entry.get("islink")))
            or entry["type"] in ("file", "directory")
        ]

    def _read(self, path: str, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
        with self._fs.open(path, "rb") as source:
            if start:
                source.seek(start)
            while block := source.read(BLOCK if stop is None else min(BLOCK, stop - start)):
                start += len(block)
                yield block

    def _make_directories(self, path: str) -> None:
        self._fs.makedirs(path, exist_ok=True)

    def _create(self, path: str, size: int) -> Writer:
        return _Upload(self._fs.open(path, "wb"))

    def _rename(self, draft: str, path: str) -> None:
        self._require_absent(path)
        if any(character in draft + path for character in "*?["):
            self._fs.cp_file(draft, path)
            self._fs.rm_file(draft)
        else:
            self._fs.mv(draft, path)

    def _remove_directory(self, path: str) -> bool:
        self._fs.rmdir(path)
        return True

    def _unlink(self, path: str) -> None:
        self._fs.rm_file(path)


class _Upload:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def write(self, block: bytes) -> None:
        self._file.write(block)

    def close(self) -> None:
        self._file.close()

    abort = close
