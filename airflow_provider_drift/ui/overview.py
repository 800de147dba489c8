"""Every source with its latest verdict, and batches by day."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any

from airflow_provider_drift import registry, store
from airflow_provider_drift.model.issue import Severity
from airflow_provider_drift.store import clock
from airflow_provider_drift.ui.access import Caller
from airflow_provider_drift.ui.inputs import PAGE_SIZE


@dataclass
class Day:
    day: date
    passed: int = 0
    blocked: int = 0


@dataclass
class SourceRow:
    name: str
    latest: store.SourceState
    # Issues on the open list, by severity.
    issues: dict[str, int] = field(default_factory=lambda: dict.fromkeys(Severity, 0))
    # How many of those are waived.
    waived: dict[str, int] = field(default_factory=lambda: dict.fromkeys(Severity, 0))
    has_namesake: bool = False
    history: list[Day] = field(default_factory=list)


def overview(caller: Caller, days: int, offset: int) -> dict[str, Any]:
    states = store.source_states(**caller.reading)
    names = Counter(state.source for state in states)
    sources = {
        (state.source, state.key): SourceRow(state.source, state, has_namesake=names[state.source] > 1)
        for state in states
    }
    # Rows from 0.1.0 that no run has claimed go by their name.
    sources_of = {(name, ""): source for (name, _), source in sources.items()} | sources
    issues = dict.fromkeys(Severity, 0)
    for group in store.summary("source, source_key, severity, state", **caller.reading):
        issues[group["severity"]] += group["count"]
        if source := sources_of.get((group["source"], group["source_key"])):
            source.issues[group["severity"]] += group["count"]
            source.waived[group["severity"]] += group["count"] if group["state"] == "waived" else 0
    period, now = timedelta(days=days - 1), clock.now()
    history = {day: Day(day) for day in ((now - period).date() + timedelta(days=n) for n in range(days))}
    for row in store.source_history(since=now - period, **caller.reading):
        # A worker's clock may be a day ahead, and a source may have come since the first query.
        if row.day in history and (source := sources.get((row.source, row.key))):
            history[row.day].passed += row.passed
            history[row.day].blocked += row.blocked
            source.history.append(Day(row.day, row.passed, row.blocked))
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
