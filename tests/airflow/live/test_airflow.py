"""The DAGs, on a real scheduler and triggerer."""

import json
from datetime import UTC, datetime, timedelta
from itertools import chain

import psutil
import pytest

from parcelflow.transfer import queue
from parcelflow.transfer.lease import Lease
from tests.world import content_of

pytestmark = [pytest.mark.services, pytest.mark.xdist_group("airflow")]


def test_one_trigger_carries_a_limited_campaign_to_the_end_and_then_it_idles(site):
    world, rest = site.world, site.rest
    lfns = world.fill(6, directory="limited")
    first = rest.trigger("limited")
    assert [run["state"] for run in rest.settle("limited")] == ["success"]
    assert world.status("limited")["status"] == "Completed"
    assert all("A" in world.where(lfn) for lfn in lfns)

    counts = rest.call("GET", f"/dags/limited/dagRuns/{first}/taskInstances/pack/xcomEntries/return_value")["value"]
    assert counts == {"parcels packed": 1, "inputs packed": 2, "inputs waiting": 4}
    events = rest.call("GET", "/assets/events?source_dag_id=limited")["asset_events"]
    landed = [event["extra"] for event in events if event["name"] == "parcelflow/limited/landed"]
    assert (landed, len(events)) == ([{"A": {"files": 6, "bytes": 6000}}], 2)
    assert [run["run_type"] for run in rest.settle("on_completion")] == ["asset_triggered"]

    gauges = {"inputs.Processed:6", "bytes_in_flight.A:0", "oldest_parcel_seconds:0"}
    assert {f"airflow.parcelflow.limited.{gauge}|g" for gauge in gauges} <= set(site.metrics)

    assert first in world.json("history", lfns[0])["events"][0]["packed_by"]
    lineage = map(json.loads, (world.folder / "lineage.jsonl").read_text().splitlines())
    transfers = [e for e in lineage if (e["job"]["name"], e["eventType"]) == ("limited.transfer", "COMPLETE")]
    used = [{side: [(d["namespace"], d["name"]) for d in e[side]] for side in ("inputs", "outputs")} for e in transfers]
    buffer, disk = ("file", str(world.root("BUFFER"))), ("file", str(world.root("A")))
    assert used == [{"inputs": [buffer], "outputs": [disk]}]

    idle = rest.trigger("limited")
    rest.settle("limited")
    assert {site.task("limited", idle, task)["state"] for task in ("feed", "transfer", "alert")} == {"skipped"}


def test_a_run_that_leaves_work_starts_the_next(site):
    site.world.fill(4, directory="batched")
    site.rest.trigger("in_batches")
    assert [run["state"] for run in site.rest.settle("in_batches")] == ["success"] * 2
    assert site.world.status("batched")["status"] == "Completed"


def test_the_steps_work_in_a_hand_written_dag_and_the_poll_defers(site):
    world, rest = site.world, site.rest
    world.fill(2, directory="handmade")
    world.run("handmade", "--steps", "feed,pack,dispatch")
    with world.runtime() as runtime:
        offers = runtime.db.read(queue.offers, runtime.transformation("handmade").id, cancelled_only=False)
        with (lease := Lease(runtime.db, timedelta(minutes=5))).held():  # a worker that takes its time
            lease.take(offers)
            site.wait_until_deferred("by_hand", rest.trigger("by_hand"), "PollSensor")
    world.run("handmade", "--steps", "transfer")
    assert [run["state"] for run in rest.settle("by_hand")] == ["success"]
    assert world.status("handmade")["status"] == "Completed"


def test_a_compute_dag_stages_waits_marks_and_releases(site):
    world, rest = site.world, site.rest
    world.listing(world.seed(1, at="TAPE", directory="staged"))
    world.cli("ban", "B")
    rest.unpause("stage")
    site.wait_until_deferred("analysis", run_id := rest.trigger("analysis"), "arrived")
    assert rest.settle("stage")[0]["dag_run_id"].startswith("request__")
    world.cli("unban", "B")
    world.run("stage")
    assert [run["state"] for run in rest.settle("analysis")] == ["success"]
    assert world.json("status", "stage", "--id", run_id)["released"]
    assert "0 files newly marked" in world.cli("mark", "reco", world.folder / "list.txt").out


def test_pandas_reads_by_lfn_in_a_task_although_the_first_copy_is_missing(site):
    import pandas

    world, lfn = site.world, "/exp/events/0.parquet"
    for se in ("A2", "B2"):
        world.write(se, lfn, pandas.DataFrame({"energy": [1, 2, 3]}).to_parquet())
        world.cli("scan", se)
    world.path("A2", lfn).unlink()
    site.rest.trigger("reader")
    assert [run["state"] for run in site.rest.settle("reader")] == ["success"]
    world.listing([lfn])
    world.cli("lost", "A2", world.folder / "list.txt")


