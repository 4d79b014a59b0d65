"""The jobs of a shift, done in Chromium on a real API server and scheduler."""

import re
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from parcelflow.sandbox.rest import Rest
from tests.airflow.browser.conftest import Shift
from tests.servers.browser import expect, log_in, logged_in
from tests.servers.site import scan
from tests.world import content_of

pytestmark = [pytest.mark.services, pytest.mark.xdist_group("airflow")]


def test_the_overview_tells_the_truth_and_leads_to_each_tab(shift, site):
    world = site.world
    world.define("broken", packer="{type: place, copy: [{to: NOWHERE}]}")
    world.define("starved", "{type: list, path: absent.txt}")
    world.attempt("run", "starved")
    world.fill(2, directory="dormant")
    world.run("dormant", "--steps", "feed")
    world.define("cut_off", "{type: scan, at: TAPE, watch: true}", "{type: place, copy: [{to: A}]}")
    world.run("cut_off")
    site.rest.unpause("cut_off")
    world.cli("ban", "TAPE")

    shift.page.goto(f"{site.airflow.url}/")
    shift.page.get_by_role("link", name="Parcelflow", exact=True).first.click()
    shift.sees(re.compile(r"Needs a person.*NOWHERE.*Remedy", re.DOTALL), "#transformation-broken")
    shift.sees(re.compile(r"Needs a person.*absent.txt", re.DOTALL), "#transformation-starved")
    shift.sees(re.compile(r"DAG paused.*2 files", re.DOTALL), "#transformation-dormant")
    shift.sees("TAPE is banned", "#transformation-cut_off")
    expect(shift.frame.get_by_text("None needs a person")).to_have_count(0)
    shift.press("broken")
    shift.sees("NOWHERE", "#verdict")
    shift.back()
    world.cli("unban", "TAPE")

    shift.page.evaluate("document.documentElement.classList.add('dark')")
    expect(shift.frame.locator("html")).to_have_class("dark")
    shift.press("dormant")
    shift.is_at("/dags/dormant/summary")
    assert "/lab/airflow/dags/dormant/plugin/files" in shift.page.url
    shift.press("Plan")
    shift.press("Make a plan")
    shift.survives_reload_and_back("A worker will make the plan", "/dags/dormant/plan")
    shift.sees(re.compile(r"Inputs to move\s+2"))
    shift.press("A")
    shift.is_at("/storage/A")


def test_each_move_says_what_follows_and_cancelling_stops_the_schedule(shift, site):
    site.world.fill(1, directory="moves")
    site.world.run("moves")
    shift.open("/dags/moves/log")
    shift.press("Pause")
    shift.survives_reload_and_back("moves is paused", "/dags/moves/log")
    shift.press("Resume")
    shift.sees("Unpause and start moves", "[role=status]")

    shift.press("Drain")
    shift.press("No, go back")
    shift.is_at("/dags/moves/log")
    shift.press("Drain")
    shift.press("Yes, drain")
    shift.survives_reload_and_back("it completes once its inputs have finished", "/dags/moves/log")

    site.world.cli("pause", "moves")
    site.rest.unpause("moves")
    shift.press("Cancel")
    site.rest.trigger("moves")
    shift.press("Yes, cancel")
    shift.survives_reload_and_back("moves is cancelled. Its DAG is now paused", "/dags/moves/log")
    assert site.rest.call("GET", "/dags/moves")["is_paused"]
    site.rest.settle("moves", 10)


def test_a_day_is_checked_from_the_tab_and_the_log_names_it_and_the_user(shift, site):
    world = site.world
    lfn = world.write("BUFFER", "/exp/days/a", modified=datetime(2026, 6, 9, 16, tzinfo=UTC).timestamp())
    world.run("days")
    world.path("A", lfn).unlink()
    shift.open("/dags/days/days")
    for label in ("First day", "Last day"):
        shift.frame.get_by_label(label).fill("2026-06-10")
    shift.press("Unpause and check again")
    shift.survives_reload_and_back("You have started a run of days", "/dags/days/summary")
    shift.sees(re.compile(r"Files processed\s+1 of 1\s+Copies restored\s+1"))
    shift.press("Log")
    expect(shift.frame.get_by_role("row", name="the files of 2026-06-10 (Asia/Tokyo)")).to_contain_text("admin")
    site.rest.settle("days")


