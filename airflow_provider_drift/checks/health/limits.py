"""The faults of a batch as a whole, and the stated limits: on rows, and on the age of the newest time."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from airflow_provider_drift.model.issue import Issue, IssueKind
from airflow_provider_drift.model.phrases import counted
from airflow_provider_drift.model.types import is_within

_TOO_FEW = "too few rows"


class BatchFault(NamedTuple):
    """Something wrong with a batch as a whole."""

    kind: IssueKind
    field: str | None
    sentence: str
    details: dict[str, Any]


def wrong_volume(rows: int, *, is_low: bool, because: str, limit: int) -> BatchFault:
    details = {"rows": rows, "found": _TOO_FEW if is_low else "too many rows", "limit": limit}
    return BatchFault(IssueKind.VOLUME, None, f"{counted(rows, 'row')}; {because}", details)


def beyond_limits(rows: int, min_rows: int | None, max_rows: int | None) -> BatchFault | None:
    if min_rows is not None and rows < min_rows:
        return wrong_volume(rows, is_low=True, because=f"min_rows is {min_rows:,}", limit=min_rows)
    if max_rows is not None and rows > max_rows:
        return wrong_volume(rows, is_low=False, because=f"max_rows is {max_rows:,}", limit=max_rows)
    return None


def horizon(end: datetime) -> datetime:
    """Later times do not count, or one placeholder such as 9999-12-31 would keep a source fresh."""
    return max(end, datetime.now(UTC)) + timedelta(days=2)


def age_of(newest: datetime, end: datetime, limit: timedelta, *, is_date: bool) -> timedelta | None:
    """How old the newest time is, if it is too old. A date is as fresh as any moment of its day."""
    is_stale = newest.date() < (end - limit).date() if is_date else newest < end - limit
    return end - newest if is_stale else None


def stale(
    path: str, newest: datetime | None, end: datetime, limit: timedelta, *, is_date: bool, is_secret: bool
) -> BatchFault | None:
    until = f"the end of the data interval, {spelled_time(end)}"
    if newest is None:
        return BatchFault(IssueKind.STALE, path, f"no row has a time up to {until}", {})
    if (age := age_of(newest, end, limit, is_date=is_date)) is None:
        return None
    if is_secret:
        return BatchFault(
            IssueKind.STALE, path, f"the newest is more than {spelled_age(limit)} before {until}", {}
        )
    sentence = f"the newest is {spelled_time(newest)}, {spelled_age(age)} before {until}"
    details = {"newest": newest.isoformat(), "age_seconds": int(age.total_seconds())}
    return BatchFault(IssueKind.STALE, path, f"{sentence}; fresh allows {spelled_age(limit)}", details)


def leaves_no_time(cause: Issue, issue: Issue) -> bool:
    """Whether another finding says why a column of ``fresh`` has no time at all."""
    if not ("rows_without" in issue.details and cause.field and is_within(issue.field or "", cause.field)):
        return False
    if cause.kind in (IssueKind.NULL_VALUE, IssueKind.INVALID_VALUE):
        return bool(cause.count >= issue.details["rows_without"])
    return cause.kind in (IssueKind.MISSING_FIELD, IssueKind.TYPE_CHANGED)


def is_no_worse(then: Issue, now: Issue) -> bool:
    """Whether a finding about one date's batch is within the one that a person saw."""
    old, new = then.details, now.details
    if then.kind is IssueKind.VOLUME:
        return bool(new["rows"] >= old["rows"] if old["found"] == _TOO_FEW else new["rows"] <= old["rows"])
    if then.kind is IssueKind.NULL_SHARE:
        return bool(new["nulls"] * old["rows"] <= old["nulls"] * new["rows"])
    if "newest" in old and "newest" in new:
        return bool(new["newest"] >= old["newest"])
    return then.message == now.message and old.get("digest") == new.get("digest")


def spelled_time(moment: datetime) -> str:
    day, time = moment.date().isoformat(), f"{moment:%H:%M:%S}".removesuffix(":00")
    return day if time == "00:00" else f"{day} {time} UTC"


def spelled_age(age: timedelta) -> str:
    parts = {"day": age.days, "hour": age.seconds // 3600, "minute": age.seconds // 60 % 60}
    words = [counted(amount, unit) for unit, amount in parts.items() if amount]
    return " ".join(words[:2]) or counted(age.seconds, "second")
