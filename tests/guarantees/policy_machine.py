"""The state machine with standing policies: `spread` is maintained, A is a cache, and every element is scrubbed."""

from collections import Counter

from hypothesis.stateful import rule

from parcelflow.database import counters, inputs
from parcelflow.health import judge, verdicts
from parcelflow.model.statuses import InputStatus, Status
from parcelflow.replicas import repairs, scrub
from parcelflow.service.running import cycle
from tests.guarantees.judge import DOUBLE, SES, SINGLE, STAR
from tests.guarantees.machine import SPREAD, Campaigns

STARTS = {
    "a maintained loss": [*SPREAD, ("damage", SINGLE, "TAPE", "lose"), ("leave_alone",)],
    "maintained rot": [*SPREAD, ("cycle", "off_a", 6), ("damage", DOUBLE, "TAPE", "rot"), ("leave_alone",)],
    "a mass loss": [*SPREAD, *(("damage", lfn, "TAPE", "lose") for lfn in (SINGLE, DOUBLE, STAR)), ("leave_alone",)],
    "a full cache": [*SPREAD, ("stage_or_release", "x"), ("cycle", "off_a", 6), ("retire_b_or_say_so",)],
}
HEAL_AT_MOST = 2
BUSY = InputStatus.UNASSIGNED, InputStatus.ASSIGNED


class CampaignsWithPolicies(Campaigns):
    starts = STARTS

    def _define(self):
        settings = {"scrub": {"every": "0s"}, "heal_at_most": HEAL_AT_MOST}
        self.world.configure(**{se: settings for se in SES if se in self.world.storage})
        self.world.configure(A={"capacity": 6000})
        super()._define()

    def _rules(self):
        rules = super()._rules()
        marks = "free: {from: A, above: 60%, down_to: 30%}"
        return rules | {"off_a": marks, "off_b": rules["off_b"].replace("copies: 2", "copies: 2, distinct: site")}

    def _more(self, name):
        return "maintain: true" if name == "spread" else ""

    @rule()
    def leave_alone(self):
        """With no command typed, each goal comes true on storage, or else the verdict says that it has not."""
        for se in filter(self.world.storage.__contains__, SES):
            with self.judge.watching("scrub"):
                scrub.scrub(self.runtime, se)
        before = self._repairs_by_lfn()
        missing = [lfn for lfn in before if lfn not in self.world.held("TAPE")]
        for _ in range(4):
            self._run("spread", cycle.STEPS)
        spread = self.runtime.transformation("spread")
        verdict = judge.of_transformation(self.runtime, spread)
        if "TAPE" in self.judge.strange or spread.status is not Status.ACTIVE:
            return
        fed = {lfn for lfn, rounds in self._repairs_by_lfn().items() if rounds > before.get(lfn, rounds)}
        files = self.runtime.catalogue.files(missing).values()
        is_mass_loss = sum("TAPE" in file.replicas for file in files) > HEAL_AT_MOST
        assert not (is_mass_loss and fed), "a mass loss was repaired"
        if verdict.state == "Up to date":
            assert all("TAPE" in self.judge.good_copies(lfn) for lfn in self._processed()), "a goal stays broken"
        if verdict.state == verdicts.HAS_ALARMS and not repairs.mass_losses(self.runtime):
            is_waiting = self.runtime.db.read(counters.census, spread.id).inputs(*BUSY).files
            assert is_waiting or all(p.kind != "goals" for p in verdict.problems), "a goal stays broken"

    def _inputs(self):
        return self.runtime.db.read(inputs.page, self.runtime.transformation("spread").id)

    def _repairs_by_lfn(self):
        counts = Counter(input_.lfn for input_ in self._inputs() if "repair" in input_.descriptor.get("round", ""))
        return {input_.lfn: counts[input_.lfn] for input_ in self._inputs()}

    def _processed(self):
        latest = {input_.lfn: input_.status for input_ in self._inputs()}
        return [lfn for lfn, status in latest.items() if status is InputStatus.PROCESSED]
