"""Reads the columns whose type changed, to find out whether any value would be lost."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from airflow_provider_drift.checks import severity
from airflow_provider_drift.checks.columns import plan_validation
from airflow_provider_drift.checks.drift import NULLABLE, TypeChange
from airflow_provider_drift.checks.findings import Difference, FindingKey, Findings, RowFaults, SchemaFaults
from airflow_provider_drift.checks.plan import Drift, Validation, rewritten
from airflow_provider_drift.checks.validation import without_rules
from airflow_provider_drift.gate.plan.engines import Engines
from airflow_provider_drift.model.checks import DatatypeValidation
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.issue import CRITICAL, MASK, UNREAD_KINDS, IssueKind
from airflow_provider_drift.model.phrases import quoted
from airflow_provider_drift.model.types import Field, is_within
from airflow_provider_drift.scan.base import Scan


def speaks_for(validation: Validation, declared: Contract, path: str) -> bool:
    """Whether a validation settles this field's type: it tests the declared one, or overrides it."""
    if path not in validation.contract.paths or path not in declared.paths or not validation.is_on(path):
        return False
    settings = (validation.check.columns or {}).items()
    if any(is_within(path, name) and (column.type or column.transform) for name, column in settings):
        return True
    own, field = validation.contract.paths[path][-1], declared.paths[path][-1]
    return own.type == field.type and own.required >= field.required


def faults_within(rows: Iterable[FindingKey], check: str, path: str) -> list[FindingKey]:
    kinds = (IssueKind.INVALID_VALUE, IssueKind.NULL_VALUE)
    return [t for t in rows if t.check == check and t.kind in kinds and is_within(t.field or "", path)]


def judge_changed_types(
    scan: Scan, siblings: Iterable[Scan], engines: Engines, *, counts_losses: bool
) -> None:
    """Read the columns whose change of type is in doubt, in the files that have it.

    :param siblings: every pass over the source. What one of them found valid is not read again.
    :param counts_losses: also find all rows that drift is known to harm, which bound a waiver of it.
    """
    validations = [(step, other.findings) for other in siblings for step in other.plan.validations]
    for drift in scan.plan.drifts:
        doubtful = {
            path: faults
            for path, faults in _in_doubt(scan.findings, drift)
            if not any(
                speaks_for(step, drift.contract, path) and not faults_within(findings.rows, step.name, path)
                for step, findings in validations
            )
        }
        known = {}
        if doubtful:
            read = _validated(scan, drift, doubtful, engines)
            _settle(scan, drift, doubtful, read)
            known = dict.fromkeys(doubtful, (read, drift.name))
        if counts_losses:
            for step, findings in validations:
                paths = (path for path, _ in _harming_rows(scan.findings, drift))
                known = {
                    p: (findings, step.name) for p in paths if speaks_for(step, drift.contract, p)
                } | known
            _count_losses(scan, drift, known, engines)


def _harming_rows(findings: Findings, drift: Drift) -> Iterator[tuple[str, SchemaFaults]]:
    """The drift that harms only some rows, and so must be counted in rows instead of files."""
    for finding_key, faults in findings.schema.items():
        critical = [one for one in faults.parts if one.severity is CRITICAL]
        by_row = [
            one.in_some_rows or one.in_records or one.change is TypeChange.NEEDS_VALUE_CHECK
            for one in critical
        ]
        is_retyped = finding_key.kind is IssueKind.TYPE_CHANGED and any(by_row)
        is_absent = finding_key.kind is IssueKind.MISSING_FIELD and bool(by_row) and all(by_row)
        if (
            finding_key.check == drift.name
            and finding_key.field in drift.contract.paths
            and (is_retyped or is_absent)
        ):
            yield str(finding_key.field), faults


def _count_losses(
    scan: Scan, drift: Drift, known: Mapping[str, tuple[Findings, str]], engines: Engines
) -> None:
    """:param known: by path, the findings of a check that has read all of its values, and that check."""
    harmful = list(_harming_rows(scan.findings, drift))
    if unread := {path: faults for path, faults in harmful if path not in known}:
        known = {**known, **dict.fromkeys(unread, (_validated(scan, drift, unread, engines), drift.name))}
    for path, faults in harmful:
        findings, check = known[path]
        faults.losses = _losses(
            [findings.rows[finding_key] for finding_key in faults_within(findings.rows, check, path)]
        )


