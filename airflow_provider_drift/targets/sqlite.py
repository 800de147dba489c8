"""A SQLite table, loaded by one prepared statement."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import pairwise
from typing import Any

import pyarrow as pa
import sqlglot
from sqlglot import TokenType

from airflow_provider_drift.model.errors import UnreadableError
from airflow_provider_drift.model.types import TEXTS, Field
from airflow_provider_drift.targets.base import (
    NUMBER,
    CheckConstraint,
    Fields,
    ForeignKey,
    Target,
    foreign_keys_of,
    standard_texts,
)

# A foreign key that names no columns of its parent means the primary key.
_FOREIGN_KEYS = """
SELECT k.id, k."table", k."from",
    COALESCE(k."to", (SELECT name FROM pragma_table_info(k."table") WHERE pk = k.seq + 1))
FROM pragma_foreign_key_list(?) k ORDER BY k.id, k.seq
"""
_CASCADES = """
SELECT DISTINCT m.name FROM sqlite_master m, pragma_foreign_key_list(m.name) k
WHERE k."table" = ?1 COLLATE NOCASE AND m.name <> ?1 COLLATE NOCASE
    AND k.on_delete IN ('CASCADE', 'SET NULL', 'SET DEFAULT')
"""
_DEFINITION = "SELECT sql FROM sqlite_master WHERE type = 'table' AND name = ? COLLATE NOCASE"


class SqliteTarget(Target):
    def checks(self) -> list[CheckConstraint]:
        return [one for (sql,) in self.fetch(_DEFINITION, self.parts[-1:]) for one in _checks_in(sql)]

    def foreign_keys(self) -> list[ForeignKey]:
        own = self.parts[-1].lower()
        return foreign_keys_of(
            (number, self.name if parent.lower() == own else self.quoted(parent), *columns)
            for number, parent, *columns in self.fetch(_FOREIGN_KEYS, self.parts[-1:])
            if None not in columns
        )

    def cascades(self) -> list[str]:
        return [name for (name,) in self.fetch(_CASCADES, self.parts[-1:])]

    def lock(self) -> None:
        # The transaction has locked the whole file. A row may come before the one that it refers to.
        self.fetch("PRAGMA defer_foreign_keys = ON")

    def relation(self, rows: pa.Table, fields: Fields, parameter: Any) -> str:
        # A temporary table leaves the file as it is, and gives the values their columns' affinity.
        self.driver.fetch("DROP TABLE IF EXISTS temp.drift_rows")
        self.driver.fetch(
            f"CREATE TEMP TABLE drift_rows AS SELECT {self.listed(fields)} FROM {self.name} LIMIT 0"
        )
        self._insert("temp.drift_rows", rows, fields)
        return f"SELECT _rowid_ AS {NUMBER}, * FROM temp.drift_rows"

    def _insert(self, into: str, rows: pa.Table, fields: Fields) -> int:
        texts = {c.field.name for c in self.shape.columns if c.field.type.kind in TEXTS}
        columns = [_values(rows[name], field, is_text=name in texts) for name, field in fields.items()]
        # A table may have declared that a repeated key replaces its row.
        statement = (
            f"INSERT OR ABORT INTO {into} ({self.listed(fields)}) VALUES ({', '.join('?' * len(fields))})"
        )
        return int(self.driver.connection.executemany(statement, zip(*columns, strict=True)).rowcount)

    def insert(self, into: str, blocks: Iterable[pa.Table], fields: Fields) -> int:
        return self.session.run(lambda: sum(self._insert(into, rows, fields) for rows in blocks))


def _values(column: pa.ChunkedArray, field: Field, *, is_text: bool) -> list[Any]:
    type_ = column.type
    if pa.types.is_nested(type_) or pa.types.is_temporal(type_) or (is_text and pa.types.is_decimal(type_)):
        column = standard_texts(column, field, utc="+00:00")
    values: list[Any] = column.to_pylist()
    if pa.types.is_decimal(column.type):
        return [None if value is None else _number(value, field) for value in values]
    if pa.types.is_floating(type_) and any(value is not None and math.isnan(value) for value in values):
        raise UnreadableError(f"SQLite would store a NaN in {field.name} as null")
    return values


def _number(value: Decimal, field: Field) -> int | float:
    if value == int(value) and abs(value) < 2**63:
        return int(value)
    if Decimal(repr(float(value))) != value:
        raise UnreadableError(
            f"SQLite would round a value of {field.name} to 15 digits. Make the column TEXT"
        )
    return float(value)


def _checks_in(definition: str) -> Iterator[CheckConstraint]:
    """SQLite keeps them only in the text of ``CREATE TABLE``."""
    tokens = sqlglot.tokenize(definition, "sqlite")
    for place, (word, opening) in enumerate(pairwise(tokens)):
        if (
            definition[word.start : word.end + 1].upper() == "CHECK"
            and opening.token_type is TokenType.L_PAREN
        ):
            depth = 0
            for token in tokens[place + 1 :]:
                depth += (token.token_type is TokenType.L_PAREN) - (token.token_type is TokenType.R_PAREN)
                if not depth:
                    is_named = tokens[place - 2].token_type is TokenType.CONSTRAINT
                    name = tokens[place - 1].text if is_named else ""
                    yield CheckConstraint(name, definition[opening.start : token.end + 1])
                    break
