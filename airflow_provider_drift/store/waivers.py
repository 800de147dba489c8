"""Finding the waiver of a finding, or the reason why a waiver is not for it.

A waiver names the report in which the person saw the fault, and the DAGs that had reported it by then.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from airflow_provider_drift.model.issue import Issue
from airflow_provider_drift.model.report import Pinned
from airflow_provider_drift.model.run import RunRef
from airflow_provider_drift.store import clock, documents
from airflow_provider_drift.store.cover import Fault
from airflow_provider_drift.store.database import reading, rows_among
from airflow_provider_drift.store.filters import DagIds, of_dags
from airflow_provider_drift.store.identity import Origin, Scopes, find_origin
from airflow_provider_drift.store.tables import issues as issues_table
from airflow_provider_drift.store.tables import occurrences, reports, waivers
from airflow_provider_drift.store.values import Waiver


def find_waivers(
    issues: Sequence[Issue], manifest: Mapping[str, Pinned], **options: Any
) -> list[Waiver | None]:
    """Return, for each of a gate's issues, the waiver that covers it or None. See ``weigh_waivers``."""
    return [one if isinstance(one, Waiver) else None for one in weigh_waivers(issues, manifest, **options)]


def weigh_waivers(
    issues: Sequence[Issue],
    manifest: Mapping[str, Pinned],
    *,
    conn_id: str | None = None,
    run: RunRef | None = None,
    recheck_of: int | None = None,
    logical_date: datetime | None = None,
) -> list[Waiver | str | None]:
    """Return, for each of a gate's issues, its waiver, or why one of such a fault does not apply, or None.

    ``manifest``, ``run`` and ``recheck_of`` are those that ``record_report`` will get.
    """
    if not issues:
        return []
    with reading(conn_id) as connection:
        now = clock.now()
        origin = find_origin(connection, run, recheck_of, logical_date, now)
        scopes = Scopes(connection, origin, manifest, issues)
        live = LiveWaivers(connection, origin, manifest, issues, now)
        return [live.weigh(scopes.identity(issue), issue) for issue in issues]


class StoredFaults:
    """The faults that reports showed. Each report's manifest is loaded once."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self._manifests: dict[str, Any] = {}

    def as_of(self, issue_id: int, report_id: int, dag_ids: DagIds = None) -> tuple[int, list[Fault]]:
        """The last report up to this one that found the issue, or 0, and what it found."""
        columns = (occurrences.c.report_id, occurrences.c.findings, reports.c.outline, reports.c.slot)
        query = sa.select(*columns).join(reports).order_by(reports.c.id.desc()).limit(1)
        query = query.where(occurrences.c.issue_id == issue_id, occurrences.c.report_id <= report_id)
        query = query.where(*of_dags(reports.c.dag_id, dag_ids))
        if (row := self._connection.execute(query).first()) is None:
            return 0, []
        if row.outline not in self._manifests:
            self._manifests[row.outline] = documents.load(self._connection, row.outline)["manifest"]
        manifest = self._manifests[row.outline]
        return row.report_id, [
            Fault(Issue.from_dict(one), manifest, row.slot) for one in row.findings.values()
        ]


def is_within(faults: Sequence[Fault], seen: Sequence[Fault]) -> bool:
    return all(any(known.objection(fault) is None for known in seen) for fault in faults)


class LiveWaivers:
    """Those that may bear on the findings of one report."""

    def __init__(
        self,
        connection: sa.Connection,
        origin: Origin,
        manifest: Mapping[str, Pinned],
        findings: Sequence[Issue],
        now: datetime,
    ) -> None:
        self._origin, self._manifest = origin, manifest
        self._by_topic: dict[Any, list[tuple[Any, Fault]]] = defaultdict(list)
        query = sa.select(issues_table.c.identity, waivers).join(waivers).where(waivers.c.expires_at > now)
        stored = StoredFaults(connection)
        for row in rows_among(connection, query, issues_table.c.source, {one.source for one in findings}):
            for fault in stored.as_of(row.issue_id, row.report_id)[1]:
                self._by_topic[_topic(fault.finding)].append((row, fault))

    def weigh(self, identity: str, finding: Issue) -> Waiver | str | None:
        """The waiver that covers it and ends last, or else why the nearest one does not."""
        found, objections = Fault(finding, self._manifest, self._origin.slot), []
        for row, seen in sorted(self._by_topic[_topic(finding)], key=lambda one: one[0].expires_at)[::-1]:
            objection = seen.objection(found)
            if self._origin.dag_id not in row.dag_ids:
                objection = "it is only for the DAGs that had reported the fault"
            elif held := finding.details.get("holds_back"):
                objection = f"this fault stands in the way of {held}, and a waiver never lifts another check"
            elif row.identity != identity and not objection:
                objection = (
                    f"it is for another {'batch' if finding.kind.is_about_rows else 'source of this name'}"
                )
            if objection is None:
                return Waiver(row.issue_id, row.actor, row.reason, row.granted_at, row.expires_at)
            distance = (self._origin.dag_id not in row.dag_ids, row.identity != identity)
            objections.append((distance, f"The waiver of issue {row.issue_id} does not apply: {objection}."))
        return min(objections, key=lambda one: one[0])[1] if objections else None


def _topic(finding: Issue) -> tuple[str, str, str, str | None]:
    return finding.check, finding.source, finding.kind, finding.field
