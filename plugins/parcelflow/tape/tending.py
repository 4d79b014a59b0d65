"""When each tape system is polled and its recalls are seen to. One process at a time does this for each."""

import logging
from functools import partial

from parcelflow.core.runtime import STEP_SECONDS, Runtime
from parcelflow.database import bans, unmigrated
from parcelflow.database.connection import Session
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.clock import Timer
from parcelflow.model.elements import TapePolicy
from parcelflow.model.errors import StorageError
from parcelflow.model.reasons import NO_REASON
from parcelflow.tape import queries
from parcelflow.tape.polling import Poller
from parcelflow.tape.queries import PollState
from parcelflow.tape.recalls import Recaller, waiting_transformations

log = logging.getLogger(__name__)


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
    if se in session.read(bans.current) or (may_poll and not polls):
        return
    try:
        if session.read(_has_recalls, se) or (polls and session.read(unmigrated.page, se, "")):
            state = state._replace(polled=clock.now()) if polls else state
            runtime.open_storage(se)
            if polls:
                state = state._replace(
                    bookmark=Poller(runtime, session, se, policy, Timer(STEP_SECONDS)).run(state.bookmark)
                )
            Recaller(runtime, session, se, policy, Timer(STEP_SECONDS)).run()
        if polls:  # only a poll asks about every file, and so shows that an outage is over
            state = state._replace(outage=NO_REASON, since=None)
    except StorageError as error:
        log.warning("%s", error)
        state = state._replace(bookmark="", outage=error.reason, since=state.since or clock.now())
    if state != before:
        session.write(queries.save_poll_state, se, state)


def _has_recalls(tx: Tx, se: str) -> bool:
    return bool(queries.recalls(tx, se, "") or waiting_transformations(tx, se))
