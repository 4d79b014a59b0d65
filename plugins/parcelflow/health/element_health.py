"""The one verdict on each storage element."""

from parcelflow.database import elements
from parcelflow.health.verdicts import OUTAGE, TAPE, Problem, Verdict, healthy, problem, unhealthy
from parcelflow.model.elements import why_closed
from parcelflow.model.files import ReplicaState
from parcelflow.model.reason_codes import Why
from parcelflow.replicas import damage, scrub
from parcelflow.runtime import Runtime
from parcelflow.tape import waits

_DAMAGE = {
    ReplicaState.LOST: Why.LOST_COPIES,
    ReplicaState.CORRUPT: Why.CORRUPT_COPIES,
    ReplicaState.UNREADABLE: Why.UNREADABLE_COPIES,
    ReplicaState.CONFLICTING: Why.CONFLICTING_COPIES,
}


def of_elements(runtime: Runtime) -> dict[str, Verdict]:
    """Judge every declared storage element, and those that have left without being retired."""
    read, declared = runtime.db.read, runtime.installation.storage
    known, banned, damaged, verdicts = read(elements.every), read(elements.bans), read(damage.counts), {}
    for se in declared:
        problems = [
            problem("damage", _DAMAGE[state](se=se, count=n), se=se, count=n) for state, n in damaged[se].items()
        ]
        if se not in banned:
            if se in known and known[se].since:
                problems.insert(0, problem(OUTAGE, known[se].outage, se=se, first_seen=known[se].since))
            problems += [problem(TAPE, reason, se=se) for reason in waits.element_troubles(runtime, se)]
            problems += [problem("scrub", reason, se=se) for reason in scrub.troubles(runtime, se)]
        ban = why_closed(se, None, declared, banned)
        calm = healthy("Banned", ban) if ban else Verdict(True, "In use")
        verdicts[se] = unhealthy(problems) if problems else calm
    gone = sorted({*departed(runtime), *damaged} - declared.keys())
    return verdicts | {se: unhealthy([has_left(se)]) for se in gone}


def departed(runtime: Runtime) -> list[str]:
    """Return the storage elements that have left the installation with copies still listed there."""
    used = runtime.catalogue.elements() if runtime.catalogue.registers_sightings else runtime.db.read(elements.every)
    return sorted(set(used) - runtime.installation.storage.keys())


def has_left(se: str) -> Problem:
    return problem("undeclared", Why.UNDECLARED(se=se), se=se)
