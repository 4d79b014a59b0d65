"""The one verdict on each transformation."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta

import sqlalchemy as sa

from parcelflow.config.definition import Definition
from parcelflow.contracts.backend import OF_SETTLED_PARCELS
from parcelflow.database import bundles, counters, elements, inputs, plugin_state, rounds, transformations, unmet_goals
from parcelflow.database.bulk import IsIn
from parcelflow.database.counters import FRESH, Census, Lane
from parcelflow.database.plugin_state import PAUSED_DAGS
from parcelflow.database.schema import Reviews, Rounds, StandingAlarms, UnmetGoals
from parcelflow.database.transformations import INSTALLATION
from parcelflow.database.tx import Tx
from parcelflow.health import alarms, element_health
from parcelflow.health.alarms import ROUNDS, Alarm
from parcelflow.health.element_health import has_left
from parcelflow.health.verdicts import (
    DAG_PAUSED,
    GOALS,
    MOVING,
    NO_COPY,
    NOT_STARTED,
    QUARANTINE,
    TAPE,
    UP_TO_DATE,
    WAITING,
    Cause,
    Problem,
    Verdict,
    healthy,
    problem,
    unhealthy,
)
from parcelflow.model import clock
from parcelflow.model.clock import EPOCH, Id, show_id
from parcelflow.model.descriptors import canonical
from parcelflow.model.elements import Ban
from parcelflow.model.errors import ConfigError
from parcelflow.model.reason_codes import Why, banned_in, with_name
from parcelflow.model.reasons import Reason
from parcelflow.model.records import Transformation
from parcelflow.model.statuses import CANCELLED, LIVE_PARCELS, FeederStatus, InputStatus, ParcelStatus, Status
from parcelflow.replicas import damage, policies, repairs
from parcelflow.replicas.policies import Comparison
from parcelflow.replicas.review import HAVE_GOALS
from parcelflow.runtime import Runtime
from parcelflow.tape import waits

_LASTING = timedelta(minutes=30)
"""A parcel's alarm may pass by itself. After this long, it needs a person."""
_RETRY_OR_SKIP = "then `parcelflow retry NAME --all`, or else `parcelflow skip NAME --all`"
_MENDED_BY_AN_EDIT = (Why.TOO_LARGE, Why.TOO_LARGE_FOR_SE)


def of_transformation(runtime: Runtime, transformation: Transformation) -> Verdict:
    return Judge.of(runtime, [transformation]).verdict(transformation)


