"""Choosing each goal's destinations for one file. The same facts always give the same choice."""

import posixpath
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from parcelflow.packers.obstacles import Obstacle, refuse
from parcelflow.packers.place.budget import Budget
from parcelflow.packers.place.settings import Goal, Rules
from parcelflow.packers.place.survey import Whereabouts
from parcelflow.plugin import Amount, Batch, Element, Input, Need, Remember, Replica, ReplicaState
from parcelflow.plugin.helpers import ROUND, Json, Why, at_sites_of, canonical, distinct_ones, unmet

DIRECTORY = "directory"


class Subject(NamedTuple):
    """One file, with all its inputs of this batch."""

    inputs: Sequence[Input]
    group: str | None
    group_amount: Amount  # in this batch
    at: Whereabouts
    needs: Sequence[Need] = ()  # of other policies, as far as this transformation's removals bear on them


class Choice(NamedTuple):
    ses: list[str]  # where the copies that meet a goal are, or will be
    shortfall: Obstacle | None = None  # why those are too few


RECHOSEN = "rechosen"
"""The key under which it remembers when a group last got other destinations."""


def group_key(goal: str, group: str) -> str:
    """Return the key under which a group's destinations, and when they were chosen, are remembered."""
    return f"group:{goal}:{group}"


def replace_key(goal: Goal, lfn: str) -> str:
    """Return the key that remembers how many copies the file is to have, so that a retry makes no further one."""
    return f"replace:{goal.key}:{lfn}"


def group_of(rules: Rules, input_: Input) -> str | None:
    """Return the file's group. Raises an Obstacle if its descriptor lacks the key."""
    if rules.group_by is None:
        return None
    if rules.group_by in input_.descriptor:
        value = input_.descriptor[rules.group_by]
        return value if isinstance(value, str) else canonical(value)
    if rules.group_by == DIRECTORY:
        return posixpath.dirname(input_.lfn)
    raise refuse(Why.NO_GROUP(key=rules.group_by))


def following(chosen: Collection[str], pool: Sequence[str], elements: Mapping[str, Element]) -> list[str]:
    """Return those of `pool` that another transformation has chosen, or else those at the same sites."""
    return [se for se in pool if se in chosen] or at_sites_of(chosen, pool, elements)


