"""The pool of inputs. Writers hold the transformation's lock."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cache, lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

import sqlalchemy as sa

from parcelflow.contracts.feeder import Candidate
from parcelflow.database import receipts
from parcelflow.database.bulk import IsIn, unindexed
from parcelflow.database.counters import FRESH, INPUT, SUPERSEDED, Lane, TransformationCounters
from parcelflow.database.schema import CAUSE_BYTES, ID, SES_BYTES, Inputs, ParcelInputs, Transformations
from parcelflow.database.tx import Tx
from parcelflow.database.types import storable
from parcelflow.model import clock
from parcelflow.model.batching import BATCH, batched
from parcelflow.model.clock import EPOCH, Id
from parcelflow.model.descriptors import Descriptor, identity
from parcelflow.model.reason_codes import load
from parcelflow.model.reasons import NO_REASON, Reason
from parcelflow.model.records import ORDINARY, URGENT, Input
from parcelflow.model.statuses import INPUT_MOVES, InputStatus

_i = Inputs.c
_STATUS = {status.value: status for status in InputStatus}
_COLUMNS = (
    _i.InputID, _i.LFN, _i.LFNSize, sa.type_coerce(_i.Descriptor, sa.Text), _i.Status, _i.ErrorCount,
    _i.Cause, _i.Detail, _i.Remedy, _i.StorageElements, _i.Appeared, _i.Since, _i.Due, _i.Checksum, _i.Refused,
    _i.SHA256, _i.MD5, _i.Priority, _i.Superseded,
)  # fmt: skip
_WITHOUT_TURN = sa.case((_i.Priority == URGENT, URGENT), else_=ORDINARY)
_ORDER = (_i.Priority, _i.Due, _i.InputID)
_FED = (
    "InputID", "InputHash", "LFN", "LFNSize", "Descriptor", "Appeared", "Checksum", "SHA256", "MD5", "Detail", "Remedy",
)  # fmt: skip
# The overview asks this of each transformation that waits, and building the query costs more than running it.
_EXAMPLE = (
    sa.select(*_COLUMNS)
    .where(_i.TransformationID == sa.bindparam("tid"), _i.Status == sa.bindparam("status"))
    .where(_i.Cause == sa.bindparam("cause"), _i.StorageElements == sa.bindparam("ses"))
    .order_by(*_ORDER)
    .limit(1)
)


class Member(NamedTuple):
    """An input of a live parcel, with no more than it takes to finish it."""

    id: Id
    lfn: str
    size: int
    superseded: bool
    status: InputStatus = InputStatus.ASSIGNED
    reason: Reason = NO_REASON


def _record(row: Sequence[Any], parse: Callable[[str], Descriptor]) -> Input:
    id_, lfn, size, descriptor, status, errors, cause, detail, remedy, ses, *rest = row
    appeared, since, due, checksum, refused, sha256, md5, priority, superseded = rest
    reason = _reason(cause, detail, remedy, ses) if cause or detail else NO_REASON
    return Input(
        id_, lfn, size, parse(descriptor), _STATUS[status], errors, reason, appeared, since, due, checksum,
        bool(refused), sha256, md5, priority, bool(superseded),
    )  # fmt: skip


@lru_cache(maxsize=1024)
def _reason(cause: str, detail: str, remedy: str, ses: str) -> Reason:
    """Read a stored reason. A coded one has its key in the cause's column, and its fields in the detail's."""
    coded = load(detail)
    reason = coded if coded.coded and coded.key == cause else Reason(cause, detail, remedy)
    return reason.at(*filter(None, ses.split(",")))


def _select(
    tx: Tx, tid: Id, *where: sa.ColumnElement[bool], order: Sequence[Any] = (), limit: int | None = None
) -> list[Input]:
    query = sa.select(*_COLUMNS).where(_i.TransformationID == tid, *where).order_by(*order).limit(limit)
    parse = cache(json.loads)  # thousands of files share a descriptor
    return [_record(row, parse) for row in tx.execute(query).all()]


def lane_of(status: InputStatus, reason: Reason) -> Lane:
    if not reason.cause:
        return Lane(status)
    ses = ",".join(reason.ses)
    fitted = ses if len(ses) <= SES_BYTES else ses[:SES_BYTES].rpartition(",")[0]
    return Lane(status, storable(reason.key, CAUSE_BYTES), fitted)


def _in_lane(lane: Lane) -> tuple[sa.ColumnElement[bool], ...]:
    return _i.Status == lane.status.value, _i.Cause == lane.cause, _i.StorageElements == lane.ses


def _explanation(lane: Lane, reason: Reason) -> dict[str, str]:
    return {
        "Cause": lane.cause,
        "StorageElements": lane.ses,
        "Detail": reason.coded or reason.detail,
        "Remedy": "" if reason.coded else reason.remedy,
    }


def _count(tx: Tx, tid: Id, lane: Lane, sizes: Sequence[int], sign: int, *, superseded: bool = False) -> None:
    key = tid, INPUT, lane.status.value, lane.cause, lane.ses
    TransformationCounters.add(tx, key, (len(sizes), sum(sizes)), sign)
    if superseded:
        _count_superseded(tx, tid, lane.status, sizes, sign)


def _count_superseded(tx: Tx, tid: Id, status: InputStatus, sizes: Sequence[int], sign: int) -> None:
    TransformationCounters.add(tx, (tid, SUPERSEDED, status.value, "", ""), (len(sizes), sum(sizes)), sign)


def head(tx: Tx, tid: Id, lane: Lane, limit: int = BATCH, after: Input | None = None) -> list[Input]:
    """Return the inputs of a lane that come first, by priority and then by due time, or next after `after`."""
    if after is None:
        return _select(tx, tid, *_in_lane(lane), order=_ORDER, limit=limit)
    # Plain ranges, because no one spelling of a row comparison uses the index on every database.
    values = after.priority, after.due, after.id
    for tied in (2, 1, 0):
        same = [column == value for column, value in zip(_ORDER[:tied], values, strict=False)]
        if found := _select(
            tx, tid, *_in_lane(lane), *same, _ORDER[tied] > values[tied], order=_ORDER[tied:], limit=limit
        ):
            break
    return found


def example(tx: Tx, tid: Id, lane: Lane) -> Input | None:
    """Return one input of a lane. Its reason has the words for them all."""
    row = tx.execute(
        _EXAMPLE, [{"tid": tid, "status": lane.status.value, "cause": lane.cause, "ses": lane.ses}]
    ).first()
    return _record(row, json.loads) if row else None


def waiting_since(tx: Tx, tid: Id, cause: str) -> datetime | None:
    """Return since when the first input has waited for this cause. It reads all that do."""
    return tx.execute(sa.select(sa.func.min(_i.Since)).where(*waiting_for(tid, cause))).scalar()


def waiting_for(tid: Id, cause: str) -> tuple[sa.ColumnElement[bool], ...]:
    return _i.TransformationID == tid, _i.Status == InputStatus.UNASSIGNED.value, _i.Cause == cause


def of_lane(tx: Tx, tid: Id, lane: Lane, after: Id, limit: int) -> list[Input]:
    """Return a page of a lane whose inputs are not waiting, and so have no order of due times."""
    unordered = _i.Priority == ORDINARY, _i.Due == EPOCH
    return _select(tx, tid, *_in_lane(lane), *unordered, _i.InputID > after, order=[_i.InputID], limit=limit)


def page(tx: Tx, tid: Id, after: Id = b"") -> list[Input]:
    return _select(tx, tid, _i.InputID > after, order=[_i.InputID], limit=BATCH)


def for_lfns(tx: Tx, tid: Id, lfns: Iterable[str], *where: sa.ColumnElement[bool]) -> list[Input]:
    found = [input_ for some in _likely(tx, tid, lfns) for input_ in _select(tx, tid, IsIn(_i.LFN, some), *where)]
    return sorted(found, key=lambda input_: input_.id)


def latest(tx: Tx, tid: Id, lfns: Iterable[str]) -> list[Input]:
    """Return the one input that stands for each of these files."""
    return for_lfns(tx, tid, lfns, ~_i.Superseded)


def under_way(tx: Tx, tid: Id, lfns: Iterable[str]) -> set[str]:
    """Return those of the files that have an input which waits, or is in a parcel."""
    is_live = _i.Status.in_([InputStatus.UNASSIGNED.value, InputStatus.ASSIGNED.value])
    if not tx.execute(sa.select(_i.InputID).where(_i.TransformationID == tid, is_live).limit(1)).first():
        return set()  # without reading each file's whole history
    query = sa.select(_i.LFN).where(_i.TransformationID == tid, unindexed(is_live)).distinct()
    return {lfn for some in _likely(tx, tid, lfns) for lfn in tx.execute(query.where(IsIn(_i.LFN, some))).scalars()}


def _likely(tx: Tx, tid: Id, lfns: Iterable[str]) -> Iterator[Sequence[str]]:
    return (some for some in batched(lfns) if tx.may_have(_i.LFN, some, _i.TransformationID == tid))


def spans(tx: Tx, tids: Collection[Id]) -> dict[Id, tuple[str, str]]:
    """Return the first and the last LFN of each of these transformations that has inputs."""
    tid = Transformations.c.TransformationID
    own = sa.select(_i.LFN).where(_i.TransformationID == tid).limit(1)
    query = sa.select(tid, own.order_by(_i.LFN).scalar_subquery(), own.order_by(_i.LFN.desc()).scalar_subquery())
    return {id_: (first, last) for id_, first, last in tx.execute(query.where(IsIn(tid, tids))) if first}


def any_unfinished(tx: Tx, tid: Id, name: str, *, besides: str) -> bool:
    """Say whether any input of this LFN, or below this folder if `name` ends with a slash, is not final."""
    lfn: sa.ColumnElement[str] = _i.LFN
    named = (lfn > name) & (lfn < f"{name[:-1]}0") if name.endswith("/") else lfn == name  # "0" follows "/"
    is_open = _i.Status.in_([status.value for status in InputStatus if not INPUT_MOVES.is_final(status)])
    where = _i.TransformationID == tid, named, lfn != besides, unindexed(is_open)
    return tx.execute(sa.select(_i.InputID).where(*where).limit(1)).first() is not None


def of_file(tx: Tx, tids: Collection[Id], lfn: str) -> list[tuple[Id, Input]]:
    """Return one file's inputs in any of these transformations, each with the id of its own."""
    query = sa.select(_i.TransformationID, *_COLUMNS).where(IsIn(_i.TransformationID, tids), IsIn(_i.LFN, [lfn]))
    return [(tid, _record(row, json.loads)) for tid, *row in tx.execute(query.order_by(_i.InputID))]


