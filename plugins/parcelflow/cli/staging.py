"""`stage`, `release` and `mark`."""

from typing import Annotated

import typer

from parcelflow.cli.common import ListFile, Name, app, opened, option
from parcelflow.cli.output import say
from parcelflow.model.units import counted, parse_duration
from parcelflow.service import files, staging
from parcelflow.service.lists import listed

PANEL = "Staging and marks"
RequestId = Annotated[str, typer.Option("--id", help="The request's name, of your choosing.")]


@app.command(rich_help_panel=PANEL)
def stage(
    name: Name,
    path: ListFile,
    request: RequestId,
    keep: Annotated[str | None, typer.Option("--for", help="Release by itself after this long, such as 14d.")] = None,
) -> None:
    """Ask for files to be staged and held. Repeating an id changes nothing."""
    with opened() as runtime, listed(path) as read:
        duration = option("--for", parse_duration, keep)
        count = staging.stage(runtime, name, request, read, duration)
    if count is None:
        say(f"{request} was requested before, and still holds; nothing has changed. Staging afresh needs a new id")
    else:
        say(f"{request}: {counted(count, 'file')} will be staged at the next run of {name}")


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
