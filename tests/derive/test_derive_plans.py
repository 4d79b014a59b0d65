"""The planner and the hops, on files alone. The judge is DuckDB, running each sink's query on the source."""

import random

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from parcelflow.derive import evaluation, hop, planner, sql
from parcelflow.derive.planner import Node
from parcelflow.model.descriptors import canonical
from parcelflow.model.errors import ContentError

CONDITIONS = [
    "pt > 20", "PT>20", "run = 7", "x < y or run is null", "hit.e > 0.5", "len(tags) > 1", "true", "pt > 1000",
    "text similar to '[0-9]+' and cast(text as int) > 4", '"source.pt" = 1', "run between 7 and 8",
]  # fmt: skip
VALUES = [
    "pt", "x", "y", "Run", "hit", "tags", "text", '"source.pt"', '"filter.1"', "pt / 1000", "sqrt(x*x + y*y)",
    "sqrt((x * x) + (y * y))", "x + 1", "hit.e", "tags[1]", "list_transform(tags, lambda x: x + run)", "42",
    "{'a': x, 'b': tags}", "nullif(run, 7)", "case when run = 7 then upper(text) end", "[x, y]::double[2]",
]  # fmt: skip
NAMES = ["pt", "x", "r", "hit", "source.pt", "output.s0:r", "filter.1", 'a "b"']
SLIM = {
    "analysis": ("pt > 20", [("x", "x"), ("pt", "pt / 1000"), ("r", "sqrt(x*x + y*y)")]),
    "monitor": ("pt>20 AND run = 7", [("r", "sqrt(x * x + y * y)")]),
    "shifted": ("pt > 20 and run = 8", [("x", "x"), ("next", "x + 1")]),
}


def events(generator, count=200):
    def column(make):
        return [None if generator.random() < 0.15 else make() for _ in range(count)]

    number = generator.random
    return pa.table(
        {
            "pt": column(lambda: 50 * number()),
            "x": column(number),
            "y": column(number),
            "run": column(lambda: generator.randrange(6, 9)),
            "text": column(lambda: generator.choice(["3", "12", "n/a", "é"])),
            "hit": column(lambda: {"e": number(), "cells": [1, None]}),
            "tags": column(lambda: list(range(generator.randrange(4)))),
            "source.pt": column(lambda: generator.randrange(2)),
            "filter.1": column(lambda: "clash"),
        }
    )


def derive(folder, table, sinks, root):
    """Each sink's file, and each intermediate under its node's name."""
    folder.mkdir(exist_ok=True)
    pq.write_table(table, folder / root.se, row_group_size=70)
    for node in root.walk():
        targets = [folder / name for name in (*node.sinks, *(child.se for child in node.children))]
        hop.run(folder / node.se, canonical({"sinks": sinks, "tree": root, "at": node.se}), targets)
    return {path.name: pq.read_table(path) for path in folder.iterdir()}


def direct(source, where, columns):
    selected = ", ".join(f'{text} AS "{name.replace(chr(34), 2 * chr(34))}"' for name, text in columns) or "*"
    with duckdb.connect() as connection:
        connection.register("source_file", source)
        connection.execute("SET disabled_optimizers = 'reorder_filter'")  # the conditions guard one another
        return connection.sql(f"SELECT {selected} FROM source_file WHERE {where or 'true'}").to_arrow_table()


