"""Noticing that a YAML file was edited while a process that has read it is still at work."""

import time
from pathlib import Path

_INTERVAL = 0.2


class Edits:
    def __init__(self, *paths: Path) -> None:
        self._paths = paths
        self._contents = self._read()
        self._checked = time.monotonic()
        self._edited = False

    def happened(self) -> bool:
        """Say whether the file has changed. It is read only a few times a second, so this is cheap to call."""
        if not self._edited and time.monotonic() - self._checked > _INTERVAL:
            self._edited, self._checked = self._read() != self._contents, time.monotonic()
        return self._edited

    def _read(self) -> list[bytes] | None:
        try:
            return [path.read_bytes() for path in self._paths]
        except OSError:
            return None
