"""Translates the rules that mean the same in every database.

Databases differ in division, rounding, overflow, collations and most functions, so only this is translated:
logic, comparisons, ``IS NULL``, ``BETWEEN``, ``IN``, ``COALESCE``, ``LENGTH``, and exact sums and products.
None of it can raise an error.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from sqlglot import exp

from airflow_provider_drift.checks.rules import BoundRule
from airflow_provider_drift.checks.types.conversion import converted
from airflow_provider_drift.dialects.base import Dialect, Sql, all_of, any_of, fill
from airflow_provider_drift.model.errors import ConfigError, ContractError
from airflow_provider_drift.model.literals import literal_value
from airflow_provider_drift.model.types import (
    INSTANTS,
    INTEGERS,
    MAX_PRECISION,
    STRING,
    TEXTS,
    DataType,
    Kind,
)

_SIGNS = {exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_ARITHMETIC = {exp.Add: ("sum", "+"), exp.Sub: ("difference", "-"), exp.Mul: ("product", "*")}
_INTEGER_DIGITS = {Kind.TINYINT: 3, Kind.SMALLINT: 5, Kind.INT: 10, Kind.BIGINT: 19, Kind.UBIGINT: 20}
_AS_THEY_ARE = INSTANTS | {Kind.BOOLEAN, Kind.DOUBLE, Kind.DATE, Kind.TIME}
_DAY = r"\d{4}-\d\d-\d\d"
_CLOCK = r"\d\d:\d\d:\d\d"
_PLAIN = {Kind.DATE: _DAY, Kind.TIME: _CLOCK, **dict.fromkeys(INSTANTS, f"{_DAY}( {_CLOCK})?")}
# MariaDB's limit on a decimal's places, SQLite's on nesting, and what keeps a query short.
_MOST_PLACES, _MOST_LEVELS, _MOST_CHOICES = 30, 8, 100


@dataclass(frozen=True)
class _Value:
    """:param kind: decimal for all exact numbers, whose ``digits`` lie before and after the point."""

    sql: Sql
    kind: Kind
    digits: tuple[int, int] = (0, 0)
    # A constant's text, which takes the type of what it meets.
    literal: str | None = None


class _NotPortable(Exception):
    pass


def portable(rule: BoundRule, columns: Mapping[str, Sql], dialect: Dialect) -> Sql | None:
    """The condition on these typed values, named as in ``rule.fields``. None if it cannot be translated."""
    try:
        return _Translator(rule, columns, dialect).condition(rule.condition.unnest())
    except (_NotPortable, ConfigError):
        return None


def _demand(condition: object) -> None:
    if not condition:
        raise _NotPortable


class _Translator:
    def __init__(self, rule: BoundRule, columns: Mapping[str, Sql], dialect: Dialect) -> None:
        self._fields, self._columns, self._dialect, self._level = rule.fields, columns, dialect, 0

    def condition(self, node: Sql) -> Sql:
        value = self._value(node)
        _demand(value.kind is Kind.BOOLEAN)
        return value.sql

    def _value(self, node: Sql) -> _Value:
        self._level += 1
        _demand(self._level <= _MOST_LEVELS)
        node = node.unnest()
        truth = self._truth(node)
        value = self._operand(node) if truth is None else _Value(truth, Kind.BOOLEAN)
        self._level -= 1
        return value

    def _truth(self, node: Sql) -> Sql | None:
        match node:
            case exp.And() | exp.Or():
                parts = list(map(self.condition, node.flatten()))
                return all_of(parts) if isinstance(node, exp.And) else any_of(parts)
            case exp.Not():
                return fill("NOT :x", x=self.condition(node.this))
            case exp.Boolean():
                return fill("1 = 1" if node.this else "1 = 0")
            case exp.Is() if isinstance(node.expression, exp.Null):
                return fill(
                    ":x IS NOT NULL" if node.args.get("negate") else ":x IS NULL",
                    x=self._value(node.this).sql,
                )
            case exp.Between() if not node.args.get("symmetric"):
                limits = ((">=", node.args["low"]), ("<=", node.args["high"]))
                return all_of([self._compared(node.this, sign, limit) for sign, limit in limits])
            case exp.In() if 0 < len(node.expressions) <= _MOST_CHOICES:
                return any_of([self._compared(node.this, "=", choice) for choice in node.expressions])
            case exp.Binary() if type(node) in _SIGNS:
                return self._compared(node.left, _SIGNS[type(node)], node.right)
        return None

    def _compared(self, left: Sql, sign: str, right: Sql) -> Sql:
        x, y = self._alike([left, right])
        if x.kind is Kind.DECIMAL:
            return self._dialect.compare(x.sql, sign, y.sql)
        # The order of text depends on a database's encoding.
        _demand(x.kind is not Kind.STRING or sign in ("=", "<>"))
        return fill(f":x {sign} :y", x=x.sql, y=y.sql)

    def _alike(self, nodes: Sequence[Sql]) -> list[_Value]:
        """Values of one kind, with the digits that hold them all."""
        values = list(map(self._value, nodes))
        kind = next((value.kind for value in values if value.literal is None), values[0].kind)
        whole, scale = (max(value.digits[side] for value in values) for side in (0, 1))
        _demand(whole + scale <= MAX_PRECISION)
        return [_Value(self._as_kind(value, kind), kind, (whole, scale)) for value in values]

    def _as_kind(self, value: _Value, kind: Kind) -> Sql:
        if value.kind is kind:
            return value.sql
        if (text := value.literal) is None:
            raise _NotPortable
        if (value.kind, kind) == (Kind.DECIMAL, Kind.DOUBLE):
            return self._dialect.cast(text, DataType(kind))
        _demand(value.kind is Kind.STRING and kind in _PLAIN and re.fullmatch(_PLAIN[kind], text))
        text += " 00:00:00" * (kind in INSTANTS and " " not in text) + "Z" * (kind is Kind.TIMESTAMPTZ)
        try:
            literal_value(text, DataType(kind))
        except (ContractError, ValueError):
            raise _NotPortable from None
        return converted(exp.convert(text), STRING, DataType(kind), self._dialect)

    def _operand(self, node: Sql) -> _Value:
        match node:
            case exp.Column():
                return self._column(node.name)
            case exp.Literal() if node.is_string and "\0" not in node.name:
                return _Value(self._dialect.call("exact", x=node.name), Kind.STRING, literal=node.name)
            case exp.Literal() | exp.Neg() if re.fullmatch(r"-?\d+(\.\d+)?", text := node.sql()):
                whole, _, places = text.lstrip("-").partition(".")
                _demand(len(places) <= _MOST_PLACES)
                text = format(Decimal(text), "f")
                return _Value(self._dialect.number(text), Kind.DECIMAL, (len(whole), len(places)), text)
            case exp.Cast() if node.to.is_type("date") and node.this.is_string:
                return _Value(self._as_kind(self._value(node.this), Kind.DATE), Kind.DATE)
            case exp.Length() if not node.args.get("binary"):
                argument = self._value(node.this)
                _demand(argument.kind is Kind.STRING)
                return _Value(self._dialect.call("characters", x=argument.sql), Kind.DECIMAL, (10, 0))
            case exp.Coalesce() if node.expressions:
                first, *others = self._alike([node.this, *node.expressions])
                sql = exp.Coalesce(this=first.sql, expressions=[other.sql for other in others])
                return _Value(sql, first.kind, first.digits)
            case exp.Binary() if type(node) in _ARITHMETIC:
                return self._calculated(node)
        raise _NotPortable

    def _column(self, name: str) -> _Value:
        type_, sql = self._fields[name].type, self._columns[name]
        if type_.kind in INTEGERS:
            return _Value(sql, Kind.DECIMAL, (_INTEGER_DIGITS[type_.kind], 0))
        if type_.kind is Kind.DECIMAL:
            return _Value(sql, Kind.DECIMAL, type_.digits)
        if type_.kind in TEXTS:
            return _Value(self._dialect.call("exact", x=sql), Kind.STRING)
        _demand(type_.kind in _AS_THEY_ARE)
        return _Value(sql, type_.kind)

    def _calculated(self, node: exp.Binary) -> _Value:
        """Computed in the widest decimals, and only where no values can overflow them."""
        (operation, sign), x, y = _ARITHMETIC[type(node)], self._value(node.left), self._value(node.right)
        _demand(x.kind is y.kind is Kind.DECIMAL)
        wholes, scales = zip(x.digits, y.digits, strict=True)
        whole, scale = (sum(wholes), sum(scales)) if sign == "*" else (max(wholes) + 1, max(scales))
        _demand(whole + scale <= MAX_PRECISION and scale <= _MOST_PLACES)
        wide = (
            self._dialect.cast(one.sql, DataType(Kind.DECIMAL, precision=MAX_PRECISION, scale=one.digits[1]))
            for one in (x, y)
        )
        return _Value(self._dialect.exactly(operation, f":x {sign} :y", *wide), Kind.DECIMAL, (whole, scale))
