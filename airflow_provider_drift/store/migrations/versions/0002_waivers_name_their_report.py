"""A waiver names the report that the person saw and its DAGs, in place of fingerprints of faults."""

from __future__ import annotations

from typing import Any

import sqlalchemy as sa
from alembic import op

from airflow_provider_drift.store.columns import Id, Instant, Json, Name

revision = "0002"
down_revision = "0001"

_waivers = sa.table(
    "drift_waiver",
    *map(sa.column, ("id", "issue_id", "report_id")),
    sa.column("granted_at", Instant),
    sa.column("faults", Json),
    sa.column("dag_ids", Json),
)
_occurrences = sa.table(
    "drift_occurrence", *map(sa.column, ("issue_id", "report_id")), sa.column("faults", Json)
)
_reports = sa.table(
    "drift_report", sa.column("id"), sa.column("dag_id", Name), sa.column("recorded_at", Instant)
)


def upgrade() -> None:
    # MySQL commits each ALTER by itself, so any of them may have been done by a process that was killed.
    connection = op.get_bind()

    def has(table: sa.TableClause, name: str) -> bool:
        return any(column["name"] == name for column in sa.inspect(connection).get_columns(table.name))

    columns: list[sa.Column[Any]] = [sa.Column("report_id", Id), sa.Column("dag_ids", Json)]
    for column in columns:
        if not has(_waivers, column.name):
            op.add_column(_waivers.name, column)
    if has(_waivers, "faults"):
        for waiver in connection.execute(sa.select(_waivers)).all():
            _convert(connection, waiver)
    for table in (_waivers, _occurrences):
        if has(table, "faults"):
            with op.batch_alter_table(table.name, table_kwargs={"sqlite_autoincrement": True}) as batch:
                batch.drop_column("faults")


def _convert(connection: sa.Connection, waiver: Any) -> None:
    query = sa.select(_reports, _occurrences.c.faults).order_by(_reports.c.id)
    query = query.where(_occurrences.c.report_id == _reports.c.id, _occurrences.c.issue_id == waiver.issue_id)
    found = connection.execute(query).all()
    before = [row for row in found if row.recorded_at <= waiver.granted_at]
    # Where that report has been pruned, the first later one with the same faults stands in for it.
    seen = next((row for row in (*before[::-1], *found) if row.faults == waiver.faults), None)
    own = _waivers.c.id == waiver.id
    if seen is None:
        connection.execute(_waivers.delete().where(own))
        return
    dag_ids = sorted({row.dag_id for row in (*before, seen)})
    connection.execute(_waivers.update().where(own).values(report_id=seen.id, dag_ids=dag_ids))
