"""Decides whether a split rejected too many rows, and publishes its outputs."""

from __future__ import annotations

from dataclasses import dataclass, replace

from airflow_provider_drift.checks.findings import FindingKey
from airflow_provider_drift.checks.plan import Validation
from airflow_provider_drift.checks.severity import of_rejected_rows
from airflow_provider_drift.gate.verdict.issues import CheckedIssue
from airflow_provider_drift.model.checks import Load
from airflow_provider_drift.model.issue import CRITICAL, Issue, IssueKind
from airflow_provider_drift.model.phrases import counted
from airflow_provider_drift.model.report import Pinned
from airflow_provider_drift.scan.base import Scan, SplitResult
from airflow_provider_drift.scan.outputs import format_of
from airflow_provider_drift.sources.base import digest_of


@dataclass(frozen=True)
class Splitting:
    scan: Scan
    validation: Validation
    result: SplitResult

    @property
    def rejects(self) -> bool:
        """Whether bad rows have a place to go. Otherwise all rows are written, or none."""
        return self.validation.check.split.rejected is not None

    @property
    def rejects_all(self) -> bool:
        return bool(self.rejects and self.result.rejected_rows and not self.result.good_rows)

    def cannot_write(self, issue: Issue) -> bool:
        """Whether letting the issue pass would lose a row or a value."""
        findings, own = self.scan.findings, FindingKey(self.validation.name, issue.kind, issue.field)
        if issue.kind is IssueKind.TYPE_CHANGED and own in findings.schema:
            return any(difference.severity is CRITICAL for difference in findings.schema[own].parts)
        return not self.rejects and own in findings.rows and findings.rows[own].severity is CRITICAL

    @property
    def excess(self) -> str | None:
        """Why there are too many rejects for the rest to load, if there are."""
        split, rejected = self.validation.check.split, self.result.rejected_rows
        total = rejected + self.result.good_rows
        if split.max_rejected_rows is not None and rejected > split.max_rejected_rows:
            return f"more than max_rejected_rows={split.max_rejected_rows}"
        if split.max_rejected_share is not None and rejected and rejected / total > split.max_rejected_share:
            return f"more than max_rejected_share={split.max_rejected_share}"
        if rejected and rejected == total:
            return "which leaves nothing to load"
        if split.max_rejected_rows is None and split.max_rejected_share is None and 10 * rejected > total:
            return "more than a tenth. To allow more, set the Split's max_rejected_share or max_rejected_rows"
        return None

    @property
    def summary(self) -> str:
        rejected = self.result.rejected_rows
        return f"The split rejected {rejected:,} of {counted(rejected + self.result.good_rows, 'row')}"

    @property
    def _partly_omitted(self) -> set[str]:
        """The written columns in which an omission would become a null that is wrong there."""
        check = self.validation.check
        can_omit = format_of(check.split.good or "") == "jsonl" and not isinstance(check, Load)
        # A merge would put it over the value that the table has.
        overwrites = isinstance(check, Load) and check.mode == "merge"
        return {
            field.name
            for field in self.validation.contract.fields
            if overwrites
            or (field.is_left_out and field.default is None and not (can_omit and field.required))
        }.intersection([*self.result.columns, *self.validation.transforms])

    def weigh(self, found: CheckedIssue) -> CheckedIssue:
        """Rows that were set aside do not block, unless they are too many."""
        issue, check = found.issue, self.validation.check
        if issue.kind is IssueKind.RULE_FAILED and issue.severity is not CRITICAL:
            return found
        is_about_source = issue.source == self.scan.plan.source.name
        # In a load, the contract's own checks say what is absent.
        is_about_output = found.check is check or (isinstance(check, Load) and is_about_source)
        if is_about_output and issue.kind is IssueKind.MISSING_FIELD and issue.field in self._partly_omitted:
            advice = (
                "Other rows have it, so these would get a null unless the output leaves it out. "
                "Give it to all rows or to none, or check the two kinds apart."
            )
            blocking = replace(issue, severity=CRITICAL, message=f"{issue.message} {advice}")
            return replace(found, issue=blocking, is_pinned=True)
        if found.check is not check:
            is_set_aside = issue.check in self.validation.rejects_for and is_about_source
            return self._set_aside(found) if is_set_aside and issue.kind.is_about_rows else found
        if issue.kind is IssueKind.EXTRA_FIELD and isinstance(found.check, Load):
            return self._without_column(found)
        if issue.kind is IssueKind.TYPE_CHANGED and issue.severity is CRITICAL:
            # Its values did not convert, so at a lower severity they would load as nulls.
            return replace(found, is_pinned=True)
        if not issue.kind.is_about_rows:
            return found
        return self._set_aside(found) if self.rejects else replace(found, is_pinned=True)

    def _without_column(self, found: CheckedIssue) -> CheckedIssue:
        """A field that the contract has is wanted, so a table without it would lose its values."""
        issue, plan, table = found.issue, self.scan.plan, self.validation.check.inherit.name
        if plan.contract is None:
            return replace(
                found, issue=replace(issue, message=f"{issue.message} {table} has no such column.")
            )
        if issue.field not in plan.contract.paths:
            return found
        message = (
            f"{plan.label}.{issue.field}: the contract has it, but {table} has no such column, "
            "so its values would be lost. Add the column, or load with evolve=True."
        )
        return replace(found, issue=replace(issue, severity=CRITICAL, message=message))

    def _set_aside(self, found: CheckedIssue) -> CheckedIssue:
        issue = replace(found.issue, severity=of_rejected_rows(are_too_many=bool(excess := self.excess)))
        if excess:
            blocking = replace(issue, message=f"{issue.message} {self.summary}, {excess}.")
            return replace(found, issue=blocking, is_pinned=True)
        return replace(found, issue=replace(issue, details=issue.details | {"rejected": True}))

    def publish(self, pinned: Pinned, *, blocked: bool) -> Pinned:
        """Put the outputs in place. The manifest's entry then names the good rows, if they may load."""
        result = self.result
        # First, so that no moment has the good rows of one try beside the rejects of another.
        result.good.withdraw()
        result.rejected.publish()
        facts: dict[str, object] = {"good_rows": result.good_rows, "rejected_rows": result.rejected_rows}
        facts |= {"rejected": result.rejected.path} if result.rejected.path else {}
        if blocked or not result.good.path:
            return pinned | {"details": pinned.get("details", {}) | facts}
        files = result.good.publish()
        good: Pinned = {
            "kind": "files",
            "source": pinned["source"],
            "conn_id": result.good.conn_id,
            "location": pinned["location"],
            "digest": digest_of([pinned["digest"], result.good.path]),
            "count": len(files),
            "files": [{"path": path, "size": size, "token": token} for path, size, token in files],
            "details": facts
            | {
                "good": result.good.path,
                "input_digest": pinned["digest"],
                "input_files": len(pinned.get("files", ())),
            },
        }
        return good | {"content": pinned["content"]} if "content" in pinned else good