@dataclass(frozen=True)
class Judge:
    """Reads in bulk what the verdicts on some transformations rest on, so that a quiet one costs no query."""

    runtime: Runtime
    censuses: Mapping[Id, Census]
    troubled: Collection[Id]
    requested: Mapping[Id, datetime]
    banned: Mapping[str, Ban]
    departed: Sequence[str]
    paused_dags: Collection[str]
    comparisons: Mapping[Id, Comparison]
    outages: Mapping[str, Reason]
    has_lingering: bool  # some bundle still holds a destroyed file

    @classmethod
    def of(cls, runtime: Runtime, judged: Sequence[Transformation]) -> "Judge":
        read, tids = runtime.db.read, [transformation.id for transformation in judged]
        comparisons = read(policies.comparisons, [one.id for one in judged if one.is_policy])
        return cls(
            runtime,
            read(counters.censuses, tids[0] if len(tids) == 1 else None),
            read(_troubled_among, tids),
            read(runtime.holds.latest_unreleased, tids),
            read(elements.bans),
            element_health.departed(runtime),
            paused_dags(runtime),
            comparisons,
            {se: one.outage for se, one in read(elements.every).items() if one.since} if comparisons else {},
            bool(read(bundles.with_destroyed_files)),
        )

    def verdict(self, transformation: Transformation) -> Verdict:
        name = transformation.name
        found = self._problems(transformation)
        if problems := [replace(one, transformation=name, remedy=with_name(one.remedy, name)) for one in found]:
            return unhealthy(problems)
        verdict = self._when_healthy(transformation)
        return replace(verdict, remedy=with_name(verdict.remedy, name)) if verdict.remedy else verdict

    def left(self, transformation: Transformation) -> list[Alarm]:
        """Return what its feeder has seen, and has not fed."""
        standing = (
            self.runtime.db.read(alarms.of_steps, transformation.id) if transformation.id in self.troubled else ()
        )
        return [alarm for alarm in standing if alarm.kind == alarms.LEFT]

    def _when_healthy(self, transformation: Transformation) -> Verdict:
        name, status = transformation.name, transformation.status
        if status is Status.PAUSED:
            return healthy(status.value, Why.PAUSED(name=name))
        if status is Status.CLEANED:
            return healthy(status.value, Why.CLEANED())
        if not transformation.may_work:
            return Verdict(True, status.value, transformation.note)
        if name in self.paused_dags:
            count = self.censuses[transformation.id].files(InputStatus.UNASSIGNED, InputStatus.ASSIGNED).files
            reason = Why.DAG_PAUSED_WITH_WORK(count=count) if count else Why.DAG_PAUSED()
            has_begun = status is Status.ACTIVE or self._has_new_request(transformation)
            return healthy(DAG_PAUSED if has_begun else NOT_STARTED, reason)
        return healthy(NOT_STARTED, transformation.reason) if status is Status.NEW else self._at_work(transformation)

    def causes(self, transformation: Transformation, status: InputStatus) -> Iterator[Cause]:
        """Group the inputs of that status by cause, the commonest first."""
        amounts, lanes = self.censuses[transformation.id].lanes, defaultdict[str, list[Lane]](list)
        for lane in sorted(amounts):
            if lane.status is status and lane.cause:
                lanes[lane.cause].append(lane)
        for key, alike in sorted(lanes.items(), key=lambda group: -sum(amounts[lane].files for lane in group[1])):
            if example := self.runtime.db.read(inputs.example, transformation.id, alike[0]):
                files, size = map(sum, zip(*(amounts[lane] for lane in alike), strict=True))
                ses = sorted({se for lane in alike for se in lane.ses.split(",") if se})
                reason = unbanned(example.reason, self.banned) or example.reason
                if reason.code == Why.IN_FLIGHT.name and not self._has_parcels_ahead(transformation, reason):
                    reason = Why.ROOM_IN_FLIGHT()
                remedy = with_name(reason.remedy, transformation.name)
                yield Cause(reason.cause, key, files, size, ses, example.lfn, reason.detail, remedy)

    def _at_work(self, transformation: Transformation) -> Verdict:
        tid, read, census = transformation.id, self.runtime.db.read, self.censuses[transformation.id]
        # An alarm that still stands here is one whose ban has been lifted. Any other would have been a problem.
        standing = read(alarms.of_steps, tid) if tid in self.troubled else ()
        for alarm in (alarm for alarm in standing if alarm.kind != alarms.LEFT):
            return healthy(WAITING, unbanned(alarm.reason, self.banned) or alarm.reason)
        is_in_round = tid in self.troubled and read(rounds.unfinished, tid)
        if transformation.feeder is FeederStatus.BUSY or is_in_round or census.live_parcels or FRESH in census.lanes:
            return Verdict(True, MOVING)
        for commonest in self.causes(transformation, InputStatus.UNASSIGNED):
            return Verdict(True, WAITING, commonest.cause, commonest.remedy)
        if self._has_new_request(transformation):
            return healthy(WAITING, Why.REQUEST_NOT_FED())
        definition = self.runtime.definition(transformation.name)
        watched = definition.feeder.watches if transformation.feeder.on else ()
        for se in sorted(self.banned.keys() & watched):
            return healthy(WAITING, Why.BANNED(se=se, author=self.banned[se].author))
        for alarm in standing:
            return healthy(WAITING, alarm.reason)
        if transformation.is_policy and (doubt := self._doubt(transformation, definition)):
            return healthy(WAITING, doubt)
        return Verdict(True, UP_TO_DATE)

    def _doubt(self, policy: Transformation, definition: Definition) -> Reason | None:
        """Say why it cannot be claimed that each of the policy's files meets its goals, though none is known not to."""
        comparison = self.comparisons[policy.id]
        if comparison.is_catching_up or comparison.basis != policies.basis_of(self.runtime, policy, definition):
            return Why.GOALS_CHANGED()
        for se in sorted(self.outages.keys() & definition.packer.copies_to()):
            return Why.COPIES_UNSEEN(se=se, reason=self.outages[se])
        return None

    def _has_parcels_ahead(self, transformation: Transformation, reason: Reason) -> bool:
        if self.censuses[transformation.id].live_parcels:
            return True
        is_shared = reason.fields["key"] == "max_in_flight"
        return is_shared and reason.fields["se"] in self.runtime.db.read(counters.traffic).by_se(LIVE_PARCELS)

    def _has_new_request(self, transformation: Transformation) -> bool:
        latest = self.requested.get(transformation.id, EPOCH)
        return transformation.feeder.on and latest > (transformation.fed_at or EPOCH)

    def _problems(self, transformation: Transformation) -> Iterator[Problem]:
        runtime, tid, name, status = self.runtime, transformation.id, transformation.name, transformation.status
        if transformation.may_work:
            yield from _of_yaml_file(runtime, name, Why.BROKEN_DEFINITION)
        if (comparison := self.comparisons.get(tid)) and comparison.missed:
            yield problem("comparison", Why.MISSED_BY_REVIEW(count=comparison.missed, lfn=comparison.example))
        if transformation.is_blocked:
            yield problem(status.value, transformation.reason, first_seen=transformation.since)
        for cause in self.causes(transformation, InputStatus.PROBLEMATIC) if status not in CANCELLED else ():
            yield Problem(
                QUARANTINE, count=cause.files, **asdict(replace(cause, remedy=quarantine_remedy(cause, name)))
            )
        if tid in self.troubled:
            yield from _parcel_alarms(runtime, transformation)
        if transformation.may_work:
            for se, reason in waits.transformation_troubles(runtime, transformation, self.censuses[tid]):
                yield problem(TAPE, reason, se=se)
        if tid in self.troubled:
            yield from self._step_alarms(transformation)
        if (tid in self.troubled or self.departed) and status in HAVE_GOALS and transformation.definition:
            yield from _losses(runtime, transformation, self.departed)
        if self.has_lingering and _destroys(runtime, transformation):
            yield from element_health.of_destroyed_files(runtime, runtime.db.read(bundles.with_destroyed_files, tid))
        if status in HAVE_GOALS and not transformation.may_work and name in runtime.definitions.files:
            yield from _of_yaml_file(runtime, name, Why.BROKEN_AFTERWARDS)

    def _step_alarms(self, transformation: Transformation) -> Iterator[Problem]:
        read, status = self.runtime.db.read, transformation.status
        for alarm in read(alarms.of_steps, transformation.id):
            if alarm.step and alarm.kind != alarms.LEFT and not unbanned(alarm.reason, self.banned):
                yield problem(alarm.step, alarm.reason, f"{alarm.step} {alarm.reason.key}", first_seen=alarm.first_seen)
        for round_, _ in read(rounds.unfinished, transformation.id) if status in (Status.NEW, Status.PAUSED) else ():
            yield problem(ROUNDS, Why.ROUND_WAITS(key=round_.key, name=transformation.name, status=status))


