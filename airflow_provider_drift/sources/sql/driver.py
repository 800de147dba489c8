"""What differs from one database to the next. This base serves any DB-API connection."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any

import pyarrow as pa
from sqlglot import exp

from airflow_provider_drift.dialects.base import Dialect, Sql
from airflow_provider_drift.model.errors import UnreadableError
from airflow_provider_drift.model.types import ANY, STRING, Field
from airflow_provider_drift.sources.base import BLOCK_BYTES
from airflow_provider_drift.sources.sql.columns import EVERY_KIND, Relation, Shape, SqlColumn

Rows = list[tuple[Any, ...]]
# The arguments of a cursor's ``execute``.
Statement = tuple[Any, ...]
Bind = Callable[[str], Statement]
Batches = Iterator[Callable[[], list[pa.Array]]]
# Batches that may wait for the engine.
RUN_AHEAD = 12
# The size of a row is guessed from those before it, and a column may be empty in all the older ones.
_FIRST_ROWS, _MOST_ROWS = 64, 8192


class Driver:
    """Only ``interrupt`` is called from more than one thread."""

    title: str
    dialect: Dialect
    placeholder = "%s"
    # Whether it passes the conformance suite, so that checks may run in it unasked.
    is_proven = False
    # Whether it can run more than key checks.
    checks_values = False
    # Whether it finds JSON equal in every spelling.
    compares_json = True
    # Whether ``connect`` opens a transaction that may write.
    writes = False
    # Whether ``connect`` makes a missing database, where that is only a file.
    creates = False
    connection: Any = None
    _cursor: Any = None

    def connect(self) -> None:
        """Open ``connection``, read-only if the database allows, and make sure that it answers."""
        raise NotImplementedError

    def describe_table(self, parts: Sequence[tuple[str, bool]]) -> tuple[Sql, Shape]:
        raise NotImplementedError

    def describe_query(self, query: str, bind: Bind) -> Shape:
        with closing(self.cursor()) as cursor:
            cursor.execute(*bind(f"SELECT * FROM ({query}) q WHERE 1 = 0"))
            return Shape([self.untyped(str(name)) for name, *_ in cursor.description])

    def untyped(self, name: str) -> SqlColumn:
        return SqlColumn(Field(name, ANY), self.column(name), STRING, stands_for=EVERY_KIND)

    def column(self, name: str) -> Sql:
        return exp.column(name, table="t", quoted=True)

    def means(self, name: str, column: str) -> bool:
        """Whether this name, written without quotes, would find the column."""
        return name.lower() == column.lower()

    def cursor(self) -> Any:
        self._cursor = self.connection.cursor()
        return self._cursor

    def fetch(self, *statement: Any) -> Rows:
        with closing(self.cursor()) as cursor:
            cursor.execute(*statement)
            return list(map(tuple, cursor.fetchall())) if cursor.description else []

    def streamed(self, column: SqlColumn) -> Sql:
        """What to select so that ``stream`` gives the column's values, or their standard text."""
        return column.value

    def read(self, relation: Relation, shape: Shape, columns: Sequence[SqlColumn], bind: Bind) -> Batches:
        values = (self.dialect.sql(self.streamed(column)) for column in columns)
        return self.stream(bind(relation.select(values)), len(columns))

    def stream(self, statement: Statement, width: int) -> Batches:
        """Yield, for each batch, the work that makes its columns."""
        size = _FIRST_ROWS
        with closing(self.cursor()) as cursor:
            cursor.execute(*statement)
            while rows := cursor.fetchmany(size):
                arrays = list(map(_array, zip(*rows, strict=True)))
                yield arrays.copy
                # As Python objects, values take several times their size.
                weight = sum(array.nbytes for array in arrays) + 16 * width * len(rows)
                size = max(1, min(_MOST_ROWS, 8 * size, BLOCK_BYTES * len(rows) // weight))

    def is_outage(self, error: Exception) -> bool:
        """Whether a retry may cure it."""
        return any(base.__name__ in ("OperationalError", "InterfaceError") for base in type(error).__mro__)

    def recover(self) -> None:
        """Make the connection usable after a statement has failed."""

    def close(self) -> None:
        self.connection.close()

    def interrupt(self) -> None:
        for owner in (self._cursor, self.connection):
            if cancel := getattr(owner, "cancel", None):
                cancel()


def _array(values: Sequence[Any]) -> pa.Array:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError, TypeError):
        return pa.array([None if value is None else str(value) for value in values], pa.string())


def table_named(parts: Sequence[str]) -> Sql:
    catalog, schema, name = [None, None, *parts][-3:]
    return exp.table_(str(name), schema, catalog, quoted=True)


class NoSuchTableError(UnreadableError):
    pass


def no_such_table(parts: Sequence[tuple[str, bool]]) -> UnreadableError:
    name = ".".join(part for part, _ in parts)
    return NoSuchTableError(f"the table {name} does not exist, or this user may not see it")
