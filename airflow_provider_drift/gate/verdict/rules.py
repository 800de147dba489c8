"""Weighs the rows that fail each rule against its allowance, and says which rules were checked."""

from __future__ import annotations

from dataclasses import replace

from airflow_provider_drift.checks.drift import TypeChange
from airflow_provider_drift.checks.findings import FindingKey, Findings, RowFaults
from airflow_provider_drift.checks.plan import SourcePlan, Validation
from airflow_provider_drift.checks.rules import RAISES, BoundRule, listed_values
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.phrases import clipped, counted
from airflow_provider_drift.scan.base import Scan


def settle_rules(scan: Scan) -> None:
    """Once all rows are counted, and before a split. Rows within an allowance become a note."""
    findings = scan.findings
    for check, rule in scan.plan.rules:
        finding_key = FindingKey(check, IssueKind.RULE_FAILED, rule.name)
        if (faults := findings.rows.get(finding_key)) is None:
            continue
        if faults.count <= (allowed := rule.rule.allowed(findings.rows_read)):
            del findings.rows[finding_key]
            share = f"{faults.count:,} of {counted(findings.rows_read, 'row')}"
            findings.note(check, f"The rule {rule.name!r} fails in {share}, and allows {allowed:,}.")
        else:
            faults.severity, faults.sentence = rule.severity, _sentence(rule, faults, allowed, scan.plan)
            # A waiver is for the condition that the person saw.
            faults.details |= {"rule": rule.name, "expected": rule.rule.sql, "columns": list(rule.columns)}


def with_spared(split: Validation, scan: Scan) -> Validation:
    """A split keeps the rows of a rule that only warns, or that allows as many."""
    spared = (
        reason
        for check, rule in scan.plan.rules_of(split)
        if not rule.rejects or (check, IssueKind.RULE_FAILED, rule.name) not in scan.findings.rows
        for reason in rule.reasons
    )
    return replace(split, spared=frozenset(spared))


def _sentence(rule: BoundRule, faults: RowFaults, allowed: int, plan: SourcePlan) -> str:
    condition = clipped(" ".join(rule.rule.sql.split()))
    sentence = f"{'fails' if faults.count == 1 else 'fail'} the rule {rule.name!r} ({condition})"
    sentence += f", which allows {allowed:,}" if rule.has_allowance else ""
    if raised := faults.reasons[rule.reasons[RAISES]]:
        sentence += f". It raises an error in {counted(raised, 'row')}, as a division by zero or a cast may"
    for first in faults.samples[:1]:
        sentence += f". The first has {listed_values(first['values'])} in {first['location']}"
        if any(map(plan.is_shape, first["values"].values())):
            sentence += ". A value that does not fit its own field is shown by its shape"
    return sentence


def obstacle_to(rule: BoundRule, check: str, findings: Findings) -> str | None:
    """Why the rule was not checked in some of the source, if it was not."""
    for finding_key, faults in findings.schema.items():
        is_whole = any(not (one.in_some_rows or one.in_records) for one in faults.parts)
        if finding_key.check == check and is_whole and rule.is_stopped_by(*finding_key[1:]):
            is_missing = finding_key.kind is IssueKind.MISSING_FIELD
            if is_missing or any(one.change is TypeChange.INCOMPATIBLE for one in faults.parts):
                return f"{finding_key.field} {'is missing' if is_missing else 'has another type'}"
    return None
