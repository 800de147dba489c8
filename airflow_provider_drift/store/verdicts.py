"""Records whether each batch of a source passed, and reads that history by logical date."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from airflow_provider_drift.model.declaration import listed
from airflow_provider_drift.model.issue import Issue
from airflow_provider_drift.model.phrases import clipped
from airflow_provider_drift.model.report import Identity, Pinned, Report
from airflow_provider_drift.model.run import RunRef
from airflow_provider_drift.model.stored import baseline_of
from airflow_provider_drift.store import clock, documents
from airflow_provider_drift.store.columns import Instant, fingerprint
from airflow_provider_drift.store.database import change_among, insert_all, reading, rows_among
from airflow_provider_drift.store.events import Act
from airflow_provider_drift.store.filters import DagIds, OneOrMore, of_dags
from airflow_provider_drift.store.first_release import is_former_name
from airflow_provider_drift.store.identity import (
    Reporter,
    find_reporter,
    key_of,
    location_of,
    name_of,
    pinned_of,
    pins_of,
)
from airflow_provider_drift.store.resolution import ran_to_end
from airflow_provider_drift.store.tables import NO_KEY, contract_uses, contracts, reports, verdicts
from airflow_provider_drift.store.tables import contract_versions as versions
from airflow_provider_drift.store.values import SourceDay, SourceState, run_of

# An undated verdict from 0.1.0 comes before all others.
_LONG_AGO = datetime(1000, 1, 1, tzinfo=UTC)
_DATE = sa.func.coalesce(verdicts.c.logical_date, sa.literal(_LONG_AGO, Instant))
_BATCHES_RETURNED = 5


def add_verdicts(
    connection: sa.Connection, report: Report, reporter: Reporter, act: Act, blocking: Sequence[Issue]
) -> None:
    """Note each source as passed or blocked, in place of this task instance's earlier try."""
    manifest = report.manifest
    named = [
        *((name_of(entry, pinned), pinned) for entry, pinned in manifest.items()),
        *((issue.source, pinned_of(manifest, issue)) for issue in report.issues),
        *((one["source"], None) for one in report.coverage if one["source"] not in manifest),
    ]
    sources = {key_of(name, pinned): (name, pinned) for name, pinned in named}
    blamed = {key_of(issue.source, pinned_of(manifest, issue)) for issue in blocking} | {
        key_of(entry["source"], pinned)
        for entry in report.coverage
        if not ran_to_end(entry)
        for pinned in pins_of(manifest, entry["check"], entry["source"])
    }
    # A filter may have hidden what blocked the gate.
    blamed = blamed or set(sources)
    unclaimed = (verdicts.c.dag_id == reporter.dag_id) & (verdicts.c.source_key == NO_KEY)
    for old in connection.scalars(sa.select(verdicts.c.source).where(unclaimed).distinct()).all():
        for key, (name, pinned) in sources.items():
            if pinned and "source" in pinned and is_former_name(old, pinned):
                # Its baseline is named after the old name, which must outlive these rows.
                if old != name:
                    own = contracts.update().where(contracts.c.name == baseline_of(old, pinned["conn_id"]))
                    connection.execute(own.values(source=old))
                claim = verdicts.update().where(unclaimed, verdicts.c.source == old)
                connection.execute(claim.values(source_key=key, source=name, gate=reporter.gate))
    earlier = sa.select(verdicts.c.id).join(reports).where(reports.c.task_instance == reporter.task_instance)
    replaced = rows_among(connection, earlier, verdicts.c.source, {name for name, _ in sources.values()})
    change_among(connection, verdicts.delete(), verdicts.c.id, [row.id for row in replaced])
    rows = (
        {
            "report_id": act.report_id,
            "dag_id": reporter.dag_id,
            "gate": reporter.gate,
            "day": act.at.date(),
            "logical_date": reporter.logical_date,
            "source": name,
            "source_key": key,
            "place": pinned and _place(pinned),
            "blocked": report.blocked and key in blamed,
        }
        for key, (name, pinned) in sources.items()
    )
    insert_all(connection, verdicts, rows)


def _place(pinned: Pinned) -> str:
    conn_id, locations = location_of(pinned)
    spelled = ", ".join(clipped(one) if len(one) > 500 else one for one in locations[:3])
    return f"{conn_id}: {spelled}" if conn_id else spelled


def passed_batches(
    source: Identity,
    *,
    conn_id: str | None = None,
    run: RunRef | None = None,
    recheck_of: int | None = None,
    logical_date: datetime | None = None,
) -> list[Pinned]:
    """Return a few states of a source that a gate let through in the DAG of this run.

    Those up to its logical date come first, from the latest back, and then the nearest after it. Those of
    its name in the same task count too, since its path may be new each day.
    """
    with reading(conn_id) as connection:
        reporter = find_reporter(connection, run, recheck_of, logical_date, now := clock.now())
        date, bundle = reporter.logical_date or now, source.get("bundle", "")
        names = [source["name"], bundle + source["name"]]
        passed = sa.select(reports.c.outline).join(verdicts).limit(_BATCHES_RETURNED)
        passed = passed.where(
            verdicts.c.dag_id == reporter.dag_id, verdicts.c.source.in_(names), ~reports.c.blocked
        )
        is_of_task = verdicts.c.gate.is_(None) | (verdicts.c.gate == reporter.gate)
        passed = passed.where((verdicts.c.source_key == source["key"]) | is_of_task)
        before = passed.where(date >= _DATE).order_by(_DATE.desc(), verdicts.c.id.desc())
        after = passed.where(date < _DATE).order_by(_DATE, verdicts.c.id.desc())
        outlines = [*connection.scalars(before), *connection.scalars(after)]
        manifests = [documents.load(connection, key)["manifest"] for key in outlines]
    found = []
    for manifest in manifests:
        own = [pinned for entry, pinned in manifest.items() if key_of(entry, pinned) == source["key"]]
        found += own or [pinned for entry, pinned in manifest.items() if name_of(entry, pinned) in names]
    return found


