"""Commands that only read."""

import sys
from itertools import takewhile
from typing import Annotated

import typer

from parcelflow.cli import output
from parcelflow.cli.common import NEEDS_PERSON, AsJson, Name, app, known, opened
from parcelflow.cli.output import amount, say, show_json, table, tally
from parcelflow.engine import reports, sites, staging
from parcelflow.engine.runtime import Runtime
from parcelflow.feeders.file_list.shapes import as_line
from parcelflow.model.clock import show_time
from parcelflow.model.errors import UsageError
from parcelflow.model.lfn import as_stored
from parcelflow.model.records import Json, Transformation
from parcelflow.model.states import InputStatus
from parcelflow.model.units import show_size
from parcelflow.project import Project
from parcelflow.store import transformations

PANEL = "Look"
AnyName = Annotated[str | None, typer.Argument(help="One transformation; by default, all.")]


@app.command(rich_help_panel=PANEL)
def status(
    name: AnyName = None,
    request: Annotated[str | None, typer.Option("--id", help="Say whether this staging request is ready.")] = None,
    as_json: AsJson = False,
) -> None:
    """Count inputs and parcels, and what they add to and free from each storage element."""
    with opened() as (project, runtime):
        if request is not None:
            if not name:
                raise UsageError("--id needs the name of the staging transformation")
            (show_json if as_json else _readiness)(staging.readiness(runtime, name, request))
        elif name:
            (show_json if as_json else output.status)(reports.status(runtime, known(project, runtime, name)))
        else:
            everyone = [reports.status(runtime, other) for other in _everyone(project, runtime)]
            (show_json if as_json else _overview)(everyone)


def _everyone(project: Project, runtime: Runtime) -> list[Transformation]:
    names = {*project.definitions.files, *(other.name for other in runtime.db.read(transformations.every))}
    return [known(project, runtime, name) for name in sorted(names)]


def _overview(everyone: list[Json]) -> None:
    rows = [
        (one["name"], one["status"], one["health"]["state"], tally(one["inputs"]), one["health"]["cause"])
        for one in everyone
    ]
    table(["Transformation", "Status", "Health", "Inputs", "Note"], rows)


def _readiness(request: Json) -> None:
    if not request["held"]:
        end = (
            f"was released at {show_time(request['released'])}"
            if request["released"]
            else f"expired at {show_time(request['expires'])}"
        )
        return say(f"{request['id']} is over: it {end}, and holds nothing")
    state = "ready" if request["ready"] else "not ready"
    staged = request["inputs"].get("Processed", 0) - request["lost"]
    say(f"{request['id']} is {state}: {staged:,} of {request['files']:,} files staged")
    if request["lost"]:
        say(f"{request['lost']:,} lost since; stage the list again under a new id")
    if request["expires"]:
        say(f"held until {show_time(request['expires'])}")
    if quarantined := request["inputs"].get("Problematic"):
        say(f"{quarantined:,} in quarantine; see `parcelflow status {request['name']}`")


@app.command(rich_help_panel=PANEL)
def space(as_json: AsJson = False) -> None:
    """Show each storage element, across all transformations."""
    with opened() as (_, runtime):
        sites.look_at_all(runtime, runtime.installation.storage, reports.PATIENCE)
        rows = reports.space(runtime)
    if as_json:
        return show_json(rows)
    table(
        ["SE", "Site", "Holds", "Landing", "Leaving", "Free", "Note"],
        [
            (
                row["se"],
                row["site"],
                amount(row["files"], row["bytes"]),
                *output.deltas(row),
                "?" if row["free"] is None else show_size(row["free"]),
                row["note"],
            )
            for row in rows
        ],
    )
    for row in rows:
        if not row["health"]["healthy"]:
            say()
            say(f"{row['se']}: {row['health']['remedy']}")
    return None


@app.command(rich_help_panel=PANEL)
def alarms(name: AnyName = None, as_json: AsJson = False) -> None:
    """Show all that is wrong, by cause. Exits 1 if there are any."""
    with opened() as (project, runtime):
        chosen = [known(project, runtime, name)] if name else _everyone(project, runtime)
        rows = [row for transformation in chosen for row in reports.troubles(runtime, transformation)]
        rows += [] if name else reports.element_troubles(runtime)
    if as_json:
        show_json(rows)
    elif rows:
        keys = ("kind", "count", "cause", "remedy", "first_seen", "example")
        table(
            ["Of", "Kind", "Count", "Cause", "Remedy", "Since", "Such as"],
            [[row["transformation"] or row["se"], *map(row.get, keys)] for row in rows],
        )
    else:
        say("no alarms")
    raise typer.Exit(NEEDS_PERSON if rows else 0)


@app.command(rich_help_panel=PANEL)
def files(
    name: Name,
    wanted: Annotated[InputStatus | None, typer.Option("--status", case_sensitive=False)] = None,
    as_json: AsJson = False,
) -> None:
    """List a transformation's files, one LFN a line."""
    with opened() as (project, runtime):
        every = reports.lfns(runtime, known(project, runtime, name), wanted)
        lfns = takewhile(lambda _: not getattr(sys.stdout, "unheard", False), every)
        if as_json:
            output.stream_json(lfns)
        else:
            for lfn in lfns:
                print(as_line(lfn))


@app.command(rich_help_panel=PANEL)
def why(lfn: str, as_json: AsJson = False) -> None:
    """Say where a file is, and what each input for it waits on."""
    with opened() as (_, runtime):
        report = reports.why(runtime, as_stored(lfn))
    (show_json if as_json else _why)(report)


def _why(report: Json) -> None:
    if report["size"] is None:
        say(f"{report['lfn']}: not in the catalogue")
    else:
        say(f"{report['lfn']}: {show_size(report['size'])}, adler32 {report['checksum'] or 'not known yet'}")
    for replica in report["replicas"]:
        notes = [
            replica["state"],
            replica["temporary"] and "staged",
            replica["held_by"] and f"held by {replica['held_by']}",
        ]
        say(f"  at {replica['se']}: {', '.join(filter(None, notes))}")
    for input_ in report["inputs"]:
        descriptor = "".join(f" {key}={value}" for key, value in input_["descriptor"].items())
        say(f"{input_['transformation']}{descriptor}: {input_['status']} since {show_time(input_['since'])}")
        for label, key in (("errors", "errors"), ("because", "reason"), ("to move it", "remedy")):
            if input_[key]:
                say(f"  {label}: {input_[key]}")
    if not report["inputs"]:
        say("no transformation has it as an input")


@app.command(rich_help_panel=PANEL)
def log(
    name: Annotated[str | None, typer.Argument(help="One transformation; by default, bans and lost files.")] = None,
    last: Annotated[int, typer.Option(min=1, max=10**6, help="How many entries.")] = 50,
    as_json: AsJson = False,
) -> None:
    """Show who did what."""
    with opened() as (project, runtime):
        tid = known(project, runtime, name).id if name else transformations.INSTALLATION
        entries = runtime.db.read(transformations.read_log, tid, last)[::-1]
    if as_json:
        show_json([entry._asdict() for entry in entries])
    else:
        table(["When", "Who", "What"], entries)
