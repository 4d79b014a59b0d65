"""Derived copies: each destination is sent only the rows and columns of a Parquet file that it needs."""

from importlib.util import find_spec

if not (find_spec("duckdb") and find_spec("pyarrow")):
    raise ImportError("install parcelflow's `derive` extra")
