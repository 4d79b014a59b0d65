"""What the steps work with."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from parcelflow.config.definition import AnyPolicy, Definition
from parcelflow.config.installation import Installation
from parcelflow.model.action import FailurePolicy
from parcelflow.model.backend import Backend
from parcelflow.model.errors import ConfigError, UsageError
from parcelflow.model.records import Transformation
from parcelflow.model.settings import unknown
from parcelflow.receipts import versions
from parcelflow.storage.storages import Storages
from parcelflow.store import transformations
from parcelflow.store.database import Database
from parcelflow.store.tx import Tx

STEP_SECONDS = 60.0

Report = Counter[str]
"""What a step did, as counts under names that a person can read."""


@dataclass(frozen=True)
class Runtime:
    folder: Path
    installation: Installation
    db: Database
    storages: Storages
    backend: Backend
    author: str = transformations.SYSTEM  # the run or the person, for receipts

    def transformation(self, name: str) -> Transformation:
        if found := self.db.read(transformations.find, name):
            return found
        known = [other.name for other in self.db.read(transformations.every)]
        raise UsageError(unknown("transformation", name, known))

    def require_se(self, se: str) -> None:
        if se not in self.installation.storage:
            raise UsageError(unknown("storage element", se, self.installation.storage))

    def register(self, name: str, definition: Definition) -> Transformation:
        """The transformation, made known if it is new, with `definition` as its current one."""
        known = self.db.read(transformations.find, name)
        if known and known.definition == definition.hash:
            return known
        self.db.write(_register, name, definition)
        return self.transformation(name)

    def stored_definition(self, transformation: Transformation) -> Definition:
        body = self.db.read(transformations.definition, transformation.definition)
        try:
            return Definition.model_validate(body, context=self.installation.scope(None))
        except ValidationError as error:
            problem = error.errors()[0]["msg"]
            raise ConfigError(f"the stored definition of {transformation.name} no longer fits: {problem}") from None

    def stored_policy(self, definition: str) -> FailurePolicy:
        """Only the policy is read back, so that parcels settle whatever became of the rest."""
        arguments = self.db.read(transformations.definition, definition)["on_failure"]
        return TypeAdapter[FailurePolicy](AnyPolicy).validate_python(arguments, context=self.installation.scope(None))


def _register(tx: Tx, name: str, definition: Definition) -> None:
    transformations.save_definition(tx, definition.hash, definition.body)
    known = transformations.find(tx, name)
    if not known:
        new = transformations.unborn(name, definition.hash, definition.depends_on)
        transformations.create(tx, new)
        versions.adopt(tx, new.id, name, definition)
        transformations.log(tx, new.id, f"created with definition {definition.hash[:12]}")
    elif (known := transformations.lock(tx, known.id)).definition != definition.hash:
        before = transformations.definition(tx, known.definition)
        changed = sorted(key for key in {*before, *definition.body} if before.get(key) != definition.body.get(key))
        transformations.update(
            tx, known.id, DefinitionHash=definition.hash, DependsOn=definition.depends_on, Stirred=True
        )
        versions.adopt(tx, known.id, name, definition)
        if "feeder" in changed:  # the old bookmark may mean nothing to it
            transformations.update(tx, known.id, Bookmark=None)
        what = ", ".join(changed) or "a plugin's version"
        transformations.log(tx, known.id, f"definition is now {definition.hash[:12]}: {what} changed")
