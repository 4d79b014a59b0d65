"""What a backend and a catalogue are given when they are opened."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from parcelflow.model.elements import Element, Link, Resolver
from parcelflow.model.files import Reader


@dataclass(frozen=True)
class Resources:
    settings: Any  # the installation's `backend`, as its own BackendSettings class has read it
    folder: Path  # the project's, where relative paths in the installation file start
    elements: Mapping[str, Element]
    links: Sequence[Link]
    roots: Mapping[str, str]  # each element's url, with a directory as an absolute path
    storage: Callable[[str], Reader]  # for looking at the files of an element that has a url
    resolve: Resolver  # finds an Airflow connection
    internals: Any = None  # the database and the storage clients, for the backends that ship with parcelflow
