"""Finds the waiver that covers a finding, or the reason why none does.

A waiver names the report in which the person saw the fault, and the DAGs that had reported it by then. It
covers that fault in no more files or rows, with no worse values. ``terms`` says so beforehand and
``objection`` decides it afterwards, so a change to one is a change to both.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from airflow_provider_drift.checks.health.limits import is_no_worse
from airflow_provider_drift.model.issue import MASK, UNREAD_KINDS, Issue, IssueKind, Sample
from airflow_provider_drift.model.phrases import counted, shape, some
from airflow_provider_drift.model.report import Pinned
from airflow_provider_drift.model.run import RunRef
from airflow_provider_drift.store import clock, documents
from airflow_provider_drift.store.columns import fingerprint
from airflow_provider_drift.store.database import reading, rows_among
from airflow_provider_drift.store.filters import DagIds, of_dags
from airflow_provider_drift.store.identity import (
    Reporter,
    Scopes,
    find_reporter,
    input_digest,
    location_of,
    pinned_of,
    references,
)
from airflow_provider_drift.store.tables import issues as issues_table
from airflow_provider_drift.store.tables import occurrences, reports, waivers
from airflow_provider_drift.store.values import Waiver

_FACTS = ("expected", "found", "change", "renamed_to", "reference")
# Their digest names them, and says nothing of their rows.
_LIVE_KINDS = ("table", "query")


@dataclass(frozen=True)
class FindingInBatch:
    """A finding, with the batch that it was found in."""

    finding: Issue
    manifest: Mapping[str, Pinned]
    # The same for all tries of one task instance.
    slot: str

    def objection(self, later: FindingInBatch) -> str | None:
        """Why a waiver of this fault does not cover a later finding of the same issue, if it does not."""
        then, now = self.finding, later.finding
        if then.severity is not now.severity:
            return f"it is for a {then.severity} finding, and this one is {now.severity}"
        if then.contract != now.contract:
            return "it is for another contract"
        for name in _FACTS:
            if (old := then.details.get(name)) != (new := now.details.get(name)):
                differs = f"{name.replace('_', ' ')}: {old or 'none'} then, {new or 'none'} now"
                return f"it is for another fault ({differs})"
        if then.is_about_health:
            return None if is_no_worse(then, now) else "this batch is further off than the one it is for"
        if now.count > then.count:
            return f"it is for {self._extent}, and this is about {now.count:,}"
        if then.kind in UNREAD_KINDS:
            # Every empty delivery has the same bytes, so the place must be the same too.
            causes = [
                (one.finding.message, one._pinned and location_of(one._pinned)) for one in (self, later)
            ]
            is_same = causes[0] == causes[1] and _is_same(self._pinned, later._pinned)
            return None if is_same else "it is for other data, or another cause"
        if then.kind.is_about_rows:
            return (
                None
                if self._has_rows_of(later)
                else "these are not known to be the rows and values it is for"
            )
        if self._spares_files and not later._spares_files:
            return "it is for some of the files, and this is about all of them"
        if then.kind is IssueKind.LAYOUT_CHANGED and "found" not in then.details:
            return None if then.message == now.message else "it is for another layout"
        further = now.details.get("also_found")
        if further and further != then.details.get("also_found") and not self._is_unchanged(later):
            return f"it is not for {further}"
        return self._greater_loss(later)

    @property
    def terms(self) -> str:
        """What a waiver of it covers."""
        finding, details = self.finding, self.finding.details
        if held := details.get("holds_back"):
            return f"Nothing: this fault stands in the way of {held}, and a waiver never lifts another check."
        if finding.is_about_health:
            return "This one batch, in a rerun of this run, if it is no further off. It sets no new normal."
        if finding.kind in UNREAD_KINDS:
            unread = " What cannot be read is not checked." if finding.kind is IssueKind.UNREADABLE else ""
            where = "in this table" if self._is_live else "while the data is unchanged"
            return f"This very fault, {where}.{unread}"
        if finding.kind.is_about_rows:
            if not self._shows_every_row:
                return f"The {self._extent} of this finding, {self._while_unchanged}."
            rows = f"The {self._extent} in the evidence, with the values shown"
            batch = "a table with the same finding" if self._is_live else "the same bytes"
            return f"{rows}, in {batch} or in a rerun of this run."
        found = ", ".join(details[name] for name in ("found", "also_found") if details.get(name))
        which = {
            IssueKind.MISSING_FIELD: f"{finding.field} missing",
            IssueKind.EXTRA_FIELD: f"The undeclared field {finding.field}",
            IssueKind.TYPE_CHANGED: f"{finding.field} as {found}",
        }.get(finding.kind, f"This layout ({found or 'as found'})")
        if "lost_rows" in details and not details.get("forms"):
            return f"{which}, {self._while_unchanged}, since not all of the affected rows are known."
        limits = [f"in at most {self._extent} of a batch"]
        limits += ["never in all of its files"] if self._spares_files else []
        if forms := details.get("forms"):
            like = f"with values like {some(forms, len(forms), shown=20)} (9 stands for any digit)"
            limits += [f"in at most {counted(details['lost_rows'], 'row')}", like]
        return f"{which}, {', '.join(limits)}."

    @property
    def _pinned(self) -> Pinned | None:
        return pinned_of(self.manifest, self.finding)

    @property
    def _inputs(self) -> list[Pinned | None]:
        other = self.manifest.get(self.finding.details.get("reference", self.finding.source))
        return [self._pinned, other, *references(self.finding.check, self.manifest)]

    @property
    def _is_live(self) -> bool:
        return self._pinned is not None and self._pinned["kind"] in _LIVE_KINDS

    @property
    def _is_fixed(self) -> bool:
        """Whether equal digests prove that all that the check read is the same."""
        return all(pinned and pinned["kind"] not in _LIVE_KINDS for pinned in self._inputs)

    @property
    def _extent(self) -> str:
        unit = "table" if self._is_live else "file"
        return counted(self.finding.count, "row" if self.finding.kind.is_about_rows else unit)

    @property
    def _spares_files(self) -> bool:
        pinned: Mapping[str, Any] = self._pinned or {}
        return bool(self.finding.count < pinned.get("details", {}).get("input_files", pinned.get("count", 0)))

    @property
    def _shows_every_row(self) -> bool:
        samples = self.finding.samples
        if len(samples) < max(self.finding.count, 1):
            return False
        # A table cannot be told by its bytes, but the place of a row tells it from others with masked values.
        return not any(MASK in one["location"] if self._is_live else _is_masked(one) for one in samples)

    @property
    def _while_unchanged(self) -> str:
        if self._is_fixed:
            return "only while the data is unchanged"
        if "rows_digest" in self.finding.details:
            return "only while every affected row is unchanged"
        return "only in a rerun of this run with the same count and samples (other rows may differ unseen)"

    def _has_rows_of(self, later: FindingInBatch) -> bool:
        if self._shows_every_row and later._shows_every_row and _shown(later.finding) <= _shown(self.finding):
            return True
        # Under a changed contract, the same data can be at fault for other reasons.
        then, now = ({sample.get("reason") for sample in one.finding.samples} for one in (self, later))
        return now <= then and self._is_unchanged(later)

    def _is_unchanged(self, later: FindingInBatch) -> bool:
        """Whether rows that nobody saw are still the same."""
        then, now = self.finding, later.finding
        if then.count != now.count:
            return False
        if "rows_digest" in then.details:
            return bool(then.details["rows_digest"] == now.details.get("rows_digest"))
        pairs = list(zip(self._inputs, later._inputs, strict=False))
        is_alike = self._is_fixed or (self.slot == later.slot and _shown(then) == _shown(now))
        return is_alike and all(_is_same(*pair) for pair in pairs)

    def _greater_loss(self, later: FindingInBatch) -> str | None:
        """Drift that affects only some rows is also bounded by their number and the form of their values."""
        then, now = self.finding.details, later.finding.details
        # A field that whole files lacked may as well be missing from some of their records.
        is_whole = self.finding.kind is IssueKind.MISSING_FIELD and "lost_rows" not in then
        if "lost_rows" not in now or is_whole:
            return None if "lost_rows" not in then else "it is for some rows, and this is about whole files"
        if now["lost_rows"] > then.get("lost_rows", now["lost_rows"]):
            return f"it is for {counted(then['lost_rows'], 'row')}, and this is about {now['lost_rows']:,}"
        if then.get("forms") and now.get("forms"):
            others = [form for form in now["forms"] if form not in then["forms"]]
            return f"it is not for values like {some(others, len(others))}" if others else None
        return None if self._is_unchanged(later) else "these are not known to be the values it is for"


def _is_same(then: Pinned | None, now: Pinned | None) -> bool:
    if then is None or now is None:
        return then is now
    facts: list[Mapping[str, Any]] = [then, now]
    if all(contents := [pinned.get("content") for pinned in facts]):
        return bool(contents[0] == contents[1])
    return location_of(then) == location_of(now) and input_digest(then) == input_digest(now)


def _shown(finding: Issue) -> Counter[str]:
    def row(sample: Sample) -> Any:
        return sample["location"] if _is_masked(sample) else sample.get("key") or sample["location"]

    return Counter(
        fingerprint(row(one), one.get("values"), one.get("reference_values"), one.get("reason"))
        for one in finding.samples
    )


def _is_masked(sample: Sample) -> bool:
    texts = [
        sample.get("key"),
        *sample.get("values", {}).values(),
        *sample.get("reference_values", {}).values(),
    ]
    return any(MASK in text or shape(text) == text for text in texts if text)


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
        reporter = find_reporter(connection, run, recheck_of, logical_date, now)
        scopes = Scopes(connection, reporter, manifest, issues)
        live = LiveWaivers(connection, reporter, manifest, issues, now)
        return [live.weigh(scopes.identity(issue), issue) for issue in issues]


class StoredFaults:
    """The faults that reports showed. Each report's manifest is loaded once."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self._manifests: dict[str, Any] = {}

    def as_of(
        self, issue_id: int, report_id: int, dag_ids: DagIds = None
    ) -> tuple[int, list[FindingInBatch]]:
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
            FindingInBatch(Issue.from_dict(one), manifest, row.slot) for one in row.findings.values()
        ]


