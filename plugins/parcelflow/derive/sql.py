"""Scalar SQL expressions: parsed by DuckDB, and refused unless their value depends on one row alone."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

import duckdb

from parcelflow.plugin.helpers import Json, unknown

MAX_LENGTH = 10_000

_SEALED: dict[str, str | bool | int | float | list[str]] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
    "memory_limit": "1GB",
    "threads": 1,  # files are worked on side by side already
}
_SCALAR = {"BETWEEN", "CASE", "CAST", "COLLATE", "COMPARISON", "CONJUNCTION", "CONSTANT", "OPERATOR", "TYPE"}
_SCALAR |= {"FUNCTION", "LAMBDA"}  # JSON's arrow is parsed as a lambda
# DuckDB does not call these volatile, but they read the clock or the session, take SQL as text, or make rows.
_IMPURE = re.compile(
    r"now|today|age|version|getvariable|in_search_path|unnest|unlist|transaction_timestamp|txid_current"
    r"|(get_)?current_\w+|json_(de)?serialize_\w+|pg_\w+"
)


class Expression(NamedTuple):
    """Equal for two that differ only in spacing, brackets and the case of keywords."""

    sql: str
    columns: frozenset[str]  # in lower case: SQL's names ignore it
    is_column: bool = False


class _Overload(NamedTuple):
    kind: str
    stability: str | None
    body: str | None  # of a macro


def connect() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config=_SEALED)
    connection.execute("SET TimeZone = 'UTC'; SET lock_configuration = true")
    return connection


@lru_cache(maxsize=4096)
def expression(text: str) -> Expression:
    """Parse one scalar SQL expression, or raise ValueError."""
    return _expression(_parse(text))


@lru_cache(maxsize=4096)
def conjuncts(text: str) -> tuple[Expression, ...]:
    """Split `text` into the conditions that it joins with AND, or raise ValueError."""

    def split(node: Json) -> Iterator[Json]:
        if node["type"] == "CONJUNCTION_AND":
            for child in node["children"]:
                yield from split(child)
        else:
            yield node

    return tuple(dict.fromkeys(map(_expression, split(_parse(text)))))


def _expression(node: Json) -> Expression:
    columns = frozenset(_columns(node, frozenset()))
    statement = {"statements": [{"node": _select("NULL") | {"select_list": [node]}, "named_param_map": []}]}
    sql = _call("json_deserialize_sql", json.dumps(statement | {"error": False})).removeprefix("SELECT ")
    return Expression(sql, columns, node["class"] == "COLUMN_REF" and len(node["column_names"]) == 1)


def _parse(text: str) -> Json:
    if len(text) > MAX_LENGTH or "\0" in text:
        raise ValueError(f"an expression may have {MAX_LENGTH:,} characters at most, and no NUL")
    select = _select(text)
    nodes, blank = select["select_list"], _select("NULL")
    if len(nodes) != 1 or nodes[0]["alias"] or _clauses(select) != _clauses(blank):
        raise ValueError("write one expression, with no comma, AS, FROM or other clause")
    return nodes[0]


def _select(text: str) -> Json:
    try:
        parsed = json.loads(_call("json_serialize_sql", f"SELECT {text}"))
    except (duckdb.Error, RecursionError) as error:
        raise ValueError(f"not an SQL expression: {error}") from None
    if parsed["error"]:
        raise ValueError(f"not an SQL expression: {parsed['error_message']}")
    if [statement["node"]["type"] for statement in parsed["statements"]] != ["SELECT_NODE"]:
        raise ValueError("write one expression, not a query")
    return parsed["statements"][0]["node"]


def _clauses(select: Json) -> Json:
    return select | {"select_list": None, "from_table": select["from_table"]["type"]}


def _columns(node: Json, bound: frozenset[str]) -> Iterator[str]:
    """Yield the columns that a syntax tree reads. Whatever is not known to be scalar is refused."""
    kind = node.get("class") if isinstance(node, dict) else None
    if kind == "COLUMN_REF":
        yield from {node["column_names"][0].lower()} - bound
    elif kind == "LAMBDA" and node["syntax_type"] == "LAMBDA_KEYWORD":
        yield from _columns(node["expr"], bound.union(_columns(node["lhs"], frozenset())))
    elif kind and kind not in _SCALAR:
        raise ValueError(f"an expression may use only its own row; this has a {kind.lower().replace('_', ' ')}")
    elif kind == "FUNCTION":
        _check_function(node["function_name"], node["schema"])
        yield from _columns(list(node.values()), bound)
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _columns(child, bound)


@cache
def _check_function(name: str, schema: str) -> None:
    if schema not in ("", "main"):
        raise ValueError(f"write {name}({schema}), not {schema}.{name}()")
    overloads = _functions().get(name.lower())
    if not (overloads or _IMPURE.fullmatch(name.lower())):
        raise ValueError(unknown("function", name, _functions()).partition("; use one of")[0])
    usable = [overload for overload in overloads or () if overload.kind in ("scalar", "macro")]
    if _IMPURE.fullmatch(name.lower()) or not usable or not all(_is_pure(name, overload) for overload in usable):
        raise ValueError(f"{name}() is not a function of one row alone")


def _is_pure(name: str, overload: _Overload) -> bool:
    if not overload.body:
        return overload.stability != "VOLATILE"
    body = _parse(overload.body.replace(f"{name}(", "coalesce("))  # it may call another overload of itself
    return not any(map(_IMPURE.fullmatch, _columns(body, frozenset())))  # `current_date` is parsed as a column


@cache
def _functions() -> dict[str, list[_Overload]]:
    query = "SELECT function_name, function_type, stability, macro_definition FROM duckdb_functions()"
    found = defaultdict(list)
    with connect() as connection:
        for name, *overload in connection.execute(query).fetchall():
            found[name].append(_Overload(*overload))
    return dict(found)


@cache
def _parser() -> duckdb.DuckDBPyConnection:
    return connect()


def _call(function: str, argument: str) -> str:
    with _parser().cursor() as cursor:  # one for each thread
        return str(cursor.execute(f"SELECT {function}(?)", [argument]).fetchall()[0][0])
