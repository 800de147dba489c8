"""What a person can do, from a page or through the JSON API. None of it reads a source."""

from __future__ import annotations

from typing import Any

from airflow_provider_drift import registry, store
from airflow_provider_drift.ui import airflow_api, inputs
from airflow_provider_drift.ui.access import Caller, forbidden
from airflow_provider_drift.ui.runs import RunGates, to_rerun


def acknowledge(caller: Caller, issue_id: int, given: inputs.Remark) -> store.StoredIssue:
    caller.require_issue(issue_id)
    return store.acknowledge(issue_id, note=given.note or None, **caller.acting)


def waive(caller: Caller, issue_id: int, given: inputs.Waive) -> store.StoredIssue:
    caller.require_issue(issue_id)
    return store.waive(issue_id, reason=given.reason, until=given.end, as_of=given.as_of, **caller.acting)


def reopen(caller: Caller, issue_id: int, given: inputs.Remark) -> store.StoredIssue:
    caller.require_issue(issue_id)
    return store.reopen(issue_id, note=given.note or None, **caller.acting)


def clear(caller: Caller, issue_id: int, given: inputs.Remark) -> store.StoredIssue:
    caller.require_issue(issue_id)
    store.clear(issue_id=issue_id, note=given.note or None, **caller.acting)
    return store.get_issue(issue_id, **caller.reading)


def clear_contract(caller: Caller, given: inputs.Clear) -> dict[str, list[int]]:
    if caller.editable == set():
        raise forbidden()
    return {"cleared": store.clear(**given.model_dump(), **caller.acting)}


def rerun(caller: Caller, given: inputs.RunScope) -> dict[str, list[str]]:
    caller.require_read(given.dag_id)
    if not caller.may_edit_dag(given.dag_id):
        raise forbidden()
    if not (gates := to_rerun(RunGates(caller, given).gates)):
        raise store.RefusedError("Airflow shows no gate of this run that has ended blocked.")
    body: dict[str, Any] = {
        "dag_run_id": given.run_id,
        "task_ids": [[run.task_id, run.map_index] if run.map_index >= 0 else run.task_id for run in gates],
        "include_downstream": True,
        "only_failed": False,
        "dry_run": False,
    }
    done = airflow_api.call(caller.request, "POST", "dags", given.dag_id, "clearTaskInstances", json=body)
    return {"cleared": sorted({ti["task_id"] for ti in done["task_instances"]})}


def accept(caller: Caller, proposal_id: int, given: inputs.Accept) -> registry.Proposal:
    proposal = caller.require_proposal(proposal_id)
    is_whole = set(given.only or ()) == {change.id for change in proposal.changes}
    return registry.accept(
        proposal_id,
        base_version=given.base_version,
        only=None if is_whole else given.only,
        confirm_unreadable=given.confirm_unreadable,
        note=given.note or None,
        **caller.acting,
    )


def accept_all(caller: Caller, given: inputs.AcceptAll) -> list[registry.Proposal]:
    proposals = [caller.require_proposal(one) for one in given.proposal_ids]
    return registry.accept_all(
        {one.id: one.base_version for one in proposals},
        confirm_unreadable=given.confirm_unreadable,
        note=given.note or None,
        **caller.acting,
    )


def ignore(caller: Caller, proposal_id: int, given: inputs.Ignore) -> registry.Proposal:
    caller.require_proposal(proposal_id)
    return registry.ignore(
        proposal_id, base_version=given.base_version, note=given.note or None, **caller.acting
    )


def propagate(caller: Caller, given: inputs.Propagate) -> registry.Impact:
    if not caller.may_propagate(registry.get_contract(given.name, **caller.reading)):
        raise forbidden()
    return registry.propagate(given.name, **caller.acting)
