"""What people do to issues.

``by`` names the person. ``dag_ids`` are the DAGs that they may edit: an action changes what every DAG
that shares the issue does, so it needs them all. The same action sent twice in a minute counts once.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, Literal

import sqlalchemy as sa

from airflow_provider_drift.model.declaration import listed
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.phrases import some
from airflow_provider_drift.model.run import require_person
from airflow_provider_drift.store import clock
from airflow_provider_drift.store.database import change_among, reading, rows_among, writing
from airflow_provider_drift.store.events import Act, log, move
from airflow_provider_drift.store.filters import DagIds, IssueFilter, is_id, of_dags, words
from airflow_provider_drift.store.queries import require_issue
from airflow_provider_drift.store.tables import (
    NO_DAG,
    events,
    issues,
    occurrences,
    reports,
    sightings,
    waivers,
)
from airflow_provider_drift.store.values import (
    UNRESOLVED,
    Acted,
    NotFoundError,
    RefusedError,
    State,
    StoredIssue,
)
from airflow_provider_drift.store.waivers import StoredFaults, is_within

Action = Literal["acknowledge", "waive", "reopen", "clear", "note"]
_EVENTS = {
    "acknowledge": "acknowledged",
    "waive": "waived",
    "reopen": "reopened",
    "clear": "cleared",
    "note": "noted",
}
_REPEAT = timedelta(minutes=1)


def acknowledge(
    issue_id: int, *, by: str, note: str | None = None, conn_id: str | None = None, dag_ids: DagIds = None
) -> StoredIssue:
    """Say that someone is on it. The issue goes on blocking."""
    return _act_on_one(issue_id, "acknowledge", conn_id, by=by, note=note, dag_ids=dag_ids)


def waive(
    issue_id: int,
    *,
    by: str,
    reason: str,
    until: datetime | timedelta,
    as_of: int | None = None,
    conn_id: str | None = None,
    dag_ids: DagIds = None,
) -> StoredIssue:
    """Let the fault that the issue now shows pass, until a time or for a while. See ``waiver_terms``.

    :param as_of: the issue's ``report_id`` when the person looked. If it has since shown a fault that they
        did not see, the waiver is refused.
    """
    return _act_on_one(
        issue_id, "waive", conn_id, by=by, note=reason, until=until, as_of=as_of, dag_ids=dag_ids
    )


def reopen(
    issue_id: int, *, by: str, note: str | None = None, conn_id: str | None = None, dag_ids: DagIds = None
) -> StoredIssue:
    """Undo whatever was done to an issue: it is open, and its waivers end."""
    return _act_on_one(issue_id, "reopen", conn_id, by=by, note=note, dag_ids=dag_ids)


def add_note(
    issue_id: int, *, by: str, note: str, conn_id: str | None = None, dag_ids: DagIds = None
) -> StoredIssue:
    """Add a line to the history, and change nothing else."""
    return _act_on_one(issue_id, "note", conn_id, by=by, note=note, dag_ids=dag_ids)


def clear(
    contract: str | None = None,
    *,
    by: str,
    record_id: str | None = None,
    field: str | None = None,
    source: str | None = None,
    issue_id: int | None = None,
    note: str | None = None,
    conn_id: str | None = None,
    dag_ids: DagIds = None,
) -> list[int]:
    """Take a contract's issues off the open list, and return their ids. Their waivers end.

    This lets nothing through: the next run that finds the fault blocks, and reopens the issue.

    :param source: narrows like ``record_id`` and ``field``, or stands in for the contract of a source
        that has none. So does ``issue_id``.
    """
    if not contract and not source and issue_id is None:
        raise ConfigError("Name the contract whose issues are to be cleared.")
    ids = None if issue_id is None else [issue_id]
    where = IssueFilter(
        contract=contract, record_id=record_id, field=field, source=source, ids=ids, dag_ids=dag_ids
    )
    with writing(conn_id) as connection:
        acting = _Acting(connection, "clear", by=by, note=note, dag_ids=dag_ids)
        if issue_id is not None:
            acting.editable(issue_id)
        matching = set(connection.scalars(sa.select(issues.c.id).where(*where.conditions(acting.act.at))))
        cleared = sorted(matching - _shared_beyond(connection, matching, dag_ids))
        acting.end_waivers(cleared, State.CLEARED)
        return cleared


def act_on(
    issue_ids: Iterable[int],
    action: Action,
    *,
    by: str,
    note: str | None = None,
    until: datetime | timedelta | None = None,
    as_of: int | None = None,
    conn_id: str | None = None,
    dag_ids: DagIds = None,
) -> Acted:
    """Take one action on many issues. One that is refused does not hold up the others.

    :param note: for a waiver, its reason.
    :param as_of: ``last_report_id()`` when the person looked. What has since grown or come back is refused.
    """
    done, refused = [], {}
    with writing(conn_id) as connection:
        acting = _Acting(connection, action, by=by, note=note, until=until, as_of=as_of, dag_ids=dag_ids)
        for issue_id in dict.fromkeys(issue_ids):
            try:
                acting.apply(issue_id)
                done.append(issue_id)
            except NotFoundError:
                refused[issue_id] = f"There is no issue {issue_id} that you may edit."
            except RefusedError as refusal:
                refused[issue_id] = str(refusal)
    return Acted(done, refused)


def waiver_terms(
    issue_ids: Iterable[int], *, as_of: int, conn_id: str | None = None, dag_ids: DagIds = None
) -> dict[int, str]:
    """Say in plain words what a waiver of each issue covers, as the issue was in the report ``as_of``."""
    terms = {}
    with reading(conn_id) as connection:
        stored = StoredFaults(connection)
        for issue_id in issue_ids:
            report_id, faults = stored.as_of(issue_id, as_of, dag_ids)
            dags = _reporters(connection, issue_id, as_of, dag_ids)
            places = ["runs outside a DAG" if dag == NO_DAG else f"the DAG {dag}" for dag in dags]
            if report_id:
                covered = " ".join(dict.fromkeys(fault.terms for fault in faults))
                terms[issue_id] = f"{covered} Only in {some(places, len(places), shown=20)}."
    return terms


def log_rechecks(outcomes: Mapping[int, str], *, by: str, conn_id: str | None = None) -> None:
    """Add to each issue's history what a recheck made of it."""
    with writing(conn_id) as connection:
        act = Act(by, clock.now())
        for issue_id, outcome in outcomes.items():
            last = _last_event(connection, issue_id, events.c.action != "noted")
            if last and (last.action, last.actor, last.note) == ("resolved", by, None):
                # The recheck's report has written this line, before all of the outcome was known.
                connection.execute(events.update().where(events.c.id == last.id).values(note=outcome))
            else:
                log(connection, [issue_id], "rechecked", act, note=outcome)


