"""The definitions that a transformation has run under."""

import difflib
import io
import json

from ruamel.yaml import YAML

from parcelflow.config.definition import Definition
from parcelflow.database import receipts, transformations
from parcelflow.database.receipts import Part
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.clock import Id, show_time
from parcelflow.model.descriptors import canonical
from parcelflow.model.errors import UsageError
from parcelflow.receipts import receipt_pb2 as pb
from parcelflow.receipts.timing import from_ms, to_ms
from parcelflow.receipts.writing import summary_of


def adopt(tx: Tx, tid: Id, name: str, definition: Definition) -> None:
    upstream: dict[str, pb.Definition] = {}
    visited = {name}

    def visit(names: tuple[str, ...]) -> None:
        for other in names:
            if other not in visited:
                visited.add(other)
                stored = transformations.find(tx, other)
                visit(stored.depends_on if stored else ())
                upstream[other] = _latest(tx, stored.id) if stored else pb.Definition(transformation=other)
                upstream[other].ClearField("upstream")

    visit(definition.depends_on)
    message = pb.Definition(
        transformation=name,
        hash=definition.hash,
        json=canonical(definition.body),
        plugins=definition.providers,
        adopted_ms=to_ms(clock.now()),
        upstream=upstream.values(),
    )
    summary = summary_of(tx, tid)
    summary.definitions += 1
    receipts.add(tx, tid, Part.DEFINITION, summary.definitions, message.SerializeToString())
    receipts.replace(tx, tid, Part.SUMMARY, summary.SerializeToString())


def every(tx: Tx, tid: Id) -> list[pb.Definition]:
    """Return the versions of a definition, oldest first."""
    return [_numbered(tx, tid, number + 1) for number in range(summary_of(tx, tid).definitions)]


def described_keys(tx: Tx, tid: Id) -> set[str]:
    """Return the descriptor keys that the feeder's patterns have filled, in any version."""
    return {key for version in every(tx, tid) for key in json.loads(version.json)["feeder"]["descriptor"]}


def choose(versions: list[pb.Definition], wanted: str) -> pb.Definition:
    """Pick a version by its number, from 1, or by the start of its hash."""
    numbered = {str(number): version for number, version in enumerate(versions, 1)}
    if wanted in numbered:
        return numbered[wanted]
    matching = {version.hash: version for version in versions if len(wanted) >= 4 and version.hash.startswith(wanted)}
    if len(matching) != 1:
        known = ", ".join(f"{number} ({version.hash[:12]})" for number, version in numbered.items())
        raise UsageError(f"{wanted!r} is not one version of {versions[0].transformation}; it has {known}")
    return matching.popitem()[1]


def as_yaml(version: pb.Definition) -> str:
    """Return a YAML file that loads as the same definition."""
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style, yaml.width = False, 10**6
    text.writelines(f"# {plugin}: {provider}\n" for plugin, provider in sorted(version.plugins.items()))
    yaml.dump(json.loads(version.json), text)
    return text.getvalue()


def difference(old: pb.Definition, new: pb.Definition) -> list[str]:
    return list(
        difflib.unified_diff(as_yaml(old).split("\n"), as_yaml(new).split("\n"), label(old), label(new), lineterm="")
    )


def label(version: pb.Definition) -> str:
    return f"{version.transformation} {version.hash[:12]}, since {show_time(from_ms(version.adopted_ms))}"


def _latest(tx: Tx, tid: Id) -> pb.Definition:
    return _numbered(tx, tid, summary_of(tx, tid).definitions)


def _numbered(tx: Tx, tid: Id, number: int) -> pb.Definition:
    return pb.Definition.FromString(receipts.get(tx, tid, Part.DEFINITION, number))
