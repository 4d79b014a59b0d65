"""What each form changes, and what it says."""

import gzip
import html
import re
from urllib.parse import urlencode

import pytest

from tests.web.conftest import ROOT, words
from tests.world import COPY, WATCH

STAGE = "{type: requests}", "{type: place, copy: [{to: B}]}"


def test_a_move_says_what_follows_once_and_leads_back(web, world):
    world.define("t", WATCH, COPY)
    world.run("t")
    web.load_dags()
    reply = web.admin.post("/dags/t/do/pause", data={"back": "/dags/t/log?number=0"})
    assert reply.url == f"http://testserver{ROOT}/dags/t/log?number=0"
    assert "t is paused. Parcels that are on their way finish" in words(reply)
    assert "Parcels that are on their way" not in web.read("/dags/t/log")
    assert "goes on at its next run. Start a run of t" in web.post("/dags/t/do/resume")
    assert "t is draining" in web.post("/dags/t/do/drain")
    assert "Active, draining" in web.read("/dags/t/summary")
    assert "There is nothing to drain now" in web.read("/dags/t/confirm/drain")
    assert {entry["author"] for entry in world.json("log", "t")[-3:]} == {"admin (web)"}


@pytest.mark.parametrize(
    "back", ["//elsewhere.example/", "https://elsewhere.example/", "/../../x", "/%2E%2E/x", "\r\n"]
)
def test_a_form_leads_nowhere_but_to_our_pages(web, back):
    reply = web.admin.post("/storage/A/do/ban", data={"back": back}, follow_redirects=False)
    assert reply.headers["location"] == f"{ROOT}/"


def test_cancelling_pauses_the_dag(web, world):
    from airflow.models.dag import DagModel

    world.define("t", WATCH, COPY, "schedule: 1m")
    world.run("t")
    web.load_dags()
    assert "t is cancelled. Its DAG is now paused" in web.post("/dags/t/do/cancel")
    assert (DagModel.get_current("t").is_paused, world.status("t")["status"]) == (True, "Cleaned")


def test_a_run_is_started_even_if_the_dag_is_paused(web, world):
    world.define("t", WATCH, COPY)
    assert "Airflow has no DAG t" in web.post("/dags/t/run", 400)
    web.load_dags(paused=["t"])
    assert "Unpause and start" in web.read("/dags/t/summary")
    assert "You have started a run of t" in web.post("/dags/t/run")
    assert "Unpause" not in web.read("/dags/t/summary")
    assert [run.triggering_user_name for run in web.runs("t")] == ["admin"]


def test_the_days_to_check_include_the_last(web, world):
    world.define("t", WATCH, COPY, "timezone: Asia/Tokyo")
    web.load_dags()
    assert "in Asia/Tokyo" in web.read("/dags/t/days")
    assert "the last day is before the first" in web.post("/dags/t/days", 400, first="2026-06-02", last="2026-06-01")
    assert "write it like 2026-06-01" in web.post("/dags/t/days", 400, first="1/6/26")
    for _ in range(2):
        web.post("/dags/t/days", first="2026-06-30", last="2026-06-30")
    first, second = (run.conf for run in web.runs("t"))
    assert (first["since"], first["until"]) == ("2026-06-30", "2026-07-01")
    assert (first["check_again"], first) == (True, second)


def test_the_days_of_a_cancelled_transformation_cannot_be_checked(web, world):
    world.define("t", WATCH, COPY)
    web.load_dags()
    web.post("/dags/t/do/cancel")
    assert "cannot be checked again" in web.read("/dags/t/days")
    assert "cannot be checked again" in web.post("/dags/t/days", 400)
    assert web.runs("t") == []


def test_skipping_shows_the_count_and_skips_no_more_than_that(web, world):
    world.define("t", world.listing(["/exp/a", "/exp/b", "/exp/c"]))
    world.run("t", code=1)
    asking = web.admin.get("/dags/t/confirm/skip", params={"back": "/dags/t/quarantine"})
    assert "Skip 3 inputs?" in words(asking)
    assert f'href="{ROOT}/dags/t/quarantine">No, go back' in asking.text
    assert "that is 3 inputs by now" in web.post("/dags/t/do/skip", 400, count=2)
    assert "Skipped 1 input" in web.post("/dags/t/do/skip", lfn="/exp/a")
    assert "Skipped 2 inputs" in web.post("/dags/t/do/skip", count=2)
    assert world.status("t")["inputs"] == {"NotProcessed": 3}