def _act_on_one(issue_id: int, action: Action, conn_id: str | None, **how: Any) -> StoredIssue:
    with writing(conn_id) as connection:
        acting = _Acting(connection, action, **how)
        acting.apply(issue_id)
        return acting.editable(issue_id)


class _Acting:
    """One action of one person. A refusal comes before anything is written."""

    def __init__(
        self,
        connection: sa.Connection,
        action: Action,
        *,
        by: str,
        note: str | None,
        dag_ids: DagIds,
        until: datetime | timedelta | None = None,
        as_of: int | None = None,
    ) -> None:
        require_person(by)
        (self._action,) = words("action", action, _EVENTS)
        self._connection, self._note, self._dag_ids = connection, note, dag_ids
        self._as_of = as_of if as_of is None or is_id(as_of) else 0
        self._faults = StoredFaults(connection)
        self.act = Act(by, clock.now())
        if self._action in ("waive", "note") and not (note or "").strip():
            raise ConfigError("A waiver needs a reason." if self._action == "waive" else "The note is empty.")
        self._end = _end(until, self.act.at) if self._action == "waive" else None

    def editable(self, issue_id: int) -> StoredIssue:
        issue = require_issue(self._connection, issue_id, self._dag_ids, self.act.at)
        if _shared_beyond(self._connection, [issue_id], self._dag_ids):
            raise RefusedError(f"Issue {issue_id} also belongs to a DAG that you may not edit.")
        return issue

    def apply(self, issue_id: int) -> None:
        issue = self.editable(issue_id)
        if self._is_repeat(issue):
            return
        if self._action == "note":
            log(self._connection, [issue_id], "noted", self.act, note=self._note)
            return
        self._require_as_seen(issue)
        if self._action == "reopen":
            self.end_waivers([issue_id], State.OPEN)
            return
        if issue.state not in UNRESOLVED or (self._action, issue.state) == ("acknowledge", State.WAIVED):
            last = _last_event(self._connection, issue_id, events.c.action == issue.state.value)
            who = f" by {last.actor}" if last and last.dag_id is None else ""
            raise RefusedError(f"Issue {issue_id} has been {issue.state}{who}. Reopen it first.")
        if self._action == "acknowledge":
            move(self._connection, [issue_id], State.ACKNOWLEDGED, self.act, note=self._note)
        elif self._action == "clear":
            self.end_waivers([issue_id], State.CLEARED)
        else:
            self._waive(issue)

    def end_waivers(self, issue_ids: list[int], state: State) -> None:
        # The history keeps who granted them, and why.
        change_among(self._connection, waivers.delete(), waivers.c.issue_id, issue_ids)
        move(self._connection, issue_ids, state, self.act, note=self._note)

    def _is_repeat(self, issue: StoredIssue) -> bool:
        last = _last_event(
            self._connection, issue.id, (events.c.action == "noted") == (self._action == "note")
        )
        return (
            last is not None
            and (last.action, last.actor, last.note) == (_EVENTS[self._action], self.act.by, self._note)
            and self.act.at - last.happened_at < _REPEAT
            and (self._end is None or abs(self._end - last.waived_until) < _REPEAT)
            and (self._end is None or issue.state is State.WAIVED)
        )

    def _require_as_seen(self, issue: StoredIssue) -> None:
        if self._as_of is None or issue.report_id <= self._as_of:
            return
        _, seen = self._faults.as_of(issue.id, self._as_of, self._dag_ids)
        _, latest = self._faults.as_of(issue.id, issue.report_id)
        came_back = _last_event(
            self._connection, issue.id, events.c.action == "reopened", events.c.report_id > self._as_of
        )
        if came_back or not is_within(latest, seen):
            raise RefusedError(f"Issue {issue.id} has changed since you saw it. Look at it again.")

    def _waive(self, issue: StoredIssue) -> None:
        if issue.kind is IssueKind.CONNECTION:
            raise RefusedError(f"Issue {issue.id} is an outage and cannot be waived: nothing was checked.")
        as_of = self._as_of or issue.report_id
        report_id, seen = self._faults.as_of(issue.id, as_of, self._dag_ids)
        # Waiving a fault anew sets its end, also to an earlier one.
        for row in self._connection.execute(sa.select(waivers).where(waivers.c.issue_id == issue.id)).all():
            _, earlier = self._faults.as_of(issue.id, row.report_id)
            if is_within(earlier, seen) or is_within(seen, earlier):
                self._connection.execute(waivers.delete().where(waivers.c.id == row.id))
        granted = {"issue_id": issue.id, "actor": self.act.by, "reason": self._note, "report_id": report_id}
        dags = _reporters(self._connection, issue.id, as_of, self._dag_ids)
        times = {"granted_at": self.act.at, "expires_at": self._end}
        self._connection.execute(waivers.insert(), granted | times | {"dag_ids": dags})
        move(self._connection, [issue.id], State.WAIVED, self.act, note=self._note, until=self._end)


