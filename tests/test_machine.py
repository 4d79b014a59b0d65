"""The state machine finds nothing wrong, and does once any safety rule's guard is taken out."""

import inspect
import textwrap

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis.stateful import run_state_machine_as_test

from parcelflow.backends.builtin import removing
from parcelflow.packers.destroy import Destroy
from parcelflow.packers.place.budget import Budget
from parcelflow.storage.base import Draft
from parcelflow.storage.local import Directory
from parcelflow.store import claims, staging
from parcelflow.store.database import Database
from tests.machine import Campaigns

# For each rule: what the machine should complain of, then each function, its guard, and what takes the guard's place.
GUARDS = {
    "1 one live parcel": (
        "two live parcels",
        (claims.take, "sorted(parcels)", "[]"),
        (claims.release, "sorted(lfns)", "()"),
    ),
    "2 fresh facts": ("budget is exceeded", (Database.try_lock.__wrapped__, "if held", "if held or name == 'pack'")),
    "3 look before removing": ("`keep` is broken", (removing.verify, "in kept:", "in ():")),
    "4 two names": ("`keep` is broken", (Directory._stat, "(info.st_dev, info.st_ino)", "None")),
    "5 verify a copy": ("bad copy", (Draft._verify, "(size, found) != (self._size, checksum)", "False")),
    "6 holds": ("held copy", (staging.live_holds, "batched(lfns)", "()")),
    "7 destroy's digest": ("is lost", (Destroy._mismatch, "tally.digest != self.confirm", "False")),
    "8 space": ("budget is exceeded", (Budget._paces, "max_in_flight) is not None", "max_in_flight) is Ellipsis")),
    "9 an LFN is a name": (
        "is lost|`keep` is broken|held copy|different file|nobody had asked",
        (Directory._unlink, "os.unlink(path)", "[os.unlink(match) for match in __import__('glob').glob(path)]"),
    ),
}


def explore(examples):
    limits = settings(max_examples=examples, stateful_step_count=30, report_multiple_bugs=False)
    run_state_machine_as_test(
        Campaigns, settings=settings(limits, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    )


def without(function, guard, replacement):
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(guard) == 1, "the guard has moved"
    namespace = dict(function.__globals__)
    exec("from __future__ import annotations\n" + source.replace(guard, replacement), namespace)
    return inspect.unwrap(namespace[function.__name__]).__code__


@pytest.mark.parametrize("examples", [6, pytest.param(300, marks=pytest.mark.chaos)])
def test_nothing_breaks_the_invariants(examples):
    explore(examples)


@pytest.mark.chaos
@pytest.mark.parametrize("rule", GUARDS)
def test_the_machine_notices_a_missing_guard(monkeypatch, rule):
    complaint, *edits = GUARDS[rule]
    for function, guard, replacement in edits:
        monkeypatch.setattr(function, "__code__", without(function, guard, replacement))
    with pytest.raises(AssertionError, match=complaint):
        explore(1000)
