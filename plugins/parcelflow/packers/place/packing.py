"""One batch: compare the goals with where each file is, and ask only for the difference."""

from collections.abc import Collection, Hashable, Iterator, Sequence

from parcelflow.packers.obstacles import Obstacle, closed, readable, refuse, refuse_bad_copy
from parcelflow.packers.place.budget import Budget
from parcelflow.packers.place.bundling import BundleWaits
from parcelflow.packers.place.choice import Chooser, Subject, group_of
from parcelflow.packers.place.gates import Gates
from parcelflow.packers.place.parcels import Item, Work, cut, parcel_of
from parcelflow.packers.place.removal import Removal, Remover, Watermarks
from parcelflow.packers.place.routes import Router
from parcelflow.packers.place.settings import Rules
from parcelflow.packers.place.survey import Survey
from parcelflow.plugin import Amount, Batch, DataParcel, Delay, Hold, Input, Need, Pause, Proposal, ReplicaState
from parcelflow.plugin.helpers import (
    MAX_PARCEL_FILES,
    RELEASED_REQUEST,
    RESERVED_KEYS,
    ROUND,
    STAGED_BY,
    STAGING_REQUEST,
    Evidence,
    Why,
    at_stake,
    batched,
    is_from_maintenance,
    is_version,
    needs_recall,
    trust,
)

Groups = dict[str | None, dict[str, list[Input]]]
"""Inputs by group and LFN. Inputs with the same LFN stay together, in the group of the first."""


def pack(rules: Rules, batch: Batch) -> Iterator[Proposal]:
    gates, groups = Gates(rules.wait_for, batch), Groups()
    group_by_lfn: dict[str, str | None] = {}
    staging, needless = any(STAGING_REQUEST in input_.descriptor for input_ in batch.inputs), []
    wanted = {r.name for r in batch.context.staging_requests() if r.holds(batch.context.now)} if staging else set()
    for input_ in batch.inputs:
        if _has_nothing_to_do(input_, batch, wanted):
            needless.append(input_)
            continue
        try:
            gates.check(input_)
            group = group_by_lfn.setdefault(input_.lfn, group_of(rules, input_))
        except Obstacle as obstacle:
            yield obstacle.decide([input_])
        else:
            groups.setdefault(group, {}).setdefault(input_.lfn, []).append(input_)
    yield from map(DataParcel, batched(needless, MAX_PARCEL_FILES))
    if groups:
        yield from _Packing(rules, batch, groups).run()


def _has_nothing_to_do(input_: Input, batch: Batch, live_requests: Collection[str]) -> bool:
    """Say whether there is nothing to do: the request is over, or the file to check or release no longer exists."""
    descriptor = input_.descriptor
    if STAGING_REQUEST in descriptor:
        return descriptor[STAGING_REQUEST] not in live_requests
    may_be_gone = ROUND in descriptor or RELEASED_REQUEST in descriptor or is_version(input_.lfn)
    return may_be_gone and input_.lfn not in batch.files


