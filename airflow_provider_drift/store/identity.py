"""When two findings are the same issue.

A scope is one check on one source and, for row findings, one batch. Within a scope, kind and field tell
issues apart. A batch is known by two aliases, and a report that shares either is about the same batch:

- the task instance and the location, so that a file mended in place and checked again is the same
  batch, while tomorrow's run over the same path or table is not;
- the location and the exact files, so that a later run over unchanged files repeats the issue.
"""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import sqlalchemy as sa

from airflow_provider_drift.model.issue import Issue
from airflow_provider_drift.model.report import Pinned
from airflow_provider_drift.model.run import RunRef
from airflow_provider_drift.store.columns import fingerprint
from airflow_provider_drift.store.database import insert_all, rows_among
from airflow_provider_drift.store.tables import NO_DAG, batches, reports
from airflow_provider_drift.store.values import NotFoundError, run_of


@dataclass(frozen=True)
class Origin:
    """Who reports."""

    run: RunRef | None
    dag_run: str
    task_instance: str
    # Reports with the same slot and location are about one batch.
    slot: str

    @property
    def dag_id(self) -> str:
        return self.run.dag_id if self.run else NO_DAG


def dag_run_key(dag_id: str, run_id: str) -> str:
    return fingerprint(dag_id, run_id)


def task_instance_key(run: RunRef) -> str:
    return fingerprint(run.dag_id, run.run_id, run.task_id, run.map_index)


def find_origin(
    connection: sa.Connection, run: RunRef | None, recheck_of: int | None, now: datetime
) -> Origin:
    """A recheck speaks for the task instance whose checks it repeats."""
    if recheck_of is not None:
        row = connection.execute(sa.select(reports).where(reports.c.id == recheck_of)).first()
        if row is None:
            raise NotFoundError(f"There is no report {recheck_of} to recheck.")
        return Origin(run_of(row.run), row.dag_run, row.task_instance, row.slot)
    if run is None:
        # Outside a DAG each call counts as a run, and only the calendar tells one batch from the next.
        return Origin(None, call := uuid.uuid4().hex, call, fingerprint(now.date()))
    return Origin(run, dag_run_key(run.dag_id, run.run_id), task_instance_key(run), task_instance_key(run))


def references(check: str, manifest: Mapping[str, Pinned]) -> list[Pinned]:
    """The sources that a key check compares with, which its name spells out."""
    return [manifest[name] for name in sorted(manifest) if f" -> {name}:" in check]


def input_digest(pinned: Pinned) -> str:
    """Of what was read. After a split the manifest names the good output instead."""
    return str(pinned.get("details", {}).get("input_digest", pinned["digest"]))


def pins_content(pinned: Pinned | None) -> bool:
    """Whether an equal digest proves equal rows. A table's digest does not."""
    return pinned is not None and bool(pinned.get("details", {}).get("input_files", pinned.get("files")))


class Scopes:
    """The scopes of one report."""

    def __init__(
        self,
        connection: sa.Connection,
        origin: Origin,
        manifest: Mapping[str, Pinned],
        checks: Iterable[tuple[str, str]],
    ) -> None:
        self._connection = connection
        self._aliases = {pair: _aliases(*pair, origin, manifest) for pair in set(checks)}
        wanted = [alias for aliases in self._aliases.values() for alias in aliases]
        found = rows_among(connection, sa.select(batches), batches.c.alias, wanted)
        self._known: dict[str, str] = {row.alias: row.scope for row in found}

    def of_source(self, check: str, source: str) -> str:
        return fingerprint(check, source)

    def of_batch(self, check: str, source: str) -> str:
        aliases = self._aliases[check, source]
        return next((self._known[alias] for alias in aliases if alias in self._known), aliases[0])

    def of(self, issue: Issue) -> str:
        return (self.of_batch if issue.kind.is_about_rows else self.of_source)(issue.check, issue.source)

    def identity(self, issue: Issue) -> str:
        return fingerprint(self.of(issue), issue.kind, issue.field)

    def remember(self, issues: Iterable[Issue]) -> None:
        """Note the aliases of batches that have row findings. Nothing will ask for the others."""
        faulty = {(issue.check, issue.source) for issue in issues if issue.kind.is_about_rows}
        rows = [
            {"alias": alias, "scope": self.of_batch(*pair)}
            for pair, aliases in self._aliases.items()
            if pair in faulty or self._known.keys() & aliases
            for alias in aliases
            if alias not in self._known
        ]
        insert_all(self._connection, batches, rows)


def _aliases(check: str, source: str, origin: Origin, manifest: Mapping[str, Pinned]) -> list[str]:
    pinned = manifest.get(source)
    place = (check, source, pinned and location_of(pinned))
    aliases = [fingerprint("slot", place, origin.slot)]
    if pinned and pins_content(pinned):
        # The same file against another day's reference is another comparison.
        compared = [location_of(reference) for reference in references(check, manifest)]
        aliases.append(fingerprint("content", place, input_digest(pinned), compared))
    return aliases


def location_of(pinned: Pinned) -> tuple[str | None, list[str]]:
    return pinned["conn_id"], sorted(pinned["location"])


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
