"""What the commands share."""

import getpass
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from parcelflow.airflow.outside import resolve
from parcelflow.cli.progress import shown_progress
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
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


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
