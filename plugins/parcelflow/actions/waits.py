"""The default actions before a transformation's rows are deleted."""

from parcelflow.model.action import Action, Job, Result
from parcelflow.model.states import CANCELLED, SUCCEEDED, ActionStatus


class WaitForHolds(Action):
    def run(self, job: Job) -> Result:
        live = [request.name for request in job.context.staging_requests() if request.holds(job.context.now)]
        if live:
            return Result(ActionStatus.PENDING, f"waiting for the release of {', '.join(live[:10])}")
        return Result(ActionStatus.PASSED, "no staging request holds anything")


class WaitForDependants(Action):
    def run(self, job: Job) -> Result:
        unfinished = [other.name for other in job.context.dependants() if other.status not in (*SUCCEEDED, *CANCELLED)]
        if unfinished:
            return Result(ActionStatus.PENDING, f"waiting for {', '.join(unfinished)} to complete or be cancelled")
        return Result(ActionStatus.PASSED, "no unfinished transformation depends on it")