def members(tx: Tx, tid: Id, parcel_ids: Collection[Id]) -> dict[Id, list[Member]]:
    link, found = ParcelInputs.c, {parcel_id: list[Member]() for parcel_id in parcel_ids}
    query = sa.select(link.ParcelID, _i.InputID, _i.LFN, _i.LFNSize, _i.Superseded)
    query = query.join_from(ParcelInputs, Inputs, (_i.TransformationID == tid) & (_i.InputID == link.InputID))
    query = query.prefix_with("STRAIGHT_JOIN", dialect="mysql")  # stale statistics must not make it walk the inputs
    query = query.where(link.TransformationID == tid, IsIn(link.ParcelID, parcel_ids))
    for parcel_id, id_, lfn, size, superseded in tx.execute(query).all():
        found[parcel_id].append(Member(id_, lfn, size, superseded))
    return found


def by_id(tx: Tx, tid: Id, ids: Iterable[Id]) -> dict[Id, Input]:
    return {input_.id: input_ for some in batched(ids) for input_ in _select(tx, tid, IsIn(_i.InputID, some))}


def unknown(
    tx: Tx, tid: Id, candidates: Sequence[Candidate], described: Collection[str] | None
) -> dict[bytes, Candidate]:
    """Return the candidates that are not inputs yet, each once, by hash.

    `described` are the descriptor keys that patterns take, or once took, from the LFN. They do not tell two inputs
    apart, or editing a pattern would feed every file again. It is None where no candidate is ever offered twice.
    """
    new = {identity(candidate): candidate for candidate in candidates}
    for some in batched([*new]):
        lfns = {new[digest].lfn for digest in some}
        if tx.may_have(_i.LFN, lfns, _i.TransformationID == tid):
            query = sa.select(_i.InputHash).where(_i.TransformationID == tid, IsIn(_i.LFN, lfns))
            for digest in tx.execute(query.where(unindexed(IsIn(_i.InputHash, some)))).scalars().all():
                del new[digest]
    if described is not None and (namesakes := for_lfns(tx, tid, {candidate.lfn for candidate in new.values()})):
        known = {identity(input_, described) for input_ in namesakes}
        return {digest: candidate for digest, candidate in new.items() if identity(candidate, described) not in known}
    return new


