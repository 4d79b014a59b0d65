"""Commands that only read."""

from dataclasses import replace
from itertools import takewhile
from typing import Annotated

import typer

from parcelflow.cli import output
from parcelflow.cli.common import NEEDS_PERSON, AsJson, Name, app, opened
from parcelflow.cli.output import amount, say, show_json, table, tally
from parcelflow.model.clock import show_time
from parcelflow.model.errors import UsageError
from parcelflow.model.statuses import InputStatus
from parcelflow.model.tags import show_tags
from parcelflow.model.units import show_size
from parcelflow.replicas import policies
from parcelflow.service.campaigns import files as file_service
from parcelflow.service.campaigns import staging
from parcelflow.service.campaigns import status as status_service
from parcelflow.service.campaigns.status import Brief
from parcelflow.service.data.lists import as_line
from parcelflow.service.project import Runtime
from parcelflow.service.storage import space as space_service
from parcelflow.service.storage.links import LinkStatus, links
from parcelflow.tape import waits

PANEL = "Look"
AnyName = Annotated[str | None, typer.Argument(help="One transformation; by default, all.")]


@app.command(rich_help_panel=PANEL)
def status(
    name: AnyName = None,
    request: Annotated[str | None, typer.Option("--id", help="Say whether this staging request is ready.")] = None,
    as_json: AsJson = False,
) -> None:
    """Count files and parcels, and what they add to and free from each storage element."""
    with opened() as runtime:
        if request is not None:
            if not name:
                raise UsageError("--id needs the name of the staging transformation")
            (show_json if as_json else _readiness)(staging.readiness(runtime, name, request))
        elif name:
            report, is_policy = status_service.status(runtime, name), status_service.find(runtime, name).is_policy
            report = replace(report, unprotected=_unprotected(runtime) if is_policy else None)
            (show_json if as_json else output.status)(report)
        else:
            names, count = status_service.names(runtime), _unprotected(runtime)
            if as_json:
                return show_json([replace(status_service.status(runtime, other), unprotected=count) for other in names])
            _overview(status_service.briefs(runtime, names), links(runtime))
            output.tape(waits.of_installation(runtime))
            output.unprotected(count)


def _unprotected(runtime: Runtime) -> int | None:
    return count.files if (count := policies.count_unprotected(runtime)) else None


def _overview(everyone: list[Brief], in_use: list[LinkStatus]) -> None:
    rows = [(one.name, one.status, one.health.state, tally(one.files.by_status), one.health.cause) for one in everyone]
    table(["Transformation", "Status", "Health", "Files by status", "Note"], rows)
    output.links(in_use)


def _readiness(request: staging.Readiness) -> None:
    if not request.held and (end := request.released or request.expires):
        how = "was released" if request.released else "expired"
        return say(f"{request.id} is over: it {how} at {show_time(end)}, and holds nothing")
    state = "ready" if request.ready else "not ready"
    say(f"{request.id} is {state}: {request.staged:,} of {request.files:,} files staged")
    if request.lost:
        say(f"{request.lost:,} lost since; the next run stages them again")
    if request.expires:
        say(f"held until {show_time(request.expires)}")
    if quarantined := request.inputs.get(InputStatus.PROBLEMATIC):
        say(f"{quarantined:,} in quarantine; see `parcelflow status {request.name}`")
    for row in request.obstacles:
        say(f"{row.files:,} held up, because {row.cause}, such as {row.example}")


@app.command(rich_help_panel=PANEL)
def space(as_json: AsJson = False) -> None:
    """Show each storage element, across all transformations."""
    with opened() as runtime:
        rows = space_service.space(runtime)
    if as_json:
        return show_json(rows)
    free = {row.se: "?" if row.free is None else show_size(row.free) for row in rows}
    cells = [(r.se, r.site, amount(r.files, r.bytes), *output.deltas(r), free[r.se], r.note) for r in rows]
    table(["SE", "Site", "Holds", "Landing", "Leaving", "Free", "Note"], cells)
    output.tape(queue for row in rows for queue in row.tape)
    output.scrubs(rows)
    for row in rows:
        if not row.health.healthy:
            say()
            say(f"{row.se}: {row.health.remedy}")


@app.command(rich_help_panel=PANEL)
def alarms(name: AnyName = None, as_json: AsJson = False) -> None:
    """Show all that is wrong, by cause. Exits 1 if anything is."""
    with opened() as runtime:
        rows = status_service.problems(runtime, name)
    if as_json:
        show_json(rows)
    elif rows:
        cells = [(r.transformation or r.se, r.kind, r.count, r.cause, r.remedy, r.first_seen, r.example) for r in rows]
        table(["Of", "Kind", "Count", "Cause", "Remedy", "Since", "Such as"], cells)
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
    with opened() as runtime:
        every = file_service.lfns(runtime, name, wanted)
        lfns = takewhile(lambda _: not output.is_unheard(), every)
        if as_json:
            output.stream_json(lfns)
        else:
            for lfn in lfns:
                print(as_line(lfn))


@app.command(rich_help_panel=PANEL)
def why(lfn: str, as_json: AsJson = False) -> None:
    """Say where a file is, and what each input for it waits on."""
    with opened() as runtime:
        report = file_service.look_up(runtime, lfn)
    (show_json if as_json else _why)(report)


def _why(file: file_service.FileState) -> None:
    if file.size is None:
        say(f"{file.lfn}: not in the catalogue")
    else:
        what = "" if file.type == "file" else f"a {file.type}, "
        say(f"{file.lfn}: {what}{show_size(file.size)}, adler32 {file.checksum or 'not known yet'}")
    if file.sha256:
        say(f"  sha256 {file.sha256}")
    if file.tags:
        say(f"  tags: {show_tags(file.tags)}")
    for copy in file.replicas:
        notes = [
            copy.state,
            copy.grounds,
            f"in the bundle {copy.bundle}" if copy.bundle else copy.location and f"stored as {copy.location}",
            copy.place and f"its tape system says {copy.place}",
            copy.tape_error and f"with the error: {copy.tape_error}",
            "staged" * copy.temporary,
            f"held by {', '.join(hold.request for hold in copy.holds)}" if copy.holds else "",
        ]
        say(f"  at {copy.se}: {', '.join(filter(None, notes))}")
    for input_ in file.inputs:
        descriptor = "".join(f" {key}={value}" for key, value in input_.descriptor.items())
        say(f"{input_.transformation}{descriptor}: {input_.status} since {show_time(input_.since)}")
        for label, value in (("errors", input_.errors), ("because", input_.reason), ("remedy", input_.remedy)):
            if value:
                say(f"  {label}: {value}")
    if not file.inputs:
        say("no transformation has it as an input")


@app.command(rich_help_panel=PANEL)
def log(
    name: Annotated[str | None, typer.Argument(help="One transformation; by default, bans and lost files.")] = None,
    last: Annotated[int, typer.Option(min=1, max=10**6, help="How many entries.")] = 50,
    as_json: AsJson = False,
) -> None:
    """Show who did what."""
    with opened() as runtime:
        entries = status_service.log(runtime, name, last)[::-1]
    if as_json:
        show_json([entry._asdict() for entry in entries])
    else:
        table(["When", "Who", "What"], entries)
