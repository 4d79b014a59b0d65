"""Transfer: lend this process to a backend that has no workers of its own."""

from parcelflow.core.runtime import STEP_SECONDS, Runtime
from parcelflow.core.step_alarms import recording_failure
from parcelflow.model.clock import Timer
from parcelflow.model.results import StepResult


def transfer(runtime: Runtime, name: str, queue: str | None = None, seconds: float = STEP_SECONDS) -> StepResult:
    """Execute queued requests. No further file is started after an edit of the installation, which may forbid it."""
    with recording_failure(runtime, name, f"transfer_{queue}" if queue else "transfer"):
        return runtime.backend.worker.work(runtime.transformation(name).id, Timer(seconds, runtime.outdated), queue)
