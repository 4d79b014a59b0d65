"""The folder of transformations: one file each, which may refer to one another."""

import time
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from parcelflow.config.definition import Definition, is_timezone
from parcelflow.config.document import Document
from parcelflow.config.installation import Installation
from parcelflow.model.errors import ConfigError
from parcelflow.model.settings import check_name, unknown

HOUSEKEEPING, JOBS = "parcelflow_housekeeping", "parcelflow_jobs"


class Folder:
    def __init__(self, path: Path, installation: Installation) -> None:
        self.path = path
        self._installation = installation
        self._parsed: dict[str, tuple[Document, Definition]] = {}

    @cached_property
    def files(self) -> dict[str, list[Path]]:
        """Return the YAML files by transformation name. Editors' hidden files are passed over."""
        if not self.path.is_dir():
            raise ConfigError(f"{self.path}: no such folder of transformations")
        files = defaultdict(list)
        for path in sorted(self.path.iterdir()):
            if path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith("."):
                files[path.stem].append(path)
        return dict(files)

    def load(self, name: str) -> Definition:
        """Load one definition. A mistake in a file that it refers to does not stop it from loading."""
        document, definition = self._parse(name)
        graph = self._graph(name)
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            cycle = " -> ".join(reversed(error.args[1]))
            message = f"transformations wait for each other in a cycle: {cycle}; remove one link"
            raise ConfigError(document.describe(["after"] if definition.after else [], message)) from None
        for key, plugin in definition.plugins.items():
            for other in filter(graph.__contains__, plugin.depends_on()):
                upstream = self._parse(other)[1]
                try:
                    plugin.check_against(other, upstream.feeder, upstream.packer)
                except ValueError as error:
                    raise ConfigError(document.describe([key], str(error))) from None
        return definition

    def load_all(self) -> tuple[dict[str, Definition], dict[str, ConfigError]]:
        """Return the good definitions, each after those it depends on, and the errors of the others."""
        good, errors = {}, {}
        for name in self.files:
            try:
                good[name] = self.load(name)
            except ConfigError as error:
                errors[name] = error
        order = TopologicalSorter({name: good[name].depends_on for name in good}).static_order()
        return {name: good[name] for name in order if name in good}, errors

    def _graph(self, start: str) -> dict[str, tuple[str, ...]]:
        graph: dict[str, tuple[str, ...]] = {}
        todo = [start]
        while todo:
            if (name := todo.pop()) not in graph:
                with suppress(ConfigError):
                    graph[name] = self._parse(name)[1].depends_on
                    todo += graph[name]
        return graph

    def _parse(self, name: str) -> tuple[Document, Definition]:
        if name not in self._parsed:
            document = Document(self._file(name))
            timezone = document.data.get("timezone", "UTC")
            scope = self._installation.scope(self.files, timezone if is_timezone(timezone) else "UTC")
            self._parsed[name] = document, document.parse(Definition, scope)
        return self._parsed[name]

    def _file(self, name: str) -> Path:
        if name not in self.files:
            raise ConfigError(f"{self.path}: {unknown('transformation', name, self.files)}")
        path, *twins = self.files[name]
        if twins:
            raise ConfigError(f"{path}: {twins[0].name} has the same name; keep one")
        if name in (HOUSEKEEPING, JOBS) or name in self._installation.consumers:
            raise ConfigError(f"{path}: a consumer or one of parcelflow's own DAGs has this name; rename the file")
        try:
            check_name(name)
        except ValueError as error:
            raise ConfigError(f"{path}: {error}") from None
        return path


_INTERVAL = 0.2


class Edits:
    def __init__(self, *paths: Path) -> None:
        self._paths = paths
        self._contents = self._read()
        self._checked = time.monotonic()
        self._edited = False

    def happened(self) -> bool:
        """Say whether the file has changed. It is read only a few times a second, so this is cheap to call."""
        if not self._edited and time.monotonic() - self._checked > _INTERVAL:
            self._edited, self._checked = self._read() != self._contents, time.monotonic()
        return self._edited

    def _read(self) -> list[bytes] | None:
        try:
            return [path.read_bytes() for path in self._paths]
        except OSError:
            return None
