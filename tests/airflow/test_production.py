"""docker-compose.yaml's topology as plain processes: Celery, Redis, MySQL and two workers.

It is also an "existing Airflow": its DAG folder has only the loader, and its connections are in its database.
"""

import json
import re
import shutil
import subprocess
from contextlib import closing

import pytest
import sqlalchemy as sa

from parcelflow.database.schema import Requests
from parcelflow.sandbox.launcher import LocalAirflow, free_port
from parcelflow.sandbox.rest import Rest
from parcelflow.service.project import Project
from tests.servers.dirac.stack import DiracWorld
from tests.servers.process import INSTALLED, Server, is_listening, program
from tests.servers.site import Site
from tests.world import CHECKOUT, World, wait_for

pytestmark = [pytest.mark.services, pytest.mark.xdist_group("dirac")]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, mysql):
    home, project, port = tmp_path_factory.mktemp("cluster"), tmp_path_factory.mktemp("elsewhere"), free_port()
    world = World(project)
    (home / "dags").mkdir()
    paths = f"{str(project / 'dags/transformations')!r}, {str(project / 'include/installation.yaml')!r}"
    (home / "dags/parcelflow_dags.py").write_text(
        f"from parcelflow.airflow import load_dags\nload_dags(globals(), {paths})\n"
    )
    settings = {
        "PARCELFLOW_PROJECT": "",
        "AIRFLOW__CORE__EXECUTOR": "CeleryExecutor",
        "AIRFLOW__CELERY__BROKER_URL": f"redis://127.0.0.1:{port}/0",
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": mysql.new_database().replace("mysql:", "mysql+mysqldb:"),
        "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "10",
        "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "30",
    }
    redis = [program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""]
    airflow = LocalAirflow(Project(home, home, home), free_port(), settings)
    with (
        Server(redis, home / "redis.log", lambda: is_listening(port)),
        airflow.running(),
        closing(Rest(airflow)) as rest,
    ):
        for name in ("worker-1", "worker-2"):
            identity = ["--celery-hostname", f"{name}@localhost", "--pid", str(home / f"{name}.pid")]
            airflow.start(name, ["celery", "worker", "--concurrency=1", "--skip-serve-logs", *identity])
        yield Site(world, airflow, rest)
    assert {path.name for path in (home / "dags").iterdir()} <= {"parcelflow_dags.py", "__pycache__"}


def use_database(cluster, world, monkeypatch, server):
    """Through a connection that Airflow stores, and that the command line is given in its environment."""
    url = sa.make_url(server.new_database())
    fields = {"conn_type": "mysql", "host": url.host, "port": url.port, "login": url.username, "password": url.password}
    cluster.rest.call("POST", "/connections", {"connection_id": server.kind, "schema": url.database, **fields})
    monkeypatch.setenv(f"AIRFLOW_CONN_{server.kind.upper()}", json.dumps({"schema": url.database, **fields}))
    monkeypatch.setenv("PARCELFLOW_PROJECT", str(world.folder))
    world.configure(database={"conn_id": server.kind})
    world.cli("db", "upgrade")


def test_raw_distribution_through_dirac_on_mariadb(cluster, dirac, mariadb, monkeypatch):
    shutil.rmtree(cluster.world.folder)
    world, rest = DiracWorld(cluster.world.folder, dirac), cluster.rest
    connection = {"connection_id": "dirac_default", "conn_type": "dirac", "extra": json.dumps(dirac.extras)}
    assert rest.call("POST", "/connections/test", connection)["status"]
    rest.call("POST", "/connections", connection)
    (form,) = [hook for hook in rest.http.get("/ui/connections/hook_meta").json() if hook["connection_type"] == "dirac"]
    assert set(form["extra_fields"]) == {"rms_url", "catalogue_url", "cert", "key", "ca", "group"}
    monkeypatch.setenv("AIRFLOW_CONN_DIRAC_DEFAULT", world.connection())
    use_database(cluster, world, monkeypatch, mariadb)
    world.cli("doctor")

    lfns = [lfn for run in range(4) for lfn in world.seed(25, directory=f"raw/{run}")]
    world.path("BUFFER", lfns[7]).unlink()
    packer = """{type: place, group_by: run, free: {from: BUFFER, keep: {in: TAPE}},
                 copy: [{to: TAPE}, {name: disk, to: DISKS, pick: {share: {A: 70, B: 30}}},
                        {to: [A2, B2], from: disk, pick: {same_site_as: disk}}]}"""
    world.define("raw", rf"{{type: catalogue, under: {world.vo}, descriptor: {{run: '/raw/(\d+)/'}}}}", packer)
    rest.trigger("raw")
    rest.settle("raw", 600)

    assert world.status("raw")["inputs"] == {"Processed": 99, "Problematic": 1}
    on_storage = {se: (len(world.held(se)), 1000 * len(world.held(se)), 0, 0) for se in ("TAPE", "A", "A2", "B", "B2")}
    assert world.deltas("raw") == on_storage | {"BUFFER": (0, 0, 99, 99_000)}
    assert (len(world.held("TAPE")), world.held("BUFFER")) == (99, [])
    assert "Needs a person" in rest.http.get("/parcelflow/dags/raw/summary").text
    world.cli("check")


