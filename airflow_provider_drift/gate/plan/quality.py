"""Sorts the quality rules of an imported contract by how the gate checks them, or why it cannot."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from dataclasses import field as default
from itertools import count
from typing import Any

import pyarrow as pa
from sqlglot.errors import SqlglotError

from airflow_provider_drift.checks.expressions import outside_call
from airflow_provider_drift.checks.rules import bound_rules
from airflow_provider_drift.contracts.quality.plan import Limit, MetricQuery, translations
from airflow_provider_drift.contracts.quality.sql import ROWS
from airflow_provider_drift.model.checks import BatchHealth
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.errors import ContractError
from airflow_provider_drift.model.issue import CRITICAL, IssueKind, Severity
from airflow_provider_drift.model.quality import Quality
from airflow_provider_drift.model.rule import Rule
from airflow_provider_drift.model.sources import Source
from airflow_provider_drift.scan.duckdb import connect_confined
from airflow_provider_drift.scan.rules import check_rules
from airflow_provider_drift.sources.cells.arrow import storage_type


@dataclass
class QualityPlan:
    """Each by the name of its rule."""

    rules: dict[str, Rule] = default(default_factory=dict)
    limits: dict[str, Limit] = default(default_factory=dict)
    queries: dict[str, MetricQuery] = default(default_factory=dict)
    # The reasons.
    unchecked: dict[str, str] = default(default_factory=dict)
    stated: dict[str, Quality] = default(default_factory=dict)

    def with_rules(self, contract: Contract) -> Contract:
        """The contract with those that are rules on rows among its own."""
        others = tuple(one for name, one in self.stated.items() if name not in self.rules)
        return replace(contract, rules={**contract.rules, **self.rules}, quality=others)

    def health_checks(self, source: Source, *, allow_empty: bool = False) -> Iterator[BatchHealth]:
        """One for each severity, with the tightest limits."""
        for severity in Severity:
            own = [limit.options for limit in self.limits.values() if limit.severity is severity]
            lows, highs = (
                [n for one in own if (n := one.get(end)) is not None] for end in ("min_rows", "max_rows")
            )
            ages = sorted((pair for one in own for pair in one.get("fresh", {}).items()), reverse=True)
            options: dict[str, Any] = {"learn": False, "allow_repeat": True, "allow_empty": allow_empty}
            if severity is not CRITICAL:
                options["severities"] = dict.fromkeys(
                    (IssueKind.VOLUME.value, IssueKind.STALE.value), severity.value
                )
            low, high = max(lows, default=None), min(highs, default=None)
            if low is not None and high is not None and low > high:
                raise ContractError(f"{source.name}: no batch has at least {low} rows and at most {high}.")
            if own:
                yield BatchHealth(source, min_rows=low, max_rows=high, fresh=dict(ages) or None, **options)


def plan_quality(contract: Contract | None) -> QualityPlan:
    plan = QualityPlan()
    for quality in contract.quality if contract else ():
        assert contract
        names = (quality.title + (f" #{number}" if number > 1 else "") for number in count(1))
        name = next(name for name in names if name not in plan.stated and name not in contract.rules)
        plan.stated[name] = quality
        try:
            _add(plan, name, quality, contract)
        except ContractError as error:
            plan.unchecked[name] = str(error).rstrip(".")
        except (SqlglotError, RecursionError):
            plan.unchecked[name] = "its SQL cannot be read"
    return plan


def _add(plan: QualityPlan, name: str, quality: Quality, contract: Contract) -> None:
    for way in translations(quality, contract):
        if isinstance(way, Limit):
            plan.limits[name] = way
        elif isinstance(way, MetricQuery):
            _check_query(way, contract)
            plan.queries[name] = way
        else:
            alone = replace(contract, rules={name: way})
            try:
                check_rules(alone, bound_rules(alone))
            except ContractError:
                continue
            plan.rules[name] = way
        return


def no_rows(query: MetricQuery, contract: Contract) -> pa.Table:
    """The table that a query reads. SQL has none without a column."""
    types = {path: storage_type(contract.paths[path][-1].type) for path in query.paths}
    return pa.schema(types or {ROWS: pa.int64()}).empty_table()


def _check_query(query: MetricQuery, contract: Contract) -> None:
    import duckdb

    if call := outside_call(query.tree):
        raise ContractError(f"a rule cannot call {call}()")
    with closing(connect_confined()) as connection:
        connection.register(ROWS, no_rows(query, contract))
        try:
            columns = connection.sql(query.tree.sql("duckdb")).columns
        except duckdb.Error as error:
            raise ContractError(f"DuckDB cannot run it ({str(error).splitlines()[0]})") from None
    if len(columns) != 1:
        raise ContractError(f"it gives {len(columns)} columns, and not one value")
