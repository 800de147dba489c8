"""Request models for a source's page."""

from __future__ import annotations

from typing import Annotated

from pydantic import BeforeValidator, Field

from airflow_provider_drift.ui.inputs import Choices, Input, Note

# A form sends an empty value for "no limit".
Rows = Annotated[
    Annotated[int, Field(ge=0, lt=2**63)] | None,
    BeforeValidator(lambda given: None if given == "" else given),
]


class SourceName(Input):
    name: str
    key: str | None = Field(None, description="Tells it from other sources of its name.")


class SourceQuery(SourceName):
    dag_id: str | None = Field(None, description="By default, the DAG that reported last.")
    batches: int = Field(90, ge=1, le=400, description="How many of the latest.")
    min_rows: Rows = Field(None, description="A limit to try on these batches, like max_rows and fresh.")
    max_rows: Rows = None
    fresh: Choices = Field([], description="Such as ordered=1d.")


class NewNormal(SourceName):
    report_id: int = Field(description="The report of the batch.")
    note: Note = None
    withdraw: bool = Field(False, description="Undo it instead.")
