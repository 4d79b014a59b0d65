"""Letting old versions go, `keep_versions` after a newer one has met its goals, unless too much has changed at once.

A version that is due gets a further input, so that its removal is a parcel like any other. All that let it be fed is
asked again when it is packed.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import takewhile

import xxhash

from parcelflow.config.definition import Definition
from parcelflow.contracts.feeder import Candidate
from parcelflow.contracts.packer import DataParcel, Delay, Proposal, Reject
from parcelflow.contracts.request import remove_file, request_of
from parcelflow.database import inputs, plugin_state, transformations, versions
from parcelflow.database.transformations import INSTALLATION
from parcelflow.database.tx import Tx
from parcelflow.model import clock, trust
from parcelflow.model.batching import batched
from parcelflow.model.clock import EPOCH, Timer
from parcelflow.model.descriptors import EXPIRED, RESERVED_KEYS, without
from parcelflow.model.errors import StorageError
from parcelflow.model.files import File, OldVersion, Sighting
from parcelflow.model.lfn import split_version
from parcelflow.model.needs import unmet
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason
from parcelflow.model.records import Delta, Input
from parcelflow.model.results import StepResult
from parcelflow.model.statuses import InputStatus, Status
from parcelflow.model.tape import awaits_migration
from parcelflow.replicas import policies
from parcelflow.replicas.inspection import Inspection
from parcelflow.runtime import Runtime
from parcelflow.runtime.context import RuntimeContext
from parcelflow.versions.taking import covered, working

_DAY = timedelta(days=1)
_FILES_IN_A_PARCEL = 100
_PROOF_LASTS = timedelta(hours=6)


def mass_change(runtime: Runtime, se: str) -> Reason | None:
    """Say why no version expires, if more than `heal_at_most` files have changed at `se` within a day.

    That is remembered until a person approves it, or raises the limit above it.
    """
    key, limit, now = plugin_state.MASS_CHANGE + se, runtime.installation.storage[se].heal_at_most, clock.now()
    state = runtime.db.read(plugin_state.recall, INSTALLATION, [key]).get(key) or {"approved": EPOCH.isoformat()}
    count = runtime.db.read(versions.count_changed, se, max(now - _DAY, datetime.fromisoformat(state["approved"])))
    if count > max(limit, state.get("count", 0)):
        state |= {"count": count}
        runtime.db.write(plugin_state.remember, INSTALLATION, {key: state})
    if state.get("count", 0) <= limit:
        return None
    digest = xxhash.xxh3_64_hexdigest(f"{se} {state['approved']} {state['count']}".encode())
    return Why.MASS_CHANGE(se=se, limit=limit, digest=f"changes-{digest}")


def approve_mass_change(runtime: Runtime, se: str, digest: str) -> bool:
    """Let versions expire again, if `digest` is that of the changes so far."""
    if is_right := bool((reason := mass_change(runtime, se)) and reason.fields["digest"] == digest):
        state = {"approved": clock.now().isoformat()}
        runtime.db.write(plugin_state.remember, INSTALLATION, {plugin_state.MASS_CHANGE + se: state})
    return is_right


@dataclass
class Expiry:
    runtime: Runtime
    context: RuntimeContext
    definition: Definition

    def note_superseded(self, timer: Timer) -> None:
        """Note the old versions whose newest versions have met their goals."""
        for page in self._pages(None, timer):
            met = self._met({split_version(version.name)[0] for version in page})
            moments = {one.name: met[lfn] for one in page if (lfn := split_version(one.name)[0]) in met}
            if moments:
                self.runtime.db.write(versions.note_superseded, moments)

    def feed(self, keep: timedelta, timer: Timer) -> StepResult:
        result = StepResult()
        for page in self._pages(self.context.now - keep, timer):
            met = self._met_among(due := self._due(page))
            due = {name for name in due if split_version(name)[0] in met}
            due -= self.context.under_way(due)
            met = self._met(self._prove({split_version(name)[0] for name in due}, timer))
            due = {name for name in due if split_version(name)[0] in met}
            result += self.runtime.db.write(self._feed, due) if due else StepResult()
        return result

    def pack(self, some: Sequence[Input], files: Mapping[str, File]) -> Iterator[Proposal]:
        """Remove the versions that are still due. The others are kept, and are fed again when they are."""
        context, by_name = self.context, {input_.lfn: input_ for input_ in some}
        old = context.catalogue.old_versions({split_version(name)[0] for name in by_name})
        due = self._due([version for alike in old.values() for version in alike if version.name in by_name])
        met, holds, alike = self._met_among(due), context.holds(due), defaultdict[tuple[str, ...], list[File]](list)
        if kept := [input_ for input_ in some if input_.lfn not in due or by_name[input_.lfn] is not input_]:
            yield from map(DataParcel, batched(kept, _FILES_IN_A_PARCEL))
        for file in (files[name] for name in sorted(due)):
            held = (Why.HELD(se=se, request=holds[file.lfn, se]) for se in file.replicas if (file.lfn, se) in holds)
            closed = filter(None, (context.closed(se, "remove") for se in file.replicas))
            if file.conflicting:
                yield Reject([by_name[file.lfn]], Why.CONFLICT().at(*file.conflicting))
            elif split_version(file.lfn)[0] not in met:
                yield Delay([by_name[file.lfn]], Why.NEWEST_UNSAFE())
            elif reason := next(held, None) or next(closed, None):
                yield Delay([by_name[file.lfn]], reason)
            elif abs(context.now - by_name[file.lfn].fed) > _PROOF_LASTS:  # it is fed again, with a new proof
                yield DataParcel([by_name[file.lfn]])
            else:
                alike[tuple(sorted(file.replicas))].append(file)
        for ses, going in alike.items():
            for batch in batched(going, _FILES_IN_A_PARCEL):
                freed = Delta(files_freed=len(batch), bytes_freed=sum(file.size for file in batch))
                own = [by_name[file.lfn] for file in batch]
                yield DataParcel(own, request_of(remove_file(batch, ses)), dict.fromkeys(ses, freed))

    def _prove(self, lfns: Collection[str], timer: Timer) -> list[str]:
        """Look at the copies of the newest versions, and read those that a removal would. Return the files that were.

        An element with a queue may be out of reach here, so its copies are taken as the catalogue has them.
        """
        context, proven, sightings = self.context, list[str](), list[Sighting]()
        for file in takewhile(lambda _: not timer.expired, context.catalogue.files(lfns).values()):
            inspection = Inspection(file)
            with suppress(StorageError):
                for se in (se for se in file.good if context.elements[se].url and not context.elements[se].queue):
                    storage, element = context.storage(se), context.elements[se]
                    is_readable = inspection.look(storage) and (element.asks_tape or not element.tape)
                    copy = inspection.file.replicas[se]
                    if is_readable and not (
                        copy.verified and copy.checked and context.now - copy.checked < element.trust_for
                    ):
                        inspection.read(storage)
                proven += [file.lfn] * (inspection.file.good == file.good)
            sightings += inspection.sightings
        for se in {sighting.se for sighting in sightings}:
            with suppress(StorageError):  # a disk that has gone meanwhile has lost nothing
                self.runtime.identities.confirm(se)
                context.catalogue.record([sighting for sighting in sightings if sighting.se == se])
        return proven

    def _pages(self, before: datetime | None, timer: Timer) -> Iterator[list[OldVersion]]:
        tid, after = self.context.transformation.id, ""
        while not timer.expired and (page := self.runtime.db.read(versions.superseded_before, tid, before, after)):
            yield page
            after = page[-1].name

    def _due(self, some: Sequence[OldVersion]) -> set[str]:
        """Return the versions that no transformation which takes versions of their files wants to keep."""
        superseded = {version.name: version.superseded for version in some if version.superseded}
        due = {*superseded} if self.definition.feeder.versioning else set()
        for one, its in working(self.runtime):
            if due and (versioning := its.feeder.versioning):
                is_own, keep = one.id == self.context.transformation.id, versioning.keep
                is_held = keep is None or mass_change(self.runtime, versioning.se)
                theirs = [*due] if is_own else covered(self.runtime, one.id, its, due)
                due -= {
                    name for name in theirs if is_held or self.context.now < superseded[name] + (keep or timedelta())
                }
        return due

    def _met_among(self, names: Collection[str]) -> dict[str, datetime]:
        return self._met({split_version(name)[0] for name in names})

    def _met(self, lfns: Collection[str]) -> dict[str, datetime]:
        """Return those of the files that meet the goals of this transformation and of every policy, and since when."""
        context, packer, elements = self.context, self.definition.packer, self.context.elements
        files, latest = (
            context.catalogue.files(lfns),
            self.runtime.db.read(inputs.latest, context.transformation.id, lfns),
        )
        judged = [i for i in latest if i.status is InputStatus.PROCESSED or packer.keeps_versions]
        short = {lfn for lfn, _ in packer.unmet_goals(context, judged)}
        needs, met = policies.needs_of_others(self.runtime, context.transformation.id, lfns), {}
        for file in (files[i.lfn] for i in judged if i.lfn in files and i.lfn not in short):
            is_safe = file.good and not any(awaits_migration(file, se, elements) for se in file.good)
            if is_safe and not unmet(needs.get(file.lfn, ()), trust.standing(file), elements):
                met[file.lfn] = max(file.replicas[se].registered or context.now for se in file.good)
        return met

    def _feed(self, tx: Tx, names: Collection[str]) -> StepResult:
        tid, mark = self.context.transformation.id, {EXPIRED: self.context.now.isoformat()}
        if transformations.lock(tx, tid).status is not Status.ACTIVE:
            return StepResult()
        fed = [
            input_
            for input_ in inputs.latest(tx, tid, names)
            if EXPIRED not in input_.descriptor or input_.status is InputStatus.PROCESSED
        ]
        candidates = [Candidate(i.lfn, i.size, i.appeared, without(i.descriptor, RESERVED_KEYS) | mark) for i in fed]
        return StepResult(versions_expired=len(inputs.add(tx, tid, candidates)))
