"""What the pages ask of Airflow itself: whether DAGs are paused, and runs."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime, timedelta
from hashlib import sha256
from typing import NamedTuple

import sqlalchemy as sa
from airflow.api.common.mark_tasks import set_dag_run_state_to_success
from airflow.api.common.trigger_dag import trigger_dag
from airflow.exceptions import DagRunAlreadyExists
from airflow.models.dag import DagModel
from airflow.models.dagbag import DBDagBag
from airflow.models.dagrun import DagRun
from airflow.models.log import Log
from airflow.utils.session import create_session
from airflow.utils.state import DagRunState
from airflow.utils.types import DagRunTriggeredByType

from parcelflow.health import judge
from parcelflow.model import clock
from parcelflow.model.descriptors import Json
from parcelflow.model.errors import UsageError
from parcelflow.service import jobs
from parcelflow.service.jobs import JobOrder
from parcelflow.service.project import JOBS
from parcelflow.web.access import Right, Visit

_DEATHS_ARE_SHOWN = timedelta(days=7)
_IS_OPEN = DagRun.state.in_([DagRunState.QUEUED, DagRunState.RUNNING])


class JobRun(NamedTuple):
    kind: str
    state: str
    author: str | None
    ordered: datetime
    run_id: str


def paused(visit: Visit, names: Collection[str]) -> set[str]:
    """Return those of these transformations whose DAGs are paused, and let the verdicts know."""
    found = DagModel.get_paused_dag_ids(list(names))
    judge.record_paused_dags(visit.runtime, {name: name in found for name in names})
    return found


def set_paused(visit: Visit, name: str, *, is_paused: bool) -> None:
    visit.require(Right.EDIT, name)
    with create_session() as session:
        session.execute(sa.update(DagModel).where(DagModel.dag_id == name).values(is_paused=is_paused))
    _audit(visit, name, "pause" if is_paused else "unpause")
    paused(visit, [name])


def stop(visit: Visit, name: str) -> None:
    """Pause a DAG and end its runs, which would otherwise stay as they are for ever."""
    set_paused(visit, name, is_paused=True)
    with create_session() as session:
        for run in session.scalars(sa.select(DagRun).where(DagRun.dag_id == name, _IS_OPEN)).all():
            if dag := DBDagBag().get_dag_for_run(run, session=session):
                set_dag_run_state_to_success(dag=dag, run_id=run.run_id, commit=True, session=session)


def loaded_among(names: Collection[str]) -> set[str]:
    with create_session() as session:
        return set(session.scalars(sa.select(DagModel.dag_id).where(DagModel.dag_id.in_(names), ~DagModel.is_stale)))


def start_run(visit: Visit, name: str, conf: Json = None) -> None:
    """Trigger a transformation's DAG. A paused one is unpaused, or the run would never begin."""
    visit.require(Right.TRIGGER, name)
    if _loaded(name).is_paused:
        set_paused(visit, name, is_paused=False)
    _trigger(visit, name, conf)


def order(visit: Visit, job: JobOrder) -> None:
    """Have a worker do a job. The caller has checked the right that this kind of job needs."""
    if _loaded(JOBS).is_paused:
        raise UsageError(f"the DAG {JOBS} is paused, so nothing would do this job; unpause it first")
    # A ruling's run is named after all that it says, so a form that is sent twice orders it once.
    run_id = f"{job.kind}__{sha256(repr(job).encode()).hexdigest()[:16]}" if job.kind in jobs.RULINGS else None
    with suppress(DagRunAlreadyExists):
        _trigger(visit, JOBS, asdict(job), run_id)


def jobs_of(visit: Visit, subject: str, *, are_plans: bool = False) -> dict[str, object]:
    """Return what a page shows of its jobs: the last result, and the runs that are open or have since died."""
    outcome = jobs.last_outcome(visit.runtime, subject, is_plan=are_plans)
    since = max(outcome.at if outcome else clock.EPOCH, clock.now() - _DEATHS_ARE_SHOWN)
    has_died = (DagRun.state == DagRunState.FAILED) & (DagRun.run_after > since)
    query = sa.select(DagRun.conf, DagRun.state, DagRun.triggering_user_name, DagRun.run_after, DagRun.run_id)
    with create_session() as session:
        rows = session.execute(query.where(DagRun.dag_id == JOBS, _IS_OPEN | has_died).order_by(DagRun.id)).all()
    runs = (JobRun(row.conf.get("kind"), *row[1:]) for row in rows if row.conf and row.conf.get("subject") == subject)
    return {"outcome": outcome, "job_runs": [run for run in runs if (run.kind == "plan") == are_plans]}


def _loaded(dag_id: str) -> DagModel:
    model = DagModel.get_current(dag_id)
    if not model or model.is_stale:
        raise UsageError(f"Airflow has no DAG {dag_id}; a new file takes it a few minutes, and a broken one has none")
    return model


def _trigger(visit: Visit, dag_id: str, conf: Json, run_id: str | None = None) -> None:
    user = visit.user.get_name()
    trigger_dag(dag_id, triggered_by=DagRunTriggeredByType.UI, triggering_user_name=user, conf=conf, run_id=run_id)
    _audit(visit, dag_id, "trigger")


def _audit(visit: Visit, dag_id: str, what: str) -> None:
    with create_session() as session:
        session.add(Log(event=f"parcelflow_{what}", owner=visit.user.get_name(), dag_id=dag_id))
