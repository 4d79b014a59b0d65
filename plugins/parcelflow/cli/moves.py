"""The operator's moves on a transformation and its quarantine."""

from pathlib import Path
from typing import Annotated

import typer

from parcelflow.cli.common import NEEDS_PERSON, Name, app, opened, option
from parcelflow.cli.output import say
from parcelflow.model.clock import show_time
from parcelflow.model.errors import UsageError
from parcelflow.model.lfn import as_stored
from parcelflow.model.statuses import BLOCKED_TWIN
from parcelflow.model.units import counted, parse_duration
from parcelflow.service.campaigns import approvals, moves, staging
from parcelflow.service.campaigns.moves import Selection
from parcelflow.service.campaigns.status import find
from parcelflow.service.data.lists import listed

PANEL = "Steer"
_HELP = {
    "pause": "Stop feeding, packing and dispatching. What was submitted finishes.",
    "resume": "Go on after a pause.",
    "flush": "Send short parcels at the next pack.",
    "drain": "Turn the feeder off for good, so that the transformation can complete.",
    "cancel": "Stop for good, and delete the bookkeeping rows. No data file is touched.",
    "force": "Pass over the action that blocks the transformation.",
    "archive": "Delete a completed transformation's bookkeeping rows. No data file is touched.",
}

Lfns = Annotated[list[str] | None, typer.Argument(metavar="[LFN]...", show_default=False)]
Files = Annotated[Path | None, typer.Option("--files", help="Those in this list; - for standard input.")]
At = Annotated[str | None, typer.Option("--se", help="Those that failed at this storage element.")]
Cause = Annotated[str | None, typer.Option("--cause", help="Those whose cause contains this text.")]
Every = Annotated[bool, typer.Option("--all", help="The whole quarantine.")]


def _apply(name: str, verb: str) -> None:
    with opened() as runtime:
        after = moves.make(runtime, name, verb)
    draining = verb == "drain" and after.may_work
    note = "it completes once its inputs have finished" if draining else after.note
    say(f"{name} is {after.status}" + (f": {note}" if note else ""))
    if after.status in BLOCKED_TWIN.values():
        raise typer.Exit(NEEDS_PERSON)


def _add_command(verb: str) -> None:
    @app.command(verb, help=_HELP[verb], rich_help_panel=PANEL)
    def command(name: Name) -> None:
        _apply(name, verb)


for _verb in _HELP:
    _add_command(_verb)


@app.command(rich_help_panel=PANEL)
def approve(name: Name, digest: Annotated[str, typer.Option(help="As `plan` or `status` printed it.")]) -> None:
    """Let a `destroy` take the files that `plan` showed, or old versions expire after a mass change."""
    with opened() as runtime:
        say(f"{name}: {approvals.approve(runtime, name, digest)}")


@app.command(rich_help_panel=PANEL)
def retry(
    name: Name, lfns: Lfns = None, files: Files = None, se: At = None, cause: Cause = None, every: Every = False
) -> None:
    """Return quarantined inputs to the pool, or run again the action that blocks the transformation."""
    with opened() as runtime:
        if find(runtime, name).status not in BLOCKED_TWIN.values():
            count = moves.retry(runtime, name, _selection(lfns, files, se, cause, every))
            return say(f"{counted(count, 'input')} will be tried again at the next run")
    return _apply(name, "reset")


@app.command(rich_help_panel=PANEL)
def skip(
    name: Name, lfns: Lfns = None, files: Files = None, se: At = None, cause: Cause = None, every: Every = False
) -> None:
    """Give up on quarantined inputs, and on waiting ones that are picked by LFN or by cause."""
    with opened() as runtime:
        count = moves.skip(runtime, name, _selection(lfns, files, se, cause, every))
    say(f"skipped {counted(count, 'input')}")


def _selection(lfns: list[str] | None, files: Path | None, se: str | None, cause: str | None, every: bool) -> Selection:
    if every == bool(lfns or files or se or cause):
        raise UsageError("say which inputs: give LFNs, --files, --se or --cause, or else --all")
    names = [as_stored(lfn) for lfn in lfns or ()]
    if files:
        with listed(files, of_inputs=True) as read:
            names += read()
    return Selection(names if lfns or files else None, se, cause)


@app.command(rich_help_panel=PANEL)
def extend(
    name: Name,
    by: Annotated[str | None, typer.Option(help="For parcels, a whole `deadline` by default.")] = None,
    request: Annotated[str | None, typer.Option("--id", help="Extend this staging request instead.")] = None,
) -> None:
    """Give the parcels that are at the backend more time, or have a staging request hold its files for longer."""
    more = option("--by", parse_duration, by)
    with opened() as runtime:
        if request is None:
            say(f"extended {counted(moves.extend(runtime, name, more), 'parcel')}")
        elif more:
            say(f"{request} is held until {show_time(staging.extend(runtime, name, request, more))}")
        else:
            raise UsageError("say by how long, such as --by 7d")
