"""Know a source by more than its name, and order its batches by logical date.

Only a DAG knows a source's unrendered location, so old rows get their key from its next run.
"""

from __future__ import annotations

import re
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

from airflow_provider_drift.store.columns import Fingerprint, Instant, Json, Prose

revision = "0004"
down_revision = "0003"

_reports = sa.table(
    "drift_report", sa.column("id"), sa.column("run", Json), sa.column("logical_date", Instant)
)
_verdicts = sa.table("drift_verdict", sa.column("report_id"), sa.column("logical_date", Instant))
_DATED_RUN = re.compile(r"(?:scheduled|backfill)__(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?\+00:00)")


def upgrade() -> None:
    # MySQL commits each ALTER by itself, so any of them may have been done by a process that was killed.
    connection = op.get_bind()
    added: list[tuple[str, sa.Column[Any]]] = [
        ("drift_report", sa.Column("logical_date", Instant)),
        ("drift_issue", sa.Column("source_key", Fingerprint, nullable=False, server_default="")),
        ("drift_verdict", sa.Column("source_key", Fingerprint, nullable=False, server_default="")),
        ("drift_verdict", sa.Column("logical_date", Instant)),
        ("drift_verdict", sa.Column("gate", Fingerprint)),
        ("drift_verdict", sa.Column("place", Prose)),
    ]
    for table, column in added:
        if all(column.name != known["name"] for known in sa.inspect(connection).get_columns(table)):
            op.add_column(table, column)
    for table in ("drift_issue", "drift_verdict"):
        name = f"ix_{table}_source_key"
        if all(name != known["name"] for known in sa.inspect(connection).get_indexes(table)):
            op.create_index(name, table, ["source_key"])

    # The id of a scheduled run is all that the store has of its date. Other runs stay undated.
    dates = [
        {"report": row.id, "date": datetime.fromisoformat(found[1])}
        for row in connection.execute(sa.select(_reports.c.id, _reports.c.run)).all()
        if row.run and (found := _DATED_RUN.fullmatch(row.run["run_id"]))
    ]
    for dated, key in ((_reports, _reports.c.id), (_verdicts, _verdicts.c.report_id)) if dates else ():
        change = dated.update().where(key == sa.bindparam("report"))
        connection.execute(change.values(logical_date=sa.bindparam("date", type_=Instant)), dates)
