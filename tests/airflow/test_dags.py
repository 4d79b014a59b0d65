"""The DAG factory and the timetable, without a scheduler."""

from types import SimpleNamespace

import pendulum
import pytest

from tests.world import SCAN

DAY = pendulum.datetime(2026, 3, 28)


def load(world):
    from parcelflow.airflow import load_dags

    namespace = {"__file__": str(world.folder / "dags/loader.py")}
    load_dags(namespace)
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
