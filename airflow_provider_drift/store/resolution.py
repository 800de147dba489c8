"""Decides which issues and proposals a report proves fixed. In doubt they stay open."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from airflow_provider_drift.model.checks import SchemaDrift
from airflow_provider_drift.model.issue import DRIFT_KINDS, UNREAD_KINDS, Issue, IssueKind, comes_from_writing
from airflow_provider_drift.model.report import Report
from airflow_provider_drift.store import documents
from airflow_provider_drift.store.contracts import ContractRows
from airflow_provider_drift.store.database import rows_among
from airflow_provider_drift.store.identity import location_of
from airflow_provider_drift.store.tables import issues, occurrences, reports
from airflow_provider_drift.store.values import OccurrenceStatus, StoredIssue


def ran_to_end(entry: Mapping[str, Any]) -> bool:
    return bool(entry["status"] == "complete" or entry.get("unjudged"))


class Proof:
    """What a report looked at and did not find.

    :param hidden: the issues that a severity filter took out of the report, as far as they are known.
    """

    def __init__(self, report: Report, hidden: Sequence[Issue]) -> None:
        found = [*report.issues, *hidden]
        self._hides_more = report.filtered > len(hidden)
        self._is_load = report.load is not None
        self._found = {(issue.check, issue.source, issue.kind, issue.field) for issue in found}
        self._unread = {(issue.check, issue.source) for issue in found if issue.kind in UNREAD_KINDS}
        self._absent = {
            (issue.source, issue.field) for issue in found if issue.kind is IssueKind.MISSING_FIELD
        }
        self._coverage: dict[tuple[str, str], list[Mapping[str, Any]]] = defaultdict(list)
        self._fields: dict[tuple[str, str], set[str]] = defaultdict(set)
        for entry in report.coverage:
            self._coverage[entry["check"], entry["source"]].append(entry)
            self._fields[entry["check"], entry["source"]].update(entry["fields"])

    @property
    def checks(self) -> list[tuple[str, str]]:
        """The pairs of check and source that ran to their end."""
        return [
            pair
            for pair, entries in self._coverage.items()
            if pair not in self._unread and all(map(ran_to_end, entries))
        ]

    def is_gone(
        self, check: str, source: str, kind: IssueKind, field: str | None, contract: str | None
    ) -> bool:
        """Judge an issue of one of ``checks``."""
        if (check, source, kind, field) in self._found:
            return False
        if comes_from_writing(check, kind) and not self._is_load:
            return False
        # Neither a filter nor a sample can hide an outage.
        if kind is IssueKind.CONNECTION:
            return True
        entries = self._coverage[check, source]
        if self._hides_more or any(entry["files_checked"] < entry["files"] for entry in entries):
            return False
        if kind.is_about_rows and any(entry["rows"] is None for entry in entries):
            return False
        if kind is IssueKind.INVALID_VALUE and any(field in entry.get("unjudged", ()) for entry in entries):
            return False
        if kind is IssueKind.RULE_FAILED:
            # A rule that a person has taken out of the contract no longer fails.
            return all(
                field in entry.get("rules", ())
                or (entry.get("contract") == contract and field not in entry.get("unchecked_rules", ()))
                for entry in entries
            )
        # No contract lists an extra field, and one that has gone is in no file either.
        if field is None or kind is IssueKind.EXTRA_FIELD:
            return True
        # A field that a person has taken out of the contract no longer drifts from it.
        if check == SchemaDrift.kind and any(entry.get("contract", "") == contract for entry in entries):
            return True
        # Nor do the row checks miss it. The drift check covers every field that the contract has.
        drift = (SchemaDrift.kind, source)
        if kind is IssueKind.MISSING_FIELD and drift in self.checks and (source, field) not in self._absent:
            same = [entry for entry in self._coverage[drift] if entry.get("contract", "") == contract]
            if same and field not in self._fields[drift]:
                return True
        covered = self._fields[check, source]
        parts = [field] if field in covered else field.split(",")
        if kind.is_about_rows and any((source, part) in self._absent for part in parts):
            return False
        return covered.issuperset(parts)


def withdraw_mended(
    connection: sa.Connection,
    report: Report,
    hidden: Sequence[Issue],
    resolved: Sequence[StoredIssue],
    now: datetime,
) -> None:
    """Withdraw the proposals whose drift this report proves fixed.

    A clean run on another batch is not enough: the batch that drifted may still wait for a decision.
    """
    kinds = (*DRIFT_KINDS, IssueKind.INVALID_VALUE)
    if not any(issue.kind in kinds for issue in resolved):
        return
    compared = {source for check, source in Proof(report, hidden).checks if check == SchemaDrift.kind}
    rows = ContractRows(connection)
    # A contract in a file is known as path#object.
    names = {row.digest: row.name.rpartition("#")[2] if row.file else row.name for row in rows.contracts()}
    for proposal in rows.proposals(states=["pending"], origin="drift"):
        # Invalid values may have asked for a wider type, and that takes no drift check.
        retyped = [change["path"] for change in proposal.changes if change["action"] == "retype"]
        if proposal.source not in compared and len(retyped) < len(proposal.changes):
            continue
        if any(_asks_for(issue, proposal.source, retyped) for issue in (*report.issues, *hidden)):
            continue
        name = names[proposal.contract]
        own = [i.id for i in resolved if i.contract == name and _asks_for(i, proposal.source, retyped)]
        # A proposal belongs to the contract, so every source of this name may be waiting for it.
        # Closed issues count too: a later batch resolves them while the run that drifted is still blocked.
        alike = sa.select(issues.c.id).where(
            issues.c.source == proposal.source,
            issues.c.contract == name,
            issues.c.kind.in_([kind.value for kind in DRIFT_KINDS])
            | ((issues.c.kind == IssueKind.INVALID_VALUE.value) & issues.c.field.in_(retyped)),
        )
        if own and not _drifts_elsewhere(connection, proposal, [*own, *connection.scalars(alike)], report):
            note = "The source has been mended."
            rows.update_proposals([proposal.id], state="superseded", decided_at=now, note=note)


def _asks_for(issue: Issue | StoredIssue, source: str, retyped: Sequence[str]) -> bool:
    is_overflow = issue.kind is IssueKind.INVALID_VALUE and issue.field in retyped
    return issue.source == source and (issue.kind in DRIFT_KINDS or is_overflow)


def _drifts_elsewhere(connection: sa.Connection, proposal: Any, issue_ids: list[int], report: Report) -> bool:
    standing = (occurrences.c.status == OccurrenceStatus.STANDING.value) & (
        reports.c.recorded_at >= proposal.first_seen
    )
    query = sa.select(reports.c.outline).join(occurrences).where(standing)
    outlines = {row.outline for row in rows_among(connection, query, occurrences.c.issue_id, issue_ids)}
    here = location_of(report.manifest[proposal.source])
    pins = (documents.load(connection, outline)["manifest"].get(proposal.source) for outline in outlines)
    return any(pinned is None or location_of(pinned) != here for pinned in pins)
