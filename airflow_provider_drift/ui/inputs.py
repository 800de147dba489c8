"""Request models that several forms and API routes share."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

PAGE_SIZE = 50


Note = Annotated[str | None, Field(max_length=2000, description="Kept in the history.")]


Offset = Annotated[int, Field(ge=0, lt=2**31)]


Days = Annotated[int, Field(ge=1, le=366)]


# As long as Airflow's own can be.
AirflowId = Annotated[str, Field(min_length=1, max_length=250)]


# A form sends an empty value for "any".
Choices = Annotated[list[str], BeforeValidator(lambda given: [one for one in given if one])]


class Input(BaseModel):
    # A misspelt option must not widen an action.
    model_config = ConfigDict(extra="forbid")


def _index(given: Any) -> Any:
    # For a task that is not mapped, Airflow leaves its placeholder in the address.
    return None if given in ("", "{MAP_INDEX}") else given


class RunScope(Input):
    dag_id: AirflowId
    run_id: AirflowId
    task_id: Annotated[AirflowId | None, BeforeValidator(lambda given: given or None)] = Field(
        None, description="By default, every gate of the run."
    )
    map_index: Annotated[int | None, BeforeValidator(_index)] = None


class RunQuery(RunScope):
    offset: Offset = 0


class RerunRequest(RunScope):
    dry_run: bool = Field(False, description="Only tell what would be cleared.")
    confirm_repeat: bool = Field(False, description="Go ahead even if a load that has run would run again.")


class Remark(Input):
    note: Note = None
