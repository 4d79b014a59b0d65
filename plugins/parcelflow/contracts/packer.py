"""The packer's contract."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import ClassVar, NamedTuple

from parcelflow.contracts.context import Context
from parcelflow.contracts.feeder import Feeder
from parcelflow.contracts.settings import Plugin
from parcelflow.model.descriptors import Json
from parcelflow.model.errors import UsageError
from parcelflow.model.files import File, Sighting
from parcelflow.model.needs import Need
from parcelflow.model.reasons import NO_REASON, Reason
from parcelflow.model.records import Amount, Delta, Input, Request, Round


@dataclass(frozen=True, slots=True)
class Space:
    """One storage element, across all transformations."""

    in_flight: int  # bytes about to land
    free: int | None  # None: it has no capacity, and does not report its free space
    total: int | None
    leaving: int = 0  # bytes about to be freed
    catalogued: int = 0  # bytes that count against its `capacity`, if it has one


@dataclass(frozen=True, slots=True)
class Batch:
    """Inputs to pack, and the facts to decide on. Nobody else can claim these files or spend this space."""

    context: Context
    inputs: Sequence[Input]
    files: Mapping[str, File]  # by LFN; a file that the catalogue does not know is absent
    in_flight: Mapping[str, Delta]  # this transformation's live parcels, by SE
    done: Mapping[str, Delta]  # and its Done ones
    waiting: Mapping[str, Amount]  # its waiting inputs, by the SEs that their reasons name
    space: Callable[[str], Space]  # raises StorageError if the element does not answer
    feeder_on: bool
    flush: bool
    planning: bool = False  # for `plan`: ignore what only sets the pace
    needs: Callable[[str], Sequence[Need]] = lambda lfn: ()  # of the other transformations' policies, for one file
    unpacked: Amount = field(default_factory=Amount)  # all its inputs that are still to be packed, these included
    waiting_for: Callable[[Reason], Amount] = lambda reason: Amount()  # its inputs that wait with that cause
    blocked: Mapping[tuple[str, str], Reason] = field(default_factory=dict)  # (LFN, SE) copies that cannot be made yet


@dataclass(frozen=True, slots=True)
class Hold:
    """Keeps a copy in place, from when `input` is Processed until its staging request ends."""

    input: Input
    se: str
    request: str


class DataParcel(NamedTuple):
    """One attempt. It claims its inputs' LFNs, and those in `touches`."""

    inputs: Sequence[Input]
    request: Request = {}
    deltas: Mapping[str, Delta] = {}
    touches: Sequence[str] = ()
    temporary: bool = False  # a release may free the copies that it adds
    holds: Sequence[Hold] = ()
    route: str = ""  # how its files travel, for `plan` to show
    keeps: Sequence[tuple[str, str]] = ()  # temporary (LFN, SE) copies that it relies on for good
    partial: bool = False  # it does only part of what its inputs need, so they are packed again afterwards
    kept: Reason = NO_REASON  # why a parcel with no request leaves copies that it was to free

    @property
    def lfns(self) -> set[str]:
        return {input_.lfn for input_ in self.inputs}.union(self.touches)


@dataclass(frozen=True, slots=True)
class Delay:
    """Leave inputs waiting. They are offered again by `until`, and usually sooner.

    Those with a `turn` are instead offered in its order, and each only when those before it have gone.
    """

    inputs: Sequence[Input]
    reason: Reason
    until: datetime | None = None
    turn: datetime | None = None


@dataclass(frozen=True, slots=True)
class Reject:
    """Quarantine inputs."""

    inputs: Sequence[Input]
    reason: Reason


@dataclass(frozen=True, slots=True)
class Remember:
    key: str
    value: Json


@dataclass(frozen=True, slots=True)
class Pause:
    """Pause the transformation until an operator resumes it."""

    why: str | Reason


Proposal = DataParcel | Delay | Reject | Remember | Sighting | Pause


@dataclass(frozen=True, slots=True)
class Target:
    """What a packer aims for at one storage element, for showing beside what has happened."""

    in_flight: int | None = None  # bytes
    total: int | None = None
    share: float | None = None  # of what goes to `among`
    among: Sequence[str] = ()
    by_bytes: bool = False
    is_fixed: bool = False  # no other storage element could take its place


class Packer(Plugin):
    maintainable: ClassVar[bool] = False
    """Whether it suits `maintain`: it has `unmet_goals`, and meets them again when such a file comes round."""
    overrides_policies: ClassVar[bool] = False
    """Whether it may remove a copy that another transformation's policy needs."""

    keeps_versions: ClassVar[bool] = False
    """Whether its goals hold for a file's old versions too. Their inputs then stay with them when the file changes."""

    @abstractmethod
    def pack(self, batch: Batch) -> Iterable[Proposal]:
        """Decide on each input. All proposals of a batch are committed together, or none."""

    @property
    def goals_lapse(self) -> bool:
        """Whether `needs` may come to be empty for a file as it grows older."""
        return False

    def check_feeder(self, feeder: Feeder) -> None:
        """Raise ValueError if it cannot work with this feeder's arguments."""

    def approve(self, context: Context, feeder: Feeder, round_: Round | None) -> None:
        """Raise a ParcelflowError to stop a feed, or a round, before it starts."""

    def approve_packing(self, context: Context, feeder: Feeder) -> None:
        """Raise a ParcelflowError to stop a pack step that has inputs, before its first batch."""

    def remarks(self, context: Context, feeder: Feeder) -> Mapping[str, Json]:
        """Return what `plan` should say beside its table. A list is printed as lines."""
        return {}

    def take_approval(self, context: Context, feeder: Feeder, digest: str) -> Iterable[Mapping[str, Remember]]:
        """Yield what to remember, in batches by LFN, now that a person has approved what `remarks` showed."""
        raise UsageError(f"{context.transformation.name} waits for no approval")

    def audit(self, context: Context, inputs: Sequence[Input]) -> Iterable[str]:
        """Yield a line for each goal that does not hold. The inputs are Processed, or a policy's that lost a copy."""
        return ()

    def unmet_goals(self, context: Context, inputs: Sequence[Input]) -> Iterable[tuple[str, str | Reason]]:
        """Yield the lines of `audit`, each with its input's LFN. A packer may override this to work in bulk."""
        if any(self.audit(context, inputs)):
            yield from ((input_.lfn, line) for input_ in inputs for line in self.audit(context, [input_]))

    def needs(self, context: Context, lfns: Collection[str]) -> Mapping[str, Sequence[Need]]:
        """Return the copies that its goals need for each file. Under `maintain`, nobody else may free those."""
        return dict.fromkeys(lfns, tuple(Need((se,), 1) for se in self.copies_to()))

    def basis(self, context: Context) -> Json:
        """Return what else its goals depend on. When that changes, all the files of a policy are judged again."""
        return None

    def troubles(self, batch: Batch) -> Iterable[Reason | Remember]:
        """Yield why a person is needed, though it has freed all that it can. The batch has no inputs."""
        return ()

    def sources_of(self, lfn: str) -> Iterable[str]:
        """Yield the LFNs of the inputs from which the packer would make this file."""
        return [lfn]

    def goals(self) -> Json:
        """Return the arguments whose edit brings all the files of a maintained transformation round again."""
        return self.model_dump()

    def copies_to(self) -> Collection[str]:
        return ()

    def frees_from(self) -> Collection[str]:
        return ()

    def target(self, se: str) -> Target:
        return Target()
