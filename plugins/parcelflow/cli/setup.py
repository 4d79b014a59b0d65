"""Starting a project, checking it, and starting Airflow for it."""

import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from parcelflow.airflow import outside
from parcelflow.airflow.outside import resolve
from parcelflow.cli.common import NEEDS_PERSON, USAGE, AsJson, app
from parcelflow.cli.output import say, show_json, table
from parcelflow.model.errors import ConfigError, UsageError
from parcelflow.model.units import counted
from parcelflow.sandbox import samples
from parcelflow.service.campaigns import status
from parcelflow.service.project import Project
from parcelflow.service.storage.doctor import examine

PANEL = "Set up"

db = typer.Typer(help="Look after the database.", no_args_is_help=True)
app.add_typer(db, name="db", rich_help_panel=PANEL)


@app.command(rich_help_panel=PANEL)
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    examples: Annotated[bool, typer.Option("--examples", help="Write every example, not just the first.")] = False,
) -> None:
    """Write a working project, with some sample files in its buffer."""
    samples.write_project(folder, every_example=examples)
    say(f"wrote a project in {folder}. In that folder, try:")
    say("  parcelflow plan raw_distribution")
    say("  parcelflow run raw_distribution")
    say("  parcelflow ui")


@app.command(rich_help_panel=PANEL)
def validate(as_json: AsJson = False) -> None:
    """Check every YAML file, without touching storage or the database."""
    try:
        good, broken = (project := Project.find()).definitions.load_all()
        broken = {**project.unsupported_elements(), **outside.unusable_notifiers(project, good), **broken}
        good = {name: definition for name, definition in good.items() if name not in broken}
    except ConfigError as error:
        good, broken = {}, {"installation": error}
    errors, warnings = {name: str(error) for name, error in broken.items()}, status.warnings(good)
    if as_json:
        show_json({"valid": list(good), "errors": errors, "warnings": warnings})
    else:
        for problem in (*errors.values(), *(f"warning: {warning}" for warning in warnings)):
            print(problem, file=sys.stderr)
        say(f"{counted(len(good), 'valid transformation')}" + (f": {', '.join(good)}" if good else ""))
    raise typer.Exit(USAGE if broken else 0)


@app.command(rich_help_panel=PANEL)
def doctor(
    se: Annotated[list[str] | None, typer.Option(help="Try only this storage element. It may be repeated.")] = None,
    thorough: Annotated[
        bool, typer.Option("--thorough", help="Try all that we need of the storage, in a folder that is then removed.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Try the database, the backend and each storage element."""
    findings = examine(Project.find(), resolve, se or (), thorough=thorough)
    if as_json:
        show_json([finding._asdict() for finding in findings])
    else:
        table(["Check", "Result", "Detail"], [(f.what, "ok" if f.ok else "FAILED", f.message) for f in findings])
    raise typer.Exit(0 if all(finding.ok for finding in findings) else NEEDS_PERSON)


@db.command()
def upgrade() -> None:
    """Create the tables, or bring them up to this version of parcelflow."""
    database, revision = Project.find().upgrade_database(resolve)
    say(f"{database} is at schema {revision}")


@app.command(rich_help_panel=PANEL)
def demo(folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="Keep the project here.")] = None) -> None:
    """Run the examples through a real Airflow, print the result and exit."""
    from parcelflow.cli.demo import run_demo  # deferred, like all that starts Airflow

    run_demo(folder)


@app.command(rich_help_panel=PANEL)
def ui(
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="By default 8080, or any free port.")] = None,
) -> None:
    """Start Airflow and its web UI for this project, on loopback, until Ctrl-C."""
    from parcelflow.sandbox.launcher import USER, LocalAirflow, free_port

    project = Project.find()
    with project.open(resolve):  # a bad installation is better reported here than in a task's log
        try:
            airflow = LocalAirflow(project, free_port(port or 8080))
        except OSError as error:
            if port:
                raise UsageError(f"cannot listen on port {port}: {error.strerror}") from None
            airflow = LocalAirflow(project, free_port())
    say(f"starting Airflow in {airflow.home} ...")
    with suppress(KeyboardInterrupt), airflow.running():
        say(f"open {airflow.url} and log in as {USER} with the password {airflow.passwords[USER]}")
        say("Ctrl-C stops it")
        while True:
            airflow.check()
            time.sleep(1)
