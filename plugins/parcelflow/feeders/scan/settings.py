"""The arguments of `scan`."""

from collections.abc import Collection
from datetime import timedelta
from typing import ClassVar, Literal, Self

from pydantic import ValidationInfo, model_validator

from parcelflow.feeders.scan.readiness import QUIET_DAY, ReadyWhen
from parcelflow.plugin import SE, Duration, Feeder
from parcelflow.plugin.helpers import Directory, Moment, Versioning, is_under, mistake, scope_of


class ScanSettings(Feeder):
    at: SE
    under: Directory = "/"
    watch: bool = False
    full_pass_every: Duration | None = None
    ready_when: ReadyWhen | None = None
    min_age: Duration = timedelta(minutes=1)
    since: Moment | None = None
    tree: bool | None = None
    on_change: Literal["ask", "version"] | None = None
    keep_versions: Duration | None = None

    describes: ClassVar[bool] = False
    makes_checks: ClassVar[bool] = False

    @model_validator(mode="after")
    def _reachable(self, info: ValidationInfo) -> Self:
        element = scope_of(info).elements[self.at]
        if not element.url:
            raise mistake(["at"], f"{self.at} has no url to scan; give it one, or use the catalogue feeder")
        if not (element.can_hold(f"{self.under}/") or is_under(element.lfn_prefix, self.under)):
            raise mistake(["under"], f"{self.at} holds only files under its lfn_prefix, {element.lfn_prefix}")
        if self.keep_versions is not None and not self.versioning:
            raise mistake(["keep_versions"], "this key belongs with `on_change: version`")
        if self.versioning and not scope_of(info).makes_files:
            why = f"the catalogue of {scope_of(info).backend} has one checksum for each name, so it keeps no versions"
            raise mistake(["on_change"], f"{why}; remove the key")
        if self.tree and not scope_of(info).makes_files:
            raise mistake(["tree"], f"the {scope_of(info).backend} backend copies only regular files; remove the key")
        if self.tree and (element.tape or "://" in element.url.removeprefix("file://")):
            raise mistake(["tree"], f"only a directory on disk has links and empty folders, and {self.at} is none")
        return self

    @property
    def versioning(self) -> Versioning | None:
        return Versioning(self.at, self.keep_versions) if self.on_change == "version" else None

    def vouches_for(self, lfn: str) -> str | None:
        return self.ready_when.vouched_for(lfn) if self.ready_when and self.ready_when.is_marker(lfn) else None

    @property
    def quiet_period(self) -> timedelta:
        return max(self.min_age, QUIET_DAY) if self.ready_when else self.min_age

    @property
    def directory(self) -> str:
        return self.under

    @property
    def watches(self) -> Collection[str]:
        return [self.at] if self.watch else ()