def _last_event(connection: sa.Connection, issue_id: int, *conditions: sa.ColumnElement[bool]) -> Any:
    query = sa.select(events).where(events.c.issue_id == issue_id, *conditions)
    return connection.execute(query.order_by(events.c.id.desc()).limit(1)).first()


def _end(until: datetime | timedelta | None, now: datetime) -> datetime:
    if not isinstance(until, datetime | timedelta):
        raise ConfigError(f"A waiver ends at a datetime or after a timedelta, not {until!r}.")
    end = now + until if isinstance(until, timedelta) else clock.in_utc(until)
    if end <= now:
        raise ConfigError(f"A waiver must end in the future, not at {end:%Y-%m-%d %H:%M} UTC.")
    return end


def _reporters(connection: sa.Connection, issue_id: int, as_of: int, dag_ids: DagIds) -> list[str]:
    query = sa.select(reports.c.dag_id).join(occurrences).where(occurrences.c.issue_id == issue_id)
    query = query.where(reports.c.id <= as_of, *of_dags(reports.c.dag_id, dag_ids))
    return sorted(connection.scalars(query.distinct()))


def _shared_beyond(connection: sa.Connection, issue_ids: Iterable[int], dag_ids: DagIds) -> set[int]:
    if dag_ids is None:
        return set()
    others = sa.select(sightings.c.issue_id).where(sightings.c.dag_id.not_in([NO_DAG, *listed(dag_ids)]))
    return {row.issue_id for row in rows_among(connection, others, sightings.c.issue_id, issue_ids)}