def add(
    tx: Tx, tid: Id, candidates: Sequence[Candidate], described: Collection[str] | None = None, priority: int = ORDINARY
) -> list[Candidate]:
    """Store the candidates that are new, and return them. Ids rise in commit order, so readers may page by id."""
    new = unknown(tx, tid, candidates, described)
    if not new:
        return []
    newest = sa.select(_i.InputID).where(_i.TransformationID == tid).order_by(_i.InputID.desc()).limit(1)
    ids = clock.new_ids(len(new), after=tx.execute(newest).scalar())
    last = {candidate.lfn: digest for digest, candidate in new.items()}
    _set_superseded(tx, tid, latest(tx, tid, last), superseded=True)
    by_lane: dict[tuple[Lane, bool], list[tuple[Any, ...]]] = defaultdict(list)
    for id_, (digest, (lfn, size, appeared, descriptor, problem, *checksums)) in zip(ids, new.items(), strict=True):
        lane = lane_of(InputStatus.PROBLEMATIC, problem) if problem else FRESH
        words = itemgetter("Detail", "Remedy")(_explanation(lane, problem)) if problem else ("", "")
        by_lane[lane, last[lfn] != digest].append((id_, digest, lfn, size, descriptor, appeared, *checksums, *words))
    for (lane, superseded), rows in by_lane.items():
        own = dict(zip(_FED, zip(*rows, strict=True), strict=True))
        fresh = {"Status": lane.status.value, "ErrorCount": 0, "Since": clock.now(), "Due": EPOCH, "Receipt": 0}
        shared = {"Cause": lane.cause, "StorageElements": lane.ses, "Refused": lane != FRESH, "Priority": priority}
        tx.insert_columns(Inputs, own, TransformationID=tid, Superseded=superseded, **fresh, **shared)
        _count(tx, tid, lane, own["LFNSize"], +1, superseded=superseded)
    return list(new.values())


