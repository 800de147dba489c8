"""What a load and a gate ask of the target table, whichever database has it."""

from __future__ import annotations

import threading
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from airflow_provider_drift.connections import require_connection
from airflow_provider_drift.model.sources import Table
from airflow_provider_drift.model.types import Field
from airflow_provider_drift.scan.output_text import Spelling
from airflow_provider_drift.sources.sql.columns import Shape
from airflow_provider_drift.sources.sql.driver import Rows, table_named
from airflow_provider_drift.sources.sql.session import Session
from airflow_provider_drift.sources.sql.statements import bound, marked, name_parts

# By connection type, which is also the name of the module.
DATABASES = {"postgres": "PostgresTarget", "mysql": "MySqlTarget", "sqlite": "SqliteTarget"}
# In ``Target.relation``, the place of a row, counted from 1.
NUMBER = "drift_number"
# A temporary table with the target's columns.
STAGED = "drift_staged"
# By the name of a column of the table, the field that its values were judged as.
Fields = Mapping[str, Field]


class ForeignKey(NamedTuple):
    columns: Sequence[str]
    # As SQL.
    parent: str
    parent_columns: Sequence[str]


class CheckConstraint(NamedTuple):
    name: str
    expression: str


class Target(ABC):
    """It has a connection of its own. Its methods raise what those of ``Session`` do."""

    # The table's name as SQL, and its parts.
    name: str
    parts: list[str]
    shape: Shape
    # The clauses that end a temporary table with the transaction, and let an INSERT give an identity column.
    on_commit = overriding = ""
    # Follows INSERT and UPDATE, where a table may have declared that a conflict replaces or skips a row.
    or_abort = ""

    def __init__(self, table: Table, session: Session) -> None:
        self.table, self.session, self.driver = table, session, session.driver
        where, session.parameters = marked(table.where or "", table.parameters, self.driver.dialect.name)
        self.where = where and f"({where}\n)"

    def describe(self) -> None:
        self.parts, self.shape = self.described(self.table)
        self.name = self.qualified(self.parts)

    def described(self, table: Table) -> tuple[list[str], Shape]:
        found, shape = self.session.run(partial(self.driver.describe_table, name_parts(table.table)))
        assert isinstance(found, exp.Table)
        return [part.name for part in found.parts], shape

    @property
    def keys(self) -> list[tuple[str, ...]]:
        return [key for key in (self.shape.primary_key, *self.shape.unique) if key]

    @property
    def takes_bulk(self) -> bool:
        """Whether ``insert`` can write to the table itself."""
        return True

    def quoted(self, name: str) -> str:
        return self.driver.dialect.sql(exp.to_identifier(name, quoted=True))

    def listed(self, names: Iterable[str]) -> str:
        return ", ".join(map(self.quoted, names))

    def qualified(self, parts: Sequence[str]) -> str:
        return self.driver.dialect.sql(table_named(parts))

    def same(self, one: str, columns: Sequence[str], other: str, theirs: Sequence[str] = ()) -> str:
        """The first table's collation decides."""
        pairs = zip(map(self.quoted, columns), map(self.quoted, theirs or columns), strict=True)
        return " AND ".join(f"{one}.{left} = {other}.{right}" for left, right in pairs)

    def fetch(self, *statement: Any) -> Rows:
        """A statement with the driver's own placeholders."""
        return self.session.run(lambda: self.driver.fetch(*statement))

    def execute(self, sql: str) -> int:
        """Return how many rows the statement matched."""

        def counted() -> int:
            with closing(self.driver.cursor()) as cursor:
                cursor.execute(*self.session.bind(sql))
                return int(cursor.rowcount)

        return self.session.run(counted)

    def numbers_where(self, rows: pa.Table, fields: Fields, alias: str, condition: str) -> list[int]:
        """The places, counted from 0, of the rows for which the database finds the condition true."""
        values = dict(self.session.parameters)

        def parameter(value: object) -> str:
            values[mark := f"drift_parameter_{uuid.uuid4().hex}"] = value
            return mark

        def ask() -> Rows:
            sql = f"SELECT {NUMBER} FROM ({self.relation(rows, fields, parameter)}) {alias} WHERE {condition}"
            return self.driver.fetch(*bound(sql, values, self.driver.placeholder))

        return sorted(number - 1 for (number,) in self.session.run(ask))

    def define(self, statement: str) -> None:
        """Create or alter a table. Call it before any row is written, since MySQL commits at that."""
        self.execute(statement)

    def update_from(self, staged: str, columns: Sequence[str], key: Sequence[str]) -> int:
        values = ", ".join(f"{name} = s.{name}" for name in map(self.quoted, columns))
        return self.execute(
            f"UPDATE {self.or_abort} {self.name} AS t SET {values} "
            f"FROM {staged} s WHERE {self.same('t', key, 's')}"
        )

    def commit(self) -> None:
        self.session.commit()

    def close(self) -> None:
        self.session.close()

    @abstractmethod
    def checks(self) -> list[CheckConstraint]: ...

    @abstractmethod
    def foreign_keys(self) -> list[ForeignKey]: ...

    @abstractmethod
    def computed(self) -> list[str]:
        """The columns that the table computes from others, and takes no value for."""

    @abstractmethod
    def cascades(self) -> list[str]:
        """The other tables whose rows a ``DELETE`` in this one would delete or change."""

    @abstractmethod
    def lock(self) -> None:
        """Wait for other loads into this table, and keep them waiting until the connection closes."""

    @abstractmethod
    def relation(self, rows: pa.Table, fields: Fields, parameter: Any) -> str:
        """A query that gives the rows in the table's types, and ``NUMBER``.

        It is called on the session's thread.
        """

    @abstractmethod
    def insert(self, into: str, blocks: Iterable[pa.Table], fields: Fields) -> int:
        """Return how many rows the database took."""


def open_target(table: Table, cancel: threading.Event, *, writes: bool = False) -> Target | None:
    """None for a database that cannot be loaded. Nothing connects yet."""
    if (kind := require_connection(str(table.conn_id)).conn_type) not in DATABASES:
        return None
    class_: type[Target] = getattr(import_module(f"{__package__}.{kind}"), DATABASES[kind])
    return class_(table, Session(str(table.conn_id), cancel, writes=writes))


def foreign_keys_of(rows: Iterable[Sequence[Any]]) -> list[ForeignKey]:
    """:param rows: of a constraint, its parent, a column and the parent's column."""
    keys: dict[object, tuple[list[str], str, list[str]]] = {}
    for name, parent, column, theirs in rows:
        columns, _, parent_columns = keys.setdefault(name, ([], parent, []))
        columns.append(column)
        parent_columns.append(theirs)
    return [ForeignKey(*key) for key in keys.values()]


def standard_texts(column: pa.ChunkedArray, field: Field, utc: str) -> pa.ChunkedArray:
    """Values as MySQL and SQLite read them. Containers become JSON.

    :param utc: what follows a time in UTC.
    """
    texts = Spelling("csv", {}).csv_column(column, field).cast(pa.string())
    if pa.types.is_timestamp(column.type) or pa.types.is_time(column.type):
        texts = pc.replace_substring(pc.replace_substring(texts, ".000000", ""), "Z", utc)
    return texts