def _losses(lost: list[RowFaults]) -> dict[str, Any]:
    values = [value for rows in lost for sample in rows.samples for value in sample["values"].values()]
    details: dict[str, Any] = {"lost_rows": sum(rows.count for rows in lost)}
    if values and len(values) >= details["lost_rows"] and MASK not in values:
        return details | {"forms": sorted({quoted(value and re.sub(r"\d", "9", value)) for value in values})}
    return details | (lost[0].digest if len(lost) == 1 else {})


def _is_in_doubt(difference: Difference) -> bool:
    return difference.change is TypeChange.NEEDS_VALUE_CHECK and not difference.loses_values


def _in_doubt(findings: Findings, drift: Drift) -> Iterator[tuple[str, SchemaFaults]]:
    for finding_key, faults in findings.schema.items():
        if finding_key.check == drift.name and finding_key.field and any(map(_is_in_doubt, faults.parts)):
            yield finding_key.field, faults


def _validated(scan: Scan, drift: Drift, doubtful: Mapping[str, SchemaFaults], engines: Engines) -> Findings:
    def bare(path: str, field: Field) -> Field:
        required = field.required and path in doubtful
        return replace(
            without_rules(field), required=required, present=None if required else False, unique=False
        )

    tops = {drift.contract.paths[path][0].name: drift.contract.paths[path][0] for path in doubtful}
    contract = Contract(drift.contract.name, [rewritten(field, name, bare) for name, field in tops.items()])
    parts = sorted({part for faults in doubtful.values() for part in faults.all_parts})
    return validated_again(scan, drift.contract, {drift.name: contract}, parts, engines)


def validated_again(
    scan: Scan, whole: Contract, tested: Mapping[str, Contract], parts: list[int] | None, engines: Engines
) -> Findings:
    """One more pass over some columns.

    :param whole: the source's contract, by which its header is found.
    :param tested: by the name that their findings get.
    """
    plan = replace(scan.plan, contract=whole, checks=list(tested), parts=parts)
    plan.drifts, plan.kept_columns, plan.asked_by = [], {}, {}
    check = DatatypeValidation(plan.source)
    plan.validations = [
        plan_validation(name, check, plan, one, None, "contract") for name, one in tested.items()
    ]
    engine, _ = engines.choose(check, [scan.opened], lambda _: ([plan], None), may_fall_back=True)
    return engine.scan(plan, scan.opened).findings


def _settle(scan: Scan, drift: Drift, doubtful: Mapping[str, SchemaFaults], read: Findings) -> None:
    scan.findings.add_problems({k: p for k, p in read.problems.items() if k in UNREAD_KINDS}, only_new=True)
    places = {name: part for part, name in enumerate(scan.opened.parts)}
    for path, faults in doubtful.items():
        lost = {
            finding_key: read.rows[finding_key] for finding_key in faults_within(read.rows, drift.name, path)
        }
        is_refused = any(
            finding_key.kind is IssueKind.TYPE_CHANGED
            and is_within(finding_key.field or "", path)
            and one.severity is CRITICAL
            for finding_key, inside in read.schema.items()
            for one in inside.parts
        )
        for difference in list(filter(_is_in_doubt, faults.parts)):
            kind = IssueKind.NULL_VALUE if difference.found == NULLABLE else IssueKind.INVALID_VALUE
            rows = next((found for finding_key, found in lost.items() if finding_key.kind is kind), None)
            if rows or is_refused:
                lossy = difference._replace(
                    severity=severity.of_other_type(loses_values=True), loses_values=True
                )
                faults.parts.setdefault(lossy, set()).update(faults.parts.pop(difference))
                _show(rows or RowFaults(), faults, places)
    scan.findings.note(drift.name, f"Every value was read where the type of {', '.join(doubtful)} differs.")


def _show(rows: RowFaults, faults: SchemaFaults, places: Mapping[str, int]) -> None:
    """Use each file's first lost value as its sample, in place of one that only showed the new type."""
    firsts = {places.get(sample["file"] or "", 0): sample for sample in reversed(rows.samples)}
    faults.samples = dict(reversed(firsts.items())) or faults.samples
