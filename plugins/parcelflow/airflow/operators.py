"""Feed, pack, dispatch and transfer as tasks. Each runs its step once."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any
from zoneinfo import ZoneInfo

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from parcelflow.airflow.base import ProjectOperator, TransformationOperator, is_paused
from parcelflow.airflow.notifying import send_gauges
from parcelflow.health import judge
from parcelflow.model.descriptors import Json
from parcelflow.model.errors import UnavailableError, UsageError
from parcelflow.model.records import Round
from parcelflow.model.units import counted, parse_moment
from parcelflow.replicas import scrub
from parcelflow.service.campaigns import moves
from parcelflow.service.project import Runtime
from parcelflow.service.running import cycle, monitoring, steps
from parcelflow.service.running.housekeeping import keep_house
from parcelflow.service.running.steps import kind_for, round_for

ROUNDS_ONLY = "rounds_only"
"""In the conf of a run that follows up a round, which must leave the bookmark alone too."""


class _OpeningOperator(TransformationOperator):
    """With `skip_if_idle`, the task is skipped, and the rest of the run with it, when there is nothing to do."""

    def __init__(self, *, skip_if_idle: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.skip_if_idle = skip_if_idle

    def _skip_if_idle(self, runtime: Runtime, *, packed: bool) -> None:
        if self.skip_if_idle and steps.is_idle(runtime, self.transformation, packed=packed):
            verdict = judge.of_transformation(runtime, transformation := runtime.transformation(self.transformation))
            send_gauges(monitoring.of_transformation(runtime, transformation, verdict), self.transformation)
            raise AirflowSkipException(": ".join(filter(None, ("nothing can move now", verdict.state, verdict.cause))))


class FeedOperator(_OpeningOperator):
    """A backfill run checks its day again. The parameters of the trigger form are honoured."""

    def execute(self, context: Context) -> dict[str, int]:
        name, options = self.transformation, run_options(context)
        with self.runtime() as runtime:
            if self.dag_id == name:
                judge.record_paused_dags(runtime, {name: False})
            round_ = round_of(context, runtime.definition(name).timezone)
            counts = self.tell(steps.feed(runtime, name, round_, rounds_only=bool(options.get(ROUNDS_ONLY))))
            for problem in steps.why_rounds_wait(runtime, name) if round_ else ():
                raise AirflowFailException(f"{problem.cause}; {problem.remedy}. The check is kept, and then goes on")
            if options.get("flush") and runtime.transformation(name).may_work:
                moves.make(runtime, name, "flush")
            self._skip_if_idle(runtime, packed=False)
        return counts


class PackOperator(_OpeningOperator):
    def execute(self, context: Context) -> dict[str, int]:
        name = self.transformation
        with self.runtime() as runtime:
            counts = self.tell(result := steps.pack(runtime, name))
            if not result.made_progress:
                self._skip_if_idle(runtime, packed=True)
        return counts


class DispatchOperator(TransformationOperator):
    def execute(self, context: Context) -> dict[str, int]:
        with self.runtime() as runtime:
            return self.tell(steps.dispatch(runtime, self.transformation))


class TransferOperator(TransformationOperator):
    """Works on the built-in backend's queue. Any number may run at once; `worker` only tells mapped ones apart.

    `serves` limits it to the storage elements with that `queue`; "" is those with none. With `keep_moving`, it also
    settles, packs and dispatches as parcels end, so that a limit on bytes in flight does not leave the links idle.
    """

    def __init__(self, *, serves: str | None = None, worker: int = 0, keep_moving: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.serves = serves
        self.worker = worker
        self.keep_moving = keep_moving

    def execute(self, context: Context) -> dict[str, int]:
        with self.runtime() as runtime:
            transfer = cycle.keep_moving if self.keep_moving else steps.transfer
            return self.tell(transfer(runtime, self.transformation, self.serves))

    def on_kill(self) -> None:
        """Stop as Ctrl-C does, so that finished copies are registered. Airflow calls this from its signal handler."""
        raise KeyboardInterrupt


class HousekeepingOperator(ProjectOperator):
    def execute(self, context: Context) -> dict[str, Json]:
        with self.runtime() as runtime:
            paused = {name: bool(is_paused(context, name)) for name in runtime.definitions.files}
            judge.record_paused_dags(runtime, paused)
            report = keep_house(runtime)
        for name, holding in report.holding.items():
            self.log.info("%s still has %s in flight", name, counted(holding.parcels, "parcel"))
        for se, cause in report.ailing.items():
            self.log.warning("%s needs a person: %s", se, cause)
        if report.errors:
            raise UnavailableError("; ".join(f"{name}: {error}" for name, error in report.errors.items()))
        holding_by_name = {name: holding._asdict() for name, holding in report.holding.items()}
        return {"journal rows folded": report.folded, "still holding": holding_by_name, "errors": {}}


class ScrubOperator(ProjectOperator):
    """Reads what is due at one storage element. It fails at once if a file turns out to have no good copy left."""

    def __init__(self, *, se: str, seconds: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.se = se
        self.seconds = seconds

    def execute(self, context: Context) -> dict[str, int]:
        with self.runtime() as runtime:
            result = scrub.scrub(runtime, self.se, self.seconds)
        self.log.info("%s", result)
        if result.without_a_copy:
            raise AirflowFailException(str(result))
        if result.error:  # the element's own verdict reports an outage, and a ban is no fault
            raise AirflowSkipException(str(result))
        return {"copies checked": result.files, "bytes checked": result.bytes, **result.faults}


def run_options(context: Context) -> Mapping[str, Any]:
    return {**context.get("params", {}), **(context["dag_run"].conf or {})}


def round_of(context: Context, timezone: str) -> Round | None:
    """Return the round that this DAG run asks for. Clearing a run gives it a new key, and retrying a task does not."""
    run, options = context["dag_run"], run_options(context)
    own_key = f"{run.run_id}#{run.clear_number}"
    if run.run_type == "backfill":
        return round_for(own_key, run.data_interval_start, run.data_interval_end)
    try:
        since, until = (parse_moment(options[k], timezone) if options.get(k) else None for k in ("since", "until"))
    except ValueError as error:
        raise UsageError(str(error)) from None
    if since and since == until:  # the form cannot refuse that, and it can only mean this one day
        until = since.astimezone(ZoneInfo(timezone)) + timedelta(days=1)
    kind = kind_for(**{option: bool(options.get(option)) for option in ("check_again", "damaged", "adopt")})
    return round_for(options.get("round") or (own_key if since or until or kind else None), since, until, kind)
