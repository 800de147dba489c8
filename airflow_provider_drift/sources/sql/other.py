"""Any other database with a common.sql hook. SQLAlchemy reflects its tables, if it has a dialect for it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import sqlalchemy as sa
from sqlglot import Dialect as Spelling

from airflow_provider_drift.connections import db_hook
from airflow_provider_drift.dialects import dialect_for
from airflow_provider_drift.dialects.base import Dialect, Sql
from airflow_provider_drift.model.types import ANY, JSON, STRING, DataType, Field, Kind
from airflow_provider_drift.sources.cells.arrow import is_kept_as_text
from airflow_provider_drift.sources.sql.columns import SHAPELESS, Shape, SqlColumn, constrained, declared
from airflow_provider_drift.sources.sql.driver import Driver, no_such_table, table_named

# The narrower of two related classes comes first.
_TYPES: list[tuple[Any, str]] = [
    (sa.Boolean, "boolean"),
    (sa.SmallInteger, "smallint"),
    (sa.BigInteger, "bigint"),
    (sa.Float, "double"),
    (sa.Date, "date"),
    (sa.Time, "time"),
    (sa.Uuid, "uuid"),
    ((sa.LargeBinary, sa.BINARY, sa.VARBINARY), "binary"),
]
# These have 32 bits in some databases, and 64 in others.
_NARROWER: dict[Any, list[Kind]] = {
    **{type_: [Kind.INT] for type_ in (sa.Integer, sa.INTEGER)},
    **{type_: [Kind.FLOAT] for type_ in (sa.Float, sa.FLOAT, sa.REAL)},
}


class Other(Driver):
    def __init__(self, connection: Any) -> None:
        self._hook = db_hook(connection.conn_id)
        self.title, self.placeholder = connection.conn_type, self._hook.placeholder
        spelling = self.title if Spelling.get(self.title) else ""
        self.dialect = dialect_for(self.title) or Dialect(spelling, {}, {}, verbatim=True)

    def connect(self) -> None:
        self.connection = self._hook.get_conn()
        self.fetch(self._hook._test_connection_sql)

    def describe_table(self, parts: Sequence[tuple[str, bool]]) -> tuple[Sql, Shape]:
        spelling = Spelling.get_or_raise(self.dialect.name)
        table = table_named([part for part, _ in parts])
        for identifier, (_, is_quoted) in zip(table.parts, parts, strict=False):  # type: ignore[attr-defined]
            identifier.set("quoted", is_quoted)
            spelling.normalize_identifier(identifier)
        # The names are those that a query gets, since SQLAlchemy changes their case.
        shape = self.describe_query(f"SELECT * FROM {self.dialect.sql(table)}", lambda sql: (sql,))
        try:
            engine = self._hook.get_sqlalchemy_engine({"poolclass": sa.NullPool})
        # Hooks without a SQLAlchemy dialect say so with errors of many classes.
        except Exception:
            return table, shape
        *schema, name = (part if is_quoted else _plain(part, engine) for part, is_quoted in parts)
        with closing(engine.connect()) as connection:
            inspector = sa.inspect(connection)
            try:
                reflected = inspector.get_columns(name, ".".join(schema) or None)
            except sa.exc.NoSuchTableError:
                raise no_such_table(parts) from None
            key = inspector.get_pk_constraint(name, ".".join(schema) or None)["constrained_columns"]
        own = {
            n: column.field.name
            for n, column in shape.named((c["name"] for c in reflected), self.means).items()
        }
        typed = {
            own[column["name"]]: constrained(
                self._column(own[column["name"]], column["type"]),
                not_null=not column["nullable"],
                is_filled=any(map(column.get, ("default", "identity", "computed"))),
            )
            for column in reflected
            if column["name"] in own
        }
        columns = [typed.get(column.field.name, column) for column in shape.columns]
        return table, Shape(columns, tuple(own[part] for part in key), states_nulls=True)

    def _column(self, name: str, reflected: Any) -> SqlColumn:
        field, value = Field(name, _type(reflected)), self.column(name)
        if field.type == ANY:
            field = replace(field, unjudged=type(reflected).__name__.lower())
        if is_kept_as_text(field.type) or field.type in (JSON, DataType(Kind.DECIMAL)):
            return SqlColumn(field, value, STRING, stands_for=SHAPELESS)
        if field.type.kind is Kind.TIMESTAMPTZ and "in_utc" in self.dialect.operations:
            value = self.dialect.call("in_utc", x=value)
        return SqlColumn(field, value, field.type, stands_for=frozenset(_NARROWER.get(type(reflected), ())))


def _plain(name: str, engine: sa.Engine) -> str:
    """SQLAlchemy wants in lower case what the database folds to upper case."""
    return name.lower() if engine.dialect.requires_name_normalize else name


def _type(reflected: Any) -> DataType:
    spelled = next((name for classes, name in _TYPES if isinstance(reflected, classes)), None)
    if spelled or isinstance(reflected, sa.Integer):
        return declared("", spelled or "bigint").type
    if isinstance(reflected, sa.Numeric):
        return DataType(
            Kind.DECIMAL, precision=reflected.precision, scale=reflected.precision and (reflected.scale or 0)
        )
    if isinstance(reflected, sa.DateTime):
        return DataType(Kind.TIMESTAMPTZ if reflected.timezone else Kind.TIMESTAMP)
    if isinstance(reflected, sa.String):
        return DataType(Kind.VARCHAR, length=reflected.length) if reflected.length else STRING
    if isinstance(reflected, sa.ARRAY):
        return DataType(Kind.LIST, fields=(Field("item", _type(reflected.item_type)),))
    # A dialect's own class, which may still have a name that we know.
    return declared("", type(reflected).__name__).type if reflected is not None else ANY
