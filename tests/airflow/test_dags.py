"""The DAG factory and the timetable, without a scheduler."""

import asyncio
import time
from types import SimpleNamespace

import pendulum
import pytest

from tests.world import SCAN

DAY = pendulum.datetime(2026, 3, 28)


def load(world, **options):
    from parcelflow.airflow import load_dags

    namespace = {"__file__": str(world.folder / "dags/loader.py")}
    load_dags(namespace, **options)
    return {dag.dag_id: dag for dag in list(namespace.values())[1:]}


def test_each_good_file_becomes_a_dag_without_the_database(world):
    from airflow.serialization.serialized_objects import DagSerialization

    from parcelflow.airflow import check_dags
    from parcelflow.model.errors import ConfigError

    world.configure(database={"conn_id": "absent"})
    for name in "abcd":
        world.define(name, more="description: '*{{ x }}*'\nowner: ana\ntags: [raw]\nairflow: {pool: slow, retries: 5}")
    world.define("e", packer="{type: plaice}")
    dags = load(world)
    assert sorted(dags) == [*"abcd", "parcelflow_housekeeping", "parcelflow_jobs"]
    dag = dags["a"]
    assert [t.task_id for t in dag.topological_sort()] == [
        "feed",
        "pack",
        "dispatch",
        "transfer",
        "poll",
        "close",
        "alert",
    ]
    assert (dag.owner, dag.tags, dag.get_task("poll").pool, dag.get_task("poll").retries) == (
        "ana",
        {"parcelflow", "raw"},
        "slow",
        5,
    )
    assert dag.doc_md.startswith(r"\*\{\{ x \}\}\*")
    assert SCAN in dag.doc_md
    assert DagSerialization.from_dict(DagSerialization.to_dict(dag)).timetable.summary == "When triggered"
    with pytest.raises(ConfigError, match=r"e\.yaml:2: packer\.type: unknown type 'plaice'"):
        check_dags({"__file__": str(world.folder / "dags/errors.py")})


@pytest.mark.parametrize(
    ("kind", "subject", "queue"),
    [("check", "A", "ral"), ("check", "B", "default"), ("all_lost", "A", "default"), ("plan", "A", "default")],
)
def test_a_job_that_reads_a_storage_element_runs_on_its_queue(world, kind, subject, queue):
    world.configure(A={"queue": "ral"})
    dag, run = load(world)["parcelflow_jobs"], SimpleNamespace(conf={"kind": kind, "subject": subject})
    assert dag.get_task(dag.get_task("choose_site").choose_branch({"dag_run": run})).queue == queue


def test_there_is_a_transfer_task_for_each_queue(world):
    world.configure(A={"queue": "ral"}, A2={"queue": "ral"}, B={"queue": "pic"})
    world.define("t", more="workers: 3")
    transfers = {task.task_id: task.queue for task in load(world)["t"].get_task("poll").upstream_list}
    assert transfers == {"transfer": "default", "transfer_pic": "pic", "transfer_ral": "ral"}


def test_a_backfill_has_one_run_for_each_local_day(world):
    from airflow.serialization.serialized_objects import DagSerialization

    world.define("t", more="schedule: 5m\ntimezone: Europe/Zurich")
    dag = DagSerialization.from_dict(DagSerialization.to_dict(load(world)["t"]))
    days = [info.data_interval for info in dag.iter_dagrun_infos_between(DAY, DAY.add(days=2))]
    assert [(day.end - day.start).in_hours() for day in days] == [24, 23, 24]
    assert days[0].start == DAY.subtract(hours=1)


@pytest.mark.parametrize("timezone", ["UTC", "Asia/Tokyo", "America/Los_Angeles"])
def test_a_backfill_run_is_named_after_its_own_day(world, timezone):
    from airflow.models.dagrun import DagRun
    from airflow.utils.types import DagRunType

    world.define("t", more=f"timezone: {timezone}")
    noon = pendulum.datetime(2026, 6, 2, 12, tz=timezone)
    (info,) = serialized(load(world)["t"]).iter_dagrun_infos_between(noon, noon)
    run_id = DagRun.generate_run_id(
        run_type=DagRunType.BACKFILL_JOB, logical_date=info.logical_date, run_after=info.run_after
    )
    assert run_id.startswith("backfill__2026-06-02")


def serialized(dag):
    from airflow.serialization.serialized_objects import DagSerialization

    return DagSerialization.from_dict(DagSerialization.to_dict(dag))


def test_the_same_day_as_since_and_until_is_that_day(world):
    from parcelflow.airflow.operators import round_of

    run = SimpleNamespace(conf={"since": "2026-03-29", "until": "2026-03-29"}, run_id="r", clear_number=0, run_type="")
    round_ = round_of({"dag_run": run}, "Europe/Zurich")
    assert round_.until.timestamp() - round_.since.timestamp() == 23 * 3600


