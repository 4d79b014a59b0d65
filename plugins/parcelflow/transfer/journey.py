"""One file's way through the operations of its request. It waits for no other file."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto

from parcelflow.contracts.request import REPLICATE, FileOperation
from parcelflow.model.clock import EPOCH
from parcelflow.model.files import File
from parcelflow.transfer.attempt import Attempt
from parcelflow.transfer.operations import is_done, read_by, written_by
from parcelflow.transfer.queue import LeasedRequest


class Phase(Enum):
    CLEAR = auto()  # delete the drafts of earlier attempts
    COPY = auto()
    VERIFY = auto()
    DELETE = auto()
    # A cancelled request is not taken up again, so these register what a dead worker did for it.
    ADOPT = auto()
    FIND_DELETED = auto()


@dataclass(eq=False)
class Journey:
    """Progress is kept nowhere but in the catalogue: an operation whose result is there is passed over."""

    request: LeasedRequest
    lfn: str
    todo: deque[FileOperation]  # at the end, what is left for a later lease
    failure: Attempt | None = None
    is_cleared: bool = False
    is_over: bool = False

    def next_phase(self, files: Mapping[str, File]) -> tuple[Phase, Attempt] | None:
        """Return what to do next, given the file's entries as they are now."""
        if self.request.old_draft_ids and not self.is_cleared:
            return Phase.CLEAR, self._attempt(self.request.operations[self.lfn][0], files)
        while self.todo and is_done(self.todo[0], files):
            self.todo.popleft()
        if not self.todo or self.is_over:
            return None
        operation = self.todo[0]
        if not self.request.cancelled:
            return Phase.COPY if written_by(operation) else Phase.VERIFY, self._attempt(operation, files)
        self.is_over = True
        if self.request.old_draft_ids and not operation.derivation:
            return Phase.ADOPT if operation.type == REPLICATE else Phase.FIND_DELETED, self._attempt(operation, files)
        return None

    def note(self, phase: Phase, attempt: Attempt, *, ran: bool) -> None:
        """Take in how a phase has ended."""
        if phase is Phase.CLEAR:
            self.is_cleared = True
        elif phase in (Phase.ADOPT, Phase.FIND_DELETED) or not ran:
            return
        elif attempt.errors:
            self.failure = attempt
            self.todo.clear()
        elif attempt.put_off:
            self.todo.clear()  # untried: the packer will make it wait, with the reason
        elif phase is not Phase.VERIFY and not attempt.outdated:
            self.todo.popleft()

    def _attempt(self, operation: FileOperation, files: Mapping[str, File]) -> Attempt:
        lfn = read_by(operation)
        return Attempt(self.request, operation, files.get(lfn) or File(lfn, operation.size, None, EPOCH, {}))


def journeys_of(request: LeasedRequest) -> list[Journey]:
    """Return a journey for each file. That of a file which has failed for good has nothing to do."""
    given_up = {lfn for lfn, failure in request.failures.items() if failure.final}
    return [Journey(request, lfn, deque(() if lfn in given_up else todo)) for lfn, todo in request.operations.items()]
