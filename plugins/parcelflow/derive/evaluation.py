"""One hop on one batch of rows. DuckDB evaluates, and Arrow filters and copies."""

from collections.abc import Iterable, Iterator, Mapping
from functools import reduce

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from parcelflow.derive.planner import Evaluate, Hop, Output, Rows
from parcelflow.plugin.helpers import ContentError

Fields = dict[str, pa.ChunkedArray]
_PLAIN = (pa.types.is_primitive, pa.types.is_string, pa.types.is_binary)


def schemas(
    connection: duckdb.DuckDBPyConnection, hops: Iterable[Hop], source: pa.Schema
) -> dict[str, list[pa.Schema]]:
    """Find the schemas of each hop's outputs by running the whole tree on no rows. Every type error shows here."""
    found: dict[str, list[pa.Schema]] = {}
    inputs: dict[str, pa.Table] = {}
    for hop in hops:
        tables = list(evaluate(connection, hop, inputs.get(hop.se, source.empty_table())))
        inputs |= {output.name: table for output, table in zip(hop.outputs, tables, strict=True) if not output.is_sink}
        found[hop.se] = [table.schema for table in tables]
        for field in (field for table in tables for field in table.schema):
            try:
                pq.write_table(pa.schema([field]).empty_table(), pa.BufferOutputStream())
            except pa.ArrowException:
                raise ContentError(f"Parquet cannot store {field.name}, a {field.type}; cast it") from None
    return found


def evaluate(connection: duckdb.DuckDBPyConnection, hop: Hop, table: pa.Table) -> Iterator[pa.Table]:
    """Yield a table for each of the hop's outputs."""
    fields: Fields = {field: table[column] for field, column in hop.reads.items()}
    for step in hop.steps:
        fields[step.field] = _step(connection, step, fields, len(table))
    return (_output(output, fields) for output in hop.outputs)


def _step(connection: duckdb.DuckDBPyConnection, step: Evaluate, fields: Fields, length: int) -> pa.ChunkedArray:
    mask = _mask(step.rows, fields)
    if not step.reads:
        rows = pa.table({"row": pa.nulls(length, pa.int8())})
    else:
        rows = pa.table({column: fields[field] for column, field in step.reads.items()})
    values = _query(connection, step.sql, rows if mask is None else rows.filter(mask))
    if step.is_filter and values.type != pa.bool_():
        raise ContentError(f"the condition {step.sql} is not true or false, but a {values.type}")
    if mask is not None:  # back to where each row was
        places = pc.subtract(pc.cumulative_sum(mask.cast(pa.int64())), 1)
        values = values.take(pc.if_else(mask, places, None))
    return values.fill_null(False) if step.is_filter else values


def _query(connection: duckdb.DuckDBPyConnection, sql: str, rows: pa.Table) -> pa.ChunkedArray:
    try:
        return connection.from_arrow(rows).project(sql).to_arrow_table().column(0)
    except (duckdb.Error, OSError) as error:  # Arrow's reader turns an error in mid-stream into an OSError
        raise ContentError(f"cannot evaluate {sql}", str(error).partition("\n")[0]) from None


def _output(output: Output, fields: Fields) -> pa.Table:
    columns = {column: fields[field] for column, field in output.copies.items()}
    for column, rows in output.sparse.items():
        if _takes_nulls(columns[column].type):
            columns[column] = pc.if_else(_mask(rows, fields), columns[column], None)
    table = pa.table(columns)
    return table if (mask := _mask(output.rows, fields)) is None else table.filter(mask)


def _takes_nulls(kind: pa.DataType) -> bool:
    """Say whether a null of this type is sure to survive Parquet. In a struct or a fixed-size list, it may not."""
    return any(test(kind) for test in _PLAIN) or (pa.types.is_list(kind) and _takes_nulls(kind.value_type))


def _mask(rows: Rows, fields: Mapping[str, pa.ChunkedArray]) -> pa.ChunkedArray | None:
    if () in rows:
        return None
    return reduce(pc.or_, (reduce(pc.and_, (fields[flag] for flag in group)) for group in rows))
