"""The steps of the cycle, one at a time, as Airflow's tasks and `parcelflow run` take them."""

from contextlib import suppress

from parcelflow.core import quarantine
from parcelflow.core.remaining_work import RemainingWork, remaining_work
from parcelflow.core.rounds import kind_for, round_for
from parcelflow.core.steps import close as closing
from parcelflow.core.steps import feed as feeding
from parcelflow.core.steps import pack as packing
from parcelflow.core.steps.dispatch import dispatch
from parcelflow.core.steps.poll import anything_ended, poll
from parcelflow.database import counters, transformations
from parcelflow.database.tx import Tx
from parcelflow.health import alarms, judge
from parcelflow.health.announcements import has_news, unannounced
from parcelflow.health.verdicts import Problem
from parcelflow.model.clock import Timer
from parcelflow.model.errors import ConfigError
from parcelflow.model.records import Round, RoundKind
from parcelflow.model.results import StepResult
from parcelflow.model.statuses import CANCELLED, Status
from parcelflow.replicas import repairs
from parcelflow.runtime import STEP_SECONDS, Runtime
from parcelflow.service.running.processes import transfer
from parcelflow.staging import requests
from parcelflow.tape import polling

__all__ = ["RemainingWork", "anything_ended", "dispatch", "kind_for", "poll", "remaining_work", "round_for", "transfer"]


def feed(
    runtime: Runtime, name: str, round_: Round | None = None, *, rounds_only: bool = False, timer: Timer | None = None
) -> StepResult:
    definition = runtime.definition(name)
    if round_ and round_.kind is RoundKind.DAMAGE and definition.feeder.takes_requests:
        round_ = None  # every run of staging restores what its requests have lost
    result = feeding.feed(runtime, name, definition, round_, rounds_only=rounds_only, timer=timer)
    if (transformation := runtime.transformation(name)).status is Status.ACTIVE:
        quarantine.retry_if_limits_changed(runtime, transformation)
        packing.check_packer(runtime, transformation, definition)
    if definition.feeder.takes_requests:
        requests.clear_quarantine(runtime, transformation)
        requests.wake_ended(runtime, transformation)
    return result


def pack(runtime: Runtime, name: str) -> StepResult:
    """Pack, and then ask for the recalls that inputs have begun to wait for."""
    before = runtime.db.read(_lanes_and_work, name)
    result = pack_meanwhile(runtime, name, STEP_SECONDS)
    if runtime.db.read(_lanes_and_work, name) != before:
        polling.update_recalls(runtime)
    return result


def pack_meanwhile(runtime: Runtime, name: str, seconds: float) -> StepResult:
    """Pack while bytes flow. Recalls wait for the next poll of their tape system, so that they go out in bulk."""
    polling.poll_if_due(runtime)
    return packing.pack(runtime, name, runtime.definition(name), seconds)


def _lanes_and_work(tx: Tx, name: str) -> object:
    transformation = transformations.find(tx, name)
    return transformation and (counters.census(tx, transformation.id).lanes, transformation.has_work)


def close(runtime: Runtime, name: str) -> StepResult:
    """Close, feed the repairs that this cycle has shown a policy to need, and release the recalls that nobody needs."""
    before, result = runtime.transformation(name), closing.close(runtime, name)
    if before.is_policy:
        result += repairs.feed_repairs(runtime, before.id, Timer(STEP_SECONDS))
    if before.has_work or before.status in CANCELLED:
        polling.update_recalls(runtime)
    with suppress(ConfigError):  # the verdict says so, and closing does not depend on the YAML file
        packing.check_packer(runtime, runtime.transformation(name), runtime.definition(name))
    return result


def is_idle(runtime: Runtime, name: str, *, packed: bool) -> bool:
    """Say whether the rest of a run would find nothing to do, nothing to announce, and no alarm to clear."""
    ahead = remaining_work(runtime, name)
    to_pack = not packed and ahead.transformation.status is Status.ACTIVE and ahead.census.waiting
    standing = runtime.db.read(alarms.of_steps, ahead.transformation.id)
    to_clear = any(alarm.step not in ("feed", alarms.ROUNDS, alarms.PACKER, alarms.VERSIONS) for alarm in standing)
    return not (to_pack or to_clear or ahead.busy or unannounced(runtime, name) or has_news(runtime, name))


def why_rounds_wait(runtime: Runtime, name: str) -> list[Problem]:
    problems = judge.of_transformation(runtime, runtime.transformation(name)).problems
    return [problem for problem in problems if problem.kind == alarms.ROUNDS]
