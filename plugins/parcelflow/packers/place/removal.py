"""Which copies to free: what that relies on and, with `above` and `down_to`, whether the element is full enough."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import product
from typing import NamedTuple

from parcelflow.packers.obstacles import Obstacle, closed, obstacle_of, refuse_bad_copy
from parcelflow.packers.place.choice import Subject
from parcelflow.packers.place.settings import Free, Goal, Keep
from parcelflow.packers.place.survey import Whereabouts
from parcelflow.plugin import Batch, File, FileType, Need, Reason, Remember, Replica, ReplicaState, StorageError
from parcelflow.plugin.helpers import (
    RELEASED_REQUEST,
    Checksums,
    Evidence,
    Why,
    awaits_migration,
    needs_recall,
    trust,
    unmet,
)

_ANY_ONE = Keep.model_construct()


class Removal(NamedTuple):
    to_free: Sequence[str] = ()
    relies_on: Sequence[str] = ()
    rest_waits: Obstacle | None = None  # a further copy is to go, once no policy or goal needs it
    kept: Reason | None = None  # why nothing is to be freed, though there are copies


class Remover:
    def __init__(
        self, free: Free, goals: Sequence[Goal], batch: Batch, lfns: Collection[str], temporary: set[tuple[str, str]]
    ) -> None:
        context, failed = batch.context, {input_.lfn for input_ in batch.inputs if input_.errors}
        failed = {lfn for lfn in failed if lfn in batch.files and batch.files[lfn].type is FileType.FILE}
        self._free, self._context, self._temporary = free, context, temporary
        self._lapsing = [goal for goal in goals if goal.for_]
        self._keeps = (*free.keep, _ANY_ONE)
        self._holds = context.holds(lfns)
        self._being_written = {(lfn, se) for se in free.from_ for lfn in context.open_for_writing(se, lfns, failed)}
        self.in_use = {*self._holds, *self._being_written}

    def decide(self, subject: Subject, goal_copies: Sequence[str]) -> Removal:
        """Return the SEs to free, and those that this relies on. Raises an Obstacle if it is not safe."""
        at, not_yet = subject.at, self._not_yet(subject.at.file, goal_copies)
        candidates = [se for se in self._candidates(subject) if se not in not_yet]
        remaining = list(dict.fromkeys([*goal_copies, *at.good]))
        if len(self._free.from_) == 1:  # with no alternative, a copy that has to stay is a reason to wait
            remaining = [se for se in remaining if se not in candidates]
        if candidates and (keep := self._unmet(remaining)):
            raise Obstacle(_why_kept(keep))

        to_free, elements = [], self._context.elements
        for se in candidates:
            rest = [other for other in remaining if other != se]
            if not (self._unmet(rest) or unmet(subject.needs, rest, elements)):
                to_free.append(se)
                remaining = rest
        kept, rest_waits = self._why_others_stay(subject, [se for se in candidates if se not in to_free], remaining)
        rest_waits = rest_waits or next(iter(not_yet.values()), None)
        if rest_waits and not to_free:
            raise rest_waits
        for se in to_free:
            self._require_free_to_go(at, se)
        needs = [need for need in subject.needs if not {*to_free}.isdisjoint(need.concerns)]
        relies_on = self._relied_on(at.file, remaining, goal_copies, needs) if to_free else []
        for se in at.unseen.keys() & {*to_free, *relies_on}:
            raise at.unseen[se]
        if to_free:
            self._wait_for_tape(at.file, to_free, relies_on, goal_copies)
        return Removal(to_free, relies_on, rest_waits, None if to_free else kept)

    def _not_yet(self, file: File, goal_copies: Sequence[str]) -> dict[str, Obstacle]:
        """Return the copies, made or about to be, that are freed only once a goal has lapsed."""
        return {
            se: Obstacle(Why.LIFETIME(se=se, seconds=goal.for_.total_seconds()), file.created + goal.for_)
            for goal in self._lapsing
            if goal.for_ and not goal.has_lapsed(file, self._context.now)
            for se in self._free.from_
            if se in goal.to and (se in file.good or se in goal_copies)
        }

    def _why_others_stay(
        self, subject: Subject, ses: Sequence[str], remaining: Sequence[str]
    ) -> tuple[Reason | None, Obstacle | None]:
        """Return why `keep` holds a copy at `ses` for good, and why one that it could spare waits for a policy."""
        kept = waits = None
        for se in ses:
            if keep := self._unmet(rest := [other for other in remaining if other != se]):
                kept = _why_kept(keep)
            elif short := unmet(subject.needs, rest, self._context.elements):
                waits = Obstacle(Why.POLICY_NEEDS(name=short[0].policy, se=se))
        return kept, waits

    def _require_free_to_go(self, at: Whereabouts, se: str) -> None:
        if se in at.bad and not at.file.replicas[se].is_rejected:  # only a person may give it up
            raise refuse_bad_copy(at.file, se)
        if (at.file.lfn, se) in self._being_written:
            raise Obstacle(Why.BEING_WRITTEN(se=se))
        if request := self._holds.get((at.file.lfn, se)):
            raise Obstacle(Why.HELD(se=se, request=request))
        if obstacle := closed(self._context, se, "remove"):
            raise obstacle

    def _wait_for_tape(
        self, file: File, to_free: Sequence[str], relies_on: Sequence[str], goal_copies: Sequence[str]
    ) -> None:
        for se in (*relies_on, *goal_copies):
            if awaits_migration(file, se, self._context.elements):
                raise Obstacle(Why.MIGRATING(se=se))
        offline = {se for se in (*to_free, *relies_on) if needs_recall(file, se, self._context.elements)}
        for se in self._unproven(file, to_free, relies_on) if offline else ():
            if se in offline:
                raise closed(self._context, se, "read") or Obstacle(Why.RECALLING(se=se))

    def _unproven(self, file: File, to_free: Sequence[str], relies_on: Sequence[str]) -> list[str]:
        """Return the offline copies that will have to be read, once all others have been made or read."""
        context = self._context
        if not context.backend_checks_before_removing:
            return []
        going = [se for se in to_free if not file.replicas[se].is_rejected]
        for se in (*going, *relies_on):
            if se not in file.good or not file.replicas[se].is_offline:
                fresh = Replica(evidence=Evidence.VERIFIED, checked=context.now)
                file = file.with_replica(se, fresh)._replace(unconfirmed=Checksums())
        return trust.unproven(file, going, relies_on, context.elements, context.now)

    def _candidates(self, subject: Subject) -> list[str]:
        file = subject.at.file
        there = [
            se for se in self._free.from_ if se in file.replicas and file.replicas[se].state is not ReplicaState.LOST
        ]
        if RELEASED_REQUEST not in subject.inputs[0].descriptor:
            return there
        # A copy that is still held is left to the last holder's release.
        return [se for se in there if (file.lfn, se) in self._temporary and (file.lfn, se) not in self._holds]

    def _unmet(self, ses: Collection[str]) -> Keep | None:
        return next((keep for keep in self._keeps if keep.met_by(ses, self._context.elements) < keep.copies), None)

    def _relied_on(
        self, file: File, remaining: Sequence[str], goal_copies: Sequence[str], needs: Sequence[Need]
    ) -> list[str]:
        """Return the goals' copies and as few others as `keep` and the policies need, so that few outages matter."""
        elements, bans = self._context.elements, self._context.bans
        relies_on = [se for se in goal_copies if se not in bans]
        relies_on += [se for se in remaining if se not in relies_on and any(se in need.beside for need in needs)]
        others = sorted(
            remaining,
            key=lambda se: (
                bool(self._context.closed(se)),
                awaits_migration(file, se, elements),
                (file.lfn, se) in self._temporary,
                not elements[se].url,
                se,
            ),
        )
        wanted: Sequence[Keep | Need] = (*needs, *self._keeps)
        for keep, se in product(wanted, others):
            if se not in relies_on and keep.met_by(relies_on, elements) < min(
                keep.met_by([*relies_on, se], elements), keep.copies
            ):
                relies_on.append(se)
        for se in relies_on:
            if ban := bans.get(se):
                raise Obstacle(Why.RELIES_ON_BANNED(se=se), ban.until)
            if obstacle := closed(self._context, se):
                raise obstacle
        return sorted(relies_on)