def _set_superseded(tx: Tx, tid: Id, earlier: Sequence[Input], *, superseded: bool) -> None:
    for some in batched(earlier):
        chosen = _i.TransformationID == tid, IsIn(_i.InputID, [input_.id for input_ in some])
        tx.execute(Inputs.update().where(*chosen).values(Superseded=superseded))
    for input_ in earlier:
        _count_superseded(tx, tid, input_.status, [input_.size], 1 if superseded else -1)


def describe(tx: Tx, tid: Id, changed: Sequence[Input]) -> None:
    """Store what a feeder now says of inputs: the descriptor, the checksums, and whether it refuses them."""
    if changed:
        update = Inputs.update().where(_i.TransformationID == tid, _i.InputID == sa.bindparam("id", type_=ID))
        rows = [
            {"id": i.id, "Descriptor": i.descriptor, "Refused": i.refused}
            | {"Checksum": i.checksum, "SHA256": i.sha256, "MD5": i.md5}
            for i in changed
        ]
        tx.execute(update, rows)


def rename(tx: Tx, tid: Id, some: Sequence[Input], names: Mapping[str, str]) -> None:
    """Give all the inputs of some files to other names. The old names keep their links to the receipts."""
    for batch in batched(some):
        receipts.keep_pointers(tx, tid, [input_.id for input_ in batch])
        update = Inputs.update().where(_i.TransformationID == tid, _i.InputID == sa.bindparam("id", type_=ID))
        renamed = (input_._replace(lfn=names[input_.lfn]) for input_ in batch)
        tx.execute(update, [{"id": one.id, "LFN": one.lfn, "InputHash": identity(one)} for one in renamed])


def resize(tx: Tx, tid: Id, sizes: Mapping[Id, int]) -> None:
    """Correct the sizes of inputs, and the counters with them."""
    current = by_id(tx, tid, sizes)
    update = Inputs.update().where(_i.TransformationID == tid, _i.InputID == sa.bindparam("id", type_=ID))
    tx.execute(update, [{"id": id_, "LFNSize": size} for id_, size in sizes.items()])
    for id_, input_ in current.items():
        lane = lane_of(input_.status, input_.reason)
        _count(tx, tid, lane, [input_.size], -1, superseded=input_.superseded)
        _count(tx, tid, lane, [sizes[id_]], +1, superseded=input_.superseded)


