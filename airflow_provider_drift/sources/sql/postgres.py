"""PostgreSQL through psycopg 3."""

from __future__ import annotations

import os
import re
import socket
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from airflow_provider_drift.connections import server_driver
from airflow_provider_drift.dialects.base import Sql
from airflow_provider_drift.dialects.postgres import POSTGRES
from airflow_provider_drift.model.errors import UnreachableError, missing_extra
from airflow_provider_drift.model.types import STRING, TEXTS, DataType, Field, Kind
from airflow_provider_drift.sources.arrow_cells import is_kept_as_text
from airflow_provider_drift.sources.sql.columns import (
    SHAPELESS,
    Relation,
    Shape,
    SqlColumn,
    constrained,
    declared,
    grouped,
)
from airflow_provider_drift.sources.sql.driver import (
    Batches,
    Bind,
    Driver,
    Statement,
    no_such_table,
    table_named,
)
from airflow_provider_drift.sources.sql.postgres_rows import TableReader, copied

# All end with the transaction, so a pooler may hand the connection on. The time zone stays the user's,
# since their conditions depend on it. Compiling the checks takes longer than running them.
_BEGIN = """
BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
SELECT set_config(name, wanted, true) FROM pg_settings JOIN (VALUES
    ('DateStyle', 'ISO'), ('extra_float_digits', '3'), ('client_encoding', 'UTF8'), ('jit', 'off'),
    ('standard_conforming_strings', 'on'), ('idle_in_transaction_session_timeout', '0'),
    ('enable_tidscan', 'on')) AS settings(name, wanted) USING (name);
SAVEPOINT intact
"""
# Ends the query of a worker that was killed. Servers before 14, and those on Windows, refuse it.
_WATCH_CLIENT = "SET LOCAL client_connection_check_interval = 1000; SAVEPOINT intact"
# Constraints bind neither heirs nor foreign partitions, and since 18 NOT NULL may be left unvalidated.
_TABLE = """
SELECT c.oid, nspname, relname, relkind, relhassubclass,
    CASE relkind WHEN 'r' THEN NOT relhassubclass WHEN 'p' THEN NOT EXISTS (
        SELECT FROM pg_partition_tree(c.oid) JOIN pg_class p ON p.oid = relid WHERE p.relkind = 'f')
    END AND NOT EXISTS (
        SELECT FROM pg_constraint WHERE conrelid = c.oid AND contype = 'n' AND NOT convalidated
    ),
    has_table_privilege(c.oid, 'SELECT'), row_security_active(c.oid)
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.oid = COALESCE(to_regclass(%s), to_regclass(%s)) AND c.relkind IN ('r', 'p', 'v', 'm', 'f')
"""
_COLUMNS = """
SELECT attname, atttypid, atttypmod, attnotnull, atthasdef OR attidentity <> '',
    has_column_privilege(attrelid, attnum, 'SELECT')
FROM pg_attribute WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_KEYS = """
SELECT CASE WHEN indisprimary THEN 'primary' ELSE CAST(indexrelid AS TEXT) END, attname
FROM pg_index CROSS JOIN unnest(indkey) WITH ORDINALITY AS k(number, place)
LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number
WHERE indrelid = %s AND indisunique AND indisvalid AND indpred IS NULL AND place <= indnkeyatts
ORDER BY indexrelid, place
"""
# A domain is followed down to its base type.
_TYPES = """
WITH RECURSIVE walk(place, id, size, not_null, has_default) AS (
    SELECT place, id, size, false, false
    FROM unnest(CAST(%s AS oid[]), CAST(%s AS int[])) WITH ORDINALITY AS given(id, size, place)
  UNION ALL
    SELECT place, typbasetype, GREATEST(size, typtypmod), not_null OR typnotnull,
        has_default OR typdefault IS NOT NULL
    FROM walk JOIN pg_type ON oid = id WHERE typtype = 'd')
SELECT format_type(id, size), not_null, has_default,
    ARRAY(SELECT CAST(enumlabel AS TEXT) FROM pg_enum WHERE enumtypid = id ORDER BY enumsortorder)
