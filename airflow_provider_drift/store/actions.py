"""What people do to issues.

``by`` names the person. ``dag_ids`` are the DAGs that they may edit: an action changes what every DAG
that shares the issue does, so it needs them all.
"""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime, timedelta

import sqlalchemy as sa

from airflow_provider_drift.model.declaration import listed
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.run import require_person
from airflow_provider_drift.store import clock
from airflow_provider_drift.store.database import change_among, rows_among, writing
from airflow_provider_drift.store.events import Act, move
from airflow_provider_drift.store.filters import DagIds, IssueFilter, is_id
from airflow_provider_drift.store.queries import require_issue
from airflow_provider_drift.store.tables import NO_DAG, issues, occurrences, sightings, waivers
from airflow_provider_drift.store.values import UNRESOLVED, RefusedError, State, StoredIssue


def acknowledge(
    issue_id: int, *, by: str, note: str | None = None, conn_id: str | None = None, dag_ids: DagIds = None
) -> StoredIssue:
    """Say that someone is on it. The issue goes on blocking."""
    with writing(conn_id) as connection:
        act = _act(by)
        _require_state(_editable(connection, issue_id, dag_ids, act), (State.OPEN, State.ACKNOWLEDGED))
        move(connection, [issue_id], State.ACKNOWLEDGED, act, note=note)
        return require_issue(connection, issue_id, dag_ids, act.at)


def waive(
    issue_id: int,
    *,
    by: str,
    reason: str,
    until: datetime | timedelta,
    as_of: int | None = None,
    conn_id: str | None = None,
    dag_ids: DagIds = None,
) -> StoredIssue:
    """Let the fault that the issue now shows pass, until a time or for a while.

    :param as_of: the issue's ``report_id`` when the person looked. If it has since shown another fault,
        the waiver is refused.
    """
    if not reason or not reason.strip():
        raise ConfigError("A waiver needs a reason.")
    if not isinstance(until, datetime | timedelta):
        raise ConfigError(f"A waiver ends at a datetime or after a timedelta, not {until!r}.")
    with writing(conn_id) as connection:
        act = _act(by)
        end = act.at + until if isinstance(until, timedelta) else clock.in_utc(until)
        if end <= act.at:
            raise ConfigError(f"A waiver must end in the future, not at {end:%Y-%m-%d %H:%M} UTC.")
        issue = _editable(connection, issue_id, dag_ids, act)
        _require_state(issue, UNRESOLVED)
        if issue.kind is IssueKind.CONNECTION:
            raise RefusedError(f"Issue {issue_id} is an outage and cannot be waived: nothing was checked.")
        faults = _faults(connection, issue_id, issue.report_id)
        if as_of is not None and not (is_id(as_of) and faults <= _faults(connection, issue_id, as_of)):
            raise RefusedError(f"Issue {issue_id} has changed since you saw it. Look at it again.")
        # Waiving a fault anew sets its end, also to an earlier one.
        earlier = connection.execute(sa.select(waivers).where(waivers.c.issue_id == issue_id))
        replaced = [row.id for row in earlier if set(row.faults) & faults]
        change_among(connection, waivers.delete(), waivers.c.id, replaced)
        granted = {"issue_id": issue_id, "actor": by, "reason": reason, "faults": sorted(faults)}
        connection.execute(waivers.insert(), granted | {"granted_at": act.at, "expires_at": end})
        move(connection, [issue_id], State.WAIVED, act, note=reason, until=end)
        return require_issue(connection, issue_id, dag_ids, act.at)


def reopen(
    issue_id: int, *, by: str, note: str | None = None, conn_id: str | None = None, dag_ids: DagIds = None
) -> StoredIssue:
    """Undo whatever was done to an issue: it is open, and its waivers end."""
    with writing(conn_id) as connection:
        act = _act(by)
        _editable(connection, issue_id, dag_ids, act)
        _end_waivers(connection, [issue_id])
        move(connection, [issue_id], State.OPEN, act, note=note)
        return require_issue(connection, issue_id, dag_ids, act.at)


def clear(
    contract: str | None = None,
    *,
    by: str,
    record_id: str | None = None,
    field: str | None = None,
    source: str | None = None,
    issue_id: int | None = None,
    note: str | None = None,
    conn_id: str | None = None,
    dag_ids: DagIds = None,
) -> list[int]:
    """Take a contract's issues off the open list, and return their ids. Their waivers end.

    This lets nothing through: the next run that finds the fault blocks, and reopens the issue.

    :param source: narrows like ``record_id`` and ``field``, or stands in for the contract of a source
        that has none. So does ``issue_id``.
    """
    if not contract and not source and issue_id is None:
        raise ConfigError("Name the contract whose issues are to be cleared.")
    ids = None if issue_id is None else [issue_id]
    where = IssueFilter(
        contract=contract, record_id=record_id, field=field, source=source, ids=ids, dag_ids=dag_ids
    )
    with writing(conn_id) as connection:
        act = _act(by)
        if issue_id is not None:
            _editable(connection, issue_id, dag_ids, act)
        matching = set(connection.scalars(sa.select(issues.c.id).where(*where.conditions(act.at))))
        cleared = sorted(matching - _shared_beyond(connection, matching, dag_ids))
        _end_waivers(connection, cleared)
        move(connection, cleared, State.CLEARED, act, note=note)
        return cleared


def _act(by: str) -> Act:
    require_person(by)
    return Act(by, clock.now())


def _editable(connection: sa.Connection, issue_id: int, dag_ids: DagIds, act: Act) -> StoredIssue:
    issue = require_issue(connection, issue_id, dag_ids, act.at)
    if _shared_beyond(connection, [issue_id], dag_ids):
        raise RefusedError(f"Issue {issue_id} also belongs to a DAG that you may not edit.")
    return issue


def _shared_beyond(connection: sa.Connection, issue_ids: Iterable[int], dag_ids: DagIds) -> set[int]:
    if dag_ids is None:
        return set()
    others = sa.select(sightings.c.issue_id).where(sightings.c.dag_id.not_in([NO_DAG, *listed(dag_ids)]))
    return {row.issue_id for row in rows_among(connection, others, sightings.c.issue_id, issue_ids)}


def _require_state(issue: StoredIssue, states: Iterable[State]) -> None:
    if issue.state not in states:
        raise RefusedError(f"Issue {issue.id} is {issue.state}. Reopen it first.")


def _faults(connection: sa.Connection, issue_id: int, report_id: int) -> set[str]:
    query = sa.select(occurrences.c.faults).where(occurrences.c.issue_id == issue_id)
    return set(connection.scalar(query.where(occurrences.c.report_id == report_id)) or ())


def _end_waivers(connection: sa.Connection, issue_ids: Iterable[int]) -> None:
    # The history keeps who granted them, and why.
    change_among(connection, waivers.delete(), waivers.c.issue_id, issue_ids)
