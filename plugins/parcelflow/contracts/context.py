"""What a plugin may read."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Protocol

from parcelflow.contracts.catalogue import Catalogue
from parcelflow.model.clock import Id
from parcelflow.model.descriptors import Json
from parcelflow.model.elements import Access, Ban, Element, Link
from parcelflow.model.files import Reader, Stat
from parcelflow.model.reasons import Reason
from parcelflow.model.records import Amount, Input, StagingRequest, Transformation


class Context(Protocol):
    """A read-only view of the installation, from one transformation. `of` names another one."""

    @property
    def transformation(self) -> Transformation: ...

    @property
    def now(self) -> datetime: ...

    @property
    def folder(self) -> Path:
        """The project's folder, where relative paths start."""

    @property
    def elements(self) -> Mapping[str, Element]: ...

    @property
    def links(self) -> Sequence[Link]: ...

    @property
    def bans(self) -> Mapping[str, Ban]: ...

    @property
    def reassigned(self) -> Mapping[str, datetime]:
        """When an operator last asked for this transformation's work to leave each storage element, by its name."""

    @property
    def catalogue(self) -> Catalogue: ...

    @property
    def backend_checks_before_removing(self) -> bool: ...

    def closed(self, se: str, access: Access | None = None) -> Reason | None:
        """Say why `se` cannot be used like this now: it is banned, closed, down, or not the place that it was."""

    def storage(self, se: str) -> Reader:
        """Return a reader for `se`.

        Each call checks that it may be read and answers as itself, or raises StorageError.
        """

    def look(self, se: str, lfns: Sequence[str], *, expected: bool = True) -> dict[str, Stat | None]:
        """Look at many files at once, and give up in time, as a packer must. Raises StorageError.

        Unless the files are `expected` to be there, a directory's listing is trusted when it lacks one.
        """

    def checksum(self, se: str, lfn: str) -> int:
        """Read a file whole, giving up in time, or take the checksum that a tape system keeps. Raises StorageError."""

    def open_for_writing(self, se: str, lfns: Collection[str], suspects: Collection[str] = ()) -> set[str]:
        """Return the files at `se` that are open for writing on this host. `suspects` get a closer, dearer look."""

    def recall(self, keys: Collection[str], of: str | None = None) -> dict[str, Json]:
        """Return the values that the packer stored with `Remember`."""

    def other(self, name: str) -> Transformation | None:
        """Return another transformation, or None if it has never run."""

    def dependants(self) -> list[Transformation]: ...

    def inputs(self, of: str | None = None, after: Id = b"") -> Iterator[list[Input]]:
        """Yield all inputs in batches, in the order fed. Later ones always have higher ids."""

    def inputs_for(self, lfns: Collection[str], of: str | None = None) -> dict[str, list[Input]]: ...

    def under_way(self, lfns: Collection[str], of: str | None = None) -> set[str]:
        """Return those of the files that have an input which waits, or is in a parcel."""

    def marks(self, consumer: str, lfns: Collection[str]) -> dict[str, datetime]: ...

    def added_since(self, moment: datetime) -> dict[str, Amount]:
        """Return what the live and Done parcels packed since `moment` add to each storage element."""

    def replaced(self, since: datetime | None = None) -> dict[str, Amount]:
        """Return the lost copies that the transformation has made up for, by SE. `since` is taken to the day."""

    def losses(self, lfns: Collection[str]) -> Mapping[str, Collection[str]]:
        """Return, for each LFN, the SEs at which its copy has been found damaged or declared lost."""

    def broken(self, lfns: Collection[str]) -> set[str]:
        """Return those of the transformation's files whose goals are known not to hold any more."""

    def others_free_at(self, ses: Collection[str]) -> bool:
        """Say whether another transformation has freed any copy at these storage elements."""

    def staging_requests(self, of: str | None = None) -> list[StagingRequest]: ...

    def staging_files(self, request: str, of: str | None = None, after: str = "") -> Iterator[list[str]]: ...

    def holds(self, lfns: Collection[str]) -> dict[tuple[str, str], str]:
        """Return the name of a staging request for each (LFN, SE) copy that is held."""

    def temporary(self, lfns: Collection[str]) -> set[tuple[str, str]]:
        """Return the (LFN, SE) copies that staging placed and that nobody has come to rely on."""
