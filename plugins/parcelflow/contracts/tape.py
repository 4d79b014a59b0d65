"""What a driver for a tape system must do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from parcelflow.model.elements import Credentials, Element, TapePolicy
from parcelflow.model.files import Place


class Location(NamedTuple):
    place: Place | None  # None if the system gives only an error
    recalling: bool | None = None  # whether a recall of the file is under way; None if the system does not say
    failure: str = ""  # why its recall has failed, if it is on tape. Otherwise, whatever error the system gives for it

    @property
    def complaint(self) -> str:
        """The error of a file that is not known to be on tape, such as that of a failed migration."""
        return self.failure if self.place in (None, Place.DISK) else ""


class TapeSystem(ABC):
    """Each call is about many files, which are given by their absolute paths at the storage element.

    A call that raises is an outage, for which no file is charged. None may take longer than the element's `timeout`.
    After an OSError with the number E2BIG, the call is made again with half as many files.
    """

    counts_releases: ClassVar[bool] = False
    """Whether a second release of a file would undo somebody else's recall. It is then released once at most."""

    @abstractmethod
    def locate(self, paths: Sequence[str], ticket: str = "") -> dict[str, Location]:
        """Say where the files are, without recalling any. `ticket` is that of their recall, if they have one.

        Leave out a file that does not exist, or about which the system cannot say now.
        """

    @abstractmethod
    def recall(self, paths: Sequence[str]) -> str:
        """Start to bring the files online, and return the system's name for this request, if it has one."""

    @abstractmethod
    def release(self, paths: Sequence[str], ticket: str) -> None:
        """Cancel the recalls that are still under way, and let the other files' disk copies go."""


@dataclass(frozen=True)
class TapeSite:
    """The storage element that a driver is opened for."""

    se: str
    element: Element
    credentials: Credentials
    folder: Path  # the project's, where relative paths in the installation file start
    client: Any = None  # its storage client, for the drivers that ship with parcelflow


class TapeSettings(TapePolicy, ABC):
    """What the entry point of a driver names. Its fields are the keys under an element's `tape`."""

    schemes: ClassVar[tuple[str, ...]] = ()
    """The schemes that the element's url may have, with "" for a directory. If there are none, any will do."""

    @abstractmethod
    def open(self, site: TapeSite) -> TapeSystem: ...
