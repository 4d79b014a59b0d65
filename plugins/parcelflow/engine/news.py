"""What has changed since Airflow was last told: files landed, completion, and the need for a person."""

from dataclasses import dataclass
from datetime import timedelta

from parcelflow.engine import reports
from parcelflow.engine.runtime import Runtime
from parcelflow.model import clock
from parcelflow.model.clock import Id
from parcelflow.model.records import Amount, Json
from parcelflow.model.states import CANCELLED, InputStatus, Status
from parcelflow.model.units import counted, show_duration
from parcelflow.store import alarms, counters, state, transformations
from parcelflow.store.tx import Tx

_LASTING = timedelta(minutes=30)


@dataclass(frozen=True)
class News:
    landed: dict[str, Amount]
    completed: bool
    trouble: str | None
    mark: Json  # for `acknowledge`. Until then the same news is given again, so a crash loses none

    def __bool__(self) -> bool:
        return bool(self.landed or self.completed or self.trouble)


def news(runtime: Runtime, name: str) -> News:
    transformation, read = runtime.transformation(name), runtime.db.read
    if transformation.status in (Status.ARCHIVED, Status.CLEANED):
        return News({}, False, None, None)
    before = read(_announced, transformation.id)
    done = reports.done(runtime, name)
    quarantined = read(counters.census, transformation.id).inputs(InputStatus.PROBLEMATIC).files
    phase = f"{transformation.status} {transformation.since.isoformat()}"
    added = {se: Amount(delta.files_added, delta.bytes_added) for se, delta in done.items()}
    gains = {se: amount.plus(*(-n for n in before["added"].get(se, (0, 0)))) for se, amount in added.items()}

    trouble = None
    alarmed = read(alarms.parcels_alarmed_before, transformation.id, clock.now() - _LASTING) > 0
    if transformation.is_blocked and phase != before["phase"]:
        trouble = f"{name} is {transformation.status}: {transformation.note}"
    elif quarantined > before["quarantined"] and transformation.status not in CANCELLED:
        trouble = f"{name} has {counted(quarantined, 'input')} in quarantine; see `parcelflow alarms`"
    elif alarmed and not before["alarmed"]:
        trouble = f"{name} has had alarms for {show_duration(_LASTING)}; see `parcelflow alarms`"
    return News(
        landed={se: gain for se, gain in gains.items() if gain.files > 0},
        completed=transformation.status is Status.COMPLETED and phase != before["phase"],
        trouble=trouble,
        mark={
            "added": {se: list(amount) for se, amount in added.items()},
            "quarantined": quarantined,
            "phase": phase,
            "alarmed": alarmed,
        },
    )


def acknowledge(runtime: Runtime, name: str, mark: Json) -> None:
    def save(tx: Tx, tid: Id) -> None:
        transformations.lock(tx, tid)
        state.remember(tx, tid, {state.ANNOUNCED: mark})

    if mark:
        runtime.db.write(save, runtime.transformation(name).id)


def note_released(tx: Tx, tid: Id, count: int) -> None:
    """Inputs have left the quarantine, so it is news if as many come back."""
    before = _announced(tx, tid)
    if before["quarantined"]:
        state.remember(tx, tid, {state.ANNOUNCED: before | {"quarantined": max(before["quarantined"] - count, 0)}})


def _announced(tx: Tx, tid: Id) -> Json:
    return state.recall(tx, tid, [state.ANNOUNCED]).get(
        state.ANNOUNCED, {"added": {}, "quarantined": 0, "phase": "", "alarmed": False}
    )
