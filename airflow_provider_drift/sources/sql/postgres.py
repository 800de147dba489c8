"""PostgreSQL through psycopg 3."""

from __future__ import annotations

import re
import selectors
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from airflow_provider_drift.connections import server_driver
from airflow_provider_drift.dialects.base import Sql
from airflow_provider_drift.dialects.postgres import POSTGRES
from airflow_provider_drift.model.errors import missing_extra
from airflow_provider_drift.model.types import INTEGERS, STRING, TEXTS, DataType, Field, Kind
from airflow_provider_drift.sources.arrow_cells import is_kept_as_text
from airflow_provider_drift.sources.sql.columns import (
    SHAPELESS,
    Shape,
    SqlColumn,
    constrained,
    declared,
    grouped,
)
from airflow_provider_drift.sources.sql.driver import Batches, Driver, Statement, no_such_table, table_named

# All end with the transaction, so a pooler may hand the connection on. The time zone stays the user's,
# since their conditions depend on it. Compiling the checks takes longer than running them.
_BEGIN = """
BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
SELECT set_config(name, wanted, true) FROM pg_settings JOIN (VALUES
    ('DateStyle', 'ISO'), ('extra_float_digits', '3'), ('client_encoding', 'UTF8'), ('jit', 'off'),
    ('standard_conforming_strings', 'on'), ('idle_in_transaction_session_timeout', '0'),
    ('client_connection_check_interval', '1000')) AS settings(name, wanted) USING (name)
"""
_TABLE = """
SELECT c.oid, n.nspname, c.relname, c.relkind, c.relhassubclass
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.oid = COALESCE(to_regclass(%s), to_regclass(%s)) AND c.relkind IN ('r', 'p', 'v', 'm', 'f')
"""
_COLUMNS = """
SELECT attname, atttypid, atttypmod, attnotnull, atthasdef OR attidentity <> ''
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
# Connection, resources, operator intervention, system, serialisation, and a lock that timed out.
_OUTAGES = ("08", "53", "57", "58", "40", "55P03")
_CHUNK_BYTES = 2 << 20
_PAGES = 1024


class Postgres(Driver):
    title = "PostgreSQL"
    dialect = POSTGRES
    is_proven = checks_values = True

    def __init__(self, connection: Any) -> None:
        scheme, self._connect = server_driver(connection)
        if not scheme.endswith("+psycopg"):
            raise missing_extra("Reading PostgreSQL through psycopg 3", "postgres")

    def connect(self) -> None:
        from psycopg import ClientCursor

        self.connection = self._connect()
        # COPY takes no parameters on the server, so the driver binds them alike for every statement.
        self.connection.autocommit, self.connection.cursor_factory = True, ClientCursor
        self.fetch(_BEGIN)

    def recover(self) -> None:
        self.fetch(f"ROLLBACK; {_BEGIN}")

    def interrupt(self) -> None:
        self.connection.cancel_safe()

    def is_outage(self, error: Exception) -> bool:
        state = getattr(error, "sqlstate", None)
        return state.startswith(_OUTAGES) if state else super().is_outage(error)

    def means(self, name: str, column: str) -> bool:
        return _folded(name) == column

    def describe_table(self, parts: Sequence[tuple[str, bool]]) -> tuple[Sql, Shape]:
        folded = [part if is_quoted else _folded(part) for part, is_quoted in parts]
        spellings = [POSTGRES.sql(table_named(names)) for names in (folded, [part for part, _ in parts])]
        if not (found := self.fetch(_TABLE, spellings)):
            raise no_such_table(parts)
        number, schema, name, kind, has_heirs = found[0]
        keys = grouped(self.fetch(_KEYS, [number]))
        shape = Shape(
            self._columns(self.fetch(_COLUMNS, [number])),
            keys.pop("primary", ()),
            tuple(keys.values()),
            states_nulls=kind in "rp",
            row_id="ctid" if kind == "r" else None,
            enforces_key=kind == "r" and not has_heirs,
        )
        return table_named([schema, name]), shape

    def describe_query(self, query: str, bind: Callable[[str], Statement]) -> Shape:
        cursor = self.cursor().execute(*bind(f"SELECT * FROM ({query}) q LIMIT 0"))
        described = [
            (column.name, column.type_code, cursor.pgresult.fmod(place), False, False)
            for place, column in enumerate(cursor.description)
        ]
        return Shape(self._columns(described))

    def _columns(self, described: Sequence[tuple[Any, ...]]) -> list[SqlColumn]:
        types = self.fetch(_TYPES, [[row[1] for row in described], [row[2] for row in described]])
        return [
            constrained(
                self._column(name, type_name, labels),
                not_null=not_null or type_not_null,
                has_default=has_default or type_default,
            )
            for (name, _, _, not_null, has_default), (type_name, type_not_null, type_default, labels) in zip(
                described, types, strict=True
            )
        ]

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
            return SqlColumn(field, text, type_)
        value = read(":x AT TIME ZONE 'UTC'") if type_.kind is Kind.TIMESTAMPTZ else self.column(name)
        sound = {Kind.DECIMAL: ":x <> 'NaN'", Kind.TIME: ":x < '24:00'"}.get(type_.kind)
        return SqlColumn(field, value, type_, read(sound) if sound else None)

    def streamed(self, column: SqlColumn) -> Sql:
        template = {Kind.BINARY: "ENCODE(:x, 'hex')", Kind.BOOLEAN: "CAST(:x AS INT)"}.get(column.held.kind)
        return POSTGRES.written(template, x=column.value) if template else column.value

    def packed(self, table: str, shape: Shape, columns: Sequence[SqlColumn]) -> Batches | None:
        # Older servers would read the whole table for each range of pages.
        has_pages = shape.enforces_key and self.connection.info.server_version >= 140000
        are_integers = bool(columns) and all(column.held.kind in INTEGERS for column in columns)
        return self._by_pages(table, columns) if has_pages and are_integers else None

    def _by_pages(self, table: str, columns: Sequence[SqlColumn]) -> Batches:
        """Integers travel as one string of bytes for many rows. Another says which are null."""
        import psycopg

        selected = []
        for column in columns:
            value = POSTGRES.sql(column.value)
            flags = "NULL" if column.field.required else f"string_agg(boolsend({value} IS NOT NULL), '')"
            selected += [f"string_agg(int8send(COALESCE({value}, 0)), '')", flags]
        size = "SELECT pg_relation_size(CAST(%s AS regclass)) / CAST(current_setting('block_size') AS int)"
        for page in range(0, self.fetch(size, [table])[0][0], _PAGES):
            within = f"t.ctid >= '({page},0)' AND t.ctid < '({page + _PAGES},0)'"
            query = f"SELECT {', '.join(selected)} FROM {table} t WHERE {within}"
            (row,) = psycopg.Cursor(self.connection).execute(query, binary=True, prepare=False).fetchall()
            if row[0] is not None:
                yield partial(_unpacked, row)

    def stream(self, statement: Statement, width: int) -> Iterator[Callable[[], list[pa.Array]]]:
        """Through libpq itself, since psycopg's own COPY runs Python code for every row."""
        from psycopg import errors, pq

        server = self.connection.pgconn
        server.send_query(f"COPY ({self.cursor().mogrify(*statement)}) TO STDOUT (FORMAT csv)".encode())
        with selectors.DefaultSelector() as selector:
            selector.register(server.socket, selectors.EVENT_READ)

            def receive() -> None:
                selector.select(0.1 if server.flush() else None)
                server.consume_input()

            def result() -> Any:
                while server.is_busy():
                    receive()
                return server.get_result()

            if (outcome := result()).status == pq.ExecStatus.COPY_OUT:
                yield from (partial(_parsed, lines, width) for lines in _copied(server, receive))
                outcome = result()
            while result() is not None:
                pass
        if outcome.status != pq.ExecStatus.COMMAND_OK:
            raise errors.error_from_result(outcome)


def _copied(server: Any, receive: Callable[[], None]) -> Iterator[bytearray]:
    """Whole lines, about a block at a time."""
    lines, take = bytearray(), server.get_copy_data
    while True:
        size, line = take(1)
        if size > 0:
            lines += line
        elif size < 0:
            break
        else:
            if len(lines) >= _CHUNK_BYTES:
                yield lines
                lines = bytearray()
            receive()
    if lines:
        yield lines


def _unpacked(row: Sequence[Any]) -> list[pa.Array]:
    return [
        pa.array(np.frombuffer(values, ">i8").astype(np.int64), mask=flags and ~np.frombuffer(flags, bool))
        for values, flags in zip(row[::2], row[1::2], strict=True)
    ]


def _parsed(lines: bytearray, width: int) -> list[pa.Array]:
    names = list(map(str, range(width)))
    table = csv.read_csv(
        # Arrow would take the start of the first value for a byte order mark.
        pa.BufferReader(b"," * (width - 1) + b"\n" + lines),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=len(lines) + width + 1),
        csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    return [column.combine_chunks()[1:] for column in table.columns]


def _folded(name: str) -> str:
    return re.sub("[A-Z]+", lambda letters: letters[0].lower(), name)
