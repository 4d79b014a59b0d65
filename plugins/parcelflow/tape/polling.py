"""Asking each tape system about migrations and recalls when its `poll` is due. One process at a time does this."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from parcelflow.contracts.tape import Location
from parcelflow.database import elements, inputs, transformations
from parcelflow.database.connection import Session
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.batching import BATCH
from parcelflow.model.clock import Timer
from parcelflow.model.elements import TapePolicy
from parcelflow.model.errors import StorageError
from parcelflow.model.files import Place, ReadFailure, Sighting
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import NO_REASON
from parcelflow.model.statuses import InputStatus
from parcelflow.replicas import places, store
from parcelflow.runtime import STEP_SECONDS, Runtime
from parcelflow.tape import queries
from parcelflow.tape.queries import PollState, Recall
from parcelflow.tape.recalls import Recaller, by_ticket, waiting_inputs, waiting_transformations

log = logging.getLogger(__name__)

_MOST_FAILURES = 3
"""After this many failed recalls, a copy is unreadable, and the inputs that wait for it go into quarantine."""


def poll_if_due(runtime: Runtime) -> None:
    """Poll each tape system whose `poll` is due, and see to its recalls."""
    for se, policy in policies(runtime).items():
        if _is_due(runtime.db.read(queries.poll_state, se), policy):
            runtime.db.if_free(f"tape-{se}", partial(_tend, runtime, se, policy, True))


def update_recalls(runtime: Runtime) -> None:
    """Release the files that are no longer needed, and ask for those that are, without waiting for a poll."""
    for se, policy in policies(runtime).items():
        runtime.db.if_free(f"tape-{se}", partial(_tend, runtime, se, policy, False))


def policies(runtime: Runtime) -> dict[str, TapePolicy]:
    """Return the policy of each storage element whose tape system we ask."""
    storage = runtime.installation.storage
    return {se: element.tape_system for se, element in storage.items() if element.tape_system and element.asks_tape}


def _is_due(state: PollState, policy: TapePolicy) -> bool:
    return bool(state.bookmark) or clock.now() >= state.polled + policy.poll


def _tend(runtime: Runtime, se: str, policy: TapePolicy, may_poll: bool, session: Session) -> None:
    state = before = session.read(queries.poll_state, se)
    polls = may_poll and _is_due(state, policy)
    if se in session.read(elements.bans) or (may_poll and not polls):
        return
    try:
        if session.read(_has_recalls, se) or (polls and session.read(store.unmigrated, se, "")):
            state = state._replace(polled=clock.now()) if polls else state
            runtime.open_storage(se)
            if polls:
                state = state._replace(
                    bookmark=Poller(runtime, session, se, policy, Timer(STEP_SECONDS)).run(state.bookmark)
                )
            Recaller(runtime, session, se, policy, Timer(STEP_SECONDS)).run()
        elif polls and session.read(queries.errors, se):
            session.write(queries.save_errors, se, "", None, {})
        if polls:  # only a poll asks about every file, and so shows that an outage is over
            state = state._replace(outage=NO_REASON, since=None)
    except StorageError as error:
        log.warning("%s", error)
        state = state._replace(bookmark="", outage=error.reason, since=state.since or clock.now())
    if state != before:
        session.write(queries.save_poll_state, se, state)


def _has_recalls(tx: Tx, se: str) -> bool:
    return bool(queries.recalls(tx, se, "") or waiting_transformations(tx, se))


def _has_failed(location: Location) -> bool:
    return location.place is Place.TAPE and bool(location.failure)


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
            if not (lfns := sorted({*recalls, *self.session.read(store.unmigrated, self.se, after)})[:BATCH]):
                self.session.write(queries.save_errors, self.se, after, None, {})
                return ""
            errors = self._poll(lfns, [recalls[lfn] for lfn in lfns if lfn in recalls and recalls[lfn].asked])
            self.session.write(queries.save_errors, self.se, after, lfns[-1], errors)
            after = lfns[-1]
            if self.timer.expired:
                return after

    def _poll(self, lfns: Sequence[str], recalls: Sequence[Recall]) -> dict[str, str]:
        """Record where the files are and how their recalls stand. Return the other errors that are given for them."""
        files, tickets = self.runtime.catalogue.files(lfns), by_ticket(recalls)
        tickets[""] += set(lfns).difference(recall.lfn for recall in recalls)
        locations: dict[str, Location] = {}
        for ticket, some in tickets.items():
            locations |= self.runtime.identities.locate(self.se, some, ticket)
        places.record(self.runtime, files, places.located(files, self.se, locations))
        failed = [r for r in recalls if r.lfn in locations and _has_failed(locations[r.lfn])]
        self.runtime.catalogue.record([self._sighting_of_failure(recall) for recall in failed])
        self.session.write(self._follow, [recall for recall in recalls if recall.lfn in locations], locations)
        return {lfn: location.complaint for lfn, location in locations.items() if location.complaint}

    def _sighting_of_failure(self, recall: Recall) -> Sighting:
        failure = ReadFailure.LASTING if recall.failures + 1 >= _MOST_FAILURES else ReadFailure.PASSING
        return Sighting(recall.lfn, self.se, None, failure=failure)

    def _follow(self, tx: Tx, recalls: Sequence[Recall], locations: Mapping[str, Location]) -> None:
        online = {lfn for lfn, location in locations.items() if location.place and location.place.is_online}
        arrived = [recall.lfn for recall in recalls if recall.lfn in online and not recall.online]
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