def unbanned(reason: Reason, banned: Collection[str]) -> Reason | None:
    """Return what to say instead of a stored reason, if it names a ban that has ended since."""
    lifted = banned_in(reason).difference(banned)
    return Why.UNBANNED(se=min(lifted)) if lifted else None


def quarantine_remedy(cause: Cause, name: str) -> str:
    goes_on_by_itself = any(Lane(InputStatus.PROBLEMATIC, cause.key).is_for(why) for why in _MENDED_BY_AN_EDIT)
    return (
        cause.remedy if goes_on_by_itself else "; ".join(filter(None, (cause.remedy, with_name(_RETRY_OR_SKIP, name))))
    )


def _of_yaml_file(runtime: Runtime, name: str, why: Why) -> Iterator[Problem]:
    try:
        runtime.definition(name)
    except ConfigError as error:
        yield problem("definition", why(error=error, name=name))


def _parcel_alarms(runtime: Runtime, transformation: Transformation) -> Iterator[Problem]:
    grouped = defaultdict(list)
    for alarm in runtime.db.read(alarms.of_parcels, transformation.id, limit=1000):
        grouped[alarm.kind, alarm.se, alarm.reason.key].append(alarm)
    for (kind, se, _), alike in grouped.items():
        since, latest = min(alarm.first_seen for alarm in alike), alike[0]
        parcels = [show_id(alarm.parcel) for alarm in alike if alarm.parcel]
        yield problem(
            kind,
            latest.reason if kind in OF_SETTLED_PARCELS else latest.reason._replace(detail=""),
            key=f"{kind} {se}",
            count=len(alike),
            se=se or None,
            first_seen=since,
            may_pass=kind in OF_SETTLED_PARCELS or clock.now() - since < _LASTING,
            example=parcels[0],
            last_seen=latest.last_seen,
            times=sum(alarm.times for alarm in alike),
            parcels=parcels,
        )


