"""What monitoring is told: gauges, and the problems that no transformation's own run will report."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from parcelflow.database import counters, parcels, transformations, unmet_goals
from parcelflow.health import announcements, judge
from parcelflow.health.announcements import Subject, Troubles
from parcelflow.health.verdicts import DAMAGE, NEEDS_PERSON, Verdict, problem
from parcelflow.model import clock
from parcelflow.model.errors import ConfigError
from parcelflow.model.reasons import Reason
from parcelflow.model.records import Delta, Transformation
from parcelflow.model.statuses import LIVE_PARCELS, InputStatus, ParcelStatus
from parcelflow.replicas import policies, review
from parcelflow.runtime import Runtime
from parcelflow.service.campaigns import status
from parcelflow.service.project import HOUSEKEEPING
from parcelflow.service.storage import space
from parcelflow.tape import waits


class Watch(NamedTuple):
    gauges: dict[str, float]  # each name starts with that of a DAG
    news: Troubles


def of_transformation(runtime: Runtime, transformation: Transformation, verdict: Verdict) -> dict[str, float]:
    """Return the gauges that its own runs send."""
    read, tid, now = runtime.db.read, transformation.id, clock.now()
    census, flying = read(counters.census, tid), read(counters.traffic, tid).by_se(LIVE_PARCELS)
    oldest = [parcel.id for state in LIVE_PARCELS for parcel in read(parcels.page, tid, state, limit=1)]
    return {
        **_of_verdict(verdict),
        **{f"inputs.{state}": census.inputs(state).files for state in InputStatus},
        **{f"parcels.{state}": census.parcels.get(state, 0) for state in ParcelStatus},
        **{f"bytes_in_flight.{se}": flying.get(se, Delta()).bytes_added for se in runtime.installation.storage},
        "oldest_parcel_seconds": (now - clock.time_of(min(oldest))).total_seconds() if oldest else 0,
        **waits.metrics(runtime, waits.of_transformation(runtime, tid, census)),
    }


def watch(runtime: Runtime, troubles: Mapping[str, Sequence[Reason]]) -> Watch:
    """Judge everything. The news count as told from now on. `troubles` are what only Airflow knows, by DAG."""
    everyone, elements = status.briefs(runtime, status.names(runtime)), space.as_recorded(runtime)
    unmet, gauges = review.by_name(runtime, runtime.db.read(unmet_goals.counts)), dict[str, float]()
    for one in everyone:
        own = _of_verdict(one.health) | {"unmet_goals": unmet.get(one.name, 0)}
        gauges |= {f"{one.name}.{metric}": value for metric, value in own.items()}
    shared = waits.metrics(runtime, waits.of_installation(runtime)) | {"last_run_time": clock.now().timestamp()}
    if unprotected := policies.count_unprotected(runtime):
        shared["unprotected_files"] = unprotected.files
    for row in elements:
        shared |= {f"{metric}.{row.se}": value for metric, value in _of_element(row).items()}
    gauges |= {f"{HOUSEKEEPING}.{metric}": value for metric, value in shared.items()}

    verdicts = {Subject(one.name): one.health for one in everyone} | {Subject(r.se, True): r.health for r in elements}
    further = {Subject(name): [problem("airflow", one) for one in some] for name, some in troubles.items()}
    return Watch(gauges, announcements.take_all_news(runtime, verdicts, _scheduled(runtime), further))


def _of_verdict(verdict: Verdict) -> dict[str, float]:
    return {"healthy": int(verdict.healthy), "needs_person": int(verdict.state == NEEDS_PERSON)}


def _of_element(row: space.ElementStatus) -> dict[str, float]:
    gauges = _of_verdict(row.health)
    gauges["damaged_copies"] = sum(one.count for one in row.health.problems if one.kind == DAMAGE)
    known = {
        "free_bytes": row.free,
        "total_bytes": row.total,
        "scrub_lag_seconds": row.scrub.lag if row.scrub else None,
    }
    return gauges | {metric: value for metric, value in known.items() if value is not None}


def _scheduled(runtime: Runtime) -> list[str]:
    """Return the transformations that have a run coming."""
    paused, found = judge.paused_dags(runtime), []
    for transformation in runtime.db.read(transformations.every):
        with suppress(ConfigError):
            if transformation.name not in paused and runtime.definition(transformation.name).schedule:
                found.append(transformation.name)
    return found
