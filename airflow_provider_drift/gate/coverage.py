"""What each check looked at."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal

from airflow_provider_drift.checks.plan import Pairing, Validation
from airflow_provider_drift.engines.base import Scan
from airflow_provider_drift.model.phrases import counted
from airflow_provider_drift.model.report import Coverage


def coverage_of(scan: Scan, engine: str, pairings: Sequence[tuple[Pairing, bool]]) -> Iterator[Coverage]:
    """:param pairings: the key checks that use this source, each with whether both its sides were whole."""
    plan, findings, total = scan.plan, scan.findings, len(scan.opened.parts)
    unread = findings.unread_parts
    for name in plan.checks:
        fields: list[str] = []
        notes = [*scan.opened.notes, *findings.notes.get(name, ())]
        rows: int | None = findings.rows_read
        chosen: frozenset[int] | range = range(total)
        is_whole = not unread
        for drift in (drift for drift in plan.drifts if drift.name == name):
            fields, rows, chosen = list(drift.contract.paths), None, drift.parts or chosen
            if findings.has_text:
                sampled = counted(drift.check.sample_rows, "row")
                notes.append(f"Types of text were judged on the first {sampled} of each {scan.opened.unit}.")
            if drift.parts is not None:
                notes.append("The files are a repeatable sample.")
            if plan.contract is None:
                notes.append("With no contract, each file was compared with most of the others.")
        for validation in (step for step in plan.validations if step.name == name):
            fields = [path for path in validation.contract.paths if validation.is_on(path)]
            notes += _validation_notes(validation, len(fields))
        for pairing, both_whole in (pair for pair in pairings if pair[0].name == name):
            sides = pairing.pairs
            for side, side_plan in enumerate((pairing.source, pairing.reference)):
                fields += [
                    slots[side].path
                    for slots in sides
                    if side_plan is plan and slots[side].path not in fields
                ]
            is_whole = is_whole and both_whole
        checked = len(chosen) - sum(part in chosen for part in unread if part is not None)
        status: Literal["complete", "partial", "not_run"] = "complete"
        if not is_whole:
            status = "partial" if checked or findings.rows_read else "not_run"
        contract = plan.contract_of(name)
        yield {
            "check": name,
            "source": plan.source.name,
            "contract": contract.name if contract else None,
            "status": status,
            "engine": engine,
            "unit": scan.opened.unit,
            "files": total,
            "files_checked": checked,
            "rows": rows,
            "fields": fields,
            "notes": notes,
        }


def _validation_notes(validation: Validation, checked: int) -> Iterator[str]:
    if skipped := len(validation.contract.paths) - checked:
        yield f"Validation is off for {counted(skipped, 'field')}."
    if validation.runs_model:
        yield f"The pydantic validators of {validation.contract.model.__name__} ran on each row."
        yield "As pydantic has it, a model's own validator runs only on rows whose fields all pass."
