"""One DAG for each YAML file, built without touching the database."""

import logging
import re
from collections.abc import Iterator, Mapping, MutableMapping
from datetime import timedelta
from pathlib import Path
from typing import Any

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Param, chain, get_parsing_context

from parcelflow.airflow.closing import CloseOperator
from parcelflow.airflow.jobs import jobs_dag
from parcelflow.airflow.notifying import AlertOperator, HousekeepingAlertOperator, notifiers, unusable_notifiers
from parcelflow.airflow.operators import (
    DispatchOperator,
    FeedOperator,
    HousekeepingOperator,
    PackOperator,
    ScrubOperator,
    TransferOperator,
)
from parcelflow.airflow.sensors import PollSensor
from parcelflow.airflow.timetable import CampaignTimetable
from parcelflow.model.errors import ConfigError
from parcelflow.service.project import HOUSEKEEPING, INSTALLATION, JOBS, TRANSFORMATIONS, Definition, Project

log = logging.getLogger(__name__)

Namespace = MutableMapping[str, Any]
Location = str | Path | None

_LONGEST_POLL = _HOUSEKEEPING_INTERVAL = timedelta(minutes=10)


def load_dags(
    namespace: Namespace,
    transformations: Location = None,
    installation: Location = None,
    default_args: Mapping[str, Any] | None = None,
) -> None:
    """Put the DAGs into `namespace`, a DAG file's `globals()`. Relative paths start beside that file.

    `default_args` go to every task, except where a YAML file says otherwise. A broken YAML file is left
    out, because an error here would stop every DAG. `check_dags` reports it.
    """
    project, defaults = _project(namespace, transformations, installation), default_args or {}
    only = get_parsing_context().dag_id  # a task needs its own DAG and no other
    if only in (None, HOUSEKEEPING):
        namespace[HOUSEKEEPING] = _housekeeping(project, defaults)
    if only in (None, JOBS):
        namespace[JOBS] = jobs_dag(project, _paths(project), defaults)
    for name, built in _build_all(project, only, defaults):
        if isinstance(built, DAG):
            namespace[f"parcelflow:{name}"] = built
        else:
            log.error("%s", built)


def check_dags(namespace: Namespace, transformations: Location = None, installation: Location = None) -> None:
    """Raise the definitions' errors. Call it in a DAG file of its own, where Airflow shows them as an import error."""
    project = _project(namespace, transformations, installation)
    errors = [str(built) for _, built in _build_all(project, None, {}) if not isinstance(built, DAG)]
    if errors := [*errors, *map(str, unusable_notifiers(project, project.definitions.load_all()[0]).values())]:
        raise ConfigError("\n" + "\n".join(errors))


def _project(namespace: Namespace, transformations: Location, installation: Location) -> Project:
    here = Path(namespace["__file__"]).absolute().parent
    if not (transformations or installation) and (here.parent / INSTALLATION).exists():
        transformations, installation = here / TRANSFORMATIONS.name, here.parent / INSTALLATION
    paths = [path and (here / path).resolve() for path in (transformations, installation)]
    return Project.find(paths[0], paths[1], default=here.parent)


def _build_all(
    project: Project, only: str | None, defaults: Mapping[str, Any]
) -> Iterator[tuple[str, DAG | ConfigError]]:
    for name, (path, *_) in project.definitions.files.items():
        if only in (None, name):
            try:
                yield name, _campaign(project, name, project.definitions.load(name), path, defaults)
            except ConfigError as error:
                yield name, error
            except Exception as error:  # noqa: BLE001 - whatever Airflow objects to is this file's alone
                yield name, ConfigError(f"{path}: Airflow refuses its DAG: {error}")


def _campaign(project: Project, name: str, definition: Definition, path: Path, defaults: Mapping[str, Any]) -> DAG:
    interval, settings = definition.interval, definition.airflow
    ours = {"owner": "parcelflow", "retries": settings.retries, "retry_delay": timedelta(seconds=15)}
    own = settings.model_dump(exclude={"notify"}, exclude_unset=True) | {"owner": definition.owner}
    dag = DAG(
        name,
        description=definition.description or None,
        doc_md=_documentation(definition, path),
        tags={"parcelflow", *definition.tags},
        schedule=CampaignTimetable(
            definition.schedule, interval.total_seconds() if interval else None, definition.timezone
        ),
        catchup=False,
        max_active_runs=1,
        max_active_tasks=max(16, 2 * definition.workers * (1 + len(project.installation.queues))),
        default_args={**ours, **defaults, **{key: value for key, value in own.items() if value is not None}},
        params=_parameters(),
        auto_register=False,
    )
    shared: dict[str, Any] = {"dag": dag, "transformation": name, **_paths(project)}
    transfers = list(_transfers(project, definition, shared))
    # A site whose worker is down must not keep the others' parcels from settling.
    rule = "all_done_min_one_success" if len(transfers) > 1 else "all_success"
    chain(
        FeedOperator(task_id="feed", skip_if_idle=True, **shared),
        PackOperator(task_id="pack", skip_if_idle=True, **shared),
        DispatchOperator(task_id="dispatch", **shared),
        *([transfers] if transfers else []),
        PollSensor(task_id="poll", trigger_rule=rule, max_wait=min(interval or _LONGEST_POLL, _LONGEST_POLL), **shared),
        CloseOperator(task_id="close", follow_up=True, **shared),
        AlertOperator(task_id="alert", on_failure_callback=_callbacks(defaults, project, definition), **shared),
    )
    dag.validate()
    return dag


