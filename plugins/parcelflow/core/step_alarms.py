"""A step that fails, or cannot see all that it should, leaves an alarm. The alarm stays until the step does better."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from parcelflow.core.runtime import Runtime
from parcelflow.database import step_alarms, transformations
from parcelflow.database.step_alarms import FAILURE
from parcelflow.database.tx import Tx
from parcelflow.model.clock import Id
from parcelflow.model.errors import ParcelflowError, UsageError
from parcelflow.model.reason_codes import Why, dump
from parcelflow.model.reasons import Reason


@contextmanager
def recording_failure(runtime: Runtime, name: str, step: str) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise  # the request was wrong, and the transformation is as it was
    except Exception as error:
        words = str(error) if isinstance(error, ParcelflowError) else repr(error)
        with suppress(ParcelflowError):  # the database may be what failed
            if transformation := runtime.db.read(transformations.find, name):
                reason = Why.STEP_FAILED(step=step, error=words)
                runtime.db.write(step_alarms.set_failure, transformation.id, step, reason)
        raise
    clear_failure(runtime, name, step)


def clear_failure(runtime: Runtime, name: str, step: str) -> None:
    if tid := runtime.db.read(_if_failed, name, step):
        runtime.db.write(step_alarms.set_failure, tid, step, None)


def record_findings(runtime: Runtime, tid: Id, step: str, findings: Sequence[Reason]) -> None:
    """Store all that the step could not see or do this time, in place of the last time's findings."""
    standing = runtime.db.read(step_alarms.standing, tid)
    if [dump(a.reason) for a in standing if a.step == step and a.number != FAILURE] != [*map(dump, findings)]:
        runtime.db.write(step_alarms.set_findings, tid, step, findings)


def _if_failed(tx: Tx, name: str, step: str) -> Id | None:
    transformation = transformations.find(tx, name)
    standing = step_alarms.standing(tx, transformation.id) if transformation else []
    return transformation.id if transformation and any(a[:2] == (step, FAILURE) for a in standing) else None
