"""The operator's moves on storage elements."""

import sys
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from parcelflow.bundles import scanning
from parcelflow.cli.common import NEEDS_PERSON, Element, ListFile, Name, app, opened, option
from parcelflow.cli.output import say
from parcelflow.model import clock
from parcelflow.model.errors import UsageError
from parcelflow.model.reason_codes import how_to_restore
from parcelflow.model.units import counted
from parcelflow.replicas import rulings
from parcelflow.service.campaigns import moves
from parcelflow.service.data.browsing import directory
from parcelflow.service.data.lists import as_line, listed, rereadable
from parcelflow.service.storage import bans, dumps

PANEL = "Storage elements"


@app.command(rich_help_panel=PANEL)
def scan(
    se: Element,
    under: Annotated[str, typer.Option(metavar="DIR", help="Only the files below this directory.")] = "/",
    dump: Annotated[
        Path | None, typer.Option("--from", metavar="LIST", help="Read this dump, and do not walk.")
    ] = None,
    checksums: Annotated[bool, typer.Option("--checksums", help="Read the files that are not verified yet.")] = False,
    tree: Annotated[bool, typer.Option("--tree", help="Also register links and empty folders.")] = False,
    logical_names: Annotated[
        bool, typer.Option("--logical-names", help="Name a Rucio dump's files /SCOPE/NAME.")
    ] = False,
) -> None:
    """Register what a storage element already holds in the built-in catalogue."""
    if logical_names and not dump:
        raise UsageError("--logical-names goes with --from, since only a dump has them")
    if dump and checksums:
        raise UsageError("--from reads no file; follow it with `scan --checksums`")
    with opened() as runtime, rereadable(dump) if dump else nullcontext() as path:
        if path:
            scanned = dumps.scan(runtime, se, path, directory(under), logical_names=logical_names)
        else:
            scanned = scanning.scan(runtime, se, directory(under), checksums=checksums, tree=tree)
    say(f"{se}: registered {counted(scanned.registered, 'file')}; {scanned.already_known:,} were known already")
    if scanned.links:
        say(f"{counted(scanned.links, 'link')} passed over: {', '.join(scanned.first_links)}")
    for line in scanned.problems:
        say(line)
    if scanned.differing:
        say(f"{counted(scanned.differing, 'file')} unlike the catalogue")
        say(f"`parcelflow check --storage --se {se}` lists them; choose with `resolve LIST --trust SE`")
    raise typer.Exit(NEEDS_PERSON if scanned.problems else 0)


@app.command(rich_help_panel=PANEL)
def ban(
    se: Element, until: Annotated[str | None, typer.Option(help="A date in UTC, or a duration such as 3d.")] = None
) -> None:
    """Start a downtime: nothing is read from, written to or removed from the element."""
    end = option("--until", bans.end_of_ban, until)
    with opened() as runtime:
        bans.ban(runtime, se, end)
    say(f"{se} is banned" + (f" until {clock.show_time(end)}" if end else ""))


@app.command(rich_help_panel=PANEL)
def unban(se: Element) -> None:
    """End a downtime."""
    with opened() as runtime:
        bans.unban(runtime, se)
    say(f"{se} is in use again")


@app.command(rich_help_panel=PANEL)
def reassign(name: Name, se: Annotated[str, typer.Option("--from", metavar="SE")]) -> None:
    """Send waiting groups and stuck parcels elsewhere, with no error charged."""
    with opened() as runtime:
        say(str(moves.reassign(runtime, name, se)))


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
    with opened() as runtime, listed(path) if path else nullcontext() as read:
        loss = rulings.lost(runtime, se, read() if read else None, lambda lfn: print(as_line(lfn)))
    summary = f"unregistered {counted(loss.unregistered, 'replica')} at {se}; {loss.not_there:,} were not listed there"
    for line in (f"{summary}; {counted(loss.no_copy_left, 'file')} with no copy left", *_broken_goals(loss.broken)):
        print(line, file=sys.stderr)
    raise typer.Exit(NEEDS_PERSON if loss.no_copy_left else 0)


@app.command(rich_help_panel=PANEL)
def resolve(
    path: ListFile,
    trusted: Annotated[str, typer.Option("--trust", metavar="SE", help="Whose bytes are right.")],
    even_if_corrupt: Annotated[
        bool, typer.Option("--even-if-corrupt", help="Also trust a copy that is known to have rotted.")
    ] = False,
) -> None:
    """Where copies differ, make one element's bytes the catalogue's, and the others corrupt. No file is touched."""
    with opened() as runtime, listed(path) as read:
        result = moves.resolve(
            runtime, read(), trusted, lambda lfn, why: say(f"{lfn}: {why}"), even_if_corrupt=even_if_corrupt
        )
    say(
        f"trusted {trusted} for {counted(result.resolved, 'file')}" + (f"; left {result.left:,}" if result.left else "")
    )
    if result.condemned:
        say(
            f"this makes {counted(result.condemned, 'verified copy')} corrupt; "
            "if that is a mistake, trust one of them before the files are checked again"
        )
    if result.retried:
        say(f"{counted(result.retried, 'input')} in quarantine will be tried again at the next run")
    for line in _broken_goals(result.broken):
        say(line)
    raise typer.Exit(NEEDS_PERSON if result.left else 0)


def _broken_goals(files: Mapping[str, int]) -> list[str]:
    return [
        f"{name} no longer meets its goals for {counted(count, 'file')}; {how_to_restore(name)}"
        for name, count in files.items()
    ]
