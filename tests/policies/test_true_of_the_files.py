"""A maintained policy is a statement about the catalogue, whatever other transformations and people do."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from parcelflow.model.elements import Element
from parcelflow.model.needs import Need, at_stake, unmet
from parcelflow.packers.place import Place
from parcelflow.plugin import DataParcel
from parcelflow.replicas import damage
from tests.guarantees.test_second_thoughts import destroy
from tests.policies.test_maintain import BOTH, MAINTAIN
from tests.world import COPY, SITES, WATCH

ALL = "[A, A2, B, B2]"
FREE_A = "{type: place, free: {from: A}}"


def policy(world, to="[A, B]", count=3):
    """Two copies at two sites, which start out at A and B. Afterwards it may use any of `to`."""
    lfns = world.fill(count)
    for pool in ("[A, B]", to):
        packer = f"{{type: place, copy: [{{to: {pool}, copies: 2, distinct: site}}], free: {{from: BUFFER}}}}"
        world.define("t", WATCH, packer, MAINTAIN)
        assert world.run("t")["health"]["state"] == "Up to date"
    return lfns


def drain(world, se, to, more=""):
    packer = f"{{type: place, {more} copy: [{{to: {to}, replace: {se}}}], free: {{from: {se}}}}}"
    world.define("drain", f"{{type: catalogue, at: {se}}}", packer)
    return world.run("drain")


@pytest.mark.parametrize(
    ("need", "good", "freed", "made", "may_go"),
    [
        (Need(("A", "B"), 2), "A B", "A", "", False),
        (Need(("A", "B"), 1), "A B", "A", "", True),
        (Need(("A", "B"), 2), "A B TAPE", "TAPE", "", True),
        (Need(("A", "B"), 2), "A B", "A", "TAPE", False),
        (Need(("A", "A2", "B"), 2, "site"), "A B", "B", "A2", False),
        (Need(("A", "A2", "B"), 2, "site"), "A B", "A", "A2", True),
        (Need(("A", "A2", "B"), 2, "site"), "A A2", "A", "", True),  # it is short already, and no worse off
        (Need(("A", "B", "B2"), 3), "A B", "B", "B2", True),
        (Need(("A", "B", "B2"), 3), "A B", "B", "", False),
        (Need(("A",), 1), "B", "A", "", True),  # the copy at A is not good
    ],
)
def test_what_a_removal_must_leave(need, good, freed, made, may_go):
    elements = {se: Element(site=site) for se, site in SITES.items()}
    needs = at_stake([need], good.split(), freed.split(), elements)
    assert (not unmet(needs, {*good.split(), *made.split()} - {freed}, elements)) == may_go


@pytest.mark.parametrize("more", ["", "group_by: directory,"])
def test_a_drain_picks_the_destination_that_keeps_two_sites(on_any_database, more):
    lfns = policy(world := on_any_database, ALL)
    world.configure(B2={"capacity": 10_000})  # so that A2 has the most room
    assert drain(world, "B", ALL, more)["status"] == "Completed"
    assert [world.where(lfn) for lfn in lfns] == [{"A", "B2"}] * 3
    assert world.health("t")["state"] == "Up to date"


def test_a_drain_with_no_such_destination_waits_and_names_the_policy(world):
    lfns = policy(world, "[A, A2, B]")
    assert drain(world, "B", "[A, A2, B]")["health"]["cause"] == "the policy t needs the copy at B"
    assert [world.where(lfn) for lfn in lfns] == [{"A", "B"}] * 3
    world.cli("drain", "t")
    assert (world.run("drain")["status"], world.where(lfns[0])) == ("Completed", {"A", "A2"})


def test_a_drain_waits_for_the_right_site_rather_than_use_the_wrong_one(world):
    (lfn,) = policy(world, ALL, 1)
    world.cli("ban", "B2")
    assert (drain(world, "B", ALL)["inputs"], world.where(lfn)) == ({"Unassigned": 1}, {"A", "B"})


def test_no_transformation_frees_what_a_policy_needs(on_any_backend):
    world = on_any_backend
    world.define("t", world.listing(lfns := world.seed(1)), "{type: place, copy: [{to: A}]}", MAINTAIN)
    world.run("t")
    world.define("clean", world.listing(lfns), FREE_A)
    assert (world.run("clean")["health"]["cause"], world.held("A")) == ("the policy t needs the copy at A", lfns)
    for shown in (world.cli("validate").err, world.cli("status", "t").out, world.cli("plan", "t").out):
        assert "t copies to A, where clean frees" in shown


@pytest.mark.parametrize("state", ["paused", "broken", "deleted"])
def test_a_policy_keeps_its_copies_though_it_does_not_run(world, state):
    lfns, path = policy(world), world.folder / "dags/transformations/t.yaml"
    {"paused": lambda: world.cli("pause", "t"), "broken": lambda: path.write_text("x"), "deleted": path.unlink}[state]()
    world.define("clean", world.listing(lfns), FREE_A)
    assert (world.run("clean")["inputs"], world.held("A")) == ({"Unassigned": 3}, lfns)


def test_a_packer_that_does_not_heed_policies_is_stopped_too(world, monkeypatch):
    lfns = policy(world)
    monkeypatch.setattr("parcelflow.packers.place.packing._Packing._needs", lambda *_: ())
    world.define("clean", world.listing(lfns), FREE_A)
    assert (world.run("clean")["health"]["cause"], world.held("A")) == ("the policy t needs the copy at A", lfns)


def test_a_removal_looks_at_the_copies_that_the_policy_is_left_with(world):
    (lfn,) = policy(world, ALL, 1)
    world.define("more", world.listing([lfn]), "{type: place, copy: [{to: B2}]}")
    world.run("more")
    world.path("B2", lfn).unlink()
    world.define("clean", world.listing([lfn]), "{type: place, free: {from: B}}")
    assert (world.run("clean")["health"]["cause"], world.where(lfn)) == ("the policy t needs the copy at B", {"A", "B"})


def test_with_a_choice_of_copies_the_others_go_and_the_needed_one_waits(world):
    (lfn,) = policy(world, count=1)
    world.define("more", world.listing([lfn]), "{type: place, copy: [{to: TAPE}]}")
    world.run("more")
    world.define("clean", world.listing([lfn]), "{type: place, free: {from: [A, TAPE]}}")
    assert (world.run("clean")["health"]["cause"], world.where(lfn)) == ("the policy t needs the copy at A", {"A", "B"})


def test_only_destroy_overrides_a_policy(world):
    lfns = policy(world)
    destroy(world, lfns[:1])
    assert (world.run("z")["status"], world.where(lfns[0])) == ("Completed", set())
    assert world.run("t")["health"]["state"] == "Up to date"


def test_a_release_does_not_free_the_copy_with_which_staging_has_mended_a_policy(world):
    (lfn,) = policy(world, count=1)
    world.define("stage", "{type: requests}", COPY)
    world.define("release", "{type: releases, of: stage}", FREE_A)
    world.path("A", lfn).unlink()
    world.listing([lfn])
    world.cli("lost", "A", "list.txt")
    world.cli("stage", "stage", "list.txt", "--id", "r")
    world.run("stage")
    world.cli("release", "stage", "--id", "r")
    world.run("release")
    assert (world.run("t")["health"]["state"], world.where(lfn)) == ("Up to date", {"A", "B"})


def test_a_disk_that_was_drained_is_filled_when_it_joins_a_policy(world):
    lfns = world.seed(2, at="BUFFER B")
    world.define("t", WATCH, COPY, MAINTAIN)
    world.run("t")
    world.define("old", "{type: catalogue, at: B}", "{type: place, free: {from: B}}")
    world.run("old")
    world.define("t", WATCH, "{type: place, copy: [{to: [A, B]}]}", MAINTAIN)
    assert (world.run("t")["health"]["state"], world.held("B")) == ("Up to date", lfns)


@pytest.mark.parametrize("noticed_by", ["its run", "housekeeping"])
def test_a_corrected_site_is_repaired(on_any_database, noticed_by):
    lfns = policy(world := on_any_database, ALL)
    world.configure(B={"site": "RAL"})
    assert "sites have changed" in world.health("t")["cause"]
    if noticed_by == "housekeeping":
        world.housekeeping()
        assert "is at 1 of the 2 sites" in world.health("t")["cause"]
    assert (world.run("t")["health"]["state"], world.held("B2")) == ("Up to date", lfns)


def test_a_site_that_is_corrected_while_a_file_is_in_a_parcel_is_repaired(world):
    policy(world, ALL, 0)
    world.configure(A2={"write": False}, B2={"write": False})
    (lfn,) = world.fill(1)
    world.run("t", "--steps", "feed,pack,dispatch")
    world.configure(B={"site": "RAL"}, B2={"write": None})
    assert (world.run("t")["health"]["state"], world.where(lfn)) == ("Up to date", {"A", "B", "B2"})


def test_a_policy_is_not_up_to_date_while_one_of_its_disks_is_away(world):
    policy(world)
    world.unmount("A")
    world.housekeeping()
    assert (world.health("t")["state"], world.health("t")["cause"][:9]) == ("Waiting", "A is down")
    world.mount("A")


def test_a_dump_does_not_make_up_for_a_lost_copy(world):
    (lfn,), real = policy(world, ALL, 1), world.write("B2", "/exp/real")
    world.path("B", lfn).unlink()
    (world.folder / "dump").write_text(f"lfn,size\n{real},1000\n{lfn},1000\n")
    world.cli("scan", "B2", "--from", "dump")
    world.cli("check", "--se", "B", code=1)
    assert not world.health("t")["healthy"]
    world.run("t")
    assert {SITES[se] for se in world.where(lfn)} == {"RAL", "PIC"}


@pytest.mark.parametrize("loss", ["yesterday's backup", "a new database"])
def test_after_a_restore_the_uncovered_files_are_counted_and_adopted(world, loss):
    old, database = policy(world), world.folder / ".parcelflow/parcelflow.db"
    with closing(sqlite3.connect(database)) as live, closing(sqlite3.connect("backup.db")) as backup:
        live.backup(backup)
    new = world.fill(2, directory="raw/2")
    world.run("t")
    shutil.rmtree(database.parent)
    if loss == "yesterday's backup":
        database.parent.mkdir()
        shutil.copy("backup.db", database)
    world.path("A", new[0]).unlink()
    for se in "AB":
        world.cli("scan", se)
    world.run("t")
    uncovered = new if loss == "yesterday's backup" else old + new
    assert world.cli("ls", "--unprotected").out.split() == uncovered
    for shown in (world.cli("status").out, world.cli("status", "t").out):
        assert f"No policy covers {len(uncovered)} files" in shown
    report = world.run("t", "--adopt")
    assert (report["files"]["fed"], report["unprotected"], world.held("A")) == (5, 0, old + new)
    assert world.cli("ls", "--unprotected").out == ""


def test_adopting_leaves_out_what_the_feeder_would_not_take(world):
    young, other, ours = "/exp/raw/young.raw", "/exp/raw/a.log", "/exp/raw/a.raw"
    for se, lfn in (("BUFFER", young), ("B", other), ("B", ours), ("B", "/exp/user/a.raw")):
        world.write(se, lfn)
        world.cli("scan", se)
    world.define("t", "{type: scan, at: BUFFER, under: /exp/raw, include: '*.raw', watch: true}", BOTH, MAINTAIN)
    world.run("t", "--adopt")
    assert (world.json("files", "t"), world.where(young)) == ([ours], {"BUFFER"})


@pytest.mark.parametrize(
    ("feeder", "more", "message"),
    [(WATCH, "", "only a policy adopts"), ("{type: list, path: x}", MAINTAIN, "no folder")],
)
def test_what_cannot_adopt_says_so(world, feeder, more, message):
    world.define("t", feeder, COPY, more)
    assert message in world.cli("run", "t", "--adopt", code=2).err


def test_skipped_files_and_those_of_other_transformations_are_unprotected(on_any_database):
    lfns = policy(world := on_any_database)
    world.write("TAPE", once := "/exp/once")
    world.define("once", "{type: scan, at: TAPE, min_age: 0s}", COPY)
    world.define("evict", "{type: catalogue, watch: true, include: once}", "{type: place, free: {from: B2}}", MAINTAIN)
    for name in ("once", "evict"):
        world.run(name)
    for se in "AB":
        world.path(se, lfns[0]).unlink()
    world.run("t", "--check-again", code=1)
    world.cli("skip", "t", "--all")
    assert (world.cli("ls", "--unprotected").out.split(), world.status("t")["unprotected"]) == ([once, lfns[0]], 2)


def test_the_full_comparison_finds_what_the_review_has_missed_and_calls_it_a_bug(world, monkeypatch):
    lfns = policy(world)
    world.path("A", lfns[0]).unlink()
    with monkeypatch.context() as patch:
        for queue in ("queue_losses", "queue_changes"):
            patch.setattr(damage, queue, lambda *_: None)
        world.cli("check", "--se", "A", code=1)
    world.housekeeping()
    assert world.health("t")["state"] == "Up to date"
    world.wait(days=1)
    world.housekeeping()
    assert "which is a bug" in world.run("t", code=1)["health"]["cause"]
    assert world.held("A") == lfns
    world.wait(days=1)
    world.housekeeping()
    assert world.health("t")["state"] == "Up to date"


def test_a_policy_does_not_take_its_packer_s_word(world, monkeypatch):
    world.fill(1)
    world.define("t", WATCH, COPY, MAINTAIN)
    monkeypatch.setattr(Place, "pack", lambda _, batch: [DataParcel(batch.inputs)])
    assert "has 0 of 1 wanted at A" in world.run("t", code=1)["health"]["cause"]


def test_a_finished_campaign_answers_for_losses_and_not_for_what_others_free(world):
    freed, lost = world.fill(2)
    world.define("t", packer=BOTH)
    world.run("t")
    world.define("clean", world.listing([freed]), FREE_A)
    world.define("cache", world.listing([freed]), "{type: place, copy: [{to: A2}]}")
    for name in ("clean", "cache"):
        world.run(name)
    world.path("A2", freed).unlink()
    world.path("A", lost).unlink()
    world.cli("check", "--storage", code=1)
    world.wait(days=30)
    world.housekeeping()
    assert world.health("t")["cause"] == f"its goals no longer hold for 1 file: {lost} has 1 of 2 wanted at A, B"
    assert world.run("t", "--check-again", "--damaged")["files"]["copies_restored"] == 1
    assert (world.where(freed), world.where(lost)) == ({"B"}, {"A", "B"})


BESIDE = "{type: place, copy: [{name: k, to: [A, B, TAPE], copies: 1}, {to: [A2, B2], pick: {same_site_as: k}}]}"


def beside(world):
    """A file at A and A2, whose second copy has to be at the site of the first."""
    (lfn,) = world.seed(1, at="A")
    world.define("t", world.listing([lfn]), BESIDE, MAINTAIN)
    assert (world.run("t")["health"]["state"], world.where(lfn)) == ("Up to date", {"A", "A2"})
    return lfn


@pytest.mark.parametrize(
    ("good", "count"), [("A A2", 1), ("A B2", 0), ("A B B2", 1), ("A B A2 B2", 2), ("B2", 1), ("A TAPE", 1), ("A", 0)]
)
def test_a_copy_counts_only_beside_the_other_or_as_overflow(good, count):
    need = Need(("A2", "B2", "TAPE"), 1, beside=("A", "B"), overflow=("TAPE",))
    assert need.met_by(good.split(), {se: Element(site=site) for se, site in SITES.items()}) == count


def test_a_drain_does_not_part_two_copies_that_belong_at_one_site(world):
    lfn = beside(world)
    assert drain(world, "A", "B")["health"]["cause"] == "the policy t needs the copy at A"
    assert world.where(lfn) == {"A", "A2"}


def test_two_copies_that_belong_at_one_site_can_move_together(world):
    lfn = beside(world)
    packer = "{type: place, copy: [{to: B, replace: A}, {to: B2, replace: A2}], free: {from: [A, A2]}}"
    world.define("move", world.listing([lfn]), packer)
    assert (world.run("move")["status"], world.where(lfn)) == ("Completed", {"B", "B2"})
    assert world.run("t")["health"]["state"] == "Up to date"


def test_a_copy_at_the_wrong_site_does_not_stand_in_for_a_lost_one(world):
    lfn = beside(world)
    world.define("more", world.listing([lfn]), "{type: place, copy: [{to: B2}]}")
    world.run("more")
    world.path("A2", lfn).unlink()
    world.attempt("check", "--storage")
    assert (world.run("t")["health"]["state"], world.where(lfn)) == ("Up to date", {"A", "A2", "B2"})


def test_an_edit_of_sites_reaches_a_goal_that_wants_the_same_site(world):
    lfn = beside(world)
    world.configure(A2={"site": "PIC"}, B2={"site": "RAL"})
    assert (world.run("t")["health"]["state"], world.where(lfn)) == ("Up to date", {"A", "A2", "B2"})


def test_a_file_is_checked_again_after_the_copy_that_it_was_put_beside_is_freed(world):
    (lfn,) = world.seed(1, at="A")
    packer = "{type: place, copy: [{to: [A2, B2], pick: {same_site_as: [A, B]}}], free: {from: A}}"
    world.define("t", world.listing([lfn]), packer, MAINTAIN)
    world.run("t")
    assert (world.run("t", "--check-again")["health"]["state"], world.where(lfn)) == ("Up to date", {"A2"})


def test_a_policy_that_follows_a_choice_needs_its_copy_there(world):
    (lfn,) = world.seed(1)
    world.configure(B={"capacity": 10_000})
    world.define(
        "c", world.listing([lfn]), "{type: place, group_by: directory, copy: {name: k, to: [A, B], copies: 1}}"
    )
    world.run("c")
    follower = "{type: place, group_by: directory, copy: {to: [A, B], pick: {follow: c.k}}}"
    world.define("t", world.listing([lfn]), follower, MAINTAIN)
    world.run("t")
    assert drain(world, "A", "B")["health"]["cause"] == "the policy t needs the copy at A"
    world.define("more", world.listing([lfn]), "{type: place, copy: [{to: B}]}")
    world.run("more")
    world.path("A", lfn).unlink()
    world.attempt("check", "--storage")
    assert (world.run("t")["health"]["state"], world.where(lfn)) == ("Up to date", {"BUFFER", "A", "B"})


@pytest.fixture(params=["keep: {in: B2, copies: 1}", "above: 80%, down_to: 50%"])
def waiting_to_be_freed(world, request):
    """Three files whose copies are made, and whose inputs stay unfinished for as long as their source has to stay."""
    world.configure(BUFFER={"capacity": 1_000_000}, A={"heal_at_most": 2})
    lfns = world.fill(3)
    packer = f"{{type: place, copy: [{{to: [A, B]}}], free: {{from: BUFFER, {request.param}}}}}"
    world.define("t", WATCH, packer, f"{MAINTAIN}\nstuck_after: 1h")
    assert world.run("t")["inputs"] == {"Unassigned": 3}
    return lfns


def test_the_repair_of_a_file_that_waits_to_be_freed_can_be_overdue(world, waiting_to_be_freed):
    lfn = waiting_to_be_freed[0]
    world.path("A", lfn).unlink()
    world.attempt("check", "--storage")
    world.cli("ban", "A")
    world.wait(hours=2)
    assert world.run("t", code=1)["health"]["cause"].startswith("the repair of 1 file is overdue")
    world.cli("unban", "A")
    assert (world.run("t")["health"]["state"], world.where(lfn)) == ("Waiting", {"BUFFER", "A", "B"})


def test_a_file_that_waits_to_be_freed_is_reported_when_no_copy_is_left(world, waiting_to_be_freed):
    for se in ("BUFFER", "A", "B"):
        world.path(se, waiting_to_be_freed[0]).unlink()
    world.attempt("check", "--storage")
    assert world.health("t")["cause"].startswith("no good copy is left of 1 file")


def test_a_mass_loss_of_files_that_wait_to_be_freed_needs_a_person(world, waiting_to_be_freed):
    for lfn in waiting_to_be_freed:
        world.path("A", lfn).unlink()
    world.attempt("check", "--storage")
    assert world.run("t", code=1)["health"]["cause"].startswith("A seems to have lost more than its heal_at_most")


def test_a_policy_follows_a_choice_that_has_changed(world):
    lfns = world.fill(1)
    goal = "{name: k, to: [A, B], pick: {share: {A: 100, B: 1}}}"
    world.define("c", WATCH, f"{{type: place, group_by: directory, copy: {goal}}}")
    follower = "{type: place, group_by: directory, copy: {to: [A, B], pick: {follow: c.k}}}"
    world.define("t", "{type: catalogue, watch: true}", follower, MAINTAIN)
    world.run("c"), world.run("t")
    world.cli("ban", "A")
    world.write("BUFFER", "/exp/raw/1/later")
    world.run("c")
    world.cli("reassign", "c", "--from", "A")
    world.run("c")
    world.cli("unban", "A")
    assert world.health("t")["state"] == "Waiting"
    assert (world.run("t")["health"]["state"], world.where(lfns[0])) == ("Up to date", {"BUFFER", "A", "B"})


def test_a_check_of_storage_judges_a_paused_policy_by_the_edited_sites(world):
    policy(world, ALL)
    world.cli("pause", "t")
    world.configure(B={"site": "RAL"})
    world.attempt("check", "--storage")
    assert "is at 1 of the 2 sites wanted" in world.health("t")["cause"]


def test_an_edit_of_sites_is_judged_for_a_file_that_waits_to_be_freed(world):
    world.configure(BUFFER={"capacity": 1_000_000})
    (lfn,) = world.fill(1)
    goals = "[{name: k, to: A}, {to: [A2, B2], pick: {same_site_as: k}}]"
    world.define(
        "t", WATCH, f"{{type: place, copy: {goals}, free: {{from: BUFFER, above: 80%, down_to: 50%}}}}", MAINTAIN
    )
    world.run("t")
    world.cli("pause", "t")
    world.configure(A2={"site": "PIC"}, B2={"site": "RAL"})
    world.attempt("check", "--storage")
    assert "has 0 of 1 wanted at B2" in world.health("t")["cause"]
    world.cli("resume", "t")
    assert (world.run("t")["health"]["healthy"], "B2" in world.where(lfn)) == (True, True)
