"""The pages, in Chromium, on a real API server, scheduler and triggerer."""

import httpx
import pytest

from parcelflow.sandbox.rest import Rest

pytestmark = [pytest.mark.services, pytest.mark.xdist_group("airflow")]

HOSTILE = "/exp/web/<img src=x onerror=parent.document.title='owned'>&amp;.raw"
VIEWS = ("summary", "quarantine", "staging", "file", "receipt", "log", "definition")
PAGES = ["/", *(f"/dags/stage/{view}" for view in VIEWS)]
CHANGES = ["/storage/ban", *(f"/dags/stage/do/{verb}" for verb in ("pause", "cancel", "retry", "stage", "release"))]


def expect(locator):
    from playwright.sync_api import expect  # not installed for `make test`, which still imports this module

    return expect(locator)


def tab(page, site, dag_id):
    page.goto(f"{site.airflow.url}/dags/{dag_id}/plugin/files")
    return page.frame_locator("iframe")


def trigger(page):
    page.get_by_role("button", name="Trigger").first.click()
    page.get_by_role("dialog").get_by_role("button", name="Trigger").click()


def test_trigger_watch_and_retry_without_a_terminal(site, page):
    world, rest = site.world, site.rest
    lfns = [*world.fill(2, directory="web"), world.write("BUFFER", HOSTILE)]
    world.write("A", HOSTILE, b"in the way")

    frame = tab(page, site, "web")
    expect(frame.get_by_text("Not started")).to_be_visible()
    trigger(page)
    expect(page.get_by_role("dialog")).to_be_hidden()
    frame = tab(page, site, "web")
    expect(frame.get_by_text("Needs a person")).to_be_visible()
    expect(frame.get_by_text("a different file has this name at A")).to_be_visible()
    assert [run["state"] for run in rest.settle("web")] == ["failed"]

    frame.get_by_role("link", name="Quarantine (1)").click()
    expect(frame.get_by_text(HOSTILE, exact=True)).to_be_visible()
    expect(frame.locator("img")).to_have_count(0)
    frame.get_by_role("button", name="Skip", exact=True).click()
    expect(frame.get_by_text("This cannot be undone")).to_be_visible()
    frame.get_by_role("link", name="Quarantine (1)").click()
    world.path("A", HOSTILE).unlink()
    frame.get_by_role("button", name="Retry", exact=True).click()
    expect(frame.get_by_text("1 input will be tried again")).to_be_visible()

    rest.trigger("web")
    expect(frame.locator("header .badge")).to_have_text("Completed")  # by itself: nothing reloads the page
    assert all(world.where(lfn) == {"A"} for lfn in lfns)
    assert "owned" not in page.title()
    assert [entry["author"] for entry in world.json("log", "web") if "retried" in entry["message"]] == ["admin (web)"]


def test_staging_and_releasing_from_the_form(site, page):
    (lfn,) = site.world.seed(1, at="TAPE", directory="form")
    frame = tab(page, site, "stage")
    frame.get_by_role("link", name="Staging").click()
    frame.get_by_label("Files to stage").fill(f"{lfn}\n/<b>bad</b>//line")
    frame.get_by_label("Request id").fill("from-the-form")
    frame.get_by_role("button", name="Stage").click()
    expect(frame.get_by_role("status")).to_contain_text(
        "the list:2: an LFN may not have an empty, . or .. part: '/<b>bad</b>"
    )
    frame.get_by_label("Files to stage").fill(lfn)
    frame.get_by_role("button", name="Stage").click()
    expect(frame.get_by_text("1 file will be staged")).to_be_visible()
    frame.get_by_role("row", name="from-the-form").get_by_role("button", name="Release").click()
    frame.get_by_role("button", name="Yes, release").click()
    expect(frame.get_by_text("from-the-form is released")).to_be_visible()
    assert not site.world.json("status", "stage", "--id", "from-the-form")["held"]


def test_the_overview_follows_the_theme_and_leads_to_a_tab(site, page):
    page.get_by_role("link", name="Parcelflow").first.click()
    frame = page.frame_locator("iframe")
    expect(frame.get_by_role("row", name="TAPE CERN")).to_be_visible()
    page.evaluate("document.documentElement.classList.add('dark')")
    expect(frame.locator("html")).to_have_class("dark")
    frame.get_by_role("link", name="stage", exact=True).click()
    expect(page.frame_locator("iframe").get_by_role("link", name="Staging")).to_be_visible()
    assert page.url.endswith("/dags/stage/plugin/files")


def test_every_route_needs_a_login_and_every_change_a_permission(site):
    base, viewer = f"{site.airflow.url}/parcelflow", Rest(site.airflow, "viewer").http
    for path in PAGES:
        assert httpx.get(base + path, trust_env=False).status_code == 401
        reply = viewer.get(base + path)
        assert (reply.status_code, 'method="post"' in reply.text) == (200, False)
    for path in CHANGES:
        assert httpx.post(base + path, data={"se": "A"}, trust_env=False).status_code == 401
        assert viewer.post(base + path, data={"se": "A", "confirmed": "true"}).status_code == 403
        for headers in ({"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
            assert site.rest.http.post(base + path, data={"se": "A"}, headers=headers).status_code == 403
    assert httpx.get(f"{base}/docs", trust_env=False).status_code == 404
    assert site.world.status("stage")["status"] in ("New", "Active")


def test_the_quarantine_is_paged(site):
    world, url = site.world, "/parcelflow/dags/paged/quarantine"
    world.define("paged", world.listing([f"/exp/paged/{n}{'/.' * (n % 2)}" for n in range(60)], "paged.txt"))
    world.run("paged", code=1)
    sizes = []
    while url:
        text = site.rest.http.get(url).text
        sizes.append(text.count("/file?lfn="))
        url = "Next →" in text and text.rpartition('class="push" href="')[2].partition('"')[0].replace("&amp;", "&")
    assert sizes == [25, 25, 10]


def test_the_tab_on_another_dag_says_so(site):
    assert "not a parcelflow transformation" in site.rest.http.get("/parcelflow/dags/by_hand/summary").text
