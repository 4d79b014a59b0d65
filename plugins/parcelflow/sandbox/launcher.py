"""A private Airflow for one project, on loopback.

`airflow standalone` will not do: its log servers listen on every interface, and it leaves its children behind.
"""

import fcntl
import json
import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from parcelflow.model.clock import Timer
from parcelflow.model.errors import UnavailableError, UsageError
from parcelflow.service.project import STATE, Project

USER = "admin"

_DEFAULTS = {
    "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
    "AIRFLOW__CORE__PARALLELISM": "4",
    "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": f"{USER}:admin",
    "AIRFLOW__CORE__TEST_CONNECTION": "Enabled",
    "AIRFLOW__DAG_PROCESSOR__PARSING_PROCESSES": "1",
    "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": "30",
}
_ON_SQLITE = {"AIRFLOW__DATABASE__SQL_ALCHEMY_CONNECT_ARGS": "parcelflow.sandbox.sqlite_metadata.CONNECT_ARGS"}
_STARTUP_SECONDS = 240


def free_port(preferred: int = 0) -> int:
    """Return `preferred`, or raise OSError if it is taken. 0 asks for any free port."""
    with socket.create_server(("127.0.0.1", preferred)) as server:
        return int(server.getsockname()[1])


class LocalAirflow:
    def __init__(self, project: Project, port: int, settings: Mapping[str, str] = {}, path: str = "") -> None:
        self.url = f"http://127.0.0.1:{port}{path}"
        self.home = project.folder / STATE / "airflow"
        task_port = free_port()
        self._task_url = f"http://127.0.0.1:{task_port}{path}/execution/"
        # Tasks get an API server of their own. In a shared one, the audit log's write blocks the event loop
        # that a task's request needs in order to commit, and SQLite times out.
        self._components = {
            "api-server": ["api-server", "--apps", "core", "--port", str(port)],
            "task-api-server": ["api-server", "--apps", "execution", "--port", str(task_port)],
            "dag-processor": ["dag-processor"],
            "triggerer": ["triggerer", "--skip-serve-logs"],
            "scheduler": ["scheduler", "--skip-serve-logs"],
        }
        self.processes: dict[str, psutil.Popen] = {}
        # The settings of another Airflow in the environment must not lead this one to its database.
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("AIRFLOW__")}
        self._environment = {
            **inherited,
            **_DEFAULTS,
            **({} if "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN" in settings else _ON_SQLITE),
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)]),
            "NO_PROXY": ",".join(filter(None, ("127.0.0.1", os.environ.get("NO_PROXY")))),
            "PARCELFLOW_PROJECT": str(project.folder),
            "AIRFLOW_HOME": str(self.home),
            "AIRFLOW__CORE__DAGS_FOLDER": str(project.folder / "dags"),
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": self._task_url,
            "AIRFLOW__API__HOST": "127.0.0.1",
            "AIRFLOW__API_AUTH__JWT_SECRET": secrets.token_urlsafe(64),
            "AIRFLOW__API__BASE_URL": self.url,
            **settings,
        }

    @property
    def passwords(self) -> dict[str, str]:
        return dict(json.loads(self._password_file.read_text()))

    @property
    def _password_file(self) -> Path:
        return self.home / "simple_auth_manager_passwords.json.generated"

    @contextmanager
    def running(self) -> Iterator[None]:
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        with ExitStack() as stack:
            try:
                fcntl.flock(stack.enter_context((self.home / "lock").open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UsageError(f"Airflow is already running in {self.home}") from None
            stack.callback(lambda: stop(list(self.processes.values())))
            if not self._password_file.exists():
                self._password_file.write_text(json.dumps({USER: secrets.token_urlsafe(12)}))
            if self.start("migrate", ["db", "migrate"]).wait():
                raise self._died("migrate")
            del self.processes["migrate"]
            for name, arguments in self._components.items():
                self.start(name, arguments)
            self._wait_until_healthy()
            yield

    def start(self, name: str, arguments: Sequence[str]) -> psutil.Popen:
        with (self.home / f"{name}.log").open("w") as log:
            self.processes[name] = psutil.Popen(
                [sys.executable, "-m", "airflow", *arguments],
                env=self._environment,
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C reaches only us, and we stop them in order
            )
        return self.processes[name]

    def check(self) -> None:
        for name, process in self.processes.items():
            if process.poll() is not None:
                raise self._died(name)

    def _wait_until_healthy(self) -> None:
        timer = Timer(_STARTUP_SECONDS)
        while not timer.expired:
            self.check()
            with suppress(httpx.HTTPError, ValueError):
                health = httpx.get(f"{self.url}/api/v2/monitor/health", trust_env=False).json()
                httpx.get(f"{self._task_url}health", trust_env=False).raise_for_status()
                if all(part["status"] == "healthy" for part in health.values()):
                    return
            time.sleep(0.5)
        raise UnavailableError(f"Airflow did not start within {_STARTUP_SECONDS}s; see the logs in {self.home}")

    def _died(self, name: str) -> UnavailableError:
        log = self.home / f"{name}.log"
        ending = "\n".join(log.read_text(errors="replace").splitlines()[-15:])
        return UnavailableError(f"Airflow's {name} has stopped. The end of {log}:\n{ending}")


def stop(processes: Sequence[psutil.Process], patience: float = 5) -> None:
    """End processes and all that they started. Every step of ours is safe to kill."""
    family: set[psutil.Process] = set(processes)
    try:
        _signal(family, "terminate")
        psutil.wait_procs(processes, patience)
    finally:
        _signal(family, "kill")
        psutil.wait_procs(family, 1)


def _signal(family: set[psutil.Process], verb: str) -> None:
    for process in list(family):
        with suppress(psutil.NoSuchProcess):
            family.update(process.children(recursive=True))
    for process in family:
        with suppress(psutil.NoSuchProcess):
            getattr(process, verb)()