def _transfers(project: Project, definition: Definition, shared: dict[str, Any]) -> Iterator[Any]:
    queues = project.installation.queues
    for queue in ("", *queues) if project.installation.backend.uses_our_workers else ():
        arguments = {**shared, "task_id": "transfer", "serves": queue if queues else None, "keep_moving": True}
        arguments |= {"task_id": f"transfer_{queue}", "queue": queue} if queue else {}
        if definition.workers == 1:
            yield TransferOperator(**arguments)
        else:
            yield TransferOperator.partial(**arguments).expand(worker=list(range(definition.workers)))


def _housekeeping(project: Project, defaults: Mapping[str, Any]) -> DAG:
    scrubbed = {se: element for se, element in project.installation.storage.items() if element.scrub}
    dag = DAG(
        HOUSEKEEPING,
        description="Looks after storage and the DAGs that are paused, broken or gone, and reports what needs a person",
        tags={"parcelflow"},
        schedule=_HOUSEKEEPING_INTERVAL,
        catchup=False,
        max_active_runs=3 if scrubbed else 1,  # a long scrub, or a site's dead worker, must not hold up the next run
        dagrun_timeout=2.5 * _HOUSEKEEPING_INTERVAL,  # and three such runs must not hold up all that follow
        is_paused_upon_creation=False,
        default_args={"owner": "parcelflow", "retries": 1, **defaults},
        auto_register=False,
    )
    alerting: dict[str, Any] = {"trigger_rule": "all_done", "on_failure_callback": _callbacks(defaults, project)}
    chain(
        HousekeepingOperator(task_id="keep_house", dag=dag, **_paths(project)),
        [
            HousekeepingAlertOperator(task_id="alert", dag=dag, **alerting, **_paths(project)),
            EmptyOperator(task_id="kept", dag=dag),  # only the last tasks decide whether a run is red
        ],
    )
    for se, element in scrubbed.items():
        arguments = _paths(project) | ({"queue": element.queue} if element.queue else {})
        seconds = 0.95 * _HOUSEKEEPING_INTERVAL.total_seconds()
        ScrubOperator(task_id=f"scrub_{se}", se=se, seconds=seconds, dag=dag, **arguments)
    return dag


def _callbacks(defaults: Mapping[str, Any], project: Project, definition: Definition | None = None) -> list[Any]:
    given = defaults.get("on_failure_callback") or []
    return [*(given if isinstance(given, list | tuple) else [given]), *notifiers(project, definition)]


def _paths(project: Project) -> dict[str, Any]:
    return {"transformations": str(project.transformations_folder), "installation": str(project.installation_file)}


def _documentation(definition: Definition, path: Path) -> str:
    """Return the DAG's documentation. It quotes the whole file, so that any edit makes a new version of the DAG."""
    text = path.read_text(encoding="utf-8-sig")
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    description = re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", definition.description)  # text, not Markdown
    return f"{description}\n\n{fence}yaml\n{text.rstrip()}\n{fence}\n"


def _parameters() -> dict[str, Param]:
    def optional(title: str, description: str, **schema: Any) -> Param:
        return Param(None, type=["null", "string"], title=title, description=description, **schema)

    def switch(title: str, description: str) -> Param:
        return Param(False, type="boolean", title=title, description=description)

    return {
        "check_again": switch("Check again", "Look at the finished files, restore lost copies, and feed missed files."),
        "since": optional("Since", "Check again the files that appeared on or after this day.", format="date"),
        "until": optional(
            "Until", "Those that appeared before this day, or on it if Since is the same.", format="date"
        ),
        "round": optional("Key", "Check again, unless a check has had this key before."),
        "adopt": switch("Adopt", "Have a policy take on the catalogued files that its folder and patterns match."),
        "flush": switch("Flush", "Send short parcels now."),
    }
