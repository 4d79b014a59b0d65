"""`stage`, `requests`, `release` and `mark`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from parcelflow.cli.common import AsJson, ListFile, Name, Where, app, opened, option
from parcelflow.cli.output import say, show_json, table
from parcelflow.model.errors import UsageError
from parcelflow.model.units import counted, parse_duration
from parcelflow.service.campaigns import files, staging
from parcelflow.service.data.browsing import directory
from parcelflow.service.data.lists import listed

PANEL = "Staging and marks"
RequestId = Annotated[str, typer.Option("--id", help="The request's name, of your choosing.")]


@app.command(rich_help_panel=PANEL)
def stage(
    name: Name,
    request: RequestId,
    path: Annotated[
        Path | None, typer.Argument(metavar="[LIST]", help="A list of files, or - for standard input.")
    ] = None,
    under: Annotated[str | None, typer.Option(metavar="DIR", help="All the files below this directory.")] = None,
    where: Where = None,
    keep: Annotated[str | None, typer.Option("--for", help="Release by itself after this long, such as 14d.")] = None,
) -> None:
    """Ask for files to be staged and held. Repeating an id changes nothing."""
    if (path is None) == (under is None and not where):
        raise UsageError("say which files: give a list, or else --under or --where")
    duration = option("--for", parse_duration, keep)
    with opened() as runtime, listed(path) if path else nullcontext() as read:
        if read:
            count = staging.stage(runtime, name, request, read, duration)
        else:
            count = staging.stage_directory(
                runtime, name, request, directory("/" if under is None else under), duration, where or ()
            )
    if count is None:
        say(f"{request} was requested before, and still holds; nothing has changed. Staging afresh needs a new id")
    else:
        say(f"{request}: {counted(count, 'file')} will be staged at the next run of {name}")


@app.command(rich_help_panel=PANEL)
def requests(name: Name, as_json: AsJson = False) -> None:
    """List a transformation's staging requests."""
    with opened() as runtime:
        rows = staging.requests(runtime, name)
    if as_json:
        return show_json(rows)
    cells = [(row.id, row.state, row.files, row.staged, row.created, row.released or row.expires) for row in rows]
    table(["Request", "State", "Files", "Staged", "Made", "Ends"], cells)
    if not rows:
        say(f"{name} has no requests")


@app.command(rich_help_panel=PANEL)
def release(name: Name, request: RequestId) -> None:
    """End a staging request's holds. NAME is the transformation that staged."""
    with opened() as runtime:
        changed = staging.release(runtime, name, request)
    say(f"{request} is released" if changed else f"{request} was released before; nothing has changed")


@app.command(rich_help_panel=PANEL)
def mark(consumer: str, path: ListFile) -> None:
    """Record that a consumer outside parcelflow has processed these files."""
    with opened() as runtime, listed(path) as read:
        count = files.mark(runtime, consumer, read())
    say(f"{consumer}: {counted(count, 'file')} newly marked")
