"""The operator's moves on storage elements: scan, ban and unban."""

from dataclasses import dataclass, field
from datetime import datetime

from parcelflow.core.goals import review
from parcelflow.core.runtime import Runtime
from parcelflow.core.wake import wake_all, wake_waiters
from parcelflow.database import bans, transformations
from parcelflow.model import clock
from parcelflow.model.batching import batched
from parcelflow.model.clock import show_time
from parcelflow.model.elements import Ban
from parcelflow.model.errors import UsageError
from parcelflow.model.files import File, Omission, Sighting, Stat
from parcelflow.model.lfn import lfn_problem, quoted

_MOST_NAMED = 20


@dataclass
class Scanned:
    registered: int = 0
    already_known: int = 0
    differing: int = 0
    problems: list[str] = field(default_factory=list)  # the first few files and folders that were not registered
    links: int = 0
    first_links: list[str] = field(default_factory=list)

    def omit(self, omission: Omission) -> None:
        if omission.problem:
            self.note(f"{omission.name} was not scanned: {omission.problem}")
        else:
            self.links += 1
            self.first_links = [*self.first_links, omission.name][:_MOST_NAMED]

    def note(self, problem: str) -> None:
        self.problems = [*self.problems, problem][:_MOST_NAMED]


def scan(runtime: Runtime, se: str) -> Scanned:
    """Register what `se` holds."""
    runtime.require_se(se)
    runtime.storages.require_distinct()
    catalogue, result = runtime.catalogue, Scanned()
    if not catalogue.registers_sightings:
        raise UsageError(f"the {runtime.installation.backend.type} backend has its own catalogue; register files there")
    storage = runtime.open_storage(se)
    if not storage.has_directory(storage.element.lfn_prefix):
        raise UsageError(f"the root directory of {se} ({storage.element.url}) does not exist")

    for listing in batched(storage.walk(storage.element.lfn_prefix, omit=result.omit)):
        usable = {}
        for lfn, stat in listing:
            if problem := lfn_problem(lfn):
                result.note(f"{quoted(lfn)}: {problem}")
            else:
                usable[lfn] = stat
        before = catalogue.files(usable)
        catalogue.record([Sighting(lfn, se, stat, vouched=True, found=True) for lfn, stat in usable.items()])
        new = []
        for lfn, file in catalogue.files(usable).items():
            if se not in file.good:
                result.differing += 1
                result.note(_difference(file, se, usable[lfn]))
            elif lfn in before and se in before[lfn].good:
                result.already_known += 1
            else:
                new.append(lfn)
        result.registered += len(new)
        runtime.progress("files scanned", len(listing))
        wake_waiters(runtime, new)
    runtime.identities.confirm(se)
    review(runtime)
    return result


def _difference(file: File, se: str, stat: Stat) -> str:
    if stat.size != file.size:
        return f"{file.lfn} has {stat.size:,} bytes at {se}, and {file.size:,} in the catalogue"
    return f"{file.lfn} is {file.replicas[se].state if se in file.replicas else 'gone'} at {se}"


def ban(runtime: Runtime, se: str, until: datetime | None) -> None:
    runtime.require_se(se)
    if until and until <= clock.now():
        raise UsageError(f"{show_time(until)} is in the past")
    runtime.db.write(bans.impose, Ban(se, clock.now(), until, runtime.author))
    wake_all(runtime)
    _log(runtime, f"banned {se}" + (f" until {show_time(until)}" if until else ""))


def unban(runtime: Runtime, se: str) -> None:
    runtime.require_se_ever(se)
    runtime.db.write(bans.lift, se)
    wake_all(runtime)
    _log(runtime, f"unbanned {se}")


def _log(runtime: Runtime, message: str) -> None:
    runtime.db.write(transformations.log, transformations.INSTALLATION, message, runtime.author)
