"""What the forms and the JSON API take about issues."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Annotated

from pydantic import AfterValidator, Field, model_validator

from airflow_provider_drift.operators.rechecking import RECHECK_DAG_ID
from airflow_provider_drift.store import UNRESOLVED, IssueFilter, clock
from airflow_provider_drift.ui.inputs import PAGE_SIZE, AirflowId, Choices, Input, Offset, Remark


class IssueQuery(Input):
    search: str = Field("", max_length=200, description="Words in the names, the message or the keys.")
    state: Choices = Field([], description="By default open, acknowledged and waived. Also takes all.")
    severity: Choices = Field([])
    kind: Choices = Field([])
    source: Choices = Field([])
    check: Choices = Field([])
    contract: Choices = Field([])
    field: Choices = Field([])
    record_id: Choices = Field([])
    dag_id: Choices = Field([])
    sort: str = Field("-last_seen", description="Fields such as: -severity, source")
    group: str = Field("", description="Also count by fields such as: severity, field")
    limit: int = Field(PAGE_SIZE, ge=1, le=1000)
    offset: Offset = 0

    def within(self, readable: set[str] | None) -> IssueFilter:
        names = ("severity", "kind", "source", "check", "contract", "field", "record_id")
        chosen = {dag for dag in self.dag_id if readable is None or dag in readable}
        return IssueFilter(
            state=None if "all" in self.state else self.state or UNRESOLVED,
            search=self.search,
            dag_ids=chosen if self.dag_id else readable,
            **{name: getattr(self, name) or None for name in names},
        )


class IssuePage(Input):
    offset: Offset = 0
    # The run that the page follows.
    recheck_dag: AirflowId = RECHECK_DAG_ID
    recheck: AirflowId | None = None


def _in_utc(moment: datetime) -> datetime:
    try:
        return clock.in_utc(moment)
    except OverflowError:
        raise ValueError("in UTC it lies outside the years 1 to 9999") from None


class Waive(Input):
    reason: str = Field(max_length=2000)
    days: int | None = Field(None, ge=1, le=3650, description="How long it lasts. Or give until.")
    until: Annotated[datetime, AfterValidator(_in_utc)] | None = None
    as_of: int | None = Field(None, description="The issue's report_id when you looked at it.")

    @model_validator(mode="after")
    def _has_one_end(self) -> Waive:
        if (self.days is None) == (self.until is None):
            raise ValueError("give either days or until")
        return self

    @property
    def end(self) -> datetime | timedelta:
        return self.until or timedelta(days=self.days or 0)


class Clear(Remark):
    contract: str = Field(min_length=1)
    field: str | None = None
    record_id: str | None = None


class Recheck(Input):
    issue_ids: list[int] = Field(min_length=1, max_length=100)
