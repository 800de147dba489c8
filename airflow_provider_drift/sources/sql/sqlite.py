"""SQLite. Any column may hold any value, so every value is read as text and judged by itself."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from airflow_provider_drift.checks.types.canonical import SPELLINGS, Form
from airflow_provider_drift.connections import db_hook
from airflow_provider_drift.dialects.base import Sql
from airflow_provider_drift.dialects.sqlite import FUNCTIONS, SQLITE, keeping_null
from airflow_provider_drift.model.errors import UnreadableError
from airflow_provider_drift.model.types import (
    CONTAINERS,
    FLOATS,
    INSTANTS,
    INTEGERS,
    NUMBERS,
    STRING,
    TEMPORAL,
    Kind,
)
from airflow_provider_drift.sources.sql.columns import (
    EVERY_KIND,
    SHAPELESS,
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
    Rows,
    Statement,
    no_such_table,
    table_named,
)
from airflow_provider_drift.sources.sql.statements import MARK

# SQLite's own names are all that a strict table may use, so each stands for several of our types.
_OWN_TYPES = {
    "integer": ("bigint", INTEGERS | {Kind.BOOLEAN}),
    "int": ("bigint", INTEGERS | {Kind.BOOLEAN}),
    "real": ("double", FLOATS),
    "float": ("double", FLOATS),
    "numeric": ("decimal", NUMBERS),
    "text": ("text", TEMPORAL | CONTAINERS | {Kind.JSON}),
    "datetime": ("datetime", INSTANTS),
    "timestamp": ("timestamp", INSTANTS),
    # It takes any text, and its values are compared as JSON.
    **dict.fromkeys(("json", "jsonb"), ("any native 'json'", SHAPELESS)),
}
# The rules of affinity, for a name that we do not know.
_AFFINITIES = {"int": "integer", "char|clob|text": "text", "blob": "blob", "real|floa|doub": "real"}
# SQLite stores any bytes as text, so what is not plain ASCII is decoded here.
_AS_TEXT = (
    "CASE WHEN TYPEOF(:x) IN ('real', 'blob') THEN drift_text(:x) "
    "WHEN TYPEOF(:x) = 'text' AND :x GLOB '*[^ -~]*' THEN drift_unicode(CAST(:x AS BLOB), :name) "
    "ELSE CAST(:x AS TEXT) END"
)
_KEYS = """
SELECT i.name, c.name FROM pragma_index_list(?1, ?2) i, pragma_index_info(i.name, ?2) c
WHERE i."unique" AND NOT i.partial AND i.origin <> 'pk' ORDER BY i.seq, c.seqno
"""


class Sqlite(Driver):
    title = "SQLite"
    dialect = SQLITE
    placeholder = "?"
    checks_values = True

    def __init__(self, connection: Any) -> None:
        self._uri = db_hook(connection.conn_id).get_uri().replace("sqlite:///", "file:")
        self._encoding = "UTF-8"
        self._undecodable: str | None = None

    def connect(self) -> None:
        # The hook's own connection would create a missing file.
        path, _, options = self._uri.partition("#")[0].partition("?")
        kept = [option for option in options.split("&") if option and not option.startswith("mode=")]
        kept.append("mode=rwc" if self.creates else "mode=rw" if self.writes else "mode=ro")
        self.connection = sqlite3.connect(f"{path}?{'&'.join(kept)}", uri=True)
        for name, function in FUNCTIONS.items():
            self.connection.create_function(name, -1, function, deterministic=True)
        for form in (Form.JSON, Form.NUMBER):
            spelled = keeping_null(SPELLINGS[form])
            self.connection.create_function(f"drift_{form}", 1, spelled, deterministic=True)
        self.connection.create_function("drift_unicode", 2, self._decoded, deterministic=True)
        self.fetch("PRAGMA foreign_keys = ON")
        self.fetch("BEGIN IMMEDIATE" if self.writes else "BEGIN")
        self.fetch("SELECT COUNT(*) FROM sqlite_master")
        ((self._encoding,),) = self.fetch("PRAGMA encoding")
        # In UTF-16, the bytes of a text are not those that a load would write.
        self.is_proven = self._encoding == "UTF-8"

    def _decoded(self, text: bytes, column: str) -> str:
        try:
            return text.decode(self._encoding)
        except UnicodeDecodeError:
            self._undecodable = column
            raise

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        """Of an error in a function, the driver says only that there was one."""
        self._undecodable = None
        try:
            yield
        except sqlite3.Error:
            if self._undecodable is None:
                raise
            cause = f"the column {self._undecodable!r} has text that is not {self._encoding}"
            raise UnreadableError(cause) from None

    def fetch(self, *statement: Any) -> Rows:
        with self._explaining():
            return super().fetch(*statement)

    def stream(self, statement: Statement, width: int) -> Batches:
        with self._explaining():
            yield from super().stream(statement, width)

    def interrupt(self) -> None:
        self.connection.interrupt()

    def is_outage(self, error: Exception) -> bool:
        name = getattr(error, "sqlite_errorname", "")
        return name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_IOERR", "SQLITE_CANTOPEN"))

    def describe_table(self, parts: Sequence[tuple[str, bool]]) -> tuple[Sql, Shape]:
        names = [part for part, _ in parts]
        schema, name = ["main", *names][-2:]
        rows = self.fetch(
            'SELECT name, type, "notnull", dflt_value, pk, hidden FROM pragma_table_xinfo(?, ?)',
            [name, schema],
        )
        if not rows:
            raise no_such_table(parts)
        kind, definition = self.fetch(
            f"SELECT type, sql FROM {SQLITE.sql(table_named([schema, 'sqlite_master']))} "
            "WHERE name = ? COLLATE NOCASE UNION ALL SELECT 'view', ''",
            [name],
        )[0]
        key = tuple(row[0] for row in sorted(rows, key=lambda row: row[4]) if row[4])
        columns = []
        for column, type_name, not_null, default, _, hidden in (row for row in rows if row[5] != 1):
            is_row_id = key == (column,) and type_name.lower() == "integer"
            columns.append(
                constrained(
                    self._column(column, type_name),
                    not_null=bool(not_null) or column in key,
                    is_filled=is_row_id or (default or "NULL").upper() != "NULL" or bool(hidden),
                    default=default,
                )
            )
        has_row_id = kind == "table" and not definition.upper().startswith("CREATE VIRTUAL")
        unique = tuple(grouped(self.fetch(_KEYS, [name, schema])).values())
        shape = Shape(columns, key, unique, kind == "table", "rowid" if has_row_id else None)
        return table_named(names), shape

    def describe_query(self, query: str, bind: Bind) -> Shape:
        """Python shows the declared types only of a view. A temporary one leaves the file as it is."""
        self.fetch(f"CREATE TEMP VIEW drift_query AS {MARK.sub('NULL', query)}")
        try:
            rows = self.fetch("SELECT name, type FROM pragma_table_info('drift_query', 'temp')")
        finally:
            self.fetch("DROP VIEW temp.drift_query")
        return Shape([self._column(name, type_name) for name, type_name in rows])

    def _column(self, name: str, type_name: str) -> SqlColumn:
        spelled, stored = type_name.lower(), self.column(name)
        if spelled not in _OWN_TYPES and declared(name, spelled).type.kind is Kind.ANY:
            spelled = next((own for words, own in _AFFINITIES.items() if re.search(words, spelled)), "")
        spelled, stands_for = _OWN_TYPES.get(spelled, (spelled, frozenset() if spelled else EVERY_KIND))
        field = declared(name, spelled or "any")
        if field.type.kind is Kind.BINARY:
            return SqlColumn(field, SQLITE.call("binary_of_text", x=stored), field.type)
        return SqlColumn(field, SQLITE.written(_AS_TEXT, x=stored, name=name), STRING, stands_for=stands_for)
