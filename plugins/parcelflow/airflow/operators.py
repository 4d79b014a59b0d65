"""Feed, pack, dispatch and transfer as tasks. Each calls the engine's step once."""

from collections.abc import Mapping
from typing import Any

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from parcelflow.airflow.base import ProjectOperator, TransformationOperator, author
from parcelflow.engine import health, lifecycle
from parcelflow.engine.dispatch import dispatch
from parcelflow.engine.feed import ROUNDS, feed
from parcelflow.engine.housekeeping import keep_house
from parcelflow.engine.news import news
from parcelflow.engine.outlook import outlook
from parcelflow.engine.pack import pack
from parcelflow.engine.rounds import round_for
from parcelflow.engine.runtime import Runtime
from parcelflow.engine.transfer import transfer
from parcelflow.model.errors import UnavailableError, UsageError
from parcelflow.model.records import Json, Round
from parcelflow.model.states import Status
from parcelflow.model.units import parse_moment
from parcelflow.store import step_alarms

ROUNDS_ONLY = "rounds_only"
"""In the conf of a run that follows up a round, which must leave the bookmark alone too."""


class _OpeningOperator(TransformationOperator):
    """With `skip_if_idle`, the task is skipped, and the rest of the run with it, when there is nothing to do."""

    def __init__(self, *, skip_if_idle: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.skip_if_idle = skip_if_idle

    def _skip_if_idle(self, runtime: Runtime, *, packed: bool) -> None:
        if self.skip_if_idle:
            ahead = outlook(runtime, self.transformation)
            status, note = ahead.transformation.status, ahead.transformation.note
            to_pack = not packed and status is Status.ACTIVE and ahead.census.waiting
            alarms = runtime.db.read(step_alarms.standing, ahead.transformation.id)
            to_clear = any(alarm.step not in ("feed", ROUNDS) for alarm in alarms)  # only their own steps can do that
            if not (to_pack or to_clear or ahead.busy or news(runtime, self.transformation)):
                raise AirflowSkipException(f"nothing can move now; {status}" + (f": {note}" if note else ""))


class FeedOperator(_OpeningOperator):
    """A backfill run feeds its day as a round. The run's `round`, `since`, `until` and `flush` are honoured."""

    def execute(self, context: Context) -> dict[str, int]:
        name, options = self.transformation, run_options(context)
        with self.runtime() as runtime:
            definition = self.hook.project.definitions.load(name)
            round_ = round_of(context, definition.timezone)
            counts = self.tell(feed(runtime, name, definition, round_, rounds_only=bool(options.get(ROUNDS_ONLY))))
            problems = health.of_transformation(runtime, runtime.transformation(name)).problems if round_ else ()
            for problem in (problem for problem in problems if problem.kind == ROUNDS):
                raise AirflowFailException(f"{problem.cause}; {problem.remedy}. The round is kept, and then goes on")
            if options.get("flush") and runtime.transformation(name).may_work:
                lifecycle.apply(runtime, name, lifecycle.flush, author(context))
            self._skip_if_idle(runtime, packed=False)
        return counts


class PackOperator(_OpeningOperator):
    def execute(self, context: Context) -> dict[str, int]:
        name = self.transformation
        with self.runtime() as runtime:
            counts = self.tell(pack(runtime, name, self.hook.project.definitions.load(name)))
            if counts.keys() <= {"inputs waiting"}:
                self._skip_if_idle(runtime, packed=True)
        return counts


class DispatchOperator(TransformationOperator):
    def execute(self, context: Context) -> dict[str, int]:
        with self.runtime() as runtime:
            return self.tell(dispatch(runtime, self.transformation))


class TransferOperator(TransformationOperator):
    """Works on the built-in backend's queue. Any number may run at once; `worker` only tells mapped ones apart.

    `serves` limits it to the storage elements with that `queue`; "" is those with none.
    """

    def __init__(self, *, serves: str | None = None, worker: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.serves = serves
        self.worker = worker

    def execute(self, context: Context) -> dict[str, int]:
        with self.runtime() as runtime:
            return self.tell(transfer(runtime, self.transformation, self.serves))


class HousekeepingOperator(ProjectOperator):
    def execute(self, context: Context) -> dict[str, Json]:
        with self.runtime() as runtime:
            report = keep_house(runtime)
        for name, holding in report["still holding"].items():
            self.log.info("%s still holds %s", name, holding)
        for se, cause in report["storage"].items():
            self.log.warning("%s needs a person: %s", se, cause)
        if report["errors"]:
            raise UnavailableError("; ".join(f"{name}: {error}" for name, error in report["errors"].items()))
        return report


def run_options(context: Context) -> Mapping[str, Any]:
    return {**context.get("params", {}), **(context["dag_run"].conf or {})}


def round_of(context: Context, timezone: str) -> Round | None:
    """Clearing a run changes its own key, and a task's retry does not."""
    run, options = context["dag_run"], run_options(context)
    own_key = f"{run.run_id}#{run.clear_number}"
    if run.run_type == "backfill":
        return round_for(own_key, run.data_interval_start, run.data_interval_end)
    try:
        since, until = (parse_moment(options[k], timezone) if options.get(k) else None for k in ("since", "until"))
    except ValueError as error:
        raise UsageError(str(error)) from None
    return round_for(options.get("round") or (own_key if since or until else None), since, until)
