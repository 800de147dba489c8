"""A source's recorded batches, as the store returns them."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from airflow_provider_drift.model.report import Profile


@dataclass(frozen=True)
class Normal:
    """A person's word that a batch is the measure for those after it."""

    # The report that they chose. A rerun of its batch has another.
    report_id: int
    by: str
    at: datetime
    note: str | None


@dataclass(frozen=True)
class Batch:
    report_id: int
    logical_date: datetime
    blocked: bool
    # None if the gate read no rows, or could not read them all.
    profile: Profile | None
    normal: Normal | None = None

    @property
    def verdict(self) -> str:
        return (
            "blocked"
            if self.blocked
            else "waived"
            if self.profile and self.profile.get("waived")
            else "passed"
        )

    @property
    def teaches(self) -> bool:
        """A waiver lets one batch through, and says nothing of the next."""
        if not (self.profile and self.profile["rows"]):
            return False
        return bool(self.normal) or not (self.blocked or self.profile.get("waived"))


@dataclass(frozen=True)
class History:
    """What a batch is compared with."""

    # Its own logical date.
    date: datetime
    # By logical date. It ends with the batch's own date only if that starts a new normal.
    earlier: list[Batch]
    # The logical date of another batch that passed with the same content.
    twin: datetime | None
