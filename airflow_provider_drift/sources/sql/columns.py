"""What a database says of a table or a query, and how SQL reads it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from airflow_provider_drift.dialects.base import Sql
from airflow_provider_drift.model.errors import ContractError
from airflow_provider_drift.model.literals import standard_text
from airflow_provider_drift.model.type_notation import parse_field
from airflow_provider_drift.model.types import ANY, CONTAINERS, STRING, TEXTS, DataType, Field, Kind

# A JSON column stands for any nested contract, and a type that we do not know for text.
SHAPELESS = CONTAINERS | TEXTS | {Kind.JSON}
EVERY_KIND = frozenset(Kind)
# A constant, with PostgreSQL's cast after it.
_LITERAL = re.compile(r"(?:'((?:[^'\\]|'')*)'|([+-]?[0-9.]+|true|false))(?:::[\w .]+(?:\([0-9,]+\))?)?", re.I)


@dataclass(frozen=True)
class SqlColumn:
    """:param field: as it is declared, with the rules that its type implies.

    :param value: reads it as a value of the type ``held``. That is text where the database may keep values
        that the declared type has no room for.
    :param sound: false for the few such values that a typed column may keep, like the date 0000-00-00.
    :param stands_for: kinds that the database has no other type for, so that expecting one is no drift.
    :param native: reads it in the database's own type, where ``value`` spells it as text.
    :param is_never_null: whether the database enforces that. ``field.required`` is only what it declares.
    """

    field: Field
    value: Sql
    held: DataType
    sound: Sql | None = None
    stands_for: frozenset[Kind] = frozenset()
    native: Sql | None = None
    is_never_null: bool = False

    def as_expected(self, expected: Field | None) -> DataType:
        return expected.type if expected and expected.type.kind in self.stands_for else self.field.type


@dataclass(frozen=True)
class Shape:
    """:param states_nulls: whether a column that is not required was declared so. A query cannot tell.

    :param row_id: the name of the database's own place of a row, for a table without a primary key.
    :param forbidden: columns that this user may not read.
    :param notes: sentences for the coverage.
    """

    columns: Sequence[SqlColumn]
    primary_key: tuple[str, ...] = ()
    unique: tuple[tuple[str, ...], ...] = ()
    states_nulls: bool = False
    row_id: str | None = None
    # Warehouses take a primary key on trust, and a parent table's key says nothing of its heirs' rows.
    enforces_key: bool = False
    has_pages: bool = False
    forbidden: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()

    def named(self, names: Iterable[str], fold: Callable[[str, str], bool]) -> dict[str, SqlColumn]:
        """The columns in their order, each under the given names that mean it, or else under its own."""
        own = [column.field.name for column in self.columns]
        exact = set(own)
        meaning: dict[str, list[str]] = {}
        for name in dict.fromkeys(names):
            if meant := name if name in exact else next((one for one in own if fold(name, one)), None):
                meaning.setdefault(meant, []).append(name)
        return {
            name: column
            for column in self.columns
            for name in meaning.get(column.field.name, [column.field.name])
        }


@dataclass(frozen=True)
class Relation:
    """The rows of a source, as SQL with marks for its parameters.

    :param rows: the name of a table, or a query in parentheses.
    :param selected: what a query over it may refer to.
    """

    rows: str
    # The name ``t`` as the dialect quotes it.
    alias: str
    condition: str = ""
    selected: str = "*"

    def sql(self, *conditions: str) -> str:
        # The user's condition may name the table, so that gets no alias, and may end in a comment.
        where = " AND ".join(f"({one}\n)" for one in (*conditions, self.condition) if one)
        return f"(SELECT {self.selected} FROM {self.rows} WHERE {where})" if where else self.rows

    def select(self, values: Iterable[str], *conditions: str) -> str:
        return f"SELECT {', '.join(values)} FROM {self.sql(*conditions)} {self.alias}"


def declared(name: str, type_name: str) -> Field:
    """A column of a type as SQL spells it. One that we have no counterpart of is ``any``."""
    try:
        return replace(parse_field("column", type_name), name=name)
    except ContractError:
        return Field(name, ANY)


def constrained(
    column: SqlColumn,
    *,
    not_null: bool,
    is_filled: bool,
    default: str | None = None,
    is_enforced: bool = False,
) -> SqlColumn:
    """:param is_filled: the database gives it a value where a row has none.

    :param default: that value, as SQL.
    """
    field = replace(column.field, required=not_null, generated=bool(is_filled))
    if literal := _LITERAL.fullmatch(default or ""):
        text = literal[2] or literal[1].replace("''", "'")
        text = {"0": "false", "1": "true"}.get(text, text) if field.type.kind is Kind.BOOLEAN else text
        with suppress(ContractError):
            field = parse_field(field.name, replace(field, default=standard_text(text, field.type)))
    return replace(column, field=field, is_never_null=not_null and is_enforced)


def native_text(name: str, native: str | None, unjudged: str | None = None) -> Field:
    """A column of a type that only the database has, whose values travel as text."""
    return Field(name, STRING if native else ANY, native=native, unjudged=unjudged)


def grouped(rows: Iterable[Sequence[str | None]]) -> dict[str | None, tuple[str, ...]]:
    """Pairs of an index and a column, as the columns of each index. Those over expressions are left out."""
    indexes: dict[str | None, list[str | None]] = {}
    for index, name in rows:
        indexes.setdefault(index, []).append(name)
    return {index: tuple(map(str, names)) for index, names in indexes.items() if None not in names}
