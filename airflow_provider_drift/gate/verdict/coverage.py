"""What each check looked at, and which faults kept a check from running.

Waiving such a fault must not let unchecked rows load. Where the check can run on what was read, the gate runs
it once the fault is waived. Otherwise the finding names the check as ``holds_back``, and no waiver applies.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from airflow_provider_drift.checks.health.limits import leaves_no_time
from airflow_provider_drift.gate.steps import Pass, Step
from airflow_provider_drift.gate.verdict.rules import obstacle_to
from airflow_provider_drift.gate.verdict.splits import Splitting
from airflow_provider_drift.model.checks import RowCheck
from airflow_provider_drift.model.issue import CRITICAL, Issue, IssueKind
from airflow_provider_drift.model.phrases import stem
from airflow_provider_drift.model.report import Coverage
from airflow_provider_drift.scan.base import Scan


def coverage_of(step: Step[Any], pass_: Pass) -> Coverage:
    plan, opened, findings, covered = (
        pass_.plan,
        pass_.bound.opened,
        pass_.scan.findings,
        step.covered(pass_),
    )
    unread, chosen = findings.unread_parts, covered.parts or range(len(opened.parts))
    checked = len(chosen) - sum(part in chosen for part in unread if part is not None)
    status: Literal["complete", "partial", "not_run"] = "complete"
    if unread or not covered.is_whole:
        status = "partial" if checked or findings.rows_read else "not_run"
    reason = [pass_.reasons[step.name]] if step.name in pass_.reasons else []
    notes = [*opened.notes, *reason, *findings.notes.get(step.name, ()), *covered.notes]
    contract = plan.contract_of(step.name)
    entry: Coverage = {
        "check": step.name,
        "source": plan.source.name,
        "contract": contract.name if contract else None,
        "status": status,
        "engine": pass_.engine.name,
        "unit": opened.unit,
        "files": len(opened.parts),
        "files_checked": checked,
        "rows": findings.rows_read if isinstance(step.check, RowCheck) else None,
        "fields": list(covered.fields),
        "notes": notes,
    }
    binding = pass_.bound.binding
    if contract and binding and binding.version and contract.name == binding.contract.name:
        entry["contract_version"] = binding.version
    stopped = _add_rules(entry, pass_.scan, covered.rules)
    if (covered.unjudged or stopped) and status == "complete":
        entry["unjudged"] = [*covered.unjudged, *stopped]
        entry["status"] = "partial" if checked or findings.rows_read else "not_run"
    return entry if plan.label == stem(plan.source.name) else entry | {"label": plan.label}


def _add_rules(entry: Coverage, scan: Scan, others: Mapping[str, str | None]) -> list[str]:
    """Say which rules were checked. Returns those that were not, unless the author turned them off."""
    step = next((step for step in scan.plan.validations if step.name == entry["check"]), None)
    if step is None or not (step.contract.rules or others):
        return []
    obstacles = {rule.name: obstacle_to(rule, step.name, scan.findings) for rule in step.rules} | dict(others)
    causes = {
        name: obstacles.get(name, "validation is off for a column")
        for name in (*step.contract.rules, *others)
    }
    entry["rules"] = [name for name, cause in causes.items() if not cause]
    if unchecked := [name for name, cause in causes.items() if cause]:
        entry["unchecked_rules"] = unchecked
        entry["notes"] += [f"The rule {name!r} was not checked, since {causes[name]}." for name in unchecked]
    return [name for name, cause in obstacles.items() if cause]


def awaits_whole_sources(steps: Sequence[Step[Any]]) -> bool:
    """Whether a key check has left out a join, since a key that it did not see might still be there."""
    return any(step.pairing and not step.covered(step.passes[0]).is_whole for step in steps)


def with_held_check(issue: Issue, steps: Sequence[Step[Any]], splittings: Sequence[Splitting]) -> Issue:
    scans = dict.fromkeys(p.scan for step in steps for p in step.passes if p.plan.source.name == issue.source)
    held = next(filter(None, (_held(issue, scan, steps, splittings) for scan in scans)), None)
    return replace(issue, details=issue.details | {"holds_back": held}) if held else issue


def _held(
    issue: Issue, scan: Scan, steps: Sequence[Step[Any]], splittings: Sequence[Splitting]
) -> str | None:
    findings, plan = scan.findings, scan.plan
    splits = [splitting for splitting in splittings if splitting.scan is scan]
    if any(splitting.cannot_write(issue) for splitting in splits):
        return "the writing of every row"
    if issue.kind in (IssueKind.MISSING_FIELD, IssueKind.TYPE_CHANGED) and issue.field:
        asking = [check for column, check in plan.asked_by.items() if issue.field in column.paths]
        if asking and findings.lacks([issue.field], plan.asked_by.values()):
            return _called(asking[0])
        is_queried = any(issue.field in step.queried for step in plan.validations)
        if is_queried and issue.kind is IssueKind.MISSING_FIELD and issue.severity is CRITICAL:
            return "a query of the contract"
        for check, rule in plan.rules:
            is_stopped = rule.is_stopped_by(issue.kind, issue.field) and obstacle_to(rule, check, findings)
            if is_stopped and rule.rejects:
                return f"the rule {rule.name!r}"
    elif issue.kind is IssueKind.UNREADABLE and (problems := findings.problems.get(issue.kind)):
        if splits:
            # What cannot be read is in neither output, and counts against no limit.
            return "the split of every row"
        joins = [step.name for step in steps if step.pairing and step.passes[0].scan is scan]
        rows = [row for causes in problems.causes.values() for row, _ in causes.values()]
        if findings.unreached or (joins and (None in rows or len(problems.causes) < len(problems.parts))):
            return _called([*joins, *plan.checks][0])
    elif issue.kind.is_about_rows:
        emptied = (one for one in splits if one.rejects_all)
        if any(issue.check in (one.validation.name, *one.validation.rejects_for) for one in emptied):
            return "every check of the rows that would load"
        of_batch = (one for step in steps if step.passes[0].scan is scan for one in step.issues())
        if stale := next((one for one in of_batch if leaves_no_time(issue, one)), None):
            return _called(stale.check)
    return None


def _called(check: str) -> str:
    return f"the check {check.partition('(')[0]}"
