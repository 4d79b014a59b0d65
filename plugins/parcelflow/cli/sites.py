"""The operator's moves on storage elements."""

import sys
from datetime import datetime
from typing import Annotated

import typer

from parcelflow.cli.common import NEEDS_PERSON, Element, ListFile, Name, app, author, listed, moment, opened, registered
from parcelflow.cli.output import say
from parcelflow.engine import sites
from parcelflow.model import clock
from parcelflow.model.units import counted, parse_duration, show_counts

PANEL = "Storage elements"


@app.command(rich_help_panel=PANEL)
def scan(se: Element) -> None:
    """Register what a storage element already holds in the built-in catalogue."""
    with opened() as (_, runtime):
        report = sites.scan(runtime, se)
    say(f"{se}: {show_counts(report) or 'no files'}")
    raise typer.Exit(0 if report.keys() <= {"files registered", "files already known"} else NEEDS_PERSON)


@app.command(rich_help_panel=PANEL)
def ban(
    se: Element, until: Annotated[str | None, typer.Option(help="A date in UTC, or a duration such as 3d.")] = None
) -> None:
    """Start a downtime: nothing is read from, written to or removed from the element."""
    try:
        end: datetime | None = clock.now() + parse_duration(until)
    except ValueError:
        end = moment("--until", until)
    with opened() as (_, runtime):
        sites.ban(runtime, se, end, author())
    say(f"{se} is banned" + (f" until {clock.show_time(end)}" if end else ""))


@app.command(rich_help_panel=PANEL)
def unban(se: Element) -> None:
    """End a downtime."""
    with opened() as (_, runtime):
        sites.unban(runtime, se, author())
    say(f"{se} is in use again")


@app.command(rich_help_panel=PANEL)
def reassign(name: Name, se: Annotated[str, typer.Option("--from", metavar="SE")]) -> None:
    """Send waiting groups and stuck parcels elsewhere, with no error charged."""
    with opened() as (project, runtime):
        registered(project, runtime, name)
        report = sites.reassign(runtime, name, se, author())
    say(show_counts(report) or f"nothing of {name} is on its way to {se}")


@app.command(rich_help_panel=PANEL)
def lost(se: Element, path: ListFile) -> None:
    """Unregister copies that a site has lost, and print the files that have none left. Exits 1 if any."""
    with opened() as (_, runtime), listed(path) as read:
        loss = sites.lost(runtime, se, read(), author())
    summary = f"unregistered {counted(loss.unregistered, 'replica')} at {se}; {loss.not_there:,} were not listed there"
    print(f"{summary}; {counted(len(loss.no_copy_left), 'file')} with no copy left", file=sys.stderr)
    for lfn in loss.no_copy_left:
        print(lfn)
    raise typer.Exit(NEEDS_PERSON if loss.no_copy_left else 0)