def test_a_backfill_makes_each_day_right_while_scheduled_runs_go_on(site):
    world, rest = site.world, site.rest
    days = {
        day: world.write("BUFFER", f"/exp/daily/{day}", modified=datetime(2026, 6, day, 12, tzinfo=UTC).timestamp())
        for day in (1, 2, 3, 4, 5, 10)
    }

    def backfill(reprocess):
        dates = {"from_date": "2026-06-02T00:00:00Z", "to_date": "2026-06-04T00:00:00Z"}
        rest.call("POST", "/backfills", {"dag_id": "daily", "reprocess_behavior": reprocess, **dates})
        rest.wait(
            "the backfill",
            lambda: all(b["completed_at"] for b in rest.call("GET", "/backfills?dag_id=daily")["backfills"]),
        )
        assert [run["state"] for run in rest.runs("daily") if run["run_type"] == "backfill"] == ["success"] * 3
        assert sorted(run["dag_run_id"][:20] for run in rest.runs("daily") if run["run_type"] == "backfill") == [
            f"backfill__2026-06-0{day}" for day in (2, 3, 4)
        ]

    rest.unpause("daily")
    backfill("none")
    rest.wait("a scheduled run", lambda: "BUFFER" not in world.where(days[10]))
    assert [day for day, lfn in days.items() if world.where(lfn) == {"TAPE", "A"}] == [2, 3, 4, 10]

    world.path("A", days[3]).unlink()
    backfill("completed")
    rest.wait("the restored copy", lambda: world.status("daily")["inputs"] == {"Processed": 7})
    rest.call("PATCH", "/dags/daily", {"is_paused": True})
    assert world.where(days[3]) == {"TAPE", "A"}
    assert {se: delta[0] for se, delta in world.deltas("daily").items()} == {"TAPE": 4, "A": 5, "BUFFER": 0}


def test_a_round_of_a_paused_transformation_is_not_green(site):
    world, rest = site.world, site.rest
    world.cli("pause", "paused")
    rest.trigger("paused", round="repair")
    assert [run["state"] for run in rest.settle("paused")] == ["failed"]
    assert "checking again waits" in rest.http.get("/parcelflow/dags/paused/summary").text
    assert "checking again waits" in rest.http.get("/parcelflow/").text


def test_a_broken_file_is_an_import_error_with_its_line(site):
    (error,) = site.rest.wait("the error", lambda: site.rest.call("GET", "/importErrors")["import_errors"])
    assert "broken.yaml:2: packer.copy[0].to: unknown storage element or group 'NOWHERE'" in error["stack_trace"]
    assert not site.rest.call("GET", "/dags/limited")["is_stale"]


def test_housekeeping_runs_by_itself(site):
    run = site.rest.settle("parcelflow_housekeeping")[-1]["dag_run_id"]
    assert site.task("parcelflow_housekeeping", run, "keep_house")["state"] == "success"
    assert site.task("parcelflow_housekeeping", run, "alert")["state"] == "failed"  # for the broken YAML file
    assert "airflow.parcelflow.broken.needs_person:1|g" in site.metrics


def test_a_maintained_policy_mends_losses_rot_and_a_retired_element_by_itself(site):
    world, rest = site.world, site.rest
    gone, rotten, _, _ = lfns = world.fill(4, directory="kept")

    def wait_until_it_holds(*second_site):
        def holds():
            is_idle = world.health("kept")["state"] == "Up to date"
            return is_idle and world.held("KEPT-1") == sorted(chain(*map(world.held, second_site))) == lfns

        rest.wait("the goals", holds)

    rest.unpause("kept")
    wait_until_it_holds("KEPT-2", "KEPT-3")
    world.path("KEPT-1", gone).unlink()
    world.rot("KEPT-1", rotten)
    run = rest.trigger("parcelflow_housekeeping")  # instead of waiting ten minutes for its next run
    rest.settle("parcelflow_housekeeping")
    assert site.task("parcelflow_housekeeping", run, "scrub_KEPT-1")["state"] == "success"
    wait_until_it_holds("KEPT-2", "KEPT-3")  # or KEPT-2 would take a last good copy with it
    assert world.held("KEPT-2")
    world.settings["groups"]["KEPT"].remove("KEPT-2")
    world.retire("KEPT-2")
    wait_until_it_holds("KEPT-3")
    rest.call("PATCH", "/dags/kept", {"is_paused": True})

    assert [world.read("KEPT-1", lfn) for lfn in lfns] == [*map(content_of, lfns)]
    assert world.aside("KEPT-1") == [b"x" * 1000]
    assert "found 1 copy corrupt at KEPT-1" in world.cli("log").out
    assert "at KEPT-3, starting with" in world.cli("log", "kept").out
    assert "found lost at KEPT-1" in world.cli("history", gone).out
    world.cli("lost", "KEPT-2", "--all")


def test_nothing_listens_beyond_loopback(site):
    family = {
        member.pid for process in site.airflow.processes.values() for member in (process, *process.children(True))
    }
    listening = [c for c in psutil.net_connections() if c.pid in family and c.status == psutil.CONN_LISTEN]
    assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}
