"""Deleting old history. Nothing else in the store deletes a report or an issue."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.store import clock, tables
from airflow_provider_drift.store.columns import NAME_LENGTH
from airflow_provider_drift.store.database import reading, writing
from airflow_provider_drift.store.tables import attachments, issues, occurrences, reports, sightings, waivers

# Gates wait for the write lock, so it is given up after this many rows.
_STEP = 500


def prune(
    older_than: datetime | timedelta, *, conn_id: str | None = None, dry_run: bool = False
) -> dict[str, int]:
    """Delete issues closed and reports recorded before then, and count the ``issues`` and ``reports``.

    Issues on the open list or under a waiver stay, however old, and so does the last report in which each
    DAG found an issue that stays, and the report that a waiver was granted on.
    """
    now, cutoff = clock.now(), clock.ago(older_than)
    if cutoff > clock.now():
        raise ConfigError(f"Only the past can be pruned, and {cutoff:%Y-%m-%d %H:%M} UTC is in the future.")
    waived = sa.exists().where(waivers.c.issue_id == issues.c.id, waivers.c.expires_at > now)
    spent = sa.and_(issues.c.closed_at.is_not(None), issues.c.closed_at < cutoff, ~waived)
    needed: sa.ColumnElement[bool] = sa.exists().where(
        sightings.c.report_id == reports.c.id, sightings.c.issue_id == issues.c.id, ~spent
    )
    needed |= sa.exists().where(waivers.c.report_id == reports.c.id, waivers.c.expires_at > now)
    old_issues = sa.select(issues.c.id).where(spent)
    old_reports = sa.select(reports.c.id).where(reports.c.recorded_at < cutoff, ~needed)
    if dry_run:
        with reading(conn_id) as connection:
            return {"issues": _count(connection, old_issues), "reports": _count(connection, old_reports)}
    deleted = {
        "issues": _in_steps(conn_id, old_issues, issues.c.id, _delete_issues),
        "reports": _in_steps(conn_id, old_reports, reports.c.id, _delete_reports),
    }
    with writing(conn_id) as connection:
        _delete_unused(connection)
    return deleted


def _count(connection: sa.Connection, query: Any) -> int:
    return connection.scalar(sa.select(sa.func.count()).select_from(query.subquery())) or 0


def _in_steps(
    conn_id: str | None, query: Any, key: sa.Column[int], delete: Callable[[sa.Connection, list[int]], None]
) -> int:
    deleted = last = 0
    while True:
        with writing(conn_id) as connection:
            ids = list(connection.scalars(query.where(key > last).order_by(key).limit(_STEP)))
            if not ids:
                return deleted
            delete(connection, ids)
        deleted, last = deleted + len(ids), ids[-1]


def _delete_issues(connection: sa.Connection, ids: list[int]) -> None:
    connection.execute(occurrences.update().where(occurrences.c.issue_id.in_(ids)).values(issue_id=None))
    for table in (sightings, tables.events, waivers):
        connection.execute(table.delete().where(table.c.issue_id.in_(ids)))
    connection.execute(issues.delete().where(issues.c.id.in_(ids)))


def _delete_reports(connection: sa.Connection, ids: list[int]) -> None:
    for table in (occurrences, tables.verdicts, attachments):
        connection.execute(table.delete().where(table.c.report_id.in_(ids)))
    connection.execute(reports.delete().where(reports.c.id.in_(ids)))


def _delete_unused(connection: sa.Connection) -> None:
    for column, user in (
        (tables.documents.c.digest, attachments.c.digest),
        (tables.batches.c.scope, issues.c.scope),
    ):
        connection.execute(column.table.delete().where(~sa.exists().where(user == column)))
    named = [issues.c[name] for name in ("source", "check_name", "contract", "field", "record_id")]
    unused = (
        tables.long_names.c.abridged.not_in(
            sa.select(column).where(sa.func.char_length(column) == NAME_LENGTH)
        )
        for column in (*named, tables.verdicts.c.source, sightings.c.dag_id)
    )
    connection.execute(tables.long_names.delete().where(*unused))
