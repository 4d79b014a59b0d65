"""The one door from Airflow to the store and the backend."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path

from airflow.dag_processing.bundles.base import get_bundle_storage_root_path
from airflow.sdk import BaseHook, Context, conf, get_current_context

from parcelflow.airflow.assets import landed_asset
from parcelflow.airflow.connections import in_airflow
from parcelflow.health.announcements import landed_in
from parcelflow.model.descriptors import Json
from parcelflow.model.errors import ConfigError, UnavailableError, UsageError
from parcelflow.model.tags import parse_tags
from parcelflow.model.units import parse_moment
from parcelflow.service.campaigns import staging
from parcelflow.service.campaigns.status import status
from parcelflow.service.data import browsing, fetching, putting, usage
from parcelflow.service.data.report import report
from parcelflow.service.project import SYSTEM, Project, Runtime
from parcelflow.service.storage.doctor import try_dirac

Names = str | Sequence[str]


class ParcelflowHook(BaseHook):
    """Without arguments or PARCELFLOW_ variables, the project is the folder above Airflow's DAG folder."""

    def __init__(self, transformations: str | Path | None = None, installation: str | Path | None = None) -> None:
        super().__init__()
        self._paths = transformations, installation

    @cached_property
    def project(self) -> Project:
        return Project.find(*self._paths, default=Path(conf.get("core", "dags_folder")).parent)

    @contextmanager
    def open(self, author: str = SYSTEM) -> Iterator[Runtime]:
        if self.project.uses_implicit_sqlite and (problem := _why_not_sqlite(self.project.folder)):
            raise ConfigError(f"{problem}; set `database` in {self.project.installation_file}")
        with self.project.open(in_airflow, author) as runtime:
            yield runtime

    def status(self, transformation: str) -> dict[str, Json]:
        """Return what `parcelflow status NAME --json` prints."""
        with self.open() as runtime:
            return asdict(status(runtime, transformation))

    def ls(
        self,
        directory: str = "/",
        *,
        at: Names = (),
        missing_at: Names = (),
        fewer_than: int | None = None,
        state: str | None = None,
        unprotected: bool = False,
        where: Names = (),
        older_than: str | timedelta | None = None,
    ) -> Iterator[dict[str, Json]]:
        """Yield what `parcelflow ls --urls --json` prints, one file at a time."""
        with self.open() as runtime:
            wanted = browsing.conditions(
                runtime,
                listed(at),
                listed(missing_at),
                fewer_than,
                state,
                unprotected=unprotected,
                where=where,
                older_than=older_than,
            )
            yield from map(asdict, browsing.ls(runtime, browsing.existing(runtime, directory), wanted, urls=True))

    def du(self, directory: str = "/", *, where: Names = (), by: str | None = None) -> list[dict[str, Json]]:
        top, wanted = browsing.directory(directory), browsing.by_tags(where)
        with self.open() as runtime:
            return [*map(asdict, usage.du_by(runtime, top, by, wanted) if by else usage.du(runtime, top, wanted))]

    def get(
        self, names: Names, to: str | Path, *, where: Names = (), as_of: datetime | str | None = None
    ) -> dict[str, Json]:
        """Fetch files and directories as `parcelflow get` does. Raises, after all the others, if any file fails."""
        with self.open() as runtime:
            existing = [browsing.existing(runtime, name) for name in listed(names)]
            result = fetching.get(
                fetching.Selection(
                    runtime, existing, browsing.by_tags(where), as_of=parse_moment(as_of) if as_of else None
                ),
                Path(to),
            )
        for failure in result.failures:
            raise UnavailableError(f"cannot fetch {failure.example}, because {failure.cause}; {failure.remedy}")
        return asdict(result)

    def put(
        self, paths: Names | Path | Sequence[Path], *, at: str, to: str | None = None, tags: Mapping[str, Json] = {}
    ) -> dict[str, Json]:
        """Bring files in as `parcelflow put` does. Raises, after all the others, if any file fails."""
        try:
            parsed = parse_tags(tags)
        except ValueError as error:
            raise UsageError(str(error)) from None
        try:
            who = author(get_current_context(), with_task=True)
        except RuntimeError:  # this is no task
            who = SYSTEM
        with self.open(who) as runtime:
            result = putting.put(
                runtime, [*map(str, [paths] if isinstance(paths, str | Path) else paths)], to, at, parsed
            )
        for failure in result.failures:
            raise UnavailableError(f"cannot put {failure.example}, because {failure.cause}; {failure.remedy}")
        return asdict(result)

    def landed(self, transformation: str) -> list[dict[str, Json]]:
        """Return the files whose landing has started this task's run, each with `lfn`, `size` and `at`."""
        triggers, name = get_current_context()["triggering_asset_events"], landed_asset(transformation).name
        events = [event for asset, some in triggers.items() if asset.name == name for event in some]
        with self.open() as runtime:
            return landed_in(runtime, transformation, [event.source_run_id for event in events if event.source_run_id])

    def report(
        self, since: datetime | str | None = None, until: datetime | str | None = None, by: str | None = None
    ) -> list[dict[str, Json]]:
        start, end = (parse_moment(moment) if moment else None for moment in (since, until))
        with self.open() as runtime:
            return [*map(asdict, report(runtime, start, end, by))]

    def requests(self, transformation: str) -> list[dict[str, Json]]:
        with self.open() as runtime:
            return [*map(asdict, staging.requests(runtime, transformation))]


def author(context: Context, *, with_task: bool = False) -> str:
    run = context["dag_run"]
    where = [run.dag_id, *[context["ti"].task_id] * with_task, run.run_id]
    return f"{getattr(run, 'triggering_user_name', None) or 'Airflow'} ({', '.join(where)})"


def _why_not_sqlite(folder: Path) -> str | None:
    executor = conf.get("core", "executor")
    if not all("Local" in name for name in executor.split(",")):
        return f"under {executor}, each host would keep an SQLite file of its own"
    checkouts = [get_bundle_storage_root_path()]
    with suppress(RuntimeError):  # this is no task
        if (bundle := getattr(get_current_context()["ti"], "bundle_instance", None)) and bundle.supports_versioning:
            checkouts.append(Path(bundle.path).parent)
    if any(folder.resolve().is_relative_to(checkout.resolve()) for checkout in checkouts):
        return "in a DAG bundle, each version would get an empty SQLite file of its own"
    return None


def listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


class DiracHook(BaseHook):
    """Stands behind the `dirac` connection type and its Test button."""

    conn_name_attr = "dirac_conn_id"
    default_conn_name = "dirac_default"
    conn_type = "dirac"
    hook_name = "DIRAC"

    def __init__(self, dirac_conn_id: str = default_conn_name) -> None:
        super().__init__()
        self.dirac_conn_id = dirac_conn_id

    def test_connection(self) -> tuple[bool, str]:
        finding = try_dirac(lambda: in_airflow(self.dirac_conn_id))
        return finding.ok, finding.message
