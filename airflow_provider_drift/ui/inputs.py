"""What the pages' forms and the JSON API take."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from airflow_provider_drift.operators.rechecking import RECHECK_DAG_ID
from airflow_provider_drift.store import UNRESOLVED, IssueFilter, clock

PAGE_SIZE = 50
Note = Annotated[str | None, Field(max_length=2000, description="Kept in the history.")]
Offset = Annotated[int, Field(ge=0, lt=2**31)]
Days = Annotated[int, Field(ge=1, le=366)]
# As long as Airflow's own can be.
AirflowId = Annotated[str, Field(min_length=1, max_length=250)]
# A form sends an empty value for "any".
Choices = Annotated[list[str], BeforeValidator(lambda given: [one for one in given if one])]
Confirmation = Annotated[bool, Field(description="Go ahead even if partitions become unreadable.")]


class _Input(BaseModel):
    # A misspelt option must not widen an action.
    model_config = ConfigDict(extra="forbid")


class IssueQuery(_Input):
    search: str = Field("", max_length=200, description="Words in the names, the message or the keys.")
    state: Choices = Field([], description="By default open, acknowledged and waived. Also takes all.")
    severity: Choices = []
    kind: Choices = []
    source: Choices = []
    check: Choices = []
    contract: Choices = []
    field: Choices = []
    record_id: Choices = []
    dag_id: Choices = []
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


class IssuePage(_Input):
    offset: Offset = 0
    # The run that the page follows.
    recheck_dag: AirflowId = RECHECK_DAG_ID
    recheck: AirflowId | None = None


def _index(given: Any) -> Any:
    # For a task that is not mapped, Airflow leaves its placeholder in the address.
    return None if given in ("", "{MAP_INDEX}") else given


class RunScope(_Input):
    dag_id: AirflowId
    run_id: AirflowId
    task_id: Annotated[AirflowId | None, BeforeValidator(lambda given: given or None)] = Field(
        None, description="By default, every gate of the run."
    )
    map_index: Annotated[int | None, BeforeValidator(_index)] = None


class RunQuery(RunScope):
    offset: Offset = 0


class Remark(_Input):
    note: Note = None


def _in_utc(moment: datetime) -> datetime:
    try:
        return clock.in_utc(moment)
    except OverflowError:
        raise ValueError("in UTC it lies outside the years 1 to 9999") from None


class Waive(_Input):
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


class Recheck(_Input):
    issue_ids: list[int] = Field(min_length=1, max_length=100)


class Ignore(Remark):
    base_version: int = Field(description="The version of the contract that you reviewed it against.")


class Accept(Ignore):
    only: list[str] | None = Field(None, description="The ids of the changes to take. By default, all.")
    confirm_unreadable: Confirmation = False


class AcceptTicked(Accept):
    # With no box ticked a form sends nothing, which must not mean all.
    only: list[str] = []


class AcceptAll(Remark):
    proposal_ids: list[int] = Field(min_length=1, max_length=1000, description="Inputs first.")
    confirm_unreadable: Confirmation = False


class Propagate(_Input):
    name: str = Field(description="The contract to start from.")
