"""What the steps work with."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from parcelflow.config.definition import AnyPolicy, Definition
from parcelflow.config.folder import Folder
from parcelflow.config.installation import Installation
from parcelflow.contracts.action import FailurePolicy
from parcelflow.contracts.backend import Backend
from parcelflow.contracts.catalogue import Catalogue
from parcelflow.core.holds import Holds
from parcelflow.core.identity import Identities
from parcelflow.database import bans, counters, elements, transformations
from parcelflow.database.connection import Database
from parcelflow.model.elements import why_closed
from parcelflow.model.errors import ConfigError, NotFoundError, StorageError, UnknownTransformationError
from parcelflow.model.records import Transformation
from parcelflow.model.settings import unknown
from parcelflow.model.statuses import ParcelStatus
from parcelflow.protocols.base import Storage
from parcelflow.protocols.storages import Storages

STEP_SECONDS = 60.0


@dataclass(frozen=True)
class Runtime:
    folder: Path
    installation: Installation
    db: Database
    storages: Storages
    backend: Backend
    catalogue: Catalogue
    holds: Holds
    definitions: Folder
    author: str = transformations.SYSTEM  # the run or the person, for receipts
    outdated: Callable[[], bool] = bool  # whether the installation file has been edited since it was read
    progress: Callable[[str, int], None] = lambda what, count: None  # is told of each batch of a long job

    @cached_property
    def identities(self) -> Identities:
        return Identities(self.db, self.storages, self.catalogue)

    def open_storage(self, se: str, seconds: float | None = None) -> Storage:
        """Return the client of `se`. Raises StorageError if it is banned, down, or not the place that it was."""
        if reason := why_closed(se, None, self.installation.storage, self.db.read(bans.current)):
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
            if se not in {*read(elements.every), *read(bans.current), *catalogue.elements(), *in_parcels, *bound_for}:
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
        body = self.db.read(transformations.definition, digest)
        try:
            return Definition.model_validate(body, context=self.installation.stored_scope)
        except ValidationError as error:
            raise ConfigError(error.errors()[0]["msg"]) from None

    def stored_policy(self, definition: str) -> FailurePolicy:
        """Read only the failure policy of a stored definition, so that parcels settle even if the rest is invalid."""
        arguments = self.db.read(transformations.definition, definition)["on_failure"]
        return TypeAdapter[FailurePolicy](AnyPolicy).validate_python(arguments, context=self.installation.stored_scope)
