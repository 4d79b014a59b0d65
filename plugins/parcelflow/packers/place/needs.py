"""What the goals of `place` need of each file that it has finished with. They count the same copies as packing does."""

from collections.abc import Collection, Mapping
from contextlib import suppress

from parcelflow.packers.obstacles import Obstacle
from parcelflow.packers.place.choice import following, group_key, group_of, replace_key
from parcelflow.packers.place.settings import Goal, Rules
from parcelflow.plugin import Context, Need
from parcelflow.plugin.helpers import distinct_ones


def needs_of(rules: Rules, context: Context, lfns: Collection[str]) -> dict[str, tuple[Need, ...]]:
    needs = _of_every_goal(rules, context, lfns)
    for lfn, file in context.catalogue.files(lfns).items() if any(goal.for_ for goal in rules.copy_) else ():
        pairs = zip(rules.copy_, needs[lfn], strict=True)
        needs[lfn] = tuple(need for goal, need in pairs if not goal.has_lapsed(file, context.now))
    return needs


def _of_every_goal(rules: Rules, context: Context, lfns: Collection[str]) -> dict[str, tuple[Need, ...]]:
    if not any(goal.replace or goal.rule.follow for goal in rules.copy_):
        return dict.fromkeys(lfns, _needs(rules, context, {}, {}))
    copies = {goal.key: _copies_wanted(goal, context, lfns) for goal in rules.copy_ if goal.replace}
    chosen = {goal.key: _leaders_choices(rules, goal, context, lfns) for goal in rules.copy_ if goal.rule.follow}
    return {
        lfn: _needs(
            rules,
            context,
            {key: by_lfn[lfn] for key, by_lfn in copies.items()},
            {key: by_lfn[lfn] for key, by_lfn in chosen.items() if lfn in by_lfn},
        )
        for lfn in lfns
    }


def _needs(
    rules: Rules, context: Context, copies: Mapping[str, int], chosen: Mapping[str, Collection[str]]
) -> tuple[Need, ...]:
    """Return one file's needs, given by goal how many copies `replace` wants and what `follow` has found chosen."""
    needs: dict[str, Need] = {}
    for goal in rules.copy_:
        pool, leaving = goal.pool(rules.freed), (*rules.freed, *(goal.replace or ()))
        if goal.key in chosen:
            pool = following(chosen[goal.key], pool, context.elements)
        wanted = goal.wanted(rules.freed)
        if goal.replace:
            wanted = min(copies[goal.key], len(distinct_ones(pool, goal.distinct, context.elements)))
        overflow = tuple(se for se in goal.rule.overflow or () if se not in leaving)
        beside = (se for one in goal.rule.same_site_as or () for se in (needs[one].ses if one in needs else [one]))
        needs[goal.key] = Need((*dict.fromkeys((*pool, *overflow)),), wanted, goal.distinct, tuple(beside), overflow)
    return tuple(needs.values())


def _copies_wanted(goal: Goal, context: Context, lfns: Collection[str]) -> dict[str, int]:
    stored = context.recall([replace_key(goal, lfn) for lfn in lfns])
    return {lfn: stored.get(replace_key(goal, lfn), 0) for lfn in lfns}


def _leaders_choices(rules: Rules, goal: Goal, context: Context, lfns: Collection[str]) -> dict[str, list[str]]:
    leader, their_goal = goal.rule.followed
    keys = {}
    for lfn, inputs in context.inputs_for(lfns).items():
        with suppress(Obstacle):  # it was finished before `group_by` was edited, so any destination will do
            keys[lfn] = group_key(their_goal, group_of(rules, inputs[-1]) or "")
    stored = context.recall(set(keys.values()), leader)
    return {lfn: stored[key]["ses"] for lfn, key in keys.items() if key in stored}