def test_requests_show_their_progress_and_a_file_names_all_that_hold_it(shift, site, tmp_path):
    world = site.world
    lfns = world.seed(6, at="TAPE", directory="staged")
    shift.open("/data?under=/exp/staged")
    shift.frame.get_by_text("Stage this folder").click()
    shift.frame.get_by_label("Request id").fill("folder")
    shift.frame.get_by_label("Hold for").fill("1d")
    shift.press("Stage")
    shift.survives_reload_and_back("6 files will be staged", "/data?under=/exp/staged")

    shift.open("/dags/stage/staging")
    shift.sees(re.compile(r"Staging\s+0 of 6 files"), "#request-folder")
    (tmp_path / "list.txt").write_text(f"{lfns[0]}\n/exp/stagde/typo\n")
    shift.frame.get_by_label("Or upload a list").set_input_files(tmp_path / "list.txt")
    shift.frame.get_by_label("Request id").fill("typo")
    shift.press("Stage")
    shift.survives_reload_and_back("2 files will be staged", "/dags/stage/staging")
    world.run("stage", code=1)
    shift.sees(re.compile(r"Ready\s+6 of 6 files"), "#request-folder")
    shift.sees(re.compile(r"Blocked\s+1 of 2 files.*/exp/stagde/typo", re.DOTALL), "#request-typo")
    shift.press("Extend", within="folder")
    shift.survives_reload_and_back("folder is held until", "/dags/stage/staging")

    shift.press("Find a file")
    shift.is_at("/dags/stage/file")
    for typed in (f'"{lfns[0]}"', f"LFN:{lfns[0]}", "staged/0000"):
        shift.frame.get_by_label("LFN").fill(typed)
        with shift.page.expect_event("framenavigated"):
            shift.press("Find")
        shift.sees(lfns[0])
    shift.page.reload()
    shift.press(lfns[0])
    shift.sees(re.compile(r"held by folder of stage\s+held by typo of stage"))

    shift.press("Staging")
    shift.press("Release", within="typo")
    shift.press("Yes, release")
    shift.survives_reload_and_back("typo is released", "/dags/stage/staging")


def test_a_long_list_outlives_a_mistake_and_an_expired_login(browser, site):
    text = "\n".join(f"/exp/a/rather/long/name/as/the/experiments/like/them/{n:030}.raw" for n in range(15_000))
    with logged_in(browser, site.airflow, "analyst") as page:
        shift = Shift(page, site)
        shift.open("/dags/stage/staging")
        shift.frame.get_by_label("Files to stage").evaluate("(box, text) => box.value = text", text)
        shift.frame.get_by_label("Request id").fill("a long one")
        shift.press("Stage")
        shift.sees("the request id", "main")
        shift.frame.get_by_label("Request id").fill("long")
        page.context.clear_cookies()
        shift.press("Try again")
        shift.sees("your login has expired")
        with page.context.expect_page() as opening:
            shift.press("Log in again in a new window")
        log_in(opening.value, site.airflow, "analyst")
        shift.press("Try again")
        shift.sees("15,000 files will be staged")
    site.world.cli("release", "stage", "--id", "long")


def test_an_error_page_can_be_reloaded(shift):
    shift.open("/storage/A")
    shift.frame.get_by_label("Until").fill("soon")
    shift.press("Ban")
    expect(shift.frame.get_by_role("button", name="Try again")).to_be_visible()
    expect(shift.frame.get_by_label("Until")).to_have_value("soon")
    with shift.page.expect_request(re.compile("/storage/A$")) as reloading:
        shift.frame.locator("main").evaluate("() => location.reload()")
    assert reloading.value.method == "GET"
    shift.sees("What you can do")


def test_a_user_with_one_dag_sees_only_that(browser, site):
    with logged_in(browser, site.airflow, "analyst") as page:
        shift = Shift(page, site)
        shift.open("/")
        expect(shift.frame.locator("tr[id]")).to_have_count(1)
        expect(shift.frame.locator("nav a")).to_have_text(["Overview", "API"])
        shift.open("/data")
        shift.sees("this needs the right to read the DAG parcelflow_housekeeping")
    portal = Rest(site.airflow, "analyst").http
    assert [one["name"] for one in portal.get("/parcelflow/api/v1/transformations").json()] == ["stage"]
    assert portal.get("/parcelflow/api/v1/transformations/moves").status_code == 403


