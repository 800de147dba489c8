"""Announces a gate's result: notifiers, asset events, and advice at the end of the log."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow.sdk import Asset

from airflow_provider_drift.model.issue import DRIFT_KINDS, IssueKind
from airflow_provider_drift.model.phrases import printable
from airflow_provider_drift.model.report import Report
from airflow_provider_drift.operators.links import page_url

if TYPE_CHECKING:
    from airflow_provider_drift.store import Recorded

# Chat services refuse long messages.
MAX_LINES = 10
MAX_LINKS = 3
AFTER_CONFIG_ERROR = (
    "No data is at fault, and a retry cannot help. Mend the declaration, then rerun the gate."
)
# By the proposal's state.
_PROPOSALS = {
    "pending": "If the change is intended, accept proposal {id}, then rerun the gate: {url}",
    "ignored": "Proposal {id} for this change was ignored. Undo the change, or accept it after all: {url}",
    "accepted": "Proposal {id} is accepted. Deploy the edited contract file, then rerun the gate: {url}",
}


def announce(context: Any, notifiers: Sequence[Any], report: Report, recorded: Recorded, log: Any) -> None:
    """Call the notifiers if issues have opened or reopened. One that fails changes no verdict."""
    fresh = {stored.id for stored in (*recorded.opened, *recorded.reopened)}
    issues = [
        issue.to_dict() | {"id": number}
        for issue, number in zip(report.issues, recorded.issue_ids, strict=True)
        if number in fresh and not issue.waiver
    ]
    lines = [printable(f"{issue['severity']}: {issue['message']}") for issue in issues[:MAX_LINES]]
    lines += [f"And {len(issues) - MAX_LINES:,} more."] * (len(issues) > MAX_LINES)
    news = {"issues": issues, "text": "\n".join(lines), "blocked": report.blocked}
    for notifier in notifiers if issues else ():
        try:
            # A notifier renders its templates in place, and a second rendering would run the data as Jinja.
            own = copy.copy(notifier) if hasattr(notifier, "template_fields") else notifier
            own({**context, "drift": news})
        except Exception:
            log.exception("The notifier %s failed.", type(notifier).__name__)


def describe_asset_events(context: Any, outlets: Sequence[Any], report: Report) -> None:
    for outlet in outlets:
        if isinstance(outlet, Asset):
            context["outlet_events"][outlet].extra["drift"] = report.summary()


def after_outage(ti: Any) -> str:
    if ti.try_number <= ti.max_tries:
        return f"The source is down. Airflow will retry: this was try {ti.try_number} of {ti.max_tries + 1}."
    return "The source is down, and no retry is left. Rerun the gate once the source answers."


def after_block(ti: Any, report: Report, recorded: Recorded | None) -> str:
    """``recorded`` is None for a gate that does not persist, which has no proposals and no waivers."""
    run = {"dag_id": ti.dag_id, "run_id": ti.run_id}
    kinds = {issue.kind for issue in report.issues if report.is_blocked_by(issue)}
    if not kinds:
        return "Take the severity filter off the gate and rerun it, to see what blocks."
    steps = []
    if recorded and kinds.intersection(DRIFT_KINDS):
        steps += [
            _PROPOSALS[state].format(id=number, url=page_url(f"proposals/{number}", **run))
            for number, state in recorded.proposals.items()
            if state in _PROPOSALS
        ]
    if steps:
        kinds.difference_update(DRIFT_KINDS)
    if kinds == {IssueKind.EMPTY_SOURCE}:
        steps.append("Rerun the gate once the data has arrived.")
    elif kinds:
        steps.append(f"Fix the source{' for the other issues' * bool(steps)}, then rerun the gate.")
    if recorded:
        found = zip(report.issues, recorded.issue_ids, strict=True)
        numbers = list(dict.fromkeys(number for issue, number in found if report.is_blocked_by(issue)))
        if len(numbers) > MAX_LINKS:
            steps.append(
                f"To load the batch as it is, waive {len(numbers):,} issues: {page_url('run', **run)}"
            )
        else:
            steps += [f"To let issue {n} pass as it is, waive it: {page_url(f'issues/{n}')}" for n in numbers]
    return "\n".join(steps)
