"""What an input waits for before its file is considered at all."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from parcelflow.model.packer import Batch
from parcelflow.model.records import DELIVERED_AGAIN, STAGED_BY, Input, Transformation
from parcelflow.model.states import CANCELLED, INPUT_MOVES, InputStatus, Status
from parcelflow.model.units import show_duration
from parcelflow.packers.obstacles import refuse, wait
from parcelflow.packers.place.settings import WaitFor


class Gates:
    def __init__(self, wait_for: WaitFor | None, batch: Batch) -> None:
        context, lfns = batch.context, {input_.lfn for input_ in batch.inputs}
        stagers = {input_.descriptor[STAGED_BY] for input_ in batch.inputs if STAGED_BY in input_.descriptor}
        names = {*stagers, *(wait_for.transformations if wait_for else ())}
        self._wait_for, self._batch = wait_for, batch
        # Statuses first: one that had stopped feeding by then has no input that the next line misses.
        self._others = {name: context.other(name) for name in names}
        self._inputs = {name: context.inputs_for(lfns, name) for name in names}
        self._marks = {name: context.marks(name, lfns) for name in (wait_for.consumers if wait_for else ())}

    def check(self, input_: Input) -> None:
        """Raises an Obstacle."""
        if stager := input_.descriptor.get(STAGED_BY):
            _check_staged(stager, self._inputs[stager].get(input_.lfn, ()))
        if self._wait_for:
            grace = self._wait_for.grace
            until = max(self._times(self._wait_for, input_), default=input_.appeared) + grace
            if grace and until > self._batch.context.now:
                raise wait(f"its grace of {show_duration(grace)} is not over", "only time", until=until)

    def _times(self, wait_for: WaitFor, input_: Input) -> Iterable[datetime]:
        """When each condition came to hold."""
        for name in wait_for.transformations:
            yield _processed(
                name, self._others[name], self._for_this_file(input_, self._inputs[name].get(input_.lfn, ()))
            )
        for name in wait_for.consumers:
            yield _marked(name, self._marks[name], input_.lfn)
        if wait_for.replica_at and (file := self._batch.files.get(input_.lfn)):
            times = [file.replicas[se].registered or input_.fed for se in file.good if se in wait_for.replica_at]
            if not times:
                raise wait(f"it has no copy at {' or '.join(wait_for.replica_at)} yet", "a copy there")
            yield min(times)

    def _for_this_file(self, input_: Input, theirs: Sequence[Input]) -> Sequence[Input]:
        """What was finished before the oldest copy of a file that was delivered again may have been another file."""
        file = self._batch.files.get(input_.lfn)
        if DELIVERED_AGAIN not in input_.descriptor or not file:
            return theirs
        oldest = min((replica.registered or file.created for replica in file.replicas.values()), default=file.created)
        return [other for other in theirs if other.since >= oldest or not INPUT_MOVES.is_final(other.status)]


def _processed(name: str, other: Transformation | None, inputs: Sequence[Input]) -> datetime:
    statuses = {input_.status for input_ in inputs}
    never = "remove it from wait_for, then retry; or skip this input"
    if statuses == {InputStatus.PROCESSED}:
        return max(input_.since for input_ in inputs)
    if other and other.status in CANCELLED:
        raise refuse(f"{name} was cancelled, and will never process the file", never)
    if InputStatus.NOT_PROCESSED in statuses:
        raise refuse(f"{name} skipped the file, and will never process it", never)
    if other and other.status is Status.ARCHIVED:
        raise refuse(f"{name} is archived, and no longer knows what it processed", never)
    if other and not inputs and not other.may_feed:
        raise refuse(f"{name} has stopped feeding, and never had the file", never)
    if InputStatus.PROBLEMATIC in statuses:
        raise wait(f"{name} has the file in quarantine", f"`parcelflow retry {name} LFN`")
    paused = other is not None and other.status is Status.PAUSED
    raise wait(f"{name} has not processed it yet", f"`parcelflow resume {name}`" if paused else f"a run of {name}")


def _marked(consumer: str, marks: Mapping[str, datetime], lfn: str) -> datetime:
    if lfn not in marks:
        raise wait(f"{consumer} has not processed it yet", f"`parcelflow mark {consumer} LIST`, or a MarkOperator")
    return marks[lfn]


def _check_staged(stager: str, inputs: Sequence[Input]) -> None:
    """Besides its own request, a release lets any that is about to take hold go first."""
    for input_ in inputs:
        if input_.status in (InputStatus.UNASSIGNED, InputStatus.ASSIGNED):
            raise wait(f"{stager} has not finished with the file", f"a run of {stager}")
