"""Decides when two findings are the same issue.

A scope is one check on one source and, for row findings, one batch. Within a scope, kind and field tell
issues apart. A batch is known by several aliases, and a report that shares any is about the same batch:

- the task instance and the location, so that a file mended in place and checked again is the same
  batch, while tomorrow's run over the same path or table is not;
- the bytes, or the untouched files, so that a later run over the same data repeats the issue;
- for a table, whose content nothing pins, each row finding with its evidence.
"""

from __future__ import annotations

import uuid
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, NamedTuple

import sqlalchemy as sa

from airflow_provider_drift.model.issue import Issue, IssueKind
from airflow_provider_drift.model.report import Pinned
from airflow_provider_drift.model.run import RunRef
from airflow_provider_drift.store import documents
from airflow_provider_drift.store.clock import in_utc
from airflow_provider_drift.store.columns import fingerprint
from airflow_provider_drift.store.database import insert_all, rows_among
from airflow_provider_drift.store.first_release import OldIssue, old_issues
from airflow_provider_drift.store.tables import NO_DAG, batches, reports
from airflow_provider_drift.store.tables import issues as issues_table
from airflow_provider_drift.store.values import NotFoundError, run_of


@dataclass(frozen=True)
class Reporter:
    """The task instance, or the caller outside any DAG, that records a report."""

    run: RunRef | None
    dag_run: str
    task_instance: str
    # Reports with the same slot and location are about one batch.
    slot: str
    # None only in a recheck of a report from 0.1.0.
    logical_date: datetime | None

    @property
    def dag_id(self) -> str:
        return self.run.dag_id if self.run else NO_DAG

    @property
    def gate(self) -> str:
        return fingerprint(self.dag_id, self.run and self.run.task_id)


def dag_run_key(dag_id: str, run_id: str) -> str:
    return fingerprint(dag_id, run_id)


def task_instance_key(run: RunRef) -> str:
    return fingerprint(run.dag_id, run.run_id, run.task_id, run.map_index)


def find_reporter(
    connection: sa.Connection,
    run: RunRef | None,
    recheck_of: int | None,
    logical_date: datetime | None,
    now: datetime,
) -> Reporter:
    """Identify who records a report. A recheck counts as the task instance whose checks it repeats."""
    if recheck_of is not None:
        row = connection.execute(sa.select(reports).where(reports.c.id == recheck_of)).first()
        if row is None:
            raise NotFoundError(f"There is no report {recheck_of} to recheck.")
        return Reporter(run_of(row.run), row.dag_run, row.task_instance, row.slot, row.logical_date)
    date = in_utc(logical_date or now)
    if run is None:
        # Outside a DAG each call counts as a run, and only its date tells one batch from the next.
        return Reporter(
            None, call := uuid.uuid4().hex, call, fingerprint(date if logical_date else now.date()), date
        )
    return Reporter(run, dag_run_key(run.dag_id, run.run_id), own := task_instance_key(run), own, date)


def references(check: str, manifest: Mapping[str, Pinned]) -> list[Pinned]:
    """The sources that a key check compares with."""
    return [manifest[name] for name in sorted(manifest) if check in _checks(manifest[name], "reference_of")]


def _checks(pinned: Pinned, *roles: Literal["checks", "reference_of"]) -> list[str]:
    return [check for role in roles for check in pinned["source"][role]] if "source" in pinned else []


def name_of(entry: str, pinned: Pinned) -> str:
    return pinned["source"]["name"] if "source" in pinned else entry


def key_of(name: str, pinned: Pinned | None) -> str:
    if pinned and "source" in pinned:
        return pinned["source"]["key"]
    return fingerprint(name, pinned and pinned["conn_id"])


def pins_of(manifest: Mapping[str, Pinned], check: str, source: str) -> list[Pinned | None]:
    """The sources of this name that a check read. A table and its copy elsewhere make two."""
    read: list[Pinned | None] = [
        pinned
        for entry, pinned in manifest.items()
        if name_of(entry, pinned) == source and check in _checks(pinned, "checks", "reference_of")
    ]
    return read or [manifest.get(source)]


