"""The one door from Airflow to the store and the backend."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from datetime import datetime
from functools import cached_property
from pathlib import Path

from airflow.dag_processing.bundles.base import get_bundle_storage_root_path
from airflow.sdk import BaseHook, conf, get_current_context

from parcelflow.airflow.connections import in_airflow
from parcelflow.model.descriptors import Json
from parcelflow.model.errors import ConfigError, UnavailableError
from parcelflow.model.units import parse_moment
from parcelflow.service.campaigns import staging
from parcelflow.service.campaigns.status import status
from parcelflow.service.data import browsing, fetching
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
    ) -> Iterator[dict[str, Json]]:
        """Yield what `parcelflow ls --urls --json` prints, one file at a time."""
        with self.open() as runtime:
            wanted = browsing.conditions(
                runtime, _listed(at), _listed(missing_at), fewer_than, state, unprotected=unprotected
            )
            yield from map(asdict, browsing.ls(runtime, browsing.existing(runtime, directory), wanted, urls=True))

    def du(self, directory: str = "/") -> list[dict[str, Json]]:
        with self.open() as runtime:
            return [*map(asdict, browsing.du(runtime, browsing.directory(directory)))]

    def get(self, names: Names, to: str | Path, *, as_of: datetime | str | None = None) -> dict[str, Json]:
        """Fetch files and directories as `parcelflow get` does. Raises, after all the others, if any file fails."""
        with self.open() as runtime:
            existing = [browsing.existing(runtime, name) for name in _listed(names)]
            result = fetching.get(
                fetching.Selection(runtime, existing, as_of=parse_moment(as_of) if as_of else None), Path(to)
            )
        for failure in result.failures:
            raise UnavailableError(f"cannot fetch {failure.example}, because {failure.cause}; {failure.remedy}")
        return asdict(result)

    def report(
        self, since: datetime | str | None = None, until: datetime | str | None = None, by: str | None = None
    ) -> list[dict[str, Json]]:
        start, end = (parse_moment(moment) if moment else None for moment in (since, until))
        with self.open() as runtime:
            return [*map(asdict, report(runtime, start, end, by))]

    def requests(self, transformation: str) -> list[dict[str, Json]]:
        with self.open() as runtime:
            return [*map(asdict, staging.requests(runtime, transformation))]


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


def _listed(names: Names) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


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