def test_a_ban_a_reassignment_and_an_unban(shift, site):
    site.world.fill(4, directory="spread")
    rows = site.world.run("spread", "--steps", "feed,pack")["storage"]
    se = next(row["se"] for row in rows if row["se"] != "A2")
    shift.open(f"/storage/{se}")
    shift.sees("spread", "#work")
    shift.press("Ban")
    shift.survives_reload_and_back(f"{se} is banned", f"/storage/{se}")

    shift.open("/dags/spread/summary")
    expect(shift.frame.locator("#element-A2").get_by_text("Reassign")).to_have_count(0)
    shift.frame.locator(f"#element-{se}").get_by_text("Reassign").click()
    shift.sees(re.compile(rf"Reassign \d files? away from {se}\?"))
    shift.press("Yes, reassign")
    shift.survives_reload_and_back("will be placed again", "/dags/spread/summary")

    shift.open(f"/storage/{se}")
    shift.press("Unban")
    expect(shift.frame.get_by_text("banned by")).to_have_count(0)
    shift.survives_reload_and_back(f"{se} is in use again", f"/storage/{se}")


def test_an_incident_is_found_and_ruled_on_and_the_ruling_never_runs_twice(shift, site):
    world, rest = site.world, site.rest
    gone, _ = world.fill(2, directory="incident")
    world.run("incident")
    world.unmount("B2")
    world.housekeeping()
    shift.open("/")
    shift.sees(re.compile(r"Needs a person.*\.parcelflow-id.*since \d{4}", re.DOTALL), "#element-B2")
    expect(shift.frame.locator("#element-B2")).not_to_contain_text("free of")

    world.mount("B2")
    world.path("B2", gone).unlink()
    shift.press("B2")
    shift.press("Check")
    shift.survives_reload_and_back("A worker will do that", "/storage/B2")
    shift.sees(gone, "#damaged")
    shift.sees("Found 1 lost file", "#jobs")
    shift.press("Declare copies lost")
    expect(shift.frame.get_by_role("textbox", name="Files")).to_have_value(gone)
    shift.press("Yes, they are lost")
    shift.sees("Unregistered 1 copy", "#jobs")

    ruling = rest.settle("parcelflow_jobs")[0]["dag_run_id"]
    world.run("incident", "--round", "mend")
    rest.call("POST", f"/dags/parcelflow_jobs/dagRuns/{ruling}/clear", {"dry_run": False})
    assert rest.settle("parcelflow_jobs")[0]["state"] == "failed"
    assert world.states(gone)["B2"] == "Good"


def test_damage_is_found_understood_and_repaired_and_the_figures_equal_the_disks(shift, site):
    world = site.world
    gone, rotten, *_ = lfns = world.fill(5, directory="mended")
    world.run("mended")
    world.path("SPARE", gone).unlink()
    world.rot("SPARE", rotten)
    shift.open("/")
    shift.press("SPARE")
    shift.press("Check every byte")
    shift.sees(re.compile(r"the goals of\s+mended\s+\(2 files\)"), "#affected")
    shift.press(rotten)
    shift.sees("its bytes have changed, though nobody wrote to it")
    shift.back()
    shift.press("Restore the copies")
    shift.sees("The damage that it found is no longer there", "#jobs")
    shift.sees("In use", "#head")
    shift.sees(re.compile(r"Holds\s+5.0 kB 5 files"), "#tiles")
    expect(shift.frame.locator("#notice")).to_have_count(0)

    shift.open("/dags/mended/summary")
    shift.sees("Completed", "#head")
    shift.sees(re.compile(r"Files processed\s+5 of 5\s+Copies restored\s+2"))
    shift.sees(re.compile(r"5.0 kB\s+5 files\s+2 of them restored"), "#element-SPARE")
    assert sorted(downloaded(shift, "list").split()) == lfns
    assert [world.read("SPARE", lfn) for lfn in world.held("SPARE")] == [*map(content_of, lfns)]
    site.rest.settle("mended")


def test_a_file_that_is_too_large_has_no_estimate_and_goes_on_once_there_is_room(shift, site):
    world = site.world
    world.write("BUFFER", "/exp/large/small", b"small")
    world.fill(1, directory="large")
    world.run("large", code=1)
    shift.open("/dags/large/summary")
    shift.sees(re.compile(r"storage.SMALL.capacity in installation.yaml", re.DOTALL), "#verdict")
    shift.sees(re.compile(r"Time left at that rate\s+\u2013"))
    world.configure(SMALL={"capacity": "2 kB"})
    shift.press("Unpause and start")
    shift.survives_reload_and_back("You have started a run of large", "/dags/large/summary")
    shift.sees("Completed", "#head")
    site.rest.settle("large")


