"""Each file's way through the operations of its request, and what becomes of the request when they have ended."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum, auto

from parcelflow.contracts.request import REPLICATE, VERIFY_REPLICA, FileOperation
from parcelflow.model import clock
from parcelflow.model.clock import EPOCH
from parcelflow.model.elements import Element
from parcelflow.model.files import File
from parcelflow.transfer.attempt import Attempt
from parcelflow.transfer.operations import is_done, queue_of, read_by, share_of, with_bundles_apart, written_by
from parcelflow.transfer.queue import LONGEST_DELAY, Failure, LeasedRequest, WorkerSettings

_MOST_OLD_DRAFTS = 10
_LEAST_OUTAGE_DELAY = timedelta(milliseconds=10)
"""Attempts in an outage have no limit, so their delay must grow even where `retry_delay` is zero."""
_ATTEMPTS_BEFORE_TAPE, _LEAST_DELAY_BEFORE_TAPE = 3, timedelta(seconds=2)
"""A recall takes hours and costs money. So a disk gets this many tries, whatever its error and the settings."""


class Phase(Enum):
    CLEAR = auto()  # delete the drafts of earlier attempts, and put back what they had hidden
    COMPARE = auto()  # the copies that are to meet a goal
    COPY = auto()
    VERIFY = auto()  # all that a removal relies on
    DELETE = auto()
    # A cancelled request is not taken up again, so these register what a dead worker did for it.
    ADOPT = auto()
    FIND_DELETED = auto()


@dataclass(eq=False, slots=True)
class Journey:
    """Progress is kept nowhere but in the catalogue: an operation whose result is there is passed over."""

    request: LeasedRequest
    lfn: str
    todo: list[FileOperation]  # at the end, what is left for a later lease
    failure: Attempt | None = None
    is_cleared: bool = False
    is_over: bool = False
    waits_for_bundle: bool = False

    def next_phase(self, files: Mapping[str, File], elements: Mapping[str, Element]) -> tuple[Phase, Attempt] | None:
        """Return what the engine is to do next, given the file's entries as they are now."""
        if self.request.old_draft_ids and not self.is_cleared:
            return Phase.CLEAR, self.attempt(self.request.operations[self.lfn][0], files)
        self.catch_up(files, elements)
        if not self.todo or self.is_over or self.waits_for_bundle:
            return None
        operation = self.todo[0]
        if not self.request.cancelled:
            return _first_phase(operation), self.attempt(operation, files)
        self.is_over = True
        if self.request.old_draft_ids and not operation.derivation:
            return Phase.ADOPT if operation.type == REPLICATE else Phase.FIND_DELETED, self.attempt(operation, files)
        return None

    def catch_up(self, files: Mapping[str, File], elements: Mapping[str, Element]) -> None:
        """Pass over what is done, and see whether a bundle comes next."""
        while self.todo and (is_done(self.todo[0], files) or self._is_needless(self.todo[0])):
            self.todo.pop(0)
        if self.todo:
            self.todo[:1], self.waits_for_bundle = with_bundles_apart(self.todo[0], files.get(self.lfn), elements)

    def note(self, phase: Phase, attempt: Attempt, *, ran: bool) -> None:
        """Take in how a phase has ended."""
        if phase is Phase.CLEAR:
            self.is_cleared = True
        elif phase in (Phase.ADOPT, Phase.FIND_DELETED) or not ran:
            return
        elif attempt.errors and not (attempt.file.changed and attempt.permanent):
            self.failure = attempt
            self.todo.clear()
        elif attempt.put_off or attempt.errors:
            self.todo.clear()  # untried: the packer will make it wait, with the reason
        elif phase is not Phase.VERIFY and not attempt.has_stayed:
            self.todo.pop(0)

    def _is_needless(self, operation: FileOperation) -> bool:
        return self.request.cancelled and operation.type == VERIFY_REPLICA

    def attempt(self, operation: FileOperation, files: Mapping[str, File]) -> Attempt:
        lfn = read_by(operation)
        file = files.get(lfn) or File(lfn, operation.size, None, EPOCH, {})
        return Attempt(file.as_listed(operation.checksums) if lfn == operation.lfn else file, self.request, operation)


def _first_phase(operation: FileOperation) -> Phase:
    if operation.type == VERIFY_REPLICA:
        return Phase.COMPARE
    return Phase.COPY if written_by(operation) else Phase.VERIFY


def journeys_of(request: LeasedRequest) -> list[Journey]:
    """Return a journey for each file. That of a file which has failed for good has nothing to do."""
    given_up = {lfn for lfn, failure in request.failures.items() if failure.final}
    return [Journey(request, lfn, [] if lfn in given_up else [*todo]) for lfn, todo in request.operations.items()]


def conclude(
    request: LeasedRequest, journeys: Sequence[Journey], settings: WorkerSettings, elements: Mapping[str, Element]
) -> None:
    for journey in journeys:
        earlier = request.failures.get(journey.lfn)
        if journey.failure:
            request.failures[journey.lfn] = _failure(journey.failure, earlier, settings)
        elif earlier and not earlier.final and not journey.todo:
            del request.failures[journey.lfn]

    left = [journey.todo[0] for journey in journeys if journey.todo]
    retries = [failure for failure in request.failures.values() if not failure.final]
    request.finished = request.cancelled or not (left or retries)
    if left:
        request.queue = queue_of(left[0], elements)
        if not request.finished and all(journey.waits_for_bundle for journey in journeys if journey.todo):
            request.share = share_of(left)
    elif retries:
        request.not_before = clock.now() + min(_delay_after(failure, settings) for failure in retries)
    # A server that went down has kept this attempt's drafts. Later attempts, which found it down, left none.
    request.old_draft_ids = [*request.old_draft_ids, request.draft_id][:_MOST_OLD_DRAFTS] if retries else []


def _delay_after(failure: Failure, settings: WorkerSettings) -> timedelta:
    least = _LEAST_DELAY_BEFORE_TAPE if failure.spares_tape else _LEAST_OUTAGE_DELAY if failure.outage else timedelta(0)
    return min(max(settings.retry_delay, least) * (1 << min(failure.attempts - 1, 20)), LONGEST_DELAY)


def _failure(attempt: Attempt, earlier: Failure | None, settings: WorkerSettings) -> Failure:
    attempts, strikes = (earlier.attempts, earlier.strikes) if earlier else (0, 0)
    attempts, strikes = attempts + 1, strikes + (not attempt.outage)
    spares_tape = attempts < _ATTEMPTS_BEFORE_TAPE and _would_need_recall(attempt)
    final = not spares_tape and (attempt.permanent or strikes >= settings.max_attempts)
    return Failure(attempt.reason, attempts, final, attempt.stage, attempt.outage, strikes, spares_tape)


def _would_need_recall(attempt: Attempt) -> bool:
    replicas = {se: attempt.file.replicas[se] for se in attempt.file.good}
    has_source_failed = attempt.operation.type == REPLICATE and any(error.se in replicas for error in attempt.errors)
    return has_source_failed and any(replica.is_offline for replica in replicas.values())
