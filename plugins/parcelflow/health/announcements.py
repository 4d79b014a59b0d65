"""What has changed since Airflow was last told: files landed, completion, and the need for a person."""

from dataclasses import dataclass

from parcelflow.database import counters, plugin_state, transformations
from parcelflow.database.tx import Tx
from parcelflow.health import judge
from parcelflow.health.verdicts import QUARANTINE
from parcelflow.model.clock import Id
from parcelflow.model.descriptors import Json
from parcelflow.model.records import Amount
from parcelflow.model.statuses import InputStatus, ParcelStatus, Status
from parcelflow.runtime import Runtime


@dataclass(frozen=True)
class Announcement:
    landed: dict[str, Amount]
    completed: bool
    trouble: str | None
    mark: Json  # for `acknowledge`. Until then the same announcement is given again, so a crash loses none

    def __bool__(self) -> bool:
        return bool(self.landed or self.completed or self.trouble)


def unannounced(runtime: Runtime, name: str) -> Announcement:
    transformation, read = runtime.transformation(name), runtime.db.read
    if transformation.status in (Status.ARCHIVED, Status.CLEANED):
        return Announcement({}, False, None, None)
    before = read(_announced, transformation.id)
    done = read(counters.traffic, transformation.id).by_se([ParcelStatus.DONE])
    quarantined = read(counters.census, transformation.id).inputs(InputStatus.PROBLEMATIC).files
    phase = f"{transformation.status} {transformation.since.isoformat()}"
    added = {se: Amount(delta.files_added, delta.bytes_added) for se, delta in done.items()}
    gains = {se: amount.plus(*(-n for n in before["added"].get(se, (0, 0)))) for se, amount in added.items()}

    lasting = {p.key: p for p in judge.of_transformation(runtime, transformation).problems if not p.may_pass}
    new = [
        problem
        for key, problem in lasting.items()
        if (
            quarantined > before["quarantined"] if problem.kind == QUARANTINE else key not in before.get("problems", ())
        )
    ]
    trouble = f"{name} needs a person: {new[0].summary}; {new[0].remedy}" if new else None
    return Announcement(
        landed={se: gain for se, gain in gains.items() if gain.files > 0},
        completed=transformation.status is Status.COMPLETED and phase != before["phase"],
        trouble=trouble,
        mark={
            "added": {se: list(amount) for se, amount in added.items()},
            "quarantined": quarantined,
            "phase": phase,
            "problems": list(lasting),
        },
    )


def acknowledge(runtime: Runtime, name: str, mark: Json) -> None:
    def save(tx: Tx, tid: Id) -> None:
        transformations.lock(tx, tid)
        plugin_state.remember(tx, tid, {plugin_state.ANNOUNCED: mark})

    if mark:
        runtime.db.write(save, runtime.transformation(name).id)


def _announced(tx: Tx, tid: Id) -> Json:
    return plugin_state.recall(tx, tid, [plugin_state.ANNOUNCED]).get(
        plugin_state.ANNOUNCED, {"added": {}, "quarantined": 0, "phase": ""}
    )
