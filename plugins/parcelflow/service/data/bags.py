"""`get --bag`: fetching files as a BagIt bag, which an auditor's own tools can validate."""

import hashlib
import json
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO

from parcelflow.model import clock
from parcelflow.model.errors import StorageError, UsageError
from parcelflow.model.files import Omission
from parcelflow.model.locations import FileType
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason
from parcelflow.runtime import Runtime
from parcelflow.service.data import fetching
from parcelflow.service.data.copies import FileReader
from parcelflow.service.data.fetching import Fetched, Selection, Wanted

_DECLARATION = "BagIt-Version: 0.97\nTag-File-Character-Encoding: UTF-8\n"
"""Version 1.0 wants a percent sign encoded, and the Library of Congress's validator does not decode it."""
_MANIFEST, _TAG_MANIFEST, _LINKS = "manifest-sha256.txt", "tagmanifest-sha256.txt", "symbolic-links.json"
_TAG_FILES = ("bagit.txt", "bag-info.txt", _MANIFEST, _LINKS, _TAG_MANIFEST)
_AGENT = "Bag-Software-Agent: parcelflow\n"
_UNLISTABLE = re.compile("%0[AD]|[\x85\u2028\u2029]")


def get(selection: Selection, to: Path, advance: Callable[[int], None]) -> Fetched:
    """Fetch into the bag's `data`. It is declared a bag only once that holds these files, and nothing else."""
    own = ("data", *(_TAG_FILES if _is_ours(to) else ()))
    if strangers := [path.name for path in to.glob("*") if path.name not in own or path.is_symlink()]:
        raise UsageError(f"{to} holds {min(strangers)}, which is no part of a bag of ours; fetch to a new directory")
    runtime = selection.runtime
    target = fetching.target_for(runtime, selection.names, to / "data")
    with tempfile.TemporaryFile("w+", encoding="utf-8") as manifest:
        bag = _Bag(runtime, to, manifest)
        result = fetching.fetch(runtime, bag.payload(selection), target, advance, bag.add)
        for lfn, reason in bag.refused:
            result.fail(lfn, reason)
        selection.note_gaps(result)
        if not result.failures:
            links = list[Omission]()
            if sum(1 for _ in target.walk("/", omit=links.append)) != bag.files or links:
                raise UsageError(f"{to / 'data'} holds other files too; fetch to a new directory")
            bag.declare()
    return result


class _Bag:
    """A validator would follow a link, so links are listed in a file of their own, and not made."""

    def __init__(self, runtime: Runtime, folder: Path, manifest: IO[str]) -> None:
        self._runtime, self._folder, self._manifest = runtime, folder, manifest
        self._links, self._bytes, self.files = dict[str, str](), 0, 0
        self.refused = list[tuple[str, Reason]]()

    def payload(self, files: Iterable[Wanted]) -> Iterator[Wanted]:
        for wanted in files:
            if wanted.file.type is FileType.LINK:
                self._note_link(wanted)
            elif _UNLISTABLE.search(wanted.name):
                self.refused.append((wanted.file.lfn, Why.NOT_FOR_A_BAG()))
            else:
                yield wanted

    def add(self, wanted: Wanted) -> None:
        if wanted.file.type is FileType.FILE:
            path = f"data{wanted.name}"
            # Validators strip each line, and then normalise its path.
            listed = f"{path}/." if path != path.rstrip() else path
            self._manifest.write(f"{wanted.file.sha256 or _sha256(self._folder / path)}  {listed}\n")
            self.files, self._bytes = self.files + 1, self._bytes + wanted.file.size

    def declare(self) -> None:
        self._manifest.seek(0)
        info = f"{_AGENT}Bagging-Date: {clock.now():%Y-%m-%d}\n"
        self._write("bag-info.txt", [info, f"Payload-Oxum: {self._bytes}.{self.files}\n"])
        self._write(_MANIFEST, self._manifest)
        if self._links:
            self._write(_LINKS, [json.dumps(self._links, indent=1), "\n"])
        self._write("bagit.txt", [_DECLARATION])
        present = [name for name in _TAG_FILES[:-1] if (self._folder / name).exists()]
        self._write(_TAG_MANIFEST, [f"{_sha256(self._folder / name)}  {name}\n" for name in present])

    def _note_link(self, wanted: Wanted) -> None:
        try:
            target = FileReader(self._runtime, wanted.file).read(0, wanted.file.size)
        except StorageError as error:
            self.refused.append((wanted.file.lfn, error.reason))
        else:
            self._links[f"data{wanted.name}"] = target.decode(errors="surrogateescape")

    def _write(self, name: str, lines: Iterable[str]) -> None:
        try:
            with open(self._folder / name, "w", encoding="utf-8", opener=_private) as file:
                file.writelines(lines)
        except OSError as error:
            raise UsageError(f"cannot write {error.filename}: {error.strerror}") from None


def _is_ours(folder: Path) -> bool:
    return (info := folder / "bag-info.txt").is_file() and info.read_bytes().startswith(_AGENT.encode())


def _private(path: str, flags: int) -> int:
    """The tag files name what private folders hold."""
    return os.open(path, flags | os.O_NOFOLLOW, 0o600)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