def pinned_of(manifest: Mapping[str, Pinned], issue: Issue) -> Pinned | None:
    pins = pins_of(manifest, issue.check, issue.source)
    return next(
        (one for one in pins if key_of(issue.source, one) == issue.details.get("source_key")), pins[0]
    )


def input_digest(pinned: Pinned) -> str:
    """The digest of what was read. After a split, the manifest's own digest is that of the good output."""
    return str(pinned.get("details", {}).get("input_digest", pinned["digest"]))


class Subject(NamedTuple):
    """One check on one source."""

    check: str
    source: str
    key: str


class Scopes:
    """The scopes of one report.

    :param checks: pairs of check and source name, besides those of the findings.
    """

    def __init__(
        self,
        connection: sa.Connection,
        reporter: Reporter,
        manifest: Mapping[str, Pinned],
        findings: Sequence[Issue],
        checks: Iterable[tuple[str, str]] = (),
    ) -> None:
        self._connection, self._manifest, self._slot = connection, manifest, reporter.slot
        by_subject = defaultdict(list)
        for issue in findings:
            by_subject[self.subject(issue)].append(issue)
        pins = {
            Subject(check, source, key_of(source, pinned)): pinned
            for check, source in {*checks, *((issue.check, issue.source) for issue in findings)}
            for pinned in pins_of(manifest, check, source)
        }
        self._aliases = {
            subject: _aliases(subject, pinned, reporter.slot, manifest, by_subject[subject])
            for subject, pinned in pins.items()
        }
        self._faulty = {self.subject(issue) for issue in findings if issue.kind.is_about_rows}
        self.subjects = list(pins)
        # Old issues that this report's sources continue, and by today's identity those about no batch.
        self.inherited: list[tuple[Subject, OldIssue]] = []
        self._former: dict[str, str] = {}
        self._unstored: dict[str, str] = {}
        for old in old_issues(connection, reporter.run, manifest):
            subject = Subject(old.check, old.pinned["source"]["name"], old.pinned["source"]["key"])
            self.inherited.append((subject, old))
            if old.findings[0].kind.is_about_rows:
                then = next(one for one in old.manifest.values() if one["source"] == old.pinned["source"])
                aliases = _aliases(subject, then, old.row.slot, old.manifest, old.findings)
                self._unstored |= dict.fromkeys(aliases, old.row.scope)
            else:
                self._former[_identity(self.of_source(subject), old.findings[0])] = old.row.identity
        wanted = [*self._unstored, *(alias for aliases in self._aliases.values() for alias in aliases)]
        self._stored: dict[str, str] = {
            row.alias: row.scope
            for row in rows_among(connection, sa.select(batches), batches.c.alias, set(wanted))
        }
        self._known = self._unstored | self._stored
        for row in rows_among(
            connection, sa.select(issues_table.c.identity), issues_table.c.identity, self._former
        ):
            del self._former[row.identity]

    def subject(self, issue: Issue) -> Subject:
        return Subject(issue.check, issue.source, key_of(issue.source, pinned_of(self._manifest, issue)))

    def of_source(self, subject: Subject) -> str:
        return fingerprint("source", subject.check, subject.key)

    def of_batch(self, subject: Subject) -> str:
        aliases = self._aliases[subject]
        return next((self._known[alias] for alias in aliases if alias in self._known), aliases[0])

    def of_delivery(self, subject: Subject) -> str:
        """The same bytes on another date are another delivery, since the date decides what is healthy."""
        return fingerprint("delivery", subject.check, subject.key, self._slot)

    def of(self, issue: Issue) -> str:
        if issue.is_about_health:
            return self.of_delivery(self.subject(issue))
        return (self.of_batch if issue.kind.is_about_rows else self.of_source)(self.subject(issue))

    def identity(self, issue: Issue) -> str:
        identity = _identity(self.of(issue), issue)
        return self._former.get(identity, identity)

    def adopt(self) -> None:
        """Give the inherited issues their source's key, after which they are like any other."""
        documents.keep_long_names(self._connection, (name for one, _ in self.inherited for name in one))
        for subject, old in self.inherited:
            values = {"source_key": subject.key, "source": subject.source, "check_name": subject.check}
            if not IssueKind(old.row.kind).is_about_rows:
                values["scope"] = self.of_source(subject)
                if (
                    self._former.get(identity := _identity(values["scope"], old.findings[0]))
                    == old.row.identity
                ):
                    values["identity"] = identity
            self._connection.execute(issues_table.update().where(issues_table.c.id == old.row.id), values)
        self._former, self.inherited = {}, []

    def remember(self) -> None:
        """Note the aliases of batches that have row findings. Nothing will ask for the others."""
        scopes = {
            alias: self.of_batch(subject)
            for subject, aliases in self._aliases.items()
            if subject in self._faulty or self._known.keys() & aliases
            for alias in aliases
        }
        new = (item for item in (scopes | self._unstored).items() if item[0] not in self._stored)
        insert_all(self._connection, batches, ({"alias": alias, "scope": scope} for alias, scope in new))


