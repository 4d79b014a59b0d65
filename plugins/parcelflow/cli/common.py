"""What the commands share."""

import getpass
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from parcelflow.airflow.outside import resolve
from parcelflow.model.errors import UsageError
from parcelflow.model.units import parse_moment
from parcelflow.service.project import Project, Runtime

T = TypeVar("T")

NEEDS_PERSON, USAGE = 1, 2

app = typer.Typer(
    help="Bulk file replication, staging and removal. Run it in a project's folder, or set PARCELFLOW_PROJECT.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Name = Annotated[str, typer.Argument(help="A transformation: its YAML file's name, without the ending.")]
Element = Annotated[str, typer.Argument(metavar="SE", help="A storage element.")]
ListFile = Annotated[Path, typer.Argument(metavar="LIST", help="A list of files, or - for standard input.")]
Where = Annotated[list[str] | None, typer.Option(metavar="COND", help="With a tag like run=7, run<10 or type=raw*.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
QUIET_SECONDS, PIPED_SECONDS = 2.0, 30.0
_CLEAR = "\r\x1b[K"


def _show_version(is_wanted: bool) -> None:
    if is_wanted:
        print(f"parcelflow {version('parcelflow')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Take the options that come before a command."""


@contextmanager
def opened() -> Iterator[Runtime]:
    with Project.find().open(resolve, author()) as runtime, shown_progress() as progress:
        yield replace(runtime, progress=progress)


def author() -> str:
    try:
        return getpass.getuser()
    except KeyError:  # a container's user may have no name
        return f"uid {os.getuid()}"


def option(name: str, parse: Callable[[str], T], text: str | None) -> T | None:
    try:
        return None if text is None else parse(text)
    except ValueError as error:
        raise UsageError(f"{name}: {error}") from None


def moment(name: str, text: str | None, timezone: str = "UTC") -> datetime | None:
    return option(name, lambda value: parse_moment(value, timezone), text)


@contextmanager
def shown_progress() -> Iterator[Callable[[str, int], None]]:
    """Give a function that adds to a named count."""
    counts, over, started, on_terminal = Counter[str](), threading.Event(), time.monotonic(), sys.stderr.isatty()

    def show() -> None:
        while not over.wait(QUIET_SECONDS if on_terminal else PIPED_SECONDS):
            so_far = "".join(f", {count:,} {what}" for what, count in list(counts.items()))
            line = f"working for {time.monotonic() - started:.0f}s{so_far}"
            print(f"{_CLEAR}{line}\r" if on_terminal else f"{line}\n", end="", file=sys.stderr, flush=True)

    threading.Thread(target=show, daemon=True).start()
    try:
        yield lambda what, count: counts.update({what: count})
    finally:
        over.set()
        print(_CLEAR * on_terminal, end="", file=sys.stderr)
