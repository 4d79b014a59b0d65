"""Write three Parquet files of made-up events into the example project's buffer."""

from pathlib import Path

import duckdb

folder = Path("data/buffer/exp/events")
folder.mkdir(parents=True)
for number in range(3):
    duckdb.sql(
        "select range as event, range % 10 as run, range % 50 as pt, sin(range) as x, cos(range) as y, "
        f"md5(range::text) as raw from range({number * 10_000}, {(number + 1) * 10_000})"
    ).write_parquet(str(folder / f"{number}.parquet"))
