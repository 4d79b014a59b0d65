"""The cheapest way to reach every node from a root, along edges that have a direction (Chu, Liu and Edmonds)."""

from collections.abc import Hashable, Mapping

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
