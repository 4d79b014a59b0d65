"""Trying the backend and each storage element for real."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from parcelflow.engine.runtime import Runtime
from parcelflow.model import clock
from parcelflow.model.errors import ParcelflowError, StorageError
from parcelflow.storage.storages import in_time


class Finding(NamedTuple):
    what: str
    ok: bool
    message: str


def attempt(what: str, test: Callable[[], str]) -> Finding:
    try:
        return Finding(what, True, test())
    except ParcelflowError as error:
        return Finding(what, False, str(error))


def examine(runtime: Runtime) -> Iterator[Finding]:
    def distinct() -> str:
        runtime.storages.require_distinct()
        return "no two elements are one place"

    yield attempt("backend", runtime.backend.ping)
    yield attempt("storage", distinct)
    for se in runtime.installation.storage:
        yield attempt(se, partial(in_time, se, partial(_try_storage, runtime, se)))


def _try_storage(runtime: Runtime, se: str) -> str:
    element = runtime.installation.storage[se]
    if not element.url:
        return "has no url, so its copies cannot be looked at before a removal relies on them"
    storage, ours = runtime.storages[se], runtime.backend.checks_before_removing
    if not storage.has_directory(element.lfn_prefix):
        if not ours or runtime.backend.catalogue.usage(se).files:
            raise StorageError(se, f"the root directory ({element.url}) is missing; is it mounted?")
        return f"{element.url} does not exist yet; the first copy will create it"
    if not (ours and element.write):
        return "can be read"
    draft = storage.draft(f"{element.lfn_prefix.rstrip('/')}/doctor", clock.new_id())
    try:
        draft.write(b"parcelflow doctor")
    finally:
        draft.discard()
    return "can be read and written"
