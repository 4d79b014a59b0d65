"""Each page and form, served without Airflow's API server. `airflow/live` tests the login, and uses a browser."""

import pytest

from tests.world import COPY, WATCH

HOSTILE = "/exp/raw/1/<script>.raw"


@pytest.fixture
def browser(world, monkeypatch):
    from airflow.api_fastapi.core_api.security import get_user
    from fastapi.testclient import TestClient

    from parcelflow.web import access, changes, tab
    from parcelflow.web.app import app

    class User:
        def get_name(self):
            return "ana"

    logins = [router.dependencies[0].dependency for router in (tab.router, changes.router)]
    monkeypatch.setattr(app, "dependency_overrides", {get_user: User, **dict.fromkeys(logins, lambda: None)})
    monkeypatch.setattr(access.Visit, "may", lambda *_: True)

    world.fill(2)
    world.write("BUFFER", HOSTILE)
    world.write("A", HOSTILE, b"someone else's file")
    world.define("t", WATCH, COPY)
    world.define("stage", "{type: requests}", "{type: place, copy: [{to: B}]}")
    world.run("t", code=1)
    world.run("stage")
    return TestClient(app)


PAGES = {
    "/": "Needs a person",
    "/dags/t/summary": "in quarantine",
    "/dags/t/quarantine": "&lt;script&gt;.raw",
    "/dags/stage/staging": "<form",
    f"/dags/t/file?lfn={HOSTILE}": "a different file has this name at A",
    "/dags/t/receipt": "2 files",
    "/dags/t/receipt/export": "/exp/raw/1/0000.raw",
    "/dags/t/log": "Active",
    "/dags/t/definition": "BUFFER",
}


def test_every_page_renders(browser):
    from parcelflow.web import overview, tab

    routes = [route for router in (overview.router, tab.router) for route in router.routes if "GET" in route.methods]
    assert [r.path for r in routes if not any(r.path_regex.match(url.partition("?")[0]) for url in PAGES)] == []
    for url, expected in PAGES.items():
        page = browser.get(url)
        assert (url, page.status_code, expected in page.text) == (url, 200, True)
        assert "<script>.raw" not in page.text or url.endswith("export")
    assert "not a parcelflow transformation" in browser.get("/dags/other/summary").text


def test_the_forms_change_what_they_say(browser, world):
    assert "is Paused" in browser.post("/dags/t/do/pause").text
    assert "is Active" in browser.post("/dags/t/do/resume").text
    assert "never process" in browser.post("/dags/t/do/skip", data={"every": True}).text
    assert "Skipped 1 input" in browser.post("/dags/t/do/skip", data={"every": True, "confirmed": True}).text
    assert world.status("t")["inputs"] == {"Processed": 2, "NotProcessed": 1}

    request = {"request": "r", "files": "/exp/raw/1/0000.raw"}
    assert "1 file will be staged" in browser.post("/dags/stage/do/stage", data=request).text
    assert browser.post("/storage/ban", data={"se": "B"}).status_code == 200
    assert "B is banned" in world.run("stage")["waiting"][0]["cause"]


def test_the_pages_show_what_waits_for_tape(browser, world):
    world.configure(TAPE={"tape": {"via": "simulated", "delay": "1h"}})
    world.define("archive", WATCH, "{type: place, copy: [{to: TAPE}], free: {from: BUFFER}}")
    world.run("archive")
    for url in ("/", "/dags/archive/summary"):
        assert "<td>migration</td>" in browser.get(url).text
    assert "TAPE (disk)" in browser.get("/dags/archive/file?lfn=/exp/raw/1/0000.raw").text
