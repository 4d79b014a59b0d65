"""What the steps and commands work with: the database, the storage, the catalogue and the backend."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Protocol

import sqlalchemy as sa
from pydantic import TypeAdapter, ValidationError

from parcelflow.config.definition import AnyPolicy, Definition
from parcelflow.config.folder import Folder
from parcelflow.config.installation import Installation
from parcelflow.contracts.action import FailurePolicy
from parcelflow.contracts.backend import Backend
from parcelflow.contracts.catalogue import Catalogue
from parcelflow.contracts.packer import DataParcel
from parcelflow.database import counters, elements, transformations
from parcelflow.database.connection import Database
from parcelflow.database.tx import Tx
from parcelflow.model.clock import Id, Timer
from parcelflow.model.elements import Resolver, why_closed
from parcelflow.model.errors import ConfigError, NotFoundError, StorageError, UnknownTransformationError
from parcelflow.model.files import Copy
from parcelflow.model.records import StagingRequest, Transformation
from parcelflow.model.settings import unknown
from parcelflow.model.statuses import ParcelStatus
from parcelflow.protocols.base import Storage
from parcelflow.protocols.storages import Storages
from parcelflow.runtime.identity import Identities


class Holds(Protocol):
    """Whatever keeps staged copies in place. `parcelflow.staging.queries` provides it."""

    TABLES: Sequence[sa.Table]
    """Their rows are deleted together with their transformation's."""

    def note_packed(self, tx: Tx, tid: Id, parcels: Sequence[DataParcel]) -> None: ...

    def note_settled(self, tx: Tx, temporary: Collection[Copy], lasting: Collection[Copy]) -> None: ...

    def requests(self, tx: Tx, tid: Id) -> list[StagingRequest]: ...

    def files(self, tx: Tx, tid: Id, name: str, after: str) -> list[str]: ...

    def live_holds(self, tx: Tx, lfns: Collection[str], now: datetime) -> dict[Copy, str]: ...

    def every_live_hold(self, tx: Tx, lfns: Collection[str], now: datetime) -> list[tuple[str, str, str, Id]]: ...

    def temporary(self, tx: Tx, lfns: Collection[str]) -> set[Copy]: ...

    def note_versions(self, tx: Tx, names: Mapping[str, str]) -> dict[Id, dict[str, str]]: ...

    def latest_unreleased(self, tx: Tx, tids: Collection[Id]) -> dict[Id, datetime]: ...


STEP_SECONDS = 60.0


@dataclass(frozen=True)
class Runtime:
    folder: Path
    installation_file: Path
    installation: Installation
    resolve: Resolver
    db: Database
    storages: Storages
    backend: Backend
    catalogue: Catalogue
    holds: Holds
    definitions: Folder
    author: str = transformations.SYSTEM  # the run or the person, for receipts
    outdated: Callable[[], bool] = bool  # whether the installation file has been edited since it was read
    progress: Callable[[str, int], None] = lambda what, count: None  # is told of each batch of a long job
    fresh_feeds: dict[Id, Timer] = field(default_factory=dict)  # of feeders that were just read from end to end

    @cached_property
    def identities(self) -> Identities:
        return Identities(self.db, self.storages, self.catalogue)

    def open_storage(self, se: str, seconds: float | None = None) -> Storage:
        """Return the client of `se`. Raises StorageError if it is banned, down, or not the place that it was."""
        if reason := why_closed(se, None, self.installation.storage, self.db.read(elements.bans)):
            raise StorageError(se, reason, outage=True)
        self.identities.confirm(se, seconds)
        return self.storages[se]

    def transformation(self, name: str) -> Transformation:
        if found := self.db.read(transformations.find, name):
            return found
        if name in self.definitions.files:
            raise NotFoundError(f"{name} has not run yet")
        known = [other.name for other in self.db.read(transformations.every)]
        raise UnknownTransformationError(unknown("transformation", name, known))

    def require_se(self, se: str) -> None:
        if se not in self.installation.storage:
            raise NotFoundError(unknown("storage element", se, self.installation.storage))

    def require_se_ever(self, se: str) -> None:
        """Raise unless `se` is declared, or has left the installation while something still refers to it."""
        if se not in self.installation.storage:
            read, catalogue = self.db.read, self.catalogue
            bound_for = (name for census in read(counters.censuses).values() for name in census.bound_for)
            in_parcels = read(counters.traffic).by_se(list(ParcelStatus))
            if se not in {*read(elements.every), *read(elements.bans), *catalogue.elements(), *in_parcels, *bound_for}:
                self.require_se(se)

    def definition(self, name: str) -> Definition:
        """Return what its YAML file says now."""
        return self.definitions.load(name)

    def stored_definition(self, transformation: Transformation) -> Definition:
        try:
            return self.definition_by_hash(transformation.definition)
        except ConfigError as error:
            raise ConfigError(f"the stored definition of {transformation.name} no longer fits: {error}") from None

    def definition_by_hash(self, digest: str) -> Definition:
        if digest not in self._stored_definitions:
            body = self.db.read(transformations.definition, digest)
            try:
                definition = Definition.model_validate(body, context=self.installation.stored_scope)
            except ValidationError as error:
                raise ConfigError(error.errors()[0]["msg"]) from None
            self._stored_definitions[digest] = definition
        return self._stored_definitions[digest]

    @cached_property
    def _stored_definitions(self) -> dict[str, Definition]:
        return {}

    def usable_definition(self, transformation: Transformation) -> Definition:
        """Return what its YAML file says now or, if that is broken or gone, what it last ran with."""
        try:
            return self.definition(transformation.name)
        except ConfigError:
            if not transformation.definition:
                raise
            return self.stored_definition(transformation)

    def stored_policy(self, definition: str) -> FailurePolicy:
        """Read only the failure policy of a stored definition, so that parcels settle even if the rest is invalid."""
        arguments = self.db.read(transformations.definition, definition)["on_failure"]
        return TypeAdapter[FailurePolicy](AnyPolicy).validate_python(arguments, context=self.installation.stored_scope)
