"""What the store's functions return and raise."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields, is_dataclass
from dataclasses import field as default
from datetime import date, datetime
from enum import StrEnum
from typing import Any, Generic, Literal, TypeVar

from airflow_provider_drift.model.errors import DriftError
from airflow_provider_drift.model.issue import Issue
from airflow_provider_drift.model.report import Report
from airflow_provider_drift.model.run import RunRef

T = TypeVar("T")


class NotFoundError(DriftError, LookupError):
    """There is no such issue or report, or none that the caller may read."""


class RefusedError(DriftError):
    """The action does not apply to the issue as it now is, or the caller may not take it."""


class State(StrEnum):
    OPEN = "open"
    ACKNOWLEDGED = "acknowledged"
    WAIVED = "waived"
    RESOLVED = "resolved"
    CLEARED = "cleared"


# The open list.
UNRESOLVED = (State.OPEN, State.ACKNOWLEDGED, State.WAIVED)


class OccurrenceStatus(StrEnum):
    """What became of an occurrence in later tries of its task instance."""

    STANDING = "standing"
    REPEATED = "repeated"
    GONE = "gone"


def _plain(value: Any) -> Any:
    if hasattr(value, "to_dict"):
        return value.to_dict()
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    if isinstance(value, dict):
        return {name: _plain(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    if isinstance(value, StrEnum):
        return value.value
    return value.isoformat() if isinstance(value, date) else value


@dataclass(frozen=True)
class Value:
    def to_dict(self) -> dict[str, Any]:
        """Plain JSON, with times in ISO 8601."""
        return {field.name: _plain(getattr(self, field.name)) for field in fields(self)}


@dataclass(frozen=True, kw_only=True)
class StoredIssue(Value, Issue):
    """An issue with its latest evidence."""

    id: int
    state: State
    first_seen: datetime
    last_seen: datetime
    # Task instances that found it. Their retries do not count.
    occurrences: int
    waived_until: datetime | None
    # Where the evidence comes from.
    report_id: int
    run: RunRef | None


@dataclass(frozen=True)
class Occurrence(Value):
    report_id: int
    run: RunRef | None
    at: datetime
    # Whether a later try of the same task instance found the source clean.
    fixed: bool
    findings: list[Issue]


@dataclass(frozen=True)
class Event(Value):
    action: Literal[
        "opened", "reopened", "acknowledged", "waived", "resolved", "cleared", "noted", "rechecked"
    ]
    by: str
    at: datetime
    note: str | None
    waived_until: datetime | None
    report_id: int | None


@dataclass(frozen=True)
class Waiver(Value):
    issue_id: int
    by: str
    reason: str
    at: datetime
    until: datetime


@dataclass(frozen=True)
class Acted(Value):
    """What came of one action on several issues."""

    done: list[int]
    # The others, each with the reason. They stay as they were.
    refused: dict[int, str]

    def to_dict(self) -> dict[str, Any]:
        return {"done": self.done, "refused": [{"id": n, "reason": why} for n, why in self.refused.items()]}


@dataclass(frozen=True)
class Page(Generic[T]):
    items: list[T]
    # On all pages together.
    total: int

    def __iter__(self) -> Iterator[T]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)


@dataclass(frozen=True)
class Recorded:
    """What a report changed."""

    report_id: int
    # The stored issue of each of the report's issues, in their order.
    issue_ids: list[int]
    opened: Sequence[StoredIssue] = ()
    reopened: Sequence[StoredIssue] = ()
    resolved: Sequence[StoredIssue] = ()
    # The state of each proposal that the run has filed or met again, by its id.
    proposals: dict[int, str] = default(default_factory=dict, kw_only=True)


@dataclass(frozen=True)
class StoredReport:
    id: int
    run: RunRef | None
    at: datetime
    is_recheck: bool
    report: Report
    # As in ``Recorded``. None where the issue has been pruned.
    issue_ids: list[int | None]


@dataclass(frozen=True)
class Recheck:
    """One run of checks to repeat. Record its result with ``recheck_of=report_id``."""

    report_id: int
    run: RunRef | None
    # What ``record_report`` was given, or None.
    rerun: Any
    # The pairs of check and source that the issues belong to.
    checks: list[tuple[str, str]]
    issue_ids: list[int]


@dataclass(frozen=True)
class SourceDay(Value):
    source: str
    day: date
    passed: int
    blocked: int
    # Tells sources of one name apart.
    key: str = default(default="", compare=False)


@dataclass(frozen=True)
class SourceState(Value):
    """The latest verdict on a source."""

    source: str
    blocked: bool
    at: datetime
    report_id: int
    run: RunRef | None
    # Tells sources of one name apart, as ``place`` does for people.
    key: str = ""
    place: str | None = None
    logical_date: datetime | None = None


def run_of(stored: dict[str, Any] | None) -> RunRef | None:
    return RunRef(**stored) if stored else None