class _Packing:
    def __init__(self, rules: Rules, batch: Batch, groups: Groups) -> None:
        context, lfns = batch.context, [lfn for files in groups.values() for lfn in files]
        self._rules, self._batch, self._context, self._groups = rules, batch, context, groups
        self._survey = Survey(batch, rules.freed, rules.destinations)
        self._budget = Budget(rules.limits, batch)
        self._chooser = Chooser(rules, batch, self._budget, [group for group in groups if group is not None])
        self._router, self._bundles = Router(context), BundleWaits(batch, rules.destinations, groups)
        self._temporary = context.temporary(lfns)
        self._remover = rules.free and Remover(rules.free, rules.copy_, batch, lfns, self._temporary)
        self._marks = rules.free and Watermarks.of(rules.free, batch)
        self._special = {lfn for lfn, _ in (*self._temporary, *(self._remover.in_use if self._remover else ()))}
        # Files of one group that have the same copies usually need the same work, so it is worked out once. Without
        # this, bookkeeping takes 1.7 times as long. It is done only where a file's destinations follow from its group
        # and copies alone, and where the backend looks at the copies again before it removes one.
        self._may_reuse = (
            context.backend_checks_before_removing
            and not self._marks
            and all(
                not (goal.replace or goal.rule.overflow or goal.for_)
                and (rules.group_by or goal.wanted(rules.freed) == len(goal.to))
                for goal in rules.copy_
            )
        )
        self._asks_tape = any(element.asks_tape for element in context.elements.values())
        self._cached_work: dict[Hashable, Work] = {}

    def run(self) -> Iterator[Proposal]:
        self._survey.look([i for files in self._groups.values() for inputs in files.values() for i in inputs])
        items = []
        for group, files in self._groups.items():
            whole = Amount(len(files), sum(inputs[0].size for inputs in files.values()))
            for inputs in files.values():
                decision = self._consider(inputs, group, Amount(1, inputs[0].size) if group is None else whole)
                if isinstance(decision, Item):
                    items.append(decision)
                else:
                    yield decision
        for members, short in cut(items, self._rules.parcel):
            yield (short and self._held_back(members)) or parcel_of(members, self._context.elements)
        yield from self._survey.sightings
        yield from (*self._chooser.memories, *self._bundles.memories)
        yield from self._marks.memories if self._marks else ()
        # Not before what is within the limit has gone: a paused transformation dispatches nothing.
        if self._budget.removal_cap_reached and not self._batch.in_flight and all(i.work.is_empty for i in items):
            yield Pause(Why.REMOVAL_LIMIT())

    def _consider(self, inputs: Sequence[Input], group: str | None, amount: Amount) -> Item | Proposal:
        for input_ in inputs:
            self._budget.promise(input_.reason.ses, -1, -input_.size)
        cache_key = self._cache_key(inputs, group)
        if (work := self._cached_work.get(cache_key)) and (item := self._as_before(inputs, group, work)):
            return item
        met: dict[str, list[str]] = {}
        present: Sequence[str] = ()
        try:
            at = self._survey.whereabouts(inputs[0].lfn)
            if ROUND in inputs[0].descriptor:
                self._budget.damaged[at.file.lfn] = at.file.replicas.keys() - at.good
            needs = at_stake(self._needs(at.file.lfn), at.good, self._rules.freed, self._context.elements)
            subject = Subject(inputs, group, amount, at, needs)
            present = subject.at.good
            if suspects := self._suspects(subject):
                return Item(inputs, subject.at.file, group, Work(to_compare=tuple(suspects), partial=True))
            _require_source(subject)
            item = self._item(subject, met)
            if cache_key and not (item.work.partial or item.work.to_compare):
                self._cached_work[cache_key] = item.work
            return item
        except Obstacle as obstacle:
            bound_for = sorted({se for ses in met.values() for se in ses if se not in present})
            if not obstacle.lasting:
                self._budget.promise(bound_for, len(inputs), sum(input_.size for input_ in inputs))
            if obstacle.reason.code == Why.IN_FLIGHT.name and len(present) == 1 and is_from_maintenance(inputs[0]):
                return Delay(inputs, Why.LAST_COPY_FIRST().at(*bound_for))  # that lane keeps it ahead of the others
            return obstacle.decide(inputs, bound_for)

    def _cache_key(self, inputs: Sequence[Input], group: str | None) -> Hashable:
        """Return a key that is equal for files that must get the same work, room permitting. None if it is special."""
        file, first = self._batch.files.get(inputs[0].lfn), inputs[0]
        if (
            not (file and self._may_reuse and len(inputs) == 1)
            or file.lfn in self._special
            or self._survey.has_seen(file.lfn)
        ):
            return None
        if not first.descriptor.keys().isdisjoint(RESERVED_KEYS) or len(file.good) < len(file.replicas):
            return None
        if file.unconfirmed or not self._rules.destinations.isdisjoint(file.replicas):
            return None
        if file.first_created or self._bundles.holding_back(file, inputs, group):
            return None
        if not self._asks_tape:
            return group, self._needs(file.lfn), *file.replicas
        places = ((se, replica.place, replica.evidence) for se, replica in file.replicas.items())
        return None if first.errors else (group, self._needs(file.lfn), file.size > 0, *places)

    def _as_before(self, inputs: Sequence[Input], group: str | None, work: Work) -> Item | None:
        file = self._batch.files[inputs[0].lfn]
        if not self._budget.surely_allows(file.lfn, file.size, work.targets, len(work.to_free)):
            return None
        self._budget.spend(file.size, work.targets, len(work.to_free))
        return Item(inputs, file, group, work)

    def _item(self, subject: Subject, met: dict[str, list[str]]) -> Item:
        """Plan all the file's work or, if something is in the way, the copies that can be made now. Fills in `met`."""
        file, inputs = subject.at.file, subject.inputs
        requests = {i.id: i.descriptor[STAGING_REQUEST] for i in inputs if STAGING_REQUEST in i.descriptor}
        possible, obstacles = self._destinations(subject, met)
        goal_copies = list(dict.fromkeys(se for ses in possible.values() for se in ses))
        hops = self._router.route(subject, [goal for goal in self._rules.copy_ if goal.key in possible], possible)
        removal, to_compare = Removal(), self._uncompared(subject, goal_copies)
        if self._remover and not obstacles:
            try:
                removal = self._removal(self._remover, subject, goal_copies)
            except Obstacle as obstacle:
                if obstacle.lasting:
                    raise
                obstacles.append(obstacle)
        if obstacles and not (hops or any(not trust.meets_goal(file, se) for se in to_compare)):
            raise obstacles[0]
        targets = tuple(se for _, some in hops for se in some)
        to_free, relies_on, is_partial = (
            (*removal.to_free,),
            (*removal.relies_on,),
            bool(obstacles or removal.rest_waits),
        )
        work = Work(hops, to_free, relies_on, bool(requests and hops), targets, is_partial, to_compare, removal.kept)
        self._budget.check(file.lfn, file.size, work.targets, len(to_free))
        self._survey.require_clear(subject.at, work.targets)
        self._budget.spend(file.size, work.targets, len(to_free))
        if self._marks and to_free:
            self._marks.spend(file.size)
        holds = [Hold(i, se, requests[i.id]) for i in inputs if i.id in requests for se in goal_copies]
        for_good = not requests and STAGED_BY not in inputs[0].descriptor
        keeps = [(file.lfn, se) for se in {*goal_copies, *relies_on} if for_good and (file.lfn, se) in self._temporary]
        return Item(inputs, file, subject.group, work, holds, keeps)

    def _suspects(self, subject: Subject) -> Sequence[str]:
        """Return the bad copies to read again first: those that were touched, or else the last hope of the file."""
        at = subject.at
        if at.touched or at.good or not self._context.backend_checks_before_removing:
            return list(at.touched)
        unreadable = [se for se in at.bad if at.file.replicas[se].state is ReplicaState.UNREADABLE]
        return readable(self._context, at.file, unreadable, subject.inputs) if unreadable and not at.unseen else []

    def _uncompared(self, subject: Subject, goal_copies: Sequence[str]) -> tuple[str, ...]:
        """Return the copies that the backend has to look at or read, before those that exist meet their goals."""
        file, context = subject.at.file, self._context
        if not (there := [se for se in goal_copies if se in subject.at.good]):
            return ()
        for se in there if context.backend_checks_before_removing else ():
            if file.replicas[se].evidence is Evidence.REWRITTEN and needs_recall(file, se, context.elements):
                raise closed(context, se, "read") or Obstacle(Why.RECALLING(se=se))
        readable_ones = (se for se in trust.uncompared(file, there) if self._survey.can_compare(file, se))
        ses = [se for se in readable_ones if se in there or not context.closed(se)]
        fed = max(input_.fed for input_ in subject.inputs)
        out_of_reach = (se for se in there if context.elements[se].queue and context.elements[se].url)
        ses += [se for se in out_of_reach if se not in ses and trust.needs_look(file.replicas[se], fed, context.now)]
        for obstacle in filter(None, (closed(context, se) for se in ses)):
            raise obstacle
        return tuple(ses)

    def _removal(self, remover: Remover, subject: Subject, goal_copies: Sequence[str]) -> Removal:
        removal = remover.decide(subject, goal_copies)
        if self._marks and removal.to_free:
            self._marks.check(subject)
        return removal

    def _needs(self, lfn: str) -> tuple[Need, ...]:
        return tuple(self._batch.needs(lfn)) if self._rules.free else ()

    def _destinations(self, subject: Subject, met: dict[str, list[str]]) -> tuple[dict[str, list[str]], list[Obstacle]]:
        """Return each goal's destinations that have the file or can get it now, and what holds back the others."""
        at, possible, obstacles = subject.at, dict[str, list[str]](), list[Obstacle]()
        held_back: set[str] = set()
        for goal in self._rules.goals_for(at.file, self._context.now):
            if held_back.intersection((*(goal.from_ or ()), *(goal.rule.same_site_as or ()))):
                held_back.add(goal.key)
                continue
            earlier = len(obstacles)
            try:
                met[goal.key], shortfall = self._chooser.choose(goal, subject, met)
            except Obstacle as obstacle:
                met[goal.key], shortfall = [], obstacle
            in_the_way = {
                se: at.unseen.get(se) if se in at.good else self._in_the_way(se, subject) for se in met[goal.key]
            }
            obstacles += filter(None, (shortfall, *in_the_way.values()))
            possible[goal.key] = [se for se, blocked in in_the_way.items() if not blocked]
            if len(obstacles) > earlier:
                held_back.update(
                    [goal.key, *(se for se, blocked in in_the_way.items() if blocked and se not in at.good)]
                )
        return possible, obstacles

    def _in_the_way(self, se: str, subject: Subject) -> Obstacle | None:
        file = subject.at.file
        if reason := self._batch.blocked.get((file.lfn, se)):
            return Obstacle(reason)
        shut = self._budget.shut(se, file.lfn, file.size)
        return shut or self._bundles.obstacle(se, file, subject.inputs, subject.group)

    def _held_back(self, members: Sequence[Item]) -> Delay | None:
        batch, inputs = self._batch, [input_ for item in members for input_ in item.inputs]
        until = min(input_.fed for input_ in inputs) + self._rules.parcel.max_wait
        no_use = batch.flush or not batch.feeder_on or self._budget.paced or any(input_.errors for input_ in inputs)
        if no_use or not self._rules.parcel.max_wait or until <= self._context.now:
            return None
        return Delay(inputs, Why.SHORT_PARCEL().at(*sorted(members[0].work.targets)), until)


def _require_source(subject: Subject) -> None:
    at = subject.at
    if not at.good:
        raise next(iter(at.unseen.values()), None) or _no_copy(subject)


def _no_copy(subject: Subject) -> Obstacle:
    at = subject.at
    for se in sorted(at.bad):
        return refuse_bad_copy(at.file, se)
    if missing := sorted(se for se, replica in at.file.replicas.items() if not replica.is_present):
        return refuse(Why.NO_COPY_LEFT(ses=missing), *missing)
    return refuse(Why.NO_COPY())
