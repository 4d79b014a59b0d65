"""`distinct: site`."""

import pytest

FOUR = "[A, A2, B, B2]"


def sites(world, lfn):
    return sorted(se[0] for se in world.where(lfn) - {"BUFFER"})


@pytest.mark.parametrize("more", ["", "group_by: directory"])
@pytest.mark.parametrize("pick", ["free_space", "{share: {A: 50, A2: 48, B: 1, B2: 1}}"])
def test_copies_go_to_different_sites(world, pick, more):
    lfns = world.fill(6)
    world.define(
        "t", packer=f"{{type: place, copy: [{{to: {FOUR}, copies: 2, distinct: site, pick: {pick}}}], {more}}}"
    )
    assert world.run("t")["status"] == "Completed"
    assert [sites(world, lfn) for lfn in lfns] == [["A", "B"]] * 6


def test_two_copies_at_one_site_count_as_one_and_a_closed_site_is_waited_for(world):
    (lfn,) = world.seed(1, at="A A2")
    world.define("t", world.listing([lfn]), f"{{type: place, copy: [{{to: {FOUR}, copies: 2, distinct: site}}]}}")
    world.configure(B={"write": False}, B2={"write": False})
    assert world.run("t")["inputs"] == {"Unassigned": 1}
    world.configure(B2={"write": True})
    assert (world.run("t")["status"], world.where(lfn)) == ("Completed", {"A", "A2", "B2"})


def test_an_overflow_is_at_another_site_too(world):
    (lfn,) = world.fill(1)
    world.configure(B={"write": False})
    goal = "{to: [A, B], copies: 2, distinct: site, pick: {overflow: [A2, B2]}}"
    world.define("t", packer=f"{{type: place, copy: [{goal}]}}")
    assert (world.run("t")["status"], world.where(lfn)) == ("Completed", {"BUFFER", "A", "B2"})


def test_keep_counts_sites_and_the_removal_relies_on_one_copy_at_each(world):
    (one_site,), (two_sites,) = world.seed(1, at="BUFFER A A2"), world.seed(1, at="BUFFER A A2 B", directory="other")
    world.path("B", two_sites).rename(world.folder / "away")
    world.define("t", packer="{type: place, free: {from: BUFFER, keep: {copies: 2, distinct: site}}}")
    assert world.run("t")["waiting"][0]["cause"] == "freeing it would not leave copies at 2 sites"
    assert world.held("BUFFER") == [two_sites, one_site]
    (world.folder / "away").rename(world.path("B", two_sites))
    world.run("t")
    assert world.held("BUFFER") == [one_site]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("copy: [{to: [A, A2], copies: 2, distinct: site}]", "only 1 of the sites"),
        ("copy: [{to: [A, B], distinct: site}]", "with `copies`"),
        ("copy: [{to: [A, TAPE], copies: 2, distinct: site}]", "TAPE has no `site`"),
        ("copy: [{to: [A, B2], copies: 2, distinct: site}]", "the sites RAL and ral."),
        ("free: {from: BUFFER, keep: {copies: 2, in: [A, A2], distinct: site}}", "only 1 at distinct sites"),
    ],
)
def test_mistakes_are_named(world, rules, message):
    world.configure(TAPE={"site": None}, B2={"site": "ral."})
    world.define("t", packer=f"{{type: place, {rules}}}")
    assert message in world.cli("validate", code=2).err
