"""What is on each link just now."""

from collections import defaultdict
from dataclasses import dataclass

from parcelflow.database import link_users
from parcelflow.model.clock import Id
from parcelflow.model.elements import link_between
from parcelflow.runtime import Runtime


@dataclass(frozen=True)
class LinkStatus:
    source: str
    target: str
    files: int  # in flight
    bytes_per_second: int
    max_transfers: int | None
    rate: int | None


def links(runtime: Runtime, transformation: Id | None = None) -> list[LinkStatus]:
    """Return the links that are in use, with the traffic of one transformation or else of all."""
    by_way = defaultdict(list)
    for user in runtime.db.read(link_users.recent):
        if transformation in (None, user.transformation):
            for way, usage in user.usage.items():
                by_way[way].append(usage)
    rows = []
    for way, usages in sorted(by_way.items()):
        declared = link_between(runtime.installation.links, *way)
        limits = (declared.max_transfers, declared.rate) if declared else (None, None)
        rows.append(LinkStatus(*way, sum(u.files for u in usages), round(sum(u.rate for u in usages)), *limits))
    return rows


def with_idle_ones(runtime: Runtime) -> list[LinkStatus]:
    """Return the links that are in use, and then the declared ones that carry nothing either way."""
    in_use = links(runtime)
    busy = [{link.source, link.target} for link in in_use]
    idle = (link for link in runtime.installation.links if {link.from_, link.to} not in busy)
    return [*in_use, *(LinkStatus(link.from_, link.to, 0, 0, link.max_transfers, link.rate) for link in idle)]
