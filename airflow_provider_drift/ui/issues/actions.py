"""What a person can do to issues. None of it reads a source."""

from __future__ import annotations

from airflow_provider_drift import store
from airflow_provider_drift.ui.access import Caller, forbidden
from airflow_provider_drift.ui.inputs import Remark
from airflow_provider_drift.ui.issues import inputs


def acknowledge(caller: Caller, issue_id: int, given: Remark) -> store.StoredIssue:
    caller.require_issue(issue_id)
    return store.acknowledge(issue_id, note=given.note or None, **caller.acting)


def waive(caller: Caller, issue_id: int, given: inputs.Waive) -> store.StoredIssue:
    caller.require_issue(issue_id)
    return store.waive(issue_id, reason=given.reason, until=given.end, as_of=given.as_of, **caller.acting)


def reopen(caller: Caller, issue_id: int, given: Remark) -> store.StoredIssue:
    caller.require_issue(issue_id)
    return store.reopen(issue_id, note=given.note or None, **caller.acting)


def clear(caller: Caller, issue_id: int, given: Remark) -> store.StoredIssue:
    caller.require_issue(issue_id)
    store.clear(issue_id=issue_id, note=given.note or None, **caller.acting)
    return store.get_issue(issue_id, **caller.reading)


def clear_contract(caller: Caller, given: inputs.Clear) -> dict[str, list[int]]:
    if caller.editable == set():
        raise forbidden()
    return {"cleared": store.clear(**given.model_dump(), **caller.acting)}
