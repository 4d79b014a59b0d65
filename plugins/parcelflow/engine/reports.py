"""Answers for people, as the plain data that `--json` prints. Only reads."""

from collections.abc import Iterator

from parcelflow.engine import health
from parcelflow.engine.facts import Gauge
from parcelflow.engine.runtime import Runtime
from parcelflow.model import clock
from parcelflow.model.clock import show_id
from parcelflow.model.errors import StorageError
from parcelflow.model.lfn import show_checksum
from parcelflow.model.records import Delta, Input, Json, Reason, Transformation
from parcelflow.model.states import BLOCKED_TWIN, LIVE_PARCELS, InputStatus, ParcelStatus, Status
from parcelflow.model.units import counted
from parcelflow.store import (
    actions,
    alarms,
    bans,
    claims,
    counters,
    inputs,
    parcels,
    rounds,
    samples,
    staging,
    transformations,
)

_PARCEL_ORDER = list(ParcelStatus)
PATIENCE = 5.0  # seconds, for a storage element that a person is waiting on


def status(runtime: Runtime, transformation: Transformation) -> dict[str, Json]:
    census = runtime.db.read(counters.census, transformation.id)
    traffic = runtime.db.read(counters.traffic, transformation.id).rows
    rows = sorted(traffic.items(), key=lambda row: (row[0][2], _PARCEL_ORDER.index(row[0][1])))
    return {
        "name": transformation.name,
        "status": transformation.status.value,
        "note": transformation.note,
        "feeder": transformation.feeder.value,
        "health": health.of_transformation(runtime, transformation).as_json(),
        "files": _files(runtime, transformation),
        "inputs": census.inputs_by_status,
        "bytes": {status: census.inputs(InputStatus(status)).bytes for status in census.inputs_by_status},
        "parcels": {status.value: census.parcels[status] for status in ParcelStatus if status in census.parcels},
        "storage": [{"se": se, "status": status.value, **delta._asdict()} for (_, status, se), delta in rows],
        "waiting": health.causes(runtime, transformation, census, InputStatus.UNASSIGNED),
        "quarantine": health.causes(runtime, transformation, census, InputStatus.PROBLEMATIC),
        "actions": [
            {"phase": phase.value, "name": name, "status": result.status.value, "message": result.message}
            for phase in BLOCKED_TWIN
            for name, result in runtime.db.read(actions.results, transformation.id, phase).items()
        ],
    }


def _files(runtime: Runtime, transformation: Transformation) -> dict[str, int]:
    """Unlike the inputs, these count a file once however many rounds it has been in."""
    now, repeats = runtime.db.read(samples.current, transformation.id), runtime.db.read(rounds.tally, transformation.id)
    return {
        "fed": now.files_fed,
        "processed": now.files_processed,
        "bytes_fed": now.bytes_fed,
        "bytes_processed": now.bytes_processed,
        "checked_again": repeats.fed.files,
        "copies_restored": sum(amount.files for amount in repeats.restored_at().values()),
    }


def done(runtime: Runtime, name: str) -> dict[str, Delta]:
    """What has really been added and freed, by storage element."""
    return runtime.db.read(counters.traffic, runtime.transformation(name).id).by_se([ParcelStatus.DONE])


def troubles(runtime: Runtime, transformation: Transformation) -> list[Json]:
    """All that is wrong with it, grouped by cause."""
    problems = health.of_transformation(runtime, transformation).problems
    return [{"transformation": transformation.name, **problem.as_json()} for problem in problems]


def element_troubles(runtime: Runtime) -> list[Json]:
    verdicts = health.of_elements(runtime).items()
    return [{"transformation": None, "se": se, **p.as_json()} for se, verdict in verdicts for p in verdict.problems]


def space(runtime: Runtime) -> list[Json]:
    """A storage element that is banned, or is not itself, is not measured: the space might be another disk's."""
    gauge, banned, rows = Gauge(runtime, PATIENCE), runtime.db.read(bans.current), []
    for se, verdict in health.of_elements(runtime).items():
        element = runtime.installation.storage.get(se)
        held, ban = runtime.backend.catalogue.usage(se), banned.get(se)
        row: dict[str, Json] = {"se": se, "site": element and element.site, "files": held.files, "bytes": held.bytes}
        row |= {
            "free": None,
            "total": None,
            "error": next((p.cause for p in verdict.problems if p.kind == "outage"), None),
        }
        try:
            if element and not (ban or row["error"]):
                row |= {"free": gauge(se).free, "total": gauge(se).total}
        except StorageError as error:
            row["error"] = str(error)
        row |= {"min_free": element.min_free if element else 0, **gauge.in_flight.get(se, Delta())._asdict()}
        row["closed"] = [access for access in ("read", "write", "remove") if element and not getattr(element, access)]
        row["ban"] = ban and {"since": ban.since, "until": ban.until, "author": ban.author}
        notes = [
            ban and f"banned by {ban.author}" + (f" until {clock.show_time(ban.until)}" if ban.until else ""),
            row["closed"] and f"closed to {', '.join(row['closed'])}",
            row["error"],
            *(problem.cause for problem in verdict.problems),
        ]
        rows.append(
            row | {"note": "; ".join(dict.fromkeys(str(note) for note in notes if note)), "health": verdict.as_json()}
        )
    return rows


