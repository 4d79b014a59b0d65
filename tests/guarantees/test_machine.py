"""The state machine finds nothing wrong, and does once any safety rule's guard is taken out."""

import inspect
import textwrap
from itertools import product

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from parcelflow.core.steps import recheck
from parcelflow.database import claims
from parcelflow.database.connection import Database
from parcelflow.health import alarms
from parcelflow.model.files import File
from parcelflow.model.tape import awaits_migration
from parcelflow.packers.destroy import Destroy
from parcelflow.packers.place.budget import Budget
from parcelflow.protocols.base import Storage
from parcelflow.protocols.directory import Directory
from parcelflow.protocols.drafts import Draft
from parcelflow.replicas import damage, repairs
from parcelflow.replicas.checking import _Comparison
from parcelflow.runtime.identity import Identities
from parcelflow.staging import queries
from parcelflow.transfer import removal, tape
from parcelflow.transfer.access import CheckedStorages
from tests.guarantees.machine import Campaigns
from tests.guarantees.policy_machine import CampaignsWithPolicies
from tests.guarantees.tape_machine import CampaignsWithTape

MACHINES = Campaigns, CampaignsWithTape, CampaignsWithPolicies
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
    "3 look before removing": ("`keep` is broken", (removal.verify, "in relies_on:", "in ():")),
    "4 two names": ("`keep` is broken", (Directory._stat, "(info.st_dev, info.st_ino)", "None")),
    "5 verify a copy": ("bad copy", (Draft._verify, "(size, found) != (self._size, checksum)", "False")),
    "6 holds": ("held copy", (queries.every_live_hold, "batched(lfns)", "()")),
    "7 destroy's digest": ("is lost", (Destroy._mismatch, "tally.digest != self.confirm", "False")),
    "8 space": ("budget is exceeded", (Budget._paces, "max_in_flight) is not None", "max_in_flight) is Ellipsis")),
    "9 an LFN is a name": (
        "is lost|`keep` is broken|held copy|different file|not set aside|nobody had asked",
        (Directory._move, "os.rename(path, new)", "[os.rename(match, new) for match in __import__('glob').glob(path)]"),
    ),
    "10 an SE's identity": ("wrong disk", (Identities.confirm, "not self.storages.elements[se].url", "True")),
    "11 an SE that has left": ("cannot be had counts", (File.within, "se not in declared", "False")),
    "11 only on tape does a copy count": (
        "is lost",
        (awaits_migration, "elements[se].asks_tape", "False"),
        (tape.is_migrated, "not attempt.file.size", "True"),
    ),
    "12 a retry checks again": ("saved.raw is lost", (recheck.ask_for, "reason=RETRIED, ", "")),
    "12 closed when we act": (
        "closed element",
        (CheckedStorages.allows, "why_closed(se, access,", "why_closed(se, None,"),
    ),
    "13 what we saw is recorded": ("was not recorded", (_Comparison._examine, "catalogue.record(sightings)", "pass")),
    "13 a failed step": ("a step has failed", (alarms.set_failure, "{FAILURE: reason} if reason else {}", "{}")),
    "13 broken goals": (
        "a goal does not hold",
        (damage.queue_losses, '{"LFN": lfns}', '{"LFN": []}'),
        (damage.queue_changes, '{"LFN": lfns}', '{"LFN": []}'),
    ),
    "maintain repairs": ("a goal stays broken", (repairs.feed_repairs, "in (True, False)", "in ()")),
    "heal_at_most": ("mass loss was repaired", (repairs.mass_losses, "doubted.append(se)", "pass")),
    "14 bad bytes are set aside": (
        "not set aside",
        (Storage.move, "self._move(self._path(lfn), self._path(name))", "self._unlink(self._path(lfn))"),
    ),
}


def explore(start, examples, seed_number):
    limits = settings(stateful_step_count=30, max_examples=examples, report_multiple_bugs=False)
    limits = settings(limits, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(seed(seed_number)(lambda: STARTS[start](start)), settings=limits)


def explore_ever_longer():
    for number, (examples, start) in enumerate(product([1, 5, 20, 60], STARTS)):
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
@pytest.mark.parametrize("examples", [3, pytest.param(20, marks=pytest.mark.chaos)])
def test_nothing_breaks_the_invariants(start, examples):
    explore(start, examples, list(STARTS).index(start))


@pytest.mark.chaos
@pytest.mark.parametrize("rule", GUARDS)
def test_the_machine_notices_a_missing_guard(monkeypatch, rule):
    complaint, *edits = GUARDS[rule]
    for function, guard, replacement in edits:
        monkeypatch.setattr(function, "__code__", without(function, guard, replacement))
    with pytest.raises(AssertionError, match=complaint):
        explore_ever_longer()
