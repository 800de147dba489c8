"""Telling others what a gate found: people through notifiers, DAGs through asset events."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow.sdk import Asset

from airflow_provider_drift.model.phrases import printable
from airflow_provider_drift.model.report import Report

if TYPE_CHECKING:
    from airflow_provider_drift.store import Recorded

# Chat services refuse long messages.
MAX_LINES = 10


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
