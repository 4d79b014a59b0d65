"""Copying one file: from server to server where that can be done, and otherwise with one read for every target."""

from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

from parcelflow.database.connection import Database
from parcelflow.model.errors import StorageError
from parcelflow.model.files import ReplicaState, Stat
from parcelflow.model.reason_codes import Why
from parcelflow.protocols.base import Storage
from parcelflow.protocols.drafts import Draft
from parcelflow.protocols.primitives import BLOCK
from parcelflow.transfer import tape, third_party
from parcelflow.transfer.access import CheckedStorages
from parcelflow.transfer.aside import set_aside
from parcelflow.transfer.attempt import Attempt, refusal
from parcelflow.transfer.lease import Lease
from parcelflow.transfer.links import Links
from parcelflow.transfer.source import SourceFile, accept
from parcelflow.transfer.third_party import ThirdParty


def sources(attempt: Attempt, storages: CheckedStorages) -> list[str]:
    """Return the sources, best first: the one named, then trusted ones, then those on disk, then at a target's site."""
    operation, replicas, elements = attempt.operation, attempt.file.replicas, storages.elements
    sites = {elements[target].site for target in operation.targets} - {None}
    usable = [
        se
        for se, replica in replicas.items()
        if storages.allows(se, "read") and replica.state is not ReplicaState.REMOVING
        if replica.state is ReplicaState.GOOD or se not in operation.targets
    ]
    return sorted(
        usable,
        key=lambda se: (
            se != operation.source,
            replicas[se].state is not ReplicaState.GOOD,
            elements[se].tape,
            elements[se].site not in sites,
            se,
        ),
    )


