"""Transfer: lend this process to a backend that has no workers of its own."""

from parcelflow.engine.runtime import STEP_SECONDS, Report, Runtime
from parcelflow.engine.step_alarms import recording_failure
from parcelflow.model.clock import Timer


def transfer(runtime: Runtime, name: str, queue: str | None = None, seconds: float = STEP_SECONDS) -> Report:
    """It starts no further file once the installation file has been edited, since that may forbid it."""
    with recording_failure(runtime, name, f"transfer_{queue}" if queue else "transfer"):
        return +Report(runtime.backend.work(runtime.transformation(name).id, Timer(seconds, runtime.outdated), queue))