def test_the_example_selects_by_tag_stages_processes_and_puts_and_a_policy_protects_the_result(
    cluster, mariadb, monkeypatch
):
    shutil.rmtree(cluster.world.folder)
    world, rest, home = World(cluster.world.folder), cluster.rest, cluster.airflow.home.parents[1]
    world.configure(
        **{se: {"url": str(world.root(se))} for se in ("ANALYSIS", "DISK-A")}, groups={"DISKS": ["DISK-A", "B"]}
    )
    cluster.rest.http.delete("/api/v2/connections/mariadb")
    use_database(cluster, world, monkeypatch, mariadb)
    wanted, _ = (world.seed(2, "TAPE", directory=f"raw/{run}") for run in (101, 102))
    world.cli("tag", "/exp/raw/101", "run=101")
    for name in ("stage", "keep_reco"):
        text = (CHECKOUT / f"dags/transformations/{name}.yaml").read_text()
        (world.folder / f"dags/transformations/{name}.yaml").write_text(re.sub("schedule.*", "", text))
    # Hand-written DAGs take the folder above the DAG folder for the project.
    links = {home / name: world.folder / name for name in ("include", "dags/transformations")}
    for link, target in (links := links | {home / "dags/reprocess.py": CHECKOUT / "dags/reprocess.py"}).items():
        link.symlink_to(target)
    try:
        world.cli("ban", "ANALYSIS")
        for dag_id in ("stage", "announce_reco"):
            rest.unpause(dag_id)
        cluster.wait_until_deferred("reprocess", run_id := rest.trigger("reprocess"), "stage")
        assert rest.settle("stage")[0]["dag_run_id"].startswith("request__")
        world.cli("unban", "ANALYSIS")
        world.run("stage")
        assert [run["state"] for run in rest.settle("reprocess")] == ["success"]
        rest.trigger("keep_reco")
        (announced,) = rest.settle("announce_reco")
        path = f"/dags/announce_reco/dagRuns/{announced['dag_run_id']}/taskInstances/announce/xcomEntries/return_value"
        assert rest.call("GET", path)["value"] == world.held("B") == ["/exp/reco/101.reco"]
    finally:
        for link in links:
            link.unlink()
    assert world.held("ANALYSIS") == wanted
    assert f"(reprocess, reconstruct, {run_id})" in world.cli("history", "/exp/reco/101.reco").out
    world.cli("check")


def test_a_campaign_completes_on_two_workers_though_one_is_killed(cluster, mysql, monkeypatch):
    shutil.rmtree(cluster.world.folder)
    world = World(cluster.world.folder)
    use_database(cluster, world, monkeypatch, mysql)
    lfns = world.fill(2000)
    world.define("shared", more="workers: 2")
    link = {"from": "here", "to": "there", "max_transfers": 2}
    world.configure(BUFFER={"site": "here"}, A={"site": "there"}, links=[link])
    world.configure(backend=world.settings["backend"] | {"processes": 1})  # so that a lease is a whole worker's

    # The link is kept full until both workers have a lease. Otherwise one could finish before the other starts.
    with world.runtime() as runtime, runtime.db.try_lock("links") as no_slot_is_given:
        assert no_slot_is_given
        cluster.rest.trigger("shared")
        leases = sa.select(sa.func.count(Requests.c.Lease.distinct()))
        wait_for(lambda: runtime.db.read(lambda tx: tx.execute(leases).scalar()) == 2, 300)
    wait_for(lambda: world.held("A"))
    victim = cluster.airflow.processes.pop("worker-1")
    for process in (victim, *victim.children(recursive=True)):
        process.kill()

    cluster.rest.wait("completion", lambda: world.status("shared")["status"] == "Completed")
    assert (world.held("A"), world.held("BUFFER")) == (lfns, [])
    assert world.deltas("shared")["A"] == (2000, 2_000_000, 0, 0)
    world.cli("check")


def test_the_compose_file_is_valid_and_keeps_to_loopback(tmp_path):
    for name in ("docker-compose.yaml", "Makefile"):
        shutil.copy(CHECKOUT / name, tmp_path)
    command = [
        program("docker-compose", *INSTALLED.glob("conda/**/cli-plugins"), INSTALLED / "conda/bin"),
        "config",
        "--format=json",
    ]
    assert "run make .env" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    subprocess.run(["make", ".env"], cwd=tmp_path, check=True, capture_output=True)
    services = json.loads(subprocess.check_output(command, cwd=tmp_path))["services"]
    assert [port["host_ip"] for service in services.values() for port in service.get("ports", ())] == ["127.0.0.1"]
    assert {"worker-1", "worker-2", "redis", "mysql"} <= services.keys()
