"""The default actions and the default failure policy."""

from typing import Annotated

from pydantic import Field

from parcelflow.plugin import Action, ActionStatus, FailurePolicy, Input, InputStatus, Job, Reason, Result
from parcelflow.plugin.helpers import CANCELLED, SUCCEEDED, Count, FeederStatus, Why


class CheckFed(Action):
    """Reads the feeder once more, and fails if it offers a file that is not an input. A fresh reading stands."""

    def run(self, job: Job) -> Result:
        context, transformation = job.context, job.context.transformation
        if transformation.feeder is FeederStatus.DRAINED or not job.feeder.repeatable:
            return Result(ActionStatus.PASSED, "it was drained, or its feeder cannot be read twice")
        for page in () if job.was_just_fed else job.feeder.feed(context, job.bookmark, None):
            for reason in page.missed:
                return Result(ActionStatus.FAILED, reason)
            offered = job.feeder.admit(page.candidates)
            known = context.inputs_for({candidate.lfn for candidate in offered})
            due = [c.lfn for c in offered if not transformation.fed_at or c.appeared <= transformation.fed_at]
            if missed := [lfn for lfn in due if lfn not in known]:
                return Result(ActionStatus.FAILED, Why.NEVER_FED(lfn=missed[0]))
            if job.timer.expired and page.bookmark is not None:
                return Result(ActionStatus.PENDING, Why.CHECKING(), page.bookmark)
        return Result(ActionStatus.PASSED, "the feeder missed nothing")


class CheckGoals(Action):
    """Asks the packer whether what it did for the Processed inputs still holds.

    Where another transformation frees copies, an absent one proves nothing, so only the losses count.
    """

    def run(self, job: Job) -> Result:
        only_losses = job.context.others_free_at(job.packer.copies_to())
        for inputs in job.context.inputs(after=bytes.fromhex(job.bookmark or "")):
            processed = [input_ for input_ in inputs if input_.status is InputStatus.PROCESSED]
            # An input that was skipped in a later round excuses the file.
            rounds = job.context.inputs_for({input_.lfn for input_ in processed})
            standing = [i for i in processed if rounds[i.lfn][-1].status is InputStatus.PROCESSED]
            selected = job.feeder.selected(job.context, {input_.lfn for input_ in standing})
            standing = [input_ for input_ in standing if input_.lfn in selected]
            if only_losses:
                broken = job.context.broken([input_.lfn for input_ in standing])
                standing = [input_ for input_ in standing if input_.lfn in broken]
            for _, problem in job.packer.unmet_goals(job.context, standing):
                return Result(ActionStatus.FAILED, Why.GOAL_BROKEN(problem=problem))
            if job.timer.expired:
                return Result(ActionStatus.PENDING, Why.CHECKING(), inputs[-1].id.hex())
        return Result(ActionStatus.PASSED, "the goals hold in the catalogue")


class WaitForDependants(Action):
    def run(self, job: Job) -> Result:
        unfinished = [other.name for other in job.context.dependants() if other.status not in (*SUCCEEDED, *CANCELLED)]
        if unfinished:
            return Result(ActionStatus.PENDING, Why.DEPENDANTS(names=unfinished))
        return Result(ActionStatus.PASSED, "no unfinished transformation depends on it")


class RetryPolicy(FailurePolicy):
    max_errors: Count = 3
    pause_after: Annotated[Count, Field(le=1000)] = 100
    pause_above: Annotated[float, Field(gt=0, le=1)] = 0.5

    def gives_up(self, input_: Input, reason: Reason) -> bool:
        return input_.errors + 1 >= self.max_errors

    def excessive(self, files: int, failures: int) -> bool:
        return failures >= self.pause_after and failures > self.pause_above * files