def move(
    tx: Tx,
    tid: Id,
    inputs: Iterable[Input | Member],
    *path: InputStatus,
    reason: Reason = NO_REASON,
    due: datetime = EPOCH,
    reset_errors: bool = False,
    receipt: int = 0,
) -> None:
    """Take inputs, which must still be as they were read, along `path`. Passing Failed charges an error."""
    new = lane_of(path[-1], reason)
    values: dict[str, Any] = {"Status": new.status.value, "Due": due, "Receipt": receipt}
    # An urgent input stays urgent while it waits. A turn has to be given again.
    stays_urgent = path == (InputStatus.UNASSIGNED,)
    values["Priority"] = _WITHOUT_TURN if stays_urgent else ORDINARY
    if reset_errors or InputStatus.FAILED in path:
        values["ErrorCount"] = 0 if reset_errors else _i.ErrorCount + 1
    lanes = defaultdict(list)
    for input_ in inputs:
        lanes[input_.status, input_.reason.key, input_.reason.ses, input_.superseded].append(input_)
    for (status, cause, ses, superseded), alike in lanes.items():
        old = lane_of(status, Reason(cause, ses=ses))
        INPUT_MOVES.check(old.status, *path)
        update = Inputs.update().values(values if old[:2] == new[:2] else values | {"Since": clock.now()})
        if any(input_.reason != reason for input_ in alike):  # writing text that is there already is not free
            update = update.values(_explanation(new, reason))
        for some in batched(alike):
            chosen = IsIn(_i.InputID, [input_.id for input_ in some])
            guard = unindexed(sa.and_(*_in_lane(old), _i.Superseded == superseded))
            tx.expect(len(some), update.where(_i.TransformationID == tid, chosen, guard))
        sizes = [input_.size for input_ in alike]
        _count(tx, tid, old, sizes, -1, superseded=superseded)
        _count(tx, tid, new, sizes, +1, superseded=superseded)


def set_priorities(tx: Tx, tid: Id, priorities: Mapping[Id, int]) -> None:
    if priorities:
        update = Inputs.update().where(_i.TransformationID == tid, _i.InputID == sa.bindparam("id", type_=ID))
        tx.execute(update, [{"id": id_, "Priority": priority} for id_, priority in priorities.items()])


def wake(tx: Tx, tid: Id, lfns: Iterable[str]) -> bool:
    """Make the waiting inputs for these files due at once, and say whether there are any."""
    is_waiting, found = _i.Status == InputStatus.UNASSIGNED.value, False
    is_asleep = (_i.Due != EPOCH) | (_i.Priority > ORDINARY)
    for some in _likely(tx, tid, lfns):
        own = _i.TransformationID == tid, IsIn(_i.LFN, some)
        if tx.execute(sa.select(_i.InputID).where(*own, unindexed(is_waiting)).limit(1)).first():
            asleep = Inputs.update().where(*own, unindexed(is_waiting & is_asleep))
            tx.execute(asleep.values(Due=EPOCH, Priority=_WITHOUT_TURN))
            found = True
    return found


def purge(tx: Tx, tid: Id) -> int:
    doomed = page(tx, tid)
    receipts.keep_pointers(tx, tid, [input_.id for input_ in doomed])
    delete(tx, tid, doomed)
    return len(doomed)


def delete(tx: Tx, tid: Id, doomed: Sequence[Input]) -> None:
    ids = [input_.id for input_ in doomed]
    tx.expect(len(doomed), Inputs.delete().where(_i.TransformationID == tid, IsIn(_i.InputID, ids)))
    for input_ in doomed:
        _count(tx, tid, lane_of(input_.status, input_.reason), [input_.size], -1, superseded=input_.superseded)


def withdraw(tx: Tx, tid: Id, some: Sequence[Input]) -> None:
    """Forget waiting inputs, as if they had never been fed. An earlier input for the same file stands for it again."""
    if some:
        delete(tx, tid, some)
        last = {input_.lfn: input_ for input_ in for_lfns(tx, tid, {input_.lfn for input_ in some})}
        _set_superseded(tx, tid, [input_ for input_ in last.values() if input_.superseded], superseded=False)
