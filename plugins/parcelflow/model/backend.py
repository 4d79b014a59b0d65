"""What the engine needs from a backend and its catalogue."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from parcelflow.model.clock import Id, Timer
from parcelflow.model.files import File, Sighting
from parcelflow.model.records import Amount, Json, Parcel, Reason, Request


class Catalogue(ABC):
    """Where files are. Any method may raise UnavailableError."""

    registers_sightings: bool
    """Whether it learns of files from storage. If not, whoever writes a file registers it."""

    @abstractmethod
    def files(self, lfns: Collection[str]) -> dict[str, File]:
        """Those of `lfns` that it knows, read afresh."""

    @abstractmethod
    def find(
        self, under: str, at: Sequence[str] = (), metadata: Mapping[str, Json] = {}, after: str = ""
    ) -> Iterator[list[File]]:
        """Batches, in LFN order, of the files beyond `after` that have a copy at any of `at`."""

    @abstractmethod
    def usage(self, se: str, lfn_prefix: str = "/") -> Amount:
        """What it lists at `se`. A catalogue that others share leaves out what is not under the SE's `lfn_prefix`."""

    def elements(self) -> Collection[str]:
        """The storage elements at which it lists copies for us, declared or not. A shared catalogue cannot tell."""
        return ()

    @abstractmethod
    def record(self, sightings: Sequence[Sighting]) -> None:
        """Take account of what was seen on storage. Safe to repeat."""

    @abstractmethod
    def unregister(self, se: str, lfns: Collection[str]) -> None:
        """Forget replicas without touching storage."""

    def replace(self, changes: Sequence[tuple[File, File]]) -> list[str]:
        """Replace entries, each given as it was read and as it is to be. Return the LFNs of those that have changed.

        Only a catalogue that registers sightings is asked to.
        """
        raise NotImplementedError


class Accepted(NamedTuple):
    request_id: int | None = None


@dataclass(frozen=True, slots=True)
class Refused:
    """The backend certainly does not have the request."""

    message: str
    permanent: bool


class Progress(Enum):
    RUNNING = auto()
    FINISHED = auto()
    ABANDONED = auto()  # cancelled or forgotten: a worker may go on acting for the grace period


class Effect(NamedTuple):
    lfn: str
    se: str
    added: bool  # or else freed
    size: int
    checksum: int | None
    at: datetime
    source: str = ""  # the LFN that it was made from, if it is not a copy


class Outcome(NamedTuple):
    """How a request ended. A file that is neither done nor failed was not tried to the end."""

    done: Collection[str] = ()
    failed: Mapping[str, Reason] = {}
    effects: Sequence[Effect] = ()
    cancelled: bool = False
    error: Reason | None = None  # the request failed as a whole
    alarm: str | None = None  # something that a person should know, though the parcel settles
    files: Mapping[str, File] | None = None  # the catalogue's entries afterwards
    ended: datetime | None = None


class AlarmKind(StrEnum):
    SCHEDULING = "scheduling"  # the backend has the request, and cannot start on it
    SUBMIT = "submit"  # it would not take the request, or cannot be asked about it
    TRANSFER = "transfer"
    REGISTRATION = "registration"
    STUCK = "stuck"
    FATAL = "fatal"  # the request is refused or forgotten


@dataclass(frozen=True, slots=True)
class Trouble:
    """Why a request is not getting on. It raises an alarm, and changes no state."""

    kind: AlarmKind
    message: str
    se: str = ""
    outage: bool = False
    times: int | None = None  # where the backend counts


class Backend(ABC):
    """Executes requests. Any method may raise UnavailableError."""

    name: str
    catalogue: Catalogue
    grace: timedelta
    """How long a request may still appear after a lost reply, or act after it was abandoned."""
    submit_batch: int
    """How many parcels to reserve at once. A crash makes that many wait out `grace`."""
    checks_before_removing: bool
    """Whether it looks at the copies that a removal relies on. If not, the packer has to."""

    def lfn_problem(self, lfn: str) -> str | None:
        """Why it cannot handle a file of this name."""
        return None

    @abstractmethod
    def submit(self, requests: Mapping[Parcel, Request]) -> dict[Id, Accepted | Refused]:
        """Hand over requests. It raises when it cannot tell whether one arrived."""

    @abstractmethod
    def find(self, parcels: Sequence[Parcel]) -> dict[Id, Accepted]:
        """Those of `parcels` that it has a request for, looked up by name."""

    @abstractmethod
    def progress(self, parcels: Sequence[Parcel]) -> dict[Id, Progress]:
        """Cheap, and changes nothing."""

    @abstractmethod
    def outcomes(self, requests: Mapping[Parcel, Request]) -> dict[Id, Outcome]:
        """For parcels that are no longer running."""

    @abstractmethod
    def explain(self, parcel: Parcel) -> str:
        """Its own status and error for a running request."""

    @abstractmethod
    def troubles(self, parcels: Sequence[Parcel], late: Collection[Id]) -> dict[Id, list[Trouble]]:
        """Of running requests. Where asking is dear, it need only answer for those that are `late`."""

    @abstractmethod
    def cancel(self, parcels: Sequence[Parcel]) -> None:
        """Try to stop requests. It is asked again at every poll until they have stopped."""

    @abstractmethod
    def ping(self) -> str:
        """Prove that it can be used, and say as whom."""

    def forget(self, transformation: Id) -> None:  # noqa: B027
        """Drop what it keeps about parcels that have settled."""

    def tidy(self) -> None:  # noqa: B027
        """Remove what parcels that have settled left on storage."""

    def has_work(self, transformation: Id) -> bool:
        """Whether `work` would find something to do now."""
        return False

    def is_working(self, transformation: Id) -> bool:
        """Whether submitted requests are being executed. If it has workers of its own, they always are."""
        return True

    def work(self, transformation: Id, timer: Timer, queue: str | None = None) -> dict[str, int]:
        """Execute requests in this process, if it is that kind of backend, and count what was done.

        `queue` limits it to the steps that read the storage elements with that queue; "" is those with none.
        """
        return {}

    def close(self) -> None:  # noqa: B027
        """Release its connections."""
