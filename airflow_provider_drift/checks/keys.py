"""The one definition of duplicates, orphans and conflicts: queries that select the offending rows.

They run on any relation that has ``at``, the place of the row, and for each kept column ``k`` its typed
value and ``k_raw``, its text if that is not the standard spelling. What did not convert has only text.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from decimal import Decimal

from sqlglot import exp

from airflow_provider_drift.checks.canonical import Canonical
from airflow_provider_drift.checks.conversion import ANY_NUMBER, LARGEST_FLOAT, WIDE_INTEGER, converted
from airflow_provider_drift.dialects.base import Dialect, Sql, all_of, any_of, column, fill, only_if
from airflow_provider_drift.model.checks import Tolerance
from airflow_provider_drift.model.types import (
    BIGINT,
    CALENDAR,
    DOUBLE,
    FLOATS,
    INTEGERS,
    MAX_PRECISION,
    STRING,
    TEXTS,
    DataType,
    Kind,
)

AT = "at"
ALONE = "alone"
_TIMESTAMP = DataType(Kind.TIMESTAMP)
_SPARE_DIGITS = 10


@dataclass(frozen=True)
class Kept:
    name: str
    type: DataType
    required: bool = False

    def value(self, table: str) -> Sql:
        return column(self.name, table)

    def text(self, table: str, dialect: Dialect) -> Sql:
        # A database may hold a canonical value in a type of its own.
        kind = Kind.ANY if isinstance(self.type, Canonical) else self.type.kind
        standard = dialect.shown(self.value(table), kind)
        return fill("COALESCE(:raw, :standard)", raw=column(f"{self.name}_raw", table), standard=standard)

    def is_usable(self, table: str) -> Sql:
        """A value that has been reported as a fault must not conflict as well."""
        if self.required:
            return fill(":x IS NOT NULL", x=self.value(table))
        raw = column(f"{self.name}_raw", table)
        return fill(":x IS NOT NULL OR :raw IS NULL", x=self.value(table), raw=raw)


@dataclass(frozen=True)
class Rows:
    """A table or a query, with the columns that a check takes from it."""

    relation: Sql
    key: Sequence[Kept]
    values: Sequence[Kept] = ()

    def named(self, alias: str) -> Sql:
        return named(self.relation, alias)

    def has_key(self, table: str) -> Sql:
        return _all_there([part.value(table) for part in self.key])

    def evidence(self, table: str, dialect: Dialect) -> list[Sql]:
        texts = (exp.alias_(part.text(table, dialect), f"key{i}") for i, part in enumerate(self.key))
        return [exp.alias_(column(AT, table), AT), *texts]


def named(relation: Sql, alias: str) -> Sql:
    return (
        relation.subquery(alias)
        if isinstance(relation, exp.Query)
        else exp.alias_(relation, alias, table=True)
    )


def count_of(relation: Sql, where: Sql | None = None) -> exp.Select:
    return exp.select(fill("COUNT(*)")).from_(named(relation, "s")).where(where)


def comparable(value: Sql, own: DataType, other: DataType, dialect: Dialect) -> Sql:
    """Bring a value to a type in which it equals just the values of the other side that it is."""
    kinds = {own.kind, other.kind}
    if isinstance(own, Canonical):
        return value
    if own == ANY_NUMBER and other.kind in FLOATS:
        value, own = dialect.call("double_of_text", x=value), DOUBLE
    elif ANY_NUMBER in (own, other) and not kinds & FLOATS:
        if own == other:
            return dialect.call("exact", x=value)
        return converted(value, STRING, other, dialect) if own == ANY_NUMBER else value
    if kinds & TEXTS or Kind.UUID in kinds:
        return dialect.call("exact", x=dialect.text_of(value, own.kind) if own.kind in INTEGERS else value)
    if own == other or kinds <= INTEGERS or (own.kind is other.kind and own.kind is not Kind.DECIMAL):
        return value
    if own.kind is Kind.BOOLEAN:
        return fill("CASE WHEN :x THEN 1 WHEN NOT :x THEN 0 END", x=value)
    if kinds <= CALENDAR:
        return dialect.cast(value, _TIMESTAMP) if own.kind is Kind.DATE else value
    if Kind.BOOLEAN in kinds:
        return value
    if kinds & FLOATS and kinds & INTEGERS:
        # As doubles, 2^53 and 2^53 + 1 would be equal.
        return converted(value, own, WIDE_INTEGER, dialect)
    if kinds & FLOATS:
        double = dialect.cast(value, DOUBLE)
        if Kind.FLOAT not in kinds or own.kind is Kind.FLOAT:
            return double
        fits = fill(
            "ABS(:x) <= :high OR NOT :finite",
            x=double,
            high=LARGEST_FLOAT,
            finite=dialect.call("is_finite", x=double),
        )
        return only_if(fits, dialect.cast(dialect.cast(double, DataType(Kind.FLOAT)), DOUBLE))
    # Two exact numbers can be equal only within the narrower of each half.
    digits = [(20, 0) if type_.kind in INTEGERS else type_.digits for type_ in (own, other)]
    whole, scale = map(max, *digits)
    if whole + scale <= MAX_PRECISION:
        return dialect.cast(value, DataType(Kind.DECIMAL, precision=whole + scale, scale=scale))
    whole, scale = map(min, *digits)
    return converted(
        value, own, DataType(Kind.DECIMAL, precision=max(whole + scale, 1), scale=scale), dialect
    )


def _lookup_values(rows: Rows, table: str, other: Rows, dialect: Dialect) -> list[Sql]:
    values = []
    for one, theirs in zip(rows.key, other.key, strict=True):
        value = comparable(one.value(table), one.type, theirs.type, dialect)
        is_long = {one.type.kind, theirs.type.kind} & (TEXTS | {Kind.UUID, Kind.BINARY})
        is_hashed = "lookup_key" in dialect.operations and (is_long or one.type == theirs.type == ANY_NUMBER)
        values.append(dialect.call("lookup_key", x=value) if is_hashed else value)
    return values


def _joinable(rows: Rows, reference: Rows, dialect: Dialect) -> tuple[Sql, Sql]:
    """The reference as ``r``, and the condition that pairs it with the rows as ``s``."""
    if "stored" not in dialect.operations:
        return reference.named("r"), _same_key(rows, "s", reference, "r", dialect)
    theirs = [
        exp.alias_(v, f"lookup{i}") for i, v in enumerate(_lookup_values(reference, "r", rows, dialect))
    ]
    stored = dialect.stored(exp.select("r.*", *theirs).from_(reference.named("r")))
    ours = _lookup_values(rows, "s", reference, dialect)
    same = all_of([column(f"lookup{i}", "r").eq(value) for i, value in enumerate(ours)])
    return named(exp.Table(this=stored), "r"), same


def _same_key(left: Rows, table: str, right: Rows, other_table: str, dialect: Dialect) -> Sql:
    return all_of(
        [
            comparable(one.value(table), one.type, other.type, dialect).eq(
                comparable(other.value(other_table), other.type, one.type, dialect)
            )
            for one, other in zip(left.key, right.key, strict=True)
        ]
    )


def _has_partner(rows: Rows, among: Rows, dialect: Dialect) -> Sql:
    if "stored" in dialect.operations:
        # Such an engine would read the whole reference again for each row of an EXISTS.
        ours, theirs = _lookup_values(rows, "s", among, dialect), _lookup_values(among, "r", rows, dialect)
        known = exp.select(*theirs).from_(among.named("r")).where(_all_there(theirs))
        is_known = exp.In(this=exp.Tuple(expressions=ours), query=known.subquery())
        return fill("CASE WHEN :keyed THEN :known ELSE 0 END = 1", keyed=_all_there(ours), known=is_known)
    partners = exp.select("1").from_(among.named("r")).where(_same_key(rows, "s", among, "r", dialect))
    return exp.Exists(this=partners)


def _all_there(values: Sequence[Sql]) -> Sql:
    return all_of([fill(":x IS NOT NULL", x=value) for value in values])


def repeated_keys(rows: Rows, dialect: Dialect) -> exp.Select:
    """Each key that more than one row has, as a relation with the key's columns."""
    exact = [comparable(part.value("s"), part.type, part.type, dialect) for part in rows.key]
    selected = [exp.alias_(value, part.name) for value, part in zip(exact, rows.key, strict=True)]
    groups = dict.fromkeys([*_lookup_values(rows, "s", rows, dialect), *exact])
    grouped = exp.select(*selected).from_(rows.named("s")).where(rows.has_key("s")).group_by(*groups)
    return grouped.having(fill("COUNT(*) > 1"))


