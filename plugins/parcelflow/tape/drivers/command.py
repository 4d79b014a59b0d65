"""A tape system behind a site's own program, such as a wrapper for Lustre HSM, DMF or HPSS."""

import subprocess
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from parcelflow.contracts.tape import Location, TapeSystem
from parcelflow.model.files import Place

_WORDS = {
    **{place.value: Location(place) for place in Place},
    "forgotten": Location(Place.TAPE, recalling=False),
    "failed": Location(Place.TAPE, recalling=False, failure="no reason given"),
}


class Command(TapeSystem):
    def __init__(self, command: Sequence[str], folder: Path, timeout: timedelta) -> None:
        self._command, self._folder, self._seconds = command, folder, timeout.total_seconds()

    def locate(self, paths: Sequence[str], ticket: str = "") -> dict[str, Location]:
        found, asked = {}, set(paths)
        for line in filter(str.strip, self._run("state", paths).split("\n")):
            word, path, message, *_ = *line.split("\t", 2), "", ""
            if word not in _WORDS:
                raise OSError(f"a line must be one of {', '.join(_WORDS)}, a tab and the path, not {line[:200]!r}")
            if path not in asked:
                raise OSError(f"{self._command[0]} answered for {path[:200]!r}, which it was not asked about")
            found[path] = _WORDS[word]._replace(failure=message) if word == "failed" and message else _WORDS[word]
        return found

    def recall(self, paths: Sequence[str]) -> str:
        self._run("recall", paths)
        return ""

    def release(self, paths: Sequence[str], ticket: str) -> None:
        self._run("release", paths)

    def _run(self, verb: str, paths: Sequence[str]) -> str:
        name = f"`{self._command[0]} {verb}`"
        try:
            done = subprocess.run(
                [*self._command, verb],
                input="".join(f"{path}\n" for path in paths),
                capture_output=True,
                encoding="utf-8",
                errors="surrogateescape",
                cwd=self._folder,
                timeout=self._seconds,
            )
        except subprocess.TimeoutExpired:
            raise OSError(f"{name} did not end within {self._seconds:g}s") from None
        except OSError as error:
            raise OSError(f"cannot start {self._command[0]}: {error.strerror}") from None
        if done.returncode:
            last_line = done.stderr.strip().rpartition("\n")[2]
            raise OSError(f"{name} exited with {done.returncode}" + (f": {last_line}" if last_line else ""))
        return done.stdout
