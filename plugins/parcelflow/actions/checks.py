"""The default finalizing actions."""

from parcelflow.plugin import Action, ActionStatus, InputStatus, Job, Result
from parcelflow.plugin.helpers import FeederStatus, Why


class CheckFed(Action):
    """Reads the feeder once more, and fails if it offers a file that is not an input."""

    def run(self, job: Job) -> Result:
        context, transformation = job.context, job.context.transformation
        if transformation.feeder is FeederStatus.DRAINED or not job.feeder.repeatable:
            return Result(ActionStatus.PASSED, "it was drained, or its feeder cannot be read twice")
        for page in job.feeder.feed(context, job.bookmark, None):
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
    """Asks the packer whether what it did for the Processed inputs still holds."""

    def run(self, job: Job) -> Result:
        for inputs in job.context.inputs(after=bytes.fromhex(job.bookmark or "")):
            processed = [input_ for input_ in inputs if input_.status is InputStatus.PROCESSED]
            # An input that was skipped in a later round excuses the file.
            rounds = job.context.inputs_for({input_.lfn for input_ in processed})
            standing = [i for i in processed if rounds[i.lfn][-1].status is InputStatus.PROCESSED]
            for _, problem in job.packer.unmet_goals(job.context, standing):
                return Result(ActionStatus.FAILED, Why.GOAL_BROKEN(problem=problem))
            if job.timer.expired:
                return Result(ActionStatus.PENDING, Why.CHECKING(), inputs[-1].id.hex())
        return Result(ActionStatus.PASSED, "the goals hold in the catalogue")
