"""Trying the backend and each storage element for real."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import NamedTuple

from parcelflow.database.migrate import REVISION
from parcelflow.health.element_health import of_elements
from parcelflow.health.verdicts import OUTAGE
from parcelflow.model import clock
from parcelflow.model.elements import Credentials, Resolver
from parcelflow.model.errors import NotFoundError, ParcelflowError, StorageError
from parcelflow.model.reason_codes import Why
from parcelflow.model.settings import unknown
from parcelflow.protocols.base import TRIAL_PREFIX, Storage
from parcelflow.replicas import store
from parcelflow.runtime import Runtime
from parcelflow.service.project import Project
from parcelflow.service.storage.conformance import Trial

_TEST_TIMEOUT = 20.0
_MOST_ASKED_ABOUT = 100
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


def examine(project: Project, resolve: Resolver, ses: Sequence[str] = (), *, thorough: bool = False) -> list[Finding]:
    """Try those storage elements, or else all, and the rest of the installation."""
    for se in (se for se in ses if se not in project.installation.storage):
        raise NotFoundError(unknown("storage element", se, project.installation.storage))
    good, broken = project.definitions.load_all()
    findings = [Finding(name, False, str(error)) for name, error in broken.items()]
    findings.append(Finding("transformations", True, f"{len(good):,} valid"))
    try:
        with project.open(resolve) as runtime:
            findings.append(Finding("database", True, f"{runtime.db.label}, schema {REVISION}"))
            return [*findings, *_examine(runtime, ses, thorough)]
    except ParcelflowError as error:
        return [*findings, Finding("database", False, str(error))]


def try_dirac(connection: Callable[[], Credentials]) -> Finding:
    """Say who DIRAC takes us for, as the Test button of a connection does."""
    from parcelflow.catalogues.dirac.client import Client, Endpoint  # deferred: httpx is slow to import

    with closing(Client(lambda: Endpoint.of(connection()), _TEST_TIMEOUT)) as client:
        return _attempt("DIRAC", client.whoami)


def _examine(runtime: Runtime, ses: Sequence[str], thorough: bool) -> Iterator[Finding]:
    def distinct() -> str:
        runtime.storages.require_distinct()
        return "no two elements are one place"

    yield _attempt("backend", runtime.backend.ping)
    yield _attempt("storage", distinct)
    for se in ses or runtime.installation.storage:
        yield from examine_element(runtime, se)
        yield from _try_thoroughly(runtime, se) if thorough else ()
    for se, verdict in of_elements(runtime).items():
        problems = verdict.problems if se in ses or not ses else ()
        yield from (Finding(se, False, f"{p.cause}; {p.remedy}") for p in problems if p.kind != OUTAGE)


def _try_thoroughly(runtime: Runtime, se: str) -> Iterator[Finding]:
    element = runtime.installation.storage[se]
    if not (element.url and element.write and element.remove and runtime.installation.backend.uses_our_workers):
        yield Finding(f"{se} thorough", True, "not tried, because we do not both write and remove there")
        return
    try:
        trial = Trial(runtime, se)
    except ParcelflowError as error:
        yield Finding(f"{se} thorough", False, str(error))
        return

    def in_time(check: Callable[[], str]) -> Callable[[], str]:
        return lambda: runtime.storages.in_time(se, lambda _: check())

    try:
        findings = [_attempt(f"{se} {what}", in_time(check)) for what, check in trial.checks()]
    finally:
        cleared = _attempt(f"{se} clearing up", in_time(trial.clear_up))
    yield from (*findings, cleared)


def examine_element(runtime: Runtime, se: str) -> Iterator[Finding]:
    element = runtime.installation.storage[se]
    if element.url:
        yield _attempt(se, partial(_try_element, runtime, se))
    else:
        yield Finding(se, True, "has no url, so its copies cannot be looked at before a removal relies on them")
    if element.url and element.third_party:
        yield _attempt(f"{se} third-party copy", partial(_try_lending, runtime, se))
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


def _try_lending(runtime: Runtime, se: str) -> str:
    runtime.open_storage(se)
    runtime.storages.in_time(se, lambda storage: storage.require_lendable_credentials())
    return "its credentials allow it"


def _try_tape(runtime: Runtime, se: str) -> str:
    element = runtime.open_storage(se).element
    assert element.tape_system
    if not runtime.storages.in_time(se, lambda storage: storage.has_directory(element.lfn_prefix)):
        return "it is asked once the root directory exists"
    waiting = runtime.db.read(store.unmigrated, se, "")[:_MOST_ASKED_ABOUT]
    found = runtime.identities.locate(se, [runtime.storages[se].id_file, *waiting])
    if errors := sorted((lfn, location.complaint) for lfn, location in found.items() if location.complaint):
        raise StorageError(se, Why.TAPE_ERRORS(se=se, count=len(errors), lfn=errors[0][0], message=errors[0][1]))
    return f"its tape system answers, via {element.tape_system.via}"


def _try_storage(runtime: Runtime, storage: Storage) -> str:
    element, ours = storage.element, runtime.installation.backend.checks_before_removing
    if not storage.has_directory(element.lfn_prefix):
        if not ours:
            raise storage.error(Why.NO_ROOT, root=element.url)
        return f"{element.url} does not exist yet; the first copy will create it"
    if not (ours and element.write):
        return "can be read"
    lfn = f"{element.lfn_prefix.rstrip('/')}/{TRIAL_PREFIX}{clock.new_id().hex()}"
    storage.put(lfn, _PROBE)
    storage.delete(lfn)
    return "can be read, written and removed from"