def _identity(scope: str, issue: Issue) -> str:
    return fingerprint(scope, issue.kind, issue.field)


def _aliases(
    subject: Subject, pinned: Pinned | None, slot: str, manifest: Mapping[str, Pinned], findings: list[Issue]
) -> list[str]:
    check, source, key = subject
    aliases = [fingerprint("slot", (check, source, pinned and location_of(pinned)), slot)]
    if pinned is None:
        return aliases
    is_reference = check in _checks(pinned, "reference_of")
    sources = [one for one in manifest.values() if check in _checks(one, "checks")]
    partners = sources if is_reference else references(check, manifest)
    # The same file against another day's reference is another comparison.
    compared = [location_of(one) for one in partners]
    if not _is_fixed(pinned):
        place = (check, key, location_of(pinned), compared)
        aliases += [fingerprint("rows", place, _evidence(one)) for one in findings if one.kind.is_about_rows]
    if content := pinned.get("content"):
        aliases.append(fingerprint("bytes", check, key, content, compared))
        if partners and all(contents := [one.get("content") for one in partners]):
            aliases.append(fingerprint("bytes", check, key, content, contents))
    if _is_fixed(pinned):
        aliases.append(fingerprint("files", check, key, input_digest(pinned), compared))
    return aliases


def _is_fixed(pinned: Pinned) -> bool:
    """Whether an equal digest proves equal rows. It does not for a table, or where no file matched."""
    return bool(pinned.get("content") or pinned.get("details", {}).get("input_files", pinned.get("count")))


def _evidence(issue: Issue) -> str:
    rows = (
        fingerprint(one["key"] or one["location"], one["values"], one.get("reference_values"))
        for one in issue.samples
    )
    # The samples of a longer finding need not be the same rows each time.
    digest = issue.details.get("rows_digest") if len(issue.samples) < issue.count else None
    return fingerprint(issue.kind, issue.field, issue.count, digest or sorted(rows))


def location_of(pinned: Pinned) -> tuple[str | None, list[str]]:
    bundle = pinned["source"].get("bundle", "") if "source" in pinned else ""
    return pinned["conn_id"], sorted(location.removeprefix(bundle) for location in pinned["location"])


def merged(findings: Sequence[Issue]) -> Issue:
    """Show as one the findings of a report that share an identity, such as two unreadable files."""
    worst = max(findings, key=lambda finding: finding.severity.rank)
    if len(findings) == 1:
        return worst
    return replace(
        worst,
        message="\n".join(dict.fromkeys(finding.message for finding in findings)),
        record_id=worst.record_id if len({finding.record_id for finding in findings}) == 1 else None,
        count=sum(finding.count for finding in findings),
        samples=[sample for finding in findings for sample in finding.samples],
    )
