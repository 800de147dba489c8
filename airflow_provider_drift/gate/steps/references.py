"""Runs ``ReferentialIntegrity``: finds rows whose key the reference lacks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from airflow_provider_drift.checks import severity
from airflow_provider_drift.checks.findings import FindingKey
from airflow_provider_drift.gate.join.queries import Keyed, KeyQueries
from airflow_provider_drift.gate.steps.base import Step
from airflow_provider_drift.gate.steps.keyed import KeyStep
from airflow_provider_drift.model.checks import ReferentialIntegrity
from airflow_provider_drift.model.issue import IssueKind


class ReferenceStep(KeyStep[ReferentialIntegrity], kind=ReferentialIntegrity.kind):
    def join(
        self, queries: KeyQueries, source: Keyed, reference: Keyed, keyed: int, steps: Sequence[Step[Any]]
    ) -> None:
        if keyed and reference.is_whole:
            queries.anti_join(FindingKey(self.name, IssueKind.ORPHAN, source.field), source, reference)
        if keyed or not source.scan.findings.rows_read or not source.is_whole or _is_explained(source):
            return
        faults = self.report_keyless(source)
        # An export that lost its keys looks the same as an optional key that no row uses today.
        is_allowed = self.check.allow_empty or all(column.declared for column in source.key)
        faults.severity = severity.of_keyless_rows(is_allowed=is_allowed)
        if not is_allowed:
            faults.sentence = f"{faults.sentence}. If the key is optional, declare it so in a contract"


def _is_explained(source: Keyed) -> bool:
    """Whether the findings about the key's own values already account for every row."""
    findings, paths = source.scan.findings, {path for column in source.key for path in column.paths}
    faulty: Counter[str] = Counter()
    for finding_key, faults in findings.rows.items():
        if finding_key.field in paths and finding_key.kind in (IssueKind.NULL_VALUE, IssueKind.INVALID_VALUE):
            faulty[finding_key.check] += faults.count
    return max(faulty.values(), default=0) >= findings.rows_read