def lfns(runtime: Runtime, transformation: Transformation, wanted: InputStatus | None) -> Iterator[str]:
    """One for each input."""
    for lane in runtime.db.read(counters.census, transformation.id).lanes:
        last = None
        while wanted in (None, lane.status) and (
            page := runtime.db.read(inputs.head, transformation.id, lane, after=last)
        ):
            yield from (input_.lfn for input_ in page)
            last = page[-1]


def why(runtime: Runtime, lfn: str) -> dict[str, Json]:
    read = runtime.db.read
    file = runtime.backend.catalogue.files([lfn]).get(lfn)
    holds, temporary = read(staging.live_holds, [lfn], clock.now()), read(staging.temporary, [lfn])
    return {
        "lfn": lfn,
        "size": file and file.size,
        "checksum": show_checksum(file.checksum) if file and file.checksum is not None else None,
        "replicas": [
            {
                "se": se,
                "state": replica.state.value,
                "held_by": holds.get((lfn, se)),
                "temporary": (lfn, se) in temporary,
            }
            for se, replica in sorted(file.replicas.items() if file else ())
        ],
        "inputs": [
            _explain(runtime, transformation, input_)
            for transformation in read(transformations.every)
            for input_ in read(inputs.for_lfns, transformation.id, [lfn])
        ],
    }


def _explain(runtime: Runtime, transformation: Transformation, input_: Input) -> dict[str, Json]:
    name, reason = transformation.name, input_.reason
    if input_.status is InputStatus.ASSIGNED:
        reason = _in_parcel(runtime, transformation, input_.lfn)
    elif input_.status is InputStatus.UNASSIGNED and transformation.status is not Status.ACTIVE:
        reason = Reason(f"{name} is {transformation.status}", transformation.note, f"parcelflow resume {name}")
    elif input_.status is InputStatus.UNASSIGNED and not reason.cause:
        reason = Reason("not packed yet", reason.detail, f"the next run of {name}")
    remedy = reason.remedy
    if input_.status is InputStatus.PROBLEMATIC:
        remedy = "; ".join(filter(None, (remedy, f"`parcelflow retry {name} LFN` or `parcelflow skip {name} LFN`")))
    return {
        "transformation": name,
        "status": input_.status.value,
        "descriptor": dict(input_.descriptor),
        "errors": input_.errors,
        "since": input_.since,
        "reason": str(reason),
        "remedy": remedy,
    }


def _in_parcel(runtime: Runtime, transformation: Transformation, lfn: str) -> Reason:
    claim = runtime.db.read(claims.on, [lfn]).get(lfn)
    for parcel in runtime.db.read(parcels.by_id, [claim.parcel] if claim else []):
        news = [_show_alarm(alarm) for alarm in runtime.db.read(alarms.latest, transformation.id, [parcel.id])]
        request = f", request {parcel.request_id}" if parcel.request_id else ""
        if parcel.status is ParcelStatus.UNASSIGNED:
            remedy = f"the next run of {transformation.name}, while it is Active"
        else:
            remedy = "the backend's finishing it; `parcelflow reassign` calls it back"
            news = news or [runtime.backend.explain(parcel)]
            news += [f"its deadline is {clock.show_time(parcel.deadline)}"] if parcel.deadline else []
        return Reason(f"in parcel {show_id(parcel.id)} ({parcel.status}{request})", "; ".join(news), remedy)
    return Reason("its parcel has just settled")


def _show_alarm(alarm: alarms.Alarm) -> str:
    return (
        f"{alarm.kind} alarm, {counted(alarm.times, 'time')} since {clock.show_time(alarm.first_seen)}: {alarm.message}"
    )


def metrics(runtime: Runtime, transformation: Transformation) -> dict[str, float]:
    read, tid, now = runtime.db.read, transformation.id, clock.now()
    census, flying = read(counters.census, tid), read(counters.traffic, tid).by_se(LIVE_PARCELS)
    oldest = [parcel.id for status in LIVE_PARCELS for parcel in read(parcels.page, tid, status, limit=1)]
    return {
        **{f"inputs.{status}": census.inputs(status).files for status in InputStatus},
        **{f"parcels.{status}": census.parcels.get(status, 0) for status in ParcelStatus},
        **{f"bytes_in_flight.{se}": flying.get(se, Delta()).bytes_added for se in runtime.installation.storage},
        "oldest_parcel_seconds": (now - clock.time_of(min(oldest))).total_seconds() if oldest else 0,
    }
