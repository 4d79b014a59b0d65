"""The one module that wires the layers together: from files and connections to a Runtime."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace

from parcelflow.config.definition import Definition
from parcelflow.config.folder import HOUSEKEEPING, JOBS, Edits, Folder
from parcelflow.config.installation import Installation, load_installation
from parcelflow.config.notifiers import Notifier
from parcelflow.contracts.resources import Resources
from parcelflow.database import migrate, urls
from parcelflow.database.connection import Database
from parcelflow.database.transformations import SYSTEM
from parcelflow.model.elements import Resolver
from parcelflow.model.errors import ConfigError
from parcelflow.protocols.storages import Storages
from parcelflow.runtime import Runtime
from parcelflow.staging import queries

__all__ = ["HOUSEKEEPING", "JOBS", "SYSTEM", "Definition", "Edits", "Notifier", "Project", "Runtime"]

INSTALLATION = Path("include/installation.yaml")
TRANSFORMATIONS = Path("dags/transformations")
STATE = Path(".parcelflow")


@dataclass(frozen=True)
class Project:
    """Where the files are. Nothing is read until it is needed."""

    folder: Path
    installation_file: Path
    transformations_folder: Path

    @classmethod
    def find(
        cls, transformations: str | Path | None = None, installation: str | Path | None = None, default: Path = Path()
    ) -> "Project":
        """Find the project from the arguments, or else the environment, or else the `default` folder."""
        installation = installation or os.environ.get("PARCELFLOW_INSTALLATION")
        transformations = transformations or os.environ.get("PARCELFLOW_TRANSFORMATIONS")
        if installation:
            file = Path(installation).absolute()
            folder = file.parent.parent if file.parent.name == INSTALLATION.parent.name else file.parent
        else:
            folder = Path(os.environ.get("PARCELFLOW_PROJECT") or default).absolute()
            file = folder / INSTALLATION
        return cls(folder, file, Path(transformations).absolute() if transformations else folder / TRANSFORMATIONS)

    @cached_property
    def installation(self) -> Installation:
        if not self.installation_file.exists():
            raise ConfigError(
                f"there is no {self.installation_file}; go to a project's folder, set PARCELFLOW_PROJECT, "
                "or start one with `parcelflow init DIR`"
            )
        return load_installation(self.installation_file, self.folder)

    @cached_property
    def definitions(self) -> Folder:
        return Folder(self.transformations_folder, self.installation)

    def stamps(self) -> frozenset[tuple[str, int, int]]:
        """Return a value that changes when a YAML file is edited, added or removed. No file is read."""
        found = set()
        for path in (self.installation_file, *self.transformations_folder.glob("*")):
            with suppress(OSError):
                stat = path.stat()
                found.add((path.name, stat.st_ctime_ns, stat.st_size))
        return frozenset(found)

    @property
    def uses_implicit_sqlite(self) -> bool:
        return not (os.environ.get("PARCELFLOW_DATABASE_URL") or self.installation.database)

    def unsupported_elements(self) -> dict[str, ConfigError]:
        """Return an error for each storage element that cannot be used. Loading accepts them, so that the rest work."""
        problems = {se: element.unsupported(se) for se, element in self.installation.storage.items()}
        return {
            se: ConfigError(f"{self.installation_file}: {why}; {why.remedy}") for se, why in problems.items() if why
        }

    def database(self, resolve: Resolver) -> Database:
        """Connect to the database, whatever the state of its schema."""
        if url := os.environ.get("PARCELFLOW_DATABASE_URL"):
            return urls.from_url(url, self.folder)
        if self.installation.database:
            return urls.from_connection(resolve(self.installation.database.conn_id))
        try:
            (self.folder / STATE).mkdir(exist_ok=True)
        except OSError as error:
            raise ConfigError(
                f"cannot keep SQLite in {self.folder / STATE}: {error.strerror}; name a `database` instead"
            ) from None
        return urls.embedded(self.folder / STATE / "parcelflow.db")

    @contextmanager
    def open(self, resolve: Resolver, author: str = SYSTEM) -> Iterator[Runtime]:
        """Connect to the database, the catalogue and the backend. `author` is who the log and receipts will name."""
        installation, outdated = self.installation, Edits(self.installation_file).happened
        storages = Storages(installation.storage, self.folder, resolve)
        with closing(self.database(resolve)) as db, closing(storages):
            migrate.require_current(db)
            sites = installation.storage, installation.links, storages.roots, storages.__getitem__
            internals = SimpleNamespace(db=db, storages=storages)
            resources = Resources(installation.backend, self.folder, *sites, resolve, internals)
            with (
                closing(installation.catalogue_class(resources)) as catalogue,
                closing(installation.backend.open(resources, catalogue)) as backend,
            ):
                opened = db, storages, backend, catalogue, queries, self.definitions
                yield Runtime(self.folder, self.installation_file, installation, resolve, *opened, author, outdated)

    def upgrade_database(self, resolve: Resolver) -> tuple[str, str]:
        """Create or migrate the tables. Return the database's name and its revision."""
        with closing(self.database(resolve)) as db:
            migrate.upgrade(db)
        return db.label, migrate.REVISION
