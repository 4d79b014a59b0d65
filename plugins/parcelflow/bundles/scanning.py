"""`scan` of a storage element's bundles: their directories and manifests say what they hold."""

from collections.abc import Sequence
from functools import partial

from parcelflow.bundles import writing
from parcelflow.bundles.zip_format import Listed, read_directory
from parcelflow.database import bundles
from parcelflow.database.bundles import Bundle, BundleState, MemberRow, MemberState
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.batching import batched
from parcelflow.model.errors import StorageError
from parcelflow.model.files import Evidence, File, Replica, Sighting, Stat
from parcelflow.model.lfn import is_under, is_version, lfn_problem, quoted, split_version, version_at, version_name
from parcelflow.model.locations import Member, bundle_id, bundles_folder, lfn_of_member
from parcelflow.model.reason_codes import Why
from parcelflow.protocols.base import Storage, stat_of_member
from parcelflow.replicas import scanning
from parcelflow.replicas.scanning import Claim, Scanned
from parcelflow.runtime import Runtime


def scan(runtime: Runtime, se: str, under: str = "/", *, checksums: bool = False, tree: bool = False) -> Scanned:
    """Register all that `se` holds below `under`: its files, and the members of the bundles that are online."""
    storage = scanning.open_for_scan(runtime, se)
    folder = bundles_folder(storage.element.lfn_prefix)
    if not storage.has_directory(folder):
        return scanning.scan(runtime, se, under, checksums=checksums, tree=tree)
    has_files = storage.has_directory(max(under, storage.element.lfn_prefix, key=len))
    result = scanning.scan(runtime, se, under, checksums=checksums, tree=tree) if has_files else Scanned()
    found = [*storage.walk(folder, omit=result.omit)]
    # The newest come first. An older one may hold a file that has been repaired or changed since.
    for name, stat in sorted(found, key=lambda pair: bundle_id(pair[0]) or b"", reverse=True):
        try:
            _BundleScan(runtime, storage, name, stat, result).run(under, checksums=checksums)
        except ValueError as error:
            result.note(str(Why.NO_BUNDLE(name=quoted(name), se=se, problem=error)))
        except StorageError as error:
            if error.outage:
                raise
            result.note(f"{name} was not read: {error}")
    return result


