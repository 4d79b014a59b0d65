"""The lists of files that commands, forms and operators are given."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from parcelflow.feeders.file_list.reader import ListFormat
from parcelflow.feeders.file_list.shapes import as_line
from parcelflow.model.errors import UsageError
from parcelflow.model.lfn import lfn_problem, quoted

__all__ = ["as_line"]


@contextmanager
def listed(path: Path, *, of_inputs: bool = False) -> Iterator[Callable[[], Iterator[str]]]:
    """Yield a function that reads the LFNs of a list, as often as it is called. Inputs may have bad names too."""
    with rereadable(path) as file:
        yield lambda: (ListFormat().names if of_inputs else ListFormat().lfns)(file)


@contextmanager
def rereadable(path: Path) -> Iterator[Path]:
    with tempfile.NamedTemporaryFile(prefix="standard-input-") as spool:
        if str(path) in ("-", "/dev/stdin") or path.is_fifo():  # a pipe can be read only once
            with path.open("rb") if str(path) != "-" else sys.stdin.buffer as pipe:
                shutil.copyfileobj(pipe, spool)
            spool.flush()
            path = Path(spool.name)
        yield path


def lfns_in(files: str | Sequence[str], folder: Path) -> Iterator[str]:
    """Yield the LFNs in `files`, which are LFNs themselves or the path of a list."""
    if isinstance(files, str):
        return ListFormat().lfns(folder / files)
    for lfn in files:
        if problem := lfn_problem(lfn):
            raise UsageError(f"{quoted(lfn)}: {problem}")
    return iter(dict.fromkeys(files))
