"""Reads the profiles of a source's batches, and keeps the new normals that people declare.

A profile lies in its report's manifest. Two kinds of attachment without a document index the reports: one
for each digest of content, and one for the start of a new normal. So pruning takes them along.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from typing import Any

import sqlalchemy as sa

from airflow_provider_drift.checks.health.history import wall_clock
from airflow_provider_drift.checks.health.volume import relevant
from airflow_provider_drift.model.batches import Batch, History, Normal
from airflow_provider_drift.model.errors import suggest
from airflow_provider_drift.model.report import Identity, Report
from airflow_provider_drift.model.run import RunRef, require_person
from airflow_provider_drift.store import clock, documents, tables
from airflow_provider_drift.store.columns import fingerprint
from airflow_provider_drift.store.database import reading, writing
from airflow_provider_drift.store.filters import DagIds, is_id, of_dags
from airflow_provider_drift.store.identity import find_reporter, key_of
from airflow_provider_drift.store.tables import attachments, reports, verdicts
from airflow_provider_drift.store.values import NotFoundError, RefusedError

# Eight weeks of a batch every ten minutes.
_MOST_BATCHES = 8100
_RECORDED = sa.select(
    reports.c.id,
    reports.c.logical_date,
    reports.c.blocked,
    reports.c.slot,
    reports.c.outline,
    verdicts.c.source_key,
    verdicts.c.gate,
).select_from(reports.join(verdicts))


def content_marks(report: Report) -> dict[str, bytes]:
    """The attachments by which a later batch finds this report."""
    profiles = (pinned["profile"] for pinned in report.manifest.values() if "profile" in pinned)
    return {fingerprint("content", one["digest"]): b"" for one in profiles if "digest" in one}


def _normal_mark(name: str) -> str:
    return fingerprint("normal", name)


class _Series:
    """The batches of one source in one DAG. Its name tells them in one task, where paths may differ."""

    def __init__(self, connection: sa.Connection, name: str, key: str, dag_id: str, gate: str | None) -> None:
        self._connection, self._name, self._key, self._dag_id, self._gate = (
            connection,
            name,
            key,
            dag_id,
            gate,
        )
        is_own = (verdicts.c.source_key == key) | ((verdicts.c.source == name) & (verdicts.c.gate == gate))
        self.query = _RECORDED.where(verdicts.c.dag_id == dag_id, is_own, reports.c.logical_date.is_not(None))
        self._namesakes: set[str] = set()

    def rows(self, *conditions: sa.ColumnElement[bool]) -> list[Any]:
        """One for each batch, by logical date. Where several gates saw a date, this one's word counts."""
        query = self.query.where(*conditions).order_by(reports.c.logical_date.desc(), reports.c.id.desc())
        by_date = defaultdict(list)
        for row in self._connection.execute(query.limit(_MOST_BATCHES)):
            by_date[row.logical_date].append(row)
        for rows in by_date.values():
            # What passed beside this source on one date is another source of its name.
            if self._key in (keys := {row.source_key for row in rows if not row.blocked}):
                self._namesakes |= keys - {self._key}
        found = []
        for rows in by_date.values():
            own = [row for row in rows if row.source_key not in self._namesakes]
            gates = [row.gate for row in own]
            found += [row for row in own if row.gate == (self._gate if self._gate in gates else gates[0])]
        return found[::-1]

    def normals(self) -> list[Batch]:
        """A retry replaces the verdict of such a batch, but its report stays."""
        marked = sa.select(reports).join(attachments).where(attachments.c.digest == _normal_mark(self._name))
        found = []
        for row in self._connection.execute(marked.where(reports.c.dag_id == self._dag_id)).all():
            said = documents.load(self._connection, fingerprint("normal", self._name, row.id))
            is_own = said["key"] == self._key or said["gate"] == self._gate
            if is_own and said["key"] not in self._namesakes:
                normal = Normal(row.id, said["by"], datetime.fromisoformat(said["at"]), said["note"])
                profile = _profile(documents.load(self._connection, row.outline), said["key"])
                found.append(Batch(row.id, row.logical_date, row.blocked, profile, normal))
        return found

    def batches(self, rows: Sequence[Any], normals: Iterable[Batch] = ()) -> list[Batch]:
        outlines = documents.load_all(self._connection, {row.outline for row in rows})
        starts = {batch.logical_date: batch for batch in normals}
        found = []
        for row in rows:
            start = starts.pop(row.logical_date, None)
            profile = _profile(outlines[row.outline], row.source_key)
            is_later_try = start is None or not row.blocked
            normal = start.normal if start else None
            found.append(
                Batch(row.id, row.logical_date, row.blocked, profile, normal) if is_later_try else start
            )
        return sorted([*filter(None, found), *starts.values()], key=lambda batch: batch.logical_date)


def _profile(outline: Any, key: str) -> Any:
    own = (pinned for entry, pinned in outline["manifest"].items() if key_of(entry, pinned) == key)
    return next((pinned["profile"] for pinned in own if "profile" in pinned), None)


def _last_tries(rows: Iterable[Any]) -> list[Any]:
    """Outside a DAG, every call for one date is a try of the same batch."""
    return sorted({row.slot: row for row in rows}.values(), key=lambda row: (row.logical_date, row.id))


