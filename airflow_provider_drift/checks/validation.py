"""What ``DatatypeValidation`` means: a valid value converts without loss and keeps its field's rules."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from sqlglot import exp

from airflow_provider_drift.checks.types.conversion import (
    ANY_NUMBER,
    converted,
    plainly_converts,
    prepared,
    with_shortcut,
)
from airflow_provider_drift.checks.types.matrix import Conversion
from airflow_provider_drift.checks.types.native import UNBOUNDED, Demand, demand_of
from airflow_provider_drift.checks.types.spelling import ANY_CLOCK
from airflow_provider_drift.dialects.base import Dialect, Sql, all_of, column, fill, only_if
from airflow_provider_drift.model import grammar
from airflow_provider_drift.model.patterns import formats_in
from airflow_provider_drift.model.phrases import clipped, some
from airflow_provider_drift.model.types import FLOATS, NUMBERS, STRING, TEXTS, DataType, Field, Kind

# The fault of a value that does not convert. Its rules are then unknown, and not tested.
MISFIT = 0
COMPARISONS = {
    "minimum": (">=", "below the minimum"),
    "maximum": ("<=", "above the maximum"),
    "exclusive_minimum": (">", "not above"),
    "exclusive_maximum": ("<", "not below"),
    "min_length": (">=", "shorter than"),
    "max_length": ("<=", "longer than"),
}


@dataclass(frozen=True)
class ColumnRead:
    """A column of the type ``found``, read as ``field``."""

    raw: Sql
    found: DataType
    field: Field
    # False for a value that its own type has no room for, as a database may keep.
    sound: Sql | None = None


def value_rules(field: Field) -> dict[str, Any]:
    return {rule: limit for rule, limit in field.rules.items() if rule not in ("format", "decimal_mark")}


def needs_test(rule: Conversion, field: Field) -> bool:
    """Whether each value must be tested. Otherwise the column's type alone decides, for or against."""
    return rule is not Conversion.REFUSE and (rule is not Conversion.ALLOW or bool(value_rules(field)))


def without_rules(field: Field) -> Field:
    return replace(field, **dict.fromkeys(value_rules(field)))  # type: ignore[arg-type]


def reasons(field: Field) -> list[str]:
    """What each fault of ``judged`` means, by its number."""
    misfit = f"not a valid {'number' if field.type == ANY_NUMBER else field.type}"
    if field.type.kind is Kind.VARCHAR:
        misfit = f"too long for {field.type}"
    elif field.format:
        misfit += f" in the format {' or '.join(formats_in(field.format.removesuffix(ANY_CLOCK)))}"
    elif field.decimal_mark == ",":
        misfit += " with a decimal comma"
    return [misfit, *(broken(rule, limit) for rule, limit in value_rules(field).items())]


def broken(rule: str, limit: object) -> str:
    if isinstance(limit, tuple):
        return clipped(f"not one of {some(map(repr, limit), len(limit), shown=10)}")
    if rule == "native":
        return clipped(demand_of(str(limit)).reason)
    wording = {"pattern": "no match for", "multiple_of": "not a multiple of"}.get(rule)
    return clipped(f"{wording or COMPARISONS[rule][1]} {limit}")


def judged(
    relation: Sql,
    column_reads: Mapping[str, ColumnRead],
    dialect: Dialect,
    carried: Mapping[str, Sql] | None = None,
) -> exp.Select:
    """Select, for each column ``x``: ``x_raw``, the typed value ``x``, and ``x_fault``, null if valid.

    The steps are nested queries, so that no engine computes one twice.
    """
    kept = [column(name) for name in carried or {}]
    raws = [column(f"{name}_raw") for name in column_reads]
    first: list[Sql] = [exp.alias_(value, name) for name, value in (carried or {}).items()]
    second, third = [*kept, *raws], [*kept, *raws]
    for name, column_read in column_reads.items():
        value, type_ = prepared(column_read.raw, column_read.found, column_read.field, dialect)
        value = value if column_read.sound is None else only_if(column_read.sound, value)
        first += [exp.alias_(column_read.raw, f"{name}_raw"), exp.alias_(value, f"{name}_text")]
        typed = converted(column(f"{name}_text"), type_, column_read.field.type, dialect)
        typed = with_shortcut(
            typed, column(f"{name}_raw"), column_read.found, column_read.field.type, dialect
        )
        second.append(exp.alias_(typed, name))
        fault = _fault(column(f"{name}_raw"), column(name), column_read, dialect)
        third += [column(name), exp.alias_(fault, f"{name}_fault")]
    query = exp.select(*first).from_(relation)
    for step, selected in (("prepared", second), ("converted", third)):
        query = exp.select(*selected).from_(query.subquery(step, copy=False), copy=False)
    return query


