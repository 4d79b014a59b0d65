"""One batch: compare the goals with where each file is, and ask only for the difference."""

import posixpath
from collections.abc import Hashable, Iterator, Mapping, Sequence

from parcelflow.model.packer import Batch, Delay, Hold, Pause, Proposal
from parcelflow.model.records import RESERVED_KEYS, STAGED_BY, STAGING_REQUEST, Amount, Input, Reason, canonical
from parcelflow.packers.obstacles import Obstacle, refuse
from parcelflow.packers.place.budget import Budget
from parcelflow.packers.place.choice import Chooser, Subject
from parcelflow.packers.place.gates import Gates
from parcelflow.packers.place.parcels import Item, Work, cut, parcel_of
from parcelflow.packers.place.removal import Remover
from parcelflow.packers.place.routes import Router
from parcelflow.packers.place.settings import Rules
from parcelflow.packers.place.survey import Survey

DIRECTORY = "directory"

Groups = dict[str | None, dict[str, list[Input]]]
"""Inputs by group and LFN. Masks of one file stay together, in the group of the first."""


def pack(rules: Rules, batch: Batch) -> Iterator[Proposal]:
    gates, groups = Gates(rules.wait_for, batch), Groups()
    group_of: dict[str, str | None] = {}
    for input_ in batch.inputs:
        try:
            gates.check(input_)
            group = group_of.setdefault(input_.lfn, _group(rules, input_))
        except Obstacle as obstacle:
            yield obstacle.decide([input_])
        else:
            groups.setdefault(group, {}).setdefault(input_.lfn, []).append(input_)
    if groups:
        yield from _Packing(rules, batch, groups).run()


def _group(rules: Rules, input_: Input) -> str | None:
    if rules.group_by is None:
        return None
    if rules.group_by in input_.descriptor:
        value = input_.descriptor[rules.group_by]
        return value if isinstance(value, str) else canonical(value)
    if rules.group_by == DIRECTORY:
        return posixpath.dirname(input_.lfn)
    raise refuse(f"its descriptor has no {rules.group_by!r} to group by", "correct group_by or the feeder")


