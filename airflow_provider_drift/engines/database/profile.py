"""Measures a table for its batch's profile with SQL, so that no rows move."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from sqlglot import exp

from airflow_provider_drift.checks.health.profile import LEAST_SECRETS, Measures, iso_time
from airflow_provider_drift.checks.keys import named
from airflow_provider_drift.checks.plan import SourcePlan
from airflow_provider_drift.checks.types.spelling import joined
from airflow_provider_drift.dialects.base import Dialect, Sql, fill
from airflow_provider_drift.engines.database.queries import SourceQueries
from airflow_provider_drift.model.types import CALENDAR, TEXTS
from airflow_provider_drift.sources.sql.columns import SqlColumn

# In one query, which keeps it within every database's limits.
_COLUMNS_AT_ONCE = 40
Fetch = Callable[[Sql], list[tuple[Any, ...]]]


def measure(plan: SourcePlan, source: SourceQueries, dialect: Dialect, fetch: Fetch, rows: int) -> Measures:
    measures = Measures(hashed=rows if plan.compares_content else 0)
    for is_secret in (False, True):
        names = sorted(name for name in source.columns if plan.hides(name) == is_secret)
        for start in range(0, len(names), _COLUMNS_AT_ONCE):
            columns = {name: source.columns[name] for name in names[start : start + _COLUMNS_AT_ONCE]}
            asked = _aggregates(columns, dialect)
            if plan.compares_content:
                digest = _digest(columns, dialect)
                asked["sum", ""] = fill("SUM(:x)", x=digest)
                if is_secret:
                    asked["distinct", ""] = fill("COUNT(DISTINCT :x)", x=digest)
            (row,) = fetch(exp.select(*asked.values()).from_(named(source.relation, "t")))
            found = dict(zip(asked, row, strict=True))
            for name in columns:
                measures.filled[name] = int(found["filled", name])
                if first := found.get(("first", name)):
                    with suppress(ValueError):
                        measures.add_times(name, iso_time(first), iso_time(found["last", name]))
            total = int(found.get(("sum", "")) or 0) * (start + 1)
            measures.whole += total
            measures.public += 0 if is_secret else total
            measures.secrets.update(range(min(int(found.get(("distinct", ""), 0)), LEAST_SECRETS)))
    return measures


def _aggregates(columns: Mapping[str, SqlColumn], dialect: Dialect) -> dict[tuple[str, str], Sql]:
    asked = {}
    for name, column in columns.items():
        value = column.value
        counted = (
            fill("NULLIF(:n, 0)", n=dialect.call("bytes", x=value)) if column.held.kind in TEXTS else value
        )
        asked["filled", name] = fill("COUNT(:x)", x=counted)
        if column.held.kind in CALENDAR:
            # Drivers cannot return every time that a database holds, such as infinity.
            for end, template in (("first", "MIN(:x)"), ("last", "MAX(:x)")):
                asked[end, name] = dialect.shown(fill(template, x=value), column.held.kind)
    return asked


def _digest(columns: Mapping[str, SqlColumn], dialect: Dialect) -> Sql:
    texts = (dialect.call("exact", x=dialect.shown(one.value, one.held.kind)) for one in columns.values())
    pieces: list[Sql | str] = [piece for text in texts for piece in (fill("COALESCE(:x, '')", x=text), "|")]
    return dialect.call("digest", x=joined(pieces))
