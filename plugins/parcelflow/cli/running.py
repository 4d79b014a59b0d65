"""`plan` and `run`."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from parcelflow.cli import output
from parcelflow.cli.common import NEEDS_PERSON, AsJson, Name, app, moment, opened
from parcelflow.cli.output import say, show_json, table, tally
from parcelflow.config.edits import Edits
from parcelflow.engine import cycle, reports
from parcelflow.engine import plan as planning
from parcelflow.engine.rounds import round_for
from parcelflow.engine.runtime import Report
from parcelflow.model.errors import UsageError
from parcelflow.model.records import Json, Round
from parcelflow.model.settings import unknown
from parcelflow.model.states import InputStatus, Status
from parcelflow.model.units import show_counts
from parcelflow.project import Project
from parcelflow.store import counters

PANEL = "Run"
_WAYS_ON = {
    Status.COMPLETED: "`--round KEY` feeds it again",
    **dict.fromkeys((Status.ARCHIVED, Status.CLEANED), "to start again, give its YAML file a new name"),
}


@app.command(rich_help_panel=PANEL)
def plan(name: Name, as_json: AsJson = False) -> None:
    """Show what a run would add and free on each storage element, and what it would refuse. Changes nothing."""
    with opened() as (project, runtime):
        report = planning.plan(runtime, name, project.definitions.load(name)).as_json()
    (show_json if as_json else _plan)(report)


def _plan(report: Json) -> None:
    say(f"{report['name']}: {tally(report['inputs']) if report['inputs'] else 'nothing to pack'}")
    if report["feeder"]:
        say(show_counts(report["feeder"]))
    table(["SE", "Added", "Freed"], [(row["se"], *output.deltas(row)) for row in report["storage"]])
    table(["Route", "Files"], [(row["route"], row["files"]) for row in report["routes"][:20]])
    output.causes("Would wait", report["waiting"])
    output.causes("Would be refused", report["refused"])
    if report["notes"] or report["remarks"]:
        say()
    for line in report["notes"]:
        say(line)
    for key, value in report["remarks"].items():
        for line in value if isinstance(value, list) else [f"{key}: {value}"]:
            say(line)


@app.command(rich_help_panel=PANEL)
def run(
    name: Name,
    steps: Annotated[str | None, typer.Option(help=f"Run only these, once: {','.join(cycle.STEPS)}.")] = None,
    key: Annotated[str | None, typer.Option("--round", help="Check finished files again, under this key.")] = None,
    since: Annotated[str | None, typer.Option(help="A round of the files that appeared from this date.")] = None,
    until: Annotated[str | None, typer.Option(help="A round of the files that appeared before this date.")] = None,
) -> None:
    """Cycle without Airflow until nothing more can move now. Exits 1 unless the transformation is healthy."""
    chosen = [] if steps is None else [step.strip() for step in steps.split(",")]
    for step in chosen:
        if step not in cycle.STEPS:
            raise UsageError(f"--steps: {unknown('step', step, cycle.STEPS)}")
    timezone = Project.find().definitions.load(name).timezone
    round_ = round_for(key, moment("--since", since, timezone), moment("--until", until, timezone))
    if round_ and chosen and "feed" not in chosen:
        raise UsageError("a round starts in the feed step; add feed to --steps")
    totals = Report()
    while not (before := _work(name, chosen, round_, totals)):
        say("a YAML file was edited; going on under the new one")
    del totals["inputs waiting"]
    say(show_counts(totals) or "nothing moved")
    if not round_ and (way_on := _WAYS_ON.get(before)):
        say(f"it had finished already; {way_on}")
    say()
    with opened() as (_, runtime):
        report = reports.status(runtime, runtime.transformation(name))
    output.status(report)
    raise typer.Exit(0 if report["health"]["healthy"] else NEEDS_PERSON)


def _work(name: str, steps: Sequence[str], round_: Round | None, totals: Report) -> Status | None:
    """Add what is done to `totals`. Return the status that it began in, or None if it stopped for an edit."""
    from rich.progress import MofNCompleteColumn, Progress  # deferred: slow to import

    with opened() as (project, runtime):
        edits = Edits(*project.definitions.files.get(name, ()))
        definition = project.definitions.load(name)
        before = runtime.register(name, definition)
        work = (
            cycle.run_steps(runtime, name, definition, steps, round_)
            if steps
            else cycle.run(runtime, name, definition, round_)
        )
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, transient=True, disable=not sys.stdout.isatty()) as progress:
            bar = progress.add_task(name, total=None)
            for step, report in work:
                totals.update(report)
                if not steps and (edits.happened() or runtime.outdated()):
                    return None
                census = runtime.db.read(counters.census, before.id)
                finished = census.inputs(InputStatus.PROCESSED, InputStatus.NOT_PROCESSED, InputStatus.PROBLEMATIC)
                progress.update(
                    bar, description=f"{step:8}", completed=finished.files, total=census.inputs(*InputStatus).files
                )
    return before.status
