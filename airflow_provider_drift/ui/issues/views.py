"""What the pages about issues, and their JSON twins, show."""

from __future__ import annotations

from typing import Any

from airflow_provider_drift import store
from airflow_provider_drift.ui.access import Caller
from airflow_provider_drift.ui.issues.inputs import IssueQuery
from airflow_provider_drift.ui.remedies import proposals_for

MAX_GROUPS = 50


OCCURRENCES_PER_PAGE = 20


def issues(caller: Caller, query: IssueQuery) -> dict[str, Any]:
    where, conn_id = query.within(caller.readable), caller.conn_id
    page = store.fetch_issues(where, conn_id=conn_id, sort=query.sort, limit=query.limit, offset=query.offset)
    groups = store.summary(query.group, where, conn_id=conn_id, limit=MAX_GROUPS) if query.group else []
    return {"issues": page.items, "total": page.total, "groups": groups}


def issue(caller: Caller, issue_id: int, offset: int) -> dict[str, Any]:
    found = store.get_issue(issue_id, **caller.reading)
    seen = store.issue_occurrences(issue_id, limit=OCCURRENCES_PER_PAGE, offset=offset, **caller.reading)
    return {
        "issue": found,
        "proposals": proposals_for(caller, [found]),
        "occurrences": seen.items,
        "total": seen.total,
        "events": store.issue_events(issue_id, **caller.reading),
        "may_edit": caller.may_edit_issue(issue_id),
    }