def _fault(raw: Sql, value: Sql, column_read: ColumnRead, dialect: Dialect) -> Sql:
    field = column_read.field
    cases = [exp.If(this=fill(":x IS NULL", x=raw), true=exp.null())]
    if not value_rules(field) and (proof := plainly_converts(raw, column_read.found, field.type, dialect)):
        cases.append(exp.If(this=proof, true=exp.null()))
    is_misfit = fill(":x IS NULL", x=value)
    if field.rules.get("native") == UNBOUNDED:
        # It takes numbers that are too long to have a typed value.
        text, _ = prepared(raw, column_read.found, replace(field, type=ANY_NUMBER), dialect)
        is_number = dialect.call("matches", x=text, pattern=grammar.PLAIN_NUMBER)
        is_misfit = fill(
            "CASE WHEN :x IS NOT NULL THEN 0 WHEN :y THEN 0 ELSE 1 END = 1", x=value, y=is_number
        )
    cases.append(exp.If(this=is_misfit, true=exp.convert(MISFIT)))
    for fault, kept in enumerate(_rules_kept(value, field, dialect), start=1):
        cases.append(exp.If(this=fill("NOT :kept", kept=kept), true=exp.convert(fault)))
    return exp.Case(ifs=cases)


def _rules_kept(value: Sql, field: Field, dialect: Dialect) -> Iterator[Sql]:
    kind = field.type.kind
    for rule, limit in value_rules(field).items():
        if isinstance(limit, tuple):
            exact = dialect.call("exact", x=value) if kind in TEXTS else value
            yield exp.paren(exact.isin(*(_constant(allowed, field.type, dialect) for allowed in limit)))
        elif rule == "native":
            yield _meets(value, kind, demand_of(limit), dialect)
        elif rule == "pattern":
            yield dialect.call("contains", x=value, pattern=dialect.pattern(str(limit)))
        elif rule == "multiple_of" and kind in FLOATS:
            # 0.3 is no exact multiple of 0.1 in binary, so allow for the type's rounding.
            ratio = fill(":x / :step", x=value, step=float(str(limit)))
            yield fill(
                ":finite AND ABS(:ratio - FLOOR(:ratio + 0.5)) <= ABS(:ratio) * :rounding",
                finite=dialect.call("is_finite", x=ratio),
                ratio=ratio,
                rounding=1e-7 if kind is Kind.FLOAT else 1e-15,
            )
        elif rule == "multiple_of":
            yield fill(":x = 0", x=dialect.exactly("remainder", ":x % :y", value, dialect.number(limit)))
        elif isinstance(limit, int):
            length = dialect.call("bytes" if kind is Kind.BINARY else "characters", x=value)
            yield fill(f":x {COMPARISONS[rule][0]} :limit", x=length, limit=limit)
        else:
            bound = _constant(str(limit), field.type, dialect)
            if kind in NUMBERS - FLOATS:
                yield dialect.compare(value, COMPARISONS[rule][0], bound)
                continue
            within = fill(f":x {COMPARISONS[rule][0]} :limit", x=value, limit=bound)
            # Most engines sort NaN above every number, so it would pass any minimum.
            is_nan = dialect.call("is_nan", x=value) if kind in FLOATS else None
            yield within if is_nan is None else fill(":within AND NOT :nan", within=within, nan=is_nan)


def _meets(value: Sql, kind: Kind, demand: Demand, dialect: Dialect) -> Sql:
    text = dialect.shown(value, kind)
    tests = [dialect.call("matches", x=text, pattern=pattern) for pattern in demand.patterns]
    if demand.max_bytes is not None:
        size = dialect.call("bytes", x=dialect.call("binary_of_text", x=text))
        tests.append(fill(":size <= :room", size=size, room=demand.max_bytes))
    return all_of(tests)


def _constant(text: str, type_: DataType, dialect: Dialect) -> Sql:
    if type_.kind in FLOATS:
        return dialect.cast(text, type_)
    if type_.kind in NUMBERS:
        return dialect.number(text)
    if type_.kind in TEXTS:
        return exp.convert(text)
    return converted(exp.convert(text), STRING, type_, dialect)