def _losses(runtime: Runtime, transformation: Transformation, departed: Sequence[str]) -> Iterator[Problem]:
    read, tid, name = runtime.db.read, transformation.id, transformation.name
    unmet, hopeless = (read(unmet_goals.summary, tid, has_a_copy=has_one) for has_one in (True, False))
    if departed and not (transformation.maintains and transformation.may_work):
        body = canonical(read(transformations.definition, transformation.definition))
        done = read(counters.traffic, tid).by_se([ParcelStatus.DONE])
        yield from (has_left(se) for se in departed if json.dumps(se) in body or (se in done and done[se].files_added))
    if not (unmet or hopeless):
        if read(damage.has_unreviewed_loss, tid):
            yield problem(GOALS, Why.LOSS_UNREVIEWED(), may_pass=True)
        return
    for se in repairs.mass_losses(runtime) if (mends := _mends_itself(runtime, transformation)) else ():
        if tid in read(unmet_goals.counts_after_losses_at, se):
            yield problem("mass loss", repairs.mass_loss(runtime, se), se=se)
    if hopeless:
        reason = Why.NO_GOOD_COPY(count=hopeless.files, lfn=hopeless.lfn)
        yield problem(NO_COPY, reason, NO_COPY, count=hopeless.files, example=hopeless.lfn)
    if unmet:
        patience = read(transformations.allowance, transformation, "stuck_after") or timedelta(0)
        may_pass = mends and not (unmet.since and clock.now() - unmet.since > patience)
        why = Why.BEING_REPAIRED if may_pass else Why.NOT_REPAIRED if mends else Why.GOALS_BROKEN
        reason = why(count=unmet.files, example=unmet.example, name=name)
        yield problem(GOALS, reason, GOALS, count=unmet.files, first_seen=unmet.since, may_pass=may_pass)


def _mends_itself(runtime: Runtime, transformation: Transformation) -> bool:
    """Say whether its runs repair its losses, which then need a person only if it cannot, or is late."""
    with suppress(ConfigError):
        is_staging = transformation.may_work and runtime.stored_definition(transformation).feeder.takes_requests
        return is_staging or (transformation.maintains and transformation.may_work)
    return False


def _destroys(runtime: Runtime, transformation: Transformation) -> bool:
    with suppress(ConfigError):
        return bool(transformation.definition) and runtime.stored_definition(transformation).packer.overrides_policies
    return False


def paused_dags(runtime: Runtime) -> set[str]:
    return runtime.db.read(_paused_dags)


def record_paused_dags(runtime: Runtime, is_paused: Mapping[str, bool]) -> None:
    """Store what Airflow says of these DAGs. Nothing is written if it is known already."""

    def updated(tx: Tx) -> list[str]:
        return sorted(name for name in {*_paused_dags(tx), *is_paused} if is_paused.get(name, True))

    if runtime.db.read(updated) != sorted(paused_dags(runtime)):
        runtime.db.write(lambda tx: plugin_state.remember(tx, INSTALLATION, {PAUSED_DAGS: updated(tx)}))


def _paused_dags(tx: Tx) -> set[str]:
    return set(plugin_state.recall(tx, INSTALLATION, [PAUSED_DAGS]).get(PAUSED_DAGS, ()))


def _troubled_among(tx: Tx, tids: Collection[Id]) -> set[Id]:
    """Return those with an alarm, an open round or an unmet goal. A loss that is not reviewed yet may be anyone's."""
    if tx.execute(sa.select(Reviews.c.ReviewID).where(Reviews.c.Loss).limit(1)).first():
        return set(tids)
    records = {StandingAlarms: sa.true(), UnmetGoals: sa.true(), Rounds: ~Rounds.c.Finished}
    queries = (
        sa.select(table.c.TransformationID).where(IsIn(table.c.TransformationID, tids), condition).distinct()
        for table, condition in records.items()
    )
    return {tid for query in queries for tid in tx.execute(query).scalars()}
