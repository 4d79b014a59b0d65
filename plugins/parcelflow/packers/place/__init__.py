"""The `place` packer: say where files should be, and where they need no longer be."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import ClassVar

from parcelflow.packers.place import packing
from parcelflow.packers.place.choice import DIRECTORY, RECHOSEN
from parcelflow.packers.place.needs import needs_of
from parcelflow.packers.place.removal import Watermarks
from parcelflow.packers.place.settings import Rules, limit_at
from parcelflow.plugin import Batch, Context, Feeder, Input, Need, Packer, Proposal, Reason, Remember, Target
from parcelflow.plugin.helpers import STAGING_REQUEST, Json, Plugin, Why, trust, unknown, unmet


class Place(Packer, Rules):
    maintainable: ClassVar[bool] = True
    keeps_versions: ClassVar[bool] = True

    def pack(self, batch: Batch) -> Iterable[Proposal]:
        return packing.pack(self, batch)

    @property
    def goals_lapse(self) -> bool:
        return any(goal.for_ for goal in self.copy_)

    def depends_on(self) -> Iterable[str]:
        followed = [goal.rule.followed[0] for goal in self.copy_ if goal.rule.follow]
        return [*followed, *(self.wait_for.transformations if self.wait_for else ())]

    def check_against(self, other: str, feeder: Plugin, packer: Plugin) -> None:
        for name, goal in (goal.rule.followed for goal in self.copy_ if goal.rule.follow):
            if name != other:
                continue
            if not (isinstance(packer, Place) and packer.group_by):
                raise ValueError(f"follow: {other} has no `group_by`, so it stores no choices to follow")
            if goal not in (names := [theirs.name for theirs in packer.copy_ if theirs.name]):
                raise ValueError(f"follow: in {other}, {unknown('goal', goal, names)}")

    def check_feeder(self, feeder: Feeder) -> None:
        if feeder.takes_requests and (self.free or not self.copy_):
            raise ValueError("staging only copies; put `free` in a transformation whose feeder is releases")
        if feeder.takes_requests and self.goals_lapse:
            raise ValueError("a staging request says itself for how long it holds its files; remove `for`")
        keys = [*feeder.descriptor, DIRECTORY]
        if self.group_by and not feeder.describes and self.group_by not in keys:
            raise ValueError(f"group_by: {unknown('descriptor key', self.group_by, keys)}")

    def audit(self, context: Context, inputs: Sequence[Input]) -> Iterator[str]:
        return (str(reason) for _, reason in self.unmet_goals(context, inputs))

    def unmet_goals(self, context: Context, inputs: Sequence[Input]) -> Iterator[tuple[str, Reason]]:
        lfns = {input_.lfn for input_ in inputs if STAGING_REQUEST not in input_.descriptor}
        files = context.catalogue.files(lfns) if self.copy_ else {}  # those that it lacks were destroyed
        for lfn, needs in self.needs(context, sorted(files)).items():
            standing = trust.standing(files[lfn])
            for need in unmet(needs, standing, context.elements):
                have = need.met_by(standing, context.elements)
                why = Why.TOO_FEW_SITES if need.distinct else Why.TOO_FEW_COPIES
                yield (
                    lfn,
                    why(
                        lfn=lfn, have=have, wanted=need.copies, ses=need.places(standing, context.elements) or need.ses
                    ),
                )

    def needs(self, context: Context, lfns: Collection[str]) -> dict[str, tuple[Need, ...]]:
        return needs_of(self, context, lfns)

    def basis(self, context: Context) -> Json:
        leaders = sorted({goal.rule.followed[0] for goal in self.copy_ if goal.rule.follow})
        return [context.recall([RECHOSEN], name).get(RECHOSEN) for name in leaders]

    def troubles(self, batch: Batch) -> Iterable[Reason | Remember]:
        return marks.troubles() if self.free and (marks := Watermarks.of(self.free, batch)) else ()

    def goals(self) -> Json:
        return self.model_dump(include={"copy_": True, "free": {"from_", "keep"}})

    def copies_to(self) -> Collection[str]:
        return self.destinations

    def frees_from(self) -> Collection[str]:
        return self.freed

    def target(self, se: str) -> Target:
        limits = limit_at(self.limits.in_flight, se), limit_at(self.limits.total, se)
        is_fixed = any(se in goal.pool(self.freed) and not goal.has_a_choice(self.freed) for goal in self.copy_)
        for goal in self.copy_:
            if (share := goal.rule.share) and se in share:
                return Target(*limits, share[se] / sum(share.values()), list(share), goal.rule.by == "bytes", is_fixed)
        return Target(*limits, is_fixed=is_fixed)
