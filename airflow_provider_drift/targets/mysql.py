"""A MariaDB or MySQL table, loaded by ``INSERT`` statements of a megabyte each.

``LOAD DATA LOCAL`` turns errors into warnings, and lets the server ask for any file of the worker.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.model.errors import ConfigError, UnreachableError
from airflow_provider_drift.model.types import Field, Kind
from airflow_provider_drift.sources.threads import ahead
from airflow_provider_drift.targets.base import (
    NUMBER,
    CheckConstraint,
    Fields,
    ForeignKey,
    Target,
    foreign_keys_of,
    standard_texts,
)

_STATEMENT_BYTES = 1 << 20
_LOCK_SECONDS = 86_400
_HERE = "table_schema = COALESCE(%s, DATABASE()) AND table_name = %s"
_MARIADB_CHECKS = """
SELECT constraint_name, check_clause FROM information_schema.check_constraints
WHERE constraint_schema = COALESCE(%s, DATABASE()) AND table_name = %s
    AND check_clause NOT LIKE 'json_valid%%'
"""
_MYSQL_CHECKS = f"""
SELECT constraint_name, check_clause FROM information_schema.check_constraints
JOIN information_schema.table_constraints USING (constraint_schema, constraint_name)
WHERE {_HERE} AND enforced = 'YES'
"""
_FOREIGN_KEYS = f"""
SELECT constraint_name, referenced_table_schema, referenced_table_name, column_name, referenced_column_name,
    referenced_table_schema = table_schema AND referenced_table_name = table_name
FROM information_schema.key_column_usage WHERE {_HERE} AND referenced_table_name IS NOT NULL
ORDER BY constraint_name, ordinal_position
"""
_CASCADES = """
SELECT DISTINCT table_name FROM information_schema.referential_constraints
WHERE unique_constraint_schema = COALESCE(%s, DATABASE()) AND referenced_table_name = %s
    AND table_name <> referenced_table_name AND delete_rule IN ('CASCADE', 'SET NULL', 'SET DEFAULT')
