"""The end of a run: close, tell Airflow what has happened, and start the next run if more can move."""

from typing import Any

from airflow.sdk import Asset, AssetAlias, Context
from airflow.sdk.exceptions import AirflowFailException, DagRunTriggerException
from airflow.sdk.observability import stats

from parcelflow.airflow.base import TransformationOperator
from parcelflow.airflow.operators import ROUNDS_ONLY, round_of, run_options
from parcelflow.health.announcements import Announcement, acknowledge, unannounced
from parcelflow.model import clock
from parcelflow.model.descriptors import Json
from parcelflow.model.units import counted
from parcelflow.service.campaigns import status
from parcelflow.service.running import steps

_ANNOUNCEMENT_KEY = "news"


def landed_asset(transformation: str) -> Asset:
    """Return the asset that is updated when the transformation's files have landed.

    The event's extra has the files and bytes, by storage element.
    """
    return Asset(f"parcelflow/{transformation}/landed")


def completed_asset(transformation: str) -> Asset:
    return Asset(f"parcelflow/{transformation}/completed")


class CloseOperator(TransformationOperator):
    """With `follow_up`, it triggers its own DAG again while more can move or parcels are in flight."""

    def __init__(self, *, follow_up: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.follow_up = follow_up
        self._alias = AssetAlias(f"parcelflow/{self.transformation}")
        if self._alias not in self.outlets:
            self.outlets = [*self.outlets, self._alias]

    def execute(self, context: Context) -> dict[str, Json]:
        name = self.transformation
        with self.runtime() as runtime:
            rounds_only = bool(run_options(context).get(ROUNDS_ONLY) or round_of(context, "UTC"))
            steps.close(runtime, name)
            ahead = steps.remaining_work(runtime, name, rounds_only=rounds_only)
            report = status.status(runtime, name)
            self._announce(context, unannounced(runtime, name))
            for metric, value in status.metrics(runtime, ahead.transformation).items():
                stats.gauge(f"parcelflow.{name}.{metric}", value)
        summary = {"status": report.status, "note": report.note, "inputs": report.inputs, "parcels": report.parcels}
        self.log.info("%s is %s (%s); inputs: %s", name, report.status, report.health.state.lower(), report.inputs)
        for row in report.waiting:
            self.log.info("%s waiting, because %s", counted(row.files, "file"), row.cause)
        if self.follow_up and (ahead.ready or ahead.awaited):
            context["ti"].xcom_push("return_value", summary)
            raise _another_run(self.dag_id, {ROUNDS_ONLY: True} if rounds_only else {})
        return summary

    def _announce(self, context: Context, latest: Announcement) -> None:
        events = context["outlet_events"][self._alias]
        if latest.landed:
            events.add(landed_asset(self.transformation), {se: dict(a._asdict()) for se, a in latest.landed.items()})
        if latest.completed:
            events.add(completed_asset(self.transformation))
        context["ti"].xcom_push(_ANNOUNCEMENT_KEY, {"trouble": latest.trouble, "mark": latest.mark})


class AlertOperator(TransformationOperator):
    """Follows a CloseOperator, and fails when a person is newly needed, so that Airflow's notifications fire.

    It is a task of its own because a failing `close` could neither update assets nor start the next run.
    """

    def execute(self, context: Context) -> None:
        for task_id in self.upstream_task_ids:
            if latest := context["ti"].xcom_pull(task_ids=task_id, key=_ANNOUNCEMENT_KEY):
                with self.runtime() as runtime:
                    acknowledge(runtime, self.transformation, latest["mark"])
                if latest["trouble"]:
                    raise AirflowFailException(latest["trouble"])


def _another_run(dag_id: str, conf: dict[str, Json]) -> DagRunTriggerException:
    return DagRunTriggerException(
        trigger_dag_id=dag_id,
        dag_run_id=f"follow_up__{clock.now().isoformat()}",
        conf=conf,
        logical_date=None,
        reset_dag_run=False,
        skip_when_already_exists=False,
        wait_for_completion=False,
        allowed_states=[],
        failed_states=[],
        poke_interval=0,
        deferrable=False,
    )