def test_waiting_inputs_are_skipped_only_by_their_cause(web, world):
    world.fill(3)
    world.define("t", packer="{type: place, copy: [{to: A}], limits: {total: 1 kB}}")
    (cause,) = world.run("t")["waiting"]
    assert "Skipped 0 inputs" in web.post("/dags/t/do/skip", waiting="true", count=2)
    assert "Skipped 2 inputs" in web.post("/dags/t/do/skip", waiting="true", key=cause["key"], count=2)


@pytest.mark.parametrize(
    ("goal", "is_offered"), [("{to: A}", False), ("{to: DISKS}", False), ("{to: DISKS, copies: 1}", True)]
)
def test_reassign_is_offered_only_where_there_is_a_choice(web, world, goal, is_offered):
    world.fill(2)
    world.define("t", packer=f"{{type: place, copy: [{goal}]}}")
    (se, *_) = [row["se"] for row in world.run("t", "--steps", "feed,pack")["storage"]]
    assert ("Reassign" in web.read("/dags/t/summary")) == is_offered
    assert (f"away from {se}?" in web.read("/dags/t/confirm/reassign", se=se)) == is_offered


def test_an_unban_leaves_no_stale_reason_and_offers_a_run(web, world):
    world.fill(2)
    world.define("t", packer=COPY)
    world.define("unconcerned", *STAGE)
    web.load_dags()
    assert "not a date or a duration" in web.post("/storage/A/do/ban", 400, until="soon")
    assert "A is banned until" in web.post("/storage/A/do/ban", until="3d")
    world.run("t")
    page = web.post("/storage/A/do/unban")
    assert "A is in use again" in page
    assert "Start a run of t" in page
    assert "A is banned" not in page
    assert "of unconcerned" not in page


def test_a_long_list_is_taken_however_it_is_sent(web, world):
    world.define("stage", *STAGE)
    text = "\r\n".join(
        f"/exp/a/rather/long/name/as/the/experiments/like/to/have/them/{n:030}.raw" for n in range(15_000)
    )
    assert "15,000 files will be staged" in web.post("/dags/stage/stage", request="pasted", files=text)
    uploads = {"a.txt": text.encode("utf-8-sig"), "B.TXT.GZ": gzip.compress(text.encode())}
    for number, upload in enumerate(uploads.items()):
        reply = web.admin.post("/dags/stage/stage", data={"request": f"r{number}"}, files={"upload": upload})
        assert "15,000 files will be staged" in words(reply)


def test_a_list_that_is_refused_is_kept(web, world, monkeypatch):
    world.define("stage", *STAGE)
    typed = {"request": "mine", "keep": "14d", "files": "/exp/good\n/<b>bad</b>//line"}
    for client, code, cause in [
        (web.admin, 400, "the list:2: an LFN may not have an empty, . or .. part"),
        (web.client("admin", seconds=-60), 401, "your login has expired Log in again"),
        (web.client("viewer"), 403, "this needs the right to edit the DAG stage"),
    ]:
        reply = client.post("/dags/stage/stage", data=typed)
        assert (reply.status_code, cause in words(reply)) == (code, True)
        assert all(part in reply.text for part in ('value="mine"', 'value="14d"', "/exp/good\n/&lt;b&gt;bad"))
    reply = web.admin.post("/dags/stage/stage", data={"request": "r"}, files={"upload": ("my.xlsx", b"PK\xff\xfe")})
    assert "my.xlsx: not utf-8 text" in words(reply)
    monkeypatch.setattr("parcelflow.web.forms.MOST_BYTES", len(urlencode(typed)) - 1)
    assert "can be sent at once" in web.post("/dags/stage/stage", 413, **typed)


def test_a_folder_is_staged_extended_and_released(web, world):
    world.seed(3, at="TAPE")
    world.define("stage", *STAGE)
    world.define("free", "{type: releases, of: stage}", "{type: place, free: {from: B}}")
    assert "Stage this folder" in web.read("/data", under="/exp/raw")
    request = {"transformation": "stage", "under": "/exp/raw", "request": "r", "keep": "1d"}
    assert "3 files will be staged at the next run of stage" in web.post("/data/stage", **request)
    assert "r was requested before" in web.post("/data/stage", **request)
    assert "r is held until" in web.post("/dags/stage/requests/r/extend", by="7d")
    assert "Release r?" in web.read("/dags/stage/confirm/release", request="r")
    assert "r is released. The next run of free frees" in web.post("/dags/stage/requests/r/release")
    assert "nothing to release" in web.read("/dags/stage/confirm/release", request="r")


