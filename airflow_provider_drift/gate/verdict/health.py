"""The profile that a recorded run keeps of each source, and which findings about a batch are news."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from airflow_provider_drift.checks.health.limits import leaves_no_time
from airflow_provider_drift.gate.options import Options
from airflow_provider_drift.gate.steps import Pass
from airflow_provider_drift.gate.verdict.issues import CheckedIssue
from airflow_provider_drift.model.issue import Issue, IssueKind
from airflow_provider_drift.model.report import Identity, Profile
from airflow_provider_drift.model.types import is_within
from airflow_provider_drift.sources.base import Opened


def profiles_of(passes: Sequence[Pass], options: Options) -> dict[Opened, Profile]:
    """For each source that was read whole. Of two passes over one, that with more measures counts."""
    ordered = sorted(
        passes, key=lambda one: (one.plan.compares_columns, len(one.scan.findings.measures.filled))
    )
    whole = (one for one in ordered if one.plan.keeps_profile and not one.scan.findings.unread_parts)
    return {one.bound.opened: _profile(one, options) for one in whole}


def _profile(pass_: Pass, options: Options) -> Profile:
    plan, findings = pass_.plan, pass_.scan.findings
    profile = findings.measures.profile(
        findings.rows_read,
        is_secret=plan.hides,
        may_name=lambda path: plan.shown_name(path) == path and not options.secrets.are_in(path),
    )
    if options.interval_end not in (None, options.logical_date) and options.interval_end:
        profile["interval_end"] = options.interval_end.isoformat()
    return profile


def with_waiver(profile: Profile, source: Identity, issues: Sequence[Issue]) -> Profile:
    own = (issue for issue in issues if issue.source == source["name"] and issue.is_about_health)
    is_waived = any(issue.waiver and issue.kind is not IssueKind.STALE for issue in own)
    return profile | {"waived": True} if is_waived else profile


def unexplained(of_batch: Sequence[CheckedIssue], others: Sequence[CheckedIssue]) -> Iterator[CheckedIssue]:
    """Leave out what follows from another finding that is at least as severe."""
    for found in of_batch:
        causes = (
            one.issue for one in (*of_batch, *others) if one.issue.severity.reaches(found.issue.severity)
        )
        if not any(_explains(cause, found.issue) for cause in causes):
            yield found


def _explains(cause: Issue, issue: Issue) -> bool:
    if issue.kind is IssueKind.VOLUME:
        # Sunday's file is too small for a Monday.
        return cause.kind is IssueKind.REPEATED_BATCH and "learned" in issue.details
    if issue.kind is IssueKind.STALE:
        return leaves_no_time(cause, issue)
    if issue.kind is not IssueKind.NULL_SHARE or not (cause.field and issue.field):
        return False
    is_same = cause.kind is IssueKind.NULL_VALUE and cause.count >= issue.details["nulls"]
    return is_within(issue.field, cause.field) and (is_same or cause.kind is IssueKind.MISSING_FIELD)
