"""Copying one file: from server to server where that can be done, and otherwise with one read for every target."""

from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial

from parcelflow.database.connection import Database
from parcelflow.model import clock, trust
from parcelflow.model.checksums import NO_CHECKSUMS, Checksums
from parcelflow.model.errors import StorageError
from parcelflow.model.files import Place, Replica, ReplicaState, Sighting, Stat
from parcelflow.model.lfn import is_version
from parcelflow.model.reason_codes import Why
from parcelflow.protocols.base import Storage
from parcelflow.protocols.drafts import Draft, fill
from parcelflow.protocols.primitives import BLOCK
from parcelflow.protocols.reading import Pace, unpaced
from parcelflow.replicas.inspection import Inspection
from parcelflow.replicas.permissions import Inheritance
from parcelflow.transfer import old_versions, third_party
from parcelflow.transfer.access import CheckedStorages
from parcelflow.transfer.attempt import Attempt, refusal
from parcelflow.transfer.cleanup import abandon, set_aside
from parcelflow.transfer.lease import Lease
from parcelflow.transfer.links import Links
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

    def __post_init__(self) -> None:
        nearby = (se for se, element in self.storages.elements.items() if not element.queue)
        directories = [se for se in nearby if self.storages.is_directory(se)]
        self.inheritance = Inheritance(self.db, directories, self.storages.__getitem__)

    def copy(self, attempt: Attempt) -> None:
        """Copy the file to its targets.

        One that fails stops no other, and a bad source is flagged and the next one tried.
        """
        attempt.require_as_packed(attempt.operation.targets[0])
        with ExitStack() as relocations:
            for se in [se for se in attempt.operation.targets if se not in attempt.file.good]:
                with attempt.catching():
                    relocations.enter_context(self._located(attempt, se))
            empty, occupied = self._targets(attempt)
            corrupt = [se for se in occupied if needs_replacing(attempt, self.storages[se])]
            stuck = [se for se in corrupt if not _can_be_set_aside(attempt, self.storages[se])]
            for se in stuck:
                relocations.enter_context(_relocated(attempt, se, self._abandon(attempt, self.storages[se])))
            if stuck:
                empty, occupied = self._targets(attempt)
            self._copy_to(attempt, empty, occupied, [se for se in corrupt if se not in stuck])

    def _located(self, attempt: Attempt, se: str) -> AbstractContextManager[None]:
        """Give the copy for `se` its location. That of a bad member is given up, since this copy is not bundled."""
        file, replica = attempt.file, attempt.file.replicas.get(se)
        location = replica.location if replica and not replica.member else None
        if file.first_created:
            location = old_versions.location_for(attempt, self.storages[se], self.db, self.lease)
        return nullcontext() if location == (replica and replica.location) else _relocated(attempt, se, location)

    def _abandon(self, attempt: Attempt, target: Storage) -> str:
        """Leave a bad copy where it is for now, and return the name for the one that takes its place."""
        if not (bad := target.look(attempt.file.name_at(target.name))):
            raise target.error(Why.CHANGING)
        self.db.write(abandon, target.name, attempt.file, bad)
        return target.relocated_name(attempt.file.lfn, bad)

    def _copy_to(self, attempt: Attempt, empty: list[str], occupied: list[str], corrupt: list[str]) -> None:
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

        must_read = empty or corrupt or (occupied and not attempt.file.sha256)
        if not must_read or self.from_any(attempt, send):
            self._adopt_all(attempt, [se for se in occupied if se not in corrupt])

    def adopt_landed(self, attempt: Attempt) -> None:
        """Take on the whole copies that a dead worker made and did not register. Nothing is written."""
        if not attempt.file.first_created and (occupied := self._targets(attempt)[1]):
            is_known = attempt.file.sha256 is not None
            if is_known or self.from_any(attempt, lambda source: self._stream(attempt, source, (), ())):
                self._adopt_all(attempt, occupied)

    def draft(self, attempt: Attempt, source: str, target: Storage, *, by_server: bool = False) -> Draft:
        id_ = third_party.draft_id(attempt.request.draft_id) if by_server else attempt.request.draft_id
        if attempt.operation.own_name and is_version(attempt.file.lfn):
            id_ = clock.new_id()  # another version may be on its way to the same name
        draft = target.draft(attempt.file.name_at(target.name), id_, attempt.file.size, self.storages.folders(target))
        draft.sha256 = attempt.file.sha256
        if target.is_remote:
            draft.pace_of_reading_back = lambda block: self.links.traffic(target.name, [source]).pace(block)
        return draft

    def make_room(self, attempt: Attempt, target: Storage) -> None:
        if not (attempt.operation.derivation or self.storages.allows(target.name, "remove")):
            raise refusal(target.name, Why.CLOSED, access="remove")
        stat = target.look(attempt.file.name_at(target.name))  # somebody may have written to it during the copy
        target.expect_reads([attempt.file.name_at(target.name)])  # so that the tape system is asked afresh
        if stat and not (
            _is_lost_on_tape(attempt, target) or trust.may_be_replaced(attempt.file.replicas[target.name], stat)
        ):
            raise target.error(Why.CHANGING)
        if stat:
            set_aside(attempt, target, stat, self.db, self.lease)
        attempt.see(target.name, None)

    def _targets(self, attempt: Attempt) -> tuple[list[str], list[str]]:
        """Split the targets that lack a good copy into those with nothing under the name, and those with something."""
        file, empty, occupied = attempt.file, list[str](), list[str]()
        failed = {error.se for error in attempt.errors}
        for se in (se for se in attempt.operation.targets if se not in file.good and se not in failed):
            with attempt.catching():
                target = self.storages[se]
                # A small file is cheap to write in vain, so a new directory is reason enough to skip the look.
                is_plain = file.size <= BLOCK and se not in file.replicas and not file.first_created
                is_free = is_plain and self.storages.folders(target).is_in_new_folder(file.lfn)
                (empty if is_free or not target.look(file.name_at(se)) else occupied).append(se)
        return empty, occupied

    def from_any(self, attempt: Attempt, read: Callable[[Storage], None]) -> bool:
        """Call `read` on each source until one works, and say whether any did.

        If the only good copies that are left turn out to be offline, the attempt is put off for their recall.
        """
        errors, offline = [], False
        for source in sources(attempt, self.storages):
            try:
                if attempt.is_online(self.storages[source]):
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
            original, draft = attempt.require_intact(source), self.draft(attempt, source.name, target, by_server=True)
            try:
                checksum = third_party.fill(draft, attempt, source, original, self.links.traffic(source.name, [se]))
                attempt.see(source.name, original, Checksums(checksum))
                attempt.require_verified(source.name)
                self.publish(attempt, target, draft, replaces=se in corrupt)
                self.third_party.note(source.name, se, failed=False)
            except StorageError as error:
                failures[se] = error
            finally:
                if se not in attempt.landed:
                    draft.discard()
        return failures

    def _stream(self, attempt: Attempt, source: Storage, ses: Collection[str], corrupt: Collection[str]) -> None:
        """Stream the file to `ses`. The source's faults are raised, and the targets' go to `attempt.errors`."""
        stat, blocks = open_source(attempt, source, self.links.traffic(source.name, ses).pace)
        targets = {se: self.storages[se] for se in ses}
        drafts = {se: self.draft(attempt, source.name, target) for se, target in targets.items()}
        self.inheritance.pass_on(drafts.values(), attempt.file, source, stat)
        errors = fill(drafts, blocks, lambda se: self.publish(attempt, targets[se], drafts[se], replaces=se in corrupt))
        attempt.errors += errors.values()

    def publish(self, attempt: Attempt, target: Storage, draft: Draft, *, replaces: bool = False) -> None:
        """Give its name to a draft that has had all the bytes of the attempt's file."""
        if replaces and target.name not in attempt.set_aside_at:
            self.make_room(attempt, target)  # only now is it certain that there are good bytes to put there
        draft.sha256 = attempt.file.sha256
        stat = draft.publish(attempt.file.checksum)
        attempt.see(target.name, stat, attempt.file.checksums, Place.DISK if target.tape else None)
        attempt.landed.append(target.name)
        attempt.bytes_written += attempt.file.size

    def _adopt_all(self, attempt: Attempt, ses: Collection[str]) -> None:
        for se in ses:
            with attempt.catching():
                self._require_own_bytes(attempt, self.storages[se])
                adopt(attempt, self.storages[se], is_proven=partial(self._is_proven_offline, attempt))

    def _is_proven_offline(self, attempt: Attempt, target: Storage, stat: Stat) -> bool:
        """Say whether an object that cannot be read is the file, by its ETag or by this request's own note on it."""
        file, earlier, stamps = attempt.file, attempt.request.old_draft_ids, []

        def read(source: Storage) -> None:
            stamps.append(target.stamp_of(open_source(attempt, source, unpaced)[1], file.size))

        if file.sha256 and target.written_sha256(file.name_at(target.name), earlier) == file.sha256:
            return True
        return target.stamp_is_digest and self.from_any(attempt, read) and stamps == [stat.stamp]

    def _require_own_bytes(self, attempt: Attempt, target: Storage) -> None:
        """Raise if the file at `target` is only another name for a copy that we have."""
        file, stat = attempt.file, target.look(attempt.file.name_at(target.name))
        for se in (se for se in file.good if se != target.name):
            other = None
            with suppress(StorageError):
                other = self.storages[se].look(file.name_at(se))
            if stat and other and self.storages.are_one_file(file, {target.name: stat, se: other}):
                raise refusal(target.name, Why.ONE_FILE, ses=[target.name, se])


