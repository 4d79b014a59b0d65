"""Reaching a person: the notifiers that the YAML files name, and the tasks that fail to have them called."""

from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import NoReturn

from airflow.sdk import BaseNotifier, Context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException
from airflow.sdk.observability import stats

from parcelflow.airflow.base import ProjectOperator, TransformationOperator
from parcelflow.health.announcements import acknowledge, in_words, take_news
from parcelflow.model.errors import ConfigError, UnavailableError
from parcelflow.model.reason_codes import Why
from parcelflow.service.project import HOUSEKEEPING, Definition, Notifier, Project
from parcelflow.service.running import monitoring

MARK = "mark"
"""The XCom in which `close` says what it has announced."""
_OUTAGE = "outage"


def send_gauges(gauges: Mapping[str, float], dag_id: str = "") -> None:
    for metric, value in gauges.items():
        stats.gauge(".".join(filter(None, ("parcelflow", dag_id, metric))), value)


def notifiers(project: Project, definition: Definition | None = None) -> list[BaseNotifier]:
    """Return a transformation's notifiers, or else the installation's. One that is unusable must not stop its DAG."""
    own = definition.airflow.notify if definition else None
    built = map(_build, (project.installation.airflow.notify or ()) if own is None else own)
    return [notifier for notifier in built if isinstance(notifier, BaseNotifier)]


def unusable_notifiers(project: Project, definitions: Mapping[str, Definition]) -> dict[str, ConfigError]:
    """Return an error for each DAG whose file names one that cannot be made."""
    lists = {HOUSEKEEPING: project.installation.airflow.notify} | {n: d.airflow.notify for n, d in definitions.items()}
    paths = {HOUSEKEEPING: [project.installation_file]} | project.definitions.files
    return {
        name: ConfigError(f"{paths[name][0]}: airflow.notify: {problem}")
        for name, some in lists.items()
        for problem in map(_build, some or ())
        if isinstance(problem, str)
    }


def _build(settings: Notifier) -> BaseNotifier | str:
    """Return the notifier, or what is wrong with it."""
    module, _, name = settings.type.rpartition(".")
    try:
        kind = getattr(import_module(module), name)
        if not (isinstance(kind, type) and issubclass(kind, BaseNotifier)):
            return f"{settings.type} is not an Airflow notifier"
        return kind(**settings.model_extra or {})
    except Exception as error:  # noqa: BLE001 - it is another package's code
        return f"cannot make {settings.type}: {error}"


class AlertOperator(TransformationOperator):
    """Follows a CloseOperator, and fails when a person is newly needed, so that Airflow's notifications fire.

    It is a task of its own because a failing `close` could neither update assets nor start the next run.
    """

    def execute(self, context: Context) -> None:
        with self.runtime() as runtime:
            for task_id in self.upstream_task_ids:
                acknowledge(runtime, self.transformation, context["ti"].xcom_pull(task_ids=task_id, key=MARK))
            news = take_news(runtime, self.transformation)
        if news:
            raise AirflowFailException(in_words(news))


class HousekeepingAlertOperator(ProjectOperator):
    """Sends the gauges, and fails once for each new problem that no transformation's own run reports."""

    def execute(self, context: Context) -> None:
        project = self.hook.project
        definitions = project.definitions.load_all()[0]
        troubles = {
            name: [Why.UNUSABLE_NOTIFIER(error=e)] for name, e in unusable_notifiers(project, definitions).items()
        }
        has_failed = any(not context["ti"].xcom_pull(task_ids=task_id) for task_id in self.upstream_task_ids)
        troubles[HOUSEKEEPING] = [*troubles.get(HOUSEKEEPING, ()), *[Why.HOUSEKEEPING_FAILED()] * has_failed]
        try:
            with self.runtime() as runtime:
                gauges, news = monitoring.watch(runtime, troubles)
        except (UnavailableError, AirflowFailException) as error:
            self._report_outage(context, str(error))
        context["ti"].xcom_push(_OUTAGE, False)
        send_gauges(gauges)
        if news:
            self._notify_too(definitions[one.name] for one in news if not one.is_element and one.name in definitions)
            raise AirflowFailException(in_words(news))

    def _notify_too(self, concerned: Iterable[Definition]) -> None:
        """Add the transformations' own notifiers to those of the installation, which the task has already."""
        known = list(self.hook.project.installation.airflow.notify or ())
        for settings in (one for definition in concerned for one in definition.airflow.notify or ()):
            if settings not in known and isinstance(notifier := _build(settings), BaseNotifier):
                known.append(settings)
                self.on_failure_callback = [*self.on_failure_callback, notifier]

    def _report_outage(self, context: Context, message: str) -> NoReturn:
        """Without our own database, only Airflow's can say that a person has been told already."""
        was_told = context["ti"].xcom_pull(task_ids=self.task_id, key=_OUTAGE, include_prior_dates=True)
        context["ti"].xcom_push(_OUTAGE, True)
        raise AirflowSkipException(message) if was_told else AirflowFailException(message)