def batch_history(
    source: Identity,
    digest: str | None,
    *,
    zone: tzinfo = UTC,
    conn_id: str | None = None,
    run: RunRef | None = None,
    recheck_of: int | None = None,
    logical_date: datetime | None = None,
) -> History:
    """Return the passed batches that this run's batch is to be compared with."""
    with reading(conn_id) as connection:
        reporter = find_reporter(connection, run, recheck_of, logical_date, now := clock.now())
        series = _Series(connection, source["name"], source["key"], reporter.dag_id, reporter.gate)
        date = reporter.logical_date or now

        def is_other(row: Any) -> bool:
            return bool(row.slot != reporter.slot and row.logical_date != date)

        rows = series.rows(reports.c.logical_date <= date)
        rows = _last_tries(row for row in rows if not row.blocked and is_other(row))
        normals = [batch for batch in series.normals() if batch.logical_date <= date]
        places = relevant([wall_clock(row.logical_date, zone) for row in rows], wall_clock(date, zone))
        earlier = series.batches([rows[place] for place in places], normals)
        if digest is None:
            return History(date, earlier, None)
        marked = sa.select(attachments.c.report_id).where(
            attachments.c.digest == fingerprint("content", digest)
        )
        dates = connection.scalars(
            sa.select(reports.c.logical_date).where(reports.c.id.in_(marked)).limit(500)
        )
        alike = [row for row in series.rows(reports.c.logical_date.in_(set(dates))) if not row.blocked]
        digests = {one.report_id: one.profile and one.profile.get("digest") for one in series.batches(alike)}
        twins = [row for row in alike if digests[row.id] == digest]
        # What has passed for this date stays the original, even if a copy was let through since.
        return History(date, earlier, twins[0].logical_date if twins and all(map(is_other, twins)) else None)


@dataclass(frozen=True)
class SourceBatches:
    source: str
    key: str
    # Empty for runs outside a DAG.
    dag_id: str
    # All that have batches of it.
    dag_ids: list[str]
    # By logical date.
    batches: list[Batch]


def source_batches(
    source: str,
    *,
    key: str | None = None,
    dag_id: str | None = None,
    limit: int = 400,
    conn_id: str | None = None,
    dag_ids: DagIds = None,
) -> SourceBatches:
    """Return a source's latest batches with their profiles.

    :param key: tells it from other sources of its name. By default the one that reported last.
    :param dag_id: each DAG has its own history. By default the one that reported last.
    """
    allowed = of_dags(verdicts.c.dag_id, dag_ids)
    named = [verdicts.c.source == source, *allowed, *([verdicts.c.source_key == key] if key else [])]
    latest = sa.select(verdicts).where(*named, *([] if dag_id is None else [verdicts.c.dag_id == dag_id]))
    with reading(conn_id) as connection:
        if (last := connection.execute(latest.order_by(verdicts.c.id.desc()).limit(1)).first()) is None:
            names = connection.scalars(sa.select(verdicts.c.source).where(*allowed).distinct().limit(1000))
            raise NotFoundError(f"No batch of {source!r} is recorded. {suggest(source, list(names))}".strip())
        series = _Series(connection, source, last.source_key, last.dag_id, last.gate)
        rows = _last_tries(series.rows())[-limit:]
        normals = [one for one in series.normals() if rows and one.logical_date >= rows[0].logical_date]
        dags = sorted(connection.scalars(sa.select(verdicts.c.dag_id).where(*named).distinct()))
        return SourceBatches(source, last.source_key, last.dag_id, dags, series.batches(rows, normals))


def declare_normal(
    source: str,
    report_id: int | None = None,
    *,
    by: str,
    note: str | None = None,
    key: str | None = None,
    conn_id: str | None = None,
    dag_ids: DagIds = None,
) -> int:
    """Make one batch the measure for its own date and later ones, and return its report's id.

    :param report_id: the batch's report. By default the source's last one.
    """
    require_person(by)
    query = _RECORDED.where(verdicts.c.source == source, *of_dags(verdicts.c.dag_id, dag_ids))
    query = query.where(verdicts.c.source_key == key) if key else query
    if report_id is not None:
        query = query.where(reports.c.id == (report_id if is_id(report_id) else 0))
    with writing(conn_id) as connection:
        if (row := connection.execute(query.order_by(reports.c.id.desc()).limit(1)).first()) is None:
            raise NotFoundError(
                f"There is no such batch of {source!r} that you may edit. It may have run again."
            )
        profile = _profile(documents.load(connection, row.outline), row.source_key)
        if not (profile and profile["rows"]):
            raise RefusedError(
                "That batch has no rows, or not all were read, so it cannot be the new normal."
            )
        said = {
            "by": by,
            "at": clock.now().isoformat(),
            "note": note,
            "key": row.source_key,
            "gate": row.gate,
        }
        packed = {_normal_mark(source): b"", fingerprint("normal", source, row.id): documents.pack(said)}
        _detach(connection, source, row.id)
        documents.attach(connection, row.id, packed)
        return int(row.id)


def withdraw_normal(
    source: str, report_id: int, *, conn_id: str | None = None, dag_ids: DagIds = None
) -> None:
    """Undo ``declare_normal``. Batches that have passed since still count."""
    marked = sa.select(reports.c.id).join(attachments).where(attachments.c.digest == _normal_mark(source))
    marked = marked.where(reports.c.id == (report_id if is_id(report_id) else 0))
    with writing(conn_id) as connection:
        if connection.scalar(marked.where(*of_dags(reports.c.dag_id, dag_ids))) is None:
            raise NotFoundError(
                f"No new normal of {source!r} that you may edit starts with report {report_id}."
            )
        _detach(connection, source, report_id)


def _detach(connection: sa.Connection, source: str, report_id: int) -> None:
    said = fingerprint("normal", source, report_id)
    own = attachments.c.digest.in_([_normal_mark(source), said])
    connection.execute(attachments.delete().where(attachments.c.report_id == report_id, own))
    connection.execute(tables.documents.delete().where(tables.documents.c.digest == said))
