"""How the storage elements stand."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from parcelflow.core.runtime import Runtime
from parcelflow.core.steps.batches import SpaceMeter
from parcelflow.database import bans, elements
from parcelflow.model.clock import show_time
from parcelflow.model.elements import Ban, Element
from parcelflow.model.errors import ConfigError, StorageError
from parcelflow.model.reasons import Reason
from parcelflow.model.records import Delta
from parcelflow.service import health, scrub_status, tape
from parcelflow.service.health import Verdict
from parcelflow.service.scrub_status import ScrubStatus
from parcelflow.service.tape import TapeQueue

_PATIENCE = 5.0  # seconds, for a storage element that a person is waiting on


@dataclass(frozen=True)
class ElementStatus:
    se: str
    site: str | None
    files: int
    bytes: int
    free: int | None
    total: int | None
    min_free: int
    files_added: int  # by the live parcels
    bytes_added: int
    files_freed: int
    bytes_freed: int
    closed: list[str]
    ban: Ban | None
    error: str | None
    note: str
    health: Verdict
    tape: list[TapeQueue]
    scrub: ScrubStatus | None


def space(runtime: Runtime, *, look: bool) -> list[ElementStatus]:
    """Return each SE's status. `look` brings the verdicts up to date, which suits a host that reaches all storage."""
    look_at_all(runtime, runtime.installation.storage if look else (), _PATIENCE)
    meter, banned = SpaceMeter(runtime, _PATIENCE), runtime.db.read(bans.current)
    return [_status(runtime, meter, se, verdict, banned.get(se)) for se, verdict in health.of_elements(runtime).items()]


def look_at_all(runtime: Runtime, ses: Iterable[str], seconds: float | None = None) -> None:
    """Bring the verdicts on storage elements up to date. One that was never used is left alone: it may not be ready."""
    used = {*runtime.db.read(elements.every), *runtime.catalogue.elements()}
    for se in filter(used.__contains__, ses):
        with suppress(StorageError, ConfigError):
            runtime.open_storage(se, seconds)


def locations(runtime: Runtime, ses: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield the namespace and the name under which OpenLineage knows each storage element."""
    for se in ses:
        root = runtime.storages.roots.get(se)
        if root and "://" in root:
            url = urlsplit(root)
            yield f"{url.scheme}://{url.netloc.rpartition('@')[2]}", url.path.strip("/") or "/"
        else:
            yield ("file", root) if root else (runtime.installation.backend.type, se)


def touched(runtime: Runtime) -> tuple[list[str], list[str]]:
    """Return the storage elements that this process has read, and those that it has written."""
    return runtime.storages.used_for("list", "read from"), runtime.storages.used_for("write to", "remove from")


def _status(runtime: Runtime, meter: SpaceMeter, se: str, verdict: Verdict, ban: Ban | None) -> ElementStatus:
    """Return one SE's status.

    If it is banned or is not itself, it is not measured: the space might be another disk's.
    """
    element, free, total = runtime.installation.storage.get(se, Element()), None, None
    caveats = list[Reason]()
    error = next((problem.cause for problem in verdict.problems if problem.kind == health.OUTAGE), None)
    try:
        if se in runtime.installation.storage and not (ban or error):
            free, total = meter(se).free, meter(se).total
            caveats = runtime.storages.in_time(se, lambda storage: storage.caveats(), _PATIENCE) if element.url else []
    except StorageError as failure:
        error = str(failure)
    closed = [access for access in ("read", "write", "remove") if not getattr(element, access)]
    notes = [f"banned by {ban.author}" + (f" until {show_time(ban.until)}" if ban.until else "")] if ban else []
    notes += [f"closed to {', '.join(closed)}"] if closed else []
    usage = runtime.catalogue.usage(se)
    scrub = scrub_status.of_element(runtime, se, usage.bytes)
    notes += map(str, caveats)
    notes += [scrub.warning] if scrub and scrub.warning else []
    note = "; ".join(dict.fromkeys(filter(None, [*notes, error, *(problem.cause for problem in verdict.problems)])))
    amounts = *usage, free, total, element.min_free, *meter.in_flight.get(se, Delta())
    return ElementStatus(
        se, element.site, *amounts, closed, ban, error, note, verdict, tape.of_element(runtime, se), scrub
    )
