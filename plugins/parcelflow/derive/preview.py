"""What `plan` says: the tree and its schemas, worked out on a real file."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pyarrow as pa

from parcelflow.derive import hop, planner, routes, sql
from parcelflow.derive.evaluation import schemas
from parcelflow.derive.planner import Hop, Rows
from parcelflow.derive.settings import Rules
from parcelflow.plugin import ConfigError, Context, Feeder, StorageError
from parcelflow.plugin.helpers import ContentError, Json

_SAMPLES = 5


def preview(rules: Rules, context: Context, feeder: Feeder) -> Mapping[str, Json]:
    """Try the rules on sample files. One odd file is not the definition's fault, so this raises only if none fits."""
    queries, misfit = {name: hop.query_of(*sink.query) for name, sink in rules.sinks.items()}, None
    for lfn, se, schema in _samples(rules, context, feeder):
        try:
            hops = planner.plan(queries, routes.tree(context, se, rules.sinks), schema.names)
            with sql.connect() as connection:
                typed = schemas(connection, hops.values(), schema)
        except ContentError as error:
            misfit = misfit or f"{context.transformation.name} does not fit {lfn}: {error}"
        else:
            return {"schema from": lfn, "hops": [line for at in hops for line in _lines(rules, hops[at], typed[at])]}
    if misfit:
        raise ConfigError(misfit)
    return {"hops": f"none of the first {_SAMPLES} files could be read as Parquet, so columns and types are unchecked"}


def _samples(rules: Rules, context: Context, feeder: Feeder) -> Iterator[tuple[str, str, pa.Schema]]:
    lfns = (c.lfn for page in feeder.feed(context, None, None) for c in feeder.admit(page.candidates) if not c.problem)
    for lfn in islice(lfns, _SAMPLES):
        for se in rules.from_:
            with suppress(StorageError, ContentError), tempfile.TemporaryDirectory() as folder:
                with hop.opened(context.storage(se).as_file(lfn, Path(folder))) as file:
                    schema = file.schema_arrow
                yield lfn, se, schema
                break


def _lines(rules: Rules, one: Hop, typed: list[pa.Schema]) -> Iterator[str]:
    yield f"at {one.se}"
    for step in one.steps:
        yield f"  {step.field} = {step.sql}{_where(step.rows)}"
    for output, schema in zip(one.outputs, typed, strict=True):
        to = (
            f"{', '.join(rules.sinks[output.name].to)}: {output.name}"
            if output.is_sink
            else f"{output.name}: intermediate"
        )
        yield f"  to {to}{_where(output.rows)}"
        for field in schema:
            origin = output.copies[field.name]
            yield f"    {field.name}: {field.type}" + (
                f" <- {origin}" if origin != field.name else _where(output.sparse.get(field.name, ((),)))
            )


def _where(rows: Rows) -> str:
    return "" if () in rows else ", where " + " or ".join(" and ".join(group) for group in rows)
