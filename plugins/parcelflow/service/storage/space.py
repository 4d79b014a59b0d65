"""How the storage elements stand."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from urllib.parse import urlsplit

from parcelflow.core.steps.batches import SpaceMeter, free_and_total
from parcelflow.database import bundles, counters, elements, samples, versions
from parcelflow.database.samples import SpaceSample
from parcelflow.health import element_health
from parcelflow.health.verdicts import OUTAGE, Verdict
from parcelflow.model import clock
from parcelflow.model.clock import show_time
from parcelflow.model.elements import Ban, Element
from parcelflow.model.errors import ConfigError, StorageError
from parcelflow.model.reasons import Reason
from parcelflow.model.records import Amount, Delta
from parcelflow.model.statuses import LIVE_PARCELS
from parcelflow.model.units import counted, show_size
from parcelflow.replicas import scrub
from parcelflow.replicas.scrub import ScrubStatus
from parcelflow.runtime import Runtime
from parcelflow.tape import waits
from parcelflow.tape.waits import TapeQueue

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
    measured: datetime | None
    bundles: int  # `files` counts their members, and `bytes` all that they take
    old_files: int  # the old versions among them
    old_bytes: int


def space(runtime: Runtime) -> list[ElementStatus]:
    """Look at each SE, and return how it stands. This is for a host that reaches all storage."""
    look_at_all(runtime, runtime.installation.storage, _PATIENCE)
    errors = measure(runtime, runtime.installation.storage, _PATIENCE)
    caveats = {}
    for se in runtime.storages.roots.keys() - errors.keys() - runtime.db.read(elements.bans).keys():
        with suppress(StorageError):
            caveats[se] = runtime.storages.in_time(se, lambda storage: storage.caveats(), _PATIENCE)
    return as_recorded(runtime, errors, caveats)


def as_recorded(
    runtime: Runtime, errors: Mapping[str, str] = {}, caveats: Mapping[str, Sequence[Reason]] = {}
) -> list[ElementStatus]:
    """Return how each SE stood when it was last looked at. No storage is asked."""
    banned, moving = runtime.db.read(elements.bans), runtime.db.read(counters.traffic).by_se(LIVE_PARCELS)
    return [
        _status(runtime, se, verdict, banned.get(se), moving.get(se, Delta()), errors.get(se), caveats.get(se, ()))
        for se, verdict in element_health.of_elements(runtime).items()
    ]


def measure(runtime: Runtime, ses: Iterable[str], seconds: float | None = None) -> dict[str, str]:
    """Record the space of these SEs, and return why any could not be measured.

    One that is banned or is not itself is left out, since the space might be another disk's.
    """
    meter, identities, errors = SpaceMeter(runtime, seconds), replace(runtime.identities, writes=False), {}
    left_out = {*runtime.db.read(elements.bans), *(se for se, e in runtime.db.read(elements.every).items() if e.since)}
    for se in ses:
        try:
            if se not in left_out:
                if runtime.installation.storage[se].queue:  # its root may be mounted only at its own site
                    identities.confirm(se, seconds)
                sample = SpaceSample(clock.now(), *_on_storage(runtime, se), *meter.reported(se) or (None, None))
                runtime.db.write(samples.add_space, se, sample)
        except (StorageError, ConfigError) as error:
            errors[se] = str(error)
    return errors


def over_time(runtime: Runtime, se: str) -> list[SpaceSample]:
    return runtime.db.read(samples.read_space, se)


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


def _on_storage(runtime: Runtime, se: str) -> Amount:
    return runtime.catalogue.usage(se).plus(0, runtime.db.read(bundles.stored, se).spare_bytes)


def _status(
    runtime: Runtime,
    se: str,
    verdict: Verdict,
    ban: Ban | None,
    moving: Delta,
    error: str | None,
    caveats: Sequence[Reason],
) -> ElementStatus:
    element, sample = runtime.installation.storage.get(se, Element()), runtime.db.read(samples.latest_space, se)
    error = next((problem.cause for problem in verdict.problems if problem.kind == OUTAGE), error)
    is_dear = sample and not runtime.catalogue.registers_sightings  # another system's catalogue takes time to sum
    usage = Amount(sample.files, sample.bytes) if sample and is_dear else _on_storage(runtime, se)
    reported = (sample.free, sample.total) if sample and sample.free is not None and sample.total is not None else None
    is_known = se in runtime.installation.storage and not (ban or error)
    room = free_and_total(element, usage.bytes, reported) if is_known else (None, None)
    stored = runtime.db.read(bundles.stored, se)
    closed = [access for access in ("read", "write", "remove") if not getattr(element, access)]
    scrubbing = scrub.status(runtime, se, usage.bytes - stored.spare_bytes)
    notes = [f"banned by {ban.author}" + (f" until {show_time(ban.until)}" if ban.until else "")] if ban else []
    notes += [f"closed to {', '.join(closed)}"] if closed else []
    notes += [counted(stored.bundles, "bundle")] if stored.bundles else []
    notes += [f"{show_size(stored.freed_bytes)} of freed members"] if stored.freed_bytes else []
    old = runtime.db.read(versions.amount_at, se)
    notes += [f"{counted(old.files, 'old version')} ({show_size(old.bytes)})"] if old.files else []
    notes += map(str, caveats)
    notes += [scrubbing.warning] if scrubbing and scrubbing.warning else []
    note = "; ".join(dict.fromkeys(filter(None, [*notes, error, *(problem.cause for problem in verdict.problems)])))
    amounts, queues = (*usage, *room, element.min_free, *moving), waits.of_element(runtime, se)
    return ElementStatus(
        se,
        element.site,
        *amounts,
        closed,
        ban,
        error,
        note,
        verdict,
        queues,
        scrubbing,
        sample.at if sample else None,
        stored.bundles,
        *old,
    )
