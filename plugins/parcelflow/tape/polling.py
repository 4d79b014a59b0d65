"""Asking one tape system about the copies that wait for migration, and about the files that were recalled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from parcelflow.contracts.tape import Location
from parcelflow.core import places
from parcelflow.core.runtime import Runtime
from parcelflow.database import inputs, transformations, unmigrated
from parcelflow.database.connection import Session
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.batching import BATCH
from parcelflow.model.clock import Timer
from parcelflow.model.elements import TapePolicy
from parcelflow.model.files import Place
from parcelflow.model.reason_codes import Why
from parcelflow.model.statuses import InputStatus
from parcelflow.tape import queries
from parcelflow.tape.queries import Recall
from parcelflow.tape.recalls import by_ticket, waiting_inputs, waiting_transformations

_MOST_FAILURES = 3
"""After this many failed recalls of a file, the inputs that wait for it go into quarantine."""


@dataclass
class Poller:
    runtime: Runtime
    session: Session
    se: str
    policy: TapePolicy
    timer: Timer

    def run(self, after: str) -> str:
        """Poll the files beyond `after`. Return the last LFN if time runs out, and otherwise nothing."""
        while True:
            recalls = {recall.lfn: recall for recall in self.session.read(queries.recalls, self.se, after)}
            if not (lfns := sorted({*recalls, *self.session.read(unmigrated.page, self.se, after)})[:BATCH]):
                return ""
            self._poll(lfns, [recalls[lfn] for lfn in lfns if lfn in recalls and recalls[lfn].asked])
            after = lfns[-1]
            if self.timer.expired:
                return after

    def _poll(self, lfns: Sequence[str], recalls: Sequence[Recall]) -> None:
        files, tickets = self.runtime.catalogue.files(lfns), by_ticket(recalls)
        tickets[""] += set(lfns).difference(recall.lfn for recall in recalls)
        locations: dict[str, Location] = {}
        for ticket, some in tickets.items():
            locations |= self.runtime.identities.locate(self.se, some, ticket)
        places.record(self.runtime, files, places.located(files, self.se, locations))
        self.session.write(self._follow, [recall for recall in recalls if recall.lfn in locations], locations)

    def _follow(self, tx: Tx, recalls: Sequence[Recall], locations: Mapping[str, Location]) -> None:
        arrived = [recall.lfn for recall in recalls if locations[recall.lfn].place.is_online and not recall.online]
        offline = [recall for recall in recalls if locations[recall.lfn].place is Place.TAPE]
        failed = [recall for recall in offline if locations[recall.lfn].failure]
        undone = [recall.lfn for recall in offline if self._is_undone(recall, locations[recall.lfn])]
        hopeless = {
            recall.lfn: locations[recall.lfn].failure for recall in failed if recall.failures + 1 >= _MOST_FAILURES
        }
        queries.update(tx, self.se, arrived, Online=True, Asked=clock.now())
        queries.delete(tx, self.se, undone)  # a file that is still wanted is then asked for like any other
        queries.count_failure(tx, self.se, [recall.lfn for recall in failed])
        if hopeless:
            self._give_up(tx, hopeless)

    def _is_undone(self, recall: Recall, location: Location) -> bool:
        """Say whether the recall of a file that is offline is forgotten, or was undone by an eviction."""
        assert recall.asked
        if recall.online or location.failure:
            return not location.failure
        # A system may take a moment to list a new request. One that does not list them is given much longer.
        patience = self.policy.stuck_after if location.recalling is None else self.policy.poll
        return not location.recalling and clock.now() - recall.asked >= patience

    def _give_up(self, tx: Tx, failures: Mapping[str, str]) -> None:
        for tid in sorted(one.id for one in waiting_transformations(tx, self.se)):
            transformations.lock(tx, tid)
            for input_ in waiting_inputs(tx, tid, self.se, failures):
                reason = Why.RECALL_FAILED(se=self.se, times=_MOST_FAILURES, message=failures[input_.lfn])
                inputs.move(tx, tid, [input_], InputStatus.PROBLEMATIC, reason=reason.at(self.se))
        queries.delete(tx, self.se, failures)
