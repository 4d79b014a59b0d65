"""The schema, migrations, counters, locks and queries. A query takes a `Tx`, and never commits."""
