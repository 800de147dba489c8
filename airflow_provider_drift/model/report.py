"""The verdict of a gate and what it rests on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, NotRequired, TypedDict

from airflow_provider_drift.model.issue import Issue, IssueKind, Severity


class Coverage(TypedDict):
    """What one check looked at."""

    check: str
    source: str
    # "partial": some of the input could not be read. A sample that was asked for is "complete".
    status: Literal["complete", "partial", "not_run"]
    engine: str
    files: int
    files_checked: int
    # None where only headers or footers were read.
    rows: int | None
    fields: list[str]
    notes: list[str]


class PinnedFile(TypedDict):
    path: str
    size: int
    token: str


class Pinned(TypedDict):
    """The exact state of one source that was checked."""

    kind: str
    conn_id: str | None
    # The rendered paths, or the name of the table or topic.
    location: list[str]
    # Changes whenever anything pinned does. It also names the batch.
    digest: str
    count: NotRequired[int]
    files: NotRequired[list[PinnedFile]]
    # True where ``files`` lists only the first of ``count`` files.
    truncated: NotRequired[bool]
    # Offsets, a version, or whatever else pins a source that is not a set of files.
    details: NotRequired[dict[str, Any]]


@dataclass(frozen=True)
class Report:
    blocked: bool
    issues: list[Issue]
    coverage: list[Coverage]
    # By source name.
    manifest: dict[str, Pinned]
    fail_on: Severity = Severity.CRITICAL
    # Issues that a ``severity`` filter left out. They count for the verdict.
    filtered: int = 0
    seconds: float = 0.0

    @property
    def unreachable(self) -> bool:
        """Whether an outage, which a retry may cure, is among the issues."""
        return any(issue.kind is IssueKind.CONNECTION for issue in self.issues)
