"""A maintained policy as a statement about the catalogue: what it covers, what it needs, and that it is still true.

The review judges a file whenever its copies change. The full comparison here judges all of a policy's files: at once
when its definition, the sites or a choice that it follows have changed, and once a day as a check on the review.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from itertools import chain
from typing import NamedTuple

from parcelflow.config.definition import Definition
from parcelflow.contracts.packer import Packer
from parcelflow.database import inputs, names, plugin_state, transformations
from parcelflow.database.connection import Session
from parcelflow.database.transformations import INSTALLATION
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.batching import batched
from parcelflow.model.clock import Id, Timer
from parcelflow.model.descriptors import canonical
from parcelflow.model.errors import ConfigError
from parcelflow.model.files import File
from parcelflow.model.needs import Need
from parcelflow.model.reason_codes import Why
from parcelflow.model.records import Transformation
from parcelflow.model.statuses import InputStatus
from parcelflow.model.units import counted
from parcelflow.replicas import damage, review
from parcelflow.runtime import Runtime
from parcelflow.runtime.context import RuntimeContext

_COMPARED_EVERY = timedelta(days=1)
_WAITS_TO_BE_FREED = {
    why.name
    for why in (Why.BELOW_MARK, Why.KEEP, Why.KEEP_IN, Why.KEEP_SITES, Why.HELD, Why.POLICY_NEEDS, Why.LIFETIME)
}
_QUICK_SECONDS = 0.2
_REST = 100
"""A count of the unprotected files that was not quick stands for this many times as long as it took."""


def covered(runtime: Runtime, policies: Sequence[Transformation], lfns: Collection[str]) -> dict[Id, list[str]]:
    """Return the files that each policy covers. Those are its inputs, unless they are skipped or no longer selected."""
    if not (policies and lfns):
        return {}
    ordered, found, by_id = sorted(lfns), {}, {policy.id: policy for policy in policies}
    for tid, span in runtime.db.read(inputs.spans, by_id).items():
        own = runtime.db.read(inputs.latest, tid, some) if (some := review.within(span, ordered)) else []
        own = [*review.still_selected(runtime, by_id[tid], own)]
        if kept := [input_.lfn for input_ in own if input_.status is not InputStatus.NOT_PROCESSED]:
            found[tid] = kept
    return found


def needs_of_others(runtime: Runtime, tid: Id, lfns: Collection[str]) -> dict[str, list[Need]]:
    """Return the copies of each file that the policies of other transformations need."""
    others = [one for one in runtime.db.read(transformations.policies) if one.id != tid]
    files, needs = covered(runtime, others, lfns), defaultdict[str, list[Need]](list)
    for policy in (one for one in others if one.id in files):
        try:
            definition = runtime.usable_definition(policy)
            own = (
                definition.packer.needs(RuntimeContext(runtime, policy), files[policy.id])
                if definition.maintain
                else {}
            )
        except ConfigError:  # its plugin is gone, so nobody can say which copies it could spare
            own = dict.fromkeys(files[policy.id], tuple(Need((se,), 1) for se in runtime.installation.storage))
        for lfn, some in own.items():
            needs[lfn] += [need._replace(policy=policy.name) for need in some]
    return dict(needs)


def _protectors(runtime: Runtime) -> list[Transformation]:
    """Return the policies that ask for copies. One that only frees protects nothing."""
    packers = ((one, review.stored_packer(runtime, one)) for one in runtime.db.read(transformations.policies))
    return [one for one, packer in packers if not isinstance(packer, ConfigError) and _asks_for_copies(packer)]


def _asks_for_copies(packer: Packer) -> bool:
    return bool(packer.copies_to()) or not packer.frees_from()


def unprotected(runtime: Runtime, files: Iterable[File]) -> Iterator[File]:
    """Yield those of `files` that no policy covers."""
    policies = _protectors(runtime)
    for some in batched(files):
        own, protected = covered(runtime, policies, [file.lfn for file in some]), set[str]()
        for policy in (one for one in policies if one.id in own):
            packer, lfns = runtime.stored_definition(policy).packer, own[policy.id]
            needs = packer.needs(RuntimeContext(runtime, policy), lfns) if packer.goals_lapse else None
            protected.update(lfn for lfn in lfns if needs is None or needs.get(lfn))
        yield from (file for file in some if file.lfn not in protected)


def _count(runtime: Runtime) -> int:
    """The database can count by itself, unless a policy's having a file as an input does not settle it."""
    policies = _protectors(runtime)
    if any(one.feeder.is_selective or one.packer.goals_lapse for one in map(runtime.stored_definition, policies)):
        return sum(1 for _ in unprotected(runtime, chain.from_iterable(runtime.catalogue.find("/"))))
    return runtime.db.read(names.count_without_input, [policy.id for policy in policies])


class Unprotected(NamedTuple):
    files: int
    counted: datetime
    seconds: float  # that the count took

    @property
    def is_quick(self) -> bool:
        return self.seconds <= _QUICK_SECONDS


def last_slow_count(runtime: Runtime) -> Unprotected | None:
    stored = runtime.db.read(plugin_state.recall, INSTALLATION, [plugin_state.UNPROTECTED]).get(
        plugin_state.UNPROTECTED
    )
    return Unprotected(stored[0], datetime.fromisoformat(stored[1]), stored[2]) if stored else None


