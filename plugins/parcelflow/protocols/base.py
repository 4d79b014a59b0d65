"""What can be asked of a storage element of any kind. Each kind supplies the `Primitives` that this is built on."""

import posixpath
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import groupby, islice
from pathlib import Path

import xxhash
from zlib_ng import zlib_ng

from parcelflow.model.clock import Id, new_id, time_of
from parcelflow.model.errors import StorageError
from parcelflow.model.files import Omission, Place, Stat
from parcelflow.model.lfn import RELOCATED, TEMPORARY_PREFIX, is_under
from parcelflow.model.locations import VERSIONS, FileType, Member, member_at, on_storage, split_type
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason
from parcelflow.protocols import listing, progress, reading
from parcelflow.protocols.drafts import PRIVATE, Draft, KnownFolders, fill, hidden_name, temporary_name
from parcelflow.protocols.primitives import BLOCK, Primitives
from parcelflow.protocols.reading import Pace, unpaced
from parcelflow.protocols.tape_client import TapeClient

ID_FILE = f"{TEMPORARY_PREFIX}id"
ASIDE = f"{TEMPORARY_PREFIX}aside"
TRIAL_PREFIX = f"{TEMPORARY_PREFIX}doctor-"
"""Starts the names of the files and folders with which `doctor` tries the storage."""

_WORTH_A_LISTING, _LOOKS_AT_ONCE = 16, 16