FROM walk JOIN pg_type ON oid = id WHERE typtype <> 'd' ORDER BY place
"""
# A snapshot sees no row in a table that was truncated, rewritten or made after it. The catalog's row is
# the snapshot's, and the functions tell of today. A new index hides no row.
_REWRITTEN = """
SELECT CAST(CAST(relation AS regclass) AS TEXT) FROM pg_locks LEFT JOIN pg_class ON relation = oid
WHERE pid = pg_backend_pid() AND locktype = 'relation'
    AND pg_index_has_property(relation, 'index_scan') IS NULL
    AND (oid IS NULL OR relkind IN ('r', 'm') AND relfilenode NOT IN (0, pg_relation_filenode(oid)))
"""
# Connection, resources, operator intervention, system, a conflict with a replica's recovery, an old snapshot,
# and a lock that timed out.
_OUTAGES = ("08", "53", "57", "58", "40", "72", "55P03")
_ROW_SECURITY = "Row-level security applies, so only the rows that this user may see were checked."


class Postgres(Driver):
    title = "PostgreSQL"
    dialect = POSTGRES
    checks_values = True

    def __init__(self, connection: Any) -> None:
        scheme, self._connect = server_driver(connection)
        if not scheme.endswith("+psycopg"):
            raise missing_extra("Reading PostgreSQL through psycopg 3", "postgres")

    def connect(self) -> None:
        from psycopg import ClientCursor, Error

        self.connection = self._connect()
        # COPY takes no parameters on the server, so the driver binds them alike for every statement.
        # That also prepares no statement, which a pooler would lose.
        self.connection.autocommit, self.connection.cursor_factory = True, ClientCursor
        self.fetch(_BEGIN)
        try:
            self.fetch(_WATCH_CLIENT)
        except Error:
            self.recover()
        # In another encoding the server may count bytes for characters, or lack those of a pattern.
        self.is_proven = self.connection.info.parameter_status("server_encoding") == "UTF8"

    def recover(self) -> None:
        self.fetch("ROLLBACK TO intact")

    def close(self) -> None:
        # A pooler would throw away a connection that is left in a transaction.
        with closing(self.connection), suppress(Exception):
            self.fetch("ROLLBACK")

    def interrupt(self) -> None:
        from psycopg import Error

        try:
            self.connection.cancel_safe(timeout=5)
        except Error:
            # A server that no longer answers would keep the reading thread, and so the task, for ever.
            with socket.socket(fileno=os.dup(self.connection.fileno())) as line:
                line.shutdown(socket.SHUT_RDWR)

    def is_outage(self, error: Exception) -> bool:
        state = getattr(error, "sqlstate", None)
        return self.connection.closed or (state.startswith(_OUTAGES) if state else super().is_outage(error))

    def means(self, name: str, column: str) -> bool:
        return _folded(name) == column

    def describe_table(self, parts: Sequence[tuple[str, bool]]) -> tuple[Sql, Shape]:
        folded = [part if is_quoted else _folded(part) for part, is_quoted in parts]
        spellings = [POSTGRES.sql(table_named(names)) for names in (folded, [part for part, _ in parts])]
        if not (found := self.fetch(_TABLE, spellings)):
            raise no_such_table(parts)
        number, schema, name, kind, has_heirs, is_enforced, is_all_granted, is_filtered = found[0]
        self.fetch(f"SELECT FROM {POSTGRES.sql(table_named([schema, name]))} LIMIT 0")
        self._keep_locks()
        keys, described = grouped(self.fetch(_KEYS, [number])), self.fetch(_COLUMNS, [number])
        forbidden, key = frozenset(row[0] for row in described if not row[5]), keys.pop("primary", ())
        # A grant on single columns leaves out ctid.
        has_ctid = kind in "rpm" and is_all_granted
        shape = Shape(
            self._columns(described, is_table=kind in "rp", is_enforced=bool(is_enforced)),
            key if forbidden.isdisjoint(key) else (),
            tuple(keys.values()),
            states_nulls=kind in "rp",
            row_id="ctid" if has_ctid and not has_heirs else None,
            enforces_key=bool(is_enforced),
            # Older servers would read the whole table for each range of pages.
            has_pages=has_ctid and self.connection.info.server_version >= 140000,
            forbidden=forbidden,
            notes=(_ROW_SECURITY,) if is_filtered else (),
        )
        return table_named([schema, name]), shape

    def describe_query(self, query: str, bind: Bind) -> Shape:
        with closing(self.cursor()) as cursor:
            cursor.execute(*bind(f"SELECT * FROM ({query}) q LIMIT 0"))
            described = [
                (column.name, column.type_code, cursor.pgresult.fmod(place), False, False)
                for place, column in enumerate(cursor.description or ())
            ]
        self._keep_locks()
        return Shape(self._columns(described))

    def _keep_locks(self) -> None:
        """Going back to an earlier savepoint would give them up."""
        self.fetch("SAVEPOINT intact")
        for (name,) in self.fetch(_REWRITTEN):
            raise UnreachableError(f"the table {name} was rewritten while the gate started")

    def _columns(
        self, described: Sequence[tuple[Any, ...]], *, is_table: bool = False, is_enforced: bool = False
    ) -> list[SqlColumn]:
        """A domain's NOT NULL proves nothing: an outer join gives nulls of it, which a table then takes."""
        types = self.fetch(_TYPES, [[row[1] for row in described], [row[2] for row in described]])
        columns = []
        for (name, _, _, not_null, has_default, *_), type_ in zip(described, types, strict=True):
            type_name, type_not_null, type_default, labels = type_
            columns.append(
                constrained(
                    self._column(name, type_name, labels),
                    not_null=not_null or (type_not_null and is_table),
                    has_default=has_default or type_default,
                    is_enforced=not_null and is_enforced,
                )
            )
        return columns

    def _column(self, name: str, type_name: str, labels: list[str]) -> SqlColumn:
        read = partial(POSTGRES.written, x=self.column(name))
        text = read('CAST(:x AS TEXT) COLLATE "C"')
        if labels or type_name == "citext":
            return SqlColumn(Field(name, STRING, allowed=tuple(labels) or None), text, STRING, None, TEXTS)
        field = declared(name, item := type_name.removesuffix("[]"))
        if item != type_name:
            items = DataType(Kind.LIST, fields=(replace(field, name="item"),))
            return SqlColumn(Field(name, items), read("CAST(TO_JSON(:x) AS TEXT)"), STRING)
        type_ = field.type
        if type_.kind is Kind.ANY:
            return SqlColumn(field, text, STRING, stands_for=SHAPELESS)
        if type_.kind is Kind.DECIMAL and (type_.precision is None or is_kept_as_text(type_)):
            return SqlColumn(field, text, STRING)
        if type_.kind in TEXTS | {Kind.UUID}:
            return SqlColumn(
                field, text, type_, native=self.column(name) if type_.kind is Kind.UUID else None
            )
        value = read(":x AT TIME ZONE 'UTC'") if type_.kind is Kind.TIMESTAMPTZ else self.column(name)
        sound = {Kind.DECIMAL: ":x <> 'NaN'", Kind.TIME: ":x < '24:00'"}.get(type_.kind)
        return SqlColumn(field, value, type_, read(sound) if sound else None)

    def read(self, relation: Relation, shape: Shape, columns: Sequence[SqlColumn], bind: Bind) -> Batches:
        reader = TableReader(self.connection, relation, columns, lambda sql: self._spelled(bind(sql)))
        return reader.by_pages() if shape.has_pages else reader.copied()

    def stream(self, statement: Statement, width: int) -> Batches:
        return copied(self.connection, self._spelled(statement), width)

    def _spelled(self, statement: Statement) -> str:
        return str(self.cursor().mogrify(*statement))


def _folded(name: str) -> str:
    return re.sub("[A-Z]+", lambda letters: letters[0].lower(), name)
