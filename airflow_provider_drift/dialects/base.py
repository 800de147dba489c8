"""``Dialect``, a table of what SQL engines spell differently, and helpers that build SQL."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import sqlglot
from sqlglot import exp

from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.types import MAX_PRECISION, TEXTS, DataType, Kind

Sql = exp.Expr
Argument = Sql | str | int | float

# Text that `without_exponent` spells in plain digits.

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
    "binary_of_hex": "UNHEX(:x)",
    "canonical_padded": "RTRIM(:x)",
    "canonical_folded": "RTRIM(LOWER(:x))",
    "zeros": "REPEAT('0', :count)",
    # Of a number in plain digits: no plus, no zero that says nothing, and no sign of zero.
    "fewest_digits": (
        r"REGEXP_REPLACE(REGEXP_REPLACE(REGEXP_REPLACE(REGEXP_REPLACE(:x, '^[+]?(-?)', '\10'), "
        r"'^(-?)0+([0-9])', '\1\2'), '[.]0*$|([.][0-9]*[1-9])0+$', '\1'), '^-0$', '0')"
    ),
    # Of text that spells a number. Null or infinite, and no error, where a double cannot hold it.
    "double_of_text": "TRY_CAST(:x AS DOUBLE)",
    # Of a float without a fraction, below 1e30: all its digits.
    "whole_of_float": "CAST(:x AS DECIMAL(38, 0))",
    "is_nan": "ISNAN(:x)",
    "is_finite": "ISFINITE(:x)",
    "minus_minutes": ":x - TO_MINUTES(:minutes)",
    "microseconds_apart": "ABS(DATE_DIFF('microsecond', :x, :y))",
    "times_microseconds_apart": "ABS(DATE_DIFF('microsecond', :x, :y))",
}
# These have no default:
#   is_plain_integer: a cheap proof that text is the standard spelling of a bigint.
#   canonical_<form>: of text, values that are equal just where those of ``checks.types.canonical`` are.
#   without_exponent: spares an engine the many steps of ``checks.types.conversion.without_exponent``.
#   midnight: the start of a day, for an engine whose cast fails on its own earliest one.
#   meant_by_float: the double with the fewest digits that rounds to a float.
#   digest: of text, a hash of 32 bits, as a number.
#   shown_binary: any bytes as text.
#   short_key: stands for a long text where distinct ones are counted, since many would fill the memory.
#   stored, lookup_key: for an engine that joins quickly only on short, plain columns. The first makes it
#     compute a query once, and the second gives short values that are equal just where the texts are.
#   number, compare, sum, difference, product, remainder, distance: exact arithmetic, without decimals.

# For an engine whose own cast keeps only the first digits.
WHOLE_BY_HALVES = (
    "CAST(CAST(FLOOR(ABS(:x) / 4503599627370496e0) AS {integer}) AS DECIMAL(38, 0)) * 4503599627370496 "
    "* CAST(SIGN(:x) AS {integer}) + CAST(SIGN(:x) AS {integer}) "
    "* CAST(ABS(:x) - FLOOR(ABS(:x) / 4503599627370496e0) * 4503599627370496e0 AS {integer})"
)
_ARGUMENT = re.compile(r"'[^']*'|:([a-z]+)")


def shortest_float(roundings: Sequence[str], real: str, double: str) -> str:
    """The template for ``meant_by_float``: the first of these roundings that gives the same float.

    No engine always prints a float's fewest digits by itself.
    """
    cases = " ".join(f"WHEN CAST({rounded} AS {real}) = :x THEN {rounded}" for rounded in roundings)
    return f"CASE {cases} ELSE CAST(:x AS {double}) END"


@dataclass(frozen=True, eq=False)
class Dialect:
    """How one engine spells types and operations.

    Values of every kind of instant are timestamps without zone, in UTC, and UUIDs are lower-case text.
    """

    # As sqlglot knows it.
    name: str
    # The type to cast to for each kind. A decimal's has ``{precision}`` and ``{scale}`` in it.
    types: Mapping[Kind, str]
    operations: Mapping[str, str]
    # Whether its templates reach the engine as they are written. sqlglot respells what it parses.
    verbatim: bool = False
    # Whether its parser takes only a few queries and expressions inside each other.
    is_shallow: bool = False
    # Whether it casts such text as 'infinity' to floats, dates and instants.
    reads_infinity: bool = False
    # Respells a contract's RE2 pattern, or raises a ConfigError.
    pattern: Callable[[str], str] = str

    def call(self, operation: str, **arguments: Argument) -> Sql:
        if operation not in self.operations:
            raise ConfigError(f"The {self.name} dialect lacks {operation!r}.")
        return self.written(self.operations[operation], **arguments)

    def written(self, template: str, **arguments: Argument) -> Sql:
        """Like ``fill``, for a constant template in this dialect."""
        if not self.verbatim:
            return fill(template, self.name, **arguments)
        spelled = {name: self.sql(exp.convert(value)) for name, value in arguments.items()}
        text = _ARGUMENT.sub(lambda found: spelled[found[1]] if found[1] else found[0], template)
        return exp.Var(this=f"({text})")

    def cast(self, value: Argument, to: DataType) -> Sql:
        """``cast_to_<kind>`` stands in where an engine has no such type."""
        if f"cast_to_{to.kind}" in self.operations:
            return self.call(f"cast_to_{to.kind}", x=value)
        if to.kind not in self.types:
            raise ConfigError(f"The {self.name} dialect has no {to.kind}.")
        whole, scale = to.digits
        spelled = self.types[to.kind].format(precision=whole + scale, scale=scale)
        return self.written(f"CAST(:x AS {spelled})", x=value)

    def text_of(self, value: Sql, kind: Kind) -> Sql:
        special = f"text_of_{kind}"
        return self.call(special if special in self.operations else "text_of", x=value)

    def shown(self, value: Sql, kind: Kind) -> Sql:
        """Any value as text, for evidence."""
        if kind is Kind.BINARY and "shown_binary" in self.operations:
            return self.call("shown_binary", x=value)
        return value if kind in TEXTS else self.text_of(value, kind)

    def null(self, type_: DataType) -> Sql:
        if type_.kind in TEXTS | {Kind.UUID, Kind.BINARY} or sum(type_.digits) > MAX_PRECISION:
            text = self.call("text_of", x=exp.null())
            return self.call("binary_of_text", x=text) if type_.kind is Kind.BINARY else text
        return self.cast(exp.null(), type_)

    def number(self, value: object) -> Sql:
        if "number" in self.operations:
            return self.call("number", x=str(value))
        return exp.paren(exp.Literal.number(str(value)))

    def compare(self, x: Sql, sign: str, y: Sql) -> Sql:
        """Order two exact numbers."""
        if "compare" in self.operations:
            return fill(f":x {sign} 0", x=self.call("compare", x=x, y=y))
        return fill(f":x {sign} :y", x=x, y=y)

    def exactly(self, operation: str, usual: str, x: Sql, y: Sql) -> Sql:
        """Arithmetic on exact numbers, as usual unless the dialect has this operation."""
        return self.call(operation, x=x, y=y) if operation in self.operations else fill(usual, x=x, y=y)

    def stored(self, query: Sql) -> Sql:
        return self.call("stored", query=exp.paren(query))

    def planned_whole(self, query: Sql) -> Sql:
        """A relation planned to run to its end. Under a limit, a planner bets on finding rows early."""
        if "planned_whole" not in self.operations:
            return query
        return exp.Table(this=self.call("planned_whole", query=exp.paren(query)))

    def literal_rows(self, names: Sequence[str], rows: Sequence[Sequence[object]]) -> Sql:
        spelling = sqlglot.Dialect.get_or_raise(self.name).generator()
        lines = (", ".join(spelling.sql(exp.convert(value)) for value in row) for row in rows)
        head, body = ", ".join(self.sql(column(name)) for name in names), "), (".join(lines)
        return exp.Table(this=exp.Var(this=f"(WITH held({head}) AS (VALUES ({body})) SELECT * FROM held)"))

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
