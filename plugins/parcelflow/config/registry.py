"""Finding plugins by name, through entry points."""

from collections.abc import Callable
from functools import cache
from importlib.metadata import EntryPoints, entry_points
from typing import TypeVar

from pydantic import ValidationInfo

from parcelflow.model.settings import Settings, mistake, unknown

T = TypeVar("T")


@cache
def _installed(group: str) -> EntryPoints:
    return entry_points(group=f"parcelflow.{group}")


@cache
def provider(group: str, name: str) -> str:
    package = _installed(group)[name].dist
    assert package, "an entry point that was found has one"
    return f"{package.metadata['Name']} {package.metadata['Version']}"


@cache
def find_plugin(group: str, name: str, base: type[T]) -> type[T]:
    points = _installed(group)
    targets = {point.value: point for point in points if point.name == name}
    if not targets:
        raise ValueError(unknown("type", name, points.names) + f" (types are the entry points of parcelflow.{group})")
    if len(targets) > 1:
        raise ValueError(f"several packages provide {name!r} ({', '.join(sorted(targets))}); uninstall one")
    (point,) = targets.values()
    try:
        plugin = point.load()
    except Exception as error:  # someone else's module may raise anything
        raise ValueError(f"cannot load {point.value}: {error!r}") from error
    if not (isinstance(plugin, type) and issubclass(plugin, base)):
        raise ValueError(f"{point.value} is not a subclass of {base.__name__}")
    return plugin


def plugin_reader(
    group: str, base: type[Settings], default: str = "", key: str = "type"
) -> Callable[[object, ValidationInfo], Settings]:
    """Return a validator that turns `{type: NAME, ...}`, or a bare NAME, into the plugin with its arguments."""

    def read(value: object, info: ValidationInfo) -> Settings:
        arguments = {key: value} if isinstance(value, str) else value
        if not isinstance(arguments, dict):
            raise ValueError(f"expected keys and values, starting with `{key}`")
        name = arguments.get(key, default)
        if not name:
            raise mistake([key], "this key is required")
        try:
            plugin = find_plugin(group, str(name), base)
        except ValueError as error:
            raise mistake([key], str(error)) from None
        made: Settings = plugin.model_validate({**arguments, key: name}, context=info.context)
        return made

    return read
