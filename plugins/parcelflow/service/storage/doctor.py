"""Trying the backend and each storage element for real."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import NamedTuple

from parcelflow.database.migrate import REVISION
from parcelflow.health.element_health import of_elements
from parcelflow.health.verdicts import OUTAGE
from parcelflow.model import clock
from parcelflow.model.elements import Credentials, Resolver
from parcelflow.model.errors import ParcelflowError, StorageError
from parcelflow.model.lfn import TEMPORARY_PREFIX
from parcelflow.model.reason_codes import Why
from parcelflow.protocols.base import ID_FILE, Storage
from parcelflow.runtime import Runtime
from parcelflow.service.project import Project

_TEST_TIMEOUT = 20.0
_PROBE = b"parcelflow doctor"


class Finding(NamedTuple):
    what: str
    ok: bool
    message: str


def _attempt(what: str, test: Callable[[], str]) -> Finding:
    try:
        return Finding(what, True, test())
    except ParcelflowError as error:
        return Finding(
            what, False, f"{error}; {error.reason.remedy}" if isinstance(error, StorageError) else str(error)
        )


def examine(project: Project, resolve: Resolver) -> list[Finding]:
    good, broken = project.definitions.load_all()
    findings = [Finding(name, False, str(error)) for name, error in broken.items()]
    findings.append(Finding("transformations", True, f"{len(good):,} valid"))
    try:
        with project.open(resolve) as runtime:
            return [*findings, Finding("database", True, f"{runtime.db.label}, schema {REVISION}"), *_examine(runtime)]
    except ParcelflowError as error:
        return [*findings, Finding("database", False, str(error))]


def try_dirac(connection: Callable[[], Credentials]) -> Finding:
    """Say who DIRAC takes us for, as the Test button of a connection does."""
    from parcelflow.catalogues.dirac.client import Client, Endpoint  # deferred: httpx is slow to import

    with closing(Client(lambda: Endpoint.of(connection()), _TEST_TIMEOUT)) as client:
        return _attempt("DIRAC", client.whoami)


def _examine(runtime: Runtime) -> Iterator[Finding]:
    def distinct() -> str:
        runtime.storages.require_distinct()
        return "no two elements are one place"

    yield _attempt("backend", runtime.backend.ping)
    yield _attempt("storage", distinct)
    for se in runtime.installation.storage:
        yield from examine_element(runtime, se)
    for se, verdict in of_elements(runtime).items():
        yield from (Finding(se, False, f"{p.cause}; {p.remedy}") for p in verdict.problems if p.kind != OUTAGE)


def examine_element(runtime: Runtime, se: str) -> Iterator[Finding]:
    element = runtime.installation.storage[se]
    if element.url:
        yield _attempt(se, partial(_try_element, runtime, se))
    else:
        yield Finding(se, True, "has no url, so its copies cannot be looked at before a removal relies on them")
    if element.asks_tape:
        yield _attempt(f"{se} tape", partial(_try_tape, runtime, se))
    elif element.tape and not element.tape_system:
        trust = Why.TAPE_ON_TRUST(se=se)
        yield Finding(f"{se} tape", True, f"{trust}; {trust.remedy}")


def _try_element(runtime: Runtime, se: str) -> str:
    runtime.open_storage(se)
    abilities = runtime.storages.in_time(se, partial(_try_storage, runtime))
    caveats = runtime.storages.in_time(se, lambda storage: storage.caveats())
    return "; ".join([abilities, *(f"{caveat}: {caveat.remedy}" for caveat in caveats)])


def _try_tape(runtime: Runtime, se: str) -> str:
    element = runtime.open_storage(se).element
    assert element.tape_system
    if not runtime.storages.in_time(se, lambda storage: storage.has_directory(element.lfn_prefix)):
        return "it is asked once the root directory exists"
    runtime.storages.ask_tape(se, lambda tape: tape.locate([f"{element.lfn_prefix.rstrip('/')}/{ID_FILE}"]))
    return f"its tape system answers, via {element.tape_system.via}"


def _try_storage(runtime: Runtime, storage: Storage) -> str:
    element, ours = storage.element, runtime.installation.backend.checks_before_removing
    if not storage.has_directory(element.lfn_prefix):
        if not ours:
            raise storage.error(Why.NO_ROOT, root=element.url)
        return f"{element.url} does not exist yet; the first copy will create it"
    if not (ours and element.write):
        return "can be read"
    lfn = f"{element.lfn_prefix.rstrip('/')}/{TEMPORARY_PREFIX}doctor-{clock.new_id().hex()}"
    storage.put(lfn, _PROBE)
    storage.delete(lfn)
    return "can be read, written and removed from"
