"""What a backend must do: take requests, and say how they end."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, StrEnum, auto
from typing import ClassVar, NamedTuple

from parcelflow.contracts.catalogue import Catalogue
from parcelflow.contracts.resources import Resources
from parcelflow.contracts.settings import Plugin
from parcelflow.model.clock import Id, Timer
from parcelflow.model.files import File
from parcelflow.model.reasons import Reason
from parcelflow.model.records import Parcel, Request
from parcelflow.model.results import StepResult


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
    alarm: Reason | None = None  # something that a person should know, though the parcel settles
    files: Mapping[str, File] | None = None  # the catalogue's entries afterwards
    ended: datetime | None = None
    notice: Reason | None = None  # the work was done, but not in the way that was asked for


class AlarmKind(StrEnum):
    SCHEDULING = "scheduling"  # the backend has the request, and cannot start on it
    SUBMIT = "submit"  # it would not take the request, or cannot be asked about it
    TRANSFER = "transfer"
    REGISTRATION = "registration"
    STUCK = "stuck"
    FATAL = "fatal"  # the request is refused or forgotten
    NOTICE = "notice"


OF_SETTLED_PARCELS = (AlarmKind.FATAL.value, AlarmKind.NOTICE.value)
"""The kinds of alarm that outlive their parcel, and expire by themselves."""


@dataclass(frozen=True, slots=True)
class Symptom:
    """Why a request is not getting on. It raises an alarm, and changes no state."""

    kind: AlarmKind
    reason: Reason
    se: str = ""
    outage: bool = False
    times: int | None = None  # where the backend counts


class Worker:
    """Executes requests in our own processes. This one does nothing, as suits a backend with its own agents."""

    processes = 1
    """In how many processes of one host it is worth calling `work` at once."""

    def files_queued(self, transformation: Id, queue: str | None) -> int:
        """Count the files of the requests that are due, and that nobody has taken. It may stop at some thousands."""
        return 0

    def work(self, transformation: Id, timer: Timer, queue: str | None = None) -> StepResult:
        """Execute requests. `queue` limits it to the storage elements with that queue, and "" means those with none."""
        return StepResult()

    def has_work(self, transformation: Id) -> bool:
        """Say whether `work` would find something to do now."""
        return False

    def is_working(self, transformation: Id) -> bool:
        """Say whether anything is executing the submitted requests. A backend's own agents are taken to be."""
        return True

    def tidy(self) -> None:
        """Remove what settled parcels have left on storage."""

    def keep_house(self) -> None:
        """Do the slow upkeep of storage that no transformation asks for."""


class Backend(ABC):
    """Takes requests, and says how they end. Any method may raise UnavailableError."""

    worker = Worker()
    grace = timedelta(0)
    """How long a request may still appear after a lost reply, or act after it was abandoned."""
    submit_batch = 100
    """How many parcels to reserve at once. A crash makes that many wait out `grace`."""

    def lfn_problem(self, lfn: str) -> Reason | None:
        """Say why the backend cannot handle a file of this name, if it cannot."""
        return None

    @abstractmethod
    def submit(self, requests: Mapping[Parcel, Request]) -> dict[Id, Accepted | Refused]:
        """Hand over requests. It raises when it cannot tell whether one arrived."""

    @abstractmethod
    def find(self, parcels: Sequence[Parcel]) -> dict[Id, Accepted]:
        """Look the parcels' requests up by name, and return those that the backend has."""

    @abstractmethod
    def progress(self, parcels: Sequence[Parcel]) -> dict[Id, Progress]:
        """Say how far each parcel's request is. This is called often, and must change nothing."""

    @abstractmethod
    def outcomes(self, requests: Mapping[Parcel, Request]) -> dict[Id, Outcome]:
        """Say how each request ended. It is asked only about parcels that are no longer running."""

    def explain(self, parcel: Parcel) -> str:
        """Return its own status and error for a running request."""
        return "running"

    def symptoms(self, parcels: Sequence[Parcel], late: Collection[Id]) -> dict[Id, list[Symptom]]:
        """Return the problems of running requests. A backend with slow status calls may check only the `late` ones."""
        return {}

    @abstractmethod
    def cancel(self, parcels: Sequence[Parcel]) -> None:
        """Try to stop requests. It is asked again at every poll until they have stopped."""

    def ping(self) -> str:
        """Prove that it can be used, and say as whom."""
        return "ready"

    def forget(self, transformation: Id) -> None:  # noqa: B027
        """Drop what it keeps about parcels that have settled."""

    def close(self) -> None:  # noqa: B027
        """Release its connections."""


class BackendSettings(Plugin):
    """What the entry point of a backend names. Its fields are the keys under `backend` in the installation file."""

    catalogue: ClassVar[str] = "builtin"
    """The entry point of the catalogue that it works with."""
    uses_our_workers: ClassVar[bool] = False
    """Whether its `worker` moves the bytes. Only then are there `transfer` tasks, queues, `prune` and link limits."""
    checks_before_removing: ClassVar[bool] = False
    """Whether it looks at storage before it copies or removes, heeds bans, and runs VerifyReplica.

    If not, the packer has to do what it can of that.
    """
    makes_files: ClassVar[bool] = False
    """Whether it runs the operations that make new files from old ones."""

    @abstractmethod
    def open(self, resources: Resources, catalogue: Catalogue) -> Backend: ...
