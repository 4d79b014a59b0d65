"""Trying the backend and each storage element for real."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from parcelflow.engine import health
from parcelflow.engine.runtime import Runtime
from parcelflow.model import clock
from parcelflow.model.errors import ParcelflowError, StorageError
from parcelflow.model.lfn import TEMPORARY_PREFIX
from parcelflow.storage.base import Storage

_PROBE = b"parcelflow doctor"


class Finding(NamedTuple):
    what: str
    ok: bool
    message: str


def attempt(what: str, test: Callable[[], str]) -> Finding:
    try:
        return Finding(what, True, test())
    except ParcelflowError as error:
        return Finding(what, False, f"{error}; {error.remedy}" if isinstance(error, StorageError) else str(error))


def examine(runtime: Runtime) -> Iterator[Finding]:
    def distinct() -> str:
        runtime.storages.require_distinct()
        return "no two elements are one place"

    yield attempt("backend", runtime.backend.ping)
    yield attempt("storage", distinct)
    for se, element in runtime.installation.storage.items():
        if element.url:
            yield attempt(se, partial(_try_element, runtime, se))
        else:
            yield Finding(se, True, "has no url, so its copies cannot be looked at before a removal relies on them")
    for se, verdict in health.of_elements(runtime).items():
        yield from (Finding(se, False, f"{p.cause}; {p.remedy}") for p in verdict.problems if p.kind != "outage")


def _try_element(runtime: Runtime, se: str) -> str:
    runtime.open_storage(se)
    return runtime.storages.in_time(se, partial(_try_storage, runtime))


def _try_storage(runtime: Runtime, storage: Storage) -> str:
    se, element, ours = storage.name, storage.element, runtime.backend.checks_before_removing
    if not storage.has_directory(element.lfn_prefix):
        if not ours:
            raise StorageError(se, f"the root directory ({element.url}) is missing; is it mounted?")
        return f"{element.url} does not exist yet; the first copy will create it"
    if not (ours and element.write):
        return "can be read"
    lfn = f"{element.lfn_prefix.rstrip('/')}/{TEMPORARY_PREFIX}doctor-{clock.new_id().hex()}"
    storage.put(lfn, _PROBE)
    storage.delete(lfn)
    return "can be read, written and removed from"
