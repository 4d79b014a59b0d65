"""`plan` and `run`."""

from typing import Annotated

import typer

from parcelflow.cli import output
from parcelflow.cli.common import NEEDS_PERSON, AsJson, Name, app, moment, opened
from parcelflow.cli.output import say, show_json, table, tally
from parcelflow.model.errors import UsageError
from parcelflow.model.records import Delta
from parcelflow.model.results import StepResult
from parcelflow.model.settings import unknown
from parcelflow.model.statuses import Status
from parcelflow.service.campaigns.status import find, status
from parcelflow.service.project import Edits, Project
from parcelflow.service.running import cycle
from parcelflow.service.running import plan as planning
from parcelflow.service.running.steps import kind_for, round_for

PANEL = "Run"
_WAYS_ON = {
    Status.COMPLETED: "`--check-again` looks at its files again",
    **dict.fromkeys((Status.ARCHIVED, Status.CLEANED), "to start again, give its YAML file a new name"),
}


@app.command(rich_help_panel=PANEL)
def plan(name: Name, as_json: AsJson = False) -> None:
    """Show what a run would add and free on each storage element, and what it would refuse. Changes nothing."""
    with opened() as runtime:
        report = planning.plan(runtime, name)
    if as_json:
        return show_json(report.as_json())
    say(f"{name}: {tally(report.inputs) if report.inputs else 'nothing to pack'}")
    if +report.feeder:
        say(StepResult(feeder_counts=report.feeder).sentences()[0])
    later = {se: [output.amount(*amount)] for se, amount in report.freed_later.items()}
    table(
        ["SE", "Added", "Freed", *["Freed later"] * bool(later)],
        [
            (se, *output.deltas(report.storage.get(se, Delta())), *later.get(se, ["-"] * bool(later)))
            for se in sorted({*report.storage, *later})
        ],
    )
    table(["Route", "Files"], report.routes.most_common(20))
    output.causes("Would wait", report.waiting.values())
    output.causes("Would be refused", report.refused.values())
    if report.notes or report.remarks:
        say()
    for line in report.lines():
        say(line)


@app.command(rich_help_panel=PANEL)
def run(
    name: Name,
    steps: Annotated[str | None, typer.Option(help=f"Run only these, once: {','.join(cycle.STEPS)}.")] = None,
    check_again: Annotated[
        bool, typer.Option("--check-again", help="Look at the finished files, restore lost copies, feed missed files.")
    ] = False,
    damaged: Annotated[bool, typer.Option("--damaged", help="Check only the files whose goals are broken.")] = False,
    since: Annotated[str | None, typer.Option(help="Check again the files that appeared from this date.")] = None,
    until: Annotated[str | None, typer.Option(help="Check again the files that appeared before this date.")] = None,
    key: Annotated[str | None, typer.Option("--round", help="Check again, unless this key has been used.")] = None,
    adopt: Annotated[
        bool, typer.Option("--adopt", help="A policy takes on the catalogued files that its folder and patterns match.")
    ] = False,
) -> None:
    """Cycle without Airflow until nothing more can move now. Exits 1 unless the transformation is healthy."""
    chosen = [] if steps is None else [step.strip() for step in steps.split(",")]
    for step in chosen:
        if step not in cycle.STEPS:
            raise UsageError(f"--steps: {unknown('step', step, cycle.STEPS)}")
    timezone = Project.find().definitions.load(name).timezone
    kind = kind_for(check_again=check_again, damaged=damaged, adopt=adopt)
    round_ = round_for(key, moment("--since", since, timezone), moment("--until", until, timezone), kind)
    if round_ and chosen and "feed" not in chosen:
        raise UsageError("checking again and adopting start in the feed step; add feed to --steps")
    total, edited = StepResult(), True
    while edited:
        with opened() as runtime:
            edits, before, edited = Edits(*runtime.definitions.files.get(name, ())), find(runtime, name).status, False
            for result in (
                cycle.run_steps(runtime, name, chosen, round_) if chosen else cycle.run(runtime, name, round_)
            ):
                total += result
                if edited := not chosen and (edits.happened() or runtime.outdated()):
                    say("A YAML file was edited, so the run goes on under the new one.")
                    break
            report = status(runtime, name)
    for line in total.sentences():
        say(line)
    if not (round_ or total.made_progress) and (way_on := _WAYS_ON.get(before)):
        say(f"It had finished already; {way_on}.")
    say()
    output.status(report)
    raise typer.Exit(0 if report.health.healthy else NEEDS_PERSON)