def forget_count(tx: Tx) -> None:
    plugin_state.remember(tx, INSTALLATION, {plugin_state.UNPROTECTED: None})


def count_unprotected(runtime: Runtime) -> Unprotected | None:
    """Count the files that no policy covers. None in another system's catalogue, which is too dear to walk."""
    if not runtime.catalogue.registers_sightings:
        return None
    last, now = last_slow_count(runtime), clock.now()
    if last and 0 <= (now - last.counted).total_seconds() < _REST * last.seconds:
        return last
    start = time.monotonic()
    count = Unprotected(_count(runtime), now, time.monotonic() - start)
    if last or not count.is_quick:
        stored = None if count.is_quick else [count.files, now.isoformat(), count.seconds]
        runtime.db.write(plugin_state.remember, INSTALLATION, {plugin_state.UNPROTECTED: stored})
    return count


class Comparison(NamedTuple):
    basis: str = ""  # what the goals meant when it began
    started: str = ""
    after: str | None = None  # the id of the last input that it has judged. None once it has ended
    is_routine: bool = False  # the basis was the same before, so it should find nothing
    missed: int = 0  # files whose unmet goals it has found, though the review should have
    example: str = ""

    @property
    def is_catching_up(self) -> bool:
        return self.after is not None and not self.is_routine


def comparisons(tx: Tx, tids: Collection[Id]) -> Mapping[Id, Comparison]:
    stored = plugin_state.recall_for_each(tx, tids, plugin_state.COMPARISON) if tids else {}
    return {tid: Comparison(*stored.get(tid, ())) for tid in tids}


def basis_of(runtime: Runtime, policy: Transformation, definition: Definition) -> str:
    sites = {se: element.site for se, element in runtime.installation.storage.items()}
    context = RuntimeContext(runtime, policy)
    return canonical(
        [definition.hash, sites, definition.packer.basis(context), *filter(None, [definition.feeder.basis(context)])]
    )


def compare_all(runtime: Runtime, timer: Timer, *, routine_too: bool = False) -> None:
    """Go on with the full comparisons, beginning with the policy whose last one is the oldest."""
    standing = runtime.db.read(transformations.policies)
    states = runtime.db.read(comparisons, [policy.id for policy in standing])
    for policy in sorted(standing, key=lambda one: states[one.id].started):
        with suppress(ConfigError):  # its verdict says that its YAML file is broken
            if not timer.expired:
                compare(runtime, policy, timer, routine_too=routine_too)


def compare(runtime: Runtime, policy: Transformation, timer: Timer, *, routine_too: bool = False) -> Comparison:
    """Go on with the policy's comparison, or begin one that is due. Raises ConfigError if its YAML file is broken."""
    definition, state = runtime.definition(policy.name), runtime.db.read(comparisons, [policy.id])[policy.id]
    if definition.hash != policy.definition:  # its next run takes the edit on
        return state
    basis, now = basis_of(runtime, policy, definition), clock.now()
    if state.basis != basis:
        state = Comparison(basis, now.isoformat(), "")
    elif routine_too and state.after is None and abs(now - datetime.fromisoformat(state.started)) >= _COMPARED_EVERY:
        state = Comparison(basis, now.isoformat(), "", is_routine=True)
    while state.is_catching_up or (routine_too and state.after is not None):
        state = runtime.db.locked(review.LOCK, partial(_compare_page, runtime, policy, definition, state))
        if timer.expired:
            break
    return state


def _compare_page(
    runtime: Runtime, policy: Transformation, definition: Definition, state: Comparison, session: Session
) -> Comparison:
    """Judge the files whose copies the policy has made. The others are judged when it has."""
    page, context = (
        session.read(inputs.page, policy.id, bytes.fromhex(state.after or "")),
        RuntimeContext(runtime, policy),
    )
    finished = [input_ for input_ in page if input_.status is InputStatus.PROCESSED and not input_.superseded]
    if not state.is_routine:
        finished += [i for i in page if i.status is InputStatus.UNASSIGNED and i.reason.code in _WAITS_TO_BE_FREED]
    problems = review.problems_of(context, definition.packer, review.still_selected(runtime, policy, finished))
    known = context.broken([input_.lfn for input_ in finished])
    # The queue is read last, so it has every change that the packer saw, and the lock keeps it there.
    missed = sorted(problems.keys() - known - session.read(damage.queued_among, problems))
    # Others change another system's catalogue, and a choice that it follows, without a word to the review.
    sees_all = runtime.catalogue.registers_sightings and not policy.depends_on
    if missed and state.is_routine and sees_all:
        state = state._replace(missed=state.missed + len(missed), example=state.example or missed[0])
    state = state._replace(after=page[-1].id.hex() if page else None)
    shortfalls = review.shortfalls_of(context, problems, () if state.is_routine else problems)
    waiting = [] if state.is_routine else [input_.lfn for input_ in page if input_.status is InputStatus.UNASSIGNED]

    def save(tx: Tx) -> None:
        review.save_shortfalls(tx, policy.id, {*problems, *known}, shortfalls)
        inputs.wake(tx, policy.id, waiting)
        if missed:
            message = f"the full comparison found unmet goals for {counted(len(missed), 'file')}"
            transformations.log(tx, policy.id, f"{message}, starting with {missed[0]}")
        plugin_state.remember(tx, policy.id, {plugin_state.COMPARISON: state})

    session.write(save)
    return state
