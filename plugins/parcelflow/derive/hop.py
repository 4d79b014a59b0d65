"""The Derive operation: one Parquet file in, and several out, a batch of rows at a time."""

import base64
import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from parcelflow.derive import planner, sql
from parcelflow.derive.evaluation import evaluate, schemas
from parcelflow.derive.planner import Node, Query
from parcelflow.plugin.helpers import ContentError, Json

ROWS = 65_536
"""In a batch, and in each row group written. With fixed groups, a sink's bytes do not depend on its route."""

_SOURCE_SCHEMA = b"parcelflow.source_schema"
"""Intermediates carry it, so that every hop works out the same plan."""


def query_of(where: str | None, columns: Sequence[tuple[str, str]]) -> Query:
    return Query(sql.conjuncts(where) if where else (), {name: sql.expression(text) for name, text in columns} or None)


def run(source: Path, given: str, targets: Sequence[Path]) -> None:
    """Run one hop.

    `given` has the queries, the tree and this node's name. `targets` are its sinks, then its children.
    """
    sinks, tree, at = (json.loads(given)[key] for key in ("sinks", "tree", "at"))
    queries, root = {sink: query_of(*query) for sink, query in sinks.items()}, _node(tree)
    with opened(source) as file, sql.connect() as connection, ExitStack() as stack:
        original = file.schema_arrow.remove_metadata() if at == root.se else _carried_schema(file)
        hops = planner.plan(queries, root, original.names)
        hop, label = hops[at], {_SOURCE_SCHEMA: base64.b64encode(original.serialize())}
        typed = schemas(connection, hops.values(), original)[at]
        writers = [
            stack.enter_context(closing(_Writer(path, schema if output.is_sink else schema.with_metadata(label))))
            for path, output, schema in zip(targets, hop.outputs, typed, strict=True)
        ]
        for batch in _batches(file, list(hop.reads.values())):
            for writer, table in zip(writers, evaluate(connection, hop, batch), strict=True):
                writer.write(table)


@contextmanager
def opened(source: Path) -> Iterator[pq.ParquetFile]:
    with _blaming_the_file():
        file = pq.ParquetFile(source, pre_buffer=False, buffer_size=1 << 20)
    with file:
        yield file


def _batches(file: pq.ParquetFile, columns: Sequence[str]) -> Iterator[pa.Table]:
    with _blaming_the_file():
        for group in range(file.num_row_groups):  # one reader for them all would keep what it has read
            for batch in file.iter_batches(ROWS, [group], columns, use_threads=False):
                yield pa.Table.from_batches([batch])


@contextmanager
def _blaming_the_file() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None):
            raise
        raise ContentError("the file is not Parquet, or is damaged", str(error)) from None


def _carried_schema(file: pq.ParquetFile) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(file.schema_arrow.metadata[_SOURCE_SCHEMA])))


def _node(tree: Json) -> Node:
    se, sinks, children = tree
    return Node(se, sinks, [*map(_node, children)])


class _Writer:
    def __init__(self, path: Path, schema: pa.Schema) -> None:
        texts = [field.name for field in schema if not pa.types.is_primitive(field.type)]
        self._file = pq.ParquetWriter(path, schema, compression="zstd", use_dictionary=texts)  # it bloats measurements
        self._waiting = schema.empty_table()

    def write(self, table: pa.Table) -> None:
        # Combined at once, or a few rows would keep each whole batch that they are slices of.
        self._waiting = pa.concat_tables([self._waiting, table.cast(self._waiting.schema)]).combine_chunks()
        while len(self._waiting) >= ROWS:
            self._file.write_table(self._waiting[:ROWS])
            self._waiting = self._waiting[ROWS:]

    def close(self) -> None:
        with self._file:
            if len(self._waiting):
                self._file.write_table(self._waiting)
