"""Whatever a page reports can be acted on from that page."""

import html
import re

import pytest

from parcelflow.model.reason_codes import Why
from tests.policies.test_maintain import BOTH
from tests.web.conftest import ROOT
from tests.world import COPY, WATCH


def controls(web, address, user="admin"):
    """The addresses of the buttons and links of a page's remedies, by their labels."""
    page = web.client(user).get(address).text
    found = re.findall(r'<(?:button formaction|a class="button" href)="([^"]*)">([^<]*)<', page)
    return {label: html.unescape(target).removeprefix(ROOT) for target, label in found}


def test_every_command_in_a_remedy_has_a_control_that_leads_somewhere(web):
    from parcelflow.web import changes, data, files, staging, storage, tab
    from parcelflow.web.remedies import About, control

    modules = changes, data, files, staging, storage, tab
    routes = [re.sub("{.*?}", "[^/]+", path) for path in (r.path for one in modules for r in one.router.routes)]
    commands = {one for why in Why for one in re.findall("`(parcelflow .*?)`", why.value[1])}
    for command in commands - {"parcelflow mark {name} LIST"}:  # only the consumer can say that
        found = control(re.sub("{.*?}|NAME", "x", command), About("x", "x", "/x"))
        assert found, command
        assert any(re.fullmatch(route, found.path) for route in routes), command


def test_damage_is_restored_from_the_page_of_its_storage_element(web, world):
    lfns = world.fill(3)
    for name, packer in (("t", COPY), ("other", "{type: place, copy: [{to: B}]}")):
        world.define(name, packer=packer)
        world.run(name)
    web.load_dags()
    for se in "AB":
        world.path(se, lfns[0]).unlink()
    world.cli("check", "--se", "B", code=1)
    web.post("/storage/A/order/check")
    web.work()
    page = web.read("/storage/A")
    assert ("the goals of t (1 file)" in page, "other" in page, "NAME" in page) == (True, False, False)
    assert "Check the damaged files of t again" not in controls(web, "/storage/A", "viewer")
    web.post("/storage/A/order/doctor")
    web.work()
    assert controls(web, "/storage/A")["Check the damaged files of t again"] == "/dags/t/days?damaged=yes"

    web.post("/storage/A/order/check")
    web.work()
    web.post("/storage/A/do/restore")
    assert ([run.conf for run in web.runs("t")], web.runs("other")) == ([{"damaged": True}], [])
    world.run("t", "--damaged")
    page = web.read("/storage/A")
    assert ("no longer there" in page, "Found 1 lost" in page, "goals of t" in page) == (True, False, False)
    assert re.search(r"A – – 3.0 kB 3 files 1 of them restored", web.read("/dags/t/summary"))  # noqa: RUF001
    assert sorted(web.admin.get("/dags/t/files.txt?state=Processed").text.split()) == lfns


def test_the_buttons_of_a_remedy_work(web, world):
    world.define("t", world.listing(["/exp/`parcelflow unban A`"]), COPY)
    world.run("t", code=1)
    for address in ("/", "/dags/t/summary", "/dags/t/quarantine", "/dags/t/file?lfn=/exp/`parcelflow unban A`"):
        assert "Unban A" not in controls(web, address)
    found = controls(web, "/")
    assert "Skip 1 input?" in web.read(found["Skip these"])
    assert "1 input will be tried again" in web.post(found["Retry these"], back="/")


def test_a_new_file_that_is_broken_leads_to_its_error(web, world):
    world.define("t", "{type: scan, at: NOWHERE}")
    web.load_dags()
    assert f'href="{ROOT}/dags/t/definition"' in web.admin.get("/").text
    page = web.read("/dags/t/definition")
    assert ("unknown storage element" in page, "Staging" in page) == (True, False)


def test_a_release_names_the_broken_file_that_was_to_free_it(web, world):
    world.listing(world.seed(1))
    world.define("stage", "{type: requests}", COPY)
    world.define("release", "{type: releases, of: stage}", "{type: place, free: {from: NOWHERE}}")
    world.cli("stage", "stage", "list.txt", "--id", request := "manual__2026-06-01T08:00:00+00:00")
    assert "the YAML file of release is broken" in web.post(f"/dags/stage/requests/{request}/release")


def test_the_broken_file_of_a_completed_campaign_shows_and_it_can_still_be_checked(web, world):
    world.fill(1)
    world.define("t")
    world.run("t")
    world.define("t", packer="{type: plaice}")
    page = web.read("/dags/t/summary")
    assert ("unknown type 'plaice'" in page, "Check again" in page) == (True, True)


def test_cancelling_ends_the_runs(web, world):
    world.define("t", WATCH, COPY)
    web.load_dags()
    web.post("/dags/t/run")
    web.post("/dags/t/do/cancel")
    assert [run.state for run in web.runs("t")] == ["success"]
    assert "its records were deleted" in web.read("/")


def test_the_overview_counts_what_no_policy_covers_and_has_the_worst_element_first(web, world):
    lfns = world.seed(2, at="BUFFER B2")
    world.define("t", "{type: catalogue, include: 0000.raw}", BOTH, "maintain: true")
    world.run("t")
    world.unmount("B2")
    world.housekeeping()
    assert re.search(r"No maintained policy covers 1 file .* Space Note B2 PIC Needs", web.read("/"))
    assert web.admin.get("/data/files.txt?unprotected=true").text.split() == lfns[1:]
    assert "0001.raw 1.0 kB B2 BUFFER" in web.read("/data?at=B2")
    world.mount("B2")


@pytest.mark.parametrize("address", ["/storage/A", "/dags/stage/staging"])
def test_a_placeholder_may_be_typed(web, world, address):
    from parcelflow.model.units import parse_duration

    world.define("stage", "{type: requests}", COPY)
    (placeholder,) = re.findall('placeholder="(.*?)"', web.admin.get(address).text)
    assert parse_duration(placeholder)