@contextmanager
def _relocated(attempt: Attempt, se: str, location: str | None) -> Iterator[None]:
    """Send the copy for `se` to another name. The catalogue gives the bad one up only if the new one lands."""
    file, first = attempt.file, len(attempt.sightings)
    attempt.file = file.with_replica(se, Replica(ReplicaState.LOST, location=location))
    try:
        yield
    finally:
        if se in attempt.landed and se in file.replicas:
            attempt.sightings.insert(first, Sighting(file.lfn, se, None, location=file.replicas[se].location))


def _can_be_set_aside(attempt: Attempt, target: Storage) -> bool:
    """Setting an object aside copies it, and one that is only on tape cannot be copied."""
    return target.can_move(attempt.file.name_at(target.name)) if target.can_rename else attempt.is_online(target)


def open_source(attempt: Attempt, source: Storage, pace: Pace) -> tuple[Stat, Generator[bytes]]:
    """Return how the source looks, and its blocks. If those end without an error, they were the file's."""
    may_skip_look = source.is_remote and not source.keeps_modes and attempt.file.size <= BLOCK
    if may_skip_look and (opened := _read_without_a_look(attempt, source, pace)):
        return opened
    stat = attempt.require_intact(source)
    return stat, attempt.checked_blocks(source, stat, pace)


