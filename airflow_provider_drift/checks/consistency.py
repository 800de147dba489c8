"""What ``CrossSourceConsistency`` means: the query for rows that lack a partner or differ from it."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from decimal import Decimal

from sqlglot import exp

from airflow_provider_drift.checks.keys import AT, TIMESTAMP, Rows, SqlValue, comparable, joinable
from airflow_provider_drift.checks.types.canonical import Canonical
from airflow_provider_drift.checks.types.conversion import ANY_NUMBER, WIDE_INTEGER
from airflow_provider_drift.dialects.base import Dialect, Sql, all_of, any_of, column, fill, only_if
from airflow_provider_drift.model.checks import Tolerance
from airflow_provider_drift.model.types import (
    BIGINT,
    DOUBLE,
    FLOATS,
    INTEGERS,
    MAX_PRECISION,
    DataType,
    Kind,
)

ALONE = "alone"
_SPARE_DIGITS = 10


def disagreements(
    rows: Rows, reference: Rows, tolerances: Sequence[Tolerance | None], dialect: Dialect
) -> exp.Select:
    """Rows that lack a partner or differ from it. The reference's keys must not repeat.

    It has the key, ``alone``, ``reference_at``, and for each column ``differs``, ``value`` and ``other``.
    """
    alone = fill(":x IS NULL", x=reference.key[0].value("r"))
    selected = [
        *rows.evidence("s", dialect),
        _flag(alone, ALONE),
        exp.alias_(column(AT, "r"), "reference_at"),
    ]
    differences = []
    for i, (one, other, tolerance) in enumerate(zip(rows.values, reference.values, tolerances, strict=True)):
        differs = all_of(
            [
                exp.not_(alone),
                one.is_usable("s"),
                other.is_usable("r"),
                _differ(one, other, tolerance, dialect),
            ]
        )
        differences.append(differs)
        selected += [
            _flag(differs, f"differs{i}"),
            exp.alias_(one.text("s", dialect), f"value{i}"),
            exp.alias_(other.text("r", dialect), f"other{i}"),
        ]
    partners, same = joinable(rows, reference, dialect)
    paired = exp.select(*selected).from_(rows.named("s")).join(partners, on=same, join_type="left")
    return paired.where(rows.has_key("s"), any_of([alone, *differences]))


def _flag(condition: Sql, name: str) -> Sql:
    return exp.alias_(fill("CASE WHEN :x THEN 1 ELSE 0 END", x=condition), name)


def _differ(one: SqlValue, other: SqlValue, tolerance: Tolerance | None, dialect: Dialect) -> Sql:
    x, y = one.value("s"), other.value("r")
    same = comparable(x, one.type, other.type, dialect).eq(comparable(y, other.type, one.type, dialect))
    agree = [fill(":x IS NULL AND :y IS NULL", x=x, y=y), same]
    if tolerance:
        agree.append(_within(x, one.type, y, other.type, tolerance, dialect))
    return fill("CASE WHEN :agree THEN 0 ELSE 1 END = 1", agree=any_of(agree))


def _digits_within(x: Sql, y: Sql, tolerance: Tolerance, dialect: Dialect) -> Sql:
    """Whether two numbers held as text are within the tolerance.

    Digits far below the tolerance are rounded off. Numbers that are still too long count as different.
    """
    scale = max(_SPARE_DIGITS - Decimal(str(tolerance)).adjusted(), 0)
    if (whole := MAX_PRECISION - 2 - scale) < 1:
        return any_of([])
    type_, fits = DataType(Kind.DECIMAL, precision=MAX_PRECISION - 1, scale=scale), f"-?[0-9]{{1,{whole}}}"
    x, y = (
        only_if(dialect.call("matches", x=text, pattern=f"{fits}(?:[.][0-9]*)?"), dialect.cast(text, type_))
        for text in (x, y)
    )
    return _within(x, type_, y, type_, tolerance, dialect)


def _within(x: Sql, own: DataType, y: Sql, other: DataType, tolerance: Tolerance, dialect: Dialect) -> Sql:
    if isinstance(tolerance, timedelta):
        if own.kind is Kind.TIME:
            apart = dialect.call("times_microseconds_apart", x=x, y=y)
        else:
            apart = dialect.call(
                "microseconds_apart", x=dialect.cast(x, TIMESTAMP), y=dialect.cast(y, TIMESTAMP)
            )
        return fill(
            ":apart <= :most", apart=apart, most=dialect.cast(tolerance // timedelta.resolution, BIGINT)
        )
    kinds = {own.kind, other.kind}
    if not kinds & FLOATS and (ANY_NUMBER in (own, other) or isinstance(own, Canonical)):
        return _digits_within(dialect.call("text_of", x=x), dialect.call("text_of", x=y), tolerance, dialect)
    if kinds & FLOATS:
        # In binary, 1.1 - 1.0 is a little more than 0.1.
        x, y = (
            dialect.call("double_of_text", x=v) if t == ANY_NUMBER else dialect.cast(v, DOUBLE)
            for v, t in ((x, own), (y, other))
        )
        rounding = fill("(ABS(:x) + ABS(:y)) * :by", x=x, y=y, by=6e-8 if Kind.FLOAT in kinds else 2.3e-16)
        return fill(
            ":finite_x AND :finite_y AND ABS(:x - :y) <= :most + :slack",
            x=x,
            y=y,
            finite_x=dialect.call("is_finite", x=x),
            finite_y=dialect.call("is_finite", x=y),
            most=float(tolerance),
            slack=fill("CASE WHEN :r < :most THEN :r ELSE :most END", r=rounding, most=float(tolerance)),
        )
    x, y = (dialect.cast(v, WIDE_INTEGER) if t.kind in INTEGERS else v for v, t in ((x, own), (y, other)))
    # Digits beyond those of the values decide nothing, and Spark would round them up to compare.
    whole, _, fraction = format(Decimal(str(tolerance)), "f").partition(".")
    scale = max(0 if type_.kind in INTEGERS else type_.digits[1] for type_ in (own, other))
    most = dialect.number(f"{whole}.{fraction[:scale]}".rstrip("."))
    within = dialect.compare(dialect.exactly("distance", "ABS(:x - :y)", x, y), "<=", most)
    if all(type_.kind in INTEGERS or sum(type_.digits) < MAX_PRECISION for type_ in (own, other)):
        return within
    # The difference of two of the widest decimals can overflow, but then it is far beyond any tolerance.
    room = 10.0 ** (MAX_PRECISION - scale - 1)
    fits = fill("ABS(:x - :y) < :room", x=dialect.cast(x, DOUBLE), y=dialect.cast(y, DOUBLE), room=room)
    return fill("CASE WHEN :fits THEN CASE WHEN :within THEN 1 END END = 1", fits=fits, within=within)
