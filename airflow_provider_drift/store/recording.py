"""Records a report, and opens, merges, reopens and resolves issues by it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from airflow_provider_drift.model.issue import Issue, IssueKind, Severity
from airflow_provider_drift.model.report import Report
from airflow_provider_drift.model.run import RunRef, actor_of
from airflow_provider_drift.store import clock, documents
from airflow_provider_drift.store.columns import fingerprint
from airflow_provider_drift.store.database import change_among, insert_all, rows_among, writing
from airflow_provider_drift.store.events import Act, log, move
from airflow_provider_drift.store.identity import Reporter, Scopes, find_reporter, merged
from airflow_provider_drift.store.profiles import content_marks
from airflow_provider_drift.store.queries import load_issues
from airflow_provider_drift.store.reports import outline, stored_findings
from airflow_provider_drift.store.resolution import Proof, withdraw_mended
from airflow_provider_drift.store.tables import (
    NO_KEY,
    events,
    issues,
    occurrences,
    reports,
    sightings,
)
from airflow_provider_drift.store.values import UNRESOLVED, OccurrenceStatus, Recorded, State, Waiver
from airflow_provider_drift.store.verdicts import add_verdicts
from airflow_provider_drift.store.waivers import LiveWaivers

# A search reads this text of every issue, so it is kept short.
_SEARCHED_CHARACTERS = 2000


def record_report(
    report: Report,
    *,
    conn_id: str | None = None,
    run: RunRef | None = None,
    logical_date: datetime | None = None,
    rerun: Any = None,
    hidden: Sequence[Issue] = (),
    recheck_of: int | None = None,
    by: str | None = None,
) -> Recorded:
    """Store a report in one transaction: open, merge, reopen and resolve its issues.

    :param run: the task instance that reports. Its further tries count as one occurrence.
    :param logical_date: the time that the batch stands for. By default now.
    :param rerun: any JSON from which the checks can be run again. ``plan_rechecks`` gives it back.
    :param hidden: the issues that a severity filter left out. They are not stored. Without them, a
        filtered report cannot show that anything is gone.
    :param recheck_of: the id of the report whose checks this one repeats, in place of ``run``.
    :param by: who caused it, for the history. By default the task instance.
    """
    # Whatever is slow happens before the lock is taken.
    summary = outline(report)
    packed = {
        documents.manifest_key(pinned["digest"]): documents.pack_manifest(pinned)
        for pinned in report.manifest.values()
        if not pinned.get("truncated")
    }
    packed |= {fingerprint(value): documents.pack(value) for value in (summary, rerun) if value is not None}
    packed |= content_marks(report)
    row: dict[str, Any] = {
        "blocked": report.blocked,
        "is_recheck": recheck_of is not None,
        "outline": fingerprint(summary),
        "rerun": None if rerun is None else fingerprint(rerun),
    }
    with writing(conn_id, create=True) as connection:
        now = clock.now()
        reporter = find_reporter(connection, run, recheck_of, logical_date, now)
        if rerun is None and recheck_of is not None:
            row["rerun"] = connection.scalar(sa.select(reports.c.rerun).where(reports.c.id == recheck_of))
            # Already stored, so it is only attached.
            packed |= {row["rerun"]: b""} if row["rerun"] else {}
        report_id = _add_report(connection, reporter, row | {"recorded_at": now})
        documents.attach(connection, report_id, packed)
        actor = by or ("a recheck" if recheck_of is not None else actor_of(run))
        recording = _Recording(
            connection,
            report,
            reporter,
            Act(actor, now, reporter.dag_id, report_id),
            is_recheck=recheck_of is not None,
        )
        opened, reopened = recording.merge_findings()
        resolved = recording.resolve(Proof(report, hidden))
        if recheck_of is None:
            add_verdicts(connection, report, reporter, recording.act, recording.blocking())
        changed = [load_issues(connection, ids, None, now) for ids in (opened, reopened, resolved)]
        withdraw_mended(connection, report, hidden, changed[-1], now)
        return Recorded(report_id, recording.issue_ids(), *changed)


def _add_report(connection: sa.Connection, reporter: Reporter, row: dict[str, Any]) -> int:
    row = row | {
        "dag_id": reporter.dag_id,
        "run": reporter.run and asdict(reporter.run),
        "dag_run": reporter.dag_run,
        "task_instance": reporter.task_instance,
        "slot": reporter.slot,
        "logical_date": reporter.logical_date,
    }
    inserted: Any = connection.execute(reports.insert(), row).inserted_primary_key
    return int(inserted.id)


@dataclass
class _Group:
    """The findings of a report that are one issue, by their position in the report."""

    findings: dict[int, Issue]
    shown: Issue
    # Set where every one of the findings is waived.
    waiver: Waiver | None
    # Why a waiver does not apply.
    objection: str | None
    id: int = 0


class _Recording:
    def __init__(
        self, connection: sa.Connection, report: Report, reporter: Reporter, act: Act, *, is_recheck: bool
    ) -> None:
        self.connection, self.report, self.reporter, self.act = connection, report, reporter, act
        checks = [(entry["check"], entry["source"]) for entry in report.coverage]
        self.scopes = Scopes(connection, reporter, report.manifest, report.issues, checks)
        # A recheck of an old report sees only rendered paths, so its keys may not be those of the DAG.
        if not is_recheck:
            self.scopes.adopt()
        self.groups = dict(self._grouped())
        self.sources = list(dict.fromkeys([*report.manifest, *(one.source for one in self.scopes.subjects)]))

    def _grouped(self) -> Iterator[tuple[str, _Group]]:
        by_identity: dict[str, dict[int, Issue]] = defaultdict(dict)
        for position, issue in enumerate(self.report.issues):
            by_identity[self.scopes.identity(issue)][position] = issue
        live = LiveWaivers(
            self.connection, self.reporter, self.report.manifest, self.report.issues, self.act.at
        )
        for identity, findings in by_identity.items():
            each = [live.weigh(identity, finding) for finding in findings.values()]
            waivers = [one for one in each if isinstance(one, Waiver)]
            first_to_end = min(waivers, key=lambda one: one.until) if len(waivers) == len(each) else None
            objection = next((one for one in each if isinstance(one, str)), None)
            yield identity, _Group(findings, merged([*findings.values()]), first_to_end, objection)

    def issue_ids(self) -> list[int]:
        by_position = {position: group.id for group in self.groups.values() for position in group.findings}
        return [by_position[position] for position in sorted(by_position)]

    def merge_findings(self) -> tuple[list[int], list[int]]:
        """Return the ids of the issues that this opened, and of those that it reopened."""
        self.scopes.remember()
        names = [name for group in self.groups.values() for name in _latest(group.shown).values()]
        checks = [group.shown.check for group in self.groups.values()]
        fields = [group.shown.field for group in self.groups.values()]
        documents.keep_long_names(
            self.connection, [*self.sources, *checks, *fields, *names, self.reporter.dag_id]
        )

        known = {row.identity: row for row in self._issues(self.groups)}
        new = [identity for identity in self.groups if identity not in known]
        insert_all(self.connection, issues, map(self._new_issue, new))
        for row in [*known.values(), *self._issues(new)]:
            self.groups[row.identity].id = row.id
        opened = [self.groups[identity].id for identity in new]
        log(self.connection, opened, "opened", self.act)

        repeated = self._mark_earlier_tries([row.id for row in known.values()], OccurrenceStatus.REPEATED)
        updates = [
            _latest(self.groups[identity].shown)
            | {
                "known": row.id,
                "last_seen": self.act.at,
                "occurrences": row.occurrences + (row.id not in repeated),
            }
            for identity, row in known.items()
        ]
        if updates:
            self.connection.execute(issues.update().where(issues.c.id == sa.bindparam("known")), updates)
        self._add_occurrences()
        return opened, self._revise_states(list(known.values()))

    def _issues(self, identities: Any) -> list[Any]:
        return rows_among(self.connection, sa.select(issues), issues.c.identity, identities)

    def _new_issue(self, identity: str) -> dict[str, Any]:
        issue = self.groups[identity].shown
        return _latest(issue) | {
            "identity": identity,
            "scope": self.scopes.of(issue),
            "state": State.OPEN.value,
            "kind": issue.kind.value,
            "source": issue.source,
            "source_key": NO_KEY if self.scopes.inherited else self.scopes.subject(issue).key,
            "check_name": issue.check,
            "field": issue.field,
            "occurrences": 1,
            "first_seen": self.act.at,
            "last_seen": self.act.at,
        }

    def _occurrences_where(self, condition: sa.ColumnElement[bool]) -> list[Any]:
        columns = (occurrences.c.id, occurrences.c.issue_id, occurrences.c.status)
        return list(self.connection.execute(sa.select(*columns).join(reports).where(condition)))

    def _mark_earlier_tries(self, issue_ids: Sequence[int], status: OccurrenceStatus) -> set[int]:
        """Return those of the issues that this task instance had reported before."""
        wanted = set(issue_ids)
        earlier = (
            self._occurrences_where(reports.c.task_instance == self.reporter.task_instance) if wanted else []
        )
        earlier = [
            row for row in earlier if row.issue_id in wanted and row.status != OccurrenceStatus.REPEATED
        ]
        change = occurrences.update().values(status=status.value)
        change_among(self.connection, change, occurrences.c.id, [row.id for row in earlier])
        return {row.issue_id for row in earlier}

    def _add_occurrences(self) -> None:
        groups = {group.id: group for group in self.groups.values()}
        rows = (
            {
                "issue_id": group.id,
                "report_id": self.act.report_id,
                "status": OccurrenceStatus.STANDING.value,
                "findings": stored_findings(group.findings),
            }
            for group in groups.values()
        )
        insert_all(self.connection, occurrences, rows)
        earlier = sightings.delete().where(sightings.c.dag_id == self.reporter.dag_id)
        change_among(self.connection, earlier, sightings.c.issue_id, groups)
        latest = (
            {
                "issue_id": row.issue_id,
                "dag_id": self.reporter.dag_id,
                "report_id": self.act.report_id,
                "occurrence_id": row.id,
                "words": _words(groups[row.issue_id].shown),
            }
            for row in self._occurrences_where(reports.c.id == self.act.report_id)
        )
        insert_all(self.connection, sightings, latest)

    def _revise_states(self, known: list[Any]) -> list[int]:
        by_reason: dict[str, list[int]] = defaultdict(list)
        for row in known:
            group = self.groups[row.identity]
            if group.waiver is None:
                if reason := self._reason_to_reopen(row, group):
                    by_reason[reason].append(row.id)
            elif (row.state, row.waived_until) != (State.WAIVED, group.waiver.until):
                note = f"Found again, under the waiver by {group.waiver.by}."
                move(self.connection, [row.id], State.WAIVED, self.act, note=note, until=group.waiver.until)
        for reason, issue_ids in by_reason.items():
            move(self.connection, issue_ids, State.OPEN, self.act, note=reason)
        return sorted(issue_id for issue_ids in by_reason.values() for issue_id in issue_ids)

    def _reason_to_reopen(self, row: Any, group: _Group) -> str | None:
        found = group.shown
        if row.state not in UNRESOLVED:
            return "Found again."
        if row.state == State.WAIVED:
            return (
                "The waiver has expired."
                if row.waived_until <= self.act.at
                else group.objection or "Found again."
            )
        if found.severity.rank > Severity(row.severity).rank:
            return f"Now {found.severity}."
        return None

    def resolve(self, proof: Proof) -> list[int]:
        ended = set(proof.checks)
        checks = {
            scope_of(subject): subject[:2]
            for subject in self.scopes.subjects
            if subject[:2] in ended
            for scope_of in (self.scopes.of_source, self.scopes.of_batch, self.scopes.of_delivery)
        }
        # The scope of an old issue may also hold those of a namesake.
        old = {
            one.row.id: subject[:2]
            for subject, one in self.scopes.inherited
            if subject[:2] in ended and not IssueKind(one.row.kind).is_about_rows
        }
        unresolved = sa.select(issues).where(issues.c.closed_at.is_(None))
        rows = rows_among(self.connection, unresolved, issues.c.scope, checks)
        rows += [
            row
            for row in rows_among(self.connection, unresolved, issues.c.id, old)
            if row.scope not in checks
        ]
        whole = documents.whole_names(
            self.connection, (name for row in rows for name in (row.field, row.contract))
        )
        # What another run found while this one was reading may be newer than what this one read.
        began = self.act.at - timedelta(seconds=self.report.seconds)
        gone = [
            row
            for row in rows
            if proof.is_gone(
                *(checks.get(row.scope) or old[row.id]),
                IssueKind(row.kind),
                whole.get(row.field, row.field),
                whole.get(row.contract, row.contract),
            )
            and row.last_seen <= began
        ]
        if not gone:
            return []
        self._mark_earlier_tries([row.id for row in gone], OccurrenceStatus.GONE)
        held = self._standing_elsewhere([row.id for row in gone if not IssueKind(row.kind).is_about_rows])
        resolved = sorted(row.id for row in gone if row.id not in held)
        move(self.connection, resolved, State.RESOLVED, self.act)
        return resolved

    def _standing_elsewhere(self, issue_ids: list[int]) -> set[int]:
        """The issues that a mapped sibling or a later batch still has. This batch cannot resolve them."""
        own = reports.c.task_instance == self.reporter.task_instance
        first = self.connection.scalar(sa.select(sa.func.min(reports.c.id)).where(own))
        is_later = reports.c.id > first
        if (date := self.reporter.logical_date) is not None:
            its_date = reports.c.logical_date
            is_later = (its_date > date) | (is_later & (its_date.is_(None) | (its_date == date)))
        # What was found before the issue was last closed has been answered.
        is_answered = sa.exists().where(
            events.c.issue_id == occurrences.c.issue_id,
            events.c.action.in_([State.RESOLVED.value, State.CLEARED.value]),
            events.c.happened_at > reports.c.recorded_at,
        )
        standing = sa.select(occurrences.c.issue_id).join(reports)
        standing = standing.where(
            (reports.c.dag_run == self.reporter.dag_run) | is_later,
            occurrences.c.status == OccurrenceStatus.STANDING.value,
            ~is_answered,
        )
        return {
            row.issue_id for row in rows_among(self.connection, standing, occurrences.c.issue_id, issue_ids)
        }

    def blocking(self) -> list[Issue]:
        return [
            group.shown
            for group in self.groups.values()
            if group.waiver is None and group.shown.severity.reaches(self.report.fail_on)
        ]


def _latest(issue: Issue) -> dict[str, Any]:
    """The columns of an issue that follow its latest occurrence."""
    return {"severity": issue.severity.value, "contract": issue.contract, "record_id": issue.record_id}


def _words(issue: Issue) -> str:
    keys = [sample.get("key") for sample in issue.samples]
    texts = [issue.field, issue.record_id, issue.contract, issue.source, issue.kind, issue.message, *keys]
    unique = dict.fromkeys(str(text)[: _SEARCHED_CHARACTERS // 4] for text in texts if text)
    return "\n".join(unique).casefold()[:_SEARCHED_CHARACTERS]
