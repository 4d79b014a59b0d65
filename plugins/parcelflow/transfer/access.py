"""The storage elements as a worker may use them."""

import posixpath
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from itertools import permutations
from typing import NamedTuple, TypeVar

from parcelflow.database import elements
from parcelflow.model.clock import Timer, new_id
from parcelflow.model.elements import Access, why_closed
from parcelflow.model.errors import StorageError
from parcelflow.model.files import File, Stat
from parcelflow.model.lfn import TEMPORARY_PREFIX
from parcelflow.model.locations import member_at
from parcelflow.model.reason_codes import Why
from parcelflow.protocols.base import Storage
from parcelflow.protocols.drafts import KnownFolders
from parcelflow.protocols.progress import ThreadProgress
from parcelflow.runtime.identity import Identities

T = TypeVar("T")

_FRESH = 2.0
"""For this many seconds, an element's answer stands for whoever is about to use it."""
_BANS_FRESH = 0.25
_COARSEST_CLOCK = timedelta(seconds=1)


class _Answer(NamedTuple):
    outage: StorageError | None
    until: float


class CheckedStorages:
    """Gives out a storage element only if it is not banned, and has just answered as itself."""

    def __init__(self, identities: Identities) -> None:
        self.elements = identities.storages.elements
        self.kind, self.is_directory = identities.storages.kind, identities.storages.is_directory
        self._identities = identities
        self._answers: dict[str, _Answer] = {}
        self._asking: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._creating: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._folders: dict[str, KnownFolders] = {}
        self._one_folder: dict[object, bool | None] = {}
        self._probing: dict[object, threading.Lock] = defaultdict(threading.Lock)
        self._has_root = {se for se, known in identities.db.read(elements.every).items() if known.id}
        self._bans, self._bans_read = identities.db.read(elements.bans), Timer(_BANS_FRESH)

    def read_bans_if_due(self) -> None:
        if self._bans_read.expired:
            self._bans, self._bans_read = self._identities.db.read(elements.bans), Timer(_BANS_FRESH)

    def allows(self, se: str, access: Access | None = None) -> bool:
        return not why_closed(se, access, self.elements, self._bans)

    def __getitem__(self, se: str) -> Storage:
        if self._is_stale(se):
            with self._asking[se]:
                if self._is_stale(se):
                    self._ask(se)
        if outage := self._answers[se].outage:
            raise StorageError(se, outage.reason, outage=True)
        return self._identities.storages[se]

    def in_time(self, se: str, call: Callable[[Storage], T]) -> T:
        """Make a call that is given up if it hangs."""
        storage = self[se]
        return self._identities.storages.in_time(storage.name, call)

    def why_hung(self, progress: ThreadProgress) -> StorageError | None:
        """Return an error if a call has made no progress for too long, at storage that would not give up by itself."""
        se = progress.waiting_on
        if not se or progress.idle_seconds < (seconds := self.elements[se].timeout.total_seconds()):
            return None
        return (
            None if self.kind(se).has_timeouts else StorageError(se, Why.NO_ANSWER(se=se, seconds=seconds), outage=True)
        )

    def ask_again(self, ses: Iterable[str]) -> dict[str, StorageError]:
        """Check the storage elements that some work has used, and return those that do not answer as themselves."""
        answers = {se: self._answers[se].outage or self._ask(se) for se in ses if se in self._answers}
        return {se: outage for se, outage in answers.items() if outage}

    def expect_reads(self, file: File) -> None:
        """Say that the file's tape copies may soon be used. This calls no storage."""
        for se in self._identities.storages.expected.keys() & file.replicas.keys():
            self._identities.storages.expected[se].add([file.name_at(se)])

    def folders(self, storage: Storage) -> KnownFolders:
        return self._folders.get(storage.name) or self._folders.setdefault(storage.name, KnownFolders(storage))

    def forget_folders(self) -> None:
        """Look afresh at each directory, because something may have been left where nothing was expected."""
        self._folders = {}

    def create_root_if_new(self, se: str) -> None:
        """Create the root of a server's SE that was never used. That of a directory might be a missing mount."""
        if se not in self._has_root and self.kind(se).is_remote:
            with suppress(StorageError), self._creating[se]:  # the copy will meet the error, and report it
                if se not in self._has_root and not self.in_time(se, _has_root):
                    self.in_time(se, lambda storage: storage.create_root())
                    self._identities.confirm(se)
                self._has_root.add(se)

    def are_one_file(self, file: File, stats: Mapping[str, Stat]) -> bool | None:
        """Say whether two copies, which look like `stats`, are one file under two names. None if we cannot tell.

        A server gives no inode. So if their dates agree, an empty file is put beside one and sought beside the other.
        """
        (se, one), (other_se, other) = stats.items()
        if one.identity and other.identity:
            return one.identity == other.identity
        if any(member_at(file.name_at(name)) for name in stats):
            return False
        if abs(one.modified - other.modified) > _COARSEST_CLOCK:
            return False
        key = tuple((name, posixpath.dirname(file.name_at(name)).rstrip("/")) for name in (se, other_se))
        with self._probing[key]:
            if key not in self._one_folder:
                self._one_folder[key] = self._probe(sorted(key, key=lambda end: self.kind(end[0]).is_remote))
        return self._one_folder[key]

    def _probe(self, folders: Sequence[tuple[str, str]]) -> bool | None:
        name = f"{TEMPORARY_PREFIX}probe-{new_id().hex()}"
        for (se, folder), (other, other_folder) in permutations(folders):
            if self.allows(se, "write"):
                try:
                    self[se].put(f"{folder}/{name}", b"")
                except StorageError as error:
                    if error.permanent:  # the other end may let us write
                        continue
                    raise
                try:
                    return self[other].look(f"{other_folder}/{name}") is not None
                finally:
                    with suppress(StorageError):  # an archive may refuse every deletion
                        self[se].delete(f"{folder}/{name}")
        return None

    def _is_stale(self, se: str) -> bool:
        return se not in self._answers or self._answers[se].until < time.monotonic()

    def _ask(self, se: str) -> StorageError | None:
        outage = None
        try:
            if reason := why_closed(se, None, self.elements, self._bans):
                raise StorageError(se, reason, outage=True)
            self._identities.confirm(se)
        except StorageError as error:
            outage = error
        self._answers[se] = _Answer(outage, time.monotonic() + _FRESH)
        return outage


def _has_root(storage: Storage) -> bool:
    return storage.has_directory(storage.element.lfn_prefix)
