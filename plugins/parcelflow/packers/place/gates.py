"""What an input waits for before its file is considered at all."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from parcelflow.packers.obstacles import Obstacle, refuse
from parcelflow.packers.place.settings import WaitFor
from parcelflow.plugin import Batch, Input, InputStatus
from parcelflow.plugin.helpers import (
    CANCELLED,
    DELIVERED_AGAIN,
    INPUT_MOVES,
    REWRITTEN,
    STAGED_BY,
    Status,
    Transformation,
    Why,
    awaits_migration,
)


class Gates:
    def __init__(self, wait_for: WaitFor | None, batch: Batch) -> None:
        context, lfns = batch.context, {input_.lfn for input_ in batch.inputs}
        stagers = {input_.descriptor[STAGED_BY] for input_ in batch.inputs if STAGED_BY in input_.descriptor}
        names = wait_for.transformations if wait_for else ()
        self._wait_for, self._batch = wait_for, batch
        # Statuses first: one that had stopped feeding by then has no input that the next line misses.
        self._others = {name: context.other(name) for name in names}
        self._inputs = {name: context.inputs_for(lfns, name) for name in names}
        self._being_staged = {name: context.under_way(lfns, name) for name in stagers}
        self._marks = {name: context.marks(name, lfns) for name in (wait_for.consumers if wait_for else ())}

    def check(self, input_: Input) -> None:
        """Raise an Obstacle unless all that the input has to wait for has happened."""
        # A release waits for its own request, and for any other that is about to hold the file.
        if (stager := input_.descriptor.get(STAGED_BY)) and input_.lfn in self._being_staged[stager]:
            raise Obstacle(Why.NOT_STAGED_YET(name=stager))
        if self._wait_for:
            grace = self._wait_for.grace
            until = max(self._times(self._wait_for, input_), default=input_.appeared) + grace
            if grace and until > self._batch.context.now:
                raise Obstacle(Why.GRACE(seconds=grace.total_seconds()), until)

    def _times(self, wait_for: WaitFor, input_: Input) -> Iterable[datetime]:
        """Yield the time at which each condition came to hold."""
        for name in wait_for.transformations:
            yield _processed(
                name, self._others[name], self._for_this_file(input_, self._inputs[name].get(input_.lfn, ()))
            )
        for name in wait_for.consumers:
            yield _marked(name, self._marks[name], input_.lfn)
        if wait_for.replica_at and (file := self._batch.files.get(input_.lfn)):
            there = [se for se in wait_for.replica_at if se in file.good]
            counted = [se for se in there if not awaits_migration(file, se, self._batch.context.elements)]
            if not counted:
                raise Obstacle(Why.MIGRATING(se=there[0]) if there else Why.NO_COPY_YET(ses=wait_for.replica_at))
            yield min(file.replicas[se].registered or input_.fed for se in counted)

    def _for_this_file(self, input_: Input, theirs: Sequence[Input]) -> Sequence[Input]:
        """Leave out what they finished before the present bytes arrived, if the file was delivered again."""
        file = self._batch.files.get(input_.lfn)
        if input_.descriptor.keys().isdisjoint((DELIVERED_AGAIN, REWRITTEN)) or not file:
            return theirs
        oldest = min((file.replicas[se].registered or file.created for se in file.good), default=file.created)
        return [other for other in theirs if other.since >= oldest or not INPUT_MOVES.is_final(other.status)]


def _processed(name: str, other: Transformation | None, inputs: Sequence[Input]) -> datetime:
    statuses = {input_.status for input_ in inputs}
    if statuses == {InputStatus.PROCESSED}:
        return max(input_.since for input_ in inputs)
    if other and other.status in CANCELLED:
        raise refuse(Why.OTHER_CANCELLED(name=name))
    if InputStatus.NOT_PROCESSED in statuses:
        raise refuse(Why.OTHER_SKIPPED(name=name))
    if other and other.status is Status.ARCHIVED:
        raise refuse(Why.OTHER_ARCHIVED(name=name))
    if other and not inputs and not other.may_feed:
        raise refuse(Why.OTHER_NEVER_FED(name=name))
    if InputStatus.PROBLEMATIC in statuses:
        raise Obstacle(Why.OTHER_QUARANTINED(name=name))
    raise Obstacle(Why.NOT_PROCESSED_YET(name=name))


def _marked(consumer: str, marks: Mapping[str, datetime], lfn: str) -> datetime:
    if lfn not in marks:
        raise Obstacle(Why.NOT_MARKED_YET(name=consumer))
    return marks[lfn]
