"""Alembic's entry point. `parcelflow.database.migrate` passes the connection in."""

from typing import Any

import sqlalchemy as sa
from alembic import context
from alembic.ddl.base import AddColumn, DropColumn

from parcelflow.database.migrate import VERSION_TABLE


def _is_done(database: sa.Inspector, statement: object) -> bool:
    def columns(table: str) -> set[str]:
        return {column["name"] for column in database.get_columns(table)} if database.has_table(table) else set()

    if isinstance(statement, sa.schema.CreateTable):  # a stranger's table of that name has other columns
        return columns(statement.element.name) == set(statement.element.columns.keys())
    if isinstance(statement, sa.schema.CreateIndex):
        return database.has_index(str(statement.element.table), str(statement.element.name))
    if isinstance(statement, sa.schema.DropTable):
        return not database.has_table(statement.element.name)
    if isinstance(statement, sa.schema.DropIndex):
        return not database.has_index(str(statement.element.table), str(statement.element.name))
    if isinstance(statement, DropColumn):
        return statement.column.name not in columns(statement.table_name)
    return isinstance(statement, AddColumn) and statement.column.name in columns(statement.table_name)


def _pass_over_if_done(connection: sa.Connection, statement: object, many: Any, parameters: Any, _options: Any) -> Any:
    """Skip a change that is made already. MySQL cannot roll one back, so a killed migration leaves some behind."""
    done = isinstance(statement, sa.schema.BaseDDLElement) and _is_done(sa.inspect(connection), statement)
    return sa.select(1) if done else statement, many, parameters


sa.event.listen(context.config.attributes["connection"], "before_execute", _pass_over_if_done, retval=True)
context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
with context.begin_transaction():
    context.run_migrations()
