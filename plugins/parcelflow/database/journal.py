"""A journalled counter: exact at any moment, and no two writers ever wait for one row."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

import sqlalchemy as sa

from parcelflow.database.bulk import IsIn
from parcelflow.database.tx import Tx
from parcelflow.database.types import TABLE_OPTIONS, serial
from parcelflow.model.batching import BATCH

Key = tuple[Any, ...]
Totals = dict[Key, tuple[int, ...]]
Query: TypeAlias = "sa.Select[*tuple[Any, ...]]"
Recount = Callable[[Any], Sequence[Query]]
"""For one value of the first key column, statements whose rows (keys, then measures) add up to the truth."""


class Counter:
    instances: ClassVar[list["Counter"]] = []
    """Every counter that is declared, a backend's included, for folding and checking."""

    def __init__(
        self,
        metadata: sa.MetaData,
        name: str,
        key: Mapping[str, sa.types.TypeEngine[Any]],
        measures: Sequence[str],
        recount: Recount,
    ) -> None:
        def columns(*, primary: bool) -> list[sa.Column[Any]]:
            keys = [sa.Column(column, kind, primary_key=primary, nullable=False) for column, kind in key.items()]
            return keys + [sa.Column(measure, sa.BigInteger, nullable=False) for measure in measures]

        self.instances.append(self)
        self.name = name
        self.scope = next(iter(key))
        self._key, self._measures, self._recount = list(key), list(measures), recount
        self._folded = sa.Table(name, metadata, *columns(primary=True), **TABLE_OPTIONS)
        self._journal = sa.Table(
            f"{name}Journal",
            metadata,
            sa.Column("JournalID", serial(), primary_key=True),
            *columns(primary=False),
            sa.Index(f"{name}JournalByKey", self.scope),
            **TABLE_OPTIONS,
        )
        # Every step reads the counters many times, and building these costs several times as much as running them.
        self._sum_of_all = self._sum(self._stored(None, 1))
        self._sum_of_one = self._sum(self._stored(sa.bindparam("scope", type_=key[self.scope]), 1))

    def add(self, tx: Tx, key: Key, values: Sequence[int], sign: int = 1) -> None:
        """Count rows that this transaction has really changed."""
        tx.journal(self._journal, key, [sign * value for value in values])

    def read(self, tx: Tx, scope: object = None) -> Totals:
        """Return the totals that are not zero, for one value of the first key column or for all.

        One statement sees one snapshot, so a fold that commits meanwhile is seen whole or not at all.
        """
        if scope is None:
            return self._totals(tx.execute(self._sum_of_all))
        return self._totals(tx.execute(self._sum_of_one, [{"scope": scope}]))

    def drift(self, tx: Tx, scope: object) -> Totals:
        """Return the recount less the counter, from one snapshot. It is empty unless something is wrong."""
        return self._totals(tx.execute(self._sum([*self._stored(scope, -1), *self._recount(scope)])))

    def rebuild(self, tx: Tx, scope: object) -> Totals:
        """Correct the counter by journalling its drift.

        This is safe beside writers and folds, but not another rebuild.
        """
        drift = self.drift(tx, scope)
        for key, values in drift.items():
            self.add(tx, key, values)
        return drift

    def fold(self, tx: Tx) -> int:
        """Move a batch of the journal into the totals, and say how many rows. One fold at a time.

        Ids do not commit in order, so it deletes exactly the rows it has read, never a range.
        """
        rows = tx.execute(sa.select(self._journal).limit(BATCH).with_for_update(skip_locked=True)).all()
        width = 1 + len(self._key)
        sums: dict[Key, list[int]] = {}
        for row in rows:
            before = sums.get(row[1:width], [0] * len(self._measures))
            sums[row[1:width]] = [sum(pair) for pair in zip(before, row[width:], strict=True)]
        for key, values in sums.items():
            if any(values):
                self._add_folded(tx, key, values)
        tx.expect(len(rows), self._journal.delete().where(IsIn(self._journal.c.JournalID, [row[0] for row in rows])))
        return len(rows)

    def _add_folded(self, tx: Tx, key: Key, values: Sequence[int]) -> None:
        table = self._folded
        keys, measures = (dict(zip(self._key, key, strict=True)), dict(zip(self._measures, values, strict=True)))
        where = [table.c[name] == value for name, value in keys.items()]
        increments = {name: table.c[name] + value for name, value in measures.items()}
        if tx.execute(table.update().where(*where).values(increments)).rowcount:
            tx.execute(table.delete().where(*where, *(table.c[name] == 0 for name in measures)))
        else:
            tx.insert(table, [keys | measures])

    def _stored(self, scope: object, sign: int) -> list[Query]:
        return [
            sa.select(
                *(table.c[name] for name in self._key), *((table.c[name] * sign).label(name) for name in self._measures)
            ).where(sa.true() if scope is None else table.c[self.scope] == scope)
            for table in (self._folded, self._journal)
        ]

    def _sum(self, parts: Sequence[Query]) -> Query:
        rows = sa.union_all(*parts).subquery()
        keys = [rows.c[name] for name in self._key]
        return sa.select(*keys, *(sa.func.sum(rows.c[name]) for name in self._measures)).group_by(*keys)

    def _totals(self, rows: Iterable[Sequence[Any]]) -> Totals:
        width = len(self._key)
        return {tuple(row[:width]): tuple(map(int, row[width:])) for row in rows if any(row[width:])}
