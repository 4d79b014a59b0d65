"""Warnings about definitions that are valid, but would not do what their authors expect."""

from collections.abc import Mapping

from parcelflow.config.definition import Definition
from parcelflow.config.rivals import rivalries
from parcelflow.core.runtime import Runtime


def warnings(definitions: Mapping[str, Definition]) -> list[str]:
    unscheduled = [name for name, definition in definitions.items() if definition.maintain and not definition.schedule]
    return [
        *(rivalry.message for rivalry in rivalries(definitions)),
        *(f"{name} has `maintain` but no `schedule`, so it repairs only when it is triggered" for name in unscheduled),
    ]


def of(runtime: Runtime, name: str) -> list[str]:
    return [one.message for one in rivalries(runtime.definitions.load_all()[0], name)]