def test_default_args_reach_every_task_and_the_yaml_file_has_the_last_word(world):
    world.define("plain")
    world.define("own", more="owner: ana\nairflow: {retries: 5}")
    dags = load(world, default_args={"retries": 7, "owner": "ops", "on_failure_callback": print})
    assert {name: {(task.retries, task.owner) for task in dag.tasks} for name, dag in dags.items()} == {
        "plain": {(7, "ops")},
        "own": {(5, "ana")},
        "parcelflow_housekeeping": {(7, "ops")},
        "parcelflow_jobs": {(0, "ops")},  # a ruling must never run twice
    }
    assert all(task.on_failure_callback == [print] for dag in dags.values() for task in dag.tasks)


SMTP = "airflow.providers.smtp.notifications.smtp.SmtpNotifier"


def test_the_installation_s_notifiers_are_every_dag_s_default(world):
    world.configure(airflow={"notify": [{"type": SMTP, "to": "shift@example.org"}]})
    world.define("plain")
    world.define("own", more=f"airflow: {{notify: {{type: {SMTP}, to: ana@example.org}}}}")
    world.define("silent", more="airflow: {notify: []}")
    dags = load(world)
    del dags["parcelflow_jobs"]
    assert {name: [one.to for one in dag.get_task("alert").on_failure_callback] for name, dag in dags.items()} == {
        "plain": ["shift@example.org"],
        "own": ["ana@example.org"],
        "silent": [],
        "parcelflow_housekeeping": ["shift@example.org"],
    }
    assert serialized(dags["own"]).get_task("alert").has_on_failure_callback


@pytest.mark.parametrize(
    ("notifier", "message"),
    [
        ("{type: os.mkdir, path: made}", "os.mkdir is not an Airflow notifier"),
        ("{type: subprocess.Popen, args: [mkdir, made]}", "is not an Airflow notifier"),
        ("{type: no.such.Notifier}", "No module named 'no'"),
        (f"{{type: {SMTP}}}", "'to'"),
    ],
)
def test_an_unusable_notifier_is_an_error_that_stops_no_dag(world, notifier, message):
    from parcelflow.airflow import check_dags
    from parcelflow.model.errors import ConfigError

    world.define("t", more=f"airflow: {{notify: [{notifier}]}}")
    assert ("t" in load(world), message in world.cli("validate", code=2).err) == (True, True)
    with pytest.raises(ConfigError, match=message):
        check_dags({"__file__": str(world.folder / "dags/errors.py")})
    assert not (world.folder / "made").exists()


def test_implicit_sqlite_is_refused_in_a_dag_bundle(world, monkeypatch):
    from parcelflow.airflow import ParcelflowHook
    from parcelflow.model.errors import ConfigError

    monkeypatch.setenv("AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_STORAGE_PATH", str(world.folder.parent))
    with pytest.raises(ConfigError, match="each version would get an empty SQLite file"):
        ParcelflowHook().status("t")
    assert not (world.folder / ".parcelflow").exists()


def test_a_trigger_that_lacks_the_project_waits(world, monkeypatch):
    from parcelflow.airflow.triggers import ParcelTrigger

    async def sleep(seconds):
        naps.append(seconds)

    naps, absent = [], str(world.folder / "versions/1/installation.yaml")
    monkeypatch.setattr(asyncio, "sleep", sleep)
    asyncio.run(anext(ParcelTrigger(None, absent, 10, time.time() + 600, transformation="t").run()))
    assert sum(naps) > 120


@pytest.mark.long
def test_a_command_that_a_task_starts_finds_its_connection(world, monkeypatch):
    world.fill(1)
    world.configure(database={"conn_id": "books"})
    monkeypatch.setenv("AIRFLOW__DATABASE__SQL_ALCHEMY_CONN", "airflow-db-not-allowed:///")
    assert "{{ conn.books.get_uri() }}" in world.spawn("scan", "BUFFER").communicate()[0]
    monkeypatch.setenv("AIRFLOW_CONN_BOOKS", "postgres://nobody@127.0.0.1:1/books")
    assert "SQLAlchemy URL" not in (said := world.spawn("scan", "BUFFER").communicate()[0])
    assert "postgres" in said


def test_a_tick_never_takes_the_logical_date_of_a_backfill_run(world):
    from airflow.timetables.base import TimeRestriction

    world.define("t", more="schedule: 0 0 * * *")
    restriction = TimeRestriction(None, None, catchup=False)
    tick = load(world)["t"].timetable.next_dagrun_info(last_automated_data_interval=None, restriction=restriction)
    assert tick.logical_date.format("HH:mm:ss") == "00:00:01"


def test_implicit_sqlite_is_refused_under_a_distributed_executor(world, monkeypatch):
    from parcelflow.airflow import ParcelflowHook
    from parcelflow.model.errors import ConfigError

    monkeypatch.setenv("AIRFLOW__CORE__EXECUTOR", "CeleryExecutor")
    with pytest.raises(ConfigError, match="set `database`"):
        ParcelflowHook().status("t")


def test_a_missing_connection_is_an_error_and_never_sqlite(world):
    world.configure(database={"conn_id": "absent"})
    assert "there is no Airflow connection 'absent'" in world.cli("status", code=2).err
    assert not (world.folder / ".parcelflow").exists()
