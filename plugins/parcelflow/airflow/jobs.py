"""The DAG that does what people order in the web pages. The API server itself touches no storage."""

from collections.abc import Mapping
from typing import Any

from airflow.providers.standard.operators.branch import BaseBranchOperator
from airflow.sdk import DAG, Context
from airflow.sdk.exceptions import AirflowFailException
from pydantic import TypeAdapter, ValidationError

from parcelflow.airflow.base import ProjectOperator
from parcelflow.service import jobs
from parcelflow.service.jobs import JobOrder
from parcelflow.service.project import JOBS, Project

_ANYWHERE = "job"
_NEED_NO_SITE = ("plan", "lost", "all_lost")  # a site that has lost its disk may have lost its worker too


def jobs_dag(project: Project, paths: Mapping[str, Any], defaults: Mapping[str, Any]) -> DAG:
    dag = DAG(
        JOBS,
        description="Plans, checks, scans and rulings that were ordered in the Parcelflow pages",
        tags={"parcelflow"},
        is_paused_upon_creation=False,
        default_args={"owner": "parcelflow", **defaults, "retries": 0},
        auto_register=False,
    )
    tasks = [JobOperator(task_id=_ANYWHERE, dag=dag, **paths)]
    if queues := project.installation.queues:
        tasks += [JobOperator(task_id=f"job_{queue}", queue=queue, dag=dag, **paths) for queue in queues]
        by_element = {se: f"job_{one.queue}" for se, one in project.installation.storage.items() if one.queue}
        ChooseSiteOperator(task_id="choose_site", by_element=by_element, dag=dag).set_downstream(tasks)
    return dag


class ChooseSiteOperator(BaseBranchOperator):
    def __init__(self, *, by_element: Mapping[str, str], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.by_element = by_element

    def choose_branch(self, context: Context) -> str:
        job = _job(context)
        return _ANYWHERE if job.kind in _NEED_NO_SITE else self.by_element.get(job.subject, _ANYWHERE)


class JobOperator(ProjectOperator):
    def execute(self, context: Context) -> None:
        job = _job(context)
        if job.kind in jobs.RULINGS and context["ti"].try_number > 1:
            raise AirflowFailException("the storage may have changed since this ruling; order it again on its page")
        with self.runtime() as runtime:
            result = jobs.perform(runtime, job)
        for line in result.lines:
            self.log.info("%s", line)
        if not result.ok:
            raise AirflowFailException(result.lines[0])


def _job(context: Context) -> JobOrder:
    try:
        return TypeAdapter(JobOrder).validate_python(context["dag_run"].conf)
    except ValidationError:
        raise AirflowFailException("this run names no job; order jobs in the Parcelflow pages") from None
