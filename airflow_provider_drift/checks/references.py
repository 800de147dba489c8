"""What ``ReferentialIntegrity`` means: the query for rows whose key the reference lacks."""

from __future__ import annotations

from sqlglot import exp

from airflow_provider_drift.checks.keys import Rows, has_partner
from airflow_provider_drift.dialects.base import Dialect


def without_partner(rows: Rows, reference: Rows, dialect: Dialect) -> exp.Select:
    """NOT EXISTS, since NOT IN finds nothing once the reference holds a null."""
    alone = exp.not_(has_partner(rows, reference, dialect))
    return exp.select(*rows.evidence("s", dialect)).from_(rows.named("s")).where(rows.has_key("s"), alone)