"""
_ENGINE = f"""
SELECT engine FROM information_schema.tables JOIN information_schema.engines USING (engine)
WHERE {_HERE} AND transactions <> 'YES'
"""
_COMPUTED = f"SELECT column_name FROM information_schema.columns WHERE {_HERE} AND generation_expression > ''"
_TYPES = f"SELECT column_name, column_type, collation_name FROM information_schema.columns WHERE {_HERE}"
# What JSON_TABLE reads for a type that it does not take.
_READ_AS = {
    "bit": "BIGINT UNSIGNED",
    "timestamp": "DATETIME(6)",
    "enum": "TEXT",
    "set": "TEXT",
    "json": "TEXT",
}


class MySqlTarget(Target):
    def _about_table(self, query: str) -> list[tuple[Any, ...]]:
        return self.fetch(query, [None, *self.parts][-2:])

    def checks(self) -> list[CheckConstraint]:
        query = _MARIADB_CHECKS if self.driver.title == "MariaDB" else _MYSQL_CHECKS
        return [CheckConstraint(*row) for row in self._about_table(query)]

    def foreign_keys(self) -> list[ForeignKey]:
        return foreign_keys_of(
            (name, self.name if is_own else self.qualified([schema, parent]), column, theirs)
            for name, schema, parent, column, theirs, is_own in self._about_table(_FOREIGN_KEYS)
        )

    def computed(self) -> list[str]:
        return [name for (name,) in self._about_table(_COMPUTED)]

    def cascades(self) -> list[str]:
        return [name for (name,) in self._about_table(_CASCADES)]

    def lock(self) -> None:
        for (engine,) in self._about_table(_ENGINE):
            raise ConfigError(f"{self.table.name} is a {engine} table, which cannot roll a load back.")
        ((schema,),) = self.fetch("SELECT COALESCE(%s, DATABASE())", [None, *self.parts][-2:-1])
        name = hashlib.sha256(f"{schema}.{self.parts[-1]}".encode()).hexdigest()[:48]
        if self.fetch("SELECT GET_LOCK(%s, %s)", [f"drift {name}", _LOCK_SECONDS]) != [(1,)]:
            raise UnreachableError(f"another load into {self.table.name} has not ended")
        # A snapshot from before the lock would not show what that load committed.
        self.fetch("BEGIN")

    def update_from(self, staged: str, columns: Sequence[str], key: Sequence[str]) -> int:
        values = ", ".join(f"t.{name} = s.{name}" for name in map(self.quoted, columns))
        return self.execute(
            f"UPDATE {self.name} t JOIN {staged} s ON {self.same('t', key, 's')} SET {values}"
        )

    @cached_property
    def _types(self) -> dict[str, str]:
        return {
            name: (_READ_AS.get(type_.partition("(")[0]) or type_)
            + (f" COLLATE {collation}" if collation else "")
            for name, type_, collation in self.driver.fetch(_TYPES, [None, *self.parts][-2:])
        }

    def _enter_utc(self, fields: Fields) -> None:
        """Only where a value depends on it, since it also changes what ``NOW()`` gives a default."""
        if any(field.type.kind in (Kind.TIMESTAMPTZ, Kind.DATETIME) for field in fields.values()):
            self.driver.fetch("SET time_zone = '+00:00'")

    def relation(self, rows: pa.Table, fields: Fields, parameter: Any) -> str:
        self._enter_utc(fields)
        texts = (_texts(rows[name], field).to_pylist() for name, field in fields.items())
        document = parameter(msgspec.json.encode(list(zip(*texts, strict=True))).decode())
        columns, values = [f"{NUMBER} FOR ORDINALITY"], [NUMBER]
        for place, name in enumerate(fields):
            column, is_binary = self.quoted(name), pa.types.is_binary(rows[name].type)
            columns.append(f"{column} {'LONGTEXT' if is_binary else self._types[name]} PATH '$[{place}]'")
            values.append(f"UNHEX({column}) AS {column}" if is_binary else column)
        given = f"JSON_TABLE({document}, '$[*]' COLUMNS ({', '.join(columns)}))"
        return f"SELECT {', '.join(values)} FROM {given} given"

    def insert(self, into: str, blocks: Iterable[pa.Table], fields: Fields) -> int:
        start = f"INSERT INTO {into} ({self.listed(fields)}) VALUES "
        self.session.run(lambda: self._enter_utc(fields))
        spelled = ahead(lambda rows: list(_value_lists(rows, fields)), blocks, 2)
        return sum(self.execute(start + values) for lists in spelled for values in lists)


def _texts(column: pa.ChunkedArray, field: Field) -> pa.ChunkedArray:
    if pa.types.is_binary(column.type):
        return pa.array([None if value is None else value.hex() for value in column.to_pylist()], pa.string())
    if pa.types.is_boolean(column.type):
        column = column.cast(pa.int8())
    elif pa.types.is_float32(column.type):
        # The shortest digits of the largest float lie beyond it.
        column = column.cast(pa.float64())
    return standard_texts(column, field, utc="")


def _literals(column: pa.ChunkedArray, field: Field) -> pa.ChunkedArray:
    texts = _texts(column, field)
    # In quotes, a number would reach a BIT column as its characters.
    if not (pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)):
        escaped = pc.replace_substring(pc.replace_substring(texts, "\\", "\\\\"), "'", "''")
        texts = pc.binary_join_element_wise(
            "X'" if pa.types.is_binary(column.type) else "'", escaped, "'", ""
        )
    return texts.fill_null("NULL")


def _value_lists(rows: pa.Table, fields: Fields) -> Iterator[str]:
    lines = pc.binary_join_element_wise(
        *(_literals(rows[name], field) for name, field in fields.items()), ","
    )
    statement = np.cumsum(pc.binary_length(lines).to_numpy()) // _STATEMENT_BYTES
    ends = [*(np.flatnonzero(np.diff(statement)) + 1), len(lines)]
    for start, end in zip([0, *ends], ends, strict=False):
        if end > start:
            yield f"({'),('.join(lines[start:end].to_pylist())})"
