"""The core's two counters, and the questions that they answer."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from parcelflow.database.journal import Counter, Query
from parcelflow.database.schema import (
    CAUSE,
    DELTA_COLUMNS,
    ID,
    NAME,
    SES,
    WORD,
    DataParcelDeltas,
    Inputs,
    Parcels,
    metadata,
)
from parcelflow.database.tx import Tx
from parcelflow.model.clock import Id
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import MARK
from parcelflow.model.records import Amount, Delta
from parcelflow.model.statuses import INPUT_MOVES, LIVE_PARCELS, InputStatus, ParcelStatus

INPUT, PARCEL, SUPERSEDED = "Input", "Parcel", "Superseded"


def _recount_rows(tid: Id) -> Sequence[Query]:
    i, p, count = Inputs.c, Parcels.c, sa.func.count()
    blank, zero = sa.literal_column("''", sa.Text), sa.literal_column("0", sa.Integer)
    lane = (i.Status, i.Cause, i.StorageElements)
    return [
        sa.select(i.TransformationID, sa.literal_column(f"'{INPUT}'"), *lane, count, sa.func.sum(i.LFNSize))
        .where(i.TransformationID == tid)
        .group_by(i.TransformationID, *lane),
        sa.select(i.TransformationID, sa.literal_column(f"'{SUPERSEDED}'"), i.Status, blank, blank.label("b"))
        .add_columns(count, sa.func.sum(i.LFNSize))
        .where(i.TransformationID == tid, i.Superseded)
        .group_by(i.TransformationID, i.Status),
        sa.select(p.TransformationID, sa.literal_column(f"'{PARCEL}'"), p.Status, blank, blank.label("b"), count, zero)
        .where(p.TransformationID == tid)
        .group_by(p.TransformationID, p.Status),
    ]


def _recount_deltas(tid: Id) -> Sequence[Query]:
    key = (Parcels.c.TransformationID, Parcels.c.Status, DataParcelDeltas.c.StorageElement)
    sums = (sa.func.sum(DataParcelDeltas.c[name]) for name in DELTA_COLUMNS)
    query = sa.select(*key, *sums).join_from(Parcels, DataParcelDeltas)
    return [query.where(Parcels.c.TransformationID == tid).group_by(*key)]


TransformationCounters = Counter(
    metadata,
    "TransformationCounters",
    {"TransformationID": ID, "Entity": WORD, "Status": WORD, "Cause": CAUSE, "StorageElements": SES},
    ["Count", "Size"],
    _recount_rows,
)

DataParcelsCounters = Counter(
    metadata,
    "DataParcelsCounters",
    {"TransformationID": ID, "Status": WORD, "StorageElement": NAME},
    DELTA_COLUMNS,
    _recount_deltas,
)


class Lane(NamedTuple):
    """Inputs that have one status for one cause. The empty cause is "nothing in the way"."""

    status: InputStatus
    cause: str = ""  # the key of their reason
    ses: str = ""  # comma-separated

    def is_for(self, why: Why) -> bool:
        return self.cause.startswith(f"{MARK}{why.name}-")


FRESH = Lane(InputStatus.UNASSIGNED)


class Census(NamedTuple):
    """One transformation's inputs and parcels, at one moment."""

    lanes: dict[Lane, Amount]
    parcels: dict[ParcelStatus, int]
    superseded: dict[InputStatus, Amount]

    def files(self, *statuses: InputStatus) -> Amount:
        """Count each file once, under the status of its latest input."""
        earlier = [self.superseded[status] for status in statuses if status in self.superseded]
        return self.inputs(*statuses).minus(Amount(*map(sum, zip(*earlier, strict=True))))

    @property
    def files_by_status(self) -> dict[str, int]:
        return {status.value: files for status in InputStatus if (files := self.files(status).files)}

    def inputs(self, *statuses: InputStatus) -> Amount:
        amounts = [amount for lane, amount in self.lanes.items() if lane.status in statuses]
        return Amount(sum(amount.files for amount in amounts), sum(amount.bytes for amount in amounts))

    @property
    def inputs_by_status(self) -> dict[str, int]:
        return {status.value: files for status in InputStatus if (files := self.inputs(status).files)}

    @property
    def waiting(self) -> list[Lane]:
        return sorted(lane for lane in self.lanes if lane.status is InputStatus.UNASSIGNED and lane != FRESH)

    def waiting_for(self, cause: str) -> Amount:
        amounts = [self.lanes[lane] for lane in self.waiting if lane.cause == cause]
        return Amount(*map(sum, zip(*amounts, strict=True)))

    @property
    def bound_for(self) -> dict[str, Amount]:
        amounts: dict[str, Amount] = defaultdict(Amount)
        for lane in self.waiting:
            for se in filter(None, lane.ses.split(",")):
                amounts[se] = amounts[se].plus(*self.lanes[lane])
        return dict(amounts)

    @property
    def live_parcels(self) -> int:
        return sum(self.parcels.get(status, 0) for status in LIVE_PARCELS)

    @property
    def all_final(self) -> bool:
        return not self.live_parcels and all(INPUT_MOVES.is_final(lane.status) for lane in self.lanes)


def censuses(tx: Tx, tid: Id | None = None) -> dict[Id, Census]:
    found: dict[Id, Census] = defaultdict(lambda: Census({}, {}, {}))
    for (owner, entity, status, cause, ses), (count, size) in TransformationCounters.read(tx, tid).items():
        if entity == INPUT:
            found[owner].lanes[Lane(InputStatus(status), cause, ses)] = Amount(count, size)
        elif entity == SUPERSEDED:
            found[owner].superseded[InputStatus(status)] = Amount(count, size)
        else:
            found[owner].parcels[ParcelStatus(status)] = count
    return found


def census(tx: Tx, tid: Id) -> Census:
    return censuses(tx, tid)[tid]


class Traffic(NamedTuple):
    """What parcels add and free, by transformation, parcel status and storage element."""

    rows: dict[tuple[Id, ParcelStatus, str], Delta]

    def by_se(self, statuses: Collection[ParcelStatus], tid: Id | None = None) -> dict[str, Delta]:
        deltas = defaultdict(list)
        for (owner, status, se), delta in self.rows.items():
            if status in statuses and tid in (None, owner):
                deltas[se].append(delta)
        return {se: Delta.total(deltas[se]) for se in sorted(deltas)}


def traffic(tx: Tx, tid: Id | None = None) -> Traffic:
    totals = DataParcelsCounters.read(tx, tid)
    return Traffic({(owner, ParcelStatus(status), se): Delta(*sums) for (owner, status, se), sums in totals.items()})
