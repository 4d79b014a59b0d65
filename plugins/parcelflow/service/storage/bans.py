"""The operator's moves on storage elements: ban and unban."""

from contextlib import suppress
from datetime import datetime

from parcelflow.database import elements, transformations
from parcelflow.model import clock
from parcelflow.model.clock import show_time
from parcelflow.model.elements import Ban
from parcelflow.model.errors import UsageError
from parcelflow.model.units import parse_duration, parse_moment
from parcelflow.replicas.review import wake_all
from parcelflow.runtime import Runtime


def end_of_ban(text: str) -> datetime:
    """Read a duration from now, or a date in UTC."""
    with suppress(ValueError):
        return clock.now() + parse_duration(text)
    try:
        return parse_moment(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a date or a duration; write it like 2026-06-01T08:00 or 3d") from None


def ban(runtime: Runtime, se: str, until: datetime | None) -> None:
    runtime.require_se(se)
    if until and until <= clock.now():
        raise UsageError(f"{show_time(until)} is in the past")
    runtime.db.write(elements.impose_ban, Ban(se, clock.now(), until, runtime.author))
    wake_all(runtime)
    _log(runtime, f"banned {se}" + (f" until {show_time(until)}" if until else ""))


def unban(runtime: Runtime, se: str) -> None:
    runtime.require_se_ever(se)
    runtime.db.write(elements.lift_ban, se)
    wake_all(runtime)
    _log(runtime, f"unbanned {se}")


def _log(runtime: Runtime, message: str) -> None:
    runtime.db.write(transformations.log, transformations.INSTALLATION, message, runtime.author)
