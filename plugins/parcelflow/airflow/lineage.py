"""The storage that a task read and wrote, under OpenLineage's names."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from parcelflow.engine.runtime import Runtime

Location = tuple[str, str]
"""A namespace and a name."""


@dataclass
class Lineage:
    read: set[Location] = field(default_factory=set)
    written: set[Location] = field(default_factory=set)

    def note(self, runtime: Runtime, *, read: Iterable[str] = (), written: Iterable[str] = ()) -> None:
        self.read.update(_location(runtime, se) for se in read)
        self.written.update(_location(runtime, se) for se in written)

    def facets(self) -> Any:
        # Deferred: only the OpenLineage provider asks, and only with it are these installed.
        from airflow.providers.openlineage.extractors import OperatorLineage
        from openlineage.client.event_v2 import Dataset

        return OperatorLineage(
            inputs=[Dataset(*location) for location in sorted(self.read)],
            outputs=[Dataset(*location) for location in sorted(self.written)],
        )


def _location(runtime: Runtime, se: str) -> Location:
    root = runtime.storages.roots.get(se)
    if root is None:
        return runtime.backend.name, se
    if "://" not in root:
        return "file", root
    url = urlsplit(root)
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}", url.path.strip("/") or "/"
