"""Keep the tables that hold a contract's rows, as runs saw them."""

from __future__ import annotations

import sqlalchemy as sa
from alembic import op

from airflow_provider_drift.store.columns import Fingerprint, Instant, Json, Prose

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    # MySQL commits it by itself, so a process that was killed may have made it.
    if not sa.inspect(op.get_bind()).has_table("drift_contract_table"):
        op.create_table(
            "drift_contract_table",
            sa.Column("contract", Fingerprint, sa.ForeignKey("drift_contract.digest"), primary_key=True),
            sa.Column("digest", Fingerprint, primary_key=True),
            sa.Column("conn_id", Prose, nullable=False),
            sa.Column("name", Prose, nullable=False),
            sa.Column("seen", Json, nullable=False),
            sa.Column("seen_at", Instant, nullable=False),
            sa.Column("confirmations", Json, nullable=False),
            sa.Column("fitted", Fingerprint),
            mysql_engine="InnoDB",
        )
