"""The one module that wires the layers together: from files and connections to a Runtime."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from parcelflow.backends.builtin import BuiltinBackend
from parcelflow.config.edits import Edits
from parcelflow.config.folder import Folder
from parcelflow.config.installation import Installation, load_installation
from parcelflow.engine.runtime import Runtime
from parcelflow.model.backend import Backend
from parcelflow.model.elements import Resolver
from parcelflow.model.errors import ConfigError
from parcelflow.storage.storages import Storages
from parcelflow.store import connect, migrate
from parcelflow.store.database import Database
from parcelflow.store.transformations import SYSTEM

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
        """From the arguments, else the environment, else the `default` folder."""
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

    @property
    def uses_implicit_sqlite(self) -> bool:
        return not (os.environ.get("PARCELFLOW_DATABASE_URL") or self.installation.database)

    def database(self, resolve: Resolver) -> Database:
        """Whatever the state of its schema."""
        if url := os.environ.get("PARCELFLOW_DATABASE_URL"):
            return connect.from_url(url, self.folder)
        if self.installation.database:
            return connect.from_connection(resolve(self.installation.database.conn_id))
        try:
            (self.folder / STATE).mkdir(exist_ok=True)
        except OSError as error:
            raise ConfigError(
                f"cannot keep SQLite in {self.folder / STATE}: {error.strerror}; name a `database` instead"
            ) from None
        return connect.embedded(self.folder / STATE / "parcelflow.db")

    @contextmanager
    def open(self, resolve: Resolver, author: str = SYSTEM) -> Iterator[Runtime]:
        outdated = Edits(self.installation_file).happened
        storages = Storages(self.installation.storage, self.folder, resolve)
        with closing(self.database(resolve)) as db, closing(storages):
            migrate.require_current(db)
            with closing(self._backend(db, storages, resolve)) as backend:
                yield Runtime(self.folder, self.installation, db, storages, backend, author, self.definitions, outdated)

    def _backend(self, db: Database, storages: Storages, resolve: Resolver) -> Backend:
        if self.installation.backend.type == "builtin":
            return BuiltinBackend(self.installation, db, storages)
        from parcelflow.backends.dirac import DiracBackend  # deferred: httpx is slow to import

        return DiracBackend(self.installation, db, resolve)
