"""What each page shows."""

import csv
import re

import pytest

from tests.web.conftest import ROOT, words
from tests.world import COPY, WATCH

HOSTILE = "/exp/raw/1/<script>.raw"
FIRST = "/exp/raw/1/0000.raw"

PAGES = {
    "/": "1 needs a person",
    "/data?under=/exp/raw/1": "&lt;script&gt;.raw",
    "/data/files.txt": FIRST,
    f"/file?lfn={HOSTILE}": "a different file has this name at A",
    "/storage/A": "2 files",
    "/storage/A/damaged.txt": "",
    "/storage/A/confirm/all_lost": "Declare all 2 copies at A lost?",
    "/links": "at most 8.0 MB/s",
    "/log": "Nothing has happened yet",
    "/report": "2 files",
    "/report.csv": '"A","t",2,2000',
    "/api": "/transformations/{dag_id}/requests",
    "/dags/t/summary": "in quarantine",
    "/dags/t/files.txt?state=Processed": FIRST,
    "/dags/t/quarantine": "&lt;script&gt;.raw",
    "/dags/t/confirm/cancel": "Cancel",
    "/dags/stage/staging": "Files to stage",
    f"/dags/t/file?lfn={HOSTILE}": "a different file has this name at A",
    "/dags/t/days": "Check again",
    "/dags/t/plan": "Make a plan",
    "/dags/t/receipt": "2 files",
    "/dags/t/receipt/export": FIRST,
    "/dags/t/log": "Active",
    "/dags/t/definition": "BUFFER",
}


@pytest.fixture
def busy(web, world):
    world.configure(links=[{"from": "CERN", "to": "RAL", "rate": "8 MB/s"}, {"from": "CERN", "to": "PIC"}])
    world.fill(2)
    world.write("BUFFER", HOSTILE)
    world.write("A", HOSTILE, b"someone else's file")
    world.define("t", WATCH, COPY)
    world.define("stage", "{type: requests}", "{type: place, copy: [{to: B}]}")
    world.run("t", code=1)
    world.run("stage")
    return web


def test_every_page_renders_and_needs_a_login(busy):
    from parcelflow.web import app

    routes = [route for router in app.PAGES for route in router.routes if "GET" in route.methods]
    assert [r.path for r in routes if not any(r.path_regex.match(url.partition("?")[0]) for url in PAGES)] == []
    for url, expected in PAGES.items():
        page = busy.admin.get(url)
        assert (url, page.status_code, expected in page.text) == (url, 200, True)
        assert "<script>.raw" not in page.text or "attachment" in page.headers["content-disposition"]
        assert busy.client().get(url).status_code == 401
    assert "not a parcelflow transformation" in busy.read("/dags/other/summary")


def test_every_link_leads_to_a_page(busy):
    import html

    todo, seen = [f"{ROOT}/", f"{ROOT}/dags/t/summary", f"{ROOT}/dags/stage/summary"], set()
    while todo:
        url = todo.pop()
        if (key := re.sub(r"back=[^&]*", "", url)) not in seen:
            seen.add(key)
            reply = busy.admin.get(f"http://testserver{url}")
            assert (url, reply.status_code) == (url, 200)
            todo += map(html.unescape, re.findall(f'href="({ROOT}/[^"]*)"', reply.text))
    assert len(seen) > 50


@pytest.mark.parametrize(
    ("address", "code", "cause"),
    [
        ("/nowhere", 404, "there is no page at this address"),
        ("/dags/t/do/pause", 405, "does not answer GET"),
        ("/dags/tt/log", 404, "there is no transformation of that name"),
        ("/storage/Z", 404, "unknown storage element 'Z'"),
        ("/data?under=/exp/typo", 404, "the catalogue has no file or directory /exp/typo"),
        ("/data?under=exp", 400, "'exp'"),
        ("/data?fewer_than=many", 422, "fewer_than: Input should be a valid integer"),
        ("/data?at=Z", 400, "'Z'"),
        ("/file?lfn=a%00b", 400, "control character"),
        ("/log?number=-1", 422, "number: Input should be greater"),
    ],
)
def test_an_error_is_a_page_that_names_the_cause(busy, address, code, cause):
    assert cause in busy.read(address, code)


def test_a_broken_installation_file_is_named_and_the_pages_come_back(busy, world):
    world.configure(A={"capacity": "lots"})
    assert "installation.yaml" in busy.read("/", 503)
    world.configure(A={"capacity": None})
    assert "1 needs a person" in busy.read("/")


def test_the_pages_show_what_waits_for_tape(busy, world):
    world.configure(TAPE={"tape": {"via": "simulated", "delay": "1h"}})
    world.define("archive", WATCH, "{type: place, copy: [{to: TAPE}], free: {from: BUFFER}}")
    world.run("archive")
    for url in ("/", "/dags/archive/summary", "/storage/TAPE"):
        assert "TAPE migration 3.0 kB 3 files" in busy.read(url)
    assert "its tape system says disk" in busy.read("/dags/archive/file", lfn=FIRST)


