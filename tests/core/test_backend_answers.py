"""A backend that answers in the wrong shape fails the step by name. It neither hangs a run nor loses a parcel."""

import pytest

from parcelflow.backends.builtin import BuiltinBackend
from parcelflow.plugin import Accepted, Outcome
from tests.world import COPY

MISTAKES = [
    ("submit", lambda parcels: None),
    ("submit", lambda parcels: {}),
    ("submit", lambda parcels: dict.fromkeys(parcels, Accepted())),
    ("progress", lambda parcels: {parcel.id: "FINISHED" for parcel in parcels}),
    ("outcomes", lambda parcels: dict.fromkeys(parcels, Outcome())),
]


@pytest.mark.parametrize(("method", "answer"), MISTAKES)
def test_a_wrong_answer_is_named_and_the_work_goes_on_once_it_is_corrected(world, monkeypatch, method, answer):
    lfns = world.fill(2)
    world.define("t", packer=COPY)
    with monkeypatch.context() as patch:
        patch.setattr(BuiltinBackend, method, lambda self, parcels: answer(parcels))
        assert f"the backend's `{method}` must return a dict from" in world.cli("run", "t", code=2).err
    assert f"`{method}`" in world.health("t")["cause"]
    assert world.run("t")["inputs"] == {"Processed": 2}
    assert world.held("A") == lfns


def test_outcomes_that_say_nothing_are_not_repeated_for_ever(world, monkeypatch):
    (lfn,) = world.fill(1)
    world.define("t", packer=COPY, more="on_failure: {max_errors: 1}")
    monkeypatch.setattr(BuiltinBackend, "outcomes", lambda self, parcels: {parcel.id: Outcome() for parcel in parcels})
    assert world.run("t", code=1)["inputs"] == {"Problematic": 1}
    assert "without saying what became of any file" in world.cli("why", lfn).out
