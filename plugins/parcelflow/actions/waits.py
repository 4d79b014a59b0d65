"""The default action before a transformation's rows are deleted."""

from parcelflow.plugin import Action, ActionStatus, Job, Result
from parcelflow.plugin.helpers import CANCELLED, SUCCEEDED, Why


class WaitForDependants(Action):
    def run(self, job: Job) -> Result:
        unfinished = [other.name for other in job.context.dependants() if other.status not in (*SUCCEEDED, *CANCELLED)]
        if unfinished:
            return Result(ActionStatus.PENDING, Why.DEPENDANTS(names=unfinished))
        return Result(ActionStatus.PASSED, "no unfinished transformation depends on it")
