"""installation.yaml: the database, the backend and the storage elements."""

import os
import re
from collections.abc import Collection
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from parcelflow.config.document import Document
from parcelflow.config.notifiers import Notifying
from parcelflow.config.registry import find_plugin, plugin_reader
from parcelflow.contracts.backend import BackendSettings
from parcelflow.contracts.catalogue import Catalogue
from parcelflow.contracts.settings import Scope
from parcelflow.contracts.tape import TapeSettings
from parcelflow.model.elements import Element, Link
from parcelflow.model.errors import ConfigError
from parcelflow.model.settings import Listed, Name, Settings, Text, mistake, unknown


class DatabaseSettings(Settings):
    conn_id: Text


AnyBackend = Annotated[BackendSettings, BeforeValidator(plugin_reader("backends", BackendSettings, "builtin"))]
_BUILT_IN: Any = {}


def _tape_driver(value: object, info: ValidationInfo) -> Settings | None:
    return plugin_reader("tape_drivers", TapeSettings, key="via")(value, info) if isinstance(value, dict) else None


class DeclaredElement(Element):
    """An element whose tape driver has been found by its entry point."""

    tape_system: Annotated[TapeSettings | None, BeforeValidator(_tape_driver), Field(alias="tape")] = None


class Installation(Settings):
    database: DatabaseSettings | None = None
    backend: Annotated[AnyBackend, Field(validate_default=True)] = _BUILT_IN
    storage: Annotated[dict[Name, DeclaredElement], Field(min_length=1)]
    groups: dict[Name, Annotated[tuple[str, ...], Listed, Field(min_length=1)]] = {}
    consumers: Annotated[tuple[Name, ...], Listed] = ()
    links: Annotated[tuple[Link, ...], Listed] = ()
    airflow: Notifying = Notifying()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for group, members in self.groups.items():
            if group in self.storage:
                raise mistake(["groups", group], "a storage element has this name too; rename one")
            for member in members:
                if member not in self.storage:
                    raise mistake(["groups", group], unknown("storage element", member, self.storage))
        for name, element in self.storage.items():
            if self.backend.uses_our_workers and not element.url:
                raise mistake(
                    ["storage", name], f"the {self.backend.type} backend needs a `url` for every storage element"
                )
            for key in element.model_fields_set & {"queue", "prune", "third_party"}:
                self._require_our_workers(["storage", name, key])
            if element.bundle and not self.backend.uses_our_workers:
                why = f"the {self.backend.type} backend copies whole files, and its catalogue cannot list a member"
                raise mistake(["storage", name, "bundle"], f"{why}; remove the key")
        return self

    def _require_our_workers(self, location: list[str | int]) -> None:
        if not self.backend.uses_our_workers:
            raise mistake(location, f"the {self.backend.type} backend moves the data itself; remove the key")

    @model_validator(mode="after")
    def _usable_tape(self) -> Self:
        for name, element in self.storage.items():
            if not (tape := element.tape_system):
                continue
            location, backend = ["storage", name, "tape", "via"], self.backend
            if tape.left_to_backend and tape.via != backend.type:
                raise mistake(location, f"this is for the {tape.via} backend; name the site's tape system")
            if not (tape.left_to_backend or backend.uses_our_workers):
                instead = f"`via: {backend.type}` if it has that driver, or else `tape: true`"
                raise mistake(location, f"the {backend.type} backend moves the data itself; write {instead}")
            scheme, is_remote, _ = root_of(element.url or "", Path()).partition("://")
            if tape.schemes and (scheme if is_remote else "") not in tape.schemes:
                wanted = " or ".join(f"{one}://" if one else "a directory" for one in tape.schemes)
                raise mistake(location, f"this driver needs {wanted} as the url of {name}")
        return self

    @model_validator(mode="after")
    def _usable_links(self) -> Self:
        sites, seen = {element.site for element in self.storage.values() if element.site}, set()
        for index, link in enumerate(self.links):
            for key, site in (("from", link.from_), ("to", link.to)):
                if site not in sites:
                    raise mistake(["links", index, key], unknown("site", site, sites))
            if link.from_ == link.to or (link.from_, link.to) in seen:
                raise mistake(["links", index], "a link joins two different sites, and is listed once")
            for key in ("max_transfers", "rate"):
                if getattr(link, key):
                    self._require_our_workers(["links", index, key])
            seen.add((link.from_, link.to))
        return self

    @property
    def queues(self) -> list[str]:
        return sorted({element.queue for element in self.storage.values() if element.queue})

    def scope(self, transformations: Collection[str] | None, timezone: str = "UTC") -> Scope:
        abilities = self.backend.makes_files, self.catalogue_class.has_metadata, self.catalogue_class.keeps_tags
        return Scope(
            self.storage, self.groups, self.backend.type, self.consumers, transformations, timezone, *abilities
        )

    @property
    def catalogue_class(self) -> type[Catalogue]:
        return find_plugin("catalogues", self.backend.catalogue, Catalogue)

    @property
    def stored_scope(self) -> Scope:
        """The scope for reading a stored definition.

        It accepts any SE, because one may have left since it was stored.
        """
        return replace(self.scope(None), elements=_AnyElement(), groups={})


class _AnyElement(dict[str, Element]):
    """Has an element of every name, which meets every condition that a definition can set."""

    def __contains__(self, name: object) -> bool:
        return True

    def __missing__(self, name: str) -> Element:
        return Element(url=name, site=name)


def load_installation(path: Path, folder: Path) -> Installation:
    document = Document(path)
    installation = document.parse(Installation)
    roots = {name: root_of(element.url, folder) for name, element in installation.storage.items() if element.url}
    if pair := overlapping(roots):
        raise ConfigError(document.describe(["storage", pair[1], "url"], overlap_message(*pair)))
    return installation


def root_of(url: str, folder: Path) -> str:
    """Return `url` in one spelling: an absolute path, or a remote URL without its last slash."""
    protocol, separator, rest = url.partition("://")
    if separator and protocol not in ("file", "local"):
        return f"{protocol.lower()}://{re.sub('/+', '/', rest).rstrip('/')}"
    return os.path.abspath(folder / os.path.expanduser(rest if separator else url))


def overlapping(roots: dict[str, str]) -> tuple[str, str] | None:
    for pair in combinations(roots, 2):
        shorter, longer = sorted((roots[name].rstrip("/") + "/" for name in pair), key=len)
        if longer.startswith(shorter):
            return pair
    return None


def overlap_message(first: str, second: str) -> str:
    return f"{first} and {second} overlap, so one file would pass for two copies; give each its own directory"
