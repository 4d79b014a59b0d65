"""What each worker has on each link just now. Workers share a link by these rows, and `status` shows them."""

from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from parcelflow.database.bulk import IsIn
from parcelflow.database.schema import LinkUsers
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.clock import Id

Way = tuple[str, str]
"""The sites that a link leads from and to. A storage element without a site counts as one."""

_u = LinkUsers.c


class Usage(NamedTuple):
    priority: int
    files: int
    files_wanted: int
    slots: int  # how many of the link's `max_transfers` it may be using
    rate: float  # bytes a second, lately
    wants_more: bool  # than the rate that it was allowed
    team: str = ""  # workers that give the same one have one share between them


class LinkUser(NamedTuple):
    lease: Id
    transformation: Id
    seen: datetime
    usage: Mapping[Way, Usage]


def every(tx: Tx) -> list[LinkUser]:
    return [
        LinkUser(lease, tid, seen, {(one["from"], one["to"]): Usage(**one["usage"]) for one in links})
        for lease, tid, seen, links in tx.execute(sa.select(LinkUsers))
    ]


def save(tx: Tx, lease: Id, tid: Id, usage: Mapping[Way, Usage]) -> None:
    links = [{"from": way[0], "to": way[1], "usage": one._asdict()} for way, one in usage.items()]
    values = {"Seen": clock.now(), "Links": links}
    if not tx.execute(LinkUsers.update().where(_u.Lease == lease).values(values)).rowcount:
        tx.insert(LinkUsers, [values], Lease=lease, TransformationID=tid)


def delete(tx: Tx, leases: Collection[Id]) -> None:
    tx.execute(LinkUsers.delete().where(IsIn(_u.Lease, leases)))


def recent(tx: Tx) -> list[LinkUser]:
    """Return the users that have reported lately. Workers do so twice a second, so the others are dead."""
    return [user for user in every(tx) if abs(clock.now() - user.seen) < timedelta(seconds=10)]
