"""Changes an issue's state, and adds the change to its history."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from airflow_provider_drift.store.database import change_among, insert_all
from airflow_provider_drift.store.tables import events, issues
from airflow_provider_drift.store.values import UNRESOLVED, State


@dataclass(frozen=True)
class Act:
    """Who does something, and when. A run also gives its DAG and its report."""

    by: str
    at: datetime
    dag_id: str | None = None
    report_id: int | None = None


def move(
    connection: sa.Connection,
    issue_ids: Collection[int],
    state: State,
    act: Act,
    *,
    note: str | None = None,
    until: datetime | None = None,
) -> None:
    change = issues.update().values(
        state=state.value, waived_until=until, closed_at=None if state in UNRESOLVED else act.at
    )
    change_among(connection, change, issues.c.id, issue_ids)
    log(
        connection, issue_ids, "reopened" if state is State.OPEN else state.value, act, note=note, until=until
    )


def log(
    connection: sa.Connection,
    issue_ids: Collection[int],
    action: str,
    act: Act,
    *,
    note: str | None = None,
    until: datetime | None = None,
) -> None:
    event: dict[str, Any] = {
        "action": action,
        "actor": act.by,
        "happened_at": act.at,
        "note": note,
        "waived_until": until,
        "dag_id": act.dag_id,
        "report_id": act.report_id,
    }
    insert_all(connection, events, (event | {"issue_id": issue_id} for issue_id in issue_ids))
