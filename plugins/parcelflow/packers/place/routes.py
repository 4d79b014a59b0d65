"""How a file travels to its destinations. It passes only through those, so a route never changes the deltas."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import cache

from parcelflow.packers.obstacles import readable, refuse
from parcelflow.packers.place.choice import Subject
from parcelflow.packers.place.settings import Goal
from parcelflow.plugin import Context
from parcelflow.plugin.helpers import ROUND, Why, link_between

Hops = tuple[tuple[str | None, tuple[str, ...]], ...]
"""Each source, or None for any copy, with its targets. A source is filled before its turn."""

_RELAY = 1e-6
"""At equal cost, straight from the source is better: one read serves every target."""


class Router:
    def __init__(self, context: Context) -> None:
        self._context, self._elements = context, context.elements
        self._unlisted = 1 + sum(link.cost for link in context.links)  # dearer than any way along the links
        self._has_queues = any(element.queue for element in context.elements.values())
        self.tree = cache(self._work_out_tree)

    def route(self, subject: Subject, goals: Sequence[Goal], met: Mapping[str, Sequence[str]]) -> Hops:
        """Return the hops that bring the file to its destinations, or raise an Obstacle."""
        at, reached = subject.at, set(subject.at.good)
        free, fixed = list[str](), defaultdict[str | None, list[str]](list)
        for goal in goals:
            if targets := [se for se in met[goal.key] if se not in reached]:
                source = self._named_source(goal, subject, met, reached)
                (fixed[source] if source else free).extend(targets)
                reached.update(targets)
        hops: Hops = ()
        if free:
            holders = readable(self._context, at.file, at.good, subject.inputs)
            # DIRAC would pick from all that its catalogue lists.
            misled = not self._context.backend_checks_before_removing and len(holders) < len(at.file.replicas)
            hops = self.tree(tuple(holders), tuple(free), misled)
        if not fixed:
            return hops
        merged = {source: [*targets, *fixed.pop(source, ())] for source, targets in hops} | fixed
        return tuple((source, tuple(targets)) for source, targets in merged.items())

    def _named_source(
        self, goal: Goal, subject: Subject, met: Mapping[str, Sequence[str]], reached: set[str]
    ) -> str | None:
        if not goal.from_:
            return None
        named = [se for place in goal.from_ for se in met.get(place, [place]) if se in reached]
        if named:
            return readable(self._context, subject.at.file, named, subject.inputs)[0]
        if any(ROUND in input_.descriptor for input_ in subject.inputs):
            return None  # a round restores from wherever it can: the source may have been freed long ago
        raise refuse(Why.NO_COPY_TO_READ(ses=goal.from_))

    def _work_out_tree(self, holders: tuple[str, ...], targets: tuple[str, ...], name_sources: bool) -> Hops:
        elements = self._elements
        origins = [se for se in holders if not elements[se].tape] or list(holders)
        costs: dict[Edge, float] = {(None, origin): 0 for origin in origins}
        for source in (*origins, *(target for target in targets if elements[target].read)):
            relay = 0 if source in origins else _RELAY * (2 if elements[source].tape else 1)
            for target in targets:
                # Tape feeds only its own site, and only for want of a disk there.
                if source != target and (
                    source in origins or not elements[source].tape or self._together(source, target)
                ):
                    costs[source, target] = self._cost(source, target) + relay
        children: dict[Hashable, list[str]] = defaultdict(list)
        tree = cheapest_tree(costs)
        for parent, child in costs:
            if (parent, child) in tree:
                children[parent].append(str(child))

        hops: list[tuple[str | None, tuple[str, ...]]] = []
        order = list(origins)
        for source in order:
            if children[source]:
                hops.append((source, tuple(children[source])))
                order += children[source]
        used = [source for source, _ in hops if source in origins]
        if len(used) == 1 and len(holders) > 1 and not (name_sources or self._context.links or self._has_queues):
            hops[0] = (None, hops[0][1])  # nothing hangs on which, so the backend may choose
        return tuple(hops)

    def _together(self, first: str, second: str) -> bool:
        return self._elements[first].site is not None and self._elements[first].site == self._elements[second].site

    def _cost(self, source: str, target: str) -> float:
        if self._together(source, target):
            return 0
        link = link_between(self._context.links, self._elements[source].site, self._elements[target].site)
        return link.cost if link else self._unlisted


Edge = tuple[Hashable, Hashable]


def cheapest_tree(costs: Mapping[Edge, float]) -> set[Edge]:
    """Return the cheapest tree from the root, which is the node that no edge enters and must reach all others.

    Ties go to earlier edges.
    """
    best: dict[Hashable, Edge] = {}
    for edge, cost in costs.items():
        if edge[1] not in best or cost < costs[best[edge[1]]]:
            best[edge[1]] = edge
    cycle = _cycle(best)
    if not cycle:
        return set(best.values())

    # Shrink the cycle to one node. Entering it costs what that edge costs beyond the one it displaces.
    shrunk: dict[Edge, float] = {}
    stands_for: dict[Edge, Edge] = {}
    for (source, target), cost in costs.items():
        edge = (cycle if source in cycle else source, cycle if target in cycle else target)
        extra = cost - costs[best[target]] if target in cycle else cost
        if edge[0] != edge[1] and (edge not in shrunk or extra < shrunk[edge]):
            shrunk[edge], stands_for[edge] = extra, (source, target)
    outer = {stands_for[edge] for edge in cheapest_tree(shrunk)}
    entered = {target for _, target in outer}
    return outer | {best[node] for node in cycle if node not in entered}


def _cycle(best: Mapping[Hashable, Edge]) -> frozenset[Hashable]:
    for node in best:
        path = []
        while node in best and node not in path:
            path.append(node)
            node = best[node][0]
        if node in path:
            return frozenset(path[path.index(node) :])
    return frozenset()
