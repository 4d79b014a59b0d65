"""The end of a run: close, tell Airflow what has happened, and start the next run if more can move."""

from typing import Any

from airflow.sdk import AssetAlias, Context

from parcelflow.airflow.assets import completed_asset, landed_asset
from parcelflow.airflow.base import TransformationOperator, another_run
from parcelflow.airflow.notifying import MARK, send_gauges
from parcelflow.airflow.operators import ROUNDS_ONLY, round_of, run_options
from parcelflow.health.announcements import Announcement, note_run, unannounced
from parcelflow.model.descriptors import Json
from parcelflow.model.units import counted
from parcelflow.service.campaigns import status
from parcelflow.service.running import monitoring, steps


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
            if (latest := unannounced(runtime, name)).landed:
                note_run(runtime, name, context["dag_run"].run_id, latest)
            self._announce(context, latest)
            send_gauges(monitoring.of_transformation(runtime, ahead.transformation, report.health), name)
        summary = {"status": report.status, "note": report.note, "inputs": report.inputs, "parcels": report.parcels}
        self.log.info(
            "%s is %s (%s); files: %s", name, report.status, report.health.state.lower(), report.files.by_status
        )
        for row in report.waiting:
            self.log.info("%s waiting, because %s", counted(row.files, "file"), row.cause)
        if self.follow_up and (ahead.ready or ahead.awaited):
            context["ti"].xcom_push("return_value", summary)
            raise another_run(self.dag_id, "follow_up", {ROUNDS_ONLY: True} if rounds_only else {})
        return summary

    def _announce(self, context: Context, latest: Announcement) -> None:
        events = context["outlet_events"][self._alias]
        if latest.landed:
            events.add(landed_asset(self.transformation), {se: dict(a._asdict()) for se, a in latest.landed.items()})
        if latest.completed:
            events.add(completed_asset(self.transformation))
        context["ti"].xcom_push(MARK, latest.mark)
