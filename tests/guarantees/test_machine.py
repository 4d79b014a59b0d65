"""The state machine finds nothing wrong, and does once any safety rule's guard is taken out."""

import inspect
import re
import textwrap
from itertools import product

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from parcelflow.bundles import upkeep
from parcelflow.core import rounds
from parcelflow.core.steps import recheck
from parcelflow.database import claims
from parcelflow.database.connection import Database
from parcelflow.feeders.scan.walk import Walk
from parcelflow.health import alarms
from parcelflow.model import files, trust
from parcelflow.model.checksums import Checksums
from parcelflow.model.files import File
from parcelflow.model.tape import awaits_migration
from parcelflow.packers import destroy
from parcelflow.packers.place.budget import Budget
from parcelflow.packers.place.survey import Survey
from parcelflow.protocols import directory, host
from parcelflow.protocols.base import Storage
from parcelflow.protocols.directory import Directory
from parcelflow.protocols.drafts import Draft
from parcelflow.replicas import damage, policies, repairs
from parcelflow.replicas.checking import _Comparison
from parcelflow.replicas.permissions import Inheritance
from parcelflow.runtime.identity import Identities
from parcelflow.staging import queries
from parcelflow.transfer import removal
from parcelflow.transfer.access import CheckedStorages
from parcelflow.transfer.lease import Lease
from parcelflow.versions.expiry import Expiry
from tests.guarantees.archive_machine import Archives
from tests.guarantees.machine import Campaigns
from tests.guarantees.policy_machine import CampaignsWithPolicies
from tests.guarantees.tape_machine import CampaignsWithTape
from tests.guarantees.truth_machine import Policies
from tests.guarantees.user_machine import Users

MACHINES = Campaigns, CampaignsWithTape, CampaignsWithPolicies, Users, Policies, Archives
STARTS = {start: machine for machine in MACHINES for start in machine.starts}

# For each rule: what the machine should complain of, then each function, its guard, and what takes the guard's place.
GUARDS = {
    "1 one live parcel": (
        "two live parcels",
        (claims.take, "sorted(parcels)", "[]"),
        (claims.release, "sorted(lfns)", "()"),
    ),
    "2 fresh facts": (
        "budget is exceeded",
        (Database.try_lock.__wrapped__, "if held else", "if held or name == 'pack' else"),
    ),
    "3 look before removing": (
        "`keep` is broken",
        (
            removal.verify,
            "relies_on = relied_on(attempt)",
            "return {se: storages[se].look(attempt.file.lfn) for se in attempt.operation.targets}",
        ),
    ),
    "4 two names": ("`keep` is broken", (directory.stat_from, "(info.st_dev, info.st_ino)", "None")),
    "5 verify a copy": ("bad copy", (Draft._verify, "(size, found) != (self._size, checksum)", "False")),
    "6 holds": ("held copy", (queries.live_holds, "batched(lfns) if", "() if")),
    "7 destroy's digest": ("is lost", (destroy.Destroy._mismatch, "tally.digest != self.confirm", "False")),
    "8 space": ("budget is exceeded", (Budget._paces, "max_in_flight) is not None", "max_in_flight) is Ellipsis")),
    "9 an LFN is a name": (
        "is lost|`keep` is broken|held copy|different file|not set aside|nobody had asked",
        (Directory._move, "os.rename(path, new)", "[os.rename(match, new) for match in __import__('glob').glob(path)]"),
    ),
    "10 an SE's identity": ("wrong disk", (Identities.confirm, "not self.storages.elements[se].url", "True")),
    "11 an SE that has left": ("cannot be had counts", (File.within, "se not in declared", "False")),
    "11 only on tape does a copy count": (
        "is lost",
        (awaits_migration, "not elements[se].asks_tape", "True"),
        (removal._require_migrated, "place and not place.is_on_tape", "False"),
    ),
    "12 a retry checks again": (
        "saved.raw is lost",
        (recheck.ask_for, "reason=RETRIED, ", ""),
        (destroy._is_as_fed, "if was_unknown:", "if True:"),
    ),
    "12 closed when we act": (
        "closed element",
        (CheckedStorages.allows, "why_closed(se, access,", "why_closed(se, None,"),
    ),
    "13 what we saw is recorded": ("was not recorded", (_Comparison._examine, "catalogue.record(", "list(")),
    "13 a failed step": (
        "a step has failed",
        (alarms.recording_failure.__wrapped__, "FAILURE, [reason]", "FAILURE, []"),
    ),
    "13 broken goals": (
        "a goal does not hold",
        (damage.queue_losses, '{"LFN": lfns}', '{"LFN": []}'),
        (damage.queue_changes, '{"LFN": lfns}', '{"LFN": []}'),
    ),
    "maintain repairs": ("a goal stays broken", (repairs.feed_repairs, "in (True, False)", "in ()")),
    "heal_at_most": ("mass loss was repaired", (repairs.mass_losses, "doubted.append(se)", "pass")),
    "14 bad bytes are set aside": (
        "not set aside",
        (Storage.move_aside, "self._move(path, aside)", "return self._unlink(path)"),
    ),
    "15 a failed read takes the evidence away": (
        "content is lost",
        (files._after_failure, "old.state is not ReplicaState.GOOD", "True"),
    ),
    "15 trust_for": ("content is lost", (trust.is_recent, "now - element.trust_for <= replica.checked <= now", "True")),
    "15 the SHA-256 decides": (
        "content is lost",
        (Checksums.contradicts, "zip(self, other,", "zip(self[:1], other[:1],"),
    ),
    "15 a look after the hiding": (
        "content is lost",
        (removal._changed_survivors, "in attempt.survivors}", "in ()}"),
        (CheckedStorages._probe, "in permutations(folders)", "in ()"),
    ),
    "15 the lease is confirmed": (
        "content is lost",
        (Lease.is_confirmed, "self._db.read(queue.is_held, attempt.request.id, self.id)", "True"),
        (removal._changed_survivors, "in attempt.survivors}", "in ()}"),
    ),
    "15 a goal needs a look": (
        "copy that is not there",
        (Survey._in_doubt, "if se in self.destinations", "if False"),
        (trust.uncompared, "goal_copies if not meets_goal(file, se)]", "()]"),
    ),
    "15 a touched copy is not served": ("wrong bytes", (trust.may_be_served, "or replica.verified", "or True")),
    "16 an edit is not rot": (
        "content is lost",
        (files._as_unlike, "state=ReplicaState.CONFLICTING, evidence", "state=ReplicaState.CORRUPT, evidence"),
    ),
    "17 the change time": ("content is lost", (Walk.quiet, "period and stat.last_touched", "period and stat.modified")),
    "17 open for writing": (
        "content is lost",
        (host.has_writer, 'not hasattr(fcntl, "F_SETLEASE")', "True"),
        (host.paths_open_for_writing, "& stat.S_IWUSR", "& 0"),
    ),
    "17 a stale marker": ("content is lost", (Walk.finished, "stat.modified <= marked_at", "True")),
    "18 a missing mount": ("below a missing mount", (Directory.check_mounts, "path.resolve() not in mounted", "False")),
    "19 permissions": ("more readable", (Inheritance.pass_on, "draft.permissions, ", "_, ")),
    "20 a policy's copies stay": ("has broken the policy", (policies.needs_of_others, "one.id != tid", "False")),
    "20 a new site is judged": ("not true of the files", (policies.basis_of, "element.site", "None")),
    "21 a bundle stays for its members": (
        "healthy verdict is false|is lost|before its time",
        (upkeep._Upkeep.run, "bundle = self.bundle", "bundle = self.bundle._replace(live_files=0)"),
    ),
    "21 keep_versions": (
        "before its time",
        (Expiry._due, "is_held or self.context.now < superseded[name] + (keep or timedelta())", "False"),
        (Expiry.feed, "self.context.now - keep", "self.context.now"),
    ),
    "20 adopting": ("not true of the files", (rounds._adopted, "candidate.lfn not in known", "False")),
}


