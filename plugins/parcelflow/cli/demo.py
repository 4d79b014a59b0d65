"""`parcelflow demo`: distribution and staging, through a real scheduler."""

import os
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from parcelflow.cli import output, reading, staging
from parcelflow.cli.common import opened
from parcelflow.cli.output import say
from parcelflow.model.descriptors import Json
from parcelflow.model.errors import UnavailableError
from parcelflow.model.results import StepResult
from parcelflow.sandbox import samples
from parcelflow.sandbox.launcher import LocalAirflow, free_port
from parcelflow.sandbox.rest import Rest
from parcelflow.sandbox.tape_library import DELAY
from parcelflow.service.campaigns.status import TransformationStatus, status
from parcelflow.service.project import Project
from parcelflow.service.running import cycle


def run_demo(keep_in: Path | None) -> None:
    with ExitStack() as stack:
        folder = (keep_in or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="parcelflow-")))).absolute()
        samples.write_project(folder, every_example=True)
        for name in [name for name in os.environ if name.startswith("PARCELFLOW_")]:
            del os.environ[name]  # a real installation's settings must not reach the demo
        os.environ["PARCELFLOW_PROJECT"] = str(folder)
        airflow = LocalAirflow(Project.find(), free_port())
        say(f"wrote raw files to {folder / 'data/buffer'}; starting Airflow, which takes about half a minute ...")
        stack.enter_context(airflow.running())
        rest = stack.enter_context(closing(Rest(airflow)))

        _run(rest, "raw_distribution", "To tape, to one disk per run and on within that site; then free the buffer")
        say()
        say("== Without Airflow: free the other copies of run 101, so that it is only on tape")
        staging.mark("reco", folder / "include/lists/run_101.txt")
        with opened() as runtime:
            for name in ("clean_caches", "archive_to_tape"):
                say(f"{name}: {' '.join(sum(cycle.run(runtime, name), StepResult()).sentences())}")
        say()
        staging.stage("stage", "analysis-1", folder / "include/lists/run_101.txt")
        _run(rest, "stage", "Recall run 101, copy it to the analysis disk, and hold it there")
        say()
        staging.release("stage", "analysis-1")
        _run(rest, "release", "Free what staging placed, now that nobody holds it")
        say()
        say("== What each storage element holds now")
        reading.space()
    if keep_in:
        say()
        say(f"to see the runs: cd {keep_in}, then `parcelflow ui`")


def _run(rest: Rest, name: str, purpose: str) -> None:
    say()
    say(f"== The DAG {name}. {purpose}")
    runs, report = _trigger(rest, name)
    if report.tape:
        say()
        say(f"== {name} again, once the make-believe tape library has finished the {report.tape[0].kind}")
        time.sleep(DELAY.total_seconds())
        runs, report = _trigger(rest, name)
    if any(run["state"] != "success" for run in runs) or list(report.inputs) != ["Processed"]:
        raise UnavailableError(f"{name} did not finish; `parcelflow demo DIR` keeps Airflow's logs")


def _trigger(rest: Rest, name: str) -> tuple[list[Json], TransformationStatus]:
    rest.trigger(name)
    runs = rest.settle(name)
    with opened() as runtime:
        report = status(runtime, name)
    output.status(report)
    return runs, report
