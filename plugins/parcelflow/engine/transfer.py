"""Transfer: lend this process to a backend that has no workers of its own."""

from parcelflow.engine.runtime import STEP_SECONDS, Report, Runtime
from parcelflow.model.clock import Timer


def transfer(runtime: Runtime, name: str, queue: str | None = None, seconds: float = STEP_SECONDS) -> Report:
    return +Report(runtime.backend.work(runtime.transformation(name).id, Timer(seconds), queue))
