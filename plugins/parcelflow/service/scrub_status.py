"""How far each storage element's scrub is, and what is wrong with it."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from parcelflow.core.runtime import Runtime
from parcelflow.database import scrubs
from parcelflow.model import clock
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason

_SLACK = timedelta(hours=1)


@dataclass(frozen=True)
class ScrubStatus:
    done: float  # the share of this pass, by bytes
    due: datetime | None  # when it should end; None if the element has never been scrubbed
    last_finished: datetime | None
    warning: str | None


def of_element(runtime: Runtime, se: str, size: int) -> ScrubStatus | None:
    """`size` is that of all the copies at `se`."""
    element = runtime.installation.storage.get(se)
    if not element or not (policy := element.scrub):
        return None
    seconds = max(policy.every.total_seconds(), 1)
    is_slow = policy.rate and size / policy.rate > seconds and not element.tape_system  # most of a tape is never read
    slow = Why.SCRUB_TOO_SLOW(se=se, rate=size / seconds)
    warning = f"{slow}; {slow.remedy}" if is_slow else None
    if not (state := runtime.db.read(scrubs.find, se)):
        return ScrubStatus(0, None, None, warning)
    if state.started > clock.now():
        return ScrubStatus(1, state.started, state.finished, warning)
    return ScrubStatus(min(state.size / max(size, 1), 1), state.started + policy.every, state.finished, warning)


def troubles(runtime: Runtime, se: str) -> Iterator[Reason]:
    if (policy := runtime.installation.storage[se].scrub) and (state := runtime.db.read(scrubs.find, se)):
        if state.unreadable:
            yield Why.SCRUB_UNREADABLE(se=se, lfn=state.unreadable[0])
        if clock.now() > state.started + 2 * policy.every + _SLACK:
            yield Why.SCRUB_STALLED(se=se)