def _read_without_a_look(attempt: Attempt, source: Storage, pace: Pace) -> tuple[Stat, Generator[bytes]] | None:
    """Read a small file first. If its bytes or one look prove it to be the listed copy, that saves round trips."""
    file, se, hasher = attempt.file, source.name, attempt.hasher()
    listed, content = file.replicas[se], b""
    if se not in file.good or not (listed.modified and listed.stamp):
        return None
    try:
        with closing(source.read(file.name_at(se), file.size, pace)) as blocks:
            for block in blocks:
                if len(content := content + block) > file.size:
                    return None
    except StorageError as error:
        if error.outage:
            raise
        return None  # a look may explain it
    hasher.add(content)
    is_as_verified = listed.verified and hasher.checksums.sha256 == file.sha256
    is_proven = is_as_verified or source.stamp_of([content], file.size) == listed.stamp
    stat = Stat(file.size, listed.modified, listed.stamp) if is_proven else attempt.require_intact(source)
    if stat.stamp != listed.stamp or len(content) != file.size:
        return None
    attempt.see(se, stat, hasher.checksums)
    attempt.require_verified(se)
    return stat, (block for block in [content])


def needs_replacing(attempt: Attempt, target: Storage) -> bool:
    """Say whether the file at `target` is a copy of ours that is known to be bad, or a lost one's name."""
    se = target.name
    if _is_lost_on_tape(attempt, target):
        return target.look(attempt.file.name_at(se)) is not None
    if se not in attempt.file.replicas or not attempt.file.replicas[se].is_faulty:
        return False
    try:  # it may have been mended, or written to
        if attempt.look(target) and attempt.file.checksums:
            attempt.read(target)
    except StorageError as error:
        if error.outage:
            raise
    stat = target.look(attempt.file.name_at(se))
    return bool(stat and se in attempt.file.replicas and trust.may_be_replaced(attempt.file.replicas[se], stat))


def _is_lost_on_tape(attempt: Attempt, target: Storage) -> bool:
    return target.tape is not None and target.tape.place(attempt.file.name_at(target.name)) is Place.LOST


def adopt(attempt: Attempt, target: Storage, is_proven: Callable[[Storage, Stat], bool] = lambda *_: False) -> None:
    """Take on the file that has the copy's name, if it is the same. A stranger that differs is not recorded.

    One that is offline is taken on only if it `is_proven` to be the same.
    """
    file, se = attempt.file, target.name
    name = file.name_at(se)
    if not (stat := target.look(name)):
        raise target.error(Why.CHANGING)
    checksums = NO_CHECKSUMS
    if stat.size == file.size and target.is_offline(name):
        if not is_proven(target, stat):
            raise refusal(se, Why.UNPROVEN_ON_TAPE)
        checksums = attempt.file.checksums
    elif stat.size == file.size:
        (trial := Inspection(file)).read_through(target, stat)
        checksums = trial.sightings[-1].checksums
    is_same = not file.differs_from(stat.size, checksums)
    if is_same or (se in file.replicas and file.replicas[se].evidence):  # a new location has none
        attempt.see(se, stat, checksums, target.tape.place(name) if target.tape else None)
    if not is_same:
        raise refusal(se, Why.NAME_TAKEN)
    attempt.landed.append(se)
