"""Standard output that may be a closed pipe or a full disk."""

import os
from collections.abc import Callable, Iterable
from typing import Any, TextIO

from parcelflow.model.errors import ParcelflowError


class Stdout:
    """Once the reader of a pipe has gone, output is dropped. The command still finishes, with its own exit status."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.unheard = False

    def write(self, text: str) -> int:
        self._guarded(lambda: self._stream.write(text))
        return len(text)

    def writelines(self, pieces: Iterable[str]) -> None:
        for piece in pieces:
            self.write(piece)

    def flush(self) -> None:
        self._guarded(self._stream.flush)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def _guarded(self, call: Callable[[], object]) -> None:
        try:
            call()
        except OSError as error:
            self.unheard = True
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())  # or Python would try again as it exits
            if not isinstance(error, BrokenPipeError):
                raise ParcelflowError(f"cannot write the output: {error.strerror}") from None
