"""What a catalogue must do."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import groupby
from typing import ClassVar, NamedTuple

from parcelflow.contracts.resources import Resources
from parcelflow.model.descriptors import Json
from parcelflow.model.errors import UsageError
from parcelflow.model.files import File, OldVersion, Sighting
from parcelflow.model.lfn import child_towards, is_version, subdirectory_of
from parcelflow.model.records import Amount, Matches
from parcelflow.model.tags import Condition


class Stretch(NamedTuple):
    """What a part of a search has found."""

    files: list[File]
    last: str  # the last name that was looked at


class Catalogue(ABC):
    """Where files are. Any method may raise UnavailableError."""

    registers_sightings: ClassVar[bool]
    """Whether it learns of files from storage. If not, whoever writes a file registers it."""
    has_metadata: ClassVar[bool] = False
    """Whether `find` can select by metadata."""
    keeps_tags: ClassVar[bool] = False
    """Whether it is the one in our own database, where files and folders can be tagged."""

    lists_arrivals: ClassVar[bool] = False
    """Whether it has `arrivals`."""

    @abstractmethod
    def __init__(self, resources: Resources) -> None: ...

    @abstractmethod
    def files(self, lfns: Collection[str]) -> dict[str, File]:
        """Read the entries of `lfns` afresh. Files that the catalogue does not know are left out."""

    @abstractmethod
    def find(
        self, under: str, at: Sequence[str] = (), metadata: Mapping[str, Json] = {}, after: str = ""
    ) -> Iterator[list[File]]:
        """Yield batches, in LFN order, of the files beyond `after` that have a copy at any of `at`."""

    def find_every_version(self, under: str, at: Sequence[str] = (), after: str = "") -> Iterator[list[File]]:
        """Do as `find`, and include the old versions of files, which that leaves out."""
        return self.find(under, at, after=after)

    def find_where(self, under: str, where: Sequence[Condition], after: str = "") -> Iterator[Stretch]:
        """Yield the files beyond `after` whose tags meet all the conditions, with their old versions, in LFN order."""
        raise UsageError("this backend's catalogue has no tags; select by folder")

    def tags(self, lfns: Collection[str]) -> dict[str, dict[str, str]]:
        """Return the tags that hold for each file, if it keeps tags."""
        return {}

    def folder_tags_stamp(self, keys: Collection[str]) -> str:
        """Return a text that changes whenever a folder's tag with one of these keys does."""
        return ""

    def stretches(
        self,
        under: str,
        where: Sequence[Condition],
        at: Sequence[str] = (),
        metadata: Mapping[str, Json] = {},
        after: str = "",
        *,
        old_versions: bool = False,
    ) -> Iterator[Stretch]:
        """Do as `find`, for the files whose tags meet the conditions, if there are any."""
        if not where:
            found = (
                self.find_every_version(under, at, after)
                if old_versions and not metadata
                else self.find(under, at, metadata, after)
            )
            yield from (Stretch(files, files[-1].lfn) for files in found if files)
        for files, last in self.find_where(under, where, after) if where else ():
            wanted = (file for file in files if old_versions or not is_version(file.lfn))
            yield Stretch([file for file in wanted if not (at and file.replicas.keys().isdisjoint(at))], last)

    def old_versions(self, lfns: Collection[str]) -> dict[str, list[OldVersion]]:
        """Return the old versions of those of the files that have any, the oldest first."""
        return {}

    def old_usage_below(self, directory: str) -> dict[tuple[str, str], Amount]:
        """Do as `usage_below`, for the old versions, which that leaves out."""
        return {}

    def arrivals(self, after: datetime) -> Iterator[tuple[datetime, list[File]]]:
        """Yield batches of the files that have got a copy or a tag since `after`, each with its latest such time."""
        raise NotImplementedError

    @abstractmethod
    def usage(self, se: str, lfn_prefix: str = "/") -> Amount:
        """Sum the copies at `se`. A catalogue that others share leaves out what is not under the SE's `lfn_prefix`."""

    def children(self, directory: str, after: str = "") -> Iterator[str]:
        """Yield in order the whole names beyond `after` of a directory's files, and subdirectories with a slash."""
        names = (child_towards(file.lfn, directory) for files in self.find(directory, after=after) for file in files)
        return (name for name, _ in groupby(names) if name > after)

    def search(self, part: str, after: str, limit: int) -> Matches:
        """Look at some of the LFNs beyond `after`, and return up to `limit` that contain `part`."""
        looked_at = [file.lfn for file in next(filter(None, self.find("/", after=after)), [])]
        found = [lfn for lfn in looked_at if part in lfn][:limit]
        return Matches(found, found[-1] if len(found) == limit else max(looked_at, default=None))

    def usage_below(self, directory: str) -> dict[tuple[str, str], Amount]:
        """Sum the copies that are not lost, by subdirectory and storage element.

        The files right in `directory` are under its own name. Under the element "", each file is counted once.
        """
        return sum_copies(
            (subdirectory_of(file.lfn, directory), file) for some in self.find(directory) for file in some
        )

    def elements(self) -> Collection[str]:
        """Return the storage elements at which it lists our copies, declared or not.

        A shared catalogue returns none.
        """
        return ()

    @abstractmethod
    def record(self, sightings: Sequence[Sighting]) -> None:
        """Take account of what was seen on storage. Safe to repeat."""

    @abstractmethod
    def unregister(self, se: str, lfns: Collection[str]) -> None:
        """Forget replicas without touching storage."""

    def of_other_files(self, se: str, names: Collection[str]) -> set[str]:
        """Return those of these names at `se` under which the copies of files with other names lie."""
        return set()

    def add_listed(self, files: Sequence[File]) -> None:
        """Enter the copies of a dump, as `File.with_listed_copy` says. This is needed only to register sightings."""
        raise NotImplementedError

    def replace(self, changes: Sequence[tuple[File, File]]) -> list[str]:
        """Replace entries, each given as it was read and as it is to be.

        An entry that has changed since it was read is left alone, and its LFN is returned. Only a catalogue that
        registers sightings is asked to do this.
        """
        raise NotImplementedError

    def close(self) -> None:  # noqa: B027
        """Release its connections."""


def sum_copies(grouped: Iterable[tuple[str, File]]) -> dict[tuple[str, str], Amount]:
    """Sum the copies that are not lost, by each file's group and SE. Under the element "", each file counts once."""
    amounts = defaultdict[tuple[str, str], Amount](Amount)
    for group, file in grouped:
        for se in ("", *(se for se, replica in file.replicas.items() if replica.is_present)):
            amounts[group, se] = amounts[group, se].plus(1, file.size)
    return dict(amounts)
