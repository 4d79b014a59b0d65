"""The pages in an Airflow as `parcelflow ui` starts it. `airflow/browser` tries them at length, in a larger one."""

import pytest

from tests.servers.browser import chromium, expect, logged_in

pytestmark = [pytest.mark.services, pytest.mark.xdist_group("airflow")]

HOSTILE = "/exp/web/<img src=x onerror=parent.document.title='owned'>&amp;.raw"


@pytest.fixture
def page(site):
    with chromium() as browser, logged_in(browser, site.airflow) as page:
        yield page


def test_trigger_watch_and_retry_without_a_terminal(site, page):
    world, rest, frame = site.world, site.rest, page.frame_locator("iframe")
    lfns = [*world.fill(2, directory="web"), world.write("BUFFER", HOSTILE)]
    world.write("A", HOSTILE, b"in the way")

    page.goto(f"{site.airflow.url}/dags/web/plugin/files")
    expect(frame.locator("header .badge")).to_have_text("Not started")
    frame.get_by_role("button", name="Unpause and start").click()
    expect(frame.locator("header .badge")).to_have_text("Needs a person")  # by itself: nothing reloads the page
    expect(frame.locator("#verdict")).to_contain_text("a different file has this name at A")
    assert [run["state"] for run in rest.settle("web")] == ["failed"]

    frame.get_by_role("link", name="Quarantine (1)").click()
    expect(frame.get_by_text(HOSTILE, exact=True)).to_be_visible()
    expect(frame.locator("img")).to_have_count(0)
    world.path("A", HOSTILE).unlink()
    frame.get_by_role("button", name="Retry", exact=True).click()
    expect(frame.get_by_role("status")).to_contain_text("1 input will be tried again")
    frame.get_by_role("button", name="Start a run of web").click()
    expect(frame.locator("header .badge")).to_have_text("Completed")
    assert all(world.where(lfn) == {"A"} for lfn in lfns)
    assert "owned" not in page.title()
    assert [entry["author"] for entry in world.json("log", "web") if "retried" in entry["message"]] == ["admin (web)"]


def test_the_tab_on_another_dag_says_so(site):
    assert "not a parcelflow transformation" in site.rest.http.get("/parcelflow/dags/by_hand/summary").text
