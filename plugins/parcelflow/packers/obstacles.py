"""What stops one file from being packed."""

from collections.abc import Sequence
from datetime import datetime

from parcelflow.model.context import Context
from parcelflow.model.elements import Access
from parcelflow.model.errors import StorageError
from parcelflow.model.files import File
from parcelflow.model.packer import Delay, Reject
from parcelflow.model.records import CONFLICT, Input, Reason


class Obstacle(Exception):  # noqa: N818 - an ordinary outcome, which never leaves the packer
    def __init__(self, reason: Reason, until: datetime | None = None, *, lasting: bool = False) -> None:
        self.reason, self.until, self.lasting = reason, until, lasting

    def decide(self, inputs: Sequence[Input], bound_for: Sequence[str] = ()) -> Delay | Reject:
        if self.lasting:
            return Reject(inputs, self.reason)
        return Delay(inputs, self.reason._replace(ses=tuple(bound_for)), self.until)


def wait(cause: str, remedy: str, detail: str = "", until: datetime | None = None) -> Obstacle:
    return Obstacle(Reason(cause, detail, remedy), until)


def refuse(cause: str, remedy: str, detail: str = "", se: str | None = None) -> Obstacle:
    return Obstacle(Reason(cause, detail, remedy, (se,) if se else ()), lasting=True)


def closed(context: Context, se: str, access: Access | None = None) -> Obstacle | None:
    if reason := context.closed(se, access):
        return Obstacle(reason, context.bans[se].until if se in context.bans else None)
    return None


def conflicting(file: File) -> Obstacle:
    return Obstacle(CONFLICT._replace(ses=tuple(sorted(file.conflicting))), lasting=True)


def uncatalogued(context: Context) -> Obstacle:
    how = "`parcelflow scan SE` registers it" if context.catalogue.registers_sightings else "register it"
    return refuse("the catalogue does not know the file", f"unless it is misspelt or was destroyed, {how}")


def held(se: str, request: str) -> Obstacle:
    return wait(f"the staging request {request} holds the copy at {se}", "release the request, or let it expire")


def trouble_of(error: StorageError) -> Obstacle:
    if error.permanent:
        return refuse(error.cause, error.remedy, error.detail, error.se)
    return wait(error.cause, error.remedy, error.detail)
