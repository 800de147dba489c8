"""Gathers the data for the issue pages and their JSON API."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from airflow_provider_drift import store
from airflow_provider_drift.ui.access import Caller
from airflow_provider_drift.ui.issues.inputs import MAX_AT_ONCE, IssueQuery, IssueSelection
from airflow_provider_drift.ui.remedies import proposals_for

MAX_GROUPS = 50
MAX_CHOICES = 200
OCCURRENCES_PER_PAGE = 20


def issues(caller: Caller, query: IssueQuery) -> dict[str, Any]:
    where, conn_id = query.within(caller.readable), caller.conn_id
    # First, so that it vouches for nothing that the list does not have.
    as_of = store.last_report_id(**caller.reading)
    page = store.fetch_issues(where, conn_id=conn_id, sort=query.sort, limit=query.limit, offset=query.offset)
    groups = store.summary(query.group, where, conn_id=conn_id, limit=MAX_GROUPS) if query.group else []
    by_state = {group["state"]: group["count"] for group in store.summary("state", where, conn_id=conn_id)}
    return {
        "issues": page.items,
        "total": page.total,
        "waived": by_state.get("waived", 0),
        "groups": groups,
        "dags": store.issue_dags((issue.id for issue in page), **caller.reading),
        "as_of": as_of,
    }


def issues_page(caller: Caller, query: IssueQuery) -> dict[str, Any]:
    """With what only the page needs: the choices of its filters, and how many in each group are waived."""
    shown, where = issues(caller, query), query.within(caller.readable)
    for name in ("source", "dag_id"):
        groups = store.summary(name, state=where.state, limit=MAX_CHOICES, **caller.reading)
        shown[f"{name}_choices"] = sorted(filter(None, (group[name] for group in groups)))
    waived = {}
    if shown["groups"] and shown["waived"]:
        groups = store.summary(query.group, replace(where, state="waived"), conn_id=caller.conn_id)
        waived = {_names(group): group["count"] for group in groups}
    shown["waived_in"] = [waived.get(_names(group), 0) for group in shown["groups"]]
    return shown | {"may_edit": caller.editable != set()}


def _names(group: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(value for name, value in group.items() if name != "count")


def selection(caller: Caller, query: IssueSelection) -> dict[str, Any]:
    """The issues that one action is about to take, each with what a waiver of it would cover."""
    where = query.within(caller.readable)
    if query.take == "ticked":
        where = store.IssueFilter(ids=query.ids, state=None, dag_ids=caller.readable)
    as_of = store.last_report_id(**caller.reading)
    page = store.fetch_issues(where, conn_id=caller.conn_id, sort="id", limit=MAX_AT_ONCE)
    ids = [issue.id for issue in page]
    return {
        "issues": page.items,
        "total": page.total,
        "as_of": as_of,
        "covers": store.waiver_terms(ids, as_of=as_of, **caller.reading),
        "editable": editable(caller, ids),
    }


def editable(caller: Caller, issue_ids: Iterable[int]) -> set[int]:
    """Those of the issues that exist, and whose every DAG the caller may edit."""
    known = store.fetch_issues(ids=list(issue_ids), state=None, limit=None, **caller.reading)
    owners = store.issue_dags((issue.id for issue in known), conn_id=caller.conn_id)
    if caller.editable is None:
        return set(owners)
    return {number for number, dags in owners.items() if dags and caller.editable.issuperset(dags)}


def issue(caller: Caller, issue_id: int, offset: int) -> dict[str, Any]:
    found = store.get_issue(issue_id, **caller.reading)
    seen = store.issue_occurrences(issue_id, limit=OCCURRENCES_PER_PAGE, offset=offset, **caller.reading)
    return {
        "issue": found,
        "covers": store.waiver_terms([issue_id], as_of=found.report_id, **caller.reading)[issue_id],
        "proposals": proposals_for(caller, [found]),
        "occurrences": seen.items,
        "total": seen.total,
        "events": store.issue_events(issue_id, **caller.reading),
        "may_edit": caller.may_edit_issue(issue_id),
    }
