"""The columns that a query yields, as the real database sees them."""

from __future__ import annotations

import re

import sqlalchemy as sa
from sqlglot import exp

from airflow_provider_drift import connections
from airflow_provider_drift.contracts.odcs.types import typed
from airflow_provider_drift.model.errors import ContractError, UnreachableError
from airflow_provider_drift.model.types import ANY, DataType, Field
from airflow_provider_drift.registry.sql_schema import parse_query

_PROBE = "drift_probe"


def database_fields(sql: str, dialect: str, conn_id: str) -> list[Field]:
    """Have PostgreSQL or MySQL make an empty temporary table from the query, and describe that."""
    empty = exp.select("*").from_(parse_query(sql, dialect).subquery(_PROBE)).limit(0).sql(dialect)
    scheme, connect = connections.server_driver(connections.require_connection(conn_id))
    engine = sa.create_engine(f"{scheme}://", creator=connect, poolclass=sa.NullPool)
    try:
        connection = engine.connect()
    except sa.exc.DBAPIError as error:
        raise UnreachableError(f"The connection {conn_id!r} failed: {_cause(error, conn_id)}") from None
    with connection:
        try:
            verbatim = connection.execution_options(no_parameters=True)
            verbatim.exec_driver_sql(f"CREATE TEMPORARY TABLE {_PROBE} AS {empty}")
            columns = sa.inspect(connection).get_columns(_PROBE)
        except sa.exc.DBAPIError as error:
            raise ContractError(f"The database refuses the SQL: {_cause(error, conn_id)}") from None
    return [Field(column["name"], _type(column["type"], engine.dialect)) for column in columns]


def _cause(error: sa.exc.DBAPIError, conn_id: str) -> str:
    return connections.without_secrets(str(error.orig), conn_id).partition("\n")[0]


def _type(reflected: sa.types.TypeEngine[object], dialect: sa.Dialect) -> DataType:
    try:
        spelled = re.split(r" CHARACTER SET | COLLATE ", reflected.compile(dialect))[0]
        return typed({"physicalType": spelled}, {}).type
    except (ContractError, sa.exc.CompileError):
        return ANY
