"""The tree of hops from a source to some sinks."""

from collections.abc import Mapping

from parcelflow.derive.planner import Node
from parcelflow.derive.settings import Sink
from parcelflow.packers.place.routes import Router
from parcelflow.plugin import Context


def tree(context: Context, source: str, sinks: Mapping[str, Sink]) -> Node:
    """Return the tree of the cheapest links to the sinks. A sink with several SEs is routed to its first."""
    here = {se: [name for name in sorted(sinks) if sinks[name].to[0] == se] for se in context.elements}
    targets = tuple(se for se in here if here[se] and se != source)
    children = dict(Router(context).tree((source,), targets, True)) if targets else {}

    def grow(se: str) -> Node:
        own, nodes = list(here[se]), list[Node]()
        for child in map(grow, children.get(se, ())):
            element = context.elements[child.se]
            # An intermediate is worth making only if it is shared, and only where it can be read and removed.
            if len(child.serves) > 1 and element.read and element.remove and not element.tape:
                nodes.append(child)
            else:
                own += child.sinks
                nodes += child.children
        return Node(se, own, nodes)

    return grow(source)