def test_a_plan_and_a_recount_are_made_by_a_worker(web, world):
    world.fill(2)
    world.define("t")
    web.load_dags()
    assert "Plan: queued. admin ordered it" in web.post("/dags/t/plan", back="/dags/t/plan")
    web.post("/recount")
    web.work()
    assert "Inputs to move 2" in web.read("/dags/t/plan")
    assert "The counters equal a recount" in web.read("/log")
    assert not world.held("A")


def test_an_incident_is_handled_from_the_page_of_the_storage_element(web, world):
    gone, rotten, _ = world.fill(3)
    world.define("t", packer=COPY)
    world.run("t")
    web.load_dags()
    world.path("A", gone).unlink()
    world.rot("A", rotten)
    stranger = world.write("A", "/exp/other/stranger")

    def order(kind, **fields):
        web.post(f"/storage/A/order/{kind}", **fields)
        web.work()
        return web.read("/storage/A")

    assert "can be read, written and removed from" in order("doctor")
    page = order("checksums")
    assert all(
        part in page
        for part in (f"Lost {gone}", f"Corrupt {rotten}", "1 uncatalogued file", "broken the goals of t (2 files)")
    )
    assert web.admin.get("/storage/A/damaged.txt").text.split() == [gone, rotten]
    assert "Registered 1 file" in order("scan", under="/exp/other")
    assert "there is no directory /typo at A" in order("scan", under="/typo")

    suggested = web.read("/storage/A/confirm/lost")
    assert (gone in suggested, rotten in suggested) == (True, False)
    assert "Unregistered 1 copy" in order("lost", files=gone)
    question = web.read(f"/storage/A/confirm/resolve?lfn={rotten}")
    assert re.search("Corrupt A 1,000 bytes its bytes have changed.* Good BUFFER 1,000 bytes verified at", question)
    assert "is known to be corrupt" in order("resolve", files=rotten)
    assert "verified copy corrupt" in order("resolve", files=rotten, even_if_corrupt="on")
    assert world.states(rotten) == {"A": "Good", "BUFFER": "Corrupt"}

    assert "type A to confirm" in web.post("/storage/A/order/all_lost", 400, name="B")
    assert f"No copy is left of 2 files, starting with: {stranger}" in order("all_lost", name="A")


def confirmation(web, kind):
    page = web.admin.get(f"/storage/A/confirm/{kind}").text
    return {"name": "A", "shown": html.unescape(re.search('name="shown" value="(.*?)"', page)[1])}


@pytest.mark.parametrize("kind", ["lost", "all_lost"])
def test_a_copy_that_arrives_after_the_question_is_not_declared_lost(web, world, kind):
    gone, other = world.fill(2)
    world.define("t", WATCH, COPY, "maintain: true")
    world.run("t")
    web.load_dags()
    world.path("A", gone).unlink()
    world.cli("check", "--se", "A", code=1)
    fields = confirmation(web, kind)
    world.run("t")
    web.post(f"/storage/A/order/{kind}", files=gone, **fields)
    web.work()
    assert f"{gone} has arrived at A since you were asked" in web.read("/storage/A")
    assert world.states(gone)["A"] == world.states(other)["A"] == "Good"


def test_a_ruling_that_is_sent_twice_is_ordered_once_and_its_death_is_shown(web, world):
    from airflow.utils.session import create_session

    web.load_dags()
    fields = confirmation(web, "all_lost")
    for _ in range(2):
        web.post("/storage/A/order/all_lost", **fields)
    (run,) = web.runs("parcelflow_jobs")
    with create_session() as session:
        session.merge(run).state = "failed"
    assert re.search("Declaring every copy lost: failed.*It left no result", web.read("/storage/A"))
    assert "failed" not in web.read("/storage/B")


def test_a_ban_beyond_the_calendar_is_refused(web):
    assert "is not a date" in web.post("/storage/A/do/ban", 400, until="9999-12-31T23:59-12:00")
