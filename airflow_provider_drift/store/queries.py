"""Reading issues."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.issue import Issue, Severity
from airflow_provider_drift.store import clock
from airflow_provider_drift.store.database import reading, rows_among
from airflow_provider_drift.store.documents import whole_names
from airflow_provider_drift.store.filters import COLUMNS, DagIds, IssueFilter, is_id, of_dags, state_at, words
from airflow_provider_drift.store.identity import merged
from airflow_provider_drift.store.tables import NO_DAG, events, issues, occurrences, reports, sightings
from airflow_provider_drift.store.values import (
    Event,
    NotFoundError,
    Occurrence,
    OccurrenceStatus,
    Page,
    State,
    StoredIssue,
    run_of,
)

_RANK = sa.case({severity.value: severity.rank for severity in Severity}, value=issues.c.severity)


def fetch_issues(
    where: IssueFilter | None = None,
    *,
    conn_id: str | None = None,
    sort: str | Sequence[str] = "-last_seen",
    limit: int | None = 100,
    offset: int = 0,
    **conditions: Any,
) -> Page[StoredIssue]:
    """Return one page of issues, by default of the open list.

    :param sort: fields such as ``"-severity, source"``. A minus puts the latest, worst or largest first.
    :param conditions: fields of an ``IssueFilter``, in place of or on top of ``where``.
    """
    where, now = replace(where or IssueFilter(), **conditions), clock.now()
    matching = sa.select(issues.c.id).where(*where.conditions(now))
    page = _paged(matching.order_by(*_order(sort, now)), limit, offset)
    with reading(conn_id) as connection:
        ids = list(connection.scalars(page))
        total = _total(connection, matching, len(ids), limit, offset)
        return Page(load_issues(connection, ids, where.dag_ids, now), total)


def get_issue(issue_id: int, *, conn_id: str | None = None, dag_ids: DagIds = None) -> StoredIssue:
    with reading(conn_id) as connection:
        return require_issue(connection, issue_id, dag_ids, clock.now())


def summary(
    by: str | Sequence[str] = "severity",
    where: IssueFilter | None = None,
    *,
    conn_id: str | None = None,
    limit: int | None = None,
    **conditions: Any,
) -> list[dict[str, Any]]:
    """Count issues, the largest group first, as in ``[{"severity": "low", "field": "a", "count": 3}]``.

    :param by: fields such as ``"severity, field"``. By ``dag_id``, an issue counts for each of its DAGs.
    """
    where, now = replace(where or IssueFilter(), **conditions), clock.now()
    columns = COLUMNS | {"state": state_at(now), "dag_id": sightings.c.dag_id}
    names = list(dict.fromkeys(words("field", _split(by), columns)))
    # The labels differ from every column's name, which GROUP BY would prefer.
    keys = [columns[name].label(f"by_{name}") for name in names]
    count = sa.func.count().label("total")
    query = sa.select(*keys, count).select_from(issues).where(*where.conditions(now))
    if "dag_id" in names:
        query = query.join(sightings).where(*of_dags(sightings.c.dag_id, where.dag_ids))
    query = _paged(query.group_by(*keys).order_by(count.desc(), *map(_ascending, keys)), limit, 0)
    with reading(conn_id) as connection:
        rows = connection.execute(query).all()
        whole = whole_names(connection, (value for row in rows for value in row))
    groups = [
        {name: whole.get(value, value) for name, value in zip([*names, "count"], row, strict=True)}
        for row in rows
    ]
    return [group | {"dag_id": None} if group.get("dag_id") == NO_DAG else group for group in groups]


def issue_occurrences(
    issue_id: int,
    *,
    conn_id: str | None = None,
    dag_ids: DagIds = None,
    limit: int | None = 100,
    offset: int = 0,
) -> Page[Occurrence]:
    """Return the task instances that found an issue, the latest first, each with its last findings."""
    matching = (
        sa.select(occurrences, reports.c.run, reports.c.recorded_at)
        .join(reports)
        .where(occurrences.c.issue_id == issue_id, occurrences.c.status != OccurrenceStatus.REPEATED.value)
        .where(*of_dags(reports.c.dag_id, dag_ids))
    )
    with reading(conn_id) as connection:
        require_issue(connection, issue_id, dag_ids, clock.now())
        found = [
            Occurrence(
                row.report_id,
                run_of(row.run),
                row.recorded_at,
                row.status == OccurrenceStatus.GONE,
                _findings(row),
            )
            for row in connection.execute(_paged(matching.order_by(occurrences.c.id.desc()), limit, offset))
        ]
        return Page(found, _total(connection, matching, len(found), limit, offset))


def issue_events(issue_id: int, *, conn_id: str | None = None, dag_ids: DagIds = None) -> list[Event]:
    """Return who did what to an issue and when, from its opening on."""
    with reading(conn_id) as connection:
        require_issue(connection, issue_id, dag_ids, clock.now())
        readable = sa.or_(events.c.dag_id.is_(None), sa.and_(sa.true(), *of_dags(events.c.dag_id, dag_ids)))
        query = sa.select(events, readable.label("readable")).where(events.c.issue_id == issue_id)
        rows = connection.execute(query.order_by(events.c.id)).all()
    return [
        Event(
            row.action,
            row.actor if row.readable else "another run",
            row.happened_at,
            row.note,
            row.waived_until,
            row.report_id if row.readable else None,
        )
        for row in rows
    ]


def issue_dags(
    issue_ids: Iterable[int], *, conn_id: str | None = None, dag_ids: DagIds = None
) -> dict[int, list[str]]:
    """Return the DAGs that have reported each issue. A run outside any DAG has none."""
    query = sa.select(sightings.c.issue_id, sightings.c.dag_id).order_by(sightings.c.dag_id)
    query = query.where(sightings.c.dag_id != NO_DAG, *of_dags(sightings.c.dag_id, dag_ids))
    found: dict[int, list[str]] = {issue_id: [] for issue_id in issue_ids}
    with reading(conn_id) as connection:
        for row in rows_among(connection, query, sightings.c.issue_id, found):
            found[row.issue_id].append(row.dag_id)
    return found


def last_report_id(*, conn_id: str | None = None, dag_ids: DagIds = None) -> int:
    """Return the ``as_of`` of whatever is read next."""
    with reading(conn_id) as connection:
        query = sa.select(sa.func.max(reports.c.id)).where(*of_dags(reports.c.dag_id, dag_ids))
        return connection.scalar(query) or 0


def require_issue(connection: sa.Connection, issue_id: int, dag_ids: DagIds, now: datetime) -> StoredIssue:
    if is_id(issue_id) and (found := load_issues(connection, [issue_id], dag_ids, now)):
        return found[0]
    raise NotFoundError(f"There is no issue {issue_id}.")


def latest_occurrences(
    connection: sa.Connection, issue_ids: Iterable[int], dag_ids: DagIds
) -> dict[int, int]:
    query = sa.select(sightings.c.issue_id, sa.func.max(sightings.c.occurrence_id).label("latest"))
    query = query.where(*of_dags(sightings.c.dag_id, dag_ids)).group_by(sightings.c.issue_id)
    return {
        row.issue_id: row.latest for row in rows_among(connection, query, sightings.c.issue_id, issue_ids)
    }


def load_issues(
    connection: sa.Connection, ids: Sequence[int], dag_ids: DagIds, now: datetime
) -> list[StoredIssue]:
    """Load issues in the order given, leaving out those that none of the DAGs reported."""
    query = (
        sa.select(
            issues,
            state_at(now).label("current"),
            occurrences.c.findings,
            occurrences.c.report_id,
            reports.c.run,
        )
        .select_from(occurrences)
        .join(issues)
        .join(reports)
    )
    latest = latest_occurrences(connection, ids, dag_ids).values()
    loaded = {
        row.id: StoredIssue(
            **vars(merged(_findings(row))),
            id=row.id,
            state=State(row.current),
            first_seen=row.first_seen,
            last_seen=row.last_seen,
            occurrences=row.occurrences,
            waived_until=row.waived_until if row.current == State.WAIVED else None,
            report_id=row.report_id,
            run=run_of(row.run),
        )
        for row in rows_among(connection, query, occurrences.c.id, latest)
    }
    return [loaded[issue_id] for issue_id in ids if issue_id in loaded]


def _findings(row: Any) -> list[Issue]:
    return [Issue.from_dict(finding) for finding in row.findings.values()]


def _split(fields: str | Sequence[str]) -> list[str]:
    return [
        name.strip() for name in (fields.split(",") if isinstance(fields, str) else fields) if name.strip()
    ]


def _ascending(column: Any) -> sa.ColumnElement[Any]:
    # The databases disagree on where nulls sort.
    plain = getattr(column, "element", column)
    return sa.func.coalesce(column, "") if getattr(plain, "nullable", False) else column


def _order(sort: str | Sequence[str], now: datetime) -> list[sa.ColumnElement[Any]]:
    own = {name: issues.c[name] for name in ("id", "first_seen", "last_seen", "occurrences")}
    columns = COLUMNS | own | {"severity": _RANK, "state": state_at(now)}
    order = []
    fields = _split(sort) or ["id"]
    # The id breaks ties, so that no issue is on two pages. In the same direction, an index serves both.
    for field in [*fields, "-id" if fields[0].startswith("-") else "id"]:
        column = _ascending(columns[words("sort field", field.removeprefix("-"), columns)[0]])
        order.append(column.desc() if field.startswith("-") else column)
    return order


def _paged(query: Any, limit: int | None, offset: int) -> Any:
    for name, number in (("limit", limit or 0), ("offset", offset)):
        if not isinstance(number, int) or not 0 <= number < 2**31:
            raise ConfigError(f"{name} is a whole number from 0 up, not {number!r}.")
    return query.limit(limit).offset(offset or None)


def _total(connection: sa.Connection, matching: Any, shown: int, limit: int | None, offset: int) -> int:
    if shown != limit and (shown or not offset):
        return offset + shown
    counting = matching.with_only_columns(sa.func.count(), maintain_column_froms=True)
    return int(connection.execute(counting).scalar_one())
