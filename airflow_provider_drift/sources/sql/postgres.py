"""PostgreSQL through psycopg 3."""

from __future__ import annotations

import os
import re
import socket
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from airflow_provider_drift.checks.types.native import UNBOUNDED
from airflow_provider_drift.connections import server_driver
from airflow_provider_drift.dialects.base import Sql
from airflow_provider_drift.dialects.postgres import POSTGRES
from airflow_provider_drift.model.errors import UnreachableError, missing_extra
from airflow_provider_drift.model.types import ANY, STRING, TEXTS, DataType, Field, Kind
from airflow_provider_drift.sources.sql.columns import (
    SHAPELESS,
    Relation,
    Shape,
    SqlColumn,
    constrained,
    declared,
    grouped,
    native_text,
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
_SETTINGS = """
SELECT set_config(name, wanted, true) FROM pg_settings JOIN (VALUES
    ('IntervalStyle', 'postgres'),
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
SELECT attname, atttypid, atttypmod, attnotnull, atthasdef OR attidentity <> '', pg_get_expr(adbin, adrelid),
    attndims, has_column_privilege(attrelid, attnum, 'SELECT')
FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_KEYS = """
SELECT CASE WHEN indisprimary THEN 'primary' ELSE CAST(indexrelid AS TEXT) END, attname
FROM pg_index CROSS JOIN unnest(indkey) WITH ORDINALITY AS k(number, place)
LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number
WHERE indrelid = %s AND indisunique AND indisvalid AND indpred IS NULL AND place <= indnkeyatts
ORDER BY indexrelid, place
"""
# A domain is followed down to its base type, and an array to that of its items.
_TYPES = """
WITH RECURSIVE walk(place, id, size, is_array, not_null, has_default, checked) AS (
    SELECT place, id, size, false, false, false, CAST(NULL AS TEXT) COLLATE "C"
    FROM unnest(CAST(%s AS oid[]), CAST(%s AS int[])) WITH ORDINALITY AS given(id, size, place)
  UNION ALL
    SELECT place, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END, GREATEST(size, typtypmod),
        is_array OR typtype <> 'd', not_null OR typnotnull AND NOT is_array,
        has_default OR typdefault IS NOT NULL AND NOT is_array,
        COALESCE(checked, (
            SELECT format_type(id, NULL) FROM pg_constraint WHERE contypid = id AND contype = 'c' LIMIT 1))
    FROM walk JOIN pg_type ON oid = id WHERE typtype = 'd' OR typcategory = 'A')
SELECT format_type(id, size), is_array, not_null, has_default, checked,
    ARRAY(SELECT CAST(enumlabel AS TEXT) FROM pg_enum WHERE enumtypid = id ORDER BY enumsortorder)
FROM walk JOIN pg_type ON oid = id WHERE typtype <> 'd' AND typcategory <> 'A' ORDER BY place
"""
# The types that ``checks.types.native`` judges wholly, and those in which it finds only some faults.
_JUDGED = re.compile(
    r'interval|inet|macaddr8?|money|name|"char"|time with time zone|bit(?: varying)?(?:\([0-9]{1,2}\))?'
)
_PARTLY_JUDGED = re.compile(r"interval|cidr|(?:int[48]|num|ts|tstz|date)range")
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
        level = "READ COMMITTED" if self.writes else "REPEATABLE READ READ ONLY"
        self.fetch(f"BEGIN ISOLATION LEVEL {level}; {_SETTINGS}")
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
        return folded(name) == column

    def describe_table(self, parts: Sequence[tuple[str, bool]]) -> tuple[Sql, Shape]:
        lowered = [part if is_quoted else folded(part) for part, is_quoted in parts]
        spellings = [POSTGRES.sql(table_named(names)) for names in (lowered, [part for part, _ in parts])]
        if not (found := self.fetch(_TABLE, spellings)):
            raise no_such_table(parts)
        number, schema, name, kind, has_heirs, is_enforced, is_all_granted, is_filtered = found[0]
        self.fetch(f"SELECT FROM {POSTGRES.sql(table_named([schema, name]))} LIMIT 0")
        self._keep_locks()
        keys, described = grouped(self.fetch(_KEYS, [number])), self.fetch(_COLUMNS, [number])
        forbidden, key = frozenset(row[0] for row in described if not row[-1]), keys.pop("primary", ())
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
                (column.name, column.type_code, cursor.pgresult.fmod(place), False, False, None, 0)
                for place, column in enumerate(cursor.description or ())
            ]
        self._keep_locks()
        return Shape(self._columns(described))

    def _keep_locks(self) -> None:
        """Going back to an earlier savepoint would give them up."""
        self.fetch("SAVEPOINT intact")
        # A transaction that writes takes a new snapshot for each statement.
        for (name,) in [] if self.writes else self.fetch(_REWRITTEN):
            raise UnreachableError(f"the table {name} was rewritten while the gate started")

    def _columns(
        self, described: Sequence[tuple[Any, ...]], *, is_table: bool = False, is_enforced: bool = False
    ) -> list[SqlColumn]:
        """A domain's NOT NULL proves nothing: an outer join gives nulls of it, which a table then takes."""
        types = self.fetch(_TYPES, [[row[1] for row in described], [row[2] for row in described]])
        columns = []
        for (name, _, _, not_null, is_filled, default, depth, *_), type_ in zip(
            described, types, strict=True
        ):
            type_name, is_array, type_not_null, type_default, checked, labels = type_
            column = self._column(name, type_name, labels)
            # A domain's CHECK is not consulted.
            column = replace(column, field=replace(column.field, unjudged=checked or column.field.unjudged))
            columns.append(
                constrained(
                    self._array(column, max(depth, 1)) if is_array else column,
                    not_null=not_null or (type_not_null and is_table),
                    is_filled=is_filled or type_default,
                    default=None if is_array else default,
                    is_enforced=not_null and is_enforced,
                )
            )
        return columns

    def _array(self, item: SqlColumn, depth: int) -> SqlColumn:
        name, field = item.field.name, item.field
        for _ in range(depth):
            field = Field(name, DataType(Kind.LIST, fields=(replace(field, name="item"),)))
        # Items of a type that we do not know stay as the database spells them.
        items = "CAST(CAST(:x AS TEXT) AS TEXT[])" if item.field.type == ANY else ":x"
        return SqlColumn(
            field, POSTGRES.written(f"CAST(TO_JSON({items}) AS TEXT)", x=self.column(name)), STRING
        )

    def _column(self, name: str, type_name: str, labels: list[str]) -> SqlColumn:
        read = partial(POSTGRES.written, x=self.column(name))
        text = read('CAST(:x AS TEXT) COLLATE "C"')
        if labels or type_name == "citext":
            field = Field(name, STRING, allowed=tuple(labels) or None, native=None if labels else "text")
            return SqlColumn(field, text, STRING, None, TEXTS)
        field = declared(name, type_name)
        type_ = field.type
        if type_name == "money":
            field = native_text(name, type_name, None if self._has_dollars else type_name)
            amount = read('CAST(CAST(:x AS NUMERIC) AS TEXT) COLLATE "C"')
            return SqlColumn(field, amount, STRING, stands_for=SHAPELESS | {Kind.DECIMAL})
        if type_.kind is Kind.ANY:
            # As COPY spells it. A cast gives an address its mask.
            spelled = read('CASE WHEN NUM_NULLS(:x) = 0 THEN CONCAT(:x) END COLLATE "C"')
            return SqlColumn(_own_type(name, type_name), spelled, STRING, stands_for=SHAPELESS)
        if type_.kind is Kind.JSON:
            return SqlColumn(replace(field, native=type_name), text, STRING, stands_for=SHAPELESS)
        if type_ == DataType(Kind.DECIMAL):
            return SqlColumn(replace(field, native=UNBOUNDED), text, STRING)
        if type_.kind is Kind.UUID:
            return SqlColumn(field, text, type_, native=self.column(name))
        if type_.kind in TEXTS:
            is_padded = type_name.startswith(("character(", "bpchar"))
            field = replace(field, native="bpchar" if is_padded else "text")
            return SqlColumn(field, text, type_, stands_for=frozenset({Kind.JSON}))
        if coarse := re.match(r"time(?:stamp)?\([0-5]\)", type_name):
            field = replace(field, native=coarse[0])
        value = read(":x AT TIME ZONE 'UTC'") if type_.kind is Kind.TIMESTAMPTZ else self.column(name)
        sound = {Kind.DECIMAL: ":x <> 'NaN'", Kind.TIME: ":x < '24:00'"}.get(type_.kind)
        return SqlColumn(field, value, type_, read(sound) if sound else None)

    @cached_property
    def _has_dollars(self) -> bool:
        """In another locale, the same text is another amount."""
        return self.fetch("SELECT CAST(CAST(1000.5 AS MONEY) AS TEXT)") == [("$1,000.50",)]

    def read(self, relation: Relation, shape: Shape, columns: Sequence[SqlColumn], bind: Bind) -> Batches:
        reader = TableReader(self.connection, relation, columns, lambda sql: self._spelled(bind(sql)))
        return reader.by_pages() if shape.has_pages else reader.copied()

    def stream(self, statement: Statement, width: int) -> Batches:
        return copied(self.connection, self._spelled(statement), width)

    def _spelled(self, statement: Statement) -> str:
        return str(self.cursor().mogrify(*statement))


def _own_type(name: str, type_name: str) -> Field:
    if _JUDGED.fullmatch(type_name) or re.fullmatch(r"numeric\([0-9]{2},[0-9]{1,2}\)", type_name):
        return native_text(name, type_name)
    partly = _PARTLY_JUDGED.match(type_name)
    is_builtin = partly and type_name[partly.end() :][:1] in ("", " ", "(")
    return native_text(name, partly[0] if partly and is_builtin else None, type_name)


def folded(name: str) -> str:
    return re.sub("[A-Z]+", lambda letters: letters[0].lower(), name)
