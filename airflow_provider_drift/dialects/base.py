"""A dialect states, as data, the few operations that SQL engines spell differently."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import sqlglot
from sqlglot import exp

from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.types import DataType, Kind

Sql = exp.Expr
Argument = Sql | str | int | float

# What a dialect may override. Each is written in the dialect itself, with ``:name`` for its arguments.
OPERATIONS = {
    # Whether the regular expression matches the whole text, case-sensitively. Final line breaks count.
    "matches": "REGEXP_FULL_MATCH(:x, :pattern)",
    "contains": "REGEXP_MATCHES(:x, :pattern)",
    # A group of an expression that is known to match. Empty text if the group took no part.
    "group": "REGEXP_EXTRACT(:x, :pattern, :number)",
    # Text that compares and groups by its characters alone, whatever the collation.
    "exact": ":x",
    "trim": "TRIM(:x, :characters)",
    "characters": "LENGTH(:x)",
    "bytes": "OCTET_LENGTH(:x)",
    # The standard spelling of a value. ``text_of_<kind>`` overrides it for one kind.
    "text_of": "CAST(:x AS TEXT)",
    # Null, and no error, where the bytes are not UTF-8.
    "text_of_binary": "TRY(DECODE(:x))",
    "binary_of_text": "ENCODE(:x)",
    # Of text that spells a number. Null or infinite, and no error, where a double cannot hold it.
    "double_of_text": "TRY_CAST(:x AS DOUBLE)",
    "is_nan": "ISNAN(:x)",
    "is_finite": "ISFINITE(:x)",
    "minus_minutes": ":x - TO_MINUTES(:minutes)",
    "microseconds_apart": "ABS(DATE_DIFF('microsecond', :x, :y))",
    "times_microseconds_apart": "ABS(DATE_DIFF('microsecond', :x, :y))",
}


@dataclass(frozen=True, eq=False)
class Dialect:
    """Values of every kind of instant are timestamps without zone, in UTC, and UUIDs are lower-case text."""

    # As sqlglot knows it.
    name: str
    # The type to cast to for each kind. A decimal's has ``{precision}`` and ``{scale}`` in it.
    types: Mapping[Kind, str]
    operations: Mapping[str, str]

    def call(self, operation: str, **arguments: Argument) -> Sql:
        if operation not in self.operations:
            raise ConfigError(f"The {self.name} dialect lacks {operation!r}. Use engine='embedded'.")
        return fill(self.operations[operation], self.name, **arguments)

    def cast(self, value: Argument, to: DataType) -> Sql:
        """``cast_to_<kind>`` stands in where an engine has no such type."""
        if f"cast_to_{to.kind}" in self.operations:
            return self.call(f"cast_to_{to.kind}", x=value)
        whole, scale = to.digits
        spelled = self.types[to.kind].format(precision=whole + scale, scale=scale)
        return fill(f"CAST(:x AS {spelled})", self.name, x=value)

    def text_of(self, value: Sql, kind: Kind) -> Sql:
        special = f"text_of_{kind}"
        return self.call(special if special in self.operations else "text_of", x=value)

    def sql(self, query: Sql) -> str:
        return query.sql(self.name, identify=True, unsupported_level=sqlglot.ErrorLevel.RAISE)


@cache
def _parsed(template: str, dialect: str | None) -> Sql:
    return exp.paren(sqlglot.parse_one(template, dialect=dialect))


def fill(template: str, dialect: str | None = None, /, **arguments: Argument) -> Sql:
    """Build an expression from a constant template. Arguments go in as trees, so text stays text."""
    tree = _parsed(template, dialect).copy()
    for placeholder in list(tree.find_all(exp.Placeholder)):
        value = arguments[placeholder.name]
        placeholder.replace(value.copy() if isinstance(value, exp.Expr) else exp.convert(value))
    return (
        tree.this
        if isinstance(tree.this, exp.Query | exp.Func | exp.Column) and _is_closed(tree.this)
        else tree
    )


def _is_closed(node: Sql) -> bool:
    """Whether it needs no parentheses as an operand. sqlglot counts AND and OR among the functions."""
    return not isinstance(node, exp.Binary)


def column(name: str, table: str | None = None) -> Sql:
    return exp.column(name, table=table, quoted=True)


def only_if(condition: Sql, value: Sql) -> Sql:
    """The value, or null. The engine does not compute the value where the condition fails."""
    return exp.Case(ifs=[exp.If(this=condition, true=value.copy())])


def all_of(conditions: list[Sql]) -> Sql:
    return exp.paren(exp.and_(*conditions), copy=False) if conditions else fill("1 = 1")


def any_of(conditions: list[Sql]) -> Sql:
    return exp.paren(exp.or_(*conditions), copy=False) if conditions else fill("1 = 0")
