"""What a person can do to issues. None of it reads a source."""

from __future__ import annotations

from typing import Any

from airflow_provider_drift import store
from airflow_provider_drift.ui.access import Caller, forbidden
from airflow_provider_drift.ui.inputs import Remark
from airflow_provider_drift.ui.issues import inputs, rechecks, views


def acknowledge(caller: Caller, issue_id: int, given: Remark) -> store.StoredIssue:
    caller.require_issue(issue_id)
    return store.acknowledge(issue_id, note=given.note or None, **caller.acting)


def waive(caller: Caller, issue_id: int, given: inputs.Waive) -> dict[str, Any]:
    caller.require_issue(issue_id)
    issue = store.waive(issue_id, reason=given.reason, until=given.end, as_of=given.as_of, **caller.acting)
    keep_note(caller, [issue_id], given)
    terms = store.waiver_terms([issue_id], as_of=given.as_of or issue.report_id, **caller.reading)
    return issue.to_dict() | {"covers": terms.get(issue_id)}


def reopen(caller: Caller, issue_id: int, given: Remark) -> store.StoredIssue:
    caller.require_issue(issue_id)
    return store.reopen(issue_id, note=given.note or None, **caller.acting)


def clear(caller: Caller, issue_id: int, given: Remark) -> store.StoredIssue:
    caller.require_issue(issue_id)
    if store.act_on([issue_id], "clear", note=given.note or None, **caller.acting).refused:
        # It is off the list already, as the person wants it.
        keep_note(caller, [issue_id], given)
    return store.get_issue(issue_id, **caller.reading)


def add_note(caller: Caller, issue_id: int, given: Remark) -> store.StoredIssue:
    caller.require_issue(issue_id)
    return store.add_note(issue_id, note=given.note or "", **caller.acting)


def recheck(caller: Caller, given: inputs.RecheckRequest) -> rechecks.RecheckRun:
    for issue_id in set(given.issue_ids) - views.editable(caller, given.issue_ids):
        caller.require_issue(issue_id)
    started = rechecks.start(caller, given.issue_ids, given.key)
    keep_note(caller, given.issue_ids, given)
    return started


def keep_note(caller: Caller, issue_ids: list[int], given: Remark) -> None:
    """For an action that has no line of its own for it in the history."""
    if (given.note or "").strip():
        store.act_on(issue_ids, "note", note=given.note, **caller.acting)


def clear_contract(caller: Caller, given: inputs.Clear) -> dict[str, list[int]]:
    if caller.editable == set():
        raise forbidden()
    return {"cleared": store.clear(**given.model_dump(), **caller.acting)}


def act_on_many(caller: Caller, given: inputs.BulkAction) -> dict[str, Any]:
    if caller.editable == set():
        raise forbidden()
    ids = given.issue_ids or _matching(caller, given)
    if given.action == "recheck":
        allowed = views.editable(caller, ids)
        done = [number for number in dict.fromkeys(ids) if number in allowed]
        refused = {n: f"There is no issue {n} that you may edit." for n in ids if n not in allowed}
        started = rechecks.start(caller, done, given.key) if done else None
        keep_note(caller, done, given)
        return store.Acted(done, refused).to_dict() | {"run": started}
    is_waiver = given.action == "waive"
    note, until = (given.reason, given.end) if is_waiver else (given.note or None, None)
    as_of = store.last_report_id(**caller.reading) if given.as_of is None else given.as_of
    acted = store.act_on(ids, given.action, note=note, until=until, as_of=as_of, **caller.acting)
    if not is_waiver:
        return acted.to_dict()
    keep_note(caller, acted.done, given)
    return acted.to_dict() | {"covers": store.waiver_terms(acted.done, as_of=as_of, **caller.reading)}


def _matching(caller: Caller, given: inputs.BulkAction) -> list[int]:
    assert given.filter is not None
    where, most = given.filter.within(caller.readable), inputs.MAX_AT_ONCE
    page = store.fetch_issues(where, conn_id=caller.conn_id, sort="id", limit=most)
    if page.total > most:
        raise store.RefusedError(
            f"{page.total:,} issues match, and one action takes {most:,}. Narrow the filter."
        )
    return [issue.id for issue in page]
