"""What each check looked at."""

from __future__ import annotations

from typing import Any, Literal

from airflow_provider_drift.gate.steps import Pass, Step
from airflow_provider_drift.model.checks import RowCheck
from airflow_provider_drift.model.phrases import stem
from airflow_provider_drift.model.report import Coverage


def coverage_of(step: Step[Any], pass_: Pass) -> Coverage:
    plan, opened, findings, covered = (
        pass_.plan,
        pass_.member.opened,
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
    binding = pass_.member.binding
    if contract and binding and binding.version and contract.name == binding.contract.name:
        entry["contract_version"] = binding.version
    if covered.unjudged and status == "complete":
        entry["unjudged"] = list(covered.unjudged)
        entry["status"] = "partial" if checked or findings.rows_read else "not_run"
    return entry if plan.label == stem(plan.source.name) else entry | {"label": plan.label}
