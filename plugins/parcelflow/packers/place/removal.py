"""Which copies of one file to free, and which copies that relies on."""

from collections.abc import Collection, Sequence
from itertools import product

from parcelflow.packers.obstacles import Obstacle, closed, refuse
from parcelflow.packers.place.choice import Subject
from parcelflow.packers.place.settings import Free, Keep
from parcelflow.plugin import Context, File, ReplicaState
from parcelflow.plugin.helpers import RELEASED_REQUEST, Why, awaits_migration

_ANY_ONE = Keep.model_construct()


class Remover:
    def __init__(self, free: Free, context: Context, lfns: Collection[str], temporary: set[tuple[str, str]]) -> None:
        self._free, self._context, self._temporary = free, context, temporary
        self._keeps = (*free.keep, _ANY_ONE)
        self.holds = context.holds(lfns)

    def decide(self, subject: Subject, goal_copies: Sequence[str]) -> tuple[list[str], list[str]]:
        """Return the SEs to free, and those whose copies the removal relies on.

        Raises an Obstacle if it is not safe.
        """
        at, lfn = subject.at, subject.at.file.lfn
        candidates = self._candidates(subject)
        remaining = list(dict.fromkeys([*goal_copies, *at.good]))
        if len(self._free.from_) == 1:  # with no alternative, a copy that has to stay is a reason to wait
            remaining = [se for se in remaining if se not in candidates]
        if candidates and (unmet := self._unmet(remaining)):
            why = Why.KEEP_SITES if unmet.distinct else Why.KEEP_IN if unmet.in_ else Why.KEEP
            raise Obstacle(why(copies=unmet.copies, ses=unmet.in_ or ()))

        to_free = []
        for se in candidates:
            if not self._unmet(rest := [other for other in remaining if other != se]):
                to_free.append(se)
                remaining = rest
        for se in to_free:
            if se in at.bad and not at.file.replicas[se].is_rejected:  # it may be a new version of the file
                raise refuse(Why.CHANGED(se=se), se)
            if request := self.holds.get((lfn, se)):
                raise Obstacle(Why.HELD(se=se, request=request))
            if obstacle := closed(self._context, se, "remove"):
                raise obstacle
        relies_on = self._relied_on(at.file, remaining, goal_copies) if to_free else []
        for se in at.unseen.keys() & {*to_free, *relies_on}:
            raise at.unseen[se]
        for se in (*relies_on, *goal_copies) if to_free else ():
            if awaits_migration(at.file, se, self._context.elements):
                raise Obstacle(Why.MIGRATING(se=se))
        return to_free, relies_on

    def _candidates(self, subject: Subject) -> list[str]:
        file = subject.at.file
        there = [
            se for se in self._free.from_ if se in file.replicas and file.replicas[se].state is not ReplicaState.LOST
        ]
        if RELEASED_REQUEST not in subject.inputs[0].descriptor:
            return there
        # A copy that is still held is left to the last holder's release.
        return [se for se in there if (file.lfn, se) in self._temporary and (file.lfn, se) not in self.holds]

    def _unmet(self, ses: Collection[str]) -> Keep | None:
        return next((keep for keep in self._keeps if keep.count(ses, self._context.elements) < keep.copies), None)

    def _relied_on(self, file: File, remaining: Sequence[str], goal_copies: Sequence[str]) -> list[str]:
        """Return the goals' copies and as few others as `keep` needs, so that an outage elsewhere holds nothing up."""
        elements, bans = self._context.elements, self._context.bans
        relies_on = [se for se in goal_copies if se not in bans]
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
        for keep, se in product(self._keeps, others):
            if se not in relies_on and keep.count(relies_on, elements) < min(
                keep.count([*relies_on, se], elements), keep.copies
            ):
                relies_on.append(se)
        for se in relies_on:
            if ban := bans.get(se):
                raise Obstacle(Why.RELIES_ON_BANNED(se=se), ban.until)
            if obstacle := closed(self._context, se):
                raise obstacle
        return sorted(relies_on)
