"""The default severity of each finding: critical if a load would lose rows or values, or load wrong ones."""

from __future__ import annotations

from airflow_provider_drift.model.issue import CRITICAL, MINIMAL, WARNING, IssueKind, Severity

# Invalid, null or repeated values, rows without a partner, and conflicts.
OF_FAULTY_ROWS = CRITICAL
# Rows are missing, there twice, emptied or out of date.
OF_UNHEALTHY_BATCH = CRITICAL


def of_problem(kind: IssueKind) -> Severity:
    """Critical, since what could not be read may be wrong. Another layout alone is low."""
    return MINIMAL if kind is IssueKind.LAYOUT_CHANGED else CRITICAL


def of_new_field(*, is_forbidden: bool) -> Severity:
    return CRITICAL if is_forbidden else MINIMAL


def of_absent_field(*, is_needed: bool, may_be_renamed: bool = False) -> Severity:
    """Critical if the field is needed, or may have been renamed and would then load as nulls."""
    return CRITICAL if is_needed or may_be_renamed else MINIMAL


def of_other_type(*, loses_values: bool) -> Severity:
    return CRITICAL if loses_values else WARNING


def of_moved_columns(*, gate_writes_rows: bool) -> Severity:
    """Critical, since a loader that goes by position would swap them. Low if the gate writes the rows."""
    return MINIMAL if gate_writes_rows else CRITICAL


def of_rejected_rows(*, are_too_many: bool) -> Severity:
    return CRITICAL if are_too_many else WARNING


def of_keyless_rows(*, is_allowed: bool) -> Severity:
    """Rows without a key were not compared."""
    return MINIMAL if is_allowed else CRITICAL