def test_the_data_page_adds_up_folders_and_filters_as_ls_does(web, world):
    world.seed(3, at="BUFFER A", directory="raw/1")
    alone = world.seed(60, directory="raw/2 50%_")
    assert "In all 63.0 kB 63 files 3.0 kB 3 files 63.0 kB 63 files 1/ 3.0 kB" in web.read("/data", under="/exp/raw/")

    first = web.admin.get("/data", params={"under": "/exp", "missing_at": "DISKS", "at": "", "fewer_than": ""})
    after = re.search(r'href="([^"]*)">Next', first.text)[1].replace("&amp;", "&")
    second = web.admin.get(f"http://testserver{after}")
    assert [page.text.count("/file?lfn=") for page in (first, second)] == [50, 10]
    assert "Next" not in words(second)

    question = {"under": "/exp", "missing_at": "DISKS"}
    assert web.admin.get("/data/files.txt", params=question).text.splitlines() == alone
    printed = world.cli("ls", "/exp", "--missing-at", "DISKS", "--csv").out
    assert web.admin.get("/data/files.csv", params=question).text == printed


def test_a_slow_sum_does_not_hold_up_the_data_page(web, world, monkeypatch):
    import threading
    from datetime import timedelta

    from parcelflow.service.data import usage
    from tests.world import wait_for

    world.seed(2)
    may_end, du = threading.Event(), usage.du
    monkeypatch.setattr("parcelflow.web.slow.PATIENCE", timedelta(seconds=0.01))
    monkeypatch.setattr(usage, "du", lambda *arguments: may_end.wait(60) and du(*arguments))
    page = web.read("/data")
    assert "Still counting" in page
    assert "exp/" in page
    may_end.set()
    wait_for(lambda: "In all 2.0 kB" in web.read("/data"))


@pytest.mark.parametrize("typed", [FIRST, f'"{FIRST}"', f" '{FIRST}', ", f"LFN:{FIRST}", f"lfn: “{FIRST}”"])
def test_a_file_is_found_however_it_was_pasted(busy, typed):
    for page in ("/file", "/dags/t/file"):
        assert f"{FIRST} 1.0 kB, adler32" in busy.read(page, lfn=typed)


def test_a_part_of_a_name_lists_the_files_that_have_it(busy):
    for page in ("/file", "/dags/t/file"):
        assert re.findall(r"/exp\S+", busy.read(page, lfn="1/000")) == [FIRST, "/exp/raw/1/0001.raw"]
        assert "has that in its name" in busy.read(page, lfn="%")


def test_a_file_names_every_request_that_holds_it(busy, world):
    for request in ("one", "two"):
        busy.post("/dags/stage/stage", request=request, files=FIRST)
        world.run("stage")
    assert "held by one of stage held by two of stage" in busy.read("/file", lfn=FIRST)


def test_a_request_shows_its_progress_and_what_blocks_it(web, world):
    lfns = world.seed(6, at="TAPE")
    world.define("stage", "{type: requests}", "{type: place, copy: [{to: B}]}")
    web.post("/dags/stage/stage", request="good", files="\n".join(lfns))
    assert "Staging 0 of 6 files" in web.read("/dags/stage/staging")
    web.post("/dags/stage/stage", request="typo", files=f"{lfns[0]}\n/exp/rwa/1")
    world.run("stage", code=1)
    page = web.read("/dags/stage/staging")
    assert "Ready 6 of 6 files" in page
    assert re.search("Blocked 1 of 2 files 1 in quarantine, because .*catalogue.*, such as /exp/rwa/1", page)


def test_a_storage_element_that_is_gone_says_so_and_shows_no_space(busy, world):
    world.housekeeping()
    assert "free of" in busy.read("/storage/A")
    world.unmount("A")
    world.housekeeping()
    assert "free of" not in busy.read("/storage/A")
    row = re.search(r"A RAL Needs a person.*?BUFFER CERN", busy.read("/"))[0]
    assert re.search(r"has no \.parcelflow-id.* since \d{4}", row)
    assert "free of" not in row


def test_a_file_that_is_too_large_names_the_key_and_goes_on_once_that_is_raised(web, world):
    (lfn,) = world.fill(1)
    world.configure(A={"capacity": "900 B"})
    world.define("t", packer=COPY)
    world.run("t", code=1)
    page = web.read("/dags/t/quarantine")
    assert all(part in page for part in ("storage.A.capacity", "installation.yaml", "1.0 kB", "900 B")), page
    world.configure(A={"capacity": "2 kB"})
    world.run("t")
    assert "A" in world.where(lfn)


def test_there_is_no_estimate_while_every_remaining_file_is_blocked(web, world):
    world.fill(6)
    world.define("t", packer="{type: place, copy: [{to: A}], limits: {total: 3 kB}}")
    world.run("t")
    assert re.search(r"3 of 6.*/s Time left at that rate \u2013", web.read("/dags/t/summary"))


def test_the_report_is_what_the_command_prints(busy, world):
    assert busy.admin.get("/report.csv").text == world.cli("report", "--by", "month", "--csv").out
    assert "Nothing has been added" in busy.read("/report", se="B")
    hidden = list(csv.DictReader(busy.client("auditor").get("/report.csv").text.splitlines()))
    assert [(row["transformation"], row["files_added"]) for row in hidden] == [("not shown", "2")]


def test_the_quarantine_is_paged(web, world):
    world.define("paged", world.listing([f"/exp/paged/{n}{'/.' * (n % 2)}" for n in range(60)]))
    world.run("paged", code=1)
    url, sizes = f"{ROOT}/dags/paged/quarantine", []
    while url:
        text = web.admin.get(f"http://testserver{url}").text
        sizes.append(text.count("/file?lfn="))
        url = (following := re.search(r'href="([^"]*)">Next', text)) and following[1].replace("&amp;", "&")
    assert sizes == [25, 25, 10]