def with_key_among(rows: Rows, keys: Rows, dialect: Dialect) -> exp.Select:
    return (
        exp.select(*rows.evidence("s", dialect))
        .from_(rows.named("s"))
        .where(_has_partner(rows, keys, dialect))
    )


def without_keys(rows: Rows, keys: Rows, dialect: Dialect) -> Rows:
    query = exp.select("s.*").from_(rows.named("s")).where(exp.not_(_has_partner(rows, keys, dialect)))
    return replace(rows, relation=query)


def without_partner(rows: Rows, reference: Rows, dialect: Dialect) -> exp.Select:
    """NOT EXISTS, since NOT IN finds nothing once the reference holds a null."""
    alone = exp.not_(_has_partner(rows, reference, dialect))
    return exp.select(*rows.evidence("s", dialect)).from_(rows.named("s")).where(rows.has_key("s"), alone)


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
    partners, same = _joinable(rows, reference, dialect)
    paired = exp.select(*selected).from_(rows.named("s")).join(partners, on=same, join_type="left")
    return paired.where(rows.has_key("s"), any_of([alone, *differences]))


def _flag(condition: Sql, name: str) -> Sql:
    return exp.alias_(fill("CASE WHEN :x THEN 1 ELSE 0 END", x=condition), name)


def _differ(one: Kept, other: Kept, tolerance: Tolerance | None, dialect: Dialect) -> Sql:
    x, y = one.value("s"), other.value("r")
    same = comparable(x, one.type, other.type, dialect).eq(comparable(y, other.type, one.type, dialect))
    agree = [fill(":x IS NULL AND :y IS NULL", x=x, y=y), same]
    if tolerance:
        agree.append(_within(x, one.type, y, other.type, tolerance, dialect))
    return fill("CASE WHEN :agree THEN 0 ELSE 1 END = 1", agree=any_of(agree))


def _digits_within(x: Sql, y: Sql, tolerance: Tolerance, dialect: Dialect) -> Sql:
    """Of text: digits far below the tolerance are rounded off. Numbers that are still too long differ."""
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
                "microseconds_apart", x=dialect.cast(x, _TIMESTAMP), y=dialect.cast(y, _TIMESTAMP)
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
