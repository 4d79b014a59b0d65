"""What the steps work with."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from parcelflow.config.definition import AnyPolicy, Definition
from parcelflow.config.folder import Folder
from parcelflow.config.installation import Installation
from parcelflow.engine.identity import Identities
from parcelflow.model import clock
from parcelflow.model.action import FailurePolicy
from parcelflow.model.backend import Backend
from parcelflow.model.elements import why_closed
from parcelflow.model.errors import ConfigError, StorageError, UsageError
from parcelflow.model.feeder import Feeder
from parcelflow.model.records import Transformation
from parcelflow.model.settings import unknown
from parcelflow.model.states import MOVES, WORKING, FeederStatus, ParcelStatus, Status
from parcelflow.receipts import versions
from parcelflow.storage.base import Storage
from parcelflow.storage.storages import Storages
from parcelflow.store import actions, bans, counters, damage, elements, rounds, state, transformations
from parcelflow.store.database import Database
from parcelflow.store.tx import Tx

log = logging.getLogger(__name__)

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
    definitions: Folder | None = None
    outdated: Callable[[], bool] = bool  # whether the installation file has been edited since it was read

    @cached_property
    def identities(self) -> Identities:
        return Identities(self.db, self.storages, self.backend.catalogue)

    def open_storage(self, se: str, seconds: float | None = None) -> Storage:
        """For a command that is about to look at it. Raises StorageError if it is banned, down, or not itself."""
        if reason := why_closed(se, None, self.installation.storage, self.db.read(bans.current)):
            raise StorageError(se, reason.cause, reason.detail, reason.remedy, outage=True)
        self.identities.confirm(se, seconds)
        return self.storages[se]

    def transformation(self, name: str) -> Transformation:
        if found := self.db.read(transformations.find, name):
            return found
        known = [other.name for other in self.db.read(transformations.every)]
        raise UsageError(unknown("transformation", name, known))

    def require_se(self, se: str) -> None:
        if se not in self.installation.storage:
            raise UsageError(unknown("storage element", se, self.installation.storage))

    def require_se_ever(self, se: str) -> None:
        """One that has left the installation will do too, as long as anything still refers to it."""
        if se not in self.installation.storage:
            read, catalogue = self.db.read, self.backend.catalogue
            bound_for = (name for census in read(counters.censuses).values() for name in census.bound_for)
            in_parcels = read(counters.traffic).by_se(list(ParcelStatus))
            if se not in {*read(elements.every), *read(bans.current), *catalogue.elements(), *in_parcels, *bound_for}:
                self.require_se(se)

    def register(self, name: str, definition: Definition) -> Transformation:
        """The transformation, made known if it is new, with `definition` as its current one."""
        known = self.db.read(transformations.find, name)
        if known and known.definition == definition.hash:
            return known
        refeed = known is not None and not self.has_feeder(known, definition.feeder)
        self.db.write(_register, name, definition, refeed)
        if known and refeed and known.feeder is FeederStatus.DRAINED:
            log.warning("the edit to the feeder of %s has no effect: it was drained, which is for good", name)
        return self.transformation(name)

    def has_feeder(self, transformation: Transformation, feeder: Feeder) -> bool:
        """The stored one is read back first, so that a new key's default does not pass for an edit."""
        try:
            return self.stored_definition(transformation).feeder.model_dump() == feeder.model_dump()
        except ConfigError:
            return False

    def stored_definition(self, transformation: Transformation) -> Definition:
        body = self.db.read(transformations.definition, transformation.definition)
        try:
            return Definition.model_validate(body, context=self.installation.stored_scope)
        except ValidationError as error:
            problem = error.errors()[0]["msg"]
            raise ConfigError(f"the stored definition of {transformation.name} no longer fits: {problem}") from None

    def stored_policy(self, definition: str) -> FailurePolicy:
        """Only the policy is read back, so that parcels settle whatever became of the rest."""
        arguments = self.db.read(transformations.definition, definition)["on_failure"]
        return TypeAdapter[FailurePolicy](AnyPolicy).validate_python(arguments, context=self.installation.stored_scope)


def _register(tx: Tx, name: str, definition: Definition, refeed: bool) -> None:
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
        what = ", ".join(changed) or "a plugin's version"
        transformations.log(tx, known.id, f"definition is now {definition.hash[:12]}: {what} changed")
        damage.queue_unmet(tx, known.id)
        if refeed:
            _feed_again(tx, known)


def with_new_feeder(transformation: Transformation) -> Transformation:
    """As it is once its feeder has been edited: the feeder starts again, even if it had finished."""
    reopens = transformation.status not in WORKING and MOVES.allows(transformation.status, Status.ACTIVE)
    if transformation.feeder is FeederStatus.DRAINED or not (reopens or transformation.may_work):
        return transformation
    status = Status.ACTIVE if reopens else transformation.status
    return replace(transformation, status=status, feeder=FeederStatus.ON, bookmark=None)


def _feed_again(tx: Tx, old: Transformation) -> None:
    new = with_new_feeder(old)
    transformations.update(tx, old.id, Bookmark=new.bookmark, FeederStatus=new.feeder.value)
    state.remember(tx, old.id, {state.RECHECK: {"retry": clock.new_id().hex(), "bookmark": None}})
    rounds.restart_feeders(tx, old.id)
    if new.status is not old.status:
        actions.clear(tx, old.id, Status.FINALIZING)
        transformations.move(tx, old, new.status)
