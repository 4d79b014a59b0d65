"""A step that fails, or cannot see all that it should, leaves an alarm. The alarm stays until the step does better."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from parcelflow.engine.runtime import Runtime
from parcelflow.model.clock import Id
from parcelflow.model.errors import ParcelflowError, StorageError, UsageError
from parcelflow.model.records import Reason
from parcelflow.store import step_alarms, transformations
from parcelflow.store.step_alarms import FAILURE
from parcelflow.store.tx import Tx


@contextmanager
def recording_failure(runtime: Runtime, name: str, step: str) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise  # the request was wrong, and the transformation is as it was
    except Exception as error:
        words = str(error) if isinstance(error, ParcelflowError) else repr(error)
        remedy = error.remedy if isinstance(error, StorageError) else "put that right; the next run tries again"
        with suppress(ParcelflowError):  # the database may be what failed
            if transformation := runtime.db.read(transformations.find, name):
                reason = Reason(f"{step} failed", words, remedy)
                runtime.db.write(step_alarms.set_failure, transformation.id, step, reason)
        raise
    clear_failure(runtime, name, step)


def clear_failure(runtime: Runtime, name: str, step: str) -> None:
    if tid := runtime.db.read(_if_failed, name, step):
        runtime.db.write(step_alarms.set_failure, tid, step, None)


def record_findings(runtime: Runtime, tid: Id, step: str, findings: Sequence[Reason]) -> None:
    """`findings` are all that the step could not see or do this time. They replace the last time's."""
    standing = runtime.db.read(step_alarms.standing, tid)
    if [alarm.cause for alarm in standing if alarm.step == step and alarm.number != FAILURE] != [*map(str, findings)]:
        runtime.db.write(step_alarms.set_findings, tid, step, findings)


def _if_failed(tx: Tx, name: str, step: str) -> Id | None:
    transformation = transformations.find(tx, name)
    standing = step_alarms.standing(tx, transformation.id) if transformation else []
    return transformation.id if transformation and any(a[:2] == (step, FAILURE) for a in standing) else None
