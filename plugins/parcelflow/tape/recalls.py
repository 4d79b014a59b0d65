"""Asking one tape system for the files that inputs wait for, and releasing those that nobody needs any longer.

The waiting inputs say what is wanted. So a recall is cancelled, whatever has ended the wait, and a crash loses none.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from parcelflow.database import counters, inputs, names, transformations
from parcelflow.database.connection import Session
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.batching import BATCH
from parcelflow.model.clock import Id, Timer
from parcelflow.model.elements import TapePolicy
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
            for ticket, lfns in by_ticket(recall for recall in left.values() if recall.asked).items():
                self._release(lfns, ticket)
            self.session.write(queries.delete, se, left)
            places.refresh(self.runtime, se, self.runtime.catalogue.files(left))

    def _release(self, lfns: Sequence[str], ticket: str) -> None:
        """Where releases are counted, a crash or a lost reply leaves a file pinned rather than releases it twice."""
        storages, names = self.runtime.storages, self._names(lfns)
        if storages.ask_tape(self.se, lambda tape: tape.counts_releases):
            storages.ask_tape(self.se, lambda tape: tape.locate(names[:1]))  # an outage must not make us forget them
            self.session.write(queries.delete, self.se, lfns)
        storages.ask_tape(self.se, lambda tape: tape.release(names, ticket))

    def _enter_wanted(self, tids: Sequence[Id]) -> None:
        """Enter recalls in path order, as far as `max_recall` allows. A file that is larger than that goes alone."""
        used = self.session.read(queries.bytes_recalled, self.se) if tids else 0
        for tid in tids:
            for page in self._wanted(tid):
                fitting: dict[str, int] = {}
                for lfn, size in page.items():
                    if used and used + size > (self.policy.max_recall or math.inf):
                        return self.session.write(queries.add, self.se, tid, fitting)
                    fitting[lfn], used = size, used + size
                self.session.write(queries.add, self.se, tid, fitting)

    def _wanted(self, tid: Id) -> Iterator[dict[str, int]]:
        after = ""
        while page := self.session.read(queries.wanted, self.se, tid, after, _WANTED_AT_ONCE):
            yield page
            after = next(reversed(page))

    def _names(self, lfns: Sequence[str]) -> list[str]:
        return [*self.session.read(names.on_storage, self.se, lfns).values()]

    def _ask(self) -> None:
        se, after = self.se, ""
        while not self.timer.expired and (page := self.session.read(queries.to_ask_for, se, after)):
            after, lfns = page[-1].lfn, [recall.lfn for recall in page]
            while lfns:
                asked, ticket = self.runtime.storages.ask_tape(se, partial(TapeClient.recall, lfns=self._names(lfns)))
                some, lfns = lfns[: len(asked)], lfns[len(asked) :]
                self.session.write(queries.update, se, some, Asked=clock.now(), Ticket=ticket, Online=False)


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