class _Packing:
    def __init__(self, rules: Rules, batch: Batch, groups: Groups) -> None:
        context, lfns = batch.context, [lfn for files in groups.values() for lfn in files]
        self._rules, self._batch, self._context, self._groups = rules, batch, context, groups
        self._survey = Survey(batch, rules.freed)
        self._budget = Budget(rules.limits, batch)
        self._chooser = Chooser(rules, batch, self._budget, [group for group in groups if group is not None])
        self._router = Router(context)
        self._temporary = context.temporary(lfns)
        self._remover = rules.free and Remover(rules.free, context, lfns, self._temporary)
        self._special = {lfn for lfn, _ in (*self._temporary, *(self._remover.holds if self._remover else ()))}
        # Whether a file's destinations follow from its group and its replicas alone.
        self._habitual = context.backend_checks_before_removing and all(
            not (goal.replace or goal.rule.overflow) and (rules.group_by or goal.wanted(rules.freed) == len(goal.to))
            for goal in rules.copy_
        )
        self._precedents: dict[Hashable, Work] = {}
        staging = any(STAGING_REQUEST in input_.descriptor for input_ in batch.inputs)
        self._wanted = {r.name for r in context.staging_requests() if r.holds(context.now)} if staging else set()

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
            yield (short and self._held_back(members)) or parcel_of(members)
        yield from self._survey.sightings
        yield from self._chooser.memories
        # Not before what is within the limit has gone: a paused transformation dispatches nothing.
        if self._budget.removal_cap_reached and not self._batch.in_flight and all(i.work.is_empty for i in items):
            yield Pause("limits.remove_at_most is reached; if more should go, raise it and resume")

    def _consider(self, inputs: Sequence[Input], group: str | None, amount: Amount) -> Item | Proposal:
        for input_ in inputs:
            self._budget.promise(input_.reason.ses, -1, -input_.size)
        likeness = self._likeness(inputs, group)
        if (work := self._precedents.get(likeness)) and (item := self._as_before(inputs, group, work)):
            return item
        met: dict[str, list[str]] = {}
        present: Sequence[str] = ()
        try:
            subject = Subject(inputs, group, amount, self._survey.whereabouts(inputs[0].lfn))
            present = subject.at.good
            requests = {i.id: i.descriptor[STAGING_REQUEST] for i in inputs if STAGING_REQUEST in i.descriptor}
            if requests and self._wanted.isdisjoint(requests.values()):
                return Item(inputs, subject.at.file, group, Work())  # released before it was staged
            if not (present or subject.at.mended):
                raise _no_copy(subject)
            for goal in self._rules.copy_:
                met[goal.key] = self._chooser.choose(goal, subject, met)
            item = self._item(subject, met, requests)
            if likeness:
                self._precedents[likeness] = item.work
            return item
        except Obstacle as obstacle:
            bound_for = sorted({se for ses in met.values() for se in ses if se not in present})
            if not obstacle.lasting:
                self._budget.promise(bound_for, len(inputs), sum(input_.size for input_ in inputs))
            return obstacle.decide(inputs, bound_for)

    def _likeness(self, inputs: Sequence[Input], group: str | None) -> Hashable:
        """Equal for files that must get the same work, room permitting. None if it has to be thought about."""
        file, first = self._batch.files.get(inputs[0].lfn), inputs[0]
        if (
            not (file and self._habitual and len(inputs) == 1)
            or file.lfn in self._special
            or self._survey.has_seen(file.lfn)
        ):
            return None
        return (
            (group, *file.replicas)
            if first.descriptor.keys().isdisjoint(RESERVED_KEYS) and len(file.good) == len(file.replicas)
            else None
        )

    def _as_before(self, inputs: Sequence[Input], group: str | None, work: Work) -> Item | None:
        file = self._batch.files[inputs[0].lfn]
        if not self._budget.surely_allows(file.lfn, file.size, work.targets, len(work.victims)):
            return None
        self._budget.spend(file.size, work.targets, len(work.victims))
        return Item(inputs, file, group, work)

    def _item(self, subject: Subject, met: Mapping[str, list[str]], requests: Mapping[bytes, str]) -> Item:
        file, inputs = subject.at.file, subject.inputs
        goal_copies = list(dict.fromkeys(se for ses in met.values() for se in ses))
        steps = self._router.route(subject, self._rules.copy_, met)
        victims, relied = self._remover.decide(subject, goal_copies) if self._remover else ([], [])
        targets = tuple(se for _, some in steps for se in some)
        work = Work(steps, tuple(victims), tuple(relied), bool(requests and steps), targets)
        self._budget.check(file.lfn, file.size, work.targets, len(victims))
        self._survey.require_clear(subject.at, work.targets)
        self._budget.spend(file.size, work.targets, len(victims))

        holds = [Hold(i, se, requests[i.id]) for i in inputs if i.id in requests for se in goal_copies]
        for_good = not requests and STAGED_BY not in inputs[0].descriptor
        keeps = [(file.lfn, se) for se in {*goal_copies, *relied} if for_good and (file.lfn, se) in self._temporary]
        return Item(inputs, file, subject.group, work, holds, keeps)

    def _held_back(self, members: Sequence[Item]) -> Delay | None:
        batch, inputs = self._batch, [input_ for item in members for input_ in item.inputs]
        until = min(input_.fed for input_ in inputs) + self._rules.parcel.max_wait
        no_use = batch.flush or not batch.feeder_on or self._budget.paced or any(input_.errors for input_ in inputs)
        if no_use or not self._rules.parcel.max_wait or until <= self._context.now:
            return None
        remedy = "more files, the end of parcel.max_wait, or `parcelflow flush`"
        return Delay(
            inputs, Reason("its parcel is not full yet", "", remedy, tuple(sorted(members[0].work.targets))), until
        )


def _no_copy(subject: Subject) -> Obstacle:
    at = subject.at
    for se in sorted(at.bad):
        remedy = f"restore it; or, if it was never copied and is right as it is, `parcelflow scan {se}`"
        return refuse(f"the file at {se} is corrupt or was rewritten", remedy, "there is no other copy", se)
    for se in at.file.replicas:
        if se not in at.file.good:
            return refuse(f"the file is missing from {se}", "restore it", "there is no other copy", se)
    return refuse("the file has no copy at any storage element of the installation", "restore it, or declare its SE")