class _BundleScan:
    def __init__(self, runtime: Runtime, storage: Storage, name: str, stat: Stat, result: Scanned) -> None:
        if not (id_ := bundle_id(name)):
            raise ValueError("we give none such a name")
        self._runtime, self._storage, self._stat, self._result = runtime, storage, stat, result
        self._bundle = Bundle(storage.name, id_, name, BundleState.LISTED, 0)

    def run(self, under: str, *, checksums: bool) -> None:
        lock = writing.lock_of(self._bundle.se, self._bundle.id)
        self._runtime.db.if_free(lock, lambda _: self._scan(under, checksums))

    def _scan(self, under: str, checksums: bool) -> None:
        db, storage, bundle = self._runtime.db, self._storage, self._bundle
        known = db.read(bundles.find, bundle.se, bundle.id)
        if known and known.name != bundle.name:
            raise ValueError(f"it is a duplicate of {known.name}")
        if known and known.state in (BundleState.WRITING, BundleState.FILLED):  # the upkeep sees to it
            return
        if storage.is_offline(bundle.name):
            if not known:
                self._result.note(f"{bundle.name} is only on tape; recall it, or scan a saved `ls --csv` with --from")
            return
        members = read_directory(partial(storage.read_part, bundle.name), self._stat.size)
        for member in members:
            if lfn_problem(lfn := lfn_of_member(member.entry.path)):
                raise ValueError(f"its member {quoted(member.entry.path)} has a name that we never give")
            if not storage.element.can_hold(lfn):
                raise ValueError(f"its member {quoted(member.entry.path)} is outside the lfn_prefix")
        self._runtime.identities.confirm(bundle.se)
        if not known:
            db.write(bundles.add, bundle)
        for some in batched(members):
            self._register(db.write(_live_ones, bundle, self._as_files(some)), under, checksums)
        if not known or known.state == BundleState.LISTED:
            stored = {"State": BundleState.STORED.value, "Size": self._stat.size, "Modified": self._stat.modified}
            db.write(bundles.update, bundle, Due=clock.now(), **stored)

    def _register(self, members: Sequence[File], under: str, checksums: bool) -> None:
        runtime, se, tape = self._runtime, self._bundle.se, self._storage.tape
        files = [file for file in members if is_under(file.lfn, under)]
        before, place = (
            runtime.catalogue.files([file.lfn for file in files]),
            tape.place(self._bundle.name) if tape else None,
        )
        self._name_later_versions([file for file in files if is_version(file.lfn) and file.lfn not in before])
        runtime.catalogue.add_listed(files)
        after, sightings = runtime.catalogue.files([file.lfn for file in files]), []
        for file in files:
            entry, member = after[file.lfn], file.replicas[se].member
            if member and se in entry.replicas and not entry.differs_from(file.size, file.checksums):
                seen = Sighting(file.lfn, se, stat_of_member(member, self._stat), listed=entry.replicas[se])
                sightings.append(seen._replace(place=place, found=True, location=member.name))
        runtime.catalogue.record(sightings)
        if checksums:
            scanning.read_unverified(runtime, self._storage, [sighting.lfn for sighting in sightings], self._result)
        claims = [Claim(file.lfn, file.size, file.checksums) for file in files]
        scanning.count(runtime, se, claims, before, self._result)

    def _name_later_versions(self, versions: Sequence[File]) -> None:
        """Tell of the members that are entered as old versions, though their dates say that they are the newest."""
        names = {version.lfn: split_version(version.lfn)[0] for version in versions}
        entries = self._runtime.catalogue.files({*names.values()})
        for version in versions:
            entry = entries.get(names[version.lfn])
            if entry and version.created > (entry.modified or entry.created):
                self._result.note(
                    f"a bundle has later contents of {entry.lfn} than the catalogue had; get them as {version.lfn}"
                )

    def _as_files(self, members: Sequence[Listed]) -> list[File]:
        """Where the element has a copy with other bytes under a member's name, the member is another version."""
        se, files = self._bundle.se, [*map(self._as_file, members)]
        entries, written = self._runtime.catalogue.files([file.lfn for file in files]), clock.time_of(self._bundle.id)
        for number, file in enumerate(files):
            entry, old = entries.get(file.lfn), version_name(file.lfn, version_at(written))
            is_elsewhere = entry and se in entry.replicas and entry.name_at(se) != file.name_at(se)
            if entry and is_elsewhere and entry.differs_from(file.size, file.checksums) and not lfn_problem(old):
                files[number] = file._replace(lfn=old)
        return files

    def _as_file(self, member: Listed) -> File:
        (path, size, type_), (modified, permissions, kept_out, nanoseconds) = member.entry, member.metadata
        location = Member(self._bundle.name, member.start, size).name
        replica = Replica(
            registered=clock.now(), modified=modified, evidence=Evidence.LISTED, found=True, location=location
        )
        permissions = permissions and permissions._replace(mode=permissions.mode & ~kept_out)
        file = File(lfn_of_member(path), size, None, modified, {self._bundle.se: replica})
        return file._replace(
            sha256=member.sha256, modified=modified, permissions=permissions, type=type_, nanoseconds=nanoseconds
        )


def _live_ones(tx: Tx, bundle: Bundle, files: Sequence[File]) -> list[File]:
    """Enter the members that are new to us. Return the live ones, each under the name that the catalogue has for it."""
    by_start = {member.start: file for file in files if (member := file.replicas[bundle.se].member)}
    known = bundles.members_at(tx, bundle, by_start)
    new = {start: file for start, file in by_start.items() if start not in known}
    bundles.make_live(tx, bundle, [MemberRow(start, file.lfn, file.size, file.sha256) for start, file in new.items()])
    live = (row for row in known.values() if row.state == MemberState.LIVE)
    return [*new.values(), *(by_start[row.start]._replace(lfn=row.lfn) for row in live)]
