"""Trying the backend and each storage element for real."""

import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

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
        return Finding(what, False, str(error))


def examine(runtime: Runtime) -> Iterator[Finding]:
    def distinct() -> str:
        runtime.storages.require_distinct()
        return "no two elements are one place"

    yield attempt("backend", runtime.backend.ping)
    yield attempt("storage", distinct)
    for se, element in runtime.installation.storage.items():
        if element.url:
            yield attempt(se, partial(runtime.storages.in_time, se, partial(_try_storage, runtime)))
        else:
            yield Finding(se, True, "has no url, so its copies cannot be looked at before a removal relies on them")


def _try_storage(runtime: Runtime, storage: Storage) -> str:
    se, element, ours = storage.name, storage.element, runtime.backend.checks_before_removing
    if not storage.has_directory(element.lfn_prefix):
        if not ours or runtime.backend.catalogue.usage(se).files:
            raise StorageError(se, f"the root directory ({element.url}) is missing; is it mounted?")
        return f"{element.url} does not exist yet; the first copy will create it"
    if not (ours and element.write):
        return "can be read"
    lfn = f"{element.lfn_prefix.rstrip('/')}/{TEMPORARY_PREFIX}doctor-{clock.new_id().hex()}"
    draft = storage.draft(lfn, clock.new_id(), len(_PROBE))
    try:
        draft.write(_PROBE)
        draft.publish(zlib.adler32(_PROBE))
    finally:
        draft.discard()
    storage.delete(lfn)
    return "can be read, written and removed from"
