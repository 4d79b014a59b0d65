"""Short ticks for the scheduler, and whole days for a backfill."""

from datetime import timedelta
from typing import Any

from airflow.timetables.base import DagRunInfo, DataInterval, TimeRestriction, Timetable
from airflow.timetables.trigger import CronTriggerTimetable, DeltaTriggerTimetable
from pendulum import DateTime


class CampaignTimetable(Timetable):
    """Airflow asks with `catchup` only for a backfill, because our DAGs never catch up. A test holds it to that."""

    def __init__(self, schedule: str | None, seconds: float | None, timezone: str) -> None:
        self._schedule, self._seconds, self._timezone = schedule, seconds, timezone
        self.description = f"Every {schedule}" if seconds else schedule or "When triggered"

    @property
    def summary(self) -> str:
        return self.description

    def serialize(self) -> dict[str, Any]:
        return {"schedule": self._schedule, "seconds": self._seconds, "timezone": self._timezone}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> "CampaignTimetable":
        return cls(**data)

    def infer_manual_data_interval(self, *, run_after: DateTime) -> DataInterval:
        return DataInterval.exact(run_after)

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        if restriction.catchup:
            return self._day(last_automated_data_interval, restriction)
        if not self._schedule:
            return None
        ticks: Timetable = (
            DeltaTriggerTimetable(timedelta(seconds=self._seconds))
            if self._seconds
            else CronTriggerTimetable(self._schedule, timezone=self._timezone)
        )
        tick = ticks.next_dagrun_info(
            last_automated_data_interval=last_automated_data_interval, restriction=restriction
        )
        if tick and tick.run_after == self._midnight(tick.run_after):
            return DagRunInfo.exact(tick.run_after.add(seconds=1))  # midnight is that day's backfill's logical date
        return tick

    def _day(self, last: DataInterval | None, restriction: TimeRestriction) -> DagRunInfo | None:
        moment = last.end if last else restriction.earliest
        if moment is None or (restriction.latest and self._midnight(moment) > restriction.latest):
            return None
        start = self._midnight(moment)
        end = self._midnight(start.add(days=1))
        day = DagRunInfo.interval(start.in_timezone("UTC"), end.in_timezone("UTC"))
        return day._replace(run_after=end.subtract(seconds=1))  # Airflow names a backfill's run after this moment

    def _midnight(self, moment: DateTime) -> DateTime:
        return moment.in_timezone(self._timezone).start_of("day")
