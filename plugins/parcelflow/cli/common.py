"""What the commands share."""

import getpass
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from datetime import datetime
from io import StringIO
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from parcelflow.engine.runtime import Runtime
from parcelflow.feeders.file_list.reader import ListFormat
from parcelflow.model.elements import Credentials
from parcelflow.model.errors import UsageError
from parcelflow.model.records import Transformation
from parcelflow.model.settings import unknown
from parcelflow.model.units import parse_moment
from parcelflow.project import STATE, Project
from parcelflow.store import transformations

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


def resolve(conn_id: str) -> Credentials:
    if (own := Project.find().folder / STATE / "airflow").is_dir():
        os.environ.setdefault("AIRFLOW_HOME", str(own))  # where `parcelflow ui` keeps its connections
    os.environ.setdefault("AIRFLOW__LOGGING__LOGGING_LEVEL", "CRITICAL")
    with redirect_stdout(StringIO()):  # Airflow logs there, which would spoil --json
        from parcelflow.airflow.connections import from_outside

        return from_outside(conn_id)


@contextmanager
def opened() -> Iterator[tuple[Project, Runtime]]:
    project = Project.find()
    with project.open(resolve, author()) as runtime:
        yield project, runtime


def known(project: Project, runtime: Runtime, name: str) -> Transformation:
    """As it is stored or, if it has never run, as it would begin. Nothing is written."""
    if stored := runtime.db.read(transformations.find, name):
        return stored
    if name not in project.definitions.files:
        names = [*project.definitions.files, *(other.name for other in runtime.db.read(transformations.every))]
        raise UsageError(unknown("transformation", name, names))
    return transformations.unborn(name, "", ())


def registered(project: Project, runtime: Runtime, name: str) -> None:
    """One that has run is left as it is, so that it can be steered while its file is broken or gone."""
    if not known(project, runtime, name).definition:
        runtime.register(name, project.definitions.load(name))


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
def listed(path: Path, *, of_inputs: bool = False) -> Iterator[Callable[[], Iterator[str]]]:
    """A function that gives the LFNs of a list, as often as it is called. Inputs may have bad names too."""
    with tempfile.NamedTemporaryFile(prefix="standard-input-") as spool:
        if str(path) in ("-", "/dev/stdin") or path.is_fifo():  # a pipe can be read only once
            with path.open("rb") if str(path) != "-" else sys.stdin.buffer as pipe:
                shutil.copyfileobj(pipe, spool)
            spool.flush()
            path = Path(spool.name)
        yield lambda: (ListFormat().names if of_inputs else ListFormat().lfns)(path)
