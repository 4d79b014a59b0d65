"""Which operation runs where on the way to the sinks, and what each link carries. Pure: no I/O, and no data.

Every filter runs at the source, since a row that no sink wants should not travel. An expression runs once: where
its sinks' ways part, or sooner unless the link has to carry its columns anyway.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from parcelflow.derive.sql import Expression
from parcelflow.plugin.helpers import ContentError


@dataclass(frozen=True)
class Query:
    where: tuple[Expression, ...] = ()  # all must hold
    columns: Mapping[str, Expression] | None = None  # None: all of the source's


class Node(NamedTuple):
    """A storage element that a hop reads, the sinks that the hop writes, and the nodes that it feeds."""

    se: str
    sinks: Sequence[str] = ()
    children: Sequence["Node"] = ()

    @property
    def serves(self) -> list[str]:
        return [*self.sinks, *(sink for child in self.children for sink in child.serves)]

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()


Rows = tuple[tuple[str, ...], ...]
"""Those for which all the flags of any one group are true. `((),)` is every row."""


class Evaluate(NamedTuple):
    """Add a field, which is null outside `rows`: a sink's filter protects its expressions, as in SQL."""

    field: str
    sql: str
    reads: Mapping[str, str]  # the field that holds each column
    rows: Rows
    is_filter: bool = False


class Output(NamedTuple):
    """A file that a hop writes: a sink's, or else the intermediate for the node at the storage element `name`."""

    name: str
    is_sink: bool
    rows: Rows
    copies: Mapping[str, str]  # the field that each of its columns is a copy of
    sparse: Mapping[str, Rows] = {}  # the columns that are needed in only some of its rows, and may be null in the rest


class Hop(NamedTuple):
    se: str
    reads: Mapping[str, str]  # the column of its input that each field is taken from
    steps: Sequence[Evaluate]
    outputs: Sequence[Output]


def plan(queries: Mapping[str, Query], root: Node, source_columns: Sequence[str]) -> dict[str, Hop]:
    """Return the hops by storage element, each after the one that feeds it."""
    return _Planner({sink: queries[sink] for sink in root.serves}, source_columns).plan(root)


