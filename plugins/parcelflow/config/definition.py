"""A transformation's YAML file."""

import hashlib
import zoneinfo
from datetime import timedelta
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, SerializeAsAny, field_validator, model_validator

from parcelflow.config.notifiers import Notifying
from parcelflow.config.registry import plugin_reader, provider
from parcelflow.contracts.action import Action, FailurePolicy
from parcelflow.contracts.feeder import Feeder
from parcelflow.contracts.packer import Packer
from parcelflow.contracts.settings import Plugin, TransformationName
from parcelflow.model.descriptors import canonical
from parcelflow.model.settings import Count, Duration, Listed, Name, Settings, Text, mistake
from parcelflow.model.statuses import Status
from parcelflow.model.units import parse_duration

AnyFeeder = Annotated[SerializeAsAny[Feeder], BeforeValidator(plugin_reader("feeders", Feeder))]
AnyPacker = Annotated[SerializeAsAny[Packer], BeforeValidator(plugin_reader("packers", Packer))]
AnyAction = Annotated[SerializeAsAny[Action], BeforeValidator(plugin_reader("actions", Action))]
AnyPolicy = Annotated[
    SerializeAsAny[FailurePolicy], BeforeValidator(plugin_reader("failure_policies", FailurePolicy, "retry"))
]
Actions = Annotated[tuple[AnyAction, ...], Listed, Field(validate_default=True)]

_CHECKS: Any = ("check_fed", "check_goals")
_WAITS: Any = ("wait_for_holds", "wait_for_dependants")
_RETRY: Any = "retry"


class AirflowSettings(Notifying):
    pool: Text | None = None
    queue: Text | None = None
    retries: Annotated[int, Field(strict=True, ge=0)] = 2


class Definition(Settings):
    description: str = ""
    owner: Text | None = None
    tags: Annotated[tuple[Annotated[Text, Field(max_length=100)], ...], Listed] = ()
    schedule: Text | None = None
    timezone: Text = "UTC"
    after: Annotated[tuple[TransformationName, ...], Listed] = ()
    feeder: AnyFeeder
    packer: AnyPacker
    on_failure: Annotated[AnyPolicy, Field(validate_default=True)] = _RETRY
    deadline: Annotated[Duration, Field(gt=timedelta(0))] | None = None
    stuck_after: Duration = timedelta(hours=6)
    workers: Annotated[Count, Field(le=256)] = 1
    priority: Annotated[Count, Field(le=10)] | None = None  # left unset, it keeps the hash of an older definition
    maintain: Annotated[bool, Field(strict=True)] | None = None  # so does this
    finalize: Actions = _CHECKS
    archive: Actions = _WAITS
    cancel: Actions = _WAITS
    airflow: AirflowSettings = AirflowSettings()

    @field_validator("schedule", mode="before")
    @classmethod
    def _duration_or_cron(cls, schedule: object) -> object:
        text = str(schedule)
        if len(text.split()) == 5 or text.startswith("@"):
            from croniter import CroniterError, croniter  # deferred: slow to import

            try:
                croniter(text).get_next()
            except CroniterError:
                raise ValueError(f"{text!r} is not a cron line that ever fires; write it like '0 6 * * *'") from None
        elif parse_duration(schedule) < timedelta(seconds=1):
            raise ValueError("the shortest schedule is 1s; remove the key to run only when triggered")
        return schedule

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, timezone: str) -> str:
        if not is_timezone(timezone):
            raise ValueError(f"unknown time zone {timezone!r}; write it like Europe/Zurich")
        return timezone

    @model_validator(mode="after")
    def _compatible(self) -> Self:
        try:
            self.packer.check_feeder(self.feeder)
        except ValueError as error:
            raise mistake(["packer"], str(error)) from None
        if self.packer.keeps_versions and self.packer.frees_from():
            self.feeder.offer_old_versions()
        if self.maintain and not self.packer.maintainable:
            raise mistake(["maintain"], f"the {self.packer.type} packer has no goals to maintain; remove the key")
        if self.maintain and not self.feeder.repeatable:
            raise mistake(
                ["maintain"], f"the files of the {self.feeder.type} feeder cannot come round again; remove the key"
            )
        return self

    @cached_property
    def body(self) -> dict[str, Any]:
        """Return the validated definition with its defaults filled in. It reads back as an equal definition."""
        return self.model_dump(mode="json", exclude_none=True)

    @cached_property
    def hash(self) -> str:
        return hashlib.sha256(canonical([self.body, self.providers]).encode()).hexdigest()[:32]

    @cached_property
    def providers(self) -> dict[str, str]:
        """The package and version that each of its plugins comes from."""
        groups: dict[str, tuple[Plugin, ...]] = {
            "feeders": (self.feeder,),
            "packers": (self.packer,),
            "failure_policies": (self.on_failure,),
            "actions": (*self.finalize, *self.archive, *self.cancel),
        }
        return {f"{group}.{p.type}": provider(group, p.type) for group, plugins in groups.items() for p in plugins}

    @property
    def interval(self) -> timedelta | None:
        """The schedule, if it is a duration."""
        is_duration = self.schedule and len(self.schedule.split()) < 5 and not self.schedule.startswith("@")
        return parse_duration(self.schedule) if is_duration else None

    @property
    def plugins(self) -> dict[str, Plugin]:
        return {"feeder": self.feeder, "packer": self.packer}

    @property
    def depends_on(self) -> tuple[Name, ...]:
        return tuple(dict.fromkeys((*self.after, *self.feeder.depends_on(), *self.packer.depends_on())))

    def actions(self, phase: Status) -> tuple[Action, ...]:
        return {Status.FINALIZING: self.finalize, Status.ARCHIVING: self.archive, Status.CANCELLING: self.cancel}[phase]


def is_timezone(name: object) -> bool:
    try:
        zoneinfo.ZoneInfo(str(name))
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        return False
    return True