@pytest.mark.parametrize("seed", range(40))
def test_each_sink_equals_the_direct_query_whatever_its_route(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(hop, "ROWS", 64)
    generator = random.Random(seed)
    table, sinks, nodes = events(generator), {}, [Node("N0", [], [])]
    for number in range(generator.randint(1, 5)):
        where = " and ".join(f"({c})" for c in generator.sample(CONDITIONS, generator.randrange(3)))
        names = generator.sample(NAMES, generator.randrange(5))
        sinks[f"s{number}"] = where or None, [(name, generator.choice(VALUES)) for name in names]
        node = generator.choice(nodes)
        for _ in range(generator.randrange(3)):
            node.children.append(child := Node(f"N{len(nodes)}", [], []))
            nodes.append(node := child)
        node.sinks.append(f"s{number}")

    routed = derive(tmp_path / "routed", table, sinks, nodes[0])
    derive(tmp_path / "straight", table, sinks, Node("N0", list(sinks)))
    for name, query in sinks.items():
        expected = direct(table, *query)
        assert (routed[name].column_names, routed[name].to_pylist()) == (expected.column_names, expected.to_pylist())
        assert (tmp_path / "routed" / name).read_bytes() == (tmp_path / "straight" / name).read_bytes()


@pytest.fixture
def chain(tmp_path):
    root = Node("CERN", ["monitor"], [Node("RAL", ["analysis"], [Node("PIC", ["shifted", "radii"])])])
    sinks = SLIM | {"radii": ("pt > 20 and run = 8", [("pt", "sqrt(x*x + y*y)")])}
    return derive(tmp_path, events(random.Random(0)), sinks, root)


def test_from_source_to_sink_only_its_columns_travel(chain):
    assert chain["monitor"].to_pylist() == direct(chain["CERN"], *SLIM["monitor"]).to_pylist()


def test_from_source_to_intermediate_the_union_of_what_is_needed_beyond_travels(chain):
    assert chain["RAL"].column_names == ["source.x", "output.analysis:pt", "output.monitor:r", "filter.3"]
    assert len(chain["RAL"]) == len(chain["analysis"]) < len(chain["CERN"])


def test_from_intermediate_to_intermediate_both_sources_and_outputs_are_carried_on(chain):
    assert chain["PIC"].column_names == ["source.x", "output.monitor:r"]
    assert len(chain["PIC"]) == len(chain["shifted"]) < len(chain["RAL"])


def test_from_intermediate_to_sink_outputs_are_copied_under_their_own_names(chain):
    assert chain["radii"]["pt"] == chain["PIC"]["output.monitor:r"]
    assert chain["shifted"].to_pylist() == direct(chain["CERN"], *SLIM["shifted"]).to_pylist()


def test_a_shared_operation_is_evaluated_once_on_each_row(tmp_path, monkeypatch):
    evaluated, query = [], evaluation._query
    monkeypatch.setattr(
        evaluation, "_query", lambda c, text, rows: evaluated.extend([text] * len(rows)) or query(c, text, rows)
    )
    root = Node("CERN", [], [Node("RAL", ["analysis"], [Node("PIC", ["monitor", "shifted"])])])
    found = derive(tmp_path, events(random.Random(0)), SLIM, root)
    assert evaluated.count("(pt > 20)") == 200
    assert evaluated.count("sqrt(((x * x) + (y * y)))") == len(found["analysis"])


def test_a_filter_protects_its_own_sink_s_expressions(tmp_path):
    sinks = {"all": (None, [("text", "text")]), "numbers": ("text < 'a'", [("n", "text::int")])}
    found = derive(tmp_path, pa.table({"text": ["1", "n/a", None]}), sinks, Node("A", [], [Node("B", list(sinks))]))
    assert found["numbers"].to_pydict() == {"n": [1]}


@pytest.mark.parametrize(
    "text",
    [
        "(select 1)", "x in (select 1)", "x from 'secret.csv'", "x; select 1", "1 union select 2", "x, y", "x as y",
        "read_text('secret')", "x where true", "x order by 1", "distinct x", "sum(x)", "geomean(x)", "*", "#1", "?",
        "columns('x')", "row_number() over ()", "random()", "now()", "unnest(tags)", "getenv('HOME')", "x +",
        "current_setting('threads')", "pg_sleep(1)", "sleep_ms(1)", "nextval('s')", "text.upper()", "ago(x)",
        "list_transform(tags, lambda t: (select 1))", "get_block_size('memory')", "x\0", "x" * 10_001, "-- x",
        "(" * 2000 + "x" + ")" * 2000, "x" + "+x" * 4000,
    ],
    ids=lambda text: text[:30].replace("\0", ""),
)  # fmt: skip
def test_only_a_scalar_expression_is_accepted(text):
    with pytest.raises(ValueError, match=r"expression|function|write"):
        sql.expression(text)


@pytest.mark.parametrize(
    "text", ["list_sum(tags)", "split_part(s, '/', 2)", "j ->> 'a'", "year(t)", "[2*t for t in l]"]
)
def test_macros_and_lambdas_are_scalar(text):
    assert len(sql.expression(text).columns) == 1


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (("absent > 1", []), "no column 'absent'"),
        ((None, [("a", "current_date")]), "no column 'current_date'"),
        (("pt", []), "not true or false"),
        ((None, [("a", "sqrt(text)")]), "cannot evaluate sqrt"),
        ((None, [("a", "to_days(1)")]), "Parquet cannot store"),
    ],
)
def test_a_misfit_is_found_on_no_rows_at_all(query, message):
    schema = events(random.Random(0)).schema
    with pytest.raises(ContentError, match=message):  # noqa: PT012
        hops = planner.plan({"s": hop.query_of(*query)}, Node("A", [], [Node("B", ["s"])]), schema.names)
        evaluation.schemas(sql.connect(), hops.values(), schema)


def test_a_column_travels_only_in_the_rows_that_need_it(tmp_path):
    sinks = {"all": (None, [("x", "x")]), "few": ("x = 2", [("y", "y"), ("tags", "tags")])}
    table = pa.table({"x": [1, 2], "y": [3, 4], "tags": [[5], [6]]})
    link = derive(tmp_path, table, sinks, Node("A", [], [Node("B", list(sinks))]))["B"]
    assert link.to_pydict() == {
        "source.x": [1, 2],
        "source.y": [None, 4],
        "source.tags": [None, [6]],
        "filter.1": [False, True],
    }
