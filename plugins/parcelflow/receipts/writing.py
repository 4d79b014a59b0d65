"""Adding to a receipt, in the transaction that does what it records."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import NamedTuple

from parcelflow.model import clock
from parcelflow.model.backend import Effect, Outcome
from parcelflow.model.clock import Id, ms_of
from parcelflow.model.records import Input
from parcelflow.receipts import receipt_pb2 as pb
from parcelflow.receipts.timing import observe, to_ms
from parcelflow.store import receipts
from parcelflow.store.inputs import Member
from parcelflow.store.receipts import Part
from parcelflow.store.tx import Tx
from parcelflow.store.types import storable

LOST = "Lost"


class Origin(NamedTuple):
    """Where a parcel came from."""

    id: Id
    definition: str
    packed_by: str
    submitted: datetime | None = None
    request_id: int | None = None


class _Fate(NamedTuple):
    changes: tuple[tuple[str, bool], ...]
    left: tuple[str, ...] | None
    result: str
    error: str


def summary_of(tx: Tx, tid: Id) -> pb.Summary:
    return pb.Summary.FromString(receipts.get(tx, tid, Part.SUMMARY))


def keep_input_counts(tx: Tx, tid: Id, counts: Mapping[str, int]) -> None:
    """Before the rows, and so the counters, go."""
    summary = summary_of(tx, tid)
    summary.inputs.update(counts)
    receipts.set_summary(tx, tid, summary.SerializeToString())


class Chunk:
    """The parcels that end in one transaction. Whoever finishes their inputs stores `number` with them."""

    def __init__(self, tx: Tx, tid: Id, author: str) -> None:
        self._tx, self._tid = tx, tid
        self._summary = summary_of(tx, tid)
        self.number = self._summary.chunks + 1
        self._ms = cache(to_ms)
        self._message = pb.Processing(settled_ms=to_ms(clock.now()), settled_by=storable(author, 1000))
        self._unindexed: list[tuple[str, int]] = []
        self._outcomes = Counter[str]()
        self._steps = Counter[tuple[str, int]]()
        self._landings = Counter[tuple[str, int]]()
        self._sizes: dict[tuple[str, bool], list[int]] = defaultdict(list)

    def add(self, origin: Origin, status: str, inputs: Sequence[Input | Member], outcome: Outcome) -> None:
        packed, submitted, ended = ms_of(origin.id), self._ms(origin.submitted), self._ms(outcome.ended)
        parcel = self._message.parcels.add(
            id=origin.id,
            definition=origin.definition,
            packed_by=origin.packed_by,
            outcome=status,
            request_id=origin.request_id,
            packed_ms=packed,
            submitted_ms=submitted,
            ended_ms=ended,
        )
        self._outcomes[status] += 1
        sizes = {input_.lfn: input_.size for input_ in inputs}
        effects: dict[str, list[Effect]] = {lfn: [] for lfn in sizes}
        for effect in outcome.effects:
            effects.setdefault(effect.lfn, []).append(effect)
        done = set(outcome.done)
        self._unindexed += [(lfn, self.number) for lfn in effects.keys() - (done & sizes.keys())]
        for fate, lfns in _by_fate(effects, sizes, done, outcome).items():
            self._add_files(parcel, fate, lfns, [effects[lfn] for lfn in lfns], sizes, outcome)

        if submitted:
            settled = self._message.settled_ms
            self._steps["pack", packed - ms_of(min(input_.id for input_ in inputs))] += 1
            self._steps["dispatch", submitted - packed] += 1
            self._steps["transfer", (ended or settled) - submitted] += 1
            if ended:
                self._steps["poll", settled - ended] += 1

    def save(self) -> None:
        if not self._outcomes:
            return
        summary = self._summary
        summary.chunks = self.number
        for status, count in self._outcomes.items():
            summary.parcels[status] += count
        for (se, added), sizes in self._sizes.items():
            totals = summary.storage[se]
            totals.files_added += added * len(sizes)
            totals.bytes_added += added * sum(sizes)
            totals.files_freed += (not added) * len(sizes)
            totals.bytes_freed += (not added) * sum(sizes)
        for distributions, seen in ((summary.steps, self._steps), (summary.destinations, self._landings)):
            for (name, milliseconds), times in seen.items():
                observe(distributions[name], milliseconds, times)
        receipts.add(self._tx, self._tid, Part.PROCESSING, self.number, self._message.SerializeToString())
        receipts.set_summary(self._tx, self._tid, summary.SerializeToString())
        receipts.index(self._tx, self._tid, self._unindexed)

    def _add_files(
        self,
        parcel: pb.Parcel,
        fate: _Fate,
        lfns: Sequence[str],
        effects: Sequence[Sequence[Effect]],
        sizes: Mapping[str, int],
        outcome: Outcome,
    ) -> None:
        files = parcel.files.add(
            lfns=lfns, left=fate.left, left_unknown=fate.left is None, result=fate.result, error=fate.error
        )
        columns = list(zip(*effects, strict=True))
        if columns:
            files.sizes.extend(real := [effect.size for effect in columns[0]])
            checksums = [effect.checksum for effect in columns[0]]
            if columns[0][0].source:
                files.sources.extend([effect.source for effect in columns[0]])
        else:
            known = outcome.files or {}
            files.sizes.extend(real := [sizes[lfn] for lfn in lfns])
            checksums = [known[lfn].checksum if lfn in known else None for lfn in lfns]
        files.checksums.extend([-1 if checksum is None else checksum for checksum in checksums])
        for (se, added), column in zip(fate.changes, columns, strict=True):
            times = [self._ms(effect.at) for effect in column]
            files.changes.add(se=se, added=added, at_ms=times)
            self._sizes[se, added] += real
            if added and (submitted := parcel.submitted_ms):
                for time in set(times):
                    self._landings[se, time - submitted] += times.count(time)


def _by_fate(
    effects: Mapping[str, Sequence[Effect]], inputs: Collection[str], done: Collection[str], outcome: Outcome
) -> dict[_Fate, list[str]]:
    groups, files = defaultdict(list), outcome.files
    for lfn, own in effects.items():
        left = None if files is None else tuple(files[lfn].good) if lfn in files else ()
        result, error = "done", ""
        if lfn not in done and lfn in inputs:
            reason = outcome.failed.get(lfn)
            result, error = ("failed", storable(str(reason), 1000)) if reason else ("untried", "")
        groups[tuple([effect[1:3] for effect in own]), left, result, error].append(lfn)
    return {_Fate(*fate): lfns for fate, lfns in groups.items()}
