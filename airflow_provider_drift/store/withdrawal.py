"""Withdrawing the proposals of drift that has been mended. In doubt a proposal stays."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from airflow_provider_drift.model.checks import SchemaDrift
from airflow_provider_drift.model.issue import DRIFT_KINDS, Issue
from airflow_provider_drift.model.report import Report
from airflow_provider_drift.store import documents
from airflow_provider_drift.store.contracts import ContractRows
from airflow_provider_drift.store.database import rows_among
from airflow_provider_drift.store.identity import location_of
from airflow_provider_drift.store.resolution import Proof
from airflow_provider_drift.store.tables import issues, occurrences, reports
from airflow_provider_drift.store.values import Status, StoredIssue


def withdraw_mended(
    connection: sa.Connection,
    report: Report,
    hidden: Sequence[Issue],
    resolved: Sequence[StoredIssue],
    now: datetime,
) -> None:
    """Another day's clean batch is not enough: the batch that drifted may still wait for a decision."""
    fitting = {source for check, source in Proof(report, hidden).checks if check == SchemaDrift.kind}
    fitting -= {issue.source for issue in (*report.issues, *hidden) if issue.kind in DRIFT_KINDS}
    mended = [issue for issue in resolved if issue.kind in DRIFT_KINDS and issue.source in fitting]
    if not mended:
        return
    rows = ContractRows(connection)
    # A contract in a file is known as path#object.
    names = {row.digest: row.name.rpartition("#")[2] if row.file else row.name for row in rows.contracts()}
    for proposal in rows.proposals(states=["pending"], origin="drift"):
        own = [i.id for i in mended if (i.source, i.contract) == (proposal.source, names[proposal.contract])]
        # A proposal belongs to the contract, so every source of this name may be waiting for it.
        alike = sa.select(issues.c.id).where(
            issues.c.source == proposal.source,
            issues.c.contract == names[proposal.contract],
            issues.c.kind.in_([kind.value for kind in DRIFT_KINDS]),
            issues.c.closed_at.is_(None),
        )
        if own and not _drifts_elsewhere(connection, proposal, [*own, *connection.scalars(alike)], report):
            note = "The source has been mended."
            rows.update_proposals([proposal.id], state="superseded", decided_at=now, note=note)


def _drifts_elsewhere(connection: sa.Connection, proposal: Any, issue_ids: list[int], report: Report) -> bool:
    standing = (occurrences.c.status == Status.STANDING.value) & (
        reports.c.recorded_at >= proposal.first_seen
    )
    query = sa.select(reports.c.outline).join(occurrences).where(standing)
    outlines = {row.outline for row in rows_among(connection, query, occurrences.c.issue_id, issue_ids)}
    here = location_of(report.manifest[proposal.source])
    pins = (documents.load(connection, outline)["manifest"].get(proposal.source) for outline in outlines)
    return any(pinned is None or location_of(pinned) != here for pinned in pins)
