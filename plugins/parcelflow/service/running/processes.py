"""Using the host's other cores, since one Python process can keep only one busy with small files.

A helper is a further worker in a process of its own, which leases requests like any other. So its death, or that of
the process that started it, is no more than any worker's. It is given its orders on its standard input, and answers on
its standard output. A further byte of input tells it to start no more files, and the end of its input to stop at once.
"""

import logging
import math
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import IO, NamedTuple, Self

import psutil

from parcelflow.core.steps import dispatch
from parcelflow.model.batching import collect_less_often
from parcelflow.model.clock import Id, Timer
from parcelflow.model.elements import Credentials
from parcelflow.model.errors import ConfigError, ParcelflowError
from parcelflow.model.results import StepResult
from parcelflow.runtime import STEP_SECONDS, Runtime
from parcelflow.service.project import Project
from parcelflow.transfer.concurrency import Load

log = logging.getLogger(__name__)

_FILES_PER_HELPER = 1000
"""A helper takes about a second to start, which fewer files do not repay."""
_TICK = 0.2
_SECONDS_TO_STOP = 15.0
_PROGRAM = f"""
import signal
signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the process that started this one
from {__name__} import help_out
help_out()
"""


class _Orders(NamedTuple):
    project: Project
    connections: Mapping[str, Credentials | ConfigError]  # only the process that Airflow started can look them up
    transformation: Id
    queue: str | None


def transfer(runtime: Runtime, name: str, queue: str | None = None, seconds: float = STEP_SECONDS) -> StepResult:
    """Execute queued requests, or leave them to helpers if this process cannot keep up.

    It then has its core for packing and settling, and does not hold the database's locks while it waits for that.
    """
    end, result = time.monotonic() + seconds, StepResult()
    with _Crew(runtime, runtime.transformation(name).id, queue, Timer(seconds, runtime.outdated)) as crew:
        alone = replace(runtime, outdated=lambda: crew.is_at_work or runtime.outdated())
        result += dispatch.transfer(alone, name, queue, seconds)
        while crew.wait():  # one that has died has left its requests
            result += dispatch.transfer(alone, name, queue, end - time.monotonic())
    return result + crew.result


class _Crew:
    """The helpers of one worker. A thread starts them as they are needed."""

    def __init__(self, runtime: Runtime, tid: Id, queue: str | None, timer: Timer) -> None:
        self.result = StepResult()
        self._runtime, self._tid, self._queue, self._timer = runtime, tid, queue, timer
        self._helpers: list[subprocess.Popen[bytes]] = []
        self._waited_for, self._over = 0, threading.Event()
        self._foreman = threading.Thread(target=self._oversee, daemon=True)

    def __enter__(self) -> Self:
        self._foreman.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        self._foreman.join()
        for helper in self._helpers:
            _tell(helper, None)
        for helper in self._helpers:
            assert helper.stdout
            with helper.stdout:
                answer = helper.stdout.read()
            if helper.wait() == 0:
                self.result += pickle.loads(answer) if answer else StepResult()
            else:
                log.warning("a helper process ended with %s; its files are taken up again", helper.returncode)

    def wait(self) -> bool:
        """Wait until the helpers have ended, and say whether there were any since the last call."""
        while self.is_at_work:
            time.sleep(_TICK / 10)
        before, self._waited_for = self._waited_for, len(self._helpers)
        return self._waited_for > before

    @property
    def is_at_work(self) -> bool:
        return any(helper.poll() is None for helper in self._helpers)

    def _oversee(self) -> None:
        """Start two helpers when this process is short of processor, and one more whenever the newest is."""
        own, newest = Load(), Load()
        while not self._over.wait(_TICK):
            if self._timer.expired:
                for helper in self._helpers:
                    _tell(helper, b"\n")
                return
            count = sum(helper.poll() is None for helper in self._helpers)
            with suppress(ParcelflowError, OSError, psutil.Error):  # the worker does without
                if (newest if count else own).is_high and self._has_work_for(wanted := max(count + 1, 2)):
                    for _ in range(wanted - count):
                        self._start_helper()
                    newest = Load(partial(_seconds_used, psutil.Process(self._helpers[-1].pid)), 0.0)

    def _has_work_for(self, count: int) -> bool:
        worker = self._runtime.backend.worker
        if count > worker.processes or any(helper.returncode for helper in self._helpers):
            return False
        return worker.files_queued(self._tid, self._queue) >= (count - 1) * _FILES_PER_HELPER

    @cached_property
    def _connections(self) -> dict[str, Credentials | ConfigError]:
        return _look_up_connections(self._runtime)

    def _start_helper(self) -> None:
        runtime = self._runtime
        project = Project(runtime.folder, runtime.installation_file, runtime.definitions.path)
        orders = _Orders(project, self._connections, self._tid, self._queue)
        helper = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},  # Airflow adds its plugins folder to that
        )
        self._helpers.append(helper)
        _tell(helper, pickle.dumps(orders))


def _seconds_used(process: psutil.Process) -> float:
    return float(sum(process.cpu_times()[:2]))


def _tell(helper: subprocess.Popen[bytes], message: bytes | None) -> None:
    assert helper.stdin
    with suppress(BrokenPipeError):  # it has ended already
        if message is None:
            helper.stdin.close()
        else:
            helper.stdin.write(message)
            helper.stdin.flush()


def _look_up_connections(runtime: Runtime) -> dict[str, Credentials | ConfigError]:
    users = runtime.installation.database, *runtime.installation.storage.values()
    found: dict[str, Credentials | ConfigError] = {}
    for conn_id in {user.conn_id for user in users if user and user.conn_id}:
        try:
            found[conn_id] = runtime.resolve(conn_id)
        except ConfigError as error:  # which matters only if the helper comes to need it
            found[conn_id] = error
    return found


def help_out() -> None:
    """Be a helper, until there is nothing left to take."""
    collect_less_often()
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, _interrupt_once)
    answers, wound_up = os.fdopen(os.dup(1), "wb"), threading.Event()
    os.dup2(2, 1)  # or a plugin's `print` would spoil the answer
    with suppress(KeyboardInterrupt, EOFError, BrokenPipeError), answers:
        orders: _Orders = pickle.load(commands := os.fdopen(0, "rb"))
        threading.Thread(target=_obey, args=[commands, wound_up], daemon=True).start()
        pickle.dump(_work(orders, Timer(math.inf, wound_up.is_set)), answers)
    os._exit(0)  # a thread that hangs on a dead mount must not keep it alive


def _work(orders: _Orders, timer: Timer) -> StepResult:
    def resolve(conn_id: str) -> Credentials:
        if isinstance(found := orders.connections.get(conn_id), Credentials):
            return found
        raise found or ConfigError(f"the connection {conn_id!r} has just been added to the installation file")

    try:
        with orders.project.open(resolve) as runtime:
            return runtime.backend.worker.work(orders.transformation, timer, orders.queue)
    except ParcelflowError as error:
        log.warning("%s", error)
        os._exit(1)


def _obey(commands: IO[bytes], wound_up: threading.Event) -> None:
    while commands.read(1):
        wound_up.set()
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    time.sleep(_SECONDS_TO_STOP)
    os._exit(1)


def _interrupt_once(*_: object) -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt
