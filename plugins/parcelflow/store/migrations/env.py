"""Alembic's entry point. `parcelflow.store.migrate` passes the connection in."""

from alembic import context

from parcelflow.store.migrate import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
with context.begin_transaction():
    context.run_migrations()
