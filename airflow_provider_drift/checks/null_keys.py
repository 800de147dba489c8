"""Pairs the rows of two sources whose key is null, wholly or in part.

Any number of rows may have the same such key. So rows that are alike on both sides cancel out, and the rest
pair in the order of their values. Windows do it, since not every engine joins on nulls in reasonable time.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from airflow_provider_drift.checks.keys import AT, Rows, SqlValue, comparable, named
from airflow_provider_drift.checks.types.canonical import Canonical
from airflow_provider_drift.checks.types.conversion import ANY_NUMBER
from airflow_provider_drift.dialects.base import Dialect, Sql, all_of, column, fill
from airflow_provider_drift.model.checks import Tolerance
from airflow_provider_drift.model.types import BIGINT, DOUBLE, NUMBERS, TEXTS, Kind

# What stands in for the key: the number of the null key, and the row's place among those that have it.
PAIR = (SqlValue("null_key", BIGINT), SqlValue("place", BIGINT))
_SIDE = "side"


def with_null_key(rows: Rows, selected: Sequence[Sql]) -> exp.Select:
    """Select the rows with a null key, except where it is required or does not parse.

    Those are reported as faults already.
    """
    is_usable = all_of([part.is_usable("s") for part in rows.key])
    return exp.select(*selected).from_(rows.named("s")).where(exp.not_(rows.has_key("s")), is_usable)


def numbered(
    sides: Sequence[Rows],
    columns: Sequence[Sequence[SqlValue]],
    tolerances: Sequence[Tolerance | None],
    dialect: Dialect,
) -> exp.Select:
    """The rows of both sides that have a null key and no twin, with ``PAIR``. ``side_of`` parts them again.

    :param columns: for each side, those to carry along.
    """
    exact = [number for number, tolerance in enumerate(tolerances) if not tolerance]
    selects = []
    for side, (own, other) in enumerate((sides, sides[::-1])):
        key = _sortable(own.key, other.key, side, dialect)
        # Rows pair by what must be equal before they pair by what may differ.
        values = _sortable([own.values[n] for n in exact], [other.values[n] for n in exact], side, dialect)
        values += [
            _size(one, theirs, dialect)
            for one, theirs, tolerance in zip(own.values, other.values, tolerances, strict=True)
            if tolerance
        ]
        selected = [
            exp.alias_(exp.convert(side), _SIDE),
            *(exp.alias_(value, f"by{number}") for number, value in enumerate([*key, *values])),
            *(
                exp.alias_(column(name, "s") if owner == side else exp.null(), f"of{owner}_{name}")
                for owner, kept in enumerate(columns)
                for name in _names(kept)
            ),
        ]
        selects.append(with_null_key(own, selected))
    by = [column(f"by{number}") for number in range(len(key) + len(values))]
    null_key = _over("DENSE_RANK()", [], by[: len(key)])
    place = _over("ROW_NUMBER()", [*by[: len(key)], column(_SIDE)], by[len(key) :])
    pair = (exp.alias_(value, part.name) for value, part in zip((null_key, place), PAIR, strict=True))
    rows: Sql = exp.union(*selects, distinct=False)
    # Within a tolerance, a row's twin may be the only partner of its neighbour.
    rows = rows if any(tolerances) else _without_twins(rows, by)
    return _flattened(exp.select("u.*", *pair).from_(named(rows, "u")))


def side_of(both: Sql, side: int, rows: Rows, columns: Sequence[SqlValue]) -> Rows:
    """One side of ``numbered``, keyed by ``PAIR``."""
    own = (exp.alias_(column(f"of{side}_{name}"), name) for name in _names(columns))
    selected = exp.select(*own, *(column(part.name) for part in PAIR)).from_(named(both, "n"))
    return replace(rows, relation=selected.where(column(_SIDE).eq(side)), key=PAIR)


def _names(columns: Sequence[SqlValue]) -> list[str]:
    return [AT, *dict.fromkeys(name for kept in columns for name in (kept.name, f"{kept.name}_raw"))]


def _sortable(own: Sequence[SqlValue], others: Sequence[SqlValue], side: int, dialect: Dialect) -> list[Sql]:
    """Sort keys that are equal exactly when two rows agree in these columns. Null equals null."""
    values = []
    for one, other in zip(own, others, strict=True):
        value = comparable(one.value("s"), one.type, other.type, dialect)
        # What the other side's type cannot hold becomes null, and equals nothing there.
        is_lost = fill(":x IS NULL AND :own IS NOT NULL", x=value, own=one.value("s"))
        is_long = {one.type.kind, other.type.kind} & (TEXTS | {Kind.BINARY})
        values += [
            fill("CASE WHEN :lost THEN :side ELSE 0 END", lost=is_lost, side=side + 1),
            dialect.call("lookup_key", x=value) if is_long and "lookup_key" in dialect.operations else value,
        ]
    return values


def _size(one: SqlValue, other: SqlValue, dialect: Dialect) -> Sql:
    """A value to sort by. Some numbers are held as text, in which 10 comes before 9."""
    if one.type == ANY_NUMBER or isinstance(one.type, Canonical):
        return dialect.call("double_of_text", x=dialect.call("text_of", x=one.value("s")))
    if one.type.kind in NUMBERS:
        return dialect.cast(one.value("s"), DOUBLE)
    return comparable(one.value("s"), one.type, other.type, dialect)


def _without_twins(rows: Sql, by: Sequence[Sql]) -> exp.Select:
    counts = {
        "nth": _over("ROW_NUMBER()", [*by, column(_SIDE)], [column(_SIDE)]),
        "in_both": _over("COUNT(*)", by, []),
        "in_reference": _over("SUM(:side)", by, []),
    }
    counted = exp.select("u.*", *(exp.alias_(value, name) for name, value in counts.items()))
    is_left_over = fill(
        ":nth > CASE WHEN :side = 0 THEN :in_reference ELSE :in_both - :in_reference END",
        **{name: column(name) for name in (_SIDE, *counts)},
    )
    return exp.select("c.*").from_(named(counted.from_(named(rows, "u")), "c")).where(is_left_over)


def _flattened(query: exp.Select) -> exp.Select:
    """Its subqueries side by side under WITH, since SQLite's parser takes only so many inside each other."""
    inner = [found.this for found in query.find_all(exp.From) if isinstance(found.this, exp.Subquery)]
    for number, subquery in enumerate(reversed(inner)):
        subquery.replace(named(exp.table_(name := f"drift_step{number}"), subquery.alias))
        query.with_(name, as_=subquery.this, copy=False)
    return query


def _over(function: str, partition: Sequence[Sql], order: Sequence[Sql]) -> Sql:
    ordered = [exp.Ordered(this=value.copy(), nulls_first=True) for value in order]
    return exp.Window(
        this=fill(function, side=column(_SIDE)),
        partition_by=[value.copy() for value in partition],
        order=exp.Order(expressions=ordered) if order else None,
    )