@dataclass
class Copier:
    db: Database
    storages: CheckedStorages
    lease: Lease
    links: Links
    third_party: ThirdParty = field(default_factory=ThirdParty)

    def copy(self, attempt: Attempt) -> None:
        """Copy the file to its targets.

        One that fails stops no other, and a bad source is flagged and the next one tried.
        """
        attempt.require_as_packed(attempt.operation.targets[0])
        empty, occupied = self._targets(attempt)
        corrupt = [se for se in occupied if needs_replacing(attempt, self.storages[se])]

        def send(source: Storage) -> None:
            failures = self._between_servers(attempt, source, [*empty, *corrupt], corrupt)
            rest = [se for se in (*empty, *corrupt) if se not in attempt.landed]
            if rest or not attempt.landed:  # with no target at all, the source is read to learn its checksum
                self._stream(attempt, source, rest, corrupt)
            for se in (se for se in failures if se in attempt.landed):  # so the fault was third-party copy's alone
                self.third_party.note(source.name, se, failed=True)
                attempt.request.notice = Why.STREAMED_INSTEAD(
                    source=source.name, target=se, error=failures[se].reason.cause
                )

        must_read = empty or corrupt or (occupied and attempt.file.checksum is None)
        if not must_read or self._from_any(attempt, send):
            self._adopt_all(attempt, [se for se in occupied if se not in corrupt])

    def adopt_landed(self, attempt: Attempt) -> None:
        """Take on the whole copies that a dead worker made and did not register. Nothing is written."""
        if occupied := self._targets(attempt)[1]:
            is_known = attempt.file.checksum is not None
            if is_known or self._from_any(attempt, lambda source: self._stream(attempt, source, (), ())):
                self._adopt_all(attempt, occupied)

    def draft(self, attempt: Attempt, source: str, target: Storage, *, by_server: bool = False) -> Draft:
        id_ = third_party.draft_id(attempt.request.draft_id) if by_server else attempt.request.draft_id
        draft = target.draft(attempt.file.lfn, id_, attempt.file.size, self.storages.folders(target))
        if target.is_remote:
            draft.pace_of_reading_back = lambda size: self.links.traffic(target.name, [source]).pace(size)
        return draft

    def make_room(self, attempt: Attempt, target: Storage) -> None:
        if not (attempt.operation.derivation or self.storages.allows(target.name, "remove")):
            raise refusal(target.name, Why.CLOSED, access="remove")
        set_aside(attempt, target, self.db, self.lease)
        attempt.see(target.name, None)

    def _targets(self, attempt: Attempt) -> tuple[list[str], list[str]]:
        """Split the targets that lack a good copy into those with nothing under the name, and those with something."""
        file, empty, occupied = attempt.file, list[str](), list[str]()
        for se in (se for se in attempt.operation.targets if se not in file.good):
            with attempt.catching():
                target = self.storages[se]
                # A small file is cheap to write in vain, so a new directory is reason enough to skip the look.
                is_plain = file.size <= BLOCK and se not in file.replicas
                is_free = is_plain and self.storages.folders(target).is_in_new_folder(file.lfn)
                (empty if is_free or not target.look(file.lfn) else occupied).append(se)
        return empty, occupied

    def _from_any(self, attempt: Attempt, read: Callable[[Storage], None]) -> bool:
        """Call `read` on each source until one works, and say whether any did.

        If the only good copies that are left turn out to be offline, the attempt is put off for their recall.
        """
        errors, offline = [], False
        for source in sources(attempt, self.storages):
            try:
                if tape.is_online(attempt, self.storages[source]):
                    read(self.storages[source])
                    return True
                offline = offline or source in attempt.file.good
            except StorageError as error:
                errors.append(error)
                if source == attempt.operation.source and not error.permanent:
                    errors = [error]  # the route was chosen for a reason, so it is worth waiting for
                    break
        attempt.put_off = offline and not any(error.se in attempt.file.good for error in errors)
        if not attempt.put_off:
            attempt.errors += errors or [refusal(attempt.operation.targets[0], Why.NO_SOURCE)]
        return False

    def _between_servers(
        self, attempt: Attempt, source: Storage, ses: Collection[str], corrupt: Collection[str]
    ) -> dict[str, StorageError]:
        """Make the copies that the servers can make themselves, and return the errors of those that failed."""
        failures = {}
        for se in ses if source.element.third_party else ():
            if se in attempt.landed or not self.third_party.is_possible(attempt, source, target := self.storages[se]):
                continue
            original, draft = attempt.look(source), self.draft(attempt, source.name, target, by_server=True)
            try:
                checksum = third_party.fill(draft, attempt, source, original, self.links.traffic(source.name, [se]))
                accept(attempt, source, original, checksum)
                self._publish(attempt, target, draft, original, checksum, replaces=se in corrupt)
                self.third_party.note(source.name, se, failed=False)
            except StorageError as error:
                failures[se] = error
            finally:
                if se not in attempt.landed:
                    draft.discard()
        return failures

    def _stream(self, attempt: Attempt, source: Storage, ses: Collection[str], corrupt: Collection[str]) -> None:
        """Stream the file to `ses`. The source's faults are raised, and the targets' go to `attempt.errors`."""
        original = SourceFile(attempt, source, self.links.traffic(source.name, ses).pace)
        targets = {se: self.storages[se] for se in ses}
        drafts = {se: self.draft(attempt, source.name, target) for se, target in targets.items()}
        errors: dict[str, StorageError] = {}

        def for_each_target(act: Callable[[str], None]) -> None:
            for se in (se for se in drafts if se not in errors):
                try:
                    act(se)
                except StorageError as error:
                    errors[se] = error

        def write(block: bytes, se: str) -> None:
            drafts[se].write(block)

        def publish(se: str) -> None:
            self._publish(attempt, targets[se], drafts[se], original.stat, original.checksum, replaces=se in corrupt)

        try:
            with closing(original.blocks()) as blocks:
                for block in blocks:
                    for_each_target(partial(write, block))
                    if drafts and len(errors) == len(drafts):
                        break
            for_each_target(publish)
            attempt.errors += errors.values()
        finally:
            for se in (se for se in drafts if se not in attempt.landed):
                drafts[se].discard()

    def _publish(
        self, attempt: Attempt, target: Storage, draft: Draft, original: Stat, checksum: int | None, *, replaces: bool
    ) -> None:
        draft.modified = original.modified
        if replaces and target.name not in attempt.set_aside_at:
            self.make_room(attempt, target)  # only now is it certain that there are good bytes to put there
        attempt.see(target.name, draft.publish(checksum), checksum, tape.place_of_new_copy(target))
        attempt.landed.append(target.name)
        attempt.bytes_written += original.size

    def _adopt_all(self, attempt: Attempt, ses: Collection[str]) -> None:
        for se in ses:
            with attempt.catching():
                adopt(attempt, self.storages[se])


def needs_replacing(attempt: Attempt, target: Storage) -> bool:
    """Say whether the file at `target` is a copy of ours that is known to be corrupt, or a lost one's name."""

    def is_corrupt() -> bool:
        replica = attempt.file.replicas.get(target.name)
        return replica is not None and replica.state is ReplicaState.CORRUPT

    if tape.is_lost(attempt, target):
        return target.look(attempt.file.lfn) is not None
    if is_corrupt():
        stat, checksum = target.look(attempt.file.lfn), None
        if stat and stat.size == attempt.file.size and attempt.file.checksum is not None:
            checksum, stat = target.checksum_without_recall(attempt.file.lfn, is_trusted=False)
        attempt.see(target.name, stat, checksum)
    return is_corrupt()


def adopt(attempt: Attempt, target: Storage) -> None:
    file, se = attempt.file, target.name
    checksum, stat = target.checksum_without_recall(file.lfn, is_trusted=False)
    if checksum is None and stat.size == file.size:
        raise refusal(se, Why.UNPROVEN_ON_TAPE)
    if (stat.size, checksum) != (file.size, file.checksum):
        if se in file.replicas:
            attempt.see(se, stat, checksum)
        raise refusal(se, Why.NAME_TAKEN)
    attempt.see(se, stat, checksum, target.tape.place(file.lfn) if target.tape else None)
    attempt.landed.append(se)