def test_a_refresh_keeps_the_place_and_skipping_shows_the_count(shift, site):
    world = site.world
    world.listing([f"/exp/unknown/{number}" for number in range(20)], "quarantined.txt")
    world.run("quarantined", code=1)
    shift.page.set_viewport_size({"width": 1200, "height": 700})
    shift.open("/dags/quarantined/quarantine")
    last = shift.frame.get_by_role("button", name="Retry", exact=True).last
    last.focus()
    first = shift.frame.locator("#inputs code").first.inner_text()
    assert last.evaluate("() => scrollY") > 0
    world.cli("skip", "quarantined", first)
    shift.sees("Quarantine (19)")
    expect(last).to_be_focused()
    expect(last).to_be_in_viewport()

    shift.press("Skip all")
    shift.sees("Skip 19 inputs?")
    shift.press("No, go back")
    shift.is_at("/dags/quarantined/quarantine")
    shift.frame.get_by_role("button", name="Retry", exact=True).first.click()
    shift.survives_reload_and_back("1 input will be tried again", "/dags/quarantined/quarantine")
    shift.press("Skip all")
    shift.press("Yes, skip")
    shift.survives_reload_and_back("Skipped 18 inputs", "/dags/quarantined/quarantine")


def test_the_catalogue_is_browsed_filtered_and_downloaded(shift, site):
    world = site.world
    world.seed(2, at="BUFFER A", directory="survey/safe")
    alone = world.seed(3, directory="survey/alone & <odd>")
    world.define("survey", scan("survey/safe"), "{type: place, copy: [{to: B}]}")
    world.run("survey")
    shift.open("/")
    for link in ("Data", "exp/", "survey/"):
        shift.press(link)
    shift.sees(re.compile(r"In all\s+5.0 kB\s+5 files"))
    shift.frame.get_by_label("Missing at").select_option("A")
    shift.press("Filter")
    expect(shift.frame.locator("#files a")).to_have_count(3)
    shift.page.reload()
    expect(shift.frame.get_by_label("Missing at")).to_have_value("A")
    assert downloaded(shift, "Download the list").splitlines() == alone
    shift.frame.locator("#files a").first.click()
    shift.sees("History")

    shift.press("Links")
    shift.sees(re.compile(r"CERN\s+RAL.*at most 8.0 MB/s", re.DOTALL))
    shift.press("Report")
    expect(shift.frame.get_by_role("img").locator("rect").first).to_be_visible()
    assert f'"{time.strftime("%Y-%m", time.gmtime())}","B","survey",2,2000' in downloaded(
        shift, "Download all of it (CSV)"
    )
    shift.press("API")
    assert '"/lab/airflow/parcelflow"' in downloaded(shift, "Download the OpenAPI document")


def downloaded(shift, link):
    with shift.page.expect_download() as download:
        shift.press(link)
    return Path(download.value.path()).read_text()


def test_no_page_runs_off_a_narrow_window(shift, site):
    """The frame of a tab has about 420 pixels of a window of 768."""
    views = ("summary", "quarantine", "staging", "file?lfn=/exp/staged/0000.raw", "days", "plan", "log", "receipt")
    pages = ("/", "/data?under=/exp", "/file?lfn=exp", "/storage/A", "/links", "/report", "/log", "/api")
    shift.page.set_viewport_size({"width": 420, "height": 800})
    for address in (*pages, *(f"/dags/stage/{view}" for view in (*views, "definition"))):
        assert shift.page.goto(f"{site.airflow.url}/parcelflow{address}").ok
        wrapped = "[...document.querySelectorAll('nav a')].filter(link => link.offsetHeight > 40).length"
        assert (address, shift.page.evaluate(f"[document.documentElement.scrollWidth, {wrapped}]")) == (
            address,
            [420, 0],
        )
    shift.page.goto(f"{site.airflow.url}/parcelflow/")
    assert shift.page.evaluate("[...document.querySelectorAll('.noted')].every(e => e.scrollWidth <= e.clientWidth)")
