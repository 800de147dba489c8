"""The conversion matrix: whether one type converts to another always, by value, or never."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum

from airflow_provider_drift.model.errors import ConfigError, suggest
from airflow_provider_drift.model.type_notation import parse_type
from airflow_provider_drift.model.types import (
    CONTAINERS,
    FREEFORM,
    INSTANTS,
    INTEGER_RANGES,
    INTEGERS,
    NUMBERS,
    TEXTS,
    DataType,
    Field,
    Kind,
)


class Conversion(StrEnum):
    ALLOW = "allow"
    RANGE = "range"
    LENGTH = "length"
    PARSE = "parse"
    REFUSE = "refuse"


class Coerced(DataType):
    """A float that takes the nearest double, or a boolean that takes every integer but 0 as true."""


_COERCIONS = {(Kind.DOUBLE, Kind.FLOAT), *((integer, Kind.BOOLEAN) for integer in INTEGERS)}
_ALLOWED = {
    (Kind.FLOAT, Kind.DOUBLE),
    (Kind.TIMESTAMP, Kind.DATETIME),
    (Kind.TIMESTAMPTZ, Kind.DATETIME),
    (Kind.DATE, Kind.TIMESTAMP),
    (Kind.DATE, Kind.DATETIME),
    (Kind.STRING, Kind.BINARY),
    (Kind.VARCHAR, Kind.BINARY),
    *((integer, Kind.BOOLEAN) for integer in INTEGERS),
}


def standard_rule(source: Kind, target: Kind) -> Conversion:
    """For containers this is the rule of the container alone. Their members have rules of their own."""
    if source is Kind.NULL or target in FREEFORM or (source, target) in _ALLOWED:
        return Conversion.ALLOW
    if target in CONTAINERS and (source in TEXTS or source in FREEFORM):
        return Conversion.PARSE
    if source in CONTAINERS or target in CONTAINERS:
        return Conversion.ALLOW if source is target else Conversion.REFUSE
    if target is Kind.VARCHAR:
        return Conversion.LENGTH
    if target is Kind.STRING:
        return Conversion.PARSE if source is Kind.BINARY else Conversion.ALLOW
    if source in TEXTS or source in FREEFORM:
        return Conversion.PARSE
    if source in INTEGERS and target in INTEGERS:
        (low, high), (lowest, highest) = INTEGER_RANGES[source], INTEGER_RANGES[target]
        return Conversion.ALLOW if lowest <= low and high <= highest else Conversion.RANGE
    if (source, target) in ((Kind.DOUBLE, Kind.FLOAT), (Kind.DECIMAL, Kind.DECIMAL)):
        return Conversion.RANGE
    same = source is target or (source is Kind.DATETIME and target in INSTANTS)
    return Conversion.ALLOW if same else Conversion.REFUSE


def always_fits(source: DataType, target: DataType) -> bool:
    """Whether the sizes of two types of one kind leave nothing to test."""
    if source.kind is target.kind is Kind.DECIMAL and source.precision is not None:
        return all(have <= room for have, room in zip(source.digits, target.digits, strict=True))
    return source.kind is target.kind is Kind.VARCHAR and (source.length or 0) <= (target.length or 0)


def _depends_on_value(source: Kind, target: Kind) -> bool:
    """Whether judging by value differs from judging by type alone, for these two kinds."""
    if source in INTEGERS and target is Kind.BOOLEAN:
        return True
    is_related = {source, target} <= NUMBERS or (source in INSTANTS and target is Kind.DATE)
    return is_related and standard_rule(source, target) is Conversion.REFUSE


@dataclass(frozen=True)
class Matrix:
    overrides: tuple[tuple[Kind, Kind, Conversion], ...] = ()
    # Keys and compared values are judged by value: the double 3.0 is the integer 3.
    by_value: bool = False
    # By type alone: no double is an integer.
    strict: bool = False

    @classmethod
    def overriding(cls, cells: Mapping[tuple[str, str], str] | str | None) -> Matrix:
        if cells == "strict":
            return cls(strict=True)
        if not isinstance(cells, Mapping | None):
            raise ConfigError(f"conversions is 'strict' or a dict of cells to override, not {cells!r}.")
        overrides = []
        for cell, rule in (cells or {}).items():
            if not isinstance(cell, tuple) or len(cell) != 2:
                raise ConfigError(f"A key of conversions is (source type, target type), not {cell!r}.")
            if rule not in list(Conversion):
                raise ConfigError(f"Unknown conversion {rule!r}. {suggest(rule, map(str, Conversion))}")
            source, target = (Kind(name) if name in list(Kind) else parse_type(name).kind for name in cell)
            if {source, target} & CONTAINERS:
                raise ConfigError(f"The conversion of {source} to {target} cannot be overridden.")
            overrides.append((source, target, Conversion(rule)))
        return cls(tuple(overrides))

    def target(self, source: DataType, field: Field) -> Field:
        """The field to read values as. By type alone, two conversions may change a value."""
        is_coerced = self.strict and (source.kind, field.type.kind) in _COERCIONS
        return replace(field, type=Coerced(field.type.kind)) if is_coerced else field

    def rule(self, source: DataType, target: DataType) -> Conversion:
        for from_kind, to_kind, rule in self.overrides:
            # The matrix has one row for all text.
            if to_kind is target.kind and (from_kind is source.kind or {from_kind, source.kind} == TEXTS):
                return rule
        if always_fits(source, target):
            return Conversion.ALLOW
        if not self.strict and _depends_on_value(source.kind, target.kind):
            return Conversion.RANGE
        rule = standard_rule(source.kind, target.kind)
        if self.by_value and rule is Conversion.REFUSE and not {source.kind, target.kind} & CONTAINERS:
            return Conversion.PARSE
        return rule
