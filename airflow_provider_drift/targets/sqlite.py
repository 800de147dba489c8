"""A SQLite table, loaded by one prepared statement."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlglot
from sqlglot import TokenType

from airflow_provider_drift.model.errors import UnreadableError
from airflow_provider_drift.model.types import TEXTS, Field
from airflow_provider_drift.targets.base import (
    NUMBER,
    STAGED,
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
_COMPUTED = "SELECT name FROM pragma_table_xinfo(?) WHERE hidden > 1"
_TYPES = "SELECT name, type FROM pragma_table_xinfo(?)"
# A column of any other type turns text that spells a number into that number.
_KEEPS_TEXT = re.compile(r"(?!.*int)(?:.*(?:char|clob|text|blob).*|)", re.I)
_NUMBER = r"^\s*[+-]?(?:[0-9]+[.]?[0-9]*|[.][0-9]+)(?:[eE][+-]?[0-9]+)?\s*$"
_DEFINITION = "SELECT sql FROM sqlite_master WHERE type = 'table' AND name = ? COLLATE NOCASE"


class SqliteTarget(Target):
    or_abort = "OR ABORT"

    def checks(self) -> list[CheckConstraint]:
        return [one for (sql,) in self.fetch(_DEFINITION, self.parts[-1:]) for one in _checks_in(sql)]

    def foreign_keys(self) -> list[ForeignKey]:
        own = self.parts[-1].lower()
        return foreign_keys_of(
            (number, self.name if parent.lower() == own else self.quoted(parent), *columns)
            for number, parent, *columns in self.fetch(_FOREIGN_KEYS, self.parts[-1:])
            if None not in columns
        )

    def computed(self) -> list[str]:
        return [name for (name,) in self.fetch(_COMPUTED, self.parts[-1:])]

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
        statement = (
            f"INSERT OR ABORT INTO {into} ({self.listed(fields)}) VALUES ({', '.join('?' * len(fields))})"
        )
        return int(self.driver.connection.executemany(statement, zip(*columns, strict=True)).rowcount)

    def insert(self, into: str, blocks: Iterable[pa.Table], fields: Fields) -> int:
        own = self.fetch(_TYPES, self.parts[-1:]) if into in (self.name, STAGED) else []
        numeric = [name for name, type_ in own if name in fields and not _KEEPS_TEXT.fullmatch(type_)]

        def inserted(rows: pa.Table) -> int:
            for name in (name for name in numeric if pa.types.is_string(rows[name].type)):
                _require_kept(rows[name], fields[name])
            return self._insert(into, rows, fields)

        return self.session.run(lambda: sum(map(inserted, blocks)))


def _require_kept(texts: pa.ChunkedArray, field: Field) -> None:
    for text in texts.filter(pc.match_substring_regex(texts, _NUMBER)).to_pylist():
        stored = _number(Decimal(text), field)
        if field.type.kind in TEXTS and str(stored) != text:
            raise UnreadableError(
                f"SQLite would store a text of {field.name} as a number, like 007 as 7. Make the column TEXT"
            )


def _values(column: pa.ChunkedArray, field: Field, *, is_text: bool) -> list[Any]:
    type_ = column.type
    if pa.types.is_nested(type_) or pa.types.is_temporal(type_) or (is_text and pa.types.is_decimal(type_)):
        column = standard_texts(column, field, utc="+00:00")
    if pa.types.is_float32(type_):
        # SQLite has only doubles, in which the float 0.1 would read 0.10000000149.
        column = column.cast(pa.string()).cast(pa.float64())
    values: list[Any] = column.to_pylist()
    if pa.types.is_decimal(column.type):
        return [None if value is None else _number(value, field) for value in values]
    if pa.types.is_floating(type_) and any(value is not None and math.isnan(value) for value in values):
        raise UnreadableError(f"SQLite would store a NaN in {field.name} as null")
    return values


def _number(value: Decimal, field: Field) -> int | float:
    if abs(value) < 2**63 and value == int(value):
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
