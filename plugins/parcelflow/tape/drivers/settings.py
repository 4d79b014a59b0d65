"""The keys of each driver. A driver is imported only when it is used, because its library may be slow or absent."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Annotated, ClassVar, Literal

from pydantic import Field, ValidationInfo, field_validator

from parcelflow.contracts.tape import Location, TapeSettings, TapeSite, TapeSystem
from parcelflow.model.settings import Count, Duration, Text


class CommandSettings(TapeSettings):
    command: Annotated[tuple[Text, ...], Field(min_length=1)]

    @field_validator("command", mode="before")
    @classmethod
    def _not_for_a_shell(cls, command: object) -> object:
        if isinstance(command, str):
            raise ValueError("no shell runs it, so write the program and its arguments as a list: [hsm-helper, -q]")
        return command

    def open(self, site: TapeSite) -> TapeSystem:
        from parcelflow.tape.drivers.command import Command

        return Command(self.command, site.folder, site.element.timeout)


class XRootDSettings(TapeSettings):
    files_per_call: Annotated[Count, Field(le=2000)] = 1000

    schemes: ClassVar = ("root", "roots")

    def open(self, site: TapeSite) -> TapeSystem:
        from parcelflow.tape.drivers.xrootd import Prepare

        return Prepare(site.client)


class RestSettings(TapeSettings):
    files_per_call: Annotated[Count, Field(le=2000)] = 500  # the most that dCache takes by default
    endpoint: Annotated[str, Field(pattern="^https?://")] | None = None
    disk_lifetime: Duration | None = None

    schemes: ClassVar = ("dav", "davs")

    def open(self, site: TapeSite) -> TapeSystem:
        from parcelflow.tape.drivers.rest import TapeRestApi

        return TapeRestApi(site.client, self.endpoint, self.disk_lifetime)


class S3Settings(TapeSettings):
    poll: Duration = timedelta(minutes=30)  # a restore takes hours, and each request is paid for
    storage_class: Literal["GLACIER", "DEEP_ARCHIVE", "GLACIER_IR", "INTELLIGENT_TIERING", "STANDARD"] = "GLACIER"
    tier: Literal["Bulk", "Standard", "Expedited"] = "Bulk"
    days: Count = 3

    schemes: ClassVar = ("s3",)

    @field_validator("tier")
    @classmethod
    def _offered_for_the_class(cls, tier: str, info: ValidationInfo) -> str:
        if tier == "Expedited" and info.data.get("storage_class") == "DEEP_ARCHIVE":
            raise ValueError("S3 has no Expedited restores from DEEP_ARCHIVE; use Standard or Bulk")
        return tier

    def open(self, site: TapeSite) -> TapeSystem:
        from parcelflow.tape.drivers.s3 import Glacier

        site.client.cold_class = None if self.storage_class == "STANDARD" else self.storage_class
        return Glacier(site.client.bucket, self.tier, self.days)


class DiracSettings(TapeSettings):
    """DIRAC waits for migrations and makes recalls. It does not tell us where a file is, so we open none."""

    left_to_backend: ClassVar[bool] = True

    def open(self, site: TapeSite) -> TapeSystem:
        return _OutOfReach()


class _OutOfReach(TapeSystem):
    def locate(self, paths: Sequence[str], ticket: str = "") -> dict[str, Location]:
        return {}

    def recall(self, paths: Sequence[str]) -> str:
        raise AssertionError("recalls are left to the backend")

    def release(self, paths: Sequence[str], ticket: str) -> None:
        raise AssertionError("recalls are left to the backend")
