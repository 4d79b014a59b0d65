"""`plan` and `run`."""

import sys
from typing import Annotated

import typer

from parcelflow.cli import output
from parcelflow.cli.common import NEEDS_PERSON, AsJson, Name, app, moment, opened
from parcelflow.cli.output import say, show_json, table, tally
from parcelflow.engine import cycle, reports
from parcelflow.engine import plan as planning
from parcelflow.engine.outlook import outlook
from parcelflow.engine.rounds import round_for
from parcelflow.engine.runtime import Report
from parcelflow.model.errors import UsageError
from parcelflow.model.records import Json
from parcelflow.model.settings import unknown
from parcelflow.model.states import InputStatus, Status
from parcelflow.model.units import show_counts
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
    """Cycle without Airflow until nothing more can move now. Exits 1 if a person is needed."""
    from rich.progress import MofNCompleteColumn, Progress  # deferred: slow to import

    chosen = [] if steps is None else [step.strip() for step in steps.split(",")]
    for step in chosen:
        if step not in cycle.STEPS:
            raise UsageError(f"--steps: {unknown('step', step, cycle.STEPS)}")
    with opened() as (project, runtime):
        definition = project.definitions.load(name)
        dates = (moment("--since", since, definition.timezone), moment("--until", until, definition.timezone))
        round_ = round_for(key, *dates)
        if round_ and chosen and "feed" not in chosen:
            raise UsageError("a round starts in the feed step; add feed to --steps")
        before, totals = runtime.register(name, definition), Report()
        work = (
            cycle.run_steps(runtime, name, definition, chosen, round_)
            if chosen
            else cycle.run(runtime, name, definition, round_)
        )
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, transient=True, disable=not sys.stdout.isatty()) as progress:
            bar = progress.add_task(name, total=None)
            for step, report in work:
                totals.update(report)
                census = runtime.db.read(counters.census, before.id)
                finished = census.inputs(InputStatus.PROCESSED, InputStatus.NOT_PROCESSED, InputStatus.PROBLEMATIC)
                progress.update(
                    bar, description=f"{step:8}", completed=finished.files, total=census.inputs(*InputStatus).files
                )
        del totals["inputs waiting"]
        say(show_counts(totals) or "nothing moved")
        if not round_ and (way_on := _WAYS_ON.get(before.status)):
            say(f"it had finished already; {way_on}")
        say()
        ahead = outlook(runtime, name)
        output.status(reports.status(runtime, ahead.transformation))
    if ahead.needs_person:
        say()
        say(f"a person is needed: {ahead.needs_person}")
        raise typer.Exit(NEEDS_PERSON)
