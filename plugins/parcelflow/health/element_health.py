"""The one verdict on each storage element."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from parcelflow.database import bundles, elements
from parcelflow.database.bundles import Bundle, MemberState
from parcelflow.health.verdicts import DAMAGE, OUTAGE, TAPE, Problem, Verdict, healthy, problem, unhealthy
from parcelflow.model.elements import why_closed
from parcelflow.model.files import ReplicaState
from parcelflow.model.reason_codes import Why, how_to_restore
from parcelflow.replicas import damage, review, scrub
from parcelflow.runtime import Runtime
from parcelflow.tape import waits

_MOST_NAMED = 3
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
    lingering = read(bundles.with_destroyed_files)
    for se in declared:
        problems = [*_damage(runtime, se, damaged[se])] if damaged[se] else []
        if se not in banned:
            if se in known and known[se].since:
                problems.insert(0, problem(OUTAGE, known[se].outage, se=se, first_seen=known[se].since))
            problems += [problem(TAPE, reason, se=se) for reason in waits.element_troubles(runtime, se)]
            problems += of_destroyed_files(runtime, [one for one in lingering if one.se == se])
            problems += [problem("scrub", reason, se=se) for reason in scrub.troubles(runtime, se)]
        ban = why_closed(se, None, declared, banned)
        calm = healthy("Banned", ban) if ban else Verdict(True, "In use")
        verdicts[se] = unhealthy(problems) if problems else calm
    gone = sorted({*departed(runtime), *damaged} - declared.keys())
    return verdicts | {se: unhealthy([has_left(se)]) for se in gone}


def _damage(runtime: Runtime, se: str, counts: Mapping[ReplicaState, int]) -> Iterator[Problem]:
    affected = [*review.broken_by_losses_at(runtime, se)]
    restore = "; ".join(map(how_to_restore, affected[:_MOST_NAMED]))
    restore += f"; {len(affected) - _MOST_NAMED:,} more need the same" if affected[_MOST_NAMED:] else ""
    for state, count in counts.items():
        found = problem(DAMAGE, _DAMAGE[state](se=se, count=count), f"{DAMAGE} {state}", se=se, count=count)
        yield replace(found, remedy=restore) if restore and state is not ReplicaState.CONFLICTING else found


def of_destroyed_files(runtime: Runtime, lingering: Sequence[Bundle]) -> Iterator[Problem]:
    """Yield a problem for each storage element at which these bundles still hold destroyed files."""
    for se in sorted({bundle.se for bundle in lingering}):
        first, *others = (bundle for bundle in lingering if bundle.se == se)
        live = runtime.db.read(bundles.members, first, MemberState.LIVE)
        reason = Why.STILL_IN_BUNDLE(se=se, count=1 + len(others), bundle=first.name, lfn=live[0].lfn if live else "it")
        yield problem("bundle", reason, se=se, may_pass=runtime.db.read(bundles.is_being_replaced, first))


def departed(runtime: Runtime) -> list[str]:
    """Return the storage elements that have left the installation with copies still listed there."""
    used = runtime.catalogue.elements() if runtime.catalogue.registers_sightings else runtime.db.read(elements.every)
    return sorted(set(used) - runtime.installation.storage.keys())


def has_left(se: str) -> Problem:
    return problem("undeclared", Why.UNDECLARED(se=se), se=se)
