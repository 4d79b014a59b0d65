"""Looking after what no DAG of its own does. It starts no work."""

import logging
from datetime import timedelta
from typing import NamedTuple

from parcelflow.core.recount import fold
from parcelflow.core.steps.close import close
from parcelflow.core.steps.poll import poll
from parcelflow.database import counters, losses, transformations
from parcelflow.health import alarms, element_health
from parcelflow.model import clock
from parcelflow.model.clock import Timer
from parcelflow.model.errors import ParcelflowError
from parcelflow.model.statuses import BLOCKED_TWIN, LIVE_PARCELS
from parcelflow.replicas import policies, scrub
from parcelflow.replicas.review import review_unmet
from parcelflow.runtime import STEP_SECONDS, Runtime
from parcelflow.service.data import report
from parcelflow.service.storage import space
from parcelflow.tape import polling
from parcelflow.versions.taking import ask_about_the_rest

log = logging.getLogger(__name__)

_SETTLED_ALARMS_LAST = timedelta(days=1)
_MEASURING_SECONDS, _COMPARING_SECONDS = 10.0, 30.0
_LOSSES_LAST = timedelta(days=7)  # longer than any parcel should


class Holding(NamedTuple):
    status: str
    parcels: int
    bytes: dict[str, int]  # on their way to each storage element


class Housekeeping(NamedTuple):
    folded: int  # rows of the counters' journals
    holding: dict[str, Holding]  # the transformations that still have live parcels
    errors: dict[str, str]
    ailing: dict[str, str]  # the storage elements that need a person, and why


def keep_house(runtime: Runtime) -> Housekeeping:
    """Fold the counters, settle every parcel that has ended, poll the tape systems, and report what is still held.

    Polling is safe beside a transformation's own DAG, so there is no need to know whose is paused or gone.
    """
    folded, errors = fold(runtime, Timer(STEP_SECONDS)), {}
    runtime.db.write(alarms.expire, clock.now() - _SETTLED_ALARMS_LAST)
    runtime.db.write(losses.expire, clock.now() - _LOSSES_LAST)
    space.look_at_all(runtime, [se for se, element in runtime.installation.storage.items() if not element.queue])
    space.measure(runtime, runtime.installation.storage, _MEASURING_SECONDS)
    runtime.backend.worker.tidy()
    ask_about_the_rest(runtime)
    review_unmet(runtime)
    scrub.note_configured(runtime)
    policies.compare_all(runtime, Timer(_COMPARING_SECONDS), routine_too=True)
    censuses = runtime.db.read(counters.censuses)
    everyone = runtime.db.read(transformations.every)
    for transformation in everyone:
        try:
            if censuses[transformation.id].live_parcels:
                log.info("%s: %s", transformation.name, " ".join(poll(runtime, transformation.name).sentences()))
            if transformation.status in BLOCKED_TWIN:
                close(runtime, transformation.name)
        except ParcelflowError as error:  # one transformation's trouble must not starve the others
            errors[transformation.name] = str(error)
    polling.poll_if_due(runtime)
    report.add_up_months(runtime, Timer(STEP_SECONDS))
    runtime.backend.worker.keep_house()

    censuses, traffic = runtime.db.read(counters.censuses), runtime.db.read(counters.traffic)
    holding = {
        t.name: Holding(
            t.status.value, live, {se: d.bytes_added for se, d in traffic.by_se(LIVE_PARCELS, t.id).items()}
        )
        for t in everyone
        if (live := censuses[t.id].live_parcels)
    }
    ailing = {se: verdict.cause for se, verdict in element_health.of_elements(runtime).items() if not verdict.healthy}
    return Housekeeping(folded, holding, errors, ailing)
