"""The SQL that key checks share: comparing keys, finding duplicates and finding partners.

The queries run on any relation that has ``at``, the place of the row, and for each kept column ``k`` its
typed value and ``k_raw``, its text if that is not the standard spelling. What did not convert has only text.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from airflow_provider_drift.checks.types.canonical import Canonical
from airflow_provider_drift.checks.types.conversion import ANY_NUMBER, WIDE_INTEGER, converted
from airflow_provider_drift.dialects.base import Dialect, Sql, all_of, column, fill, only_if
from airflow_provider_drift.model.types import (
    CALENDAR,
    DOUBLE,
    FLOATS,
    INTEGERS,
    LARGEST_FLOAT,
    MAX_PRECISION,
    STRING,
    TEXTS,
    DataType,
    Kind,
)

AT = "at"
TIMESTAMP = DataType(Kind.TIMESTAMP)


@dataclass(frozen=True)
class SqlValue:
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
        """Whether the value is no fault. One that was reported as a fault must not conflict as well."""
        if self.required:
            return fill(":x IS NOT NULL", x=self.value(table))
        raw = column(f"{self.name}_raw", table)
        return fill(":x IS NOT NULL OR :raw IS NULL", x=self.value(table), raw=raw)


@dataclass(frozen=True)
class Rows:
    """A table or a query, with the columns that a check takes from it."""

    relation: Sql
    key: Sequence[SqlValue]
    values: Sequence[SqlValue] = ()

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
    """Cast a value so that SQL's ``=`` with the other side's values is exact."""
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
        return dialect.cast(value, TIMESTAMP) if own.kind is Kind.DATE else value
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


def joinable(rows: Rows, reference: Rows, dialect: Dialect) -> tuple[Sql, Sql]:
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


def has_partner(rows: Rows, among: Rows, dialect: Dialect) -> Sql:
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
        .where(has_partner(rows, keys, dialect))
    )


def without_keys(rows: Rows, keys: Rows, dialect: Dialect) -> Rows:
    query = exp.select("s.*").from_(rows.named("s")).where(exp.not_(has_partner(rows, keys, dialect)))
    return replace(rows, relation=query)
