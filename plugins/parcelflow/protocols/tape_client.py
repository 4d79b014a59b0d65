"""The tape system of one storage element, in LFNs and our errors, and with few calls for many files."""

import errno
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from parcelflow.contracts.tape import Location, TapeSystem
from parcelflow.model.errors import StorageError
from parcelflow.model.files import Place
from parcelflow.model.locations import stored_file
from parcelflow.model.reason_codes import Why
from parcelflow.protocols.primitives import Primitives

T = TypeVar("T")

_FRESH = 30.0
"""For this many seconds, an answer stands for whoever is about to use the file."""
_MOST_EXPECTED = 5000


class ExpectedFiles:
    """The files whose places will soon be wanted, and must then be new. Adding some never waits for a tape system."""

    def __init__(self) -> None:
        self._lfns = OrderedDict[str, None]()
        self._lock = threading.Lock()

    def __contains__(self, lfn: str) -> bool:
        return lfn in self._lfns

    def add(self, lfns: Iterable[str]) -> None:
        with self._lock:
            self._lfns.update(dict.fromkeys(map(stored_file, lfns)))
            while len(self._lfns) > _MOST_EXPECTED:
                self._lfns.popitem(last=False)

    def take(self) -> list[str]:
        with self._lock:
            taken, self._lfns = self._lfns, OrderedDict()
        return list(taken)


class TapeClient:
    """Whatever goes wrong with the tape system raises a StorageError that is an outage.

    A member of a bundle is wherever its bundle is. Recalls and releases take the names of whole files.
    """

    def __init__(self, storage: Primitives, system: TapeSystem, expected: ExpectedFiles) -> None:
        assert storage.element.tape_system
        self.expected, self.policy = expected, storage.element.tape_system
        self.files_per_call, self.counts_releases = self.policy.files_per_call, system.counts_releases
        self._storage, self._system = storage, system
        self._answers: dict[str, tuple[Place | None, float]] = {}
        self._asking = threading.Lock()

    def place(self, lfn: str) -> Place | None:
        """Return where one file is, or None if the system cannot say. The expected files are asked about with it."""
        lfn = stored_file(lfn)
        with self._asking:
            if lfn in self.expected or self._answers.get(lfn, (None, 0))[1] < time.monotonic():
                lfns = {lfn, *self.expected.take()}
                self._answers = {name: answer for name, answer in self._answers.items() if name not in lfns}
                found, now = self.locate(lfns), time.monotonic()
                self._answers = {name: answer for name, answer in self._answers.items() if answer[1] >= now}
                self._answers |= {name: (found[name].place if name in found else None, now + _FRESH) for name in lfns}
            return self._answers[lfn][0]

    def locate(self, lfns: Collection[str], ticket: str = "") -> dict[str, Location]:
        """Say where the files are. One that does not exist is lost, and one of which nothing is said is left out."""
        found = {}
        for some, answers in self._calls(
            sorted({*map(stored_file, lfns)}), lambda paths: self._system.locate(paths, ticket)
        ):
            for lfn, path in zip(some, self._paths(some), strict=True):
                answer = answers.get(path)
                if location := answer if answer and answer.place else self._locate_by_looking(path) or answer:
                    found[lfn] = location
        return {lfn: found[name] for lfn in lfns if (name := stored_file(lfn)) in found}

    def recall(self, lfns: Sequence[str]) -> tuple[Sequence[str], str]:
        """Make one call, for as many of the first files as it can take. Return those, and its ticket."""
        return next(self._calls(lfns, self._system.recall))

    def release(self, lfns: Sequence[str], ticket: str) -> None:
        for _ in self._calls(lfns, lambda paths: self._system.release(paths, ticket)):
            pass

    def _calls(self, lfns: Sequence[str], call: Callable[[list[str]], T]) -> Iterator[tuple[Sequence[str], T]]:
        """Make as many calls as the files need, and yield the files and the answer of each."""
        done = 0
        while some := lfns[done : done + self.files_per_call]:
            with self._errors():
                try:
                    answer = call(self._paths(some))
                except OSError as error:
                    if error.errno != errno.E2BIG or len(some) == 1:
                        raise
                    self.files_per_call = len(some) // 2
                    continue
            yield some, answer
            done += len(some)

    def _paths(self, lfns: Sequence[str]) -> list[str]:
        return [self._storage._path(lfn) for lfn in lfns]

    def _locate_by_looking(self, path: str) -> Location | None:
        try:
            with self._storage._errors("look at"):
                try:
                    return None if self._storage._stat(path).size else Location(Place.DISK)
                except (FileNotFoundError, NotADirectoryError):
                    self._storage._require_root()
                    return Location(Place.LOST)
        except StorageError as error:
            if not error.permanent:
                raise
            return None

    @contextmanager
    def _errors(self) -> Iterator[None]:
        with self._storage._errors("look at"):
            try:
                yield
            except Exception as error:  # a driver may raise anything
                words = getattr(error, "strerror", None) or str(error) or repr(error)
                raise self._storage.error(Why.TAPE_DOWN, error=words, outage=True) from error
