"""Asking one tape system for the files that inputs wait for, and releasing those that nobody needs any longer.

The waiting inputs say what is wanted. So a recall is cancelled, whatever has ended the wait, and a crash loses none.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from parcelflow.database import bundles, counters, inputs, names, transformations
from parcelflow.database.connection import Session
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.batching import BATCH
from parcelflow.model.clock import Id, Timer
from parcelflow.model.elements import TapePolicy
from parcelflow.model.locations import member_at, stored_file
from parcelflow.model.reason_codes import Why
from parcelflow.model.records import Input, Transformation
from parcelflow.model.statuses import InputStatus, Status
from parcelflow.protocols.tape_client import TapeClient
from parcelflow.replicas import places
from parcelflow.runtime import Runtime
from parcelflow.tape import queries
from parcelflow.tape.queries import Recall

_WANTED_AT_ONCE = 10 * BATCH  # each query sorts all that wait


@dataclass
class Recaller:
    runtime: Runtime
    session: Session
    se: str
    policy: TapePolicy
    timer: Timer

    def run(self) -> None:
        waiting = self.session.read(waiting_transformations, self.se)
        self._release_unneeded(waiting)
        self._enter_wanted([one.id for one in waiting if one.status is Status.ACTIVE])
        self._ask()

    def _release_unneeded(self, waiting: Sequence[Transformation]) -> None:
        se, after, long_ago = self.se, "", clock.now() - self.policy.stuck_after
        while not self.timer.expired and (page := self.session.read(queries.unneeded, se, after, long_ago)):
            after, left = page[-1].lfn, {recall.lfn: recall for recall in page}
            for other in waiting:  # it takes the recall over, so that it is not cancelled and asked for again
                theirs = {input_.lfn for input_ in self.session.read(waiting_inputs, other.id, se, left)}
                self.session.write(queries.update, se, theirs, TransformationID=other.id)
                left = {lfn: recall for lfn, recall in left.items() if lfn not in theirs}
            in_bundles = {recall.bundle for recall in left.values() if recall.bundle}
            needed = {name for name in in_bundles if self.session.read(queries.asked_with, se, name, left)}
            for ticket, lfns in by_ticket(r for r in left.values() if r.asked and r.bundle not in needed).items():
                self._release(lfns, ticket)
            self.session.write(queries.delete, se, left)
            places.refresh(self.runtime, se, self.runtime.catalogue.files(left))

    def _release(self, lfns: Sequence[str], ticket: str) -> None:
        """Where releases are counted, a crash or a lost reply leaves a file pinned rather than releases it twice."""
        storages, names = self.runtime.storages, [*self._by_stored_file(lfns)]
        if storages.ask_tape(self.se, lambda tape: tape.counts_releases):
            storages.ask_tape(self.se, lambda tape: tape.locate(names[:1]))  # an outage must not make us forget them
            self.session.write(queries.delete, self.se, lfns)
        storages.ask_tape(self.se, lambda tape: tape.release(names, ticket))

    def _enter_wanted(self, tids: Sequence[Id]) -> None:
        """Enter recalls in path order, as far as `max_recall` allows. A file that is larger than that goes alone."""
        used = self.session.read(queries.bytes_recalled, self.se) if tids else 0
        counted = {*self.session.read(queries.bundles_recalled, self.se)} if tids else set()
        for tid in tids:
            for page in self._wanted(tid):
                locations = self.session.read(names.on_storage, self.se, page).items()
                held_by = {lfn: member.bundle for lfn, name in locations if (member := member_at(name))}
                sizes, fitting = self.session.read(bundles.sizes, self.se, {*held_by.values()}), dict[str, int]()
                for lfn, own_size in page.items():
                    size, name = sizes.get(held_by.get(lfn, ""), own_size), held_by.get(lfn)
                    more = 0 if name in counted else size
                    if used and more and used + more > (self.policy.max_recall or math.inf):
                        return self.session.write(queries.add, self.se, tid, fitting, held_by)
                    fitting[lfn], used = size, used + more
                    counted.update([name] if name else [])
                self.session.write(queries.add, self.se, tid, fitting, held_by)

    def _wanted(self, tid: Id) -> Iterator[dict[str, int]]:
        after = ""
        while page := self.session.read(queries.wanted, self.se, tid, after, _WANTED_AT_ONCE):
            yield page
            after = next(reversed(page))

    def _by_stored_file(self, lfns: Sequence[str]) -> dict[str, list[str]]:
        """Return the LFNs under the names of the files on storage that hold them."""
        found = defaultdict(list)
        for lfn, name in self.session.read(names.on_storage, self.se, lfns).items():
            found[stored_file(name)].append(lfn)
        return found

    def _ask(self) -> None:
        se, after = self.se, ""
        while not self.timer.expired and (page := self.session.read(queries.to_ask_for, se, after)):
            after, wanted = page[-1].lfn, self._by_stored_file([recall.lfn for recall in page])
            for name in wanted.keys() & {recall.bundle for recall in page}:
                if earlier := self.session.read(queries.asked_with, se, name):
                    self._note_asked(wanted.pop(name), earlier.asked, earlier.ticket)
            while wanted:
                asked, ticket = self.runtime.storages.ask_tape(se, partial(TapeClient.recall, lfns=[*wanted]))
                self._note_asked([lfn for name in asked for lfn in wanted.pop(name)], clock.now(), ticket)

    def _note_asked(self, lfns: Sequence[str], at: datetime | None, ticket: str) -> None:
        self.session.write(queries.update, self.se, lfns, Asked=at, Ticket=ticket, Online=False)


def waiting_transformations(tx: Tx, se: str) -> list[Transformation]:
    """Return the transformations that wait for recalls at `se`, those of a higher priority first."""
    censuses, cause = counters.censuses(tx), Why.RECALLING(se=se).key
    waiting = [one for one in transformations.every(tx) if one.may_work and censuses[one.id].waiting_for(cause).files]
    return sorted(waiting, key=lambda one: -transformations.priority(tx, one.id))


def waiting_inputs(tx: Tx, tid: Id, se: str, lfns: Iterable[str]) -> list[Input]:
    waiting = InputStatus.UNASSIGNED, Why.RECALLING(se=se).key
    return [input_ for input_ in inputs.for_lfns(tx, tid, lfns) if (input_.status, input_.reason.key) == waiting]


def by_ticket(recalls: Iterable[Recall]) -> dict[str, list[str]]:
    lfns = defaultdict(list)
    for recall in recalls:
        lfns[recall.ticket].append(recall.lfn)
    return lfns
