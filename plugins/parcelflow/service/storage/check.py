"""`check`: the counters against a recount, and the catalogue against storage, with a list of each kind of fault."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from parcelflow.core import recount
from parcelflow.core.recount import Drift
from parcelflow.feeders.file_list.shapes import as_line
from parcelflow.model.clock import Timer
from parcelflow.model.errors import StorageError, UsageError
from parcelflow.replicas import checking, policies, review
from parcelflow.replicas.checking import Fault
from parcelflow.runtime import Runtime


@dataclass
class FaultList:
    se: str
    fault: str
    files: int | None  # None if the storage element could not be checked
    example: str
    list: str | None


def check_counters(runtime: Runtime, *, repair: bool) -> list[Drift]:
    return recount.check(runtime, repair=repair)


def check_storage(runtime: Runtime, ses: Sequence[str], out: Path, *, read_all: bool) -> list[FaultList]:
    """Check those storage elements, or else all that have a url, and write the lists into the folder `out`."""
    found = []
    for se in ses or [se for se, element in runtime.installation.storage.items() if element.url]:
        runtime.require_se(se)
        try:
            for fault in Fault:
                (out / f"{se}.{fault}.txt").unlink(missing_ok=True)  # an old list must not pass for today's
            found += _write_lists(se, out, checking.compare(runtime, se, read_all=read_all))
        except StorageError as error:
            found.append(FaultList(se, "not checked", None, f"{error}; {error.reason.remedy}", None))
        except OSError as error:
            raise UsageError(f"cannot write {error.filename}: {error.strerror}") from None
    review.review_queue(runtime)
    policies.compare_all(runtime, Timer(math.inf))
    return found


def _write_lists(se: str, out: Path, faults: Iterable[tuple[Fault, str]]) -> list[FaultList]:
    lists, first, counts = {}, {}, Counter[Fault]()
    with ExitStack() as stack:
        for fault, lfn in faults:
            if fault not in lists:
                out.mkdir(parents=True, exist_ok=True)
                lists[fault] = stack.enter_context((out / f"{se}.{fault}.txt").open("w", encoding="utf-8"))
                first[fault] = lfn
            counts[fault] += 1
            print(as_line(lfn), file=lists[fault])
    return [FaultList(se, fault.value, counts[fault], first[fault], file.name) for fault, file in lists.items()]