def _why_kept(keep: Keep) -> Reason:
    why = Why.KEEP_SITES if keep.distinct else Why.KEEP_IN if keep.in_ else Why.KEEP
    return why(copies=keep.copies, ses=keep.in_ or ())


class Watermarks:
    """Every input first waits for its turn, so a batch has the oldest copies in order, however many there are."""

    def __init__(self, se: str, above: float, down_to: float, batch: Batch) -> None:
        self._se, self._above, self._down_to, self._batch = se, above, down_to, batch
        self._key = f"freeing:{se}"
        self._was_freeing = bool(batch.context.recall([self._key]).get(self._key))
        self._is_in_order = batch.planning or all(input_.has_turn for input_ in batch.inputs)
        self._freed, self._is_measured = 0, False

    @classmethod
    def of(cls, free: Free, batch: Batch) -> "Watermarks | None":
        return (
            None if free.above is None or free.down_to is None else cls(free.from_[0], free.above, free.down_to, batch)
        )

    def troubles(self) -> Iterator[Reason | Remember]:
        """Yield a reason if the element is still too full. One that cannot be measured is reported where it is used."""
        with suppress(Obstacle):
            if self._excess > 0:
                yield Why.ABOVE_MARK(se=self._se, mark=self._down_to, excess=self._excess)
        yield from self.memories

    @property
    def memories(self) -> list[Remember]:
        """Remember whether the lower mark is still to be reached."""
        is_freeing = self._excess > self._freed if self._is_measured else self._was_freeing
        return [Remember(self._key, is_freeing)] if is_freeing != self._was_freeing else []

    def check(self, subject: Subject) -> None:
        """Raise an Obstacle unless the file's copy is to go now."""
        if not self._is_in_order or self._freed >= self._excess:
            file = subject.at.file
            reason = Why.BELOW_MARK(se=self._se, above=self._above)
            raise Obstacle(reason, turn=file.replicas[self._se].arrived or file.created)

    def spend(self, size: int) -> None:
        self._freed += size

    @cached_property
    def _excess(self) -> float:
        """The bytes to free, besides those that are on their way out already."""
        try:
            space = self._batch.space(self._se)
        except StorageError as error:
            raise obstacle_of(error) from None
        if space.total is None or space.free is None:
            raise Obstacle(Why.NO_TOTAL(se=self._se))
        self._is_measured, used = True, space.total - space.free - space.leaving
        is_freeing = self._was_freeing or used >= space.total * self._above / 100
        return used - space.total * self._down_to / 100 if is_freeing else 0