def former_names(name: str, *, dag_id: str, conn_id: str | None = None) -> list[str]:
    """The names, with the folder of some version of its bundle, that 0.1.0 gave a source. Latest first."""
    query = sa.select(verdicts.c.source).where(verdicts.c.dag_id == dag_id, verdicts.c.source_key == NO_KEY)
    query = query.group_by(verdicts.c.source).order_by(sa.func.max(verdicts.c.id).desc())
    kept = sa.select(contracts.c.source).join(contract_uses).where(contract_uses.c.dag_id == dag_id)
    kept = kept.order_by(
        sa.select(sa.func.max(versions.c.created_at))
        .where(versions.c.contract == contracts.c.digest)
        .scalar_subquery()
        .desc()
    )
    with reading(conn_id) as connection:
        names = [*connection.scalars(kept), *connection.scalars(query)]
    return [one for one in names if one and one.endswith(f"/{name}")]


def own_baseline(
    shared: Sequence[str], private: str, *, dag_id: str, source_key: str, conn_id: str | None = None
) -> str:
    """Choose the name of a source's baseline. It is private if a namesake in other DAGs has the shared one.

    :param shared: names that know nothing of the DAG. The last is the one to create.
    """
    names = {fingerprint(name): name for name in (private, *shared)}
    with reading(conn_id) as connection:
        taken = {
            row.digest
            for row in rows_among(connection, sa.select(contracts.c.digest), contracts.c.digest, names)
        }
        uses = rows_among(connection, sa.select(contract_uses), contract_uses.c.contract, names)
        # The DAGs that read this very source.
        readers = sa.select(verdicts.c.dag_id).where(verdicts.c.source_key == source_key).distinct()
        ours = {dag_id, *connection.scalars(readers)}
    for digest, name in names.items():
        users = {row.dag_id for row in uses if row.contract == digest and row.dag_id}
        if digest in taken and (name == private or not users or users & ours):
            return name
    return private if fingerprint(shared[-1]) in taken else shared[-1]


def source_history(
    source: OneOrMore = None,
    *,
    since: datetime | timedelta = timedelta(days=30),
    conn_id: str | None = None,
    dag_ids: DagIds = None,
) -> list[SourceDay]:
    """Count passed and blocked batches by source and UTC day. Only a task instance's last try counts."""
    keys = (verdicts.c.source, verdicts.c.source_key, verdicts.c.day)
    query = sa.select(*keys, sa.func.count(), sa.func.count(sa.case((verdicts.c.blocked, 1))))
    query = query.where(verdicts.c.day >= clock.ago(since).date(), *of_dags(verdicts.c.dag_id, dag_ids))
    if source is not None:
        query = query.where(verdicts.c.source.in_(listed(source)))
    with reading(conn_id) as connection:
        rows = connection.execute(query.group_by(*keys).order_by(*keys)).all()
        whole = documents.whole_names(connection, (row.source for row in rows))
    return [
        SourceDay(whole.get(name, name), day, total - blocked, blocked, key)
        for name, key, day, total, blocked in rows
    ]


def source_states(*, conn_id: str | None = None, dag_ids: DagIds = None) -> list[SourceState]:
    """Return the verdict on every source in its run of the latest logical date, by name.

    It is blocked if any gate of that run, or any index of a mapped one, blocked it.
    """
    keys = (verdicts.c.dag_id, verdicts.c.source, verdicts.c.source_key)
    dates = sa.select(*keys, sa.func.max(_DATE).label("latest")).where(*of_dags(verdicts.c.dag_id, dag_ids))
    newest = dates.group_by(*keys).subquery()
    last = sa.select(sa.func.max(verdicts.c.id)).select_from(verdicts).group_by(*keys)
    last = last.join(newest, sa.and_(newest.c.latest == _DATE, *(key == newest.c[key.name] for key in keys)))
    query = sa.select(verdicts, reports.c.run, reports.c.recorded_at, reports.c.dag_run).join(reports)
    with reading(conn_id) as connection:
        rows = rows_among(connection, query, verdicts.c.id, connection.scalars(last).all())
        runs = {(row.dag_run, row.source, row.source_key) for row in rows}
        blocked = rows_among(
            connection, query.where(verdicts.c.blocked), reports.c.dag_run, {run[0] for run in runs}
        )
        rows += [row for row in blocked if (row.dag_run, row.source, row.source_key) in runs]
        rows.sort(key=lambda row: (row.logical_date or _LONG_AGO, row.blocked, row.id))
        latest = {row.source_key or row.source: row for row in rows}.values()
        whole = documents.whole_names(connection, (row.source for row in latest))
    states = (
        SourceState(
            whole.get(row.source, row.source),
            row.blocked,
            row.recorded_at,
            row.report_id,
            run_of(row.run),
            row.source_key,
            row.place,
            row.logical_date,
        )
        for row in latest
    )
    return sorted(states, key=lambda state: (state.source, state.blocked, state.key))
