"""The operator's moves on storage elements."""

import sys
from collections.abc import Mapping
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from parcelflow.cli.common import NEEDS_PERSON, Element, ListFile, Name, app, author, listed, moment, opened, registered
from parcelflow.cli.output import say
from parcelflow.engine import losses, resolution, sites
from parcelflow.feeders.file_list.shapes import as_line
from parcelflow.model import clock
from parcelflow.model.errors import UsageError
from parcelflow.model.units import counted, parse_duration, show_counts

PANEL = "Storage elements"


@app.command(rich_help_panel=PANEL)
def scan(se: Element) -> None:
    """Register what a storage element already holds in the built-in catalogue."""
    with opened() as (_, runtime):
        scanned = sites.scan(runtime, se)
    say(f"{se}: {show_counts(scanned.counts) or 'no files'}")
    for line in (*scanned.problems, *scanned.links):
        say(line)
    if scanned.counts["files unlike the catalogue"]:
        say(f"`parcelflow check --storage --se {se}` lists them; choose with `resolve LIST --trust SE`")
    raise typer.Exit(NEEDS_PERSON if scanned.problems else 0)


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
def lost(
    se: Element,
    path: Annotated[
        Path | None, typer.Argument(metavar="[LIST]", help="A list of files, or - for standard input.")
    ] = None,
    every: Annotated[
        bool, typer.Option("--all", help="The element is gone, or its disk is new: forget its id too.")
    ] = False,
) -> None:
    """Unregister copies that a site has lost, and print the files that have none left. Exits 1 if any."""
    if every == bool(path):
        raise UsageError("say which copies: give a list, or else --all")
    with opened() as (_, runtime), listed(path) if path else nullcontext() as read:
        loss = losses.lost(runtime, se, read() if read else None, author(), lambda lfn: print(as_line(lfn)))
    summary = f"unregistered {counted(loss.unregistered, 'replica')} at {se}; {loss.not_there:,} were not listed there"
    for line in (f"{summary}; {counted(loss.no_copy_left, 'file')} with no copy left", *_broken_goals(loss.broken)):
        print(line, file=sys.stderr)
    raise typer.Exit(NEEDS_PERSON if loss.no_copy_left else 0)


@app.command(rich_help_panel=PANEL)
def resolve(
    path: ListFile, trusted: Annotated[str, typer.Option("--trust", metavar="SE", help="Whose bytes are right.")]
) -> None:
    """Where copies differ, make one element's bytes the catalogue's, and the others corrupt. No file is touched."""
    with opened() as (_, runtime), listed(path) as read:
        result = resolution.resolve(runtime, read(), trusted, author(), lambda lfn, why: say(f"{lfn}: {why}"))
    say(
        f"trusted {trusted} for {counted(result.resolved, 'file')}" + (f"; left {result.left:,}" if result.left else "")
    )
    if result.retried:
        say(f"{counted(result.retried, 'input')} in quarantine will be tried again at the next run")
    for line in _broken_goals(result.broken):
        say(line)
    raise typer.Exit(NEEDS_PERSON if result.left else 0)


def _broken_goals(files: Mapping[str, int]) -> list[str]:
    return [
        f"{name} no longer meets its goals for {counted(count, 'file')}; a round (`run {name} --round KEY`) mends that"
        for name, count in files.items()
    ]
