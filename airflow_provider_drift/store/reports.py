"""Reading reports back: whole, as a history of verdicts, or to run their checks again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any

import sqlalchemy as sa

from airflow_provider_drift.model.issue import Issue, Severity
from airflow_provider_drift.model.report import Pinned, Report
from airflow_provider_drift.model.run import RunRef
from airflow_provider_drift.store import clock, documents
from airflow_provider_drift.store.database import reading, rows_among
from airflow_provider_drift.store.filters import DagIds, IssueFilter, is_id, of_dags
from airflow_provider_drift.store.identity import dag_run_key, task_instance_key
from airflow_provider_drift.store.queries import latest_occurrences
from airflow_provider_drift.store.tables import issues, occurrences, reports
from airflow_provider_drift.store.values import (
    NotFoundError,
    OccurrenceStatus,
    Recheck,
    StoredReport,
    run_of,
)


def outline(report: Report) -> dict[str, Any]:
    """A report without its issues and whole file lists, which are stored apart."""
    manifest = {
        name: {key: value for key, value in pinned.items() if key != "files" or pinned.get("truncated")}
        for name, pinned in report.manifest.items()
    }
    return asdict(replace(report, issues=[], manifest={})) | {"manifest": manifest}


def stored_findings(findings: Mapping[int, Issue]) -> dict[str, Any]:
    return {str(position): finding.to_dict() for position, finding in findings.items()}


def load_manifest(digest: str, *, conn_id: str | None = None) -> Pinned | None:
    """Return a source's pinned state with its whole file list, or None if no stored report has it."""
    with reading(conn_id) as connection:
        pinned: Pinned | None = documents.load(connection, documents.manifest_key(digest))
        return pinned


def load_report(report_id: int, *, conn_id: str | None = None, dag_ids: DagIds = None) -> StoredReport:
    query = sa.select(reports).where(reports.c.id == report_id, *of_dags(reports.c.dag_id, dag_ids))
    with reading(conn_id) as connection:
        if not is_id(report_id) or (row := connection.execute(query).first()) is None:
            raise NotFoundError(f"There is no report {report_id}.")
        return _assemble(connection, row)


def run_reports(
    dag_id: str,
    run_id: str,
    task_id: str | None = None,
    map_index: int | None = None,
    *,
    conn_id: str | None = None,
    every_try: bool = False,
) -> list[StoredReport]:
    """Return the reports of a DAG run, or of one of its tasks, in the order in which they were recorded.

    :param every_try: also return those of earlier tries, and rechecks.
    """
    query = sa.select(reports).where(reports.c.dag_run == dag_run_key(dag_id, run_id)).order_by(reports.c.id)
    with reading(conn_id) as connection:
        rows = [
            row
            for row in connection.execute(query)
            if task_id in (None, row.run["task_id"]) and map_index in (None, row.run["map_index"])
        ]
        if not every_try:
            latest = {row.task_instance: row.id for row in rows if not row.is_recheck}
            rows = [row for row in rows if latest.get(row.task_instance) == row.id]
        return [_assemble(connection, row) for row in rows]


def unrecorded(runs: Iterable[RunRef], *, conn_id: str | None = None) -> list[RunRef]:
    """Return those of these task instances of which the store has no report, from any try."""
    runs = list(runs)
    dag_runs = {dag_run_key(run.dag_id, run.run_id) for run in runs}
    with reading(conn_id) as connection:
        rows = rows_among(connection, sa.select(reports.c.task_instance), reports.c.dag_run, dag_runs)
    known = {row.task_instance for row in rows}
    return [run for run in runs if task_instance_key(run) not in known]


def _assemble(connection: sa.Connection, row: Any) -> StoredReport:
    stored = documents.load(connection, row.outline)
    for pinned in stored["manifest"].values():
        whole = documents.load(connection, documents.manifest_key(pinned["digest"])) or {}
        if "files" in whole and not pinned.get("truncated"):
            pinned["files"] = whole["files"]
    found = {
        int(position): (Issue.from_dict(finding), occurrence.issue_id)
        for occurrence in connection.execute(sa.select(occurrences).where(occurrences.c.report_id == row.id))
        for position, finding in occurrence.findings.items()
    }
    in_order = [found[position] for position in sorted(found)]
    report = Report(
        **stored | {"issues": [issue for issue, _ in in_order], "fail_on": Severity(stored["fail_on"])}
    )
    issue_ids = [issue_id for _, issue_id in in_order]
    return StoredReport(row.id, run_of(row.run), row.recorded_at, row.is_recheck, report, issue_ids)


def plan_rechecks(
    where: IssueFilter | None = None, *, conn_id: str | None = None, **conditions: Any
) -> list[Recheck]:
    """Return the runs of checks that must be repeated to learn if these issues are gone.

    For each issue, those are the tasks that found it in the last DAG run that did.
    """
    where = replace(where or IssueFilter(), **conditions)
    found = sa.select(occurrences.c.issue_id, occurrences.c.id, reports.c.dag_run, occurrences.c.report_id)
    found = found.join(reports)
    with reading(conn_id) as connection:
        columns = sa.select(issues.c.id, issues.c.check_name, issues.c.source)
        chosen = {row.id: row for row in connection.execute(columns.where(*where.conditions(clock.now())))}
        whole = documents.whole_names(connection, (name for row in chosen.values() for name in row))
        latest = latest_occurrences(connection, chosen, where.dag_ids).values()
        last = {row.issue_id: row for row in rows_among(connection, found, occurrences.c.id, latest)}

        standing = found.where(occurrences.c.status == OccurrenceStatus.STANDING.value)
        in_last_run = [
            row
            for row in rows_among(
                connection, standing, reports.c.dag_run, {row.dag_run for row in last.values()}
            )
            if row.issue_id in last and last[row.issue_id].dag_run == row.dag_run
        ]
        served = {row.issue_id for row in in_last_run}
        by_report = defaultdict(list)
        for row in [*in_last_run, *(row for row in last.values() if row.issue_id not in served)]:
            by_report[row.report_id].append(chosen[row.issue_id])

        rechecks = []
        for report in rows_among(connection, sa.select(reports), reports.c.id, by_report):
            rows = by_report[report.id]
            checks = {
                (whole.get(row.check_name, row.check_name), whole.get(row.source, row.source)) for row in rows
            }
            rerun = report.rerun and documents.load(connection, report.rerun)
            rechecks.append(
                Recheck(report.id, run_of(report.run), rerun, sorted(checks), sorted(row.id for row in rows))
            )
    return sorted(rechecks, key=lambda recheck: recheck.report_id)
