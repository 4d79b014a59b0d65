"""Questions that receipts answer, even after a transformation has been archived."""

from typing import NamedTuple

from parcelflow.model.errors import UsageError
from parcelflow.model.lfn import as_stored
from parcelflow.receipts import history as histories
from parcelflow.receipts import versions
from parcelflow.receipts.history import Event, account
from parcelflow.receipts.reading import Receipt, Summary
from parcelflow.receipts.timing import STEPS
from parcelflow.receipts.writing import FOUND, PUT
from parcelflow.runtime import Runtime
from parcelflow.service.campaigns import status

__all__ = ["FOUND", "PUT", "STEPS", "Event", "Summary", "account"]


class Difference(NamedTuple):
    old: str  # the two definitions' hashes
    new: str
    lines: list[str]
    versions: int  # how many there have been


def history(runtime: Runtime, lfn: str) -> list[Event]:
    """Return the events of a file, with those of its old versions."""
    old = runtime.catalogue.old_versions([name := as_stored(lfn)]).get(name, ())
    events = (
        event for one in (name, *(version.name for version in old)) for event in runtime.db.read(histories.history, one)
    )
    return sorted(events, key=lambda event: event["settled"])


def receipt(runtime: Runtime, name: str) -> Receipt:
    if not (transformation := status.find(runtime, name)).definition:
        raise UsageError(f"{name} has never run, so it has no receipt")
    return Receipt(runtime.db, transformation)


def difference(runtime: Runtime, name: str, old: str | None, new: str | None) -> Difference:
    """Compare two versions of a definition, by default the last two."""
    stored = receipt(runtime, name).definitions
    before = versions.choose(stored, old) if old else stored[-2:][0]
    after = versions.choose(stored, new) if new else stored[-1]
    return Difference(before.hash, after.hash, versions.difference(before, after), len(stored))


def replay(runtime: Runtime, name: str, version: str | None = None) -> str:
    """Return a stored definition as YAML, by default the last."""
    stored = receipt(runtime, name).definitions
    chosen = versions.choose(stored, version) if version else stored[-1]
    return f"# {versions.label(chosen)}\n{versions.as_yaml(chosen)}"
