"""Request models for the forms and the JSON API of issues."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from airflow_provider_drift.operators.recheck import RECHECK_DAG_ID
from airflow_provider_drift.store import UNRESOLVED, IssueFilter, clock
from airflow_provider_drift.ui.inputs import PAGE_SIZE, AirflowId, Choices, Input, Offset, Remark

MAX_AT_ONCE = 1000
AsOf = Annotated[int | None, Field(ge=0, lt=2**63)]
# It becomes part of a run's id.
Key = Annotated[
    str | None, Field(pattern=r"^[0-9A-Za-z-]{1,64}$", description="Rechecks with one key start one run.")
]


def _spaced(given: Any) -> Any:
    # A form may have only so many fields, so one can hold many ids.
    if not isinstance(given, list):
        return given
    return [part for one in given for part in (one.split() if isinstance(one, str) else [one])]


IssueIds = Annotated[list[int], Field(max_length=MAX_AT_ONCE), BeforeValidator(_spaced)]


class Filters(Input):
    search: str = Field("", max_length=200, description="Words in the names, the message or the keys.")
    state: Choices = Field([], description="By default open, acknowledged and waived. Also takes all.")
    severity: Choices = Field([])
    kind: Choices = Field([])
    source: Choices = Field([])
    source_key: Choices = Field([], description="Tells sources of one name apart.")
    check: Choices = Field([])
    contract: Choices = Field([])
    field: Choices = Field([])
    record_id: Choices = Field([])
    dag_id: Choices = Field([])

    def within(self, readable: set[str] | None) -> IssueFilter:
        names = ("severity", "kind", "source", "source_key", "check", "contract", "field", "record_id")
        chosen = {dag for dag in self.dag_id if readable is None or dag in readable}
        return IssueFilter(
            state=None if "all" in self.state else self.state or UNRESOLVED,
            search=self.search,
            dag_ids=chosen if self.dag_id else readable,
            **{name: getattr(self, name) or None for name in names},
        )


class IssueQuery(Filters):
    sort: str = Field("-last_seen", description="Fields such as: -severity, source")
    group: str = Field("", description="Also count by fields such as: severity, field")
    limit: int = Field(PAGE_SIZE, ge=1, le=1000)
    offset: Offset = 0


class Following(Input):
    """The run of a recheck that a page follows."""

    recheck_dag: AirflowId = RECHECK_DAG_ID
    recheck: AirflowId | None = None


class IssuePage(Following):
    offset: Offset = 0
    # How long the history was when the recheck began.
    since: Offset = 0


class IssueSelection(IssueQuery, Following):
    """The ticked issues, or with ``take=all`` those that pass the filters."""

    ids: IssueIds = Field([])
    take: Literal["ticked", "all"] = "ticked"
    # What has just been done to them.
    done: Literal["acknowledge", "waive", "recheck", "clear", "reopen", "note"] | None = None


def _in_utc(moment: datetime) -> datetime:
    try:
        return clock.in_utc(moment)
    except OverflowError:
        raise ValueError("in UTC it lies outside the years 1 to 9999") from None


class Lasting(Remark):
    days: int | None = Field(None, ge=1, le=3650, description="How long a waiver lasts. Or give until.")
    until: Annotated[datetime, AfterValidator(_in_utc)] | None = None

    def require_one_end(self) -> None:
        if (self.days is None) == (self.until is None):
            raise ValueError("give either days or until")

    @property
    def end(self) -> datetime | timedelta:
        return self.until or timedelta(days=self.days or 0)


class Waive(Lasting):
    reason: str = Field(max_length=2000)
    as_of: AsOf = Field(None, description="The issue's report_id when you looked at it.")

    @model_validator(mode="after")
    def _has_one_end(self) -> Waive:
        self.require_one_end()
        return self


class WaiveForm(Waive):
    key: Key = None


class ActionForm(Remark):
    """One form serves every action, so that a note is kept whichever button is pressed."""

    reason: str = ""
    days: str = ""
    as_of: AsOf = None
    key: Key = None


class BulkAction(Lasting):
    action: Literal["acknowledge", "waive", "recheck", "clear", "reopen", "note"]
    issue_ids: IssueIds = Field([], description="Or give filter.")
    filter: Filters | None = Field(None, description="The filters of the list, each as an array.")
    as_of: AsOf = Field(None, description="The list's as_of when you looked. Required with a filter.")
    reason: str = Field("", max_length=2000, description="For a waiver.")
    key: Key = None

    @model_validator(mode="after")
    def _is_whole(self) -> BulkAction:
        if bool(self.issue_ids) == (self.filter is not None):
            raise ValueError("give either issue_ids or filter")
        if self.filter is not None and self.as_of is None:
            raise ValueError("a filter needs the as_of of the list that you looked at")
        if self.action == "waive":
            self.require_one_end()
        return self


class Clear(Remark):
    contract: str = Field(min_length=1)
    field: str | None = None
    record_id: str | None = None


class RecheckRequest(Remark):
    issue_ids: list[int] = Field(min_length=1, max_length=MAX_AT_ONCE)
    key: Key = None