class Chooser:
    def __init__(self, rules: Rules, batch: Batch, budget: Budget, groups: Collection[str]) -> None:
        context, goals = batch.context, rules.copy_
        keys = [group_key(goal.key, group) for goal in goals for group in groups]
        keys += [replace_key(goal, lfn) for goal in goals if goal.replace for lfn in batch.files]
        self._rules, self._context, self._budget = rules, context, budget
        self._changed: dict[str, Json] = {}
        self._leaders = {g.key: context.other(g.rule.followed[0]) for g in goals if g.rule.follow}
        self._state = context.recall(keys)
        self._followed = {
            goal.key: context.recall([group_key(goal.rule.followed[1], g) for g in groups], goal.rule.followed[0])
            for goal in goals
            if goal.rule.follow
        }
        self._added_since = {goal.key: context.added_since(goal.rule.since) for goal in goals if goal.rule.since}
        self._replaced = {goal.key: context.replaced(goal.rule.since) for goal in goals if goal.rule.share}

    @property
    def memories(self) -> list[Remember]:
        return [Remember(key, value) for key, value in self._changed.items()]

    def choose(self, goal: Goal, subject: Subject, met: Mapping[str, Sequence[str]]) -> Choice:
        """Choose the file's destinations for one goal. `met` has those of the earlier goals."""
        pool = self._narrowed(goal, subject, met)
        spare = [se for se in goal.rule.overflow or () if se not in (*pool, *self._rules.freed, *(goal.replace or ()))]
        counted = {*subject.at.good, *(se for ses in met.values() for se in ses)}
        have = self._distinct(goal, [se for se in (*pool, *spare) if se in counted])
        possible = self._distinct(goal, [*pool, *(se for se in have if se in spare)])
        wanted = self._wanted(goal, subject, len(have), len(possible))
        if wanted > len(self._distinct(goal, [*pool, *spare])):
            raise refuse(Why.NONE_AT_SITE(goal=goal.key))

        stored = self._state.get(group_key(goal.key, subject.group)) if subject.group is not None else None
        chosen_at = datetime.fromisoformat(stored["at"]) if stored else subject.inputs[0].fed
        reassigned = {se for se, time in self._context.reassigned.items() if time > chosen_at}
        chosen_before = [se for se in (stored["ses"] if stored else ()) if se in pool and se not in reassigned]
        others = [se for se in pool if self._adds_a_copy(goal, have, se)]
        spare = [se for se in spare if self._adds_a_copy(goal, have, se)]
        others, count = self._heeding_policies(goal, subject, counted, others, wanted - len(have))
        new, shortfall = self._fill(goal, subject, count, others, spare, chosen_before, reassigned)

        if subject.group is not None:
            remembered = list(dict.fromkeys([*chosen_before, *(se for se in [*have, *new] if se in pool)]))
            self._store_group(goal, subject.group, remembered if goal.replace else remembered[:wanted], stored)
        for index, se in enumerate(new):
            if spare and (se in reassigned or self._shut(se, subject)):
                rest = [other for other in new if other != se]
                open_ = [one for one in spare if self._adds_a_copy(goal, rest, one) and not self._shut(one, subject)]
                new[index] = open_[0] if open_ else se
        return Choice([*have, *new], shortfall)

    def _heeding_policies(
        self, goal: Goal, subject: Subject, counted: Collection[str], pool: list[str], count: int
    ) -> tuple[list[str], int]:
        """Narrow the choice of `count` destinations to those that make up for what other policies are about to lose."""
        elements, freed = self._context.elements, self._rules.freed
        staying = [se for se in counted if se not in freed]
        if not (short := unmet(subject.needs, staying, elements)):
            return pool, count

        def met(ses: Collection[str]) -> int:
            return sum(min(need.copies, need.met_by(ses, elements)) for need in subject.needs)

        def gain(se: str) -> int:
            return met([*staying, se]) - met(staying)

        if goal.replace and max(map(gain, self._rules.destinations)) <= 0:  # a copy would only be one too many
            raise Obstacle(Why.POLICY_NEEDS(name=short[0].policy, se=min(short[0].concerns.intersection(freed))))
        most = max(map(gain, pool), default=0)
        best = [se for se in pool if gain(se) == most]
        count = max(count, 1) if goal.replace and most > 0 else count
        return (best if len(self._distinct(goal, best)) >= count else pool), count

    def _fill(
        self,
        goal: Goal,
        subject: Subject,
        count: int,
        pool: list[str],
        spare: list[str],
        chosen_before: list[str],
        reassigned: set[str],
    ) -> Choice:
        """Pick `count` destinations. One that is full or closed is returned only to wait for it, or to overflow."""
        if count <= 0:
            return Choice([])
        share, file = goal.rule.share, subject.at.file
        pool = [se for se in pool if not share or share.get(se) or se in chosen_before]
        if len(pool) == len(self._distinct(goal, pool)) == count:
            return Choice(pool)
        if len(self._distinct(goal, allowed := [se for se in pool if se not in reassigned])) >= count:
            pool = allowed
        new = self._distinct(goal, [se for se in chosen_before if se in pool])[:count]
        obstacles = {se: self._shut(se, subject) for se in pool if se not in new}
        earlier = {se for se, replica in file.replicas.items() if self._can_replace(se, replica)}
        earlier.update(subject.inputs[0].reason.ses)
        open_ = [se for se, obstacle in obstacles.items() if not obstacle]
        open_.sort(key=lambda se: (se not in earlier, self._rank(goal, se, subject)))
        new = self._distinct(goal, [*new, *open_])[:count]
        if len(new) < count:
            overflow = [se for se in spare if se not in goal.to and not self._shut(se, subject)]
            new = self._distinct(goal, [*new, *overflow])[:count]
        if len(new) < count:
            return Choice(new, _nowhere(goal, [obstacle for obstacle in obstacles.values() if obstacle]))
        return Choice(new)

    def _can_replace(self, se: str, replica: Replica) -> bool:
        """Say whether this is a damaged copy whose place a new one can take."""
        if replica.state is ReplicaState.CORRUPT or (replica.is_faulty and replica.was_verified):
            return self._context.backend_checks_before_removing and not self._context.closed(se, "remove")
        return replica.state is ReplicaState.LOST

    def _distinct(self, goal: Goal, ses: Sequence[str]) -> list[str]:
        return distinct_ones(ses, goal.distinct, self._context.elements)

    def _adds_a_copy(self, goal: Goal, ses: Sequence[str], se: str) -> bool:
        return se not in ses and se in self._distinct(goal, [*ses, se])

    def _rank(self, goal: Goal, se: str, subject: Subject) -> tuple[float, ...]:
        """Return the sort key of a destination. Lower is better."""
        budget, rule = self._budget, goal.rule
        promised, packed = budget.promised[se], budget.packed[se]
        room = budget.room(se) - promised.bytes
        overbooked = room < subject.group_amount.bytes
        if not rule.share:
            return overbooked, -room, budget.sent(se).bytes + packed.bytes + promised.bytes
        measure = Amount._fields.index(rule.by or "files")
        sent = self._added_since[goal.key].get(se, Amount()) if rule.since else budget.sent(se)
        sent = sent.minus(self._replaced[goal.key].get(se, Amount()))
        load = sent[measure] + packed[measure] + promised[measure]
        # Sainte-Laguë's quotient, which favours neither the large shares nor the small.
        return overbooked, (load + subject.group_amount[measure] / 2) / rule.share[se], -rule.share[se]

    def _narrowed(self, goal: Goal, subject: Subject, met: Mapping[str, Sequence[str]]) -> list[str]:
        pool, rule, elements = goal.pool(self._rules.freed), goal.rule, self._context.elements
        if rule.same_site_as:
            anchors = [se for place in rule.same_site_as for se in met.get(place, {place} & set(subject.at.good))]
            if anchors:
                return at_sites_of(anchors, pool, elements)
            if ROUND not in subject.inputs[0].descriptor:  # later on, the copy that it was put beside may be freed
                raise Obstacle(Why.NO_COPY_BESIDE(ses=rule.same_site_as))
        return following(self._leaders_choice(goal, subject), pool, elements) if rule.follow else pool

    def _leaders_choice(self, goal: Goal, subject: Subject) -> list[str]:
        (name, their_goal), leader = goal.rule.followed, self._leaders[goal.key]
        if choice := self._followed[goal.key].get(group_key(their_goal, subject.group or "")):
            return list(choice["ses"])
        if leader and not leader.may_work:
            raise refuse(Why.NEVER_CHOSEN(name=name, status=leader.status, group=subject.group))
        raise Obstacle(Why.NOT_CHOSEN_YET(name=name, group=subject.group))

    def _wanted(self, goal: Goal, subject: Subject, have: int, possible: int) -> int:
        if not goal.replace:
            return goal.wanted(self._rules.freed)
        key, file = replace_key(goal, subject.at.file.lfn), subject.at.file
        if key not in self._state:
            old = sum(se in file.replicas for se in goal.replace)
            if not old:
                return have
            self._state[key] = self._changed[key] = have + old
        return min(int(self._state[key]), max(possible, 1))

    def _store_group(self, goal: Goal, group: str, ses: list[str], stored: Json) -> None:
        if ses and (not stored or stored["ses"] != ses):
            key = group_key(goal.key, group)
            self._state[key] = self._changed[key] = {"ses": ses, "at": self._context.now.isoformat()}
            if stored:
                self._changed[RECHOSEN] = self._context.now.isoformat()

    def _shut(self, se: str, subject: Subject) -> Obstacle | None:
        return self._budget.shut(se, subject.at.file.lfn, subject.at.file.size)


def _nowhere(goal: Goal, obstacles: Sequence[Obstacle]) -> Obstacle:
    passing = [obstacle for obstacle in obstacles if not obstacle.lasting]
    if obstacles and not passing:
        return obstacles[0]
    until = min((obstacle.until for obstacle in passing if obstacle.until), default=None)
    return Obstacle(Why.NO_DESTINATION(goal=goal.key, causes=[obstacle.reason for obstacle in passing]), until)
