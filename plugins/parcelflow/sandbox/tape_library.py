"""A make-believe tape library for the examples. It leaves every file on disk, and only says otherwise."""

import hashlib
import time
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import ClassVar

from parcelflow.plugin import Duration, Location, Place, TapeSettings, TapeSite, TapeSystem

DELAY = timedelta(seconds=3)


class SimulatedSettings(TapeSettings):
    delay: Duration = DELAY

    schemes: ClassVar = ("",)

    def open(self, site: TapeSite) -> TapeSystem:
        return SimulatedLibrary(site.folder / ".parcelflow/simulated-recalls", self.delay)


class SimulatedLibrary(TapeSystem):
    """A file goes to tape `delay` after it was written, and comes online `delay` after it was recalled."""

    def __init__(self, recalls: Path, delay: timedelta) -> None:
        self._recalls, self._delay = recalls, delay.total_seconds()

    def locate(self, paths: Sequence[str], ticket: str = "") -> dict[str, Location]:
        return {path: self._locate(path) for path in paths if Path(path).exists()}

    def recall(self, paths: Sequence[str]) -> str:
        self._recalls.mkdir(parents=True, exist_ok=True)
        for path in paths:
            self._recall_of(path).touch()
        return ""

    def release(self, paths: Sequence[str], ticket: str) -> None:
        for path in paths:
            self._recall_of(path).unlink(missing_ok=True)

    def _locate(self, path: str) -> Location:
        if self._is_recent(Path(path)) or not Path(path).stat().st_size:
            return Location(Place.DISK)
        if not (recall := self._recall_of(path)).exists():
            return Location(Place.TAPE, recalling=False)
        return Location(Place.TAPE, recalling=True) if self._is_recent(recall) else Location(Place.BOTH)

    def _is_recent(self, path: Path) -> bool:
        return time.time() < path.stat().st_ctime + self._delay

    def _recall_of(self, path: str) -> Path:
        return self._recalls / hashlib.sha256(path.encode()).hexdigest()