def is_within(faults: Sequence[FindingInBatch], seen: Sequence[FindingInBatch]) -> bool:
    return all(any(known.objection(fault) is None for known in seen) for fault in faults)


class LiveWaivers:
    """The waivers in force that may apply to the findings of one report."""

    def __init__(
        self,
        connection: sa.Connection,
        reporter: Reporter,
        manifest: Mapping[str, Pinned],
        findings: Sequence[Issue],
        now: datetime,
    ) -> None:
        self._reporter, self._manifest = reporter, manifest
        self._by_finding_key: dict[Any, list[tuple[Any, FindingInBatch]]] = defaultdict(list)
        query = sa.select(issues_table.c.identity, waivers).join(waivers).where(waivers.c.expires_at > now)
        stored = StoredFaults(connection)
        for row in rows_among(connection, query, issues_table.c.source, {one.source for one in findings}):
            for fault in stored.as_of(row.issue_id, row.report_id)[1]:
                self._by_finding_key[_finding_key(fault.finding)].append((row, fault))

    def weigh(self, identity: str, finding: Issue) -> Waiver | str | None:
        """The waiver that covers it and ends last, or else why the nearest one does not."""
        found, objections = FindingInBatch(finding, self._manifest, self._reporter.slot), []
        for row, seen in sorted(
            self._by_finding_key[_finding_key(finding)], key=lambda one: one[0].expires_at
        )[::-1]:
            objection = seen.objection(found)
            if self._reporter.dag_id not in row.dag_ids:
                objection = "it is only for the DAGs that had reported the fault"
            elif held := finding.details.get("holds_back"):
                objection = f"this fault stands in the way of {held}, and a waiver never lifts another check"
            elif row.identity != identity and (finding.is_about_health or not objection):
                is_of_batch = finding.kind.is_about_rows or finding.is_about_health
                objection = f"it is for another {'batch' if is_of_batch else 'source of this name'}"
            if objection is None:
                return Waiver(row.issue_id, row.actor, row.reason, row.granted_at, row.expires_at)
            distance = (self._reporter.dag_id not in row.dag_ids, row.identity != identity)
            objections.append((distance, f"The waiver of issue {row.issue_id} does not apply: {objection}."))
        return min(objections, key=lambda one: one[0])[1] if objections else None


def _finding_key(finding: Issue) -> tuple[str, str, str, str | None]:
    return finding.check, finding.source, finding.kind, finding.field
