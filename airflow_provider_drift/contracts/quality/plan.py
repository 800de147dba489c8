"""Translates a kept quality rule into what a gate runs: a rule on rows, a limit of the batch, or a query."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from sqlglot import exp

from airflow_provider_drift.contracts.quality.entries import (
    age_of,
    arguments_of,
    counts_within,
    is_numeric,
    is_percent,
    severity_of,
    tolerated,
)
from airflow_provider_drift.contracts.quality.sql import ROWS, counted_rows, over_own_rows
from airflow_provider_drift.contracts.re2 import re2_complaint
from airflow_provider_drift.dialects.base import Sql, any_of, fill
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.errors import ContractError
from airflow_provider_drift.model.issue import Severity
from airflow_provider_drift.model.literals import standard_text
from airflow_provider_drift.model.quality import NO_ENGINE, Quality
from airflow_provider_drift.model.rule import Rule
from airflow_provider_drift.model.types import CALENDAR, CONTAINERS, FREEFORM, TEXTS, Field, Kind


@dataclass(frozen=True)
class Limit:
    """:param options: of ``BatchHealth``."""

    options: dict[str, Any]
    severity: Severity


@dataclass(frozen=True)
class MetricQuery:
    """Gives one value from the table ``ROWS``, whose columns are named by these paths."""

    tree: exp.Query
    paths: tuple[str, ...]
    threshold: tuple[str, Any]
    severity: Severity


def translations(quality: Quality, contract: Contract) -> Iterator[Rule | Limit | MetricQuery]:
    """The ways to check it, the best first. Raises ``ContractError`` with the reason if there is none."""
    entry, path, severity = quality.entry, quality.field, severity_of(quality.entry)
    if entry.get("type") == "custom":
        is_ours = entry["engine"] == NO_ENGINE
        raise ContractError("the gate cannot enforce it" if is_ours else f"it needs {entry['engine']} to run")
    if quality.threshold is None and not quality.is_service_level:
        raise ContractError("it is stated only in words")
    chain = _chain(contract, path) if path else ()
    if quality.is_service_level:
        if chain[-1].type.kind not in CALENDAR:
            raise ContractError(f"{path} is no date or timestamp")
        yield Limit({"fresh": {path: age_of(entry)}}, severity)
        return
    assert quality.threshold
    own = _column(chain) if chain else None
    if entry.get("type") == "sql":
        tree = over_own_rows(entry["query"], own)
    elif not is_numeric(quality.threshold):
        raise ContractError("its threshold is no number")
    elif entry["metric"] == "rowCount":
        arguments_of(entry)
        if not is_percent(entry) and (counts := counts_within(quality.threshold)):
            yield Limit({"min_rows": counts[0] or None, "max_rows": counts[1]}, severity)
            return
        tree = _from_rows(fill("COUNT(*)"))
    elif entry["metric"] == "duplicateValues":
        paths = arguments_of(entry).get("properties") or filter(None, [path])
        tree = _duplicates([_column(_chain(contract, str(one))) for one in paths])
    elif own is None:
        raise ContractError("it belongs to a property")
    else:
        tree = _from_rows(fill("COUNT(*)")).where(
            _offends(entry["metric"], arguments_of(entry), own, chain[-1])
        )
    if (condition := counted_rows(tree)) is not None and (allowance := tolerated(quality)) is not None:
        yield Rule(_negated(condition).sql("duckdb"), severity=severity, **allowance)
    if is_percent(entry):
        share = "COALESCE(100 * :count / NULLIF(COUNT(*), 0), 0)"
        tree = _from_rows(fill(share, "duckdb", count=tree.subquery()))
    yield MetricQuery(tree, _flattened(tree, contract), quality.threshold, severity)


def _chain(contract: Contract, path: str) -> tuple[Field, ...]:
    if path not in contract.paths:
        raise ContractError(f"there is no field {path!r}")
    if any(parent.type.kind is not Kind.STRUCT for parent in contract.paths[path][:-1]):
        raise ContractError(f"a row has many values of {path}")
    return contract.paths[path]


def _column(chain: Sequence[Field]) -> Sql:
    *parents, name = (field.name for field in chain)
    if len(parents) > 3:
        raise ContractError(f"{name} is nested too deeply")
    return exp.column(name, *parents[::-1], quoted=True)


def _from_rows(value: Sql) -> exp.Select:
    return exp.select(value).from_(ROWS)


def _negated(condition: Sql) -> Sql:
    return condition.this.unnest() if isinstance(condition, exp.Not) else exp.not_(condition)


def _duplicates(key: Sequence[Sql]) -> exp.Select:
    """Counts the rows that repeat an earlier one. As in a unique key, nulls repeat nothing."""
    if not key:
        raise ContractError("it does not list its properties")
    groups = _from_rows(fill("COUNT(*) - 1").as_("repeats_")).where(
        *(one.is_(exp.null()).not_() for one in key)
    )
    return exp.select(fill("COALESCE(SUM(repeats_), 0)")).from_(groups.group_by(*key).subquery("g"))


def _offends(metric: str, arguments: Any, own: Sql, field: Field) -> Sql:
    is_null = own.is_(exp.null())
    if metric == "nullValues":
        return is_null
    if metric == "missingValues":
        missing = arguments.get("missingValues", [None, ""])
        return any_of([*[is_null] * (None in missing), *_among(own, field, missing)] or [exp.false()])
    tests = []
    if "validValues" in arguments:
        tests.append(any_of(_among(own, field, arguments["validValues"]) or [is_null]))
    if (pattern := arguments.get("pattern")) is not None:
        if complaint := re2_complaint(pattern):
            raise ContractError(f"RE2 refuses its pattern: {complaint}")
        tests.append(exp.RegexpLike(this=exp.cast(own, "text"), expression=exp.convert(pattern)))
    if not tests:
        raise ContractError("it gives neither validValues nor a pattern")
    return exp.not_(exp.and_(*tests))


def _among(own: Sql, field: Field, values: Sequence[Any]) -> list[Sql]:
    """Tests of which one holds if the value is among these. One that cannot be of its type is left out."""
    kind, by_cast = field.type.kind, dict[str, list[str]]()
    for value in (value for value in values if value is not None):
        text = str(value).lower() if isinstance(value, bool) else str(value)
        if kind in FREEFORM:
            cast = (
                "boolean"
                if isinstance(value, bool)
                else "double"
                if isinstance(value, float | Decimal)
                else ""
            )
            by_cast.setdefault("decimal(38,9)" if type(value) is int else cast, []).append(text)
        elif kind not in CONTAINERS:
            with suppress(ContractError):
                text = text if kind in TEXTS else standard_text(value, field.type)
                by_cast.setdefault("", []).append(text)
    return [
        fill(
            ":x IS NOT NULL AND COALESCE(:among, FALSE) OR :x IS NULL AND NULL",
            x=own,
            among=exp.TryCast(this=own.copy(), to=exp.DataType.build(cast)).isin(*texts),
        )
        if cast
        else own.isin(*texts)
        for cast, texts in by_cast.items()
    ]


def _flattened(tree: exp.Query, contract: Contract) -> tuple[str, ...]:
    """Name each member of a struct by its path. Returns the paths that the query may read."""
    paths = {path.lower(): path for path in contract.paths}
    for column in list(tree.find_all(exp.Column)):
        if column.table and (path := paths.get(".".join(part.name for part in column.parts).lower())):
            column.replace(exp.column(path, quoted=True))
    used = [paths[name] for one in tree.find_all(exp.Identifier) if (name := one.name.lower()) in paths]
    stars = (star for star in tree.find_all(exp.Star) if not isinstance(star.parent, exp.Count))
    tables = {table.alias_or_name.lower() for table in tree.find_all(exp.Table)}
    takes_rows = any(column.name.lower() in tables for column in tree.find_all(exp.Column))
    is_natural = any(join.method for join in tree.find_all(exp.Join))
    if any(stars) or takes_rows or is_natural or tree.find(exp.Columns, exp.PositionalColumn):
        used = [*(field.name for field in contract.fields), *used]
    for path in used:
        if (kind := _chain(contract, path)[-1].type.kind) in CONTAINERS:
            raise ContractError(f"it is a query of all rows that reads {path}, a {kind}")
    return tuple(dict.fromkeys(used))
