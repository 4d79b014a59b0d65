"""Looking after what no DAG of its own does. It starts no work."""

import logging
from datetime import timedelta

from parcelflow.engine import health, sites
from parcelflow.engine.close import close
from parcelflow.engine.counting import fold
from parcelflow.engine.goals import review_everything_unmet
from parcelflow.engine.poll import poll
from parcelflow.engine.runtime import STEP_SECONDS, Runtime
from parcelflow.model import clock
from parcelflow.model.clock import Timer
from parcelflow.model.errors import ParcelflowError
from parcelflow.model.records import Json
from parcelflow.model.states import BLOCKED_TWIN, LIVE_PARCELS
from parcelflow.store import alarms, counters, transformations

log = logging.getLogger(__name__)

_FATAL_ALARMS_LAST = timedelta(days=1)


def keep_house(runtime: Runtime) -> dict[str, Json]:
    """Fold the counters, settle every parcel that has ended, and report what is still held.

    Polling is safe beside a transformation's own DAG, so there is no need to know whose is paused or gone.
    """
    folded, errors = fold(runtime, Timer(STEP_SECONDS)), {}
    runtime.db.write(alarms.expire_fatal, clock.now() - _FATAL_ALARMS_LAST)
    sites.look_at_all(runtime, [se for se, element in runtime.installation.storage.items() if not element.queue])
    runtime.backend.tidy()
    review_everything_unmet(runtime)
    censuses = runtime.db.read(counters.censuses)
    everyone = runtime.db.read(transformations.every)
    for transformation in everyone:
        try:
            if censuses[transformation.id].live_parcels:
                log.info("%s: %s", transformation.name, dict(poll(runtime, transformation.name)) or "nothing ended")
            if transformation.status in BLOCKED_TWIN:
                close(runtime, transformation.name)
        except ParcelflowError as error:  # one transformation's trouble must not starve the others
            errors[transformation.name] = str(error)

    censuses, traffic = runtime.db.read(counters.censuses), runtime.db.read(counters.traffic)
    holding = {
        transformation.name: {
            "status": transformation.status.value,
            "parcels": live,
            "bytes": {se: d.bytes_added for se, d in traffic.by_se(LIVE_PARCELS, transformation.id).items()},
        }
        for transformation in everyone
        if (live := censuses[transformation.id].live_parcels)
    }
    ailing = {se: verdict.cause for se, verdict in health.of_elements(runtime).items() if not verdict.healthy}
    return {"journal rows folded": folded, "still holding": holding, "errors": errors, "storage": ailing}