class Storage(Primitives):
    """Every public method raises StorageError, and nothing else, when the storage does not do as asked.

    No method opens a file that the element's tape system has only on tape, since that would recall it.
    A copy that is looked at, read or removed may be a member of a bundle, under its name from `model.locations`.
    """

    tape: TapeClient | None = None
    has_directory_stamps = has_links = False
    can_rename = True

    def look(self, lfn: str) -> Stat | None:
        if member := member_at(lfn):
            return (bundle := self.look(member.bundle)) and stat_of_member(member, bundle)
        with self._errors("look at"):
            try:
                stat = self._stat(self._path(lfn))
            except (FileNotFoundError, NotADirectoryError):
                self._require_root()
                return None
        return stat if (type_ := split_type(lfn)[1]) is FileType.FILE else stat._replace(type=type_)

    def look_at_many(self, lfns: Collection[str], *, expected: bool) -> dict[str, Stat | None]:
        """Look at many files.

        One listing answers for a directory with many of them, and the rest are asked in parallel.

        A listing can be incomplete, so a file that is `expected` is looked at before it is called missing.
        """
        members = {lfn: member for lfn in lfns if (member := member_at(lfn))}
        bundles = {name: self.look(name) for name in {member.bundle for member in members.values()}}
        found = {lfn: (stat := bundles[one.bundle]) and stat_of_member(one, stat) for lfn, one in members.items()}
        plain = (lfn for lfn in lfns if lfn not in members)
        for directory, some in groupby(sorted(plain, key=posixpath.dirname), posixpath.dirname):
            if len(wanted := set(some)) >= _WORTH_A_LISTING:
                try:
                    listed = {entry.name: entry.stat for entry in listing.children(self, directory.rstrip("/"), [])}
                except StorageError as error:
                    if not error.permanent:
                        raise
                    continue  # it may not be listed, but its files may still be looked at
                found |= {lfn: listed.get(lfn) for lfn in wanted if listed.get(lfn) or not (expected or lfn in listed)}
        with ThreadPoolExecutor(min(_LOOKS_AT_ONCE, self.most_files)) as pool:
            rest = [lfn for lfn in lfns if lfn not in found]
            for lfn, stat in zip(rest, pool.map(self.look, rest), strict=True):
                found[lfn] = stat
                progress.current().advance(0)
        return found

    def read(self, lfn: str, size: int = 0, pace: Pace = unpaced) -> Generator[bytes]:
        """Yield the file's blocks. If its `size` is given and is large, they are fetched side by side.

        Only a look before and after shows that they all belong to one version of the file.
        """
        self._require_online(lfn)
        if member := member_at(lfn):
            stop = member.start + member.size
            blocks = reading.blocks_between(self, self._path(member.bundle), member.start, stop, pace)
        else:
            blocks = reading.blocks_of(self, self._path(lfn), size, pace)
        with closing(blocks):
            while True:
                with self._errors("read from"):  # not around the yield, where the caller waits for other storage
                    block = next(blocks, None)
                if block is None:
                    return
                yield block

    def read_part(self, lfn: str, start: int, stop: int) -> bytes:
        self._require_online(lfn)
        if member := member_at(lfn):
            lfn, start, stop = member.bundle, member.start + start, member.start + min(stop, member.size)
        with self._errors("read from"):
            return b"".join(reading.blocks_between(self, self._path(lfn), start, stop))

    def as_file(self, lfn: str, folder: Path) -> Path:
        """Return a local path at which to read the file. If need be, it is fetched into `folder`."""
        with (path := folder / "fetched").open("wb") as file:
            file.writelines(self.read(lfn))
        return path

    def checksum(self, lfn: str, pace: Pace = unpaced) -> tuple[int, Stat]:
        """Read the file and return its adler32 and stat. Raises if it changes while it is read."""
        before, value = self.look(lfn), 1
        for block in self.read(lfn, before.size, pace) if before else ():
            value = zlib_ng.adler32(block, value)
        if before is None or self.look(lfn) != before:
            raise self.error(Why.CHANGING)
        return value, before

    def offline_checksum(self, lfn: str) -> int | None:
        """Return the adler32 that a tape system keeps for a file that is only on tape. It dates from the write."""
        try:
            return self.recorded_checksum(lfn)
        except StorageError as error:  # XRootD says that an offline file does not exist
            if error.outage:
                raise
            return None

    def is_offline(self, lfn: str) -> bool:
        """Say whether the element has a tape system that does not have the file on its disks, or cannot tell."""
        return self.tape is not None and not ((place := self.tape.place(lfn)) and place.is_online)

    def expect_reads(self, lfns: Iterable[str]) -> None:
        """Name files that may soon be read, so that one call to the tape system answers for them all."""
        if self.tape:
            self.tape.expected.add(lfns)

    def recorded_checksum(self, lfn: str) -> int | None:
        """Return the adler32 that the server has for a file, if it offers one. The file may have decayed since."""
        with self._errors("look at"):
            answer = None if member_at(lfn) else self._server_checksum(self._path(lfn))
        return answer[1] if answer else None

    def stamp_of(self, blocks: Iterable[bytes], size: int) -> str | None:
        """Return the stamp that our copy with these bytes would have here, if that follows from the bytes."""
        return None

    def written_sha256(self, lfn: str, attempts: Collection[Id]) -> str | None:
        """Return the SHA-256 that one of these attempts stored with a file, if its stamp says nothing of its bytes.

        Such a note outlives an edit by a program that keeps metadata, so any other attempt's is worth nothing.
        """
        return None

    def has_directory(self, directory: str) -> bool:
        with self._errors("look at"):
            return self._is_directory(self._directory_path(directory))

    def walk(
        self,
        directory: str,
        after: str | None = None,
        omit: Callable[[Omission], None] | None = None,
        *,
        tree: bool = False,
    ) -> Iterator[tuple[str, Stat]]:
        """Yield the regular files below `directory` and beyond `after`, always in the same order.

        `omit` is told of each link, each file that is still being written, and each directory that cannot be read.
        Without it, such a directory is an error. With `tree`, storage that has links and empty folders yields them too.
        """
        return listing.walk(self, directory, after, omit, tree=tree and self.has_links)

    def directory_stamp(self, directory: str) -> str | None:
        """Return a value that differs once a name in the directory has come or gone, or None if there is none now."""
        return None

    def list_directory(
        self, directory: str, omit: Callable[[Omission], None], *, tree: bool = False
    ) -> tuple[dict[str, Stat], list[str]]:
        """Return a directory's files and its subdirectories, each in order. `omit` is as for `walk`."""
        return listing.one_directory(self, directory, omit, tree=tree and self.has_links)

    def read_id(self) -> str | None:
        """Return what the id file in the root says, or None if there is none."""
        with self._errors("look at"):
            try:
                # Asking for a second block ends the read of a short file properly, which keeps the connection.
                blocks = islice(reading.blocks_of(self, self._path(self.id_file)), 2)
                return b"".join(blocks)[:100].decode(errors="replace").strip()
            except (FileNotFoundError, NotADirectoryError):
                return None

    def write_id(self, id_: Id) -> None:
        self.put(self.id_file, f"{id_.hex()}\n".encode())
        self.sync([self.id_file])

    def is_id_offline(self) -> bool:
        if not (self.tape and self.has_directory(self.element.lfn_prefix) and self.look(self.id_file)):
            return False
        location = self.tape.locate([self.id_file]).get(self.id_file)
        return location is not None and not (location.place and location.place.is_online)

    def has_id_marker(self, id_: str) -> bool:
        return self.look(self._id_marker(id_)) is not None

    def write_id_marker(self, id_: str) -> None:
        """Put the id in the name of an empty file. A tape system may take the id file offline, but never that one."""
        self.put(self._id_marker(id_), b"")

    def put(self, lfn: str, content: bytes) -> None:
        """Write a file from memory, unless something has its name."""
        draft = self.draft(lfn, new_id(), len(content))
        blocks = (content[start : start + BLOCK] for start in range(0, len(content), BLOCK))
        for error in fill({lfn: draft}, blocks, lambda _: draft.publish(zlib_ng.adler32(content))).values():
            raise error

    def draft(self, lfn: str, attempt: Id, size: int, folders: KnownFolders | None = None) -> Draft:
        return Draft(self, lfn, attempt, size, folders)

    def can_copy_from(self, source: "Storage") -> bool:
        """Say whether this element's server can be told to fetch files from that one's."""
        return False

    def require_lendable_credentials(self) -> None:
        """Raise if another server could never be allowed to fetch files from this one."""

    def clear_leftovers(self, lfn: str, attempts: Collection[Id]) -> None:
        """Delete the temporary files that dead attempts left."""
        for attempt in attempts:
            self.delete(temporary_name(lfn, attempt))

    def sync(self, lfns: Collection[str]) -> None:
        """Make files durable. A server has done so before it acknowledges a write."""

    def delete(self, lfn: str) -> None:
        """Delete a file. It is no error if the file is already gone."""
        with self._errors("remove from"):
            try:
                self._unlink(self._path(lfn))
            except (FileNotFoundError, NotADirectoryError):
                self._require_root()

    def delete_if(
        self, lfn: str, verified: Stat, attempt: Id, require_safe: Callable[[], None], adler32: int | None = None
    ) -> None:
        """Delete a file, unless it is no longer as it was `verified`, or `require_safe` raises.

        A process can be frozen for any time between asking and deleting. So the file first gets a name of the
        attempt's own, the questions are asked then, and it is put back unless all is well. That also shows whether the
        copy that is to stay is this very file under another name. Where renaming is refused, they are asked first.

        A member stays in its bundle, which goes when no member is left.
        """
        if member_at(lfn):
            require_safe()
            return
        hidden = hidden_name(lfn, attempt)
        if not (self.can_move(lfn) and self._is_still(lfn, verified) and self._hide(lfn, hidden)):
            require_safe()
            if self._is_still(lfn, verified):
                self.delete(lfn)
            return
        try:
            require_safe()
            self._require_no_writer(lfn, hidden)
            self._require_only_renamed(hidden, verified, adler32)
            self.delete(hidden)
        except BaseException:
            with self._errors("write to"), suppress(FileNotFoundError):  # our successor may have put it back
                self._rename(self._path(hidden), self._path(lfn))
            raise

    def can_move(self, lfn: str) -> bool:
        """Say whether the copy with this name can be renamed."""
        return self.can_rename and not member_at(lfn)

    def put_back(self, lfn: str, attempt: Id) -> None:
        """Give its name back to a file that the attempt has hidden, if there is one. Raises if the name is taken."""
        if not (self.can_move(lfn) and (stat := self.look(hidden := hidden_name(lfn, attempt)))):
            return
        if stat.identity and (there := self.look(lfn)) and there.identity == stat.identity:
            self.delete(hidden)  # it was linked to its name already
        else:
            with self._errors("write to"):
                self._rename(self._path(hidden), self._path(lfn))

    def open_for_writing(self, lfns: Collection[str], suspects: Collection[str] = ()) -> set[str]:
        """Return the files that a process on this host is seen to have open for writing.

        `suspects` are asked about one by one, which also finds writers under other names and in other containers.
        """
        return set()

    def check_mounts(self, known: Collection[str]) -> list[str]:
        """Return the mounts below the root. Raises if one that is `known`, or that the host declares, is missing."""
        return []

    def aside_name(self, lfn: str, attempt: Id) -> str:
        return f"{self._prefix}/{ASIDE}/{time_of(attempt):%Y-%m-%d}-{attempt.hex()[-12:]}{lfn[len(self._prefix) :]}"

    def relocated_name(self, lfn: str, bad: Stat) -> str:
        """Return the name for a copy that is to take the place of the `bad` one. Every attempt gets the same."""
        digest = xxhash.xxh3_64_hexdigest(f"{bad.stamp} {bad.modified}".encode())
        return self.fitted(f"{self._prefix}/{RELOCATED}/{digest}{lfn[len(self._prefix) :]}")

    def lfn_of_aside(self, name: str) -> str:
        """Return the LFN that `aside_name` made this name for."""
        return f"{self._prefix}/{name[len(self._prefix) :].split('/', 3)[3]}"

    def fitted(self, name: str) -> str:
        """Return the name that `aside_name` gave, shortened if it is too long for the storage."""
        return name

    def move_aside(self, lfn: str, name: str, judged: Stat) -> None:
        """Give a name from `aside_name`, or that of an old version, to a file that is still as it was `judged`.

        Only we may enter that folder, since the file leaves its own behind.
        """
        path, aside = self._path(lfn), self._path(name)
        with self._errors("remove from"):
            private = {self._path(f"{self._prefix}/{folder}"): PRIVATE for folder in (ASIDE, VERSIONS)}
            self._prepare_directory(posixpath.dirname(aside), private)
            if not self._is_still(lfn, judged):
                return
            self._move(path, aside)
            stat = self._stat_after_rename(aside) if self.can_rename else judged
            # A server that renames by copying gives the file a new date.
            if stat.size != judged.size or not (stat.modified == judged.modified or self.is_remote):
                self._rename(aside, path)
                raise self.error(Why.CHANGING)

    def prune(self, directory: str) -> None:
        """Remove a directory if it is empty, and then each parent that this leaves empty. The root stays."""
        directory = on_storage(directory, self._prefix)
        with self._errors("remove from"):
            while is_under(directory, self._prefix) and directory != "/":
                path = self._directory_path(directory)
                with suppress(FileNotFoundError):
                    if self._list(path) or not self._remove_directory(path):
                        return
                directory = posixpath.dirname(directory)

    def create_root(self) -> None:
        with self._errors("write to"):
            self._make_directories(self._root or "/")

    def space(self) -> tuple[int, int] | None:
        """Free and total bytes, where the storage reports them."""
        return None

    def caveats(self) -> list[Reason]:
        """Return what a person should know about this storage, though it works."""
        return []

    @property
    def volume(self) -> object:
        """Return a value that is equal for storage elements that draw on the same free space."""
        return self.name

    def close(self) -> None:
        """Release its connections."""

    @property
    def id_file(self) -> str:
        return f"{self._prefix}/{ID_FILE}"

    def _id_marker(self, id_: str) -> str:
        return f"{self.id_file}-{xxhash.xxh3_128_hexdigest(id_.encode())}"

    def _require_online(self, lfn: str) -> None:
        if self.tape and self.is_offline(lfn):
            place = self.tape.place(lfn)
            why = Why.LOST_ON_TAPE if place is Place.LOST else Why.OFFLINE if place else Why.NO_PLACE
            raise self.error(why, permanent=place is not None, outage=place is None)

    def _is_still(self, lfn: str, verified: Stat) -> bool:
        """Say whether the file is there. Raises if it has changed since it was verified, or may be about to."""
        if not (stat := self.look(lfn)):
            return False
        if stat != verified:
            raise self.error(Why.CHANGING)
        self._require_no_writer(lfn, lfn)
        return True

    def _require_only_renamed(self, name: str, verified: Stat, adler32: int | None) -> None:
        with self._errors("look at"):
            stat = self._stat_after_rename(self._path(name))
        if stat.size == verified.size and stat.modified == verified.modified:
            return
        # A server that renames by copying gives the file a new date.
        if not (self.is_remote and stat.size == verified.size and self.checksum(name)[0] == adler32):
            raise self.error(Why.CHANGING)

    def _require_no_writer(self, lfn: str, name: str) -> None:
        with self._errors("look at"), suppress(FileNotFoundError):
            if self._has_writer(lfn, name):
                raise self.error(Why.BEING_WRITTEN, permanent=True)  # it is for the packer to wait

    def _has_writer(self, lfn: str, name: str) -> bool:
        """Say whether a process on this host has the file open for writing. It has `name` now."""
        return False

    def _hide(self, lfn: str, name: str) -> bool:
        """Rename a file within its directory. False if it is gone, or the storage does not allow that."""
        try:
            with self._errors("remove from"), suppress(FileNotFoundError, NotImplementedError):
                self._move(self._path(lfn), self._path(name))
                return True
        except StorageError as error:
            if not error.permanent:
                raise
        return False


def stat_of_member(member: Member, bundle: Stat) -> Stat:
    """Return how a member looks in a bundle that looks like that. It is short if the bundle ends too soon."""
    size = min(member.size, max(bundle.size - member.start, 0))
    stamp = f"{size}:{xxhash.xxh3_64_hexdigest(bundle.stamp.encode())}"
    identity = bundle.identity and (bundle.identity[0], hash((bundle.identity[1], member.start)))
    return Stat(size, bundle.modified, stamp, identity, bundle.last_touched)
