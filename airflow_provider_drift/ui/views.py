"""What a page and its JSON twin show."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any

from airflow_provider_drift import registry, store
from airflow_provider_drift.checks.changes import diff_contracts
from airflow_provider_drift.model.issue import Severity
from airflow_provider_drift.store import clock
from airflow_provider_drift.ui.access import Caller
from airflow_provider_drift.ui.inputs import PAGE_SIZE, IssueQuery
from airflow_provider_drift.ui.remedies import proposals_for

MAX_GROUPS = 50
OCCURRENCES_PER_PAGE = 20


@dataclass
class Day:
    day: date
    passed: int = 0
    blocked: int = 0


@dataclass
class Source:
    name: str
    latest: store.SourceState
    # Issues on the open list, by severity.
    issues: dict[str, int] = field(default_factory=lambda: dict.fromkeys(Severity, 0))
    history: list[Day] = field(default_factory=list)


def overview(caller: Caller, days: int, offset: int) -> dict[str, Any]:
    sources = {state.source: Source(state.source, state) for state in store.source_states(**caller.reading)}
    issues = dict.fromkeys(Severity, 0)
    for group in store.summary("source, severity", **caller.reading):
        issues[group["severity"]] += group["count"]
        if source := sources.get(group["source"]):
            source.issues[group["severity"]] = group["count"]
    period, now = timedelta(days=days - 1), clock.now()
    history = {day: Day(day) for day in ((now - period).date() + timedelta(days=n) for n in range(days))}
    for row in store.source_history(since=now - period, **caller.reading):
        # A worker's clock may be a day ahead, and a source may have come since the first query.
        if row.day in history and row.source in sources:
            history[row.day].passed += row.passed
            history[row.day].blocked += row.blocked
            sources[row.source].history.append(Day(row.day, row.passed, row.blocked))
    worst_first = sorted(
        sources.values(), key=lambda one: (not one.latest.blocked, -one.issues["critical"], one.name)
    )
    return {
        "sources": worst_first[offset : offset + PAGE_SIZE],
        "total": len(sources),
        "blocked": sum(one.latest.blocked for one in worst_first),
        "issues": issues,
        "proposals": sum(entry.pending for entry in registry.list_contracts(**caller.reading)),
        "history": list(history.values()),
    }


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


def contracts(caller: Caller, offset: int) -> dict[str, Any]:
    entries = sorted(registry.list_contracts(**caller.reading), key=lambda entry: not entry.pending)
    shown, waiting = entries[offset : offset + PAGE_SIZE], defaultdict(list)
    for one in registry.proposals(**caller.reading):
        waiting[one.name].append(one)
    proposals = [one for entry in shown for one in waiting[entry.name]]
    return {"contracts": shown, "total": len(entries), "proposals": proposals}


def contract(caller: Caller, name: str, old: int | None, new: int | None) -> dict[str, Any]:
    after = registry.show(name, version=new, **caller.reading)
    before = registry.show(name, version=max(after.version - 1, 1) if old is None else old, **caller.reading)
    entry = registry.get_contract(name, **caller.reading)
    return {
        "contract": entry,
        "versions": registry.versions(name, **caller.reading),
        "old": before,
        "new": after,
        "changes": diff_contracts(before.contract, after.contract),
        "proposals": registry.proposals(name, state=None, **caller.reading),
        "impact": registry.impact(name, **caller.reading),
        "may_propagate": caller.may_propagate(entry),
    }


def proposal(caller: Caller, proposal_id: int) -> dict[str, Any]:
    found = registry.get_proposal(proposal_id, **caller.reading)
    entry = registry.get_contract(found.name, **caller.reading)
    is_open = found.state in ("pending", "ignored") and found.base_version == entry.version
    return {
        "proposal": found,
        "contract": entry,
        "base": registry.show(found.name, version=found.base_version, **caller.reading),
        "is_open": is_open,
        "impact": registry.impact(found.name, proposal_id=proposal_id if is_open else None, **caller.reading),
        "may_edit": caller.may_edit_contract(found.name),
        "may_propagate": caller.may_propagate(entry),
    }
