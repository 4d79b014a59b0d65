"""Adding to a receipt, in the transaction that does what it records."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from functools import cache
from operator import attrgetter
from typing import NamedTuple

from parcelflow.contracts.backend import Effect, Outcome
from parcelflow.database import receipts
from parcelflow.database.inputs import Member
from parcelflow.database.receipts import Part
from parcelflow.database.tx import Tx
from parcelflow.database.types import storable
from parcelflow.model import clock
from parcelflow.model.clock import Id, ms_of
from parcelflow.model.records import Input
from parcelflow.receipts import receipt_pb2 as pb
from parcelflow.receipts.timing import observe, to_ms

LOST, CONFIRMED = "Lost", "Confirmed lost"
"""The outcomes of entries for copies that a person declared lost: good ones, and those that had been found damaged."""
PUT = "Put"
"""The outcome of an entry for files that `put` has brought in."""

FOUND = "Found"
"""Starts the outcome of an entry for damage that was seen."""


class Origin(NamedTuple):
    """Where a parcel came from."""

    id: Id
    definition: str
    packed_by: str
    submitted: datetime | None = None
    request_id: int | None = None


_Fate = tuple[tuple[tuple[str, bool], ...], tuple[str, ...] | None, str, str, bool]
"""A file's changes, the copies left, its result, its error, and whether it is in a round."""

_CHANGE = attrgetter("se", "added")


def summary_of(tx: Tx, tid: Id) -> pb.Summary:
    return pb.Summary.FromString(receipts.get(tx, tid, Part.SUMMARY))


def keep_input_counts(tx: Tx, tid: Id, counts: Mapping[str, int]) -> None:
    """Store the final counts of inputs, before their rows and counters are deleted."""
    summary = summary_of(tx, tid)
    summary.inputs.update(counts)
    receipts.replace(tx, tid, Part.SUMMARY, summary.SerializeToString())


class Chunk:
    """The parcels that end in one transaction. Whoever finishes their inputs stores `number` with them."""

    def __init__(self, tx: Tx, tid: Id, author: str, from_rounds: Collection[str] = ()) -> None:
        self._tx, self._tid, self._from_rounds = tx, tid, from_rounds
        self._summary = summary_of(tx, tid)
        self.number = self._summary.chunks + 1
        self._ms = cache(to_ms)
        self._message = pb.Processing(settled_ms=to_ms(clock.now()), settled_by=storable(author, 1000))
        self._unindexed: list[tuple[str, int]] = []
        self._outcomes = Counter[str]()
        self._steps: dict[str, list[int]] = defaultdict(list)
        self._landings: dict[str, list[int]] = defaultdict(list)
        self._sizes: dict[tuple[str, bool], list[int]] = defaultdict(list)

    def add(
        self, origin: Origin, status: str, inputs: Sequence[Input | Member], outcome: Outcome, *, partial: bool = False
    ) -> None:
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
        for (_, left, result, error, from_round), effects in self._by_fate(sizes, outcome, partial).items():
            files = parcel.files.add(lfns=effects, left=left, left_unknown=left is None, result=result, error=error)
            files.from_round = from_round
            if any(effects.values()):
                self._add_changes(files, effects.values(), submitted)
            else:
                known = outcome.files or {}
                _describe(files, [sizes[lfn] for lfn in effects], [f and f.checksum for f in map(known.get, effects)])

        if submitted:
            settled, steps = self._message.settled_ms, self._steps
            steps["pack"].append(packed - ms_of(min(map(attrgetter("id"), inputs))))
            steps["dispatch"].append(submitted - packed)
            steps["transfer"].append((ended or settled) - submitted)
            if ended:
                steps["poll"].append(settled - ended)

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
            for name, durations in seen.items():
                observe(distributions[name], durations)
        receipts.add(self._tx, self._tid, Part.PROCESSING, self.number, self._message.SerializeToString())
        receipts.replace(self._tx, self._tid, Part.SUMMARY, summary.SerializeToString())
        receipts.index(self._tx, self._tid, self._unindexed)

    def _by_fate(
        self, inputs: Collection[str], outcome: Outcome, partial: bool
    ) -> dict[_Fate, dict[str, list[Effect]]]:
        """Group the files' effects, so that files which fared alike are together."""
        effects: dict[str, list[Effect]] = {lfn: [] for lfn in inputs}
        for effect in outcome.effects:
            effects.setdefault(effect.lfn, []).append(effect)
        groups: dict[_Fate, dict[str, list[Effect]]] = defaultdict(dict)
        done, files = set(outcome.done), outcome.files
        for lfn, own in effects.items():
            left = None if files is None else tuple(files[lfn].good) if lfn in files else ()
            result, error = "partial" if partial else "done", ""
            if partial or lfn not in done or lfn not in inputs:  # no input will point to this chunk
                self._unindexed.append((lfn, self.number))
                if lfn in inputs and lfn not in done:
                    reason = outcome.failed.get(lfn)
                    result, error = ("failed", storable(str(reason), 1000)) if reason else ("untried", "")
            from_round = bool(self._from_rounds) and ((own and own[0].source) or lfn) in self._from_rounds
            groups[tuple(map(_CHANGE, own)), left, result, error, from_round][lfn] = own
        return groups

    def _add_changes(self, files: pb.Files, effects: Iterable[Sequence[Effect]], submitted: int) -> None:
        for index, column in enumerate(zip(*effects, strict=True)):
            _, ses, added, sizes, checksums, moments, sources = zip(*column, strict=True)
            if not index:
                _describe(files, sizes, checksums)
                if sources[0]:
                    files.sources.extend(sources)
            files.changes.add(se=ses[0], added=added[0], at_ms=(times := list(map(self._ms, moments))))
            self._sizes[ses[0], added[0]] += sizes
            if added[0] and submitted:
                self._landings[ses[0]] += [time - submitted for time in times]


def _describe(files: pb.Files, sizes: Iterable[int], checksums: Iterable[int | None]) -> None:
    files.sizes.extend(sizes)
    files.checksums.extend([-1 if checksum is None else checksum for checksum in checksums])