class _Planner:
    """Every field has a reserved prefix, so no name of the source or of a sink can clash with another."""

    def __init__(self, queries: Mapping[str, Query], source_columns: Sequence[str]) -> None:
        self._source_columns = source_columns
        self._filters = {sink: query.where for sink, query in queries.items()}
        self._fields: dict[Expression, str] = {}
        for number, condition in enumerate(_in_order(self._filters.values()), 1):
            self._fields[condition] = f"filter.{number}"
        self._values: dict[str, Expression] = {}
        self._wanted = {sink: self._resolve(sink, query) for sink, query in queries.items()}

    def _resolve(self, sink: str, query: Query) -> dict[str, str]:
        """Return the field for each of a sink's columns."""
        if query.columns is None:
            if len(set(self._source_columns)) < len(self._source_columns):
                raise ContentError("two of the file's columns have the same name")
            return {name: f"source.{name}" for name in self._source_columns}
        fields = {}
        for name, value in query.columns.items():
            if value.is_column:
                (fields[name],) = self._reads(value).values()
            else:
                same = (field for field, other in self._values.items() if other == value)
                fields[name] = next(same, f"output.{sink}:{name}")
                self._values[fields[name]] = value
        return fields

    def _reads(self, expression: Expression) -> dict[str, str]:
        fields = {}
        for column in sorted(expression.columns):
            match [name for name in self._source_columns if name.lower() == column]:
                case [name]:
                    fields[name] = f"source.{name}"
                case []:
                    raise ContentError(
                        f"the file has no column {column!r}", f"it has {', '.join(self._source_columns)}"
                    )
                case _:
                    raise ContentError(f"the file has several columns called {column!r}, and SQL ignores case")
        return fields

    def plan(self, root: Node) -> dict[str, Hop]:
        filters = [
            Evaluate(field, condition.sql, self._reads(condition), self._guard(condition), is_filter=True)
            for condition, field in self._fields.items()
        ]
        used = {field for wanted in self._wanted.values() for field in wanted.values()}
        used.update(field for e in (*self._fields, *self._values.values()) for field in self._reads(e).values())
        reads = {f"source.{name}": name for name in self._source_columns if f"source.{name}" in used}
        return {hop.se: hop for hop in self._hops(root, reads, filters)}

    def _guard(self, condition: Expression) -> Rows:
        """Return the rows that have passed the earlier conditions of some sink that tests this one."""
        order = list(self._fields)
        before = order[: order.index(condition)]
        users = [where for where in self._filters.values() if condition in where]
        return _simplified([self._fields[other] for other in before if other in where] for where in users)

    def _hops(self, node: Node, reads: Mapping[str, str], filters: Sequence[Evaluate]) -> Iterator[Hop]:
        present = {*reads, *(step.field for step in filters)}

        def rows(sinks: Iterable[str]) -> Rows:
            """Return the rows that these sinks want. A flag that was not carried here holds for every row that was."""
            return _simplified([f for c in self._filters[s] if (f := self._fields[c]) in present] for s in sinks)

        outputs = [Output(sink, True, rows([sink]), self._wanted[sink]) for sink in node.sinks]
        for child in node.children:
            elsewhere = self._needed(sink for sink in node.serves if sink not in child.serves)
            carried = self._carried(child.serves, present.union(elsewhere)) + self._flags(child.serves, present)
            sent = rows(child.serves)
            users = {field: [sink for sink in child.serves if field in self._used(sink)] for field in carried}
            sparse = {field: rows(sinks) for field, sinks in users.items() if sinks and rows(sinks) != sent}
            outputs.append(Output(child.se, False, sent, {field: field for field in carried}, sparse))
        written = {field for output in outputs for field in output.copies.values()}
        steps = [
            Evaluate(field, value.sql, self._reads(value), rows(s for s in node.serves if field in self._needed([s])))
            for field, value in self._values.items()
            if field in written - present
        ]
        yield Hop(node.se, reads, [*filters, *steps], outputs)
        for child, link in zip(node.children, outputs[len(node.sinks) :], strict=True):
            yield from self._hops(child, link.copies, ())

    def _needed(self, sinks: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(field for sink in sinks for field in self._wanted[sink].values()))

    def _used(self, sink: str) -> set[str]:
        """Return the fields that a sink needs, and those that they are computed from."""
        needed = self._needed([sink])
        return {*needed, *(read for f in needed if f in self._values for read in self._reads(self._values[f]).values())}

    def _carried(self, sinks: Sequence[str], computed: set[str]) -> list[str]:
        """Return the fields to send on to `sinks`, less those that can be computed later from fields that are sent."""
        needed = self._needed(sinks)
        plain = {field for field in needed if field not in self._values}

        def can_wait(field: str) -> bool:
            if field in plain or field in computed or not plain:
                return False
            return plain.issuperset(self._reads(self._values[field]).values())

        return [field for field in needed if not can_wait(field)]

    def _flags(self, sinks: Sequence[str], present: set[str]) -> list[str]:
        """Return the flag columns that tell these sinks' rows apart."""
        users = {
            field: [condition in self._filters[sink] for sink in sinks] for condition, field in self._fields.items()
        }
        return [field for field, uses in users.items() if field in present and any(uses) and not all(uses)]


def _in_order(filters: Iterable[Sequence[Expression]]) -> Iterator[Expression]:
    """Yield each condition once, in each sink's own order unless two sinks disagree about that."""
    queues = [list(where) for where in filters]
    while queues := [queue for queue in queues if queue]:
        ready = (queue[0] for queue in queues if not any(queue[0] in other[1:] for other in queues))
        yield (chosen := next(ready, queues[0][0]))
        queues = [[condition for condition in queue if condition != chosen] for queue in queues]


def _simplified(groups: Iterable[Sequence[str]]) -> Rows:
    """Drop the groups that another group covers."""
    distinct = {frozenset(group) for group in groups}
    return tuple(sorted(tuple(sorted(group)) for group in distinct if not any(other < group for other in distinct)))