def explore(start, examples, seed_number):
    limits = settings(stateful_step_count=30, max_examples=examples, report_multiple_bugs=False)
    limits = settings(limits, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(seed(seed_number)(lambda: STARTS[start](start)), settings=limits)


def explore_ever_longer(starts):
    for start in starts:
        machine = STARTS[start](start)
        try:
            machine.begin()
            machine.all_is_well()
        finally:
            machine.teardown()
    for number, (examples, start) in enumerate(product([1, 5, 20, 60], starts)):
        explore(start, examples, number)


def without(function, guard, replacement):
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(guard) == 1, "the guard has moved"
    namespace = dict(function.__globals__)
    exec("from __future__ import annotations\n" + source.replace(guard, replacement), namespace)
    return inspect.unwrap(namespace[function.__name__]).__code__


@pytest.mark.parametrize("rule", GUARDS)
def test_each_guard_is_still_where_the_long_run_takes_it_out(rule):
    for function, guard, replacement in GUARDS[rule][1:]:
        assert without(function, guard, replacement) != function.__code__


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize(
    "examples", [pytest.param(3, marks=pytest.mark.long), pytest.param(20, marks=pytest.mark.chaos)]
)
def test_nothing_breaks_the_invariants(start, examples):
    explore(start, examples, list(STARTS).index(start))


@pytest.mark.chaos
@pytest.mark.parametrize("rule", GUARDS)
def test_the_machine_notices_a_missing_guard(monkeypatch, rule):
    complaint, *edits = GUARDS[rule]
    for function, guard, replacement in edits:
        monkeypatch.setattr(function, "__code__", without(function, guard, replacement))
    machines = [Policies] if rule.startswith("20") else [Users] if re.match("1[5-9]", rule) else MACHINES[:3]
    machines = [Archives] if rule.startswith("21") else machines
    with pytest.raises(AssertionError, match=complaint):
        explore_ever_longer([start for start in STARTS if STARTS[start] in machines])
