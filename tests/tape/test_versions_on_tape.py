"""An old version that is offline stays where it is, and nothing is recalled for a new one."""

import pytest

from tests.bundles.runs import BUNDLE
from tests.versions.edits import CONTENTS, LOG, VERSIONING, fetched, go_through


@pytest.mark.parametrize(
    ("driver", "bundle"),
    [("command", None), ("command", BUNDLE), pytest.param("glacier", None, marks=pytest.mark.services)],
)
def test_each_version_is_kept_without_a_recall(driver, bundle, request):
    world = (site := request.getfixturevalue(driver)).world
    world.configure(TAPE={"bundle": bundle})
    world.define("t", VERSIONING, "{type: place, copy: [{to: TAPE}]}", "maintain: true")
    moments = go_through(world, between=lambda: (site.write_out(), world.housekeeping()))
    assert (world.health("t")["state"], site.calls("recall")) == ("Up to date", [])
    site.stage([version["name"] for version in world.json("history", LOG)["versions"] if version["until"]])
    world.run("stage")
    site.library.finish_recalls()
    world.run("stage")
    assert [fetched(world, moment) for moment in moments] == CONTENTS
