"""What the forms and the JSON API take about contracts and proposals."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field

from airflow_provider_drift.ui.inputs import Input, Remark

Confirmation = Annotated[bool, Field(description="Go ahead even if partitions become unreadable.")]


class Ignore(Remark):
    base_version: int = Field(description="The version of the contract that you reviewed it against.")


class Accept(Ignore):
    only: list[str] | None = Field(None, description="The ids of the changes to take. By default, all.")
    confirm_unreadable: Confirmation = False


class AcceptTicked(Accept):
    # With no box ticked a form sends nothing, which must not mean all.
    only: list[str] = Field([])


class AcceptAll(Remark):
    proposal_ids: list[int] = Field(min_length=1, max_length=1000, description="Inputs first.")
    confirm_unreadable: Confirmation = False


class Propagate(Input):
    name: str = Field(description="The contract to start from.")
