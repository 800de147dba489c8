"""Runs ``BatchHealth``: judges the batch as a whole."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime, time, timedelta
from typing import Any

from sqlglot import exp

from airflow_provider_drift.checks.health.limits import Fault, beyond_limits, stale
from airflow_provider_drift.checks.keys import named
from airflow_provider_drift.checks.pairing import time_column
from airflow_provider_drift.checks.plan import KeptColumn
from airflow_provider_drift.checks.severity import OF_UNHEALTHY_BATCH
from airflow_provider_drift.checks.types.conversion import converted
from airflow_provider_drift.dialects.base import column, fill
from airflow_provider_drift.gate.join.queries import KeyQueries
from airflow_provider_drift.gate.plan.sources import BoundSources
from airflow_provider_drift.gate.steps.base import Covered, Pass, Step
from airflow_provider_drift.gate.steps.keyed import side_of
from airflow_provider_drift.model.checks import BatchHealth
from airflow_provider_drift.model.issue import Issue
from airflow_provider_drift.model.phrases import clipped
from airflow_provider_drift.model.run import instant
from airflow_provider_drift.model.types import STRING, DataType, Kind


class HealthStep(Step[BatchHealth], kind=BatchHealth.kind):
    def plan(self, bound_sources: BoundSources) -> None:
        pass_, options, fresh = self.passes[0], bound_sources.options, self.check.fresh or {}
        self._end = (options.interval_end or options.logical_date).astimezone(UTC)
        self._faults: list[Fault] = []
        self._times = {time_column(side_of(pass_, [path]), path): age for path, age in fresh.items()}
        pass_.plan.judges_batch = True
        for kept in self._times:
            pass_.plan.keep(kept, self.name)

    def run(self, queries: KeyQueries, steps: Sequence[Step[Any]]) -> None:
        findings, plan = self.passes[0].scan.findings, self.passes[0].plan
        # What is unread or empty is the one finding.
        if findings.unread_parts or not (findings.rows_read or self.check.allow_empty):
            return
        faults = [beyond_limits(findings.rows_read, self.check.min_rows, self.check.max_rows)]
        for kept, limit in self._times.items() if findings.rows_read else ():
            newest = self._newest(kept)
            if newest is None and any(key.field in kept.paths for key in (*findings.schema, *findings.rows)):
                continue
            # Dates that no contract declares are read as midnights.
            is_midnight = newest is not None and not kept.declared and newest.time() == time()
            is_date = kept.field.type.kind is Kind.DATE or is_midnight
            faults.append(
                stale(kept.path, newest, self._end, limit, is_date=is_date, is_secret=plan.hides(kept.path))
            )
        self._faults = list(filter(None, faults))

    def _newest(self, kept: KeptColumn) -> datetime | None:
        """Times in the future do not count, or one placeholder such as 9999-12-31 would keep it fresh."""
        pass_, type_ = self.passes[0], kept.field.type
        dialect, value = pass_.engine.dialect, column(pass_.plan.kept_columns[kept], "s")
        horizon = (max(self._end, datetime.now(UTC)) + timedelta(days=2)).date().isoformat()
        compared = type_ if type_.kind is Kind.DATE else DataType(Kind.DATETIME)
        is_past = fill(":x < :y", x=value, y=converted(exp.convert(horizon), STRING, compared, dialect))
        newest = dialect.shown(fill("MAX(:x)", x=value), type_.kind)
        rows = named(pass_.scan.relation(kept.grain), "s")
        moment = instant(kept.path, pass_.engine.fetch(exp.select(newest).from_(rows).where(is_past))[0][0])
        return moment and moment.astimezone(UTC)

    def issues(self) -> Sequence[Issue]:
        plan = self.passes[0].plan
        return [
            Issue(
                fault.kind,
                OF_UNHEALTHY_BATCH,
                plan.source.name,
                f"{plan.label}{f'.{clipped(fault.field)}' if fault.field else ''}: {fault.sentence}.",
                self.name,
                plan.contract.name if plan.contract else None,
                fault.field,
                details=fault.details,
            )
            for fault in self._faults
        ]

    def covered(self, pass_: Pass) -> Covered:
        return Covered([kept.path for kept in self._times])
